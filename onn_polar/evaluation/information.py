"""Information rates: how many bits a symbol a detector's LLRs carry, bit by bit or in stages.

The rate is the mean of 1 - log2(1 + exp(-L)), where L is signed to be positive when it is right.
Bit by bit, that is the GMI. Long codes can reach it with those LLRs. With the channel's own, and
ever more stages, it rises to the channel's mutual information under uniform bits.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtrit
from torch import Tensor
from torch.nn.functional import softplus

from onn_polar.arrays import without_autocast
from onn_polar.detectors.base import Detector
from onn_polar.detectors.bcjr import stage_llr
from onn_polar.evaluation.tally import Row

_USUAL_STAGES = 4
_RUNS = 20


def shown_stages(n: int, stages: int) -> int:
    """Those of the rate that stands beside the bitwise one, for a code of so many."""
    return stages if stages > 1 else math.gcd(n, _USUAL_STAGES)


@without_autocast
def aided_llr(
    detector: Detector, y: Tensor, bits: Tensor, noise_var: Tensor | None, stages: Sequence[int]
) -> list[Tensor]:
    """For each number of stages, their LLRs [frames, stages, n / stages] under a genie.

    Each stage is told the true earlier ones, and its LLRs are positive where they are right.
    """
    found = [[torch.empty(0, count, bits.shape[1] // count)] for count in stages]
    for rows, trellis in detector.trellises(y.flatten(1).cpu(), noise_var, bits.shape[1]):
        for parts, count in zip(found, stages, strict=True):
            each = [stage_llr(trellis, bits[rows], count, stage)[0] for stage in range(count)]
            parts.append(torch.stack(each, dim=1))
    return list(map(torch.cat, found))


def frame_rates(llr: Sequence[Tensor]) -> Tensor:
    """Each frame's rate under each of those `aided_llr`, float64 [frames, len(llr)]."""
    lost = [softplus(-each).flatten(1).mean(dim=1, dtype=torch.float64) for each in llr]
    return 1 - torch.stack(lost, dim=1) / math.log(2)


def measured(
    detector: Detector, y: Tensor, bits: Tensor, noise_var: Tensor | None, stages: int
) -> Tensor:
    """[frames, 3]: each frame's rate bit by bit and in stages, and how many bits it gets wrong."""
    llr = aided_llr(detector, y, bits, noise_var, [1, stages])
    return torch.column_stack([frame_rates(llr), (llr[0] <= 0).sum(dim=(1, 2))])


def _interval(rates: NDArray[np.float64], are_consecutive: bool, bits: float) -> list[float]:
    """The mean and its 95% limits. Consecutive frames may be alike, so they count as runs."""
    means = rates
    if are_consecutive and len(rates) > _RUNS:
        means = np.array([run.mean() for run in np.array_split(rates, _RUNS)])
    count, mean = len(means), rates.mean()
    reach = stdtrit(count - 1, 0.975) * means.std(ddof=1) / count**0.5 if count > 1 else np.inf
    return [round(bits * float(np.clip(mean + step, 0, 1)), 6) for step in (0, -reach, reach)]


def rate_columns(
    frames: NDArray[np.float64], n: int, symbols: int, stages: int, are_consecutive: bool
) -> Row:
    """Of a result, from what was `measured` on frames of n bits. Rates are in bits a symbol."""
    bits, errors = n * len(frames), int(frames[:, 2].sum())
    row: Row = {"raw_bits": bits, "raw_bit_errors": errors, "raw_ber": errors / bits}
    for name, column in (("gmi", 0), ("information_rate", 1)):
        names = name, f"{name}_low", f"{name}_high"
        row |= zip(names, _interval(frames[:, column], are_consecutive, n / symbols), strict=True)
    return row | {"information_stages": stages}
