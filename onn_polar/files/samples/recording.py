"""A recording: received values, and the bits that were sent.

Each of its two files is read once, in any format, into a temporary file of plain values. Frames
are then fetched from there in any order, so memory does not grow with the recording.
"""

import logging
import math
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.detectors.scaling import MAX_VALUES
from onn_polar.errors import InputError, check_integer
from onn_polar.files.checkpoints.header import RECORDED
from onn_polar.files.samples.frames import FrameReader
from onn_polar.files.samples.values import read_messages, read_samples
from onn_polar.inspection.alignment import STRETCH_BITS, Timing, are_related, check_alignment
from onn_polar.inspection.fingerprints import SPAN, marks
from onn_polar.inspection.patterns import repeated_bits, repeated_words, shift_register

log = logging.getLogger(__name__)

INDEPENDENCE = "The intervals assume that the recording's frames are independent."
_BLOCK_VALUES = 2**19
_FINGERPRINTS = 32


@dataclass(frozen=True)
class RecordingFiles:
    """Where a recording is, and how to read it. `PolarDataModule` describes each field."""

    received: Any = None
    messages: Any = None
    sent: Any = None
    format: str | None = None
    key: str | None = None
    layout: str | None = None
    bits_key: str | None = None
    bits_layout: str | None = None
    delay: int | None = None
    offset: int | None = None
    skip_frames: int | None = None
    frames: int | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any], prefix: str) -> Self:
        """Checked settings. The caller's names for them start with `prefix`."""
        if unknown := settings.keys() - RECORDING_SETTINGS:
            raise InputError(f"unknown setting {prefix}{min(unknown)}")
        files = cls(
            **{k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in settings.items()}
        )
        files._check([name for name, value in settings.items() if value is not None], prefix)
        return files

    def _check(self, given: list[str], prefix: str) -> None:
        if given and self.received is None:
            raise InputError(f"`{prefix}{given[0]}` is for a recording: give `{prefix}received`")
        if given and (self.messages is None) == (self.sent is None):
            raise InputError(
                f"`{prefix}received` needs what was sent, as one of `{prefix}messages` (k bits a "
                f"frame) and `{prefix}sent` (the bits on the channel)"
            )
        for name, lowest in (("delay", -(2**62)), ("offset", 0), ("skip_frames", 0), ("frames", 1)):
            if name in given:
                check_integer(f"`{prefix}{name}`", getattr(self, name), lowest)

    @property
    def paths(self) -> list[str]:
        return [part for part in (self.received, self.messages, self.sent) if isinstance(part, str)]


RECORDING_SETTINGS = tuple(field.name for field in fields(RecordingFiles))


class RecordedFrames(NamedTuple):
    """The bits sent are the codewords of `messages` plus `scrambler`."""

    y: Tensor  # float32 [frames, n], or [frames, n, d]
    messages: Tensor  # int8 [frames, k]
    scrambler: Tensor | None  # int8 [frames, n]; None if the bits sent are codewords


class _Spool:
    """A run of values in a temporary file."""

    def __init__(self, pieces: Iterable[NDArray[Any]], dtype: DTypeLike) -> None:
        self._file, self._dtype = tempfile.TemporaryFile(), np.dtype(dtype)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for piece in pieces:
            self._file.write(piece.tobytes())

    def read(self, start: int, count: int) -> NDArray[Any]:
        values = np.empty(count, self._dtype)
        self._file.seek(start * self._dtype.itemsize)
        return values[: self._file.readinto(values.data) // self._dtype.itemsize]


class Recording:
    """`len()` frames of `code`, with `values` real numbers for each bit, checked to line up.

    `trained` is the `signature` of the recording that the decoder learned, whose timing then holds.
    """

    def __init__(
        self,
        code: Code,
        files: RecordingFiles,
        prefix: str = "",
        trained: Sequence[float] = (),
    ) -> None:
        self.code, self.files, self._prefix = code, files, prefix
        self.is_complex = False
        samples = FrameReader(
            files.received, code.n, files.format, files.key, files.layout, prefix=prefix, flat=True
        )
        is_coded = files.messages is not None
        bits = FrameReader(
            files.messages if is_coded else files.sent,
            code.k if is_coded else code.n,
            key=files.bits_key,
            layout=files.bits_layout,
            bits=True,
            prefix=f"{prefix}bits_",
            flat=not is_coded,
        )
        self.name = samples.name
        try:
            self._samples = _Spool(self._real_values(samples), np.float32)
            self._bits = _Spool(self._channel_bits(bits, is_coded), np.int8)
        except InputError as error:
            if "hard 0/1 bits" not in str(error):
                raise
            raise InputError(
                f"{samples.name} holds only zeros and ones, so it is not what was received. Are "
                "the two files swapped? If they are hard decisions, give 1 - 2 * bits."
            ) from error
        sent = bits.count // code.k * code.n if is_coded else bits.count
        self._received, self._sent = samples.count, sent
        if self.is_complex and 2 * self._received == sent and not files.frames:
            raise InputError(
                f"{self._sizes}. If they are QPSK symbols, save I and Q in turn, as real values."
            )
        self._select()
        self.is_coded = is_coded or not any(self._scramblers())
        self.signature = self._check(trained)

    def _real_values(self, reader: FrameReader) -> Iterator[NDArray[Any]]:
        for block in read_samples(reader, _BLOCK_VALUES // self.code.n, "symbols", 1.0):
            self.is_complex = block.dtype.kind == "c"
            yield block

    def _channel_bits(self, reader: FrameReader, is_coded: bool) -> Iterator[NDArray[Any]]:
        for block in read_messages(reader, _BLOCK_VALUES // self.code.n):
            yield self.code.encode(block) if is_coded else block

    def _cut(self, per_bit: int) -> int:
        """Settle which frames have their bits and samples, at `per_bit` samples for each bit."""
        n, files, width = self.code.n, self.files, 1 + self.is_complex
        delay, offset = files.delay or 0, files.offset or 0
        self.values, self._start = per_bit * width, (delay * per_bit + offset) * width
        self._covered = (self._received - offset) // per_bit - delay
        self._first = max(-(delay // n), files.skip_frames or 0, 0)
        self._count = min(self._sent, self._covered) // n - self._first
        return self._count

    @property
    def _sizes(self) -> str:
        return f"{self.name} has {self._received:,} values for {self._sent:,} bits"

    def _select(self) -> None:
        """Find the samples for each bit. The lengths suggest a number, unless one file runs on."""
        wanted, most = self.files.frames, MAX_VALUES // (1 + self.is_complex)
        guess = max(1, round(self._received / self._sent))
        if guess > most:
            raise InputError(f"{self._sizes}, and the limit is {MAX_VALUES} for each")
        others = range(1, min(2 * guess + 2, most) + 1)
        tried = sorted(others, key=lambda per_bit: abs(per_bit - guess))
        fitting = (each for each in tried if are_related(self.code, self.stretch, self._cut(each)))
        if self._cut(next(fitting, guess)) < (wanted or 1):
            raise InputError(
                f"{self._sizes}, which leaves {max(self._count, 0):,} frames of {self.code.n}"
                + f" where `{self._prefix}frames` is {wanted}" * bool(wanted)
            )
        self._count = wanted or self._count

    def _check(self, trained: Sequence[float]) -> list[float]:
        y, bits = self.stretch(0, min(len(self), STRETCH_BITS // self.code.n))
        steps = y.flatten(0, 1).diff(dim=0)
        if ((steps >= 0).all(dim=0) & (steps > 0).any(dim=0)).any() and len(steps) > 64:
            raise InputError(
                f"{self.name} has a column that only rises, such as the time; remove it"
            )
        if bits.min() == bits.max():
            raise InputError("the bits sent never change, so they say nothing of the channel")
        self._find_pattern(bits)
        files, sizes = self.files, f"{self._sizes}, taken as {self.values} real for each."
        timing = Timing(files.delay, files.offset or 0, 1 + self.is_complex, self._prefix)
        try:
            found = check_alignment(self.code, self.stretch, len(self), timing, trained)
        except InputError as error:
            is_usual = self._received == self._sent and self.values == 1
            raise InputError(f"{error} {sizes}" if not is_usual else str(error)) from None
        if abs(self._covered - self._sent) >= self.code.n:
            log.warning("%s Only the part that both files cover is used.", sizes)
        return found

    def _find_pattern(self, bits: Tensor) -> None:
        """Set `register`, the length of a PRBS's, or else `pattern`, the bits of a loop."""
        self.register = None if self.is_coded else shift_register(bits)
        if self.is_coded:
            words = repeated_words(self.code.split(bits)[0])
            self.pattern = words and words * self.code.n
        else:
            self.pattern = repeated_bits(bits)
            # A loop is a register too, but only one about as long as itself.
            if self.register and (self.pattern or math.inf) >= 2**self.register - 1:
                self.pattern = None
        if self.pattern:
            log.warning(
                f"the same {self.pattern:,} bits are sent again and again, so error rates hold "
                "for those bits only, and read too low if the decoder was trained on them"
            )

    def __str__(self) -> str:
        return f"the recording {self.name}"

    @property
    def about(self) -> dict[str, str]:
        """What a result file says of it."""
        return {"channel": RECORDED, "recording": self.name, "assumption": INDEPENDENCE}

    def __len__(self) -> int:
        return self._count

    def check_coded(self) -> None:
        if not self.is_coded:
            raise InputError(
                f"the bits sent are no codewords of the {self.code} code, and a bank needs those. "
                "The receiver of configs/receiver.yaml takes any bits."
            )

    def stretch(self, first: int, count: int) -> tuple[Tensor, Tensor]:
        """Values [count, n, d] and the bits sent [count, n], of consecutive frames."""
        n, start = self.code.n, (self._first + first) * self.code.n
        y = self._samples.read(start * self.values + self._start, count * n * self.values)
        bits = self._bits.read(start, count * n)
        return torch.from_numpy(y).view(count, n, self.values), torch.from_numpy(bits).view(
            count, n
        )

    def _frames(self, y: Tensor, bits: Tensor) -> RecordedFrames:
        messages, scrambler = self.code.split(bits)
        return RecordedFrames(y.squeeze(2), messages, None if self.is_coded else scrambler)

    def take(self, rows: Iterable[int]) -> RecordedFrames:
        parts = [self.stretch(0, 0), *(self.stretch(row, 1) for row in rows)]
        return self._frames(*map(torch.cat, zip(*parts, strict=True)))

    def first_frames(self) -> Tensor:
        return next(self._stretches(range(len(self))))[0]

    def _stretches(self, rows: range) -> Iterator[tuple[Tensor, Tensor]]:
        size = max(1, _BLOCK_VALUES // (self.code.n * self.values))
        return (self.stretch(first, min(size, rows.stop - first)) for first in rows[::size])

    def blocks(self, rows: range) -> Iterator[RecordedFrames]:
        return (self._frames(*stretch) for stretch in self._stretches(rows))

    def _scramblers(self) -> Iterator[bool]:
        for _, bits in self._stretches(range(len(self))):
            yield bool(self.code.split(bits)[1].any())

    def fingerprints(self, rows: range) -> list[str]:
        """Of a few of these frames, by which `warn_if_seen` knows them again."""
        size = -(-SPAN // self.code.n)
        chosen = rows[: max(0, len(rows) - size + 1) : -(-len(rows) // _FINGERPRINTS)]
        return [marks(self.stretch(row, size)[0])[0] for row in chosen]

    def warn_if_seen(self, fingerprints: Iterable[str]) -> None:
        known = set(fingerprints)
        found = (mark for y, _ in self._stretches(range(len(self))) for mark in marks(y))
        if known and not known.isdisjoint(found):
            log.warning(
                "%s holds frames that the decoder was trained on, so its error rates will read "
                "too low. Score other frames: see `%sskip_frames`.",
                *(self.name, self._prefix),
            )
