"""The paper's Figures 2 to 4: how the last bit's net learns."""

from collections.abc import Iterator

from onn_polar.evaluation.tally import Row
from onn_polar.report.study.layout import Layout, Sheet, about, draw_spread
from onn_polar.report.study.summary import grouped, over_seeds

_ACROSS = {"step": "step", "seconds": "wall-clock time (s)"}


def _points(history: list[Row], *columns: str) -> list[Row]:
    """Those that have all of these columns. The paper's loss (8) is half of the MSE."""
    losses = (
        {"loss": 10 ** (p["train_mse_db"] / 10) / 2} if "train_mse_db" in p else {} for p in history
    )
    points = (point | loss for point, loss in zip(history, losses, strict=True))
    return [{c: point[c] for c in columns} for point in points if {*columns} <= point.keys()]


def _history(layout: Layout, name: str, title: str, value: str, label: str, *others: str) -> Sheet:
    """`value` against the step, and against `others` beside it."""
    across, bit = ("step", *others), {"bit": layout.last_bit}
    figure, panels = layout.panels(len(across))
    rows, all_means = [], []
    for column, runs in panels:
        for width, seeds in grouped(runs, "width").items():
            curves = [_points(run["history"], *across, value) for run in seeds]
            for run, curve in zip(seeds, curves, strict=True):
                rows += [about(run) | bit | point for point in curve]
            means = over_seeds([curve for curve in curves if curve], "step", value, *others)
            all_means += [{"recipe": runs[0]["recipe"], "width": width} | bit | m for m in means]
            for axes, x in zip(column, across, strict=True):
                line = [mean[x] for mean in means], [mean[value] for mean in means]
                axes.plot(*line, markevery=max(1, len(means) // 8), **layout.style(width))
                draw_spread(axes, means, x, value, layout.styles[width]["color"])
                axes.set(xlabel=_ACROSS[x])
                if value == "loss" and any(line[1]):
                    axes.set_yscale("log")
        column[0].set_ylabel(f"{label}, bit {layout.last_bit}")
        for axes in column:
            axes.label_outer()
            axes.locator_params("x", nbins=6 // len(across))
    layout.add_legend(figure, {})
    return Sheet(name, f"{title}, bit {layout.last_bit}", figure, rows, all_means)


def training_sheets(layout: Layout) -> Iterator[Sheet]:
    """Those that the recipes' callbacks have measured."""
    for about_sheet in (
        ("fig02_training_loss", "Training loss (8)", "loss", "training MSE / 2", "seconds"),
        ("fig03_validation_mse", "Validation MSE", "val_mse_db", "validation MSE (dB)"),
        ("fig04_drift", "Largest drift of a neuron", "drift", "max |w(k) - w(0)|"),
    ):
        if (sheet := _history(layout, *about_sheet)).rows:
            yield sheet
