"""What all codes share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from onn_polar.arrays import SameArray, as_bits, same_kind
from onn_polar.channels.snr import axis_offset_db, level_columns
from onn_polar.coding import packed
from onn_polar.coding.block import Block
from onn_polar.coding.gaussian_approximation import Floats, log_llr_means
from onn_polar.coding.gf2 import Bits, multiply_mod2, pivots
from onn_polar.errors import InputError
from onn_polar.modulation.base import Modulation
from onn_polar.modulation.bpsk import BPSK
from onn_polar.modulation.registry import as_modulation
from onn_polar.seeds import Stream, random_source

_PROBES = 64


def _message_rows(block: Block) -> Bits:
    return block.rows[: len(block.positions)]


class Code(ABC):
    """k message bits become the n bits sent, by x = m G + offset over GF(2).

    That is the work of one block, or of two whose frames follow each other. Positions count
    through the blocks in turn, which is the order in which bits are decoded.
    """

    modulation: Modulation = BPSK  # see `sent_as`
    is_sent_as_qpsk = False  # by its standard, which on AWGN is the same as BPSK
    # The list that it was designed for, which a receiver takes by default.
    designed_list: int | None = None

    def __init__(self) -> None:
        self._tensors: dict[tuple[str, torch.device], Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the caches, which are large, and belong to this process's devices."""
        cached = {name for name, value in vars(Code).items() if isinstance(value, cached_property)}
        return {name: v for name, v in vars(self).items() if name not in cached} | {"_tensors": {}}

    @property
    @abstractmethod
    def n(self) -> int:
        """The number of bits sent."""

    @property
    @abstractmethod
    def k(self) -> int:
        """The number of message bits, without the CRC."""

    @property
    @abstractmethod
    def info_set(self) -> list[int]:
        """The positions that are given to the message, its CRC and any parity-check bits."""

    @property
    @abstractmethod
    def crc(self) -> str | None:
        """The CRC's name or polynomial."""

    @property
    def parameters(self) -> dict[str, Any]:
        """The plain settings that make this code again. Codes with the same ones are equal."""
        named = {} if self.modulation == BPSK else {"modulation": self.modulation.name}
        return self._parameters() | named

    @abstractmethod
    def _parameters(self) -> dict[str, Any]: ...

    def sent_as(self, modulation: Modulation | str) -> Self:
        """The same code on `bpsk`, `pam4`, `pam8`, `qpsk`, `16qam` or `64qam`."""
        if (wanted := as_modulation(modulation)) == self.modulation:
            return self
        changed = copy(self)
        changed.modulation = wanted
        return changed

    def _with_modulation(self, text: str, form: str = " {}") -> str:
        return text if self.modulation == BPSK else text + form.format(self.modulation)

    @abstractmethod
    def _blocks(self) -> tuple[Block, ...]: ...

    @property
    def bit_reversed(self) -> bool:
        return False

    @property
    def stages(self) -> int:
        """In how many stages a receiver decodes it: see `PolarCode`."""
        return 1

    @property
    def is_plain(self) -> bool:
        """Whether the message goes through the transform and nothing else, in any bit order."""
        return False

    @property
    def rate(self) -> float:
        return self.k / self.n

    @property
    def symbols(self) -> int:
        """How many a frame has. If n does not fill the last, the frame's first bits do."""
        return self.modulation.length(self.n)

    @property
    def rate_per_axis(self) -> float:
        """The message bits in one real value sent: the R of `noise_variance`."""
        return self.k / (self.symbols * self.modulation.axes)

    def offset_db(self, axis: str) -> float:
        """What to add to Eb/N0 to get Es/N0 (`esno`) or 1/variance (`snr`)."""
        return axis_offset_db(axis, self.rate_per_axis, self._has_complex_symbols)

    def levels(self, level: float, axis: str = "ebno") -> dict[str, float]:
        """A noise level that is given on one axis, on all three."""
        return level_columns(level, axis, self.rate_per_axis, self._has_complex_symbols)

    @property
    def _has_complex_symbols(self) -> bool:
        return self.is_sent_as_qpsk if self.modulation == BPSK else self.modulation.is_complex

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return self._blocks()

    @property
    def size(self) -> int:
        """The number of positions, frozen ones included."""
        return sum(block.size for block in self.blocks)

    @property
    def positions(self) -> list[int]:
        """Of each message bit in turn. Behind an interleaver they do not increase."""
        return [i * b.size + p for i, b in enumerate(self.blocks) for p in b.positions]

    @property
    def checks(self) -> list[int]:
        """The position of each CRC bit."""
        return [i * b.size + p for i, b in enumerate(self.blocks) for p in b.checks]

    def place(self, messages: Tensor) -> Tensor:
        """v [frames, size]: the messages at their positions, and 0 elsewhere."""
        v = messages.new_zeros(len(messages), self.size)
        v[:, self.positions] = messages
        return v

    def log_llr_means(self, noise_var: float, phi: str = "exact") -> Floats:
        """Of each message bit's channel, by the Gaussian approximation."""
        means = [log_llr_means(block.copies, noise_var, phi) for block in self.blocks]
        return np.concatenate(means)[self.positions]

    @cached_property
    def _order(self) -> list[int] | None:
        order: list[int] = np.argsort(self.positions).tolist()
        return None if order == sorted(order) else order

    def in_decoding_order(self, values: Tensor) -> Tensor:
        """Values [..., k] of the message bits, by their positions."""
        return values if self._order is None else values[..., self._order]

    def in_message_order(self, values: Tensor) -> Tensor:
        """The inverse of `in_decoding_order`."""
        return values if self._order is None else values[..., np.argsort(self._order).tolist()]

    def _tensor(self, name: str, device: torch.device | str, make: Callable[[], Tensor]) -> Tensor:
        key = name, torch.device(device)
        if key not in self._tensors:
            # A matrix first built under inference mode could not be used in training later.
            with torch.inference_mode(False):
                self._tensors[key] = make().to(device)
        return self._tensors[key]

    def _sent(self, part: Callable[[Block], Bits]) -> Tensor:
        """The frames [rows, n] of some u of each block. A bit that no block fills is 0."""
        frames = block_diag(*(block.send(part(block)) for block in self.blocks))
        return torch.from_numpy(np.pad(frames, [(0, 0), (0, self.n - frames.shape[1])])).float()

    def generator(self, device: torch.device | str = "cpu") -> Tensor:
        """The generator matrix [k, n], as float32 zeros and ones. Do not modify it."""
        return self._tensor("generator", device, lambda: self._sent(_message_rows))

    def decoding_generator(self, device: torch.device | str = "cpu") -> Tensor:
        """Its rows in decoding order."""
        return self._tensor(
            "decoding", device, lambda: self.in_decoding_order(self.generator().T).T
        )

    def offset(self, device: torch.device | str = "cpu") -> Tensor:
        """The codeword [n] of the message 0, as int8. It is 0 but for a DCI or a scrambled code."""
        return self._tensor(
            "offset", device, lambda: self._sent(lambda b: b.offset[None]).sum(0).to(torch.int8)
        )

    def words(self, messages: Tensor, syndromes: Tensor | None = None) -> Tensor:
        """`encode` without its checks, and with the CRC bits flipped where `syndromes` is 1."""
        device = messages.device
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        if messages.is_cpu and not is_traced:
            x = packed.encode(self.blocks, self.n, messages)
        else:
            x = multiply_mod2(messages, self.generator(device)) ^ self.offset(device)
        if syndromes is None or not self.crc:
            return x
        flips = self._tensor(
            "checks", device, lambda: self._sent(lambda b: b.rows[len(b.positions) :])
        )
        return x ^ multiply_mod2(syndromes, flips)

    def encode(self, messages: SameArray) -> SameArray:
        """Codewords [..., n] of messages [..., k], as int8 zeros and ones."""
        return same_kind(self.words(as_bits("messages", messages, self.k)), messages)

    @cached_property
    def _pivots(self) -> tuple[list[int], Bits]:
        return pivots(self.generator().numpy().astype(np.uint8))

    def split(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Any int8 words [..., n] as messages [..., k], and what to add to their codewords.

        The second part is 0 for a codeword. For uniform words the two are independent.
        """
        columns, inverse = self._pivots
        matrix = self._tensor("inverse", words.device, torch.from_numpy(inverse).float)
        messages = multiply_mod2((words ^ self.offset(words.device))[..., columns], matrix)
        return messages, words ^ self.words(messages)

    def _key(self) -> tuple[object, ...]:
        return tuple(
            (n, tuple(v) if isinstance(v, list) else v) for n, v in self.parameters.items()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def _encodes_as_described(code: Code) -> bool:
    """By the unit messages, which settle an affine encoder, and by random ones."""
    k, blocks = len(code.positions), code.blocks
    if (code.k, code.n // len(blocks)) != (k, len(blocks[0].sent)):
        return False
    expected = code._sent(_message_rows)
    if not torch.equal(code.generator(), expected):
        return False
    drawn = random_source(0, Stream.PROBE).integers(2, size=(_PROBES, k), dtype=np.int8)
    messages = torch.from_numpy(np.vstack([np.eye(k + 1, k, dtype=np.int8), drawn]))
    found = torch.as_tensor(code.encode(messages.clone()))
    return np.array_equal(found, multiply_mod2(messages, expected) ^ code.offset())


def check_bpsk(code: Code, what: str) -> None:
    if code.modulation != BPSK:
        raise InputError(f"{what} is for BPSK, not for {code.modulation}")


def check_code(code: object) -> Code:
    """Decoders follow a code's structure, so a subclass must not encode in any other way."""
    if not isinstance(code, Code):
        raise InputError(f"code must be a PolarCode or an NRCode, not {code!r}")
    is_inherited = (
        getattr(type(code), name) is getattr(Code, name) and name not in vars(code)
        for name in ("encode", "generator")
    )
    if not all(is_inherited) and not _encodes_as_described(code):
        raise InputError(
            f"{type(code).__name__} has an encode of its own, which no decoder would follow. "
            "Describe the code with crc=, convolution= or NRCode instead."
        )
    return code
