"""The calling convention that every decoder shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from onn_polar.arrays import (
    Array,
    SameArray,
    as_bits,
    as_llr,
    as_noise_var,
    as_samples,
    same_kind,
    unchecked_received,
)
from onn_polar.channels.awgn import MAX_LLR, llr_of_samples
from onn_polar.coding.base import Code, check_code
from onn_polar.decoders.candidates import Candidates
from onn_polar.errors import InputError

_OVERWHELMING = 100.0  # an LLR that exceeds all others together by this much leaves no doubt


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

    def shaped(self, batch: torch.Size) -> "Verdicts":
        passed = None if self.passed is None else self.passed.reshape(batch)
        return Verdicts(self.bits.reshape(*batch, self.bits.shape[-1]), passed)


class Decoder(ABC):
    """Maps received frames [..., n] to message bits [..., k], as int8 zeros and ones.

    Tensors come back on their own device, and NumPy arrays as NumPy arrays. `noise_var` is a
    number or one value per frame. A subclass implements `decide`, and sets `needs_noise_var` to
    false if scaling a frame's LLRs changes nothing.
    """

    needs_noise_var = True
    # For a decoder that models its channel, the real values received for each bit. It takes
    # [..., n, values] as they come, where others take each sample for one bit plus white noise.
    values: int | None = None

    def __init__(self, code: Code) -> None:
        self.code = check_code(code)

    def __call__(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """Decode samples y = (1 - 2x) + noise, or QPSK symbols [..., n / 2] of unit energy."""
        return self.decode_samples(y, noise_var)

    def decode_samples(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """The call itself, without any warning that a subclass has for a user's frames."""
        return same_kind(self.verdicts(y, noise_var).bits, y)

    def decode_llr(self, llr: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """Decode LLRs, log P(0)/P(1), of which an infinite one is a certain bit.

        Only a bank uses `noise_var`, to turn them back into samples. It can estimate it instead.
        """
        return same_kind(self.verdicts_of_llr(llr, noise_var).bits, llr)

    def decode_with_crc(
        self, y: SameArray, noise_var: float | Array | None = None
    ) -> tuple[SameArray, SameArray]:
        """The bits of a call, and for each frame [...] whether its word passed the CRC."""
        return self._with_crc(self.verdicts, y, noise_var)

    def decode_llr_with_crc(
        self, llr: SameArray, noise_var: float | Array | None = None
    ) -> tuple[SameArray, SameArray]:
        """The same, for LLRs."""
        return self._with_crc(self.verdicts_of_llr, llr, noise_var)

    def _with_crc(
        self, decode: Callable[..., Verdicts], given: SameArray, noise_var: object
    ) -> tuple[SameArray, SameArray]:
        if not self.code.crc:
            raise InputError(f"the {self.code} code has no CRC")
        bits, passed = decode(given, noise_var)
        if passed is None:
            raise InputError(f"{type(self).__name__} does not say whether the CRC passed")
        return same_kind(bits, given), same_kind(passed, given)

    def verdicts(self, y: Array, noise_var: float | Array | None = None) -> Verdicts:
        """What all the calls on samples come down to."""
        samples = unchecked_received(y, self.code.n, self.values)
        if samples.ndim != 2 or not self._checks_samples():
            as_samples(samples, samples.shape[-1])
        if noise_var is None and self.needs_noise_var:
            raise InputError(
                f"{type(self).__name__} needs noise_var to make LLRs of samples; "
                "decode_llr and min-sum decoders need none"
            )
        levels = None if noise_var is None else as_noise_var(noise_var, samples)
        frames = samples.reshape(-1, samples.shape[-1])
        if levels is not None and self.needs_noise_var:
            frames = llr_of_samples(frames, levels)
        return self._verdicts(frames, samples.shape[:-1])

    def _checks_samples(self) -> bool:
        """Whether decoding itself refuses frames that are not finite."""
        return False

    def verdicts_of_llr(self, llr: Array, noise_var: float | Array | None = None) -> Verdicts:
        return self._verdicts(*self._read_llr(llr, noise_var))

    @abstractmethod
    def decide(self, llr: Tensor) -> Tensor:
        """Bits [frames, k] for the LLRs [frames, n] of at least one frame, already checked."""

    def _read_llr(self, llr: Array, noise_var: float | Array | None) -> tuple[Tensor, torch.Size]:
        values = as_llr(llr, self.code.n)
        levels = None if noise_var is None else as_noise_var(noise_var, values)
        return self._from_llr(values.reshape(-1, self.code.n), levels), values.shape[:-1]

    def _from_llr(self, llr: Tensor, noise_var: Tensor | None) -> Tensor:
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
        # A user's code may write to its input, or return what a cast would turn into zeros.
        name = f"the result of {type(self).__name__}.decide"
        bits = as_bits(name, self.decide(frames.clone()), self.code.k)
        if bits.shape[:-1] != (len(frames),):
            raise InputError(f"{name} must have one row for each of the {len(frames)} frames")
        return Verdicts(bits, None)


class ListDecoder(Decoder):
    """A decoder that ends with up to `list_size` words for each frame, and returns the best."""

    list_size: int

    def candidates(self, llr: Array, noise_var: float | Array | None = None) -> Candidates:
        """The final lists for LLRs [..., n], as tensors, for a check or a metric to choose from."""
        frames, batch = self._read_llr(llr, noise_var)
        size = min(self.list_size, 2**self.code.k)
        with torch.no_grad():
            found = self._search(frames, size)
        return Candidates(*(part.reshape(*batch, *part.shape[1:]) for part in found))

    def decide(self, llr: Tensor) -> Tensor:
        return self._search(llr, None).messages[:, 0].contiguous()

    def _judge(self, frames: Tensor) -> Verdicts:
        if type(self).decide is not ListDecoder.decide:
            return super()._judge(frames)
        found = self._search(frames, None)
        passed = found.passed[:, 0] if self.code.crc else None
        return Verdicts(found.messages[:, 0].contiguous(), passed)

    @abstractmethod
    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        """The `keep` best words, or with None the best alone, at any finite cost."""
