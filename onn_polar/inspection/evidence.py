"""What the checks are shown, and what they find."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.decoders.gain import Gain
from onn_polar.detectors.scaling import Scaling
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.recording import Recording
from onn_polar.modulation.bpsk import samples_of_llr


class Finding(NamedTuple):
    text: str
    is_refusal: bool = False  # so that no result from these frames would mean anything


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

    def samples(self, frames: Tensor) -> Tensor:
        """Those that the frames hold or, as LLRs, stand for."""
        if not self.is_llr:
            return frames
        level = torch.tensor([self.noise_var], dtype=torch.float64) if self.noise_var else None
        return samples_of_llr(frames, level)


@dataclass(frozen=True)
class Evidence:
    """A block of frames, and whatever else is known. A check that lacks its part finds nothing."""

    code: Code
    y: Tensor  # in the code's bit order
    start: int = 0  # the number of frames before them
    declared: Declared = field(default_factory=Declared)
    gain: Gain | None = None  # that they came with, unless it is as in the block before
    divided_by: float = 1.0  # to correct that
    sent: Tensor | None = None  # the messages, as the user gave them

    decoder: Decoder | None = None
    decoded: Tensor | None = None  # its messages
    passed: int | None = None  # after the last block: how many of all frames passed the CRC
    trained: TrainingRecord = field(default_factory=TrainingRecord)
    scaling: Scaling | None = None  # the level and offset that it learned

    recording: Recording | None = None  # of which `y` is the start
    is_scored: bool = False  # whether that is to give error rates

    @property
    def place(self) -> str:
        """What a finding opens with, to say where in the file it holds."""
        return f"from about frame {self.start + 1:,}, " if self.start else ""
