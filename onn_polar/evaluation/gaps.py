"""How far each curve is from the best one, in dB."""

import math
from itertools import pairwise

from onn_polar.evaluation.counting import ML_BOUND
from onn_polar.evaluation.tally import Row


def is_reference(row: Row) -> bool:
    """Whether the row is from a formula."""
    return row.get("method") in ("bound", "approximation")


def curves(rows: list[Row]) -> dict[str, list[Row]]:
    """Each decoder's rows, in order of Eb/N0."""
    names = dict.fromkeys(row["decoder"] for row in rows)
    ordered = sorted(rows, key=lambda row: row["ebno_db"])
    return {name: [row for row in ordered if row["decoder"] == name] for name in names}


def crossing_db(curve: list[Row], bler: float) -> float | None:
    """The Eb/N0 at which the curve falls to `bler`, by interpolating log BLER.

    None unless two neighbouring points, both with errors, lie on either side.
    """
    for left, right in pairwise(curve):
        if left["bler"] >= bler >= right["bler"] > 0 and left["bler"] > right["bler"]:
            share = math.log(left["bler"] / bler) / math.log(left["bler"] / right["bler"])
            return float(left["ebno_db"] + share * (right["ebno_db"] - left["ebno_db"]))
    return None


def gaps_db(rows: list[Row], bler: float) -> list[Row]:
    """Each decoder's crossing and its gap to the best decoder, or None where unknown."""
    found = curves(
        [r for r in rows if not is_reference(r) and ML_BOUND not in (r["decoder"], r.get("source"))]
    )
    levels = {name: crossing_db(curve, bler) for name, curve in found.items()}
    best = min((level for level in levels.values() if level is not None), default=math.nan)
    # A curve that is under the target with no crossing may be the best, at an unknown level.
    unknown = any(
        levels[name] is None and curve[-1]["bler"] < bler for name, curve in found.items()
    )
    return [
        {
            "decoder": name,
            "bler": bler,
            "ebno_db": level,
            "gap_db": None if level is None or unknown else level - best,
        }
        for name, level in levels.items()
    ]
