"""The learned model of a channel: one net that weighs the branches of a trellis.

At symbol t, for each history h of the last few symbols, it gives a score f_t(h) for each of a
symbol's `statistics`. A word's log-likelihood is the sum over t of -statistics . f_t / 2, which for
BPSK is +f_t/2 where the bit is 1 and -f_t/2 where it is 0. Training normalises this over all words,
so the net has to describe only what is near t: how later symbols bear on it is left to the trellis.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onn_polar.channels.trellis import Trellis, branch_symbols, branches_of, by_bit
from onn_polar.detectors import hidden_layer
from onn_polar.detectors.base import Detector
from onn_polar.detectors.edges import without_neighbours
from onn_polar.detectors.front_end import FrontEnd, in_margins
from onn_polar.detectors.inference import Layers, branch_weights
from onn_polar.detectors.scaling import Scaling
from onn_polar.detectors.shape import NEIGHBOURS, Shape
from onn_polar.link.margins import centre
from onn_polar.modulation.base import Modulation, parts
from onn_polar.seeds import Stream, random_source

MAX_WIDTH = 2**14

# These give a checkpoint's weights their meaning: changing one needs a new format version.
_EDGE = 4  # positions at each end of the frame that have an input of their own
_TAPER = 0.5  # a sample at distance d is divided by 1 + d * this, so the net starts out local
_MEAN_SIZE = 0.8  # of a standard normal value

_START_DEVIATION = 0.3
_UNUSED = 0.01  # an input whose squared weights sum to less costs next to nothing
_ROUGHNESS = 0.3  # in a score f, which is of the size of an LLR
_VALUES_PER_PIECE = 2**19  # of the hidden layer, which then stays in the cache


def statistics(modulation: Modulation) -> Tensor:
    """[outputs, points]: a symbol's value on each axis and, if they vary, their centred squares.

    In Gaussian noise of any mean and variance, a symbol's log-likelihood is linear in these.
    """
    values = parts(modulation.points).T
    if modulation.bits == modulation.axes:
        return values
    return torch.cat([values, values.square() - 1 / modulation.axes])


class ChannelNet(nn.Module, Detector):
    """f = v . z + B^-1/2 sum_j a_j relu(w_j . z), with all of v, w and a trained.

    z holds the scaled values within `window` of t, with the front end's estimates if there is one,
    and their sizes, a constant, flags for the first and last positions of a frame that stands
    alone, and the last `memory` symbols. Values that are not given are 0. A `width` of 0 gives a
    linear model, which goes without the sizes. `linear` and `signs` hold each output's in turn.
    """

    needs_noise_var = False
    source: Tensor
    past: Tensor
    to_weights: Tensor

    def __init__(self, shape: Shape, width: int, seed: int = 0) -> None:
        super().__init__()
        self.shape, self.width, modulation = shape, width, shape.modulation
        self.values, self.modulation, self.margin = shape.values, modulation, shape.margin
        self.scaling, self.front_end = Scaling(shape.values), None
        self.channels = shape.values  # for each symbol, without their sizes
        if shape.has_front_end:
            self.front_end = FrontEnd(shape.values, modulation.axes, shape.reach, shape.window)
            self.channels += modulation.axes
        self.per_sample = self.channels * (2 if width else 1)
        self.samples = (2 * shape.window + 1) * self.per_sample
        self.shared = self.samples + 1 + 2 * _EDGE  # the inputs that no history changes
        self.neighbours = NEIGHBOURS if shape.stream and shape.memory else 0
        past = branch_symbols(modulation, shape.memory)[:: 1 << modulation.bits, 1:]
        self.register_buffer("past", parts(past).flatten(1), persistent=False)
        self.register_buffer("to_weights", -statistics(modulation) / 2, persistent=False)
        inputs, self.outputs = self.shared + self.past.shape[1], len(self.to_weights)
        # Each neuron starts with a twin of the opposite sign, so the net starts as its linear part.
        drawn = random_source(seed, Stream.WEIGHTS).standard_normal((width // 2, inputs))
        w = torch.from_numpy(np.tile(_START_DEVIATION * drawn, (2, 1))).float()
        own = 1.0 - 2 * (torch.arange(self.outputs)[:, None] & torch.arange(width // 2) > 0)
        self.linear = nn.Parameter(torch.zeros(self.outputs * inputs))
        self.weight = nn.Parameter(pad(w, (0, 0, 0, width % 2)))
        self.signs = nn.Parameter(pad(torch.hstack([own, -own]), (0, width % 2)).flatten())
        # log P(symbol | history) in the training bits, which is no property of the channel.
        self.register_buffer("source", torch.zeros(len(past) << modulation.bits))

    def taper(self) -> Tensor:
        window = self.shape.window
        distance = torch.arange(-window, window + 1).abs().to(self.linear)
        taper = (1 / (1 + _TAPER * distance))[:, None].expand(-1, self.per_sample).flatten()
        return pad(taper, (0, self.shared - self.samples), value=1)

    def scaled(self, y: Tensor, length: int) -> Tensor:
        """Frames of so many symbols, with their margins only if it works on a stream."""
        scaled: Tensor = self.scaling(y)
        return scaled if self.shape.stream else centre(scaled, length)

    def _values(self, y: Tensor, length: int) -> Tensor:
        """[frames, length + 2 neighbours + 2 window, `per_sample`]."""
        window, is_stream = self.shape.window, self.shape.stream
        beyond = self.neighbours + window if is_stream or self.front_end else 0
        scaled = self.scaled(y, length)
        values = in_margins(scaled, length, beyond)
        if self.front_end:
            estimates = self.front_end(in_margins(scaled, length, beyond + self.shape.reach))
            values = torch.cat([values, estimates], dim=2)
        if self.width:
            values = torch.cat([values, values.abs() - _MEAN_SIZE], dim=2)
        return values if beyond else pad(values, (0, 0, window, window))

    def _places(self, length: int) -> Tensor:
        """The constant and the flags, [length + 2 neighbours, 1 + 2 `_EDGE`]."""
        sizes, device = (length + 2 * self.neighbours, _EDGE), self.linear.device
        t, edge = (torch.arange(size, device=device) for size in sizes)
        edge = edge - _EDGE if self.shape.stream else edge
        place = torch.cat([t[:, None] >= 0, t[:, None] <= edge, t.flip(0)[:, None] <= edge], 1)
        return place.to(self.linear)

    def shared_inputs(self, y: Tensor, length: int) -> Tensor:
        """[frames, length + 2 neighbours, `shared`], before the taper, which the weights get."""
        windows = self._values(y, length).flatten(1).unfold(1, self.samples, self.per_sample)
        return torch.cat([windows, self._places(length).expand(windows.shape[0], -1, -1)], dim=2)

    def branches(self, bits: Tensor) -> Tensor:
        """The branch [frames, symbols] that these words take at each of their whole symbols."""
        size = self.modulation.bits
        return branches_of(bits, size * (self.shape.memory + 1) - 1)[:, size - 1 :: size]

    def inputs(self, y: Tensor, bits: Tensor) -> Tensor:
        """z [frames * whole symbols, inputs] under the histories of the bits sent."""
        length = self.modulation.length(bits.shape[1])
        past = self.past[self.branches(bits) >> self.modulation.bits]
        shared = centre(self.shared_inputs(y, length), length)[:, : past.shape[1]]
        return torch.cat([shared * self.taper(), past], dim=2).flatten(0, 1)

    def symbol_weights(self, z: Tensor) -> Tensor:
        """[frames, symbols, branches], from `shared_inputs`."""
        rows, taper, end = z.flatten(0, 1), self.taper(), self.shared
        linear = self.linear.view(self.outputs, -1)
        f = (rows @ (linear[:, :end] * taper).T)[:, None] + self.past @ linear[:, end:].T
        if self.width:
            hidden = rows @ (self.weight[:, :end] * taper).T, self.past @ self.weight[:, end:].T
            signs = self.signs.view(self.outputs, -1) * self.width**-0.5
            f = f + torch.stack([hidden_layer.outputs(*hidden, each) for each in signs], dim=2)
        if self.outputs > 1:
            return (f @ self.to_weights).view(-1, z.shape[1], len(self.source))
        # A product with a matrix interleaves faster than a copy does.
        spread = torch.eye(len(self.past), device=f.device)[..., None] * self.to_weights
        return (f[..., 0] @ spread.flatten(1)).view(-1, z.shape[1], len(self.source))

    def bit_weights(self, weights: Tensor, n: int) -> Tensor:
        """Those of a frame's n bits, from `symbol_weights`."""
        if self.neighbours:
            points = 1 << self.modulation.bits
            weights = without_neighbours(weights, points, self.shape.memory, self.neighbours)
        return by_bit(weights, self.modulation, n)

    def _sizes(self, y: Tensor, n: int | None) -> tuple[int, int]:
        """A frame's bits and symbols."""
        n = n or y.shape[1:].numel() // self.values * self.modulation.bits
        return n, self.modulation.length(n)

    def _pieces(self, y: Tensor, length: int) -> Sequence[Tensor]:
        size = max(1, _VALUES_PER_PIECE // (length * max(self.width, self.shared)))
        return [y] if torch.compiler.is_compiling() else y.split(size)

    def forward(self, y: Tensor, n: int | None = None, source: Tensor | None = None) -> Tensor:
        """The weights [frames, n, branches] of P(word | y), or with the `source` of P(y | word)."""
        n, length = self._sizes(y, n)
        pieces = self._pieces(y, length)
        weights = torch.cat([self.symbol_weights(self.shared_inputs(p, length)) for p in pieces])
        return self.bit_weights(weights if source is None else weights - source, n)

    def _layers(self) -> Layers:
        """Of P(y | word)."""
        linear, taper, end = self.linear.view(self.outputs, -1), self.taper(), self.shared
        offsets = self.past @ linear[:, end:].T @ self.to_weights
        return Layers(
            self.weight[:, :end] * taper,
            linear[:, :end] * taper,
            self.past @ self.weight[:, end:].T,
            self.signs.view(self.outputs, self.width) * max(self.width, 1) ** -0.5,
            self.to_weights,
            offsets - self.source.view_as(offsets),
        )

    @torch.no_grad()
    def _trellis(self, y: Tensor, n: int | None, tolerance: float) -> Trellis:
        if not self.linear.is_cpu or self.linear.dtype != torch.float32:
            return Trellis(self(y, n, self.source)[..., None])
        n, length = self._sizes(y, n)
        pieces = self._pieces(y, length) if self.front_end else [y]
        values = torch.cat([self._values(piece, length) for piece in pieces])
        layers = self._layers().pruned(tolerance) if tolerance else self._layers()
        weights = branch_weights(layers, values, self._places(length))
        return Trellis(self.bit_weights(weights, n)[..., None])

    def trellis(self, y: Tensor, noise_var: Tensor | None = None, n: int | None = None) -> Trellis:
        """The likelihood of frames y. The net has learned the noise level, and takes none."""
        return self._trellis(y, n, 0.0)

    def rough_trellis(self, y: Tensor, noise_var: Tensor | None, n: int) -> Trellis:
        """On a simple channel, training leaves most neurons with next to nothing to add."""
        return self._trellis(y, n, _ROUGHNESS)

    @torch.no_grad()
    def count_source(self, bits: Tensor) -> None:
        # In a stream, the histories of a frame's first symbols are not in it.
        branches = self.branches(bits)[:, self.shape.memory if self.shape.stream else 0 :]
        counts = branches.flatten().bincount(minlength=len(self.source))
        by_history = counts.view(len(self.past), -1) + 1.0
        self.source.copy_((by_history / by_history.sum(dim=1, keepdim=True)).log().flatten())

    def penalty(self, shrink: float, select: float) -> Tensor:
        """-log of a prior that prefers small weights, and few inputs to the hidden layer."""
        signs = self.signs.view(self.outputs, -1).square().mean(dim=0)
        size = (self.weight.square().sum() + signs.sum()) / (2 * self.width**0.5)
        used = signs @ self.weight.square() / self.width
        # The constant and the edge flags are always wanted.
        chosen = torch.cat([used[: self.samples], used[self.shared :]])
        return cast(Tensor, shrink * size + select * (chosen / _UNUSED).log1p().sum())
