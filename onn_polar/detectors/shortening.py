"""The linear part of a detector behind a front end, in closed form.

The front end's errors e_t = s_t - estimate_t are taken to be Gaussian, and to follow their last few
values. That is MLSE behind a noise predictor or, in other words, channel shortening (Rusek and
Prlja, 2012). With P_k the blocks of the errors' precision matrix, a word's log-likelihood is

    sum_t s_t . (sum_k P_k estimate_(t-k) - (P_0 - axes) s_t / 2 - sum_(k>0) P_k s_(t-k)),

where the `axes` takes out the Gaussian prior that least squares has for the symbols.
"""

import torch
from torch import Tensor

from onn_polar.detectors.front_end import in_margins
from onn_polar.detectors.likelihood_fit import fit_along
from onn_polar.detectors.net import ChannelNet
from onn_polar.modulation.base import Modulation, parts

_LEAST_NOISE = 1e-4  # keeps the weights finite on a channel without errors
_EDGE = 4  # symbols at each end of a frame that stands alone, which least squares leaves out
_EDGE_BITS = 2**14


def whole_symbols(modulation: Modulation, bits: Tensor) -> Tensor:
    """[frames, symbols, axes]. A recording does not keep the bits that fill up the last."""
    return parts(modulation.symbols(bits))[:, : max(1, bits.shape[1] // modulation.bits)]


def _precisions(errors: Tensor, order: int) -> list[Tensor]:
    """P_0 to P_order, each [axes, axes], of errors [frames, symbols, axes]."""
    axes = errors.shape[2]
    recent = errors.double().unfold(1, order + 1, 1).flip(3).mT.flatten(2).flatten(0, 1)
    moments = recent.T @ recent / len(recent) + _LEAST_NOISE * torch.eye(recent.shape[1])
    # The first rows of the inverse are the noise predictor, over the variance that it leaves.
    rows = moments.inverse()[:axes]
    predictor = torch.linalg.solve(rows[:, :axes], rows)
    blocks = (predictor.T @ rows).view(order + 1, axes, order + 1, axes)
    found = [blocks.diagonal(lag, 0, 2).sum(dim=2).float() for lag in range(order + 1)]
    return [found[0].diag().diag(), *found[1:]]  # no statistic is the product of I and Q


@torch.no_grad()
def fit_behind_front_end(model: ChannelNet, y: Tensor, bits: Tensor, inputs: str) -> None:
    """Fit a linear `model` to frames y and the bits sent. `inputs` are as for `FrontEnd.fit`."""
    assert model.front_end
    _, window, memory, modulation, reach, is_stream = model.shape
    length, axes = modulation.length(bits.shape[1]), modulation.axes
    scaled, symbols = model.scaled(y, length), whole_symbols(modulation, bits)
    edge = 0 if is_stream else min(_EDGE, length // 4)
    inner, symbols = length - 2 * edge, symbols[:, edge : length - edge]
    model.front_end.fit(scaled, inner, symbols, inputs)
    pieces = in_margins(scaled, inner, reach).split(2**14 // length + 1)
    errors = symbols - torch.cat([*map(model.front_end, pieces)])[:, : symbols.shape[1]]
    precisions = _precisions(errors, min(memory, window, errors.shape[1] - 1))

    linear = model.linear.zero_().view(model.outputs, -1)
    by_delay = linear[:axes, : model.samples].unflatten(1, (-1, model.channels))[..., -axes:]
    by_history = linear[:axes, model.shared :].unflatten(1, (memory, axes))
    for lag, precision in enumerate(precisions):
        by_delay[:, window - lag], by_delay[:, window + lag] = -2 * precision, -2 * precision.T
        if lag:
            by_history[:, lag - 1] = 2 * precision
    if model.outputs > axes:
        linear[axes:, model.samples] = precisions[0].diag() - axes
    linear[:, : model.shared] /= model.taper()
    if not is_stream and inputs != "aligned":
        # At the edges of a frame that stands alone, the flags make up for what is missing.
        places = torch.arange(linear.numel()).view(linear.shape)[
            :, model.samples + 1 : model.shared
        ]
        basis = torch.eye(linear.numel())[:, places.flatten()] * precisions[0].diag().mean()
        rows = slice(None, None, -(-bits.numel() // _EDGE_BITS))
        fit_along(model, y[rows], bits[rows], basis)
