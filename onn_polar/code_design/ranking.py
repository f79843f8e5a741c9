"""Choosing a code's stages, and ranking its positions, from a genie-aided decoder's LLRs.

A position's risk is the mean of min(1, exp(-L/2)), where L is its LLR under SC that is told all the
earlier bits, signed to be positive when right. For true LLRs that is near the Bhattacharyya
parameter. For any LLRs it is at least the chance of an error, so the risks of a code's positions
add up to a bound on the BLER of SC in stages.
"""

import numpy as np
import torch

from onn_polar.code_design.frames import Sent
from onn_polar.coding.gaussian_approximation import Floats
from onn_polar.coding.polar import STAGES, PolarCode
from onn_polar.decoders.walks import complete
from onn_polar.detectors.base import Detector
from onn_polar.detectors.bcjr import edges_per_bit
from onn_polar.evaluation.information import aided_llr, frame_rates

_TRIED_BITS = 2**18
_MOST_EDGES = 400  # for each bit and path, of stages that are chosen for the user
_WORTHWHILE = 0.0075  # the share of the information rate that more stages must gain
_SHORT = 128
_RESOLVED = 10  # the least sum of risks, over all frames, that is taken as it is
_SURE = 1000.0  # an LLR whose risk is still above 0


def work_per_bit(detector: Detector, frames: Sent, stages: int) -> float:
    """The edges of BCJR, for one path."""
    y, _, noise_var = frames.first(frames.bits.shape[1])
    return edges_per_bit(detector.trellis(y.flatten(1), noise_var, frames.bits.shape[1]), stages)


def chosen_stages(detector: Detector, frames: Sent) -> int:
    """The fewest that carry nearly all the information that affordable ones can."""
    n = frames.bits.shape[1]
    most = max(_MOST_EDGES, 2 * work_per_bit(detector, frames, 1))
    tried = [s for s in STAGES if s <= n and work_per_bit(detector, frames, s) <= most]
    rates = frame_rates(aided_llr(detector, *frames.first(_TRIED_BITS), tried)).mean(dim=0)
    return tried[int((rates >= rates.max() - _WORTHWHILE * rates.max().abs()).int().argmax())]


def risks(detector: Detector, frames: Sent, stages: int) -> Floats:
    """Of each position."""
    leaves = aided_llr(detector, *frames, [stages])[0].flatten(0, 1)
    if (blocks := leaves.shape[1]) > 1:
        zeros = torch.zeros(leaves.shape, dtype=torch.int8)
        leaves = complete(PolarCode(blocks, [blocks - 1]), leaves, zeros, exact=True)[1]
    each = leaves.view(frames.bits.shape).double().clamp_(0, _SURE).mul_(-0.5).exp_()
    return each.mean(dim=0).numpy()


def preference_for_weight(code: PolarCode, list_size: int) -> float:
    """A list mends most of SC's errors, and is left with those of the lightest codewords."""
    if list_size == 1:
        return 0.0
    return 1.0 if code.n <= _SHORT and not code.crc else 0.5


def ranked_positions(risk: Floats, preference: float) -> list[int]:
    """The best first. Each doubling of a row's weight multiplies its risk by exp(-`preference`)."""
    doublings = np.array([position.bit_count() for position in range(len(risk))])
    costs = np.log(risk) - preference * doublings
    # Of positions that are beyond doubt, the later ones lead.
    order: list[int] = np.lexsort([-np.arange(len(risk)), costs]).tolist()
    return order


def sc_bounds(risk: Floats, frames: int) -> Floats:
    """On the BLER of the first 1, 2, 3 and so on of positions, with these risks over `frames`.

    A sum that is far below 1 / frames comes from events that the frames do not hold, and reads too
    low. So below 10 / frames the bound falls no faster than it did over the decade above. True
    curves grow steeper as they fall.

    >>> sc_bounds(np.array([1e-9, 1e-9, 0.01, 0.09]), frames=1000).round(6).tolist()
    [0.0001, 0.001, 0.01, 0.1]
    """
    logs, sizes = np.log(risk.cumsum()), np.arange(len(risk))
    top = min(np.log(10 * _RESOLVED / frames), logs[-1])
    low, high = np.interp([top - np.log(10), top], logs, sizes)
    line = top + np.log(10) * (sizes - high) / max(high - low, 1)
    return np.asarray(np.exp(np.where(sizes < low, np.maximum(logs, line), logs)))
