"""What the checks are shown, and what they find."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from onn_polar.channels.trellis import Trellis
from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.margins import with_margins
from onn_polar.link.recording import Recording
from onn_polar.modulation.base import MAX_LLR


class Finding(NamedTuple):
    text: str
    is_refusal: bool = False  # so that no result from these frames would mean anything
    topic: str | None = None  # of what goes on from block to block, and is said once


class Declared(NamedTuple):
    """What the user says that the frames are."""

    input_type: str = "symbols"
    noise_var: float | None = None
    scale: float | None = None
    bit_reversed: bool = False
    systematic: bool = False

    @property
    def is_llr(self) -> bool:
        return self.input_type in ("llr", "logits")

    def decode(self, decoder: Decoder, frames: Tensor) -> Verdicts:
        decode = decoder.verdicts_of_llr if self.is_llr else decoder.verdicts
        return decode(frames.real, self.noise_var)


@dataclass(frozen=True)
class Evidence:
    """A block of frames, and whatever else is known. A check that lacks its part finds nothing."""

    code: Code
    y: Tensor  # in the code's bit order
    start: int = 0  # the number of frames before them
    declared: Declared = field(default_factory=Declared)
    as_read: Tensor | None = None  # the same frames before any correction
    said: Container[str | None] = ()  # the topics of earlier blocks' findings
    sent: Tensor | None = None  # the messages, as the user gave them

    decoder: Decoder | None = None
    decoded: Tensor | None = None  # its messages
    passed: int | None = None  # after the last block: how many of all frames passed the CRC
    trained: TrainingRecord = field(default_factory=TrainingRecord)

    recording: Recording | None = None  # of which `y` is the start

    def place(self, frame: int) -> str:
        """What a finding opens with, to say where in the file it starts."""
        return f"from about frame {self.start + frame + 1:,}, " if self.start + frame else ""

    @property
    def _width(self) -> int:
        is_complex = self.decoder and self.decoder.trained_on.is_complex
        return (
            2 if is_complex or (self.code.modulation.is_complex and not self.declared.is_llr) else 1
        )

    @property
    def samples_per_symbol(self) -> int:
        return self.y.shape[1] // self.code.symbols // self._width

    def trellis(self, y: Tensor) -> Trellis | None:
        """Of some consecutive frames, if the decoder learned their channel."""
        if not (model := self.decoder and self.decoder.learned_channel):
            return None
        frames = with_margins(y.unflatten(1, (self.code.symbols, -1)), model.margin)
        return model.trellis(frames, None, self.code.n)

    def soft_bits(self, rows: slice, later: int = 0) -> Tensor:
        """A finite value for each bit of these frames, if they start some samples `later`."""
        y = self.y[rows].real.clamp(-MAX_LLR, MAX_LLR)
        y = y.flatten().roll(-later * self._width).view_as(y)
        if trellis := self.trellis(y):
            return bit_llr(trellis)
        return y if self.declared.is_llr else self.code.modulation.llr(y, None)[:, : self.code.n]
