"""What a study's figures share: their size, a panel for each recipe, and a style for each width."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from onn_polar.evaluation.tally import Row
from onn_polar.report.curves import COLOURS, COLUMN_INCHES, MARKERS, PrintFigure
from onn_polar.report.study.summary import Study, grouped

SMALL: dict[str, Any] = {"markersize": 3, "linewidth": 0.9}


class Sheet(NamedTuple):
    name: str
    title: str
    figure: PrintFigure
    rows: list[Row]
    means: Sequence[Row] = ()  # over the seeds, as they are drawn


def about(run: Row) -> Row:
    return {name: run[name] for name in ("recipe", "width", "seed")}


def styles_for(names: Sequence[Any]) -> dict[Any, dict[str, Any]]:
    return {
        name: {"color": colour, "marker": marker}
        for name, colour, marker in zip(names, cycle(COLOURS), cycle(MARKERS))
    }


def draw_spread(axes: Axes, means: list[Row], across: str, value: str, colour: str) -> None:
    """A band from the lowest seed to the highest. It has a gap where there is only one."""
    x, low, high = ([row[c] for row in means] for c in (across, f"{value}_min", f"{value}_max"))
    if any(has_seeds := [row["seeds"] > 1 for row in means]):
        axes.fill_between(x, low, high, has_seeds, color=colour, alpha=0.25, linewidth=0)


def column_figure(
    rows: int, columns: int = 1, height: float = 1.9, **sharing: Any
) -> tuple[PrintFigure, Any]:
    """One journal column wide, with its grid of axes."""
    figure = PrintFigure(figsize=(COLUMN_INCHES, 0.5 + height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    return figure, grid


def _budget(runs: list[Row]) -> str:
    def span(name: str, digits: int = 15) -> str:
        values = [float(f"{run[name]:.{digits}g}") for run in runs]
        low, high = (
            f"{end:,.0f}" if end >= 1 else f"{end:g}" for end in (min(values), max(values))
        )
        return low if low == high else f"{low} to {high}"

    if all(run.get("training_time") for run in runs):
        return f"training time T = {span('training_time', 3)}"
    return f"{span('steps')} steps of {span('batch_size')} samples"


class Layout:
    """Of the figures of one `study.json`. A width has one colour and marker throughout."""

    def __init__(self, study: Study, spelled: Callable[[str], str] = str) -> None:
        self.study, self.settings = study, study["settings"]
        self.spelled = spelled  # gives a user's name in characters that can be drawn
        self.recipes = grouped(study["runs"], "recipe")
        widths = {*self.settings["widths"], *(run["width"] for run in study["runs"])}
        self.styles = styles_for(sorted(widths))
        self.last_bit = study.get("last_bit", study["code"]["info_set"][-1])

    def style(self, width: int) -> dict[str, Any]:
        return self.styles[width] | SMALL

    def panels(
        self, columns: int = 1, height: float = 1.9, sharey: bool = True
    ) -> tuple[PrintFigure, list[tuple[list[Axes], list[Row]]]]:
        """One row of axes for each recipe, titled with its training budget, and its runs."""
        figure, grid = column_figure(
            len(self.recipes), columns, height, sharex="col", sharey=sharey
        )
        for axes, (name, runs) in zip(grid[:, 0], self.recipes.items(), strict=True):
            title = f"{self.spelled(name)}: {_budget(runs)}"
            axes.set_title(title, loc="left", size=7, parse_math=False).set_wrap(True)
        return figure, list(zip(grid.tolist(), self.recipes.values(), strict=True))

    def add_legend(self, figure: PrintFigure, others: dict[str, Any]) -> None:
        widths = {f"B = {width}": Line2D([], [], **style) for width, style in self.styles.items()}
        figure.add_legend(widths | others)
