"""Theorem 3.2: from the training MSE to the population MSE."""

import math

from onn_polar.errors import check_integer, check_number, check_positive
from onn_polar.theory.result import Result, upper_bound

_NOTE = (
    "the constants are unknown, and the proof takes the per-neuron radius (31) for a Frobenius one"
)


def generalization_gap(
    radius: Result | float,
    width: int,
    samples: int,
    delta: float = 0.05,
    constants: tuple[float, float, float] = (1.0, 1.0, 1.0),
) -> Result:
    """(40): Gamma = C1 tau sqrt(B/D) + C2 sqrt(B ln B) tau^(4/3) + C3 sqrt(ln(1/delta) / D).

    tau is `radius`, from (31). Vacuous from 1, the MSE that F = 0 never exceeds.
    """
    check_integer("width", width, 1)
    check_integer("samples", samples, 1)
    tau = float(radius)
    terms = (
        tau * math.sqrt(width / samples),
        math.sqrt(width * math.log(width)) * tau ** (4 / 3),
        math.sqrt(-math.log(check_positive("delta", delta, 1)) / samples),
    )
    gap = sum(constant * term for constant, term in zip(constants, terms, strict=True))
    return upper_bound(gap, 1.0, "approximate", _NOTE)


def population_bound(training_mse: Result | float, gap: Result | float) -> Result:
    """(38): M <= E(k) + Gamma. With `mse_bound` as the training MSE, this is (39)."""
    total = check_number("training_mse", float(training_mse), 0) + float(gap)
    return upper_bound(total, 1.0, "approximate", _NOTE)
