"""Figures that hold the theory against measurements: the paper's 5 and 6, and two of our own."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.lines import Line2D

from onn_polar.evaluation.intervals import clopper_pearson
from onn_polar.report.study.layout import Layout, Sheet, about, column_figure

_LARGEST_MISS = 1.5  # the band around a perfect prediction


def _margins(layout: Layout) -> Sheet:
    rows = layout.study["margins"]
    thresholds = sorted({row["rho"] for row in rows})
    figure, grid = column_figure(len(thresholds))
    level = f"{layout.settings['analysis']['ebno_db']:g} dB"
    for axes, rho in zip(grid.flat, thresholds, strict=True):
        shown = [row for row in rows if row["rho"] == rho and row["count"] and row["ga"]]
        low = min((min(row["ga"], row["measured"]) for row in shown), default=1e-3) / 4
        axes.loglog([low, 1], [low, 1], color="0.5", linewidth=0.8)
        for index, row in enumerate(sorted(shown, key=lambda row: row["ga"])):
            ends = clopper_pearson(row["count"], row["frames"])
            bars = [[abs(row["measured"] - end)] for end in ends]
            axes.errorbar(row["ga"], row["measured"], bars, fmt="o", color="black", markersize=3)
            axes.annotate(
                str(row["bit"]),
                (row["ga"], row["measured"]),
                xytext=(-9, 4) if index % 2 else (9, -9),
                textcoords="offset points",
                ha="center",
                fontsize=7,
            )
        axes.margins(y=0.12)  # room for the bits' numbers
        axes.set_title(rf"$\rho$ = {rho:g} at {level}; each point is a bit", loc="left", size=7)
        axes.set(xlabel="Gaussian approximation (57)", ylabel=r"measured $\alpha(\rho)$")
    where = f"{level}, {rows[0]['frames']:,} frames"
    return Sheet(
        "fig05_low_margin",
        f"Low-margin probability of each bit at {where} (no training)",
        figure,
        rows,
    )


def _decomposition(layout: Layout) -> Sheet:
    figure, panels = layout.panels(sharey=False)
    rho, rows = layout.settings["analysis"]["rho"], []
    level = layout.settings["analysis"]["ebno_db"]
    for [axes], runs in panels:
        run = max(runs, key=lambda run: (run["width"], -run["seed"]))
        terms = [term | {"mse_term": term["mse"] / rho**2} for term in run["terms"]]
        rows += [about(run) | term for term in terms]
        bits, base = [str(term["bit"]) for term in terms], [0.0] * len(terms)
        parts = {
            "map_error": ("MAP error", "0.3"),
            "low_margin": ("low margin", "0.6"),
            "mse_term": ("MSE term", "0.87"),
        }
        for field, (label, shade) in parts.items():
            heights = [term[field] for term in terms]
            axes.bar(
                bits,
                heights,
                bottom=base,
                color=shade,
                label=label,
                edgecolor="0.3",
                linewidth=0.4,
            )
            base = [below + height for below, height in zip(base, heights, strict=True)]
        errors, sharp = ([term[field] for term in terms] for field in ("error", "sharp_bound"))
        axes.plot(bits, sharp, "_", color="black", markersize=12, mew=1.2, label="sharp bound (S)")
        style = layout.styles[run["width"]]
        axes.plot(
            bits,
            errors,
            linestyle="",
            mec="white",
            markersize=5,
            label=f"measured, B = {run['width']}",
            **style,
        )
        axes.axhline(0.5, color="black", linestyle=":", linewidth=1, label="guessing")
        label = rf"error probability, {level:g} dB, $\rho$ = {rho:g}"
        axes.set(xlabel="bit", ylabel=label, axisbelow=True)
        axes.label_outer()
    named = {
        label: handle
        for [axes], _ in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.add_legend(named)
    title = f"The terms of (48) at rho = {rho:g} and {level:g} dB, widest net"
    return Sheet("fig06_decomposition", title, figure, rows)


def _theorem(layout: Layout) -> Sheet:
    rows = layout.study["theorem"]
    rules = list(dict.fromkeys(row["step_rule"] for row in rows))
    figure, grid = column_figure(len(rules), 2, 1.6)
    for (left, right), rule in zip(grid, rules, strict=True):
        for width in layout.settings["widths"]:
            run = [row for row in rows if (row["step_rule"], row["width"]) == (rule, width)]
            steps = [row["step"] for row in run]
            measured = {
                **layout.styles[width],
                "markevery": max(1, len(run) // 6),
                "markersize": 2.5,
            }
            thin = {"color": measured["color"], "linewidth": 0.8}
            for field, style in (
                ("mse", measured),
                ("mse_bound", thin | {"ls": "--"}),
                ("mse_linearised", thin | {"ls": ":"}),
            ):
                left.plot(
                    steps,
                    [10 * math.log10(max(row[field] / run[0]["mse"], 1e-30)) for row in run],
                    **style,
                )
            right.semilogy(steps, [row["drift"] or math.nan for row in run], **measured)
            right.semilogy(steps, [row["drift_radius"] for row in run], ls="--", **thin)
        left.set_title(f"{rule}: {run[0]['step_size']:.3g}", loc="left", size=7)
        left.set(xlabel="step", ylabel="MSE over its start (dB)")
        right.set(xlabel="step", ylabel="largest drift")
    lines = {"(30), (31)": "--", "linearised": ":"}
    layout.add_legend(figure, {n: Line2D([], [], color="0.3", ls=s) for n, s in lines.items()})
    samples = layout.settings["theorem"]["samples"]
    title = f"Theorem 3.1: full-batch descent on {samples} samples, bit {layout.last_bit}"
    return Sheet("theorem_3_1", title, figure, rows)


def _prediction(layout: Layout) -> Sheet:
    figure, panels = layout.panels(height=2.4)
    rows = [about(run) | row for run in layout.study["runs"] for row in run.get("excess", [])]
    sizes = [row["measured"] for row in rows if row["measured"] > 0] or [1.0]
    ends = np.array([min(sizes) / 2, min(2 * max(sizes), 1.0)])
    for [axes], runs in panels:
        axes.loglog(ends, ends, color="0.5", linewidth=0.6)
        band = axes.fill_between(ends, ends / _LARGEST_MISS, ends * _LARGEST_MISS, color="0.9")
        for run in runs:
            points = [(row["measured"], row["predicted"]) for row in run.get("excess", [])]
            axes.plot(*zip(*points, strict=True), **layout.style(run["width"]))
        axes.set(xlabel="measured BLER less ML's", ylabel="predicted")
        axes.label_outer()
    layout.add_legend(figure, {f"within {_LARGEST_MISS:g} times": band})
    return Sheet("prediction", "The approximate predictor, at levels up to 6 dB", figure, rows)


def theory_sheets(layout: Layout) -> Iterator[Sheet]:
    """Those that the study's code allows."""
    study, run = layout.study, layout.study["runs"][0]
    for draw, measured in (
        (_margins, study["margins"]),
        (_decomposition, run["terms"]),
        (_theorem, study["theorem"]),
        (_prediction, run.get("excess")),
    ):
        if measured:
            yield draw(layout)
