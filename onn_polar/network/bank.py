"""The bank: one net (2) for each message bit."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from onn_polar.coding.base import check_bpsk, check_code
from onn_polar.detectors.scaling import Scaling
from onn_polar.errors import InputError, check_integer
from onn_polar.network.features import Features, Prefixes, Query
from onn_polar.network.normalization import normalized, scaled, training_amplitude
from onn_polar.network.ops import function
from onn_polar.network.ops.choice import fastest_path
from onn_polar.network.ops.layout import Layout
from onn_polar.seeds import Stream, random_source

MAX_WEIGHTS = 2**28
_ROWS_PER_PIECE = 8192

BANK_ALONE = "the paper's bank, unlike the receiver of configs/receiver.yaml,"


def decide(scores: Tensor) -> Tensor:
    """Equation (13): 1 where the score is at least 0."""
    return (scores >= 0).to(torch.int8)


class BaseBank(nn.Module, ABC):
    """A net for each of `bits`, which are positions in u. Net number i has `sizes[i]` inputs.

    The nets are in the message's order, and `turns` has their numbers in decoding order.

    With `values` it is for a channel other than AWGN, and scales that many for each bit.
    """

    def __init__(
        self, features: Features, width: int, bits: Sequence[int] | None, values: int | None = None
    ) -> None:
        super().__init__()
        if values and features.assumes_awgn:
            raise InputError(
                f"{type(features).__name__.lower()} inputs hold for AWGN alone. On another channel "
                "or a recording, use `model.features=signed`, or configs/receiver.yaml."
            )
        self.values, self.scaling = values, Scaling(values) if values else None
        self.features = features
        self.code = check_code(features.code)
        check_bpsk(self.code, BANK_ALONE)
        self.width = check_integer("width", width, 1)
        positions = self.code.positions
        wanted = set(positions if bits is None else bits)
        if not wanted or not wanted <= set(positions):
            raise InputError(f"bits must be positions from {sorted(positions)}, not {bits!r}")
        self.columns = [column for column, bit in enumerate(positions) if bit in wanted]
        self.bits = [positions[column] for column in self.columns]
        self.turns: list[int] = np.argsort(self.bits).tolist()
        self.sizes = tuple(filter(None, map(features.input_size, self.bits))) or self._probe()

    def _probe(self) -> tuple[int, ...]:
        y, messages = torch.ones(1, self.code.n * (self.values or 1)), torch.zeros(1, self.code.k)
        return tuple(query.z.shape[1] for query in self.queries(y, messages.to(torch.int8)))

    @property
    def complete(self) -> bool:
        """Whether every message bit has a net, as sequential decoding needs."""
        return len(self.bits) == self.code.k

    @property
    def weight_count(self) -> int:
        """The weights that are trained."""
        return sum(weight.numel() for weight in self.parameters())

    def describe(self, inputs: str) -> str:
        return f"{len(self.bits)} nets of width {self.width:,} on {inputs} inputs"

    @property
    def like(self) -> Tensor:
        """A tensor with the device and precision in which the nets compute."""
        return next(self.parameters())

    def _pieces(self, z: Tensor) -> Sequence[Tensor]:
        """For plain layers: on a whole block of frames to decode, they would take gigabytes."""
        return [z] if self.training else z.split(_ROWS_PER_PIECE)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No gradients and no dropout, even in the middle of training."""
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module, mode in modes:
                module.training = mode

    @cached_property
    def amplitude(self) -> float | None:
        """The mean of |y| in its training frames, if they are AWGN's. Training sets it."""
        if self.values:
            return None
        return training_amplitude(self.features.training_ebno_db, self.code.rate)

    def normalized(self, y: Tensor) -> Tensor:
        """Frames at any gain, as the nets know them."""
        scale = scaled if self.features.runs_sc else normalized
        return y if self.amplitude is None else scale(y, self.amplitude)

    def _received(self, y: Tensor) -> Tensor:
        return self.scaling(y).flatten(1) if self.scaling else y

    def prefixes(self, y: Tensor, copies: int = 1) -> Prefixes:
        """The state in which decoding of the frames y starts."""
        return self.features.prefixes(self._received(y), copies)

    def queries(self, y: Tensor, messages: Tensor) -> list[Query]:
        """Each net's inputs under the true prefix."""
        return [query.to(y.device) for query in self._queries(y, messages)]

    def _queries(self, y: Tensor, messages: Tensor) -> list[Query]:
        """On the device that the features work on."""
        paths = self.prefixes(y)
        messages = messages.to(paths.y.device)
        wanted, queries = set(self.bits), {}
        for position, bits in sorted(zip(self.code.positions, messages.T, strict=True)):
            if position in wanted:
                queries[position] = paths.query(position)
            if len(queries) == len(wanted):
                break
            paths.extend(position, bits)
        return [queries[bit] for bit in self.bits]

    @abstractmethod
    def outputs(self, net: int, z: Tensor) -> Tensor:
        """One net's outputs [rows] for its inputs [rows, size]."""

    @abstractmethod
    def plain_net(self, net: int) -> nn.Module:
        """That net in ordinary torch operations, which can be exported."""

    def score(self, net: int, query: Query) -> Tensor:
        """One net's scores [paths]."""
        return query.scores(self.outputs(net, query.z.to(self.like.device)).to(query.z.device))

    def sequential(self, y: Tensor) -> Tensor:
        """The messages [frames, k]: each net is given the decisions before its own."""
        paths = self.prefixes(y)
        for net in self.turns:
            position = self.bits[net]
            paths.extend(position, decide(self.score(net, paths.query(position))))
        return paths.u[:, self.bits].to(y.device)

    def forward(self, y: Tensor, messages: Tensor) -> Tensor:
        return self.aided(y, messages)

    def aided(self, y: Tensor, messages: Tensor) -> Tensor:
        """Oracle-aided scores [frames, nets]: each net is given the true prefix."""
        queries = enumerate(self._queries(y, messages))
        return torch.stack([self.score(net, query) for net, query in queries], dim=1).to(y.device)


def _linear(weight: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight.detach().clone())
    return layer


class Bank(BaseBank):
    """Nets F(z) = B^-1/2 sum_j a_j relu(w_j . z), with trained w and fixed a_j = +-1.

    `weight` is [nets, width, inputs], where the columns past a net's own `sizes[net]` stay zero.
    `signs` is [nets, width], and is trained from its +-1 too with `train_second_layer`.
    """

    signs: Tensor
    gpu_precision = "float32"

    def __init__(
        self,
        features: Features,
        width: int,
        bits: Sequence[int] | None = None,
        train_second_layer: bool = False,
        values: int | None = None,
    ) -> None:
        super().__init__(features, width, bits, values)
        per_neuron = len(self.bits) * max(self.sizes)
        if width * per_neuron > MAX_WEIGHTS:
            raise InputError(
                f"width {width:,} needs {width * per_neuron:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}. Use a width of at most {MAX_WEIGHTS // per_neuron:,}, "
                "or train fewer bits at a time."
            )
        self.weight = nn.Parameter(torch.zeros(len(self.bits), width, max(self.sizes)))
        self.train_second_layer = train_second_layer
        signs = torch.ones(len(self.bits), width)
        if train_second_layer:
            self.signs = nn.Parameter(signs)
        else:
            self.register_buffer("signs", signs)

    @property
    def weight_count(self) -> int:
        return self.width * (sum(self.sizes) + self.train_second_layer * len(self.bits))

    @torch.no_grad()
    def initialize(self, seed: int, scale: float, paired: bool) -> None:
        """Draw w_j ~ N(0, scale^2 I) and a_j = +-1, for each net from its own bit's stream.

        A paired start gives each neuron a twin of the opposite sign, so that F = 0. The last
        neuron of an odd width has no twin, and starts at zero.
        """
        drawn = self.width // 2 if paired else self.width
        self.weight.zero_()
        for net, (bit, size) in enumerate(zip(self.bits, self.sizes, strict=True)):
            source = random_source(seed, Stream.WEIGHTS, bit)
            w = scale * source.standard_normal((drawn, size), dtype=np.float32)
            a = source.choice([-1.0, 1.0], size=drawn)
            if paired:
                w, a = np.concatenate([w, w]), np.concatenate([a, -a])
            self.weight[net, : len(w), :size] = torch.from_numpy(w)
            self.signs[net, : len(a)] = torch.from_numpy(a)

    def _outputs(self, nets: slice, z: Tensor, counts: tuple[int, ...]) -> Tensor:
        # Slicing even the whole of a parameter would copy its gradient.
        weight = self.weight if nets == slice(None) else self.weight[nets]
        layout = Layout(counts, self.sizes[nets])
        path = fastest_path(weight, z.shape[1], self.gpu_precision)
        return function.outputs(weight, self.signs[nets], z, layout, path)

    def outputs(self, net: int, z: Tensor) -> Tensor:
        return self._outputs(slice(net, net + 1), z, (len(z),))

    def plain_net(self, net: int) -> nn.Module:
        first = self.weight[net, :, : self.sizes[net]]
        second = self.signs[net, None] * self.width**-0.5
        return nn.Sequential(_linear(first), nn.ReLU(), _linear(second))

    def forward(self, y: Tensor, messages: Tensor) -> Tensor:
        """All the nets in one call of the kernels."""
        z = self.features.stacked_inputs(self._received(y), messages.to(y.device), tuple(self.bits))
        if z is not None:
            outputs = self._outputs(slice(None), z.flatten(0, 1), (len(y),) * len(z))
            return outputs.view(z.shape[:2]).T
        queries = self._queries(y, messages)
        counts = tuple(len(query.z) for query in queries)
        z = queries[0].z.new_zeros(sum(counts), self.weight.shape[2], dtype=self.weight.dtype)
        for rows, query in zip(z.split(counts), queries, strict=True):
            rows[:, : query.z.shape[1]] = query.z
        parts = self._outputs(slice(None), z.to(y.device), counts).to(z.device).split(counts)
        scores = [query.scores(own) for query, own in zip(queries, parts, strict=True)]
        return torch.stack(scores).to(y.device).T
