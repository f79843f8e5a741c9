"""A study's runs taken together: the mean and the spread over seeds, and what they allow."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NotRequired, TypedDict

from onn_polar.evaluation.tally import Row


class Study(TypedDict):
    """What study.json holds. A run is a row of its settings, history, curves and certificate."""

    command: str
    code: dict[str, Any]
    settings: dict[str, Any]
    runs: list[Row]
    baselines: list[Row]
    margins: list[Row]
    theorem: list[Row]
    # Earlier releases did not write these.
    last_bit: NotRequired[int]
    baseline_counts: NotRequired[list[Row]]


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def over_seeds(curves: Sequence[Sequence[Row]], along: str, value: str, *others: str) -> list[Row]:
    """The mean of `value` and `others` at each point that all curves have, and `value`'s range.

    >>> over_seeds([[{"step": 5, "loss": 1}], [{"step": 5, "loss": 4}]], "step", "loss")
    [{'step': 5, 'seeds': 2, 'loss': 2.5, 'loss_min': 1, 'loss_max': 4}]
    """
    means = []
    for at, rows in grouped((row for curve in curves for row in curve), along).items():
        if len(rows) == len(curves):
            values = [row[value] for row in rows]
            mean = {along: at, "seeds": len(rows)}
            mean |= {name: fmean(row[name] for row in rows) for name in (value, *others)}
            means.append(mean | {f"{value}_min": min(values), f"{value}_max": max(values)})
    return means


def errors_by_width(runs: list[Row]) -> dict[int, list[int]]:
    """Each seed's block errors on the frames of the certificates."""
    groups = sorted(grouped(runs, "width").items())
    return {width: [run["certificate"]["block_errors"] for run in own] for width, own in groups}


def _compared(first: list[int], second: list[int]) -> str:
    before, after = fmean(first), fmean(second)
    if abs(after - before) <= 2 * math.sqrt(before + after):
        return f"{before:,.0f} and {after:,.0f} errors, which is within the counting error"
    change = f"{before:,.0f} to {after:,.0f} errors"
    change += f" ({after / before - 1:+.0%})" if before else ""
    if min(len(first), len(second)) == 1:
        return f"{change}, but one seed does not show the spread"
    if max(second) < min(first) or min(second) > max(first):
        return f"{change}, and every seed is {'better' if after < before else 'worse'}"
    return f"{change}, which is within the spread over seeds"


def verdicts(study: Study) -> list[str]:
    """Whether a step up in width, or from the first recipe to another, does more than chance."""
    errors = {
        name: errors_by_width(runs) for name, runs in grouped(study["runs"], "recipe").items()
    }
    lines = [
        f"{recipe}, width {narrow} to {wide}: {_compared(before, after)}"
        for recipe, by_width in errors.items()
        for (narrow, before), (wide, after) in pairwise(by_width.items())
    ]
    first, *others = errors
    lines += [
        f"width {width}, {first} to {other}: {_compared(before, errors[other][width])}"
        for other in others
        for width, before in errors[first].items()
        if width in errors[other]
    ]
    point = study["settings"]["advice"]
    heading = f"Mean block errors in {point['frames']:,} frames at {point['ebno_db']:g} dB:"
    return [heading, *lines] if lines else []


def advice(study: Study) -> list[str]:
    """For each recipe, the smallest width that is certified near ML with every one of its seeds."""
    if "ml_ratio_upper" not in study["runs"][0]["certificate"]:
        return []  # the code is too large for ML
    wanted = study["settings"]["advice"]
    goal = 1 + wanted["tolerance"]
    worst: dict[str, dict[int, float]] = {}
    for run in study["runs"]:
        ratio = run["certificate"]["ml_ratio_upper"] or float("inf")
        by_width = worst.setdefault(run["recipe"], {})
        by_width[run["width"]] = max(ratio, by_width.get(run["width"], 0.0))
    lines = [
        f"The smallest width whose BLER at {wanted['ebno_db']:g} dB is certified within "
        f"{goal:g} times ML's, with confidence {wanted['confidence']:g} over all runs:"
    ]
    for recipe, ratios in worst.items():
        passing = [width for width, ratio in ratios.items() if ratio <= goal]
        width = min(passing) if passing else min(ratios, key=ratios.__getitem__)
        verdict = f"{width}" if passing else f"none; the nearest is {width}"
        if ratios[width] == float("inf"):
            lines.append(f"{recipe}: none; ML made no errors, so raise advice.frames")
        else:
            lines.append(f"{recipe}: {verdict}, at most {ratios[width] + 5e-3:.2f} times")
    return lines
