"""The terms of Theorem 3.3, measured for a trained bank against exact posteriors."""

import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.evaluation.tally import Row
from onn_polar.link.frames import Frames
from onn_polar.theory.error_bounds import bit_error_bound, sharp_bit_error_bound
from onn_polar.theory.margins import MeasuredMargins
from onn_polar.theory.result import Result


def exact_targets(code: Code, frames: Frames) -> Tensor:
    """The targets (3) in float64, in which 1 - |r*| keeps its digits."""
    return torch.tanh(posterior_log_odds(code, *frames, None) / 2)


def decompose(estimates: Tensor, targets: Tensor, rho: float | None = None) -> list[Row]:
    """One row per column of oracle-aided estimates and exact targets [frames, bits].

    The bounds are `Result`s of sample means, so approximate. `error` is
    P_MAP + E[|r*|; the signs differ], which is Pe exactly and has less variance than a count.
    """
    rows = []
    for estimate, target in zip(estimates.double().T, targets.T, strict=True):
        margins = MeasuredMargins(target)
        floor, mse = margins.map_error(), (estimate - target).square().mean().item()
        measured = Result(mse, "approximate", "a sample mean")
        paper = bit_error_bound(floor, measured, margins, rho)
        assert paper.rho is not None
        excess = (target.abs() * ((estimate >= 0) != (target >= 0))).mean().item()
        rows.append(
            {
                "error": floor + excess,
                "map_error": floor,
                "mse": mse,
                "rho": paper.rho,
                "low_margin": margins.low_margin(paper.rho).value,
                "paper_bound": paper,
                "sharp_bound": sharp_bit_error_bound(floor, measured, margins),
            }
        )
    return rows
