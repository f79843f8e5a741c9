"""Error rates beside the baselines: against the width, and the paper's Figures 7 to 10."""

from collections.abc import Iterator
from itertools import cycle, product
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from onn_polar.evaluation.tally import Row, block_rates
from onn_polar.report.curves import RATE_LABELS, draw_rate, finish_rate_axes, marks
from onn_polar.report.study.layout import (
    SMALL,
    Layout,
    Sheet,
    about,
    column_figure,
    draw_spread,
    styles_for,
)
from onn_polar.report.study.summary import grouped, over_seeds

# Baselines are grey or black, with thin markers, so that the nets stand out.
_BASELINE_STYLES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes, "marker": marker, "markersize": 4}
    for colours, markers in ((("0.6", "black"), "x+12"), (("black", "0.6"), "34|_"))
    for colour, dashes, marker in zip(
        cycle(colours), ("--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5))), markers
    )
]


def _baseline_styles(layout: Layout) -> dict[str, dict[str, Any]]:
    return dict(zip(grouped(layout.study["baselines"], "decoder"), cycle(_BASELINE_STYLES)))


def _entries(layout: Layout, styles: dict[str, dict[str, Any]]) -> dict[str, Line2D]:
    return {layout.spelled(name): Line2D([], [], **style) for name, style in styles.items()}


def _mean_rates(curves: list[list[Row]], along: str, rate: str) -> list[Row]:
    """The seeds share their frames, so the mean's interval is taken as the mean of theirs."""
    estimated = {row[along] for curve in curves for row in curve if row.get("method") == "rare"}
    means = over_seeds(curves, along, rate, f"{rate}_low", f"{rate}_high")
    return [row | {"method": "rare" if row[along] in estimated else "count"} for row in means]


def _against_level(layout: Layout, number: int, mode: str, rate: str) -> Sheet:
    figure, panels = layout.panels(height=2.6)
    baselines, styles = layout.study["baselines"], _baseline_styles(layout)
    rows, all_means = list(baselines), []
    for [axes], runs in panels:
        for width, seeds in grouped(runs, "width").items():
            curves = [grouped(run["curves"], "decoder")[mode] for run in seeds]
            for run, curve in zip(seeds, curves, strict=True):
                rows += [about(run) | row for row in curve]
            means = _mean_rates(curves, "ebno_db", rate)
            all_means += [{"recipe": runs[0]["recipe"], "width": width} | m for m in means]
            draw_rate(axes, means, rate, **layout.style(width))
            # A seed without errors has no place on the logarithmic axis.
            seen = [mean for mean in means if mean[f"{rate}_min"]]
            draw_spread(axes, seen, "ebno_db", rate, layout.styles[width]["color"])
        for name, curve in grouped(baselines, "decoder").items():
            draw_rate(axes, curve, rate, **styles[name])
    for [axes], _ in panels:
        finish_rate_axes(axes, rate)
        axes.label_outer()
    layout.add_legend(figure, _entries(layout, styles) | marks([*baselines, *all_means], rate))
    title = f"{'Oracle-aided' if mode == 'oracle' else 'Sequential'} {rate.upper()}"
    title += f", {layout.settings['frames']:,} frames a count, 95% bars"
    if mode == "oracle" and rate == "ber":
        title += "; the baselines have no oracle"
    return Sheet(f"fig{number:02d}_{mode}_{rate}", title, figure, rows, all_means)


def rate_sheets(layout: Layout) -> Iterator[Sheet]:
    for number, (mode, rate) in enumerate(product(("oracle", "sequential"), ("ber", "bler")), 7):
        yield _against_level(layout, number, mode, rate)


def width_sheet(layout: Layout) -> Sheet:
    """The counts behind the verdicts, with all the recipes in one panel."""
    point = layout.settings["advice"]

    def counted(count: Row) -> Row:
        return {"ebno_db": point["ebno_db"]} | block_rates(count["frames"], count["block_errors"])

    figure, [[axes]] = column_figure(1, height=2.2)
    styles = {name: style | SMALL for name, style in styles_for(list(layout.recipes)).items()}
    rows, all_means = [], []
    for name, runs in layout.recipes.items():
        rows += (own := [about(run) | counted(run["certificate"]) for run in runs])
        by_width = sorted(grouped(own, "width").items())
        means = [_mean_rates([[row] for row in seeds], "width", "bler")[0] for _, seeds in by_width]
        all_means += [{"recipe": name} | mean for mean in means]
        widths, rates, low, high = (
            [mean[column] for mean in means]
            for column in ("width", "bler", "bler_low", "bler_high")
        )
        axes.plot(widths, rates, **styles[name])
        axes.vlines(widths, low, high, color=styles[name]["color"], linewidth=0.6)
        draw_spread(axes, means, "width", "bler", styles[name]["color"])
    lines = {name: style | {"marker": ""} for name, style in _baseline_styles(layout).items()}
    counts = layout.study.get("baseline_counts", [])
    for count in counts:
        rows.append({"decoder": count["decoder"]} | counted(count))
        axes.axhline(rows[-1]["bler"], **lines[count["decoder"]])
    axes.set_xscale("log")
    axes.set_xticks(list(layout.styles), list(map(str, layout.styles)))
    axes.xaxis.set_minor_locator(NullLocator())
    lowest, highest = (extreme(row["bler"] for row in rows) for extreme in (min, max))
    if highest > 5 * lowest > 0:
        axes.set_yscale("log")
    axes.set(xlabel="width B", ylabel=f"{RATE_LABELS['bler']} at {point['ebno_db']:g} dB")
    figure.add_legend(_entries(layout, styles) | _entries(layout, lines if counts else {}))
    title = f"Sequential BLER against width, in the same {point['frames']:,} frames, 95% bars"
    return Sheet("width", title, figure, rows, all_means)
