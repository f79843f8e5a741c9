"""A design in words, and as a picture of BLER against rate."""

import numpy as np
from matplotlib.figure import Figure

from onn_polar.code_design.result import Design
from onn_polar.report.curves import COLOURS, RATE_LABELS, draw_rate, marks
from onn_polar.report.tables import bler_text


def summary(design: Design) -> str:
    code, counted = design.code, design.counted
    noise = ""
    if design.levels:
        noise = " at Es/N0 = {esno_db:.4g} dB, which for it is Eb/N0 = {ebno_db:.4g} dB"
    lines = [
        f"Designed the {code} code, of rate {code.rate:.3f}, for the {design.detector} detector "
        f"on {design.source}{noise.format(**design.levels)}.",
        f"On frames that neither training nor the ranking saw, a list of {design.list_size} gets "
        f"{counted['block_errors']:,} of {counted['frames']:,} wrong.",
    ]
    predicted = bler_text(counted)
    if not design.is_counted:
        predicted = (
            f"at most {design.predicted_bler:.2g}. This is a bound, since so few errors do not "
            "give the rate within a factor of 2."
        )
        if design.target:
            predicted += " More frames to count on may show that a larger k meets the target."
    return "\n".join([*lines, f"Predicted BLER: {predicted}"])


def design_figure(design: Design) -> Figure:
    figure, code = Figure(figsize=(7.5, 4.2), layout="constrained"), design.code
    axes = figure.subplots()
    curve = [row | {"rate_db": row["k"] / code.symbols} for row in design.curve]
    label = f"counted, with a list of {design.list_size}"
    draw_rate(axes, curve, "bler", "rate", color=COLOURS[0], marker="o").set_label(label)
    rates = np.arange(1, len(design.bounds) + 1) / code.symbols
    axes.plot(
        rates, design.bounds, color="0.55", linewidth=1, label="bound from the positions' risks"
    )
    label = f"{code}, {'counted' if design.is_counted else 'at most'}"
    axes.plot(
        code.k / code.symbols, design.predicted_bler, "k*", markersize=12, label=label, zorder=5
    )
    if design.target:
        axes.axhline(design.target, color="k", linewidth=0.6, label="target")
    shown = [curve[0]["rate_db"], curve[-1]["rate_db"]]
    for row, colour in zip(design.rates, COLOURS[1:], strict=False):
        staged = f"in {row['information_stages']} stages"
        kinds = {
            "gmi": ("bit by bit", ":"),
            "information_rate": (staged, "--"),
        }
        for column, (kind, style) in kinds.items():
            label = f"{row['decoder']} {kind}: {row[column]:.3f}"
            axes.axvline(row[column], color=colour, linestyle=style, linewidth=1.2, label=label)
            shown.append(row[column])
    lowest = min(design.predicted_bler, *(row["bler"] or row["bler_high"] for row in curve))
    axes.set(yscale="log", ylim=(lowest / 10, 1.3), xlim=(min(shown) - 0.03, max(shown) + 0.03))
    axes.set(xlabel="rate (message bits a symbol)", ylabel=RATE_LABELS["bler"])
    axes.set_title(f"Codes of {code.n} bits for {design.source}", fontsize=10, parse_math=False)
    axes.grid(alpha=0.3)
    limits = marks(curve, "bler")
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(
        [*handles, *limits.values()],
        [*labels, *limits],
        loc="outside right center",
        frameon=False,
        fontsize=8,
    )
    return figure
