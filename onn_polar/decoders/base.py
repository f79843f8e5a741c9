"""The calling convention that every decoder shares."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from onn_polar.channels.awgn import MAX_LLR, llr_of_samples
from onn_polar.coding.arrays import (
    Array,
    SameArray,
    as_bits,
    as_llr,
    as_noise_var,
    as_received,
    same_kind,
)
from onn_polar.coding.code import PolarCode
from onn_polar.decoders.candidates import Candidates
from onn_polar.errors import InputError

_OVERWHELMING = 100.0  # an LLR that exceeds all others together by this much leaves no doubt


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

    def __init__(self, code: PolarCode) -> None:
        if not isinstance(code, PolarCode):
            raise InputError(f"code must be a PolarCode, not {code!r}")
        self.code = code

    def __call__(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """Decode samples y = (1 - 2x) + noise."""
        return self.decode_samples(y, noise_var)

    def decode_samples(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """The call itself, without any warning that a subclass has for a user's frames."""
        samples = as_received(y, self.code.n, self.values)
        if noise_var is None and self.needs_noise_var:
            raise InputError(
                f"{type(self).__name__} needs noise_var to make LLRs of samples; "
                "decode_llr and min-sum decoders need none"
            )
        levels = None if noise_var is None else as_noise_var(noise_var, samples)
        frames = samples.reshape(-1, samples.shape[-1])
        if levels is not None and self.needs_noise_var:
            frames = llr_of_samples(frames, levels)
        return same_kind(self._bits(frames, samples.shape[:-1]), y)

    def decode_llr(self, llr: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """Decode LLRs, log P(0)/P(1), of which an infinite one is a certain bit.

        Only a bank uses `noise_var`, to turn them back into samples. It can estimate it instead.
        """
        return same_kind(self._bits(*self._read_llr(llr, noise_var)), llr)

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

    def _bits(self, frames: Tensor, batch: torch.Size) -> Tensor:
        with torch.no_grad():
            bits = self._checked_decision(frames) if len(frames) else frames
        return bits.to(torch.int8).reshape(*batch, self.code.k)

    def _checked_decision(self, frames: Tensor) -> Tensor:
        if type(self).__module__.startswith("onn_polar."):
            return self.decide(frames)
        # A user's code may write to its input, or return what a cast would turn into zeros.
        name = f"the result of {type(self).__name__}.decide"
        bits = as_bits(name, self.decide(frames.clone()), self.code.k)
        if bits.shape[:-1] != (len(frames),):
            raise InputError(f"{name} must have one row for each of the {len(frames)} frames")
        return bits


class ListDecoder(Decoder):
    """A decoder that ends with up to `list_size` words for each frame, and returns the cheapest."""

    list_size: int

    def candidates(self, llr: Array, noise_var: float | Array | None = None) -> Candidates:
        """The final lists for LLRs [..., n], as tensors, for a CRC or a metric to choose from."""
        frames, batch = self._read_llr(llr, noise_var)
        size = min(self.list_size, 2**self.code.k)
        with torch.no_grad():
            messages, costs = (part.to(frames.device) for part in self._search(frames, size))
        return Candidates(messages.reshape(*batch, size, self.code.k), costs.reshape(*batch, size))

    def decide(self, llr: Tensor) -> Tensor:
        return self._search(llr, None).select()

    @abstractmethod
    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        """The `keep` cheapest words, or with None the cheapest alone, at any finite cost."""
