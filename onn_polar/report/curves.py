"""How an error-rate curve is drawn, and how a figure is saved."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWNBASE

from onn_polar.channels.snr import AXIS_LABELS
from onn_polar.evaluation.tally import Row
from onn_polar.files.outputs import replacing
from onn_polar.files.paths import PathLike, check_suffix

SUFFIXES = (".png", ".pdf", ".svg")
# Okabe and Ito's palette, which colour-blind readers can tell apart; markers do so in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dp<>PX"
RATE_LABELS = {"bler": "block error rate", "ber": "bit error rate"}
COLUMN_INCHES = 3.5
# For figures that are printed at their own size.
PRINT_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 8,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.7,
}
# Publishers refuse matplotlib's default, Type 3.
_TRUE_TYPE: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}
_NO_DATE = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_LIMIT: dict[str, Any] = {"marker": CARETDOWNBASE, "linestyle": "", "markersize": 5}


def _is_estimate(row: Row) -> bool:
    return row.get("method") == "rare"


def _is_limit(row: Row, rate: str) -> bool:
    return row.get(rate) == 0 and bool(row.get(f"{rate}_high"))


def draw_rate(
    axes: Axes, curve: Sequence[Row], rate: str, axis: str = "ebno", **style: Any
) -> Line2D:
    """One curve with 95% bars. Estimates have open markers, and no errors give an upper limit."""
    levels = [row[f"{axis}_db"] for row in curve]
    values = [row.get(rate) or math.nan for row in curve]
    [line] = axes.plot(levels, values, **style, markevery=[not _is_estimate(r) for r in curve])
    own: dict[str, Any] = style | {"color": line.get_color(), "linestyle": ""}
    if any(map(_is_estimate, curve)):
        axes.plot(levels, values, **own, mfc="white", markevery=list(map(_is_estimate, curve)))
    ends = [(row[f"{axis}_db"], row.get(f"{rate}_low"), row.get(f"{rate}_high")) for row in curve]
    if bars := [bar for bar in ends if bar[1]]:
        axes.vlines(*zip(*bars, strict=True), color=own["color"], linewidth=0.6)
    if limits := [(r[f"{axis}_db"], r[f"{rate}_high"]) for r in curve if _is_limit(r, rate)]:
        axes.plot(*zip(*limits, strict=True), **(own | _LIMIT))
    return line


def marks(rows: Iterable[Row], rate: str) -> dict[str, Line2D]:
    """Legend entries for what is drawn otherwise than as a count."""
    rows, found = list(rows), {}
    grey: dict[str, Any] = {"color": "0.3", "linestyle": ""}
    if any(map(_is_estimate, rows)):
        found["open: estimate"] = Line2D([], [], marker="o", mfc="white", **grey)
    if any(_is_limit(row, rate) for row in rows):
        found["no errors: limit"] = Line2D([], [], **(grey | _LIMIT))
    return found


def finish_rate_axes(axes: Axes, rate: str, axis: str = "ebno") -> None:
    if not math.isfinite(axes.dataLim.ymax):
        axes.set_ylim(1e-6, 1)
    axes.set_yscale("log")
    axes.set(xlabel=AXIS_LABELS[axis], ylabel=RATE_LABELS[rate])
    axes.grid(which="major", alpha=0.4)
    axes.grid(which="minor", alpha=0.12)


class PrintFigure(Figure):
    """A figure whose PDFs have TrueType fonts, whoever saves it."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with rc_context(_TRUE_TYPE):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        """What a notebook shows, also before pyplot has set up its own display."""
        contents = io.BytesIO()
        self.savefig(contents, format="png", dpi=150)
        return contents.getvalue()

    def add_legend(self, entries: dict[str, Any]) -> None:
        """Below the axes, in as many columns as fit. The figure grows to make room for it."""
        width, height = self.get_size_inches()
        for columns in range(len(entries), 0, -1):
            legend = self.legend(
                list(entries.values()),
                ["-"] * len(entries),  # matplotlib drops a label that starts with _
                loc="outside lower center",
                ncols=columns,
                frameon=False,
                columnspacing=1,
                handletextpad=0.4,
                borderpad=0,
            )
            for text, name in zip(legend.get_texts(), entries, strict=True):
                text.set(text=name, parse_math=False)
            box = legend.get_window_extent()
            if columns == 1 or box.width <= 0.97 * width * self.dpi:
                self.set_size_inches(width, height + box.height / self.dpi)
                return
            legend.remove()


def save_figure(figure: Figure, path: PathLike) -> bytes:
    """Returns the file's contents. They hold no date, so the same figure gives the same file."""
    suffix, contents = check_suffix(path, SUFFIXES), io.BytesIO()
    dpi = max(150, 1000 / figure.get_figwidth())
    with rc_context({"svg.hashsalt": "onn-polar"}):
        figure.savefig(contents, format=suffix[1:], dpi=dpi, metadata=_NO_DATE.get(suffix))
    with replacing(path) as stream:
        stream.write(contents.getvalue())
    return contents.getvalue()
