"""Reading a recording: what was received, and what was sent, each in any format."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from onn_polar.coding.base import Code
from onn_polar.errors import InputError, check_integer
from onn_polar.files.samples.frames import FrameReader
from onn_polar.files.samples.sent import Sent, read_sent
from onn_polar.files.samples.values import HardBits, read_messages, read_samples
from onn_polar.link.recording import BLOCK_VALUES, Capture, Placement, Recording
from onn_polar.link.spool import Spool
from onn_polar.modulation.base import Modulation

_LOWEST = {"delay": -(2**62), "offset": 0, "skip_frames": 0, "frames": 1}


@dataclass(frozen=True)
class RecordingFiles:
    """Where a recording is, and how to read it. `PolarDataModule` describes each field."""

    received: Any = None
    messages: Any = None
    sent: Any = None
    format: str | None = None
    key: str | None = None
    layout: str | None = None
    columns: int | str | None = None
    bits_format: str | None = None
    bits_key: str | None = None
    bits_layout: str | None = None
    bits_columns: int | str | None = None
    delay: int | None = None
    offset: int | None = None
    skip_frames: int | None = None
    frames: int | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From the `data` settings, checked."""
        if unknown := settings.keys() - RECORDING_SETTINGS:
            raise InputError(f"unknown setting data.{min(unknown)}")
        files = cls(
            **{k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in settings.items()}
        )
        given = [name for name, value in settings.items() if value is not None]
        files._check(given)
        counts: dict[str, Any] = {
            name: check_integer(f"`data.{name}`", settings[name], lowest)
            for name, lowest in _LOWEST.items()
            if name in given
        }
        return replace(files, **counts)

    def _check(self, given: list[str]) -> None:
        if given and self.received is None:
            raise InputError(f"`data.{given[0]}` is for a recording: give `data.received`")
        if given and (self.messages is None) == (self.sent is None):
            raise InputError(
                "`data.received` needs what was sent, as one of `data.messages` (k bits a "
                "frame) and `data.sent` (the bits, symbols or waveform on the channel)"
            )

    @property
    def paths(self) -> list[str]:
        return [part for part in (self.received, self.messages, self.sent) if isinstance(part, str)]


RECORDING_SETTINGS = tuple(field.name for field in fields(RecordingFiles))


def _bits_reader(code: Code, files: RecordingFiles) -> FrameReader:
    are_messages = files.messages is not None
    return FrameReader(
        files.messages if are_messages else files.sent,
        code.k if are_messages else code.n,
        format=files.bits_format,
        key=files.bits_key,
        layout=files.bits_layout,
        bits=True,
        prefix="data.bits_",
        flat=not are_messages,
        columns=files.bits_columns,
        pairs=not are_messages,
    )


def _encoded(code: Code, reader: FrameReader) -> Sent:
    messages = map(torch.from_numpy, read_messages(reader, BLOCK_VALUES // code.n))
    words = (code.modulation.filled(code.words(each)).numpy() for each in messages)
    return Sent(Spool(words, np.int8), code.modulation)


def read_recording(
    code: Code, files: RecordingFiles, stated: Modulation | None = None
) -> Recording:
    """Each file is read once, into a temporary one, so memory does not grow with them.

    Unless a modulation is `stated`, the code takes that of the symbols sent.
    """
    reader, is_complex = _bits_reader(code, files), False
    sent = None if files.sent is None else read_sent(reader, stated)
    code = code.sent_as(sent.modulation if sent else stated or code.modulation)
    received = FrameReader(
        files.received,
        code.symbols,
        format=files.format,
        key=files.key,
        layout=files.layout,
        prefix="data.",
        flat=True,
        columns=files.columns,
        pairs=code.modulation.is_complex,
    )

    def sample_blocks() -> Iterator[NDArray[Any]]:
        nonlocal is_complex
        for block in read_samples(received, BLOCK_VALUES // code.n, "symbols", 1.0):
            is_complex = block.dtype.kind == "c"
            yield block.view(np.float32)

    try:
        samples = Spool(sample_blocks(), np.float32)
    except HardBits as error:
        raise InputError(
            f"{received.name} holds only zeros and ones, so it is not what was received. Are "
            "the two files swapped? If they are hard decisions, give 1 - 2 * bits."
        ) from error
    bits, _, symbol_rate = sent or _encoded(code, reader)
    rates = received.sample_rate, symbol_rate
    return Recording(
        code,
        Capture(received.name, samples, received.count, is_complex, bits, *rates),
        Placement(files.delay, files.offset or 0, files.skip_frames or 0, files.frames),
    )
