"""Values with no shape of their own: those of a radio's raw file, and the channels of a sound."""

import re
from pathlib import Path
from typing import IO

import numpy as np

from onn_polar.errors import InputError
from onn_polar.files.samples import shapes
from onn_polar.files.samples.containers import reading_as

# I and Q in turn: their type, and the count that stands for zero.
_PAIRS = {"cu8": ("uint8", 127.5), "cs8": ("int8", 0.0), "cs16": ("int16", 0.0)}
_OPEN_ENDED = 2**31 - 2**16  # a program that writes to a pipe declares at least this many bytes


def is_complex(kind: str) -> bool:
    return kind in _PAIRS or np.dtype(kind).kind == "c"


def raw_values(name: str, stream: IO[bytes], kind: str) -> shapes.Blocks:
    """Little-endian values of one of the `RAW` formats, a bounded number at a time.

    Complex integers are scaled to [-1, 1), as SigMF's are.
    """
    part, zero = _PAIRS.get(kind, (kind, 0.0))
    dtype = np.dtype(part).newbyteorder("<")
    size = dtype.itemsize * (2 if kind in _PAIRS else 1)
    while data := stream.read(shapes.PIECE * size):
        if extra := len(data) % size:
            raise InputError(f"{name} is truncated: it ends {extra} bytes into a {kind} sample")
        values = np.frombuffer(data, dtype)
        if kind in _PAIRS:
            values = ((values.astype(np.float32) - zero) / 2 ** (4 * size - 1)).view(np.complex64)
        yield values


def sound_channels(name: str, path: Path, piece: int, _: int) -> shapes.Blocks:
    """Blocks [samples, channels] of a sound file. Integers are scaled to [-1, 1)."""
    import soundfile

    with reading_as(name, "a sound"), soundfile.SoundFile(path) as sound:
        # The library reads what is left of a cut file, and only notes that it is.
        sizes = re.search(r"data *: (\d+) \(should be (\d+)", sound.extra_info)
        if sizes and int(sizes[2]) < int(sizes[1]) < _OPEN_ENDED:
            raise ValueError(f"it is truncated: {sizes[2]} of its {sizes[1]} bytes are there")
        if not sound.frames:
            raise ValueError("it holds no samples")
        while len(block := sound.read(piece, "float32", always_2d=True)):
            yield block
