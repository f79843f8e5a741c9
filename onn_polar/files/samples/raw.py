"""Values with no shape of their own: those of a radio's raw file, and the channels of a sound."""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples import shapes
from onn_polar.files.samples.containers import reading_as
from onn_polar.files.samples.pipes import read_promptly

# I and Q in turn: their type, and the count that stands for zero.
_PAIRS = {"cu8": ("uint8", 127.5), "cs8": ("int8", 0.0), "cs16": ("int16", 0.0)}
_OPEN_ENDED = 2**31 - 2**16  # a program that writes to a pipe declares at least this many bytes
_PIECES_A_SECOND = 4


def is_complex(kind: str) -> bool:
    return kind in _PAIRS or np.dtype(kind).kind == "c"


def raw_values(name: str, stream: IO[bytes], kind: str) -> shapes.Blocks:
    """Little-endian values of one of the `RAW` formats, a bounded number at a time.

    Complex integers are scaled to [-1, 1), as SigMF's are.
    """
    part, zero = _PAIRS.get(kind, (kind, 0.0))
    dtype = np.dtype(part).newbyteorder("<")
    size = dtype.itemsize * (2 if kind in _PAIRS else 1)
    extra = b""
    while new := read_promptly(stream, shapes.PIECE * size):
        data = extra + new
        extra = data[len(data) - len(data) % size :]
        values = np.frombuffer(data[: len(data) - len(extra)], dtype)
        if kind in _PAIRS:
            values = ((values.astype(np.float32) - zero) / 2 ** (4 * size - 1)).view(np.complex64)
        yield values
    if extra:
        raise InputError(f"{name} is truncated: it ends {len(extra)} bytes into a {kind} sample")


def raw_bytes(values: NDArray[Any], kind: str, level: float) -> bytes:
    """Of float32 or complex64 values. As integers, 1 becomes that share of full scale."""
    part, zero = _PAIRS.get(kind, (kind, 0.0))
    dtype = np.dtype(part).newbyteorder("<")
    if dtype.kind in "fc":
        return values.astype(dtype).tobytes()
    parts = values.astype(np.complex64).view(np.float32) if kind in _PAIRS else values
    half = 2 ** (8 * dtype.itemsize - 1)
    middle = zero or (half if dtype.kind == "u" else 0)
    return bytes((level * half * parts + middle).round().astype(dtype).tobytes())


def sound_channels(framing: shapes.Framing, source: Path | int) -> shapes.Blocks:
    """Blocks [samples, channels] of a sound file or descriptor. Integers are scaled to [-1, 1)."""
    import soundfile

    with (
        reading_as(framing.name, "a sound"),
        soundfile.SoundFile(source, closefd=isinstance(source, Path)) as sound,
    ):
        framing.sample_rate = sound.samplerate
        piece = sound.samplerate // _PIECES_A_SECOND + 1 if framing.is_pipe else shapes.PIECE
        # The library reads what is left of a cut file, and only notes that it is.
        sizes = re.search(r"data *: (\d+) \(should be (\d+)", sound.extra_info)
        if sizes and not framing.may_be_cut and int(sizes[2]) < int(sizes[1]) < _OPEN_ENDED:
            raise ValueError(f"it is truncated: {sizes[2]} of its {sizes[1]} bytes are there")
        if not sound.frames:
            raise ValueError("it holds no samples")
        while len(block := sound.read(piece, "float32", always_2d=True)):
            yield block
