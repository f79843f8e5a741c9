"""Error-rate curves with their intervals."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onn_polar.channels.snr import AXIS_LABELS
from onn_polar.evaluation.gaps import curves
from onn_polar.evaluation.tally import Row
from onn_polar.files.paths import PathLike, replacing
from onn_polar.files.results import check_suffix

SUFFIXES = (".png", ".pdf", ".svg")
# Okabe and Ito's palette, which colour-blind readers can tell apart; markers do so in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX"
RATE_LABELS = {"bler": "block error rate", "ber": "bit error rate"}


def draw_rate(axes: Axes, curve: Sequence[Row], rate: str, axis: str = "ebno", **style: Any) -> Any:
    """One curve with 95% bars. A point without errors has no place on a log axis."""
    values = [row[rate] or math.nan for row in curve]
    bars = [
        [abs(value - (row[f"{rate}_{end}"] or 0)) for value, row in zip(values, curve, strict=True)]
        for end in ("low", "high")
    ]
    style = {"markersize": 4, "linewidth": 1.2, "elinewidth": 0.7, "capsize": 1.5, **style}
    return axes.errorbar([row[f"{axis}_db"] for row in curve], values, bars, **style)


def finish_rate_axes(axes: Axes, rate: str, axis: str = "ebno") -> None:
    if not math.isfinite(axes.dataLim.ymax):
        axes.set_ylim(1e-6, 1)
        axes.text(0.5, 0.5, "no errors counted", ha="center", transform=axes.transAxes)
    axes.set_yscale("log")
    axes.set(xlabel=AXIS_LABELS[axis], ylabel=RATE_LABELS[rate])
    axes.grid(which="major", alpha=0.4)
    axes.grid(which="minor", alpha=0.12)


def error_figure(rows: Sequence[Row], title: str, axis: str = "ebno") -> Figure:
    """BLER and BER against the level, one curve per decoder."""
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    named = curves(list(rows))
    for axes, rate in zip(figure.subplots(1, 2), RATE_LABELS, strict=True):
        styles = zip(named.values(), cycle(COLOURS), cycle(MARKERS))
        handles = [
            draw_rate(axes, curve, rate, axis, color=colour, marker=marker, fillstyle="none")
            for curve, colour, marker in styles
        ]
        finish_rate_axes(axes, rate, axis)
    columns = max(1, min(5, 90 // (6 + max(len(str(name)) for name in named))))
    legend = figure.legend(handles, map(str, named), loc="outside lower center", ncols=columns)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.suptitle(f"{title}; bars are 95% intervals", fontsize=11, parse_math=False)
    return figure


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as stream:
        figure.savefig(stream, format=check_suffix(path, SUFFIXES)[1:], dpi=150)
