"""The paper's Figures 2 to 10 and two checks of theory, one column wide, each with its rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, product, starmap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from onn_polar.evaluation.intervals import clopper_pearson
from onn_polar.evaluation.tally import Row
from onn_polar.report.curves import (
    COLOURS,
    COLUMN_INCHES,
    MARKERS,
    PrintFigure,
    draw_rate,
    finish_rate_axes,
    marks,
)
from onn_polar.report.study_summary import Study, grouped, over_seeds

_BASELINE_STYLES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes}
    for colours in (("0.6", "black"), ("black", "0.6"))
    for colour, dashes in zip(cycle(colours), ("--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5))))
]
_LARGEST_MISS = 1.5  # the band around a perfect prediction


class Sheet(NamedTuple):
    name: str
    title: str
    figure: PrintFigure
    rows: list[Row]
    means: Sequence[Row] = ()  # over the seeds, as they are drawn


def _about(run: Row) -> Row:
    return {name: run[name] for name in ("recipe", "width", "seed")}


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


def _draw_spread(axes: Axes, means: list[Row], across: str, value: str, colour: str) -> None:
    x, low, high = ([row[c] for row in means] for c in (across, f"{value}_min", f"{value}_max"))
    if any(row["seeds"] > 1 for row in means):
        axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)


def _loss_points(history: list[Row]) -> list[Row]:
    timed = (point for point in history if {"train_mse_db", "seconds"} <= point.keys())
    return [point | {"loss": 10 ** (point["train_mse_db"] / 10) / 2} for point in timed]


def _mean_rates(curves: list[list[Row]], rate: str) -> list[Row]:
    """The seeds share their frames, so the mean's interval is taken as the mean of theirs."""
    estimated = {row["ebno_db"] for curve in curves for row in curve if row.get("method") == "rare"}
    means = over_seeds(curves, "ebno_db", rate, f"{rate}_low", f"{rate}_high")
    return [row | {"method": "rare" if row["ebno_db"] in estimated else "count"} for row in means]


def _sheet(
    rows: int, columns: int = 1, height: float = 1.9, **sharing: Any
) -> tuple[PrintFigure, Any]:
    figure = PrintFigure(figsize=(COLUMN_INCHES, 0.5 + height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    return figure, grid


class StudyFigures:
    """Draws `study.json`. A width has one colour and marker throughout.

    A line is the mean over the seeds, and a band is their range.
    """

    def __init__(self, study: Study, spelled: Callable[[str], str] = str) -> None:
        self.study, self.settings = study, study["settings"]
        self.spelled = spelled  # gives a recipe's name in characters that can be drawn
        self.recipes = grouped(study["runs"], "recipe")
        widths = sorted({*self.settings["widths"], *(run["width"] for run in study["runs"])})
        self.styles: dict[int, dict[str, Any]] = {
            width: {"color": colour, "marker": marker}
            for width, colour, marker in zip(widths, cycle(COLOURS), cycle(MARKERS))
        }
        self.last_bit = study.get("last_bit", study["code"]["info_set"][-1])

    def _style(self, width: int) -> dict[str, Any]:
        return {**self.styles[width], "markersize": 3, "linewidth": 0.9}

    def _panels(
        self, columns: int = 1, height: float = 1.9, sharey: bool = True
    ) -> tuple[PrintFigure, list[tuple[list[Axes], list[Row]]]]:
        """One row of axes per recipe, titled with its training budget."""
        figure, grid = _sheet(len(self.recipes), columns, height, sharex="col", sharey=sharey)
        for axes, (name, runs) in zip(grid[:, 0], self.recipes.items(), strict=True):
            title = f"{self.spelled(name)}: {_budget(runs)}"
            axes.set_title(title, loc="left", size=7, parse_math=False).set_wrap(True)
        return figure, list(zip(grid.tolist(), self.recipes.values(), strict=True))

    def _legend(self, figure: PrintFigure, others: dict[str, Any]) -> None:
        figure.add_legend(
            {f"B = {b}": Line2D([], [], **s) for b, s in self.styles.items()} | others
        )

    def _history(self, name: str, title: str, value: str, label: str, *others: str) -> Sheet:
        """Against the step, and against `others` beside it."""
        across = ("step", *others)
        figure, panels = self._panels(len(across))
        rows, all_means = [], []
        for column, runs in panels:
            for width, seeds in grouped(runs, "width").items():
                curves = []
                for run in seeds:
                    points = _loss_points(run["history"]) if value == "loss" else run["history"]
                    kept = [{k: p[k] for k in (*across, value)} for p in points if value in p]
                    rows += [_about(run) | point for point in kept]
                    curves += [kept] if kept else []
                means = over_seeds(curves, "step", value, *others)
                all_means += [{"recipe": runs[0]["recipe"], "width": width} | m for m in means]
                for axes, x in zip(column, across, strict=True):
                    line = [p[x] for p in means], [p[value] for p in means]
                    axes.plot(*line, markevery=max(1, len(means) // 8), **self._style(width))
                    _draw_spread(axes, means, x, value, self.styles[width]["color"])
                    axes.set(xlabel={"step": "step", "seconds": "wall-clock time (s)"}[x])
                    if value == "loss" and means:
                        axes.set_yscale("log")
            column[0].set_ylabel(label)
            for axes in column:
                axes.label_outer()
                axes.locator_params("x", nbins=6 // len(across))
        self._legend(figure, {})
        return Sheet(name, f"{title}, bit {self.last_bit}", figure, rows, all_means)

    def _margins(self) -> Sheet:
        rows = self.study["margins"]
        thresholds = sorted({row["rho"] for row in rows})
        figure, grid = _sheet(len(thresholds))
        for axes, rho in zip(grid.flat, thresholds, strict=True):
            shown = [row for row in rows if row["rho"] == rho and row["count"] and row["ga"]]
            low = min((min(row["ga"], row["measured"]) for row in shown), default=1e-3) / 4
            axes.loglog([low, 1], [low, 1], color="0.5", linewidth=0.8)
            for index, row in enumerate(sorted(shown, key=lambda row: row["ga"])):
                ends = clopper_pearson(row["count"], row["frames"])
                bars = [[abs(row["measured"] - end)] for end in ends]
                axes.errorbar(
                    row["ga"], row["measured"], bars, fmt="o", color="black", markersize=3
                )
                axes.annotate(
                    str(row["bit"]),
                    (row["ga"], row["measured"]),
                    xytext=(-9, 4) if index % 2 else (9, -9),
                    textcoords="offset points",
                    ha="center",
                    fontsize=7,
                )
            axes.margins(y=0.12)  # room for the bits' numbers
            axes.set(
                title=f"rho = {rho:g}", xlabel="Gaussian approximation (57)", ylabel="measured"
            )
        where = f"{self.settings['analysis']['ebno_db']:g} dB, {rows[0]['frames']:,} frames"
        return Sheet(
            "fig05_low_margin",
            f"Low-margin probability of each bit at {where} (no training)",
            figure,
            rows,
        )

    def _decomposition(self) -> Sheet:
        figure, panels = self._panels(sharey=False)
        rho, rows = self.settings["analysis"]["rho"], []
        for [axes], runs in panels:
            run = max(runs, key=lambda run: (run["width"], -run["seed"]))
            terms = [term | {"mse_term": term["mse"] / rho**2} for term in run["terms"]]
            rows += [_about(run) | term for term in terms]
            bits, base = [str(term["bit"]) for term in terms], [0.0] * len(terms)
            parts = {
                "map_error": ("P_MAP", "0.3"),
                "low_margin": ("alpha(rho)", "0.6"),
                "mse_term": ("M / rho^2", "0.87"),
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
            axes.plot(
                bits, sharp, "_", color="black", markersize=12, mew=1.2, label="sharp bound (S)"
            )
            style = self.styles[run["width"]]
            axes.plot(
                bits,
                errors,
                linestyle="",
                mec="white",
                markersize=5,
                label=f"measured Pe, B = {run['width']}",
                **style,
            )
            axes.axhline(0.5, color="black", linestyle=":", linewidth=1, label="guessing")
            axes.set(xlabel="bit", ylabel="error probability", axisbelow=True)
            axes.label_outer()
        named = {
            label: handle
            for [axes], _ in panels
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.add_legend(named)
        level = self.settings["analysis"]["ebno_db"]
        title = f"The terms of (48) at rho = {rho:g} and {level:g} dB, widest net"
        return Sheet("fig06_decomposition", title, figure, rows)

    def _rates(self, number: int, mode: str, rate: str) -> Sheet:
        figure, panels = self._panels(height=2.6)
        rows, all_means = list(self.study["baselines"]), []
        baselines = grouped(self.study["baselines"], "decoder")
        styles = dict(zip(baselines, cycle(_BASELINE_STYLES)))
        for [axes], runs in panels:
            for width, seeds in grouped(runs, "width").items():
                curves = [grouped(run["curves"], "decoder")[mode] for run in seeds]
                for run, curve in zip(seeds, curves, strict=True):
                    rows += [_about(run) | row for row in curve]
                means = _mean_rates(curves, rate)
                all_means += [{"recipe": runs[0]["recipe"], "width": width} | m for m in means]
                draw_rate(axes, means, rate, **self._style(width))
                seen = [mean for mean in means if mean[rate]]
                _draw_spread(axes, seen, "ebno_db", rate, self.styles[width]["color"])
            for name, curve in baselines.items():
                draw_rate(axes, curve, rate, **styles[name])
        for [axes], _ in panels:
            finish_rate_axes(axes, rate)
            axes.label_outer()
        lines = {self.spelled(name): Line2D([], [], **style) for name, style in styles.items()}
        self._legend(figure, lines | marks([*self.study["baselines"], *all_means], rate))
        title = f"{'Oracle-aided' if mode == 'oracle' else 'Sequential'} {rate.upper()}"
        title += f", {self.settings['frames']:,} frames a count, 95% bars"
        if mode == "oracle" and rate == "ber":
            title += "; the baselines have no oracle"
        return Sheet(f"fig{number:02d}_{mode}_{rate}", title, figure, rows, all_means)

    def _theorem(self) -> Sheet:
        rows = self.study["theorem"]
        rules = list(dict.fromkeys(row["step_rule"] for row in rows))
        figure, grid = _sheet(len(rules), 2, 1.6)
        for (left, right), rule in zip(grid, rules, strict=True):
            for width in self.settings["widths"]:
                run = [row for row in rows if (row["step_rule"], row["width"]) == (rule, width)]
                steps = [row["step"] for row in run]
                measured = {
                    **self.styles[width],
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
        self._legend(figure, {n: Line2D([], [], color="0.3", ls=s) for n, s in lines.items()})
        samples = self.settings["theorem"]["samples"]
        title = f"Theorem 3.1: full-batch descent on {samples} samples, bit {self.last_bit}"
        return Sheet("theorem_3_1", title, figure, rows)

    def _prediction(self) -> Sheet:
        figure, panels = self._panels(height=2.4)
        rows = [_about(run) | row for run in self.study["runs"] for row in run.get("excess", [])]
        sizes = [row["measured"] for row in rows if row["measured"] > 0] or [1.0]
        ends = np.array([min(sizes) / 2, min(2 * max(sizes), 1.0)])
        for [axes], runs in panels:
            axes.loglog(ends, ends, color="0.5", linewidth=0.6)
            band = axes.fill_between(ends, ends / _LARGEST_MISS, ends * _LARGEST_MISS, color="0.9")
            for run in runs:
                points = [(row["measured"], row["predicted"]) for row in run.get("excess", [])]
                axes.plot(*zip(*points, strict=True), **self._style(run["width"]))
            axes.set(xlabel="measured BLER less ML's", ylabel="predicted")
            axes.label_outer()
        self._legend(figure, {f"within {_LARGEST_MISS:g} times": band})
        return Sheet("prediction", "The approximate predictor, at levels up to 6 dB", figure, rows)

    def sheets(self) -> Iterator[Sheet]:
        """Those for which the study has measurements."""
        histories = [
            ("fig02_training_loss", "Training loss", "loss", "loss (8)", "seconds"),
            ("fig03_validation_mse", "Validation MSE", "val_mse_db", "MSE (dB)"),
            ("fig04_drift", "Largest drift of a neuron", "drift", "max |w(k) - w(0)|"),
        ]
        yield from (sheet for sheet in starmap(self._history, histories) if sheet.rows)
        runs = self.study["runs"]
        if self.study["margins"]:
            yield self._margins()
        if runs[0]["terms"]:
            yield self._decomposition()
        for number, (mode, rate) in enumerate(
            product(("oracle", "sequential"), ("ber", "bler")), 7
        ):
            yield self._rates(number, mode, rate)
        if self.study["theorem"]:
            yield self._theorem()
        if runs[0].get("excess"):
            yield self._prediction()
