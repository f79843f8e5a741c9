"""What every decoder does, and how it says what more it can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from onn_polar.arrays import (
    Array,
    SameArray,
    as_bits,
    as_llr,
    as_noise_var,
    as_samples,
    same_kind,
)
from onn_polar.coding.base import Code, check_code
from onn_polar.decoders.candidates import Candidates
from onn_polar.decoders.following import Follower
from onn_polar.detectors.net import ChannelNet
from onn_polar.errors import InputError
from onn_polar.link.frames import TrainingRecord, as_received, unchecked_received
from onn_polar.link.margins import with_margins
from onn_polar.link.simulated import Link
from onn_polar.modulation.base import MAX_LLR
from onn_polar.modulation.bpsk import BPSK

_HARD_BITS = 128  # samples, at the start, that show it if they are bits
_OVERWHELMING = 100.0  # an LLR that exceeds all others together by this much leaves no doubt
# For each method that a user may override, what a class may have written in its stead for speed.
_STAND_INS = {
    "decide": ("_judge", "_checks_samples", "for_channel", "is_stateless"),
    "__call__": ("trial", "for_channel", "is_stateless"),
}


class Verdicts(NamedTuple):
    bits: Tensor  # int8 [..., k]
    passed: Tensor | None  # bool [...]; None without a CRC, or from a decoder that does not say

    @classmethod
    def of_codewords(cls, code: Code, bits: Tensor) -> "Verdicts":
        """From a decoder that chooses among all the codewords, whose CRCs are all right."""
        return cls(bits, bits.new_ones(len(bits), dtype=torch.bool) if code.crc else None)

    @classmethod
    def empty(cls, code: Code, device: torch.device | str = "cpu") -> "Verdicts":
        return cls.of_codewords(code, torch.empty(0, code.k, dtype=torch.int8, device=device))

    @classmethod
    def joined(cls, parts: list["Verdicts"]) -> "Verdicts":
        bits, passed = zip(*parts, strict=True)
        return cls(torch.cat(bits), None if passed[0] is None else torch.cat(passed))

    def shaped(self, batch: torch.Size) -> "Verdicts":
        passed = None if self.passed is None else self.passed.reshape(batch)
        return Verdicts(self.bits.reshape(*batch, self.bits.shape[-1]), passed)


class Trial(NamedTuple):
    """Frames on which errors are counted."""

    y: Tensor
    sent: Tensor  # the messages [frames, k], at which only an oracle-aided decoder looks
    noise_var: float | Tensor | None = None
    scrambler: Tensor | None = None  # [frames, n], for a decoder that `takes_scrambler`


def checked_messages(name: str, given: object, frames: int, k: int) -> Tensor:
    """What a user's code returned. A stray shape would broadcast into wrong counts."""
    bits = as_bits(name, given, k)
    if bits.shape != (frames, k):
        raise InputError(
            f"{name} must have shape {[frames, k]}, one row for each frame, not {list(bits.shape)}"
        )
    return bits


def _refuse_hard_bits(y: Array) -> None:
    """Read as samples, zeros and ones would all say that the bit is 0."""
    start = (y.flatten() if isinstance(y, Tensor) else np.ravel(y))[:_HARD_BITS].tolist()
    if len(start) == _HARD_BITS and set(start) == {0, 1}:
        raise InputError(
            "y holds only zeros and ones, and a decoder needs samples, about +1 for bit 0 and -1 "
            "for bit 1. For hard decisions pass 1 - 2 * bits, and for erasures call decode_llr."
        )


class Decoder(ABC):
    """Maps received frames `[..., n]` to message bits `[..., k]`, as int8 zeros and ones.

    Tensors come back on their own device, and NumPy arrays as NumPy arrays. `noise_var` is a
    number or one value per frame. A subclass implements `decide`, and sets `needs_noise_var` to
    false if scaling a frame's LLRs changes nothing.
    """

    # What it needs:
    needs_noise_var = True  # to make LLRs of samples
    # If it models its channel, the real values received for each symbol. It then takes frames
    # [..., symbols, values] as they come, where others take each for a symbol plus white noise.
    values: int | None = None
    learned_channel: ChannelNet | None = None  # a model of it, which holds for one gain and offset
    margin = 0  # the symbols beside a frame that it uses, if it learned a stream
    trained_on = TrainingRecord()

    # What it can do:
    list_size = 1
    normalizes = False  # each frame, so that its gain does not matter to a net
    gives_llr = False  # see `llr`
    gives_estimates = False  # see `estimates`
    takes_scrambler = False
    reports_crc = True
    always_passes_crc = False  # since it chooses among codewords
    uses_device = False  # see `to`
    is_stateless = False  # so that several threads may call it at once

    def __init__(self, code: Code) -> None:
        self.code = check_code(code)

    def __init_subclass__(cls) -> None:
        """An overridden method is always called: its parent's stand-ins do not speak for it."""

        def distance(name: str) -> int:
            return next(i for i, owner in enumerate(cls.__mro__) if name in vars(owner))

        for method, stand_ins in _STAND_INS.items():
            for name in stand_ins:
                if distance(name) > distance(method):
                    setattr(cls, name, vars(Decoder)[name])

    @abstractmethod
    def decide(self, llr: Tensor) -> Tensor:
        """Bits `[frames, k]` for the LLRs `[frames, n]` of at least one frame, already checked."""

    def __call__(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """Decode samples y = (1 - 2x) + noise, or QPSK symbols `[..., n / 2]` of unit energy.

        For a code with another modulation, y holds its symbols plus noise, at unit gain.
        A decoder that learned its channel takes the frames to be in the order received, and
        follows their gain and offset. One that learned a stream also uses each frame's neighbours.
        """
        return same_kind(self.verdicts(self._followed(y), noise_var).bits, y)

    def decode_llr(self, llr: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """Decode LLRs, log P(0)/P(1), of which an infinite one is a certain bit.

        No built-in decoder needs `noise_var` for them.
        """
        return same_kind(self.verdicts_of_llr(llr, noise_var).bits, llr)

    def decode_with_crc(
        self, y: SameArray, noise_var: float | Array | None = None
    ) -> tuple[SameArray, SameArray]:
        """The bits of a call, and for each frame whether its word passed the CRC."""
        return self._with_crc(lambda y, v: self.verdicts(self._followed(y), v), y, noise_var)

    def decode_llr_with_crc(
        self, llr: SameArray, noise_var: float | Array | None = None
    ) -> tuple[SameArray, SameArray]:
        """The same, for LLRs."""
        return self._with_crc(self.verdicts_of_llr, llr, noise_var)

    def verdicts(self, y: Array, noise_var: float | Array | None = None) -> Verdicts:
        """What all the calls on samples come down to. Each frame is decoded by itself."""
        modulation = self.code.modulation
        is_bpsk = modulation == BPSK
        samples = unchecked_received(
            y, self.code.symbols, self.values if is_bpsk else modulation.axes
        )
        if samples.ndim != 2 or not is_bpsk or not self._checks_samples():
            as_samples(samples, samples.shape[-1])
        if noise_var is None and self.needs_noise_var:
            raise InputError(
                f"{type(self).__name__} needs noise_var to make LLRs of samples; "
                "decode_llr and min-sum decoders need none"
            )
        levels = None if noise_var is None else as_noise_var(noise_var, samples)
        frames = samples.reshape(-1, samples.shape[-1])
        llr = modulation.llr(frames, levels if self.needs_noise_var or not is_bpsk else None)
        filled = self.code.symbols * modulation.bits - self.code.n
        return self._verdicts(llr[:, :-filled].contiguous() if filled else llr, samples.shape[:-1])

    def verdicts_of_llr(self, llr: Array, noise_var: float | Array | None = None) -> Verdicts:
        return self._verdicts(*self._read_llr(llr, noise_var))

    def trial(self, frames: Trial) -> Verdicts:
        """Decode frames whose errors are to be counted."""
        if type(self).__call__ is Decoder.__call__:
            return self.verdicts(frames.y, frames.noise_var)
        # A user's code may write to its input, which other decoders share.
        bits = self(frames.y.clone(), frames.noise_var)
        name = f"the output of {type(self).__name__}"
        return Verdicts(checked_messages(name, bits, *frames.sent.shape), None)

    def follower(self) -> Follower | None:
        """What brings the blocks of one capture to the gain and offset that it learned, if any."""
        model = self.learned_channel
        return Follower(model, self.code) if model and model.scaling.fitted else None

    def _followed(self, y: Array, scrambler: Tensor | None = None) -> Array:
        if not self.values:
            _refuse_hard_bits(y)
        if not (follower := self.follower()):
            return y
        samples = as_received(y, self.code.symbols, self.values)
        followed = follower(samples.reshape(-1, samples.shape[-1]), scrambler)
        if self.margin and len(followed):
            followed = with_margins(followed.unflatten(1, (self.code.symbols, -1)), self.margin)
        return followed.reshape(*samples.shape[:-1], followed.shape[1:].numel())

    def for_channel(self, link: Link) -> "Decoder | None":
        """Its counterpart on a channel other than AWGN, if it has one."""
        return None

    def llr(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """log P(0)/P(1) of each bit sent, float32 `[..., n]`, from the channel alone."""
        return same_kind(self.soft_bits(self._followed(y), noise_var), y)

    def soft_bits(self, y: Array, noise_var: float | Array | None = None) -> Tensor:
        """What `llr` comes down to. Each frame is detected by itself."""
        raise InputError(f"{type(self).__name__} has no detector to give LLRs")

    def estimates(self, y: Tensor, messages: Tensor) -> Tensor:
        """Of each bit's 2 P(u_i = 1 | y, prefix) - 1, `[frames, k]`, under these prefixes."""
        raise InputError(f"{type(self).__name__} does not estimate its bits")

    def without_rescoring(self) -> "Decoder":
        """A receiver that stops at its list decoder's own choice."""
        raise InputError("@scl<L> is for a receiver, which has a list to rescore")

    def to(self, device: torch.device | str) -> Self:
        """Move its nets, if it has any, to the device that is to do their arithmetic."""
        return self

    def as_module(self) -> nn.Module:
        """A copy in plain torch that exports, from float32 `[frames, n]` to int8 `[frames, k]`."""
        raise InputError("this decoder cannot be exported: its steps depend on the frame")

    def _with_crc(
        self, decode: Callable[..., Verdicts], given: SameArray, noise_var: object
    ) -> tuple[SameArray, SameArray]:
        if not self.code.crc:
            raise InputError(f"the {self.code} code has no CRC")
        bits, passed = decode(given, noise_var)
        if passed is None:
            raise InputError(f"{type(self).__name__} does not say whether the CRC passed")
        return same_kind(bits, given), same_kind(passed, given)

    def _checks_samples(self) -> bool:
        """Whether decoding itself refuses frames that are not finite."""
        return False

    def _read_llr(self, llr: Array, noise_var: float | Array | None) -> tuple[Tensor, torch.Size]:
        values = as_llr(llr, self.code.n)
        if noise_var is not None:
            as_noise_var(noise_var, values)
        return self._from_llr(values.reshape(-1, self.code.n)), values.shape[:-1]

    def _from_llr(self, llr: Tensor) -> Tensor:
        """What `decide` is given. Sums of infinities would be NaN, and of huge values inexact."""
        if not len(llr) or llr.abs().amax() < MAX_LLR:
            return llr
        sizes = llr.abs()
        rest = sizes.masked_fill(sizes >= MAX_LLR, 0).sum(dim=1, keepdim=True)
        return sizes.minimum(2 * rest + _OVERWHELMING).copysign(llr)

    def _verdicts(self, frames: Tensor, batch: torch.Size) -> Verdicts:
        with torch.no_grad():
            found = self._judge(frames) if len(frames) else Verdicts.empty(self.code, frames.device)
        if found.passed is not None:
            # An erased frame decodes to zeros, whose CRC is right.
            found = Verdicts(found.bits, found.passed & frames.any(dim=1))
        return found.shaped(batch)

    def _judge(self, frames: Tensor) -> Verdicts:
        """`decide`, with the CRC's verdict where it is known."""
        name, bits = f"the result of {type(self).__name__}.decide", self.decide(frames.clone())
        return Verdicts(checked_messages(name, bits, len(frames), self.code.k), None)


class ListDecoder(Decoder):
    """A decoder that ends with up to `list_size` words for each frame, and returns the best."""

    def candidates(self, llr: Array, noise_var: float | Array | None = None) -> Candidates:
        """The final lists for LLRs `[..., n]`, as tensors, for a check or metric to choose from."""
        frames, batch = self._read_llr(llr, noise_var)
        size = min(self.list_size, 2**self.code.k)
        with torch.no_grad():
            found = self._search(frames, size)
        return Candidates(*(part.reshape(*batch, *part.shape[1:]) for part in found))

    def decide(self, llr: Tensor) -> Tensor:
        return self._search(llr, None).messages[:, 0].contiguous()

    def _judge(self, frames: Tensor) -> Verdicts:
        found = self._search(frames, None)
        passed = found.passed[:, 0] if self.code.crc and self.reports_crc else None
        return Verdicts(found.messages[:, 0].contiguous(), passed)

    @abstractmethod
    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        """The `keep` best words, or with None the best alone, at any finite cost."""
