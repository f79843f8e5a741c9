"""What each net sees: a function of the received frame and the bits before its own."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.gf2 import multiply_mod2
from onn_polar.errors import InputError, check_choice
from onn_polar.modulation.bpsk import BPSK
from onn_polar.network.losses import LOSSES


class Query(NamedTuple):
    """The inputs of one net for a batch of paths, and how its outputs become scores."""

    z: Tensor  # [rows, inputs]
    # Features that ask the net about some paths only correct a score of their own:
    rows: Tensor | None = None  # which paths
    prior: Tensor | None = None  # [paths]: the score without the net
    sign: Tensor | None = None  # [rows]: the direction in which an output moves it

    def to(self, device: torch.device) -> "Query":
        return Query(self.z.to(device), *(p if p is None else p.to(device) for p in self[1:]))

    def scores(self, outputs: Tensor) -> Tensor:
        """One score per path. The decision is 1 where it is at least 0, as in (13)."""
        if self.rows is None or self.prior is None or self.sign is None:
            return outputs
        return self.prior.to(outputs.dtype).index_add(0, self.rows, self.sign * outputs)


class Prefixes:
    """Partly decoded frames, `copies` rows for each, which grow by one message bit at a time."""

    def __init__(self, features: "Features", y: Tensor, copies: int) -> None:
        self.features = features
        self.y = y if copies == 1 else y.repeat_interleave(copies, dim=0)
        self.u = self.y.new_zeros(len(self.y), features.code.size, dtype=torch.int8)

    def query(self, position: int) -> Query:
        z = self.features.inputs(self.y, self.u[:, :position])
        if not isinstance(z, Tensor) or z.ndim != 2 or len(z) != len(self.y):
            name = type(self.features).__name__
            raise InputError(f"{name}.inputs must return a tensor of shape [frames, inputs]")
        return Query(z)

    def extend(self, position: int, bits: Tensor) -> None:
        self.u[:, position] = bits

    def favourites(self, in_use: Tensor) -> Tensor | None:
        """Of each frame's paths that are `in_use` [frames, copies], one for a list to keep."""
        return None

    def copy(self, source: Tensor, target: Tensor) -> None:
        """Overwrite the rows `target` with other paths of the same frames."""
        self.u[target] = self.u[source]


class Features:
    """The base class of input features. A subclass implements `inputs`."""

    # How the data module trains these features unless it is told otherwise. Noisy frames teach
    # the boundary, but a net with no constant input that sees only those can get clean ones wrong.
    training_ebno_db = (-2.0, 8.0)
    trains_on_true_bits = False
    assumes_awgn = False  # true of inputs that lose what another channel tells about the bits
    runs_sc = False  # true of inputs that take SC passes, on the CPU, as many as a frame needs
    loss_name = "mse"

    def __init__(self, code: Code) -> None:
        self.code = code

    def inputs(self, y: Tensor, prefix: Tensor) -> Tensor:
        """The input [frames, size] of the net for u_i, from y [frames, n] and u_0..u_(i-1).

        `prefix` is int8 [frames, i]: the message bits at their positions, and 0 at frozen ones and
        at those that follow from the message, such as a CRC's. The size may depend on i.
        """
        raise InputError(f"{type(self).__name__} must implement inputs(self, y, prefix)")

    def stacked_inputs(
        self, y: Tensor, messages: Tensor, positions: tuple[int, ...]
    ) -> Tensor | None:
        """These nets' `inputs` under the true prefix, if there is a quick way to make them at once.

        They are [nets, frames, size], with zeros past each net's own size.
        """
        return None

    def input_size(self, position: int) -> int | None:
        """The number of inputs, if it is known without making them."""
        return None

    @property
    def constants(self) -> dict[str, list[float]]:
        """What the inputs depend on besides the code. A checkpoint keeps it, for `restore`."""
        return {}

    def restore(self, constants: dict[str, list[float]]) -> None:
        raise InputError(f"{type(self).__name__} inputs have no constants, and the checkpoint has")

    def input_names(self, position: int, size: int) -> list[str]:
        """What exported weights call the `size` inputs of the net for u_position."""
        return [f"z{i}" for i in range(size)]

    def prefixes(self, y: Tensor, copies: int = 1) -> Prefixes:
        """The state in which decoding of the frames y starts."""
        return Prefixes(self, y, copies)

    def screen(self, y: Tensor) -> tuple[Tensor, Tensor] | None:
        """Messages decoded without the nets, and the frames on which a net would be asked."""
        return None

    def use_loss(self, name: str | None) -> None:
        """Train by this loss, and read scores accordingly. None keeps the class's own."""
        if name in (None, self.loss_name):
            return
        kind, methods = type(self), ("loss", "estimate", "log_odds")
        has_own = any(getattr(kind, each) is not getattr(Features, each) for each in methods)
        name = check_choice("loss", name, tuple(LOSSES))
        if has_own or kind.loss_name != Features.loss_name:
            raise InputError(f"{kind.__name__} inputs have a loss of their own, not {name}")
        self.loss_name = name

    def estimate(self, scores: Tensor) -> Tensor:
        """The estimates of the target (3) that the scores stand for."""
        return LOSSES[self.loss_name].estimate(scores)

    def log_odds(self, scores: Tensor) -> Tensor:
        """log P(1)/P(0)."""
        return LOSSES[self.loss_name].log_odds(scores)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Each score's term of the loss."""
        return LOSSES[self.loss_name].terms(scores, targets)

    def message_bits(self, prefix: Tensor) -> Tensor:
        """The columns of a prefix that hold message bits."""
        # Stacking columns avoids sending an index to the device, which would synchronise.
        columns = [prefix[:, i : i + 1] for i in sorted(self.code.positions) if i < prefix.shape[1]]
        return torch.cat([prefix[:, :0], *columns], dim=1)


def _names(letter: str, positions: Iterable[int], end: float = math.inf) -> list[str]:
    return [f"{letter}{i}" for i in sorted(positions) if i < end]


@lru_cache(maxsize=8)
def _factors(
    code: Code,
    positions: tuple[int, ...],
    received: int,
    has_bias: bool,
    device: torch.device,
    dtype: torch.dtype,
) -> Tensor:
    """[nets, 1, size]: what turns y, a 1 if it `has_bias`, and all the bits into a net's inputs."""
    earlier = np.searchsorted(sorted(code.positions), positions)[:, None]
    bias = [np.sqrt(np.array(positions)[:, None] - earlier)] if has_bias else []
    factors = np.hstack(
        [np.ones((len(earlier), received)), *bias, np.arange(earlier.max()) < earlier]
    )
    with torch.inference_mode(False):  # or they could not be used in training later
        return torch.from_numpy(factors[:, None]).to(device, dtype)


def _stacked(
    code: Code, positions: tuple[int, ...], y: Tensor, bits: Tensor, has_bias: bool
) -> Tensor:
    factors = _factors(code, positions, y.shape[1], has_bias, y.device, y.dtype)
    columns = torch.cat([y, y.new_ones(len(y), int(has_bias)), code.in_decoding_order(bits)], dim=1)
    return columns[:, : factors.shape[2]] * factors


class Binary(Features):
    """Equation (1): [y, the prefix as 0/1]. Frozen bits are left out, since 0 adds nothing."""

    def inputs(self, y: Tensor, prefix: Tensor) -> Tensor:
        return torch.cat([y, self.message_bits(prefix).to(y.dtype)], dim=1)

    def stacked_inputs(
        self, y: Tensor, messages: Tensor, positions: tuple[int, ...]
    ) -> Tensor | None:
        if type(self) is not Binary:  # a subclass may have other inputs
            return None
        return _stacked(self.code, positions, y, messages.to(y.dtype), has_bias=False)

    def input_names(self, position: int, size: int) -> list[str]:
        return _names("y", range(self.code.n)) + _names("u", self.code.positions, position)


class Signed(Features):
    """[y, the prefix as +-1], in which the frozen bits act as a bias.

    f inputs that are all +1 are merged into one of size sqrt(f). That is a rotation, so a
    Gaussian start, the Gram matrix and gradient descent are the same as without it.
    """

    training_ebno_db = (-2.0, 5.0)

    def inputs(self, y: Tensor, prefix: Tensor) -> Tensor:
        bits = self.message_bits(prefix)
        frozen = y.new_full((y.shape[0], 1), (prefix.shape[1] - bits.shape[1]) ** 0.5)
        return torch.cat([y, frozen, 1 - 2 * bits.to(y.dtype)], dim=1)

    def stacked_inputs(
        self, y: Tensor, messages: Tensor, positions: tuple[int, ...]
    ) -> Tensor | None:
        if type(self) is not Signed:
            return None
        return _stacked(self.code, positions, y, 1 - 2 * messages.to(y.dtype), has_bias=True)

    def input_names(self, position: int, size: int) -> list[str]:
        earlier = _names("s", self.code.positions, position)
        return [*_names("y", range(self.code.n)), f"sqrt({position - len(earlier)})", *earlier]


class Coset(Features):
    """y with the prefix's codeword cancelled, so that all prefixes share one function."""

    assumes_awgn = True

    def inputs(self, y: Tensor, prefix: Tensor) -> Tensor:
        bits = self.message_bits(prefix)
        x = multiply_mod2(bits, self.code.decoding_generator(y.device)[: bits.shape[1]])
        return y * BPSK.symbols(x ^ self.code.offset(y.device)).to(y.dtype)

    def input_names(self, position: int, size: int) -> list[str]:
        return _names("c", range(self.code.n))
