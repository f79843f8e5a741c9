"""A prediction of how far a bank's BLER is above ML's, from its errors near the boundary.

The bounds charge for the MSE of every frame, though most are decided rightly anyway. Here a score
near the boundary is taken as a (L + e), with L the exact log-odds and e Gaussian of variance s^2.
The slope a changes no decision. Under the Gaussian approximation L is N(mu, 2 mu), so

    Pe = Q(mu / sqrt(2 mu + s^2)),

which for a small s exceeds P_MAP by s^2 / 4 times the density of L at 0.
"""

import math

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from onn_polar.arrays import Array, as_bits, as_tensor
from onn_polar.coding.base import Code
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.errors import InputError
from onn_polar.link.frames import Frames
from onn_polar.theory.margins import ga_means
from onn_polar.theory.result import Result

_NEAR = 3.0  # the largest |L| that is near the boundary
FEWEST_FRAMES = 30


def near_boundary(log_odds: Tensor) -> Tensor:
    """For each bit, the frames that are near its boundary, and at least the 30 nearest."""
    sizes = log_odds.abs()
    return sizes <= sizes.kthvalue(FEWEST_FRAMES, dim=0).values.clamp(min=_NEAR)


def boundary_mse(scores: Tensor, log_odds: Tensor) -> float:
    """s^2 of one net, by least squares on the frames near the boundary."""
    near = near_boundary(log_odds)
    found, exact = scores[near].double(), log_odds[near].double()
    slope = float(found @ exact / (exact @ exact))
    return float((found / slope - exact).square().mean()) if slope > 0 else math.inf


def predicted_excess(
    code: Code, ebno_db: float, scores: Array, log_odds: Array, messages: Array
) -> Result:
    """A bank's BLER less ML's at one level. It is no bound.

    It takes the oracle-aided scores, the exact log-odds and the messages sent, each [frames, k].
    """
    found, exact = as_tensor("scores", scores), as_tensor("log_odds", log_odds)
    sent = as_bits("messages", messages, code.k)
    if not found.shape == exact.shape == sent.shape or sent.ndim != 2 or len(sent) < FEWEST_FRAMES:
        raise InputError(
            f"scores, log_odds and messages must be [frames, {code.k}], "
            f"with {FEWEST_FRAMES} frames or more"
        )
    noise = np.array([boundary_mse(*pair) for pair in zip(found.T, exact.T, strict=True)])
    means = np.array([mean.value for mean in ga_means(code, ebno_db)])
    best, own = (ndtr(-means / np.sqrt(2 * means + s2)) for s2 in (0, noise))
    # A frame near one bit's boundary is a noisy one, and is often lost at another bit anyway.
    wrong, near = ((exact >= 0) != sent).long(), near_boundary(exact)
    is_decisive = near & (wrong.sum(dim=1, keepdim=True) == wrong)
    added = (own - best) * (is_decisive.sum(dim=0) / near.sum(dim=0)).cpu().numpy()
    right = float(np.prod(1 - best))
    excess = right * (1 - np.prod(1 - np.minimum(added / right, 1)))
    return Result(float(excess), "approximate", "for Gaussian errors and margins")


def measured_excess(
    code: Code, frames: Frames, decoded: Tensor, best: Tensor
) -> tuple[float, float]:
    """The BLER of the messages `decoded` less that of ML's `best`, and its standard error.

    It is the mean of P(best | y) - P(decoded | y), which varies far less than a count.
    """
    rows = (decoded != best).any(dim=1)
    y, noise_var = frames.y[rows], frames.noise_var[rows]

    def posterior(messages: Tensor) -> Tensor:
        log_odds = posterior_log_odds(code, y, messages, noise_var, None)
        return torch.sigmoid(log_odds * (2 * messages - 1)).prod(dim=1)

    lost = torch.zeros(len(rows), dtype=torch.float64)
    if rows.any():
        lost[rows] = posterior(best[rows]) - posterior(decoded[rows])
    return lost.mean().item(), lost.std(correction=0).item() / len(lost) ** 0.5
