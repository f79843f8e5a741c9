"""The learned model of a channel: one net that weighs the branches of a trellis.

At position t, for each history h of the last m bits, it gives a score f_t(h). A word's
log-likelihood is the sum over t of +f_t/2 where its bit is 1 and -f_t/2 where it is 0. Training
normalises this over all 2^n words, by BCJR, so the net has to describe only what is near t: how
later bits bear on x_t is left to the trellis.
"""

import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from onn_polar.channels.trellis import Trellis, branch_symbols, branches_of
from onn_polar.detectors import hidden_layer
from onn_polar.detectors.base import Detector
from onn_polar.detectors.bcjr import branch_posteriors
from onn_polar.detectors.scaling import Scaling
from onn_polar.modulation.bpsk import BPSK
from onn_polar.seeds import Stream, random_source

DEFAULT_WINDOW, MAX_WINDOW = 12, 64
DEFAULT_MEMORY = 4
MAX_WIDTH = 2**14

# These give a checkpoint's weights their meaning: changing one needs a new format version.
_EDGE = 4  # positions at each end of the frame that have an input of their own
_TAPER = 0.5  # a sample at distance d is divided by 1 + d * this, so the net starts out local
_MEAN_SIZE = 0.8  # of a standard normal value

_START_DEVIATION = 0.3
_UNUSED = 0.01  # an input whose squared weights sum to less costs next to nothing
_VALUES_PER_PIECE = 2**19  # of the hidden layer, which then stays in the cache


class _WordLoss(torch.autograd.Function):
    """-log P(the bits sent | y), summed over frames, and each bit's log-odds given those before."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, branches: Tensor) -> tuple[Tensor, Tensor]:
        logs = branch_posteriors(_branch_weights(scores)).to(scores)
        sent = branches[..., None]
        odds = (logs.gather(2, sent | 1) - logs.gather(2, sent & ~1))[..., 0]
        # The floor keeps exp off its slow underflow path.
        shares = logs.sub_(logs.amax(dim=2, keepdim=True)).clamp_(min=-40).exp_()
        shares /= shares.sum(dim=2, keepdim=True)
        shares.scatter_add_(2, sent, shares.new_full(sent.shape, -1))
        ctx.gradient = (shares[..., 1::2] - shares[..., ::2]) / 2
        ctx.mark_non_differentiable(odds)
        bits = (branches & 1).double()
        loss = binary_cross_entropy_with_logits(odds.double(), bits, reduction="sum")
        return loss, odds

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient * scale.to(ctx.gradient), None


def _branch_weights(scores: Tensor) -> Tensor:
    """A product with a matrix of +-1/2 interleaves faster than a copy does."""
    halves = torch.eye(scores.shape[2]).kron(torch.tensor([[-0.5, 0.5]]))
    return scores @ halves.to(scores)


def word_loss(scores: Tensor, bits: Tensor) -> tuple[Tensor, Tensor]:
    """The logistic loss of bits [frames, n] under scores [frames, n, 2^m], and their log-odds."""
    branches = branches_of(bits, scores.shape[2].bit_length() - 1)
    return cast(tuple[Tensor, Tensor], _WordLoss.apply(scores, branches))


class ChannelNet(nn.Module, Detector):
    """f = v . z + B^-1/2 sum_j a_j relu(w_j . z), with all of v, w and a trained.

    z holds the scaled values within `window` of t and their sizes, a constant, flags for the
    frame's first and last positions, and the last `memory` symbols. Values outside the frame
    are 0. A `width` of 0 gives a linear model, which goes without the sizes.
    """

    needs_noise_var = False
    modulation = BPSK
    source: Tensor

    def __init__(self, values: int, window: int, memory: int, width: int, seed: int = 0) -> None:
        super().__init__()
        self.values, self.window, self.memory, self.width = values, window, memory, width
        self.scaling = Scaling(values)
        self.per_sample = values * (2 if width else 1)
        self.samples = (2 * window + 1) * self.per_sample
        self.shared = self.samples + 1 + 2 * _EDGE  # the inputs that no history changes
        inputs = self.shared + memory
        # Each neuron starts with a twin of the opposite sign, so the net starts as its linear part.
        drawn = random_source(seed, Stream.WEIGHTS).standard_normal((width // 2, inputs))
        w = torch.from_numpy(np.tile(_START_DEVIATION * drawn, (2, 1))).float()
        signs = torch.tensor([1.0, -1.0]).repeat_interleave(width // 2)
        self.linear = nn.Parameter(torch.zeros(inputs))
        self.weight = nn.Parameter(pad(w, (0, 0, 0, width % 2)))
        self.signs = nn.Parameter(pad(signs, (0, width % 2)))
        # log P(bit | history) in the training bits, which is no property of the channel.
        self.register_buffer("source", torch.zeros(2 << memory))

    def _taper(self) -> Tensor:
        distance = torch.arange(-self.window, self.window + 1).abs().to(self.linear)
        taper = (1 / (1 + _TAPER * distance)).repeat_interleave(self.per_sample)
        return pad(taper, (0, self.shared - self.samples), value=1)

    def shared_inputs(self, y: Tensor) -> Tensor:
        """[frames, n, `shared`], before the taper, which is cheaper to apply to the weights."""
        scaled = self.scaling(y)
        if self.width:
            scaled = torch.cat([scaled, scaled.abs() - _MEAN_SIZE], dim=2)
        run = pad(scaled, (0, 0, self.window, self.window)).flatten(1)
        t, reach = (torch.arange(size, device=run.device) for size in (scaled.shape[1], _EDGE))
        place = torch.cat([t[:, None] >= 0, t[:, None] <= reach, t.flip(0)[:, None] <= reach], 1)
        windows = run.unfold(1, self.samples, self.per_sample)
        return torch.cat([windows, place.to(run).expand(len(run), -1, -1)], dim=2)

    def inputs(self, y: Tensor, bits: Tensor) -> Tensor:
        """z [frames * n, inputs] under the histories of the bits sent."""
        symbols = branch_symbols(self.modulation, self.memory).to(self.linear)
        past = symbols[branches_of(bits, self.memory), 1:]
        return torch.cat([self.shared_inputs(y) * self._taper(), past], dim=2).flatten(0, 1)

    def scores(self, z: Tensor) -> Tensor:
        """f [frames, n, 2^m], from `shared_inputs`."""
        rows, taper, end = z.flatten(0, 1), self._taper(), self.shared
        past = branch_symbols(self.modulation, self.memory)[::2, 1:].to(rows)
        f = (rows @ (self.linear[:end] * taper))[:, None] + past @ self.linear[end:]
        if self.width:
            hidden = rows @ (self.weight[:, :end] * taper).T, past @ self.weight[:, end:].T
            f = f + hidden_layer.outputs(*hidden, self.signs * self.width**-0.5)
        return f.view(*z.shape[:2], len(past))

    def forward(self, y: Tensor) -> Tensor:
        n = math.prod(y.shape[1:]) // self.values
        pieces = y.split(max(1, _VALUES_PER_PIECE // (n * max(self.width, self.shared))))
        return torch.cat([self.scores(self.shared_inputs(piece)) for piece in pieces])

    def trellis(self, y: Tensor, noise_var: Tensor | None = None) -> Trellis:
        """The likelihood of frames y. The net has learned the noise level, and takes none."""
        with torch.no_grad():
            return Trellis(_branch_weights(self(y)).sub_(self.source)[..., None])

    def penalty(self, shrink: float, select: float) -> Tensor:
        """-log of a prior that prefers small weights, and few inputs to the hidden layer."""
        size = (self.weight.square().sum() + self.signs.square().sum()) / (2 * self.width**0.5)
        used = self.signs.square() @ self.weight.square() / self.width
        # The constant and the edge flags are always wanted.
        chosen = torch.cat([used[: self.samples], used[self.shared :]])
        return cast(Tensor, shrink * size + select * (chosen / _UNUSED).log1p().sum())
