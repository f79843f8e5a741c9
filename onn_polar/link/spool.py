"""Runs of values that are too long to hold in memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Spool:
    """A run of values in a temporary file."""

    def __init__(self, pieces: Iterable[NDArray[Any]], dtype: DTypeLike) -> None:
        self._file, self._dtype = tempfile.TemporaryFile(), np.dtype(dtype)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for piece in pieces:
            self._file.write(piece.astype(dtype, copy=False).tobytes())
        self._count = self._file.tell() // self._dtype.itemsize

    def __len__(self) -> int:
        return self._count

    def read(self, start: int, count: int) -> NDArray[Any]:
        values = np.empty(count, self._dtype)
        self._file.seek(start * self._dtype.itemsize)
        return values[: self._file.readinto(values.data) // self._dtype.itemsize]


class Converted(NamedTuple):
    """A spool in which `size` values make up each sample or symbol."""

    spool: Spool
    size: int
    convert: Callable[[NDArray[Any]], NDArray[Any]]

    def read(self, start: int, count: int) -> NDArray[Any]:
        values = self.spool.read(start * self.size, count * self.size)
        return self.convert(values[: len(values) // self.size * self.size])
