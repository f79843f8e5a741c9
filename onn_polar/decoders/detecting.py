"""Decoders that work on a detector's trellis, and so take a channel's frames as they come."""

from abc import abstractmethod

import torch
from torch import Tensor

from onn_polar.arrays import Array, SameArray, as_bits, as_noise_var, same_kind, without_autocast
from onn_polar.channels.trellis import Trellis
from onn_polar.decoders.base import Decoder, Trial, Verdicts
from onn_polar.detectors.base import Detector
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.detectors.net import ChannelNet
from onn_polar.errors import InputError
from onn_polar.link.frames import as_received
from onn_polar.link.margins import centre

_DEAD = 0.1  # the range of a frame's samples, in deviations of the training frames


class DetectingDecoder(Decoder):
    """Frames are `[..., symbols]` or `[..., symbols, d]`, real or complex.

    A subclass implements `search`.
    LLRs leave nothing for a detector to do, so `decode_llr` is that of `inner`.
    """

    gives_llr = True

    def __init__(self, detector: Detector, inner: Decoder) -> None:
        super().__init__(inner.code)
        self.detector, self._inner, self.list_size = detector, inner, inner.list_size
        self.values, self.needs_noise_var = detector.values, detector.needs_noise_var
        self.margin = detector.margin
        self.learned_channel = detector if isinstance(detector, ChannelNet) else None

    @abstractmethod
    def search(self, trellis: Trellis, scrambler: Tensor) -> Verdicts:
        """Decode the frames of a trellis, whose codewords had `scrambler` [frames, n] added."""

    def _samples(self, y: Array) -> Tensor:
        """[..., values], with the margins of frames that have them."""
        length, values = self.code.symbols + 2 * self.margin, self.detector.values
        shape = tuple(y.shape) if isinstance(y, Tensor) else ()
        has_margins = shape[-1:] == (length * values,) or shape[1:] == (length, values)
        return as_received(y, length if has_margins else self.code.symbols, values).cpu()

    def _frames(
        self, samples: Tensor, noise_var: float | Array | None
    ) -> tuple[Tensor, Tensor | None]:
        """The samples and the noise levels, with one axis for the frames."""
        if noise_var is None and self.needs_noise_var:
            raise InputError("a receiver for a known channel needs noise_var")
        levels = None if noise_var is None else as_noise_var(noise_var, samples)
        return samples.reshape(-1, samples.shape[-1]), levels

    def _searched(self, y: Tensor, noise_var: Tensor | None, scrambler: Tensor) -> Verdicts:
        pieces = self.detector.trellises(y, noise_var, self.code.n)
        found = (self.search(trellis, scrambler[rows]) for rows, trellis in pieces)
        return Verdicts.joined([Verdicts.empty(self.code), *found])

    def __call__(
        self, y: SameArray, noise_var: float | Array | None = None, scrambler: Array | None = None
    ) -> SameArray:
        """Decode frames. `scrambler` holds known bits `[..., n]` added to the codewords."""
        samples = as_received(y, self.code.symbols, self.values)
        followed = self._followed(samples, self._by_frame(scrambler, samples.shape[:-1]))
        return same_kind(self.verdicts(followed, noise_var, scrambler).bits, y)

    def _by_frame(self, scrambler: Array | None, batch: torch.Size) -> Tensor:
        n = self.code.n
        added = as_bits("scrambler", torch.zeros(n) if scrambler is None else scrambler, n).cpu()
        if added.shape[:-1] not in ((), batch):
            raise InputError(f"scrambler must have shape {[n]} or {[*batch, n]}")
        return added.expand(*batch, n).reshape(-1, n)

    @without_autocast
    def verdicts(
        self, y: Array, noise_var: float | Array | None = None, scrambler: Array | None = None
    ) -> Verdicts:
        samples = self._samples(y)
        batch: torch.Size = samples.shape[:-1]
        added = self._by_frame(scrambler, batch)
        bits, passed = self._searched(*self._frames(samples, noise_var), added)
        if passed is not None:
            frames = samples.unflatten(-1, (-1, self.detector.values))
            passed &= self._are_live(
                centre(frames.reshape(-1, *frames.shape[-2:]), self.code.symbols)
            )
        return Verdicts(bits, passed).shaped(batch)

    def _are_live(self, frames: Tensor) -> Tensor:
        """A dead input decodes to zeros, whose CRC is right."""
        model = self.learned_channel
        least = _DEAD * model.scaling.deviation.cpu() if model else 0
        return (frames.amax(dim=1) - frames.amin(dim=1) > least).any(dim=1)

    def trial(self, frames: Trial) -> Verdicts:
        return self.verdicts(frames.y, frames.noise_var, frames.scrambler)

    @without_autocast
    def soft_bits(self, y: Array, noise_var: float | Array | None = None) -> Tensor:
        n, samples = self.code.n, self._samples(y)
        pieces = self.detector.trellises(*self._frames(samples, noise_var), n)
        found = (bit_llr(trellis) for _, trellis in pieces)
        return torch.cat([torch.empty(0, n), *found]).view(*samples.shape[:-1], n)

    def decide(self, llr: Tensor) -> Tensor:
        return self._inner.decide(llr)

    def verdicts_of_llr(self, llr: Array, noise_var: float | Array | None = None) -> Verdicts:
        return self._inner.verdicts_of_llr(llr, noise_var)
