"""Row-by-row writers whose file appears only once it is complete."""

import io
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onn_polar.errors import InputError
from onn_polar.files.outputs import replacing
from onn_polar.files.paths import PathLike, check_suffix

Append: TypeAlias = Callable[[NDArray[Any]], object]

SUFFIXES = (".npy", ".csv", ".txt", ".mat")
_BIT_SUFFIXES = (".hex", ".bin")
_MAX_MAT_BYTES = 2**31 - 2**10


def _text(rows: NDArray[Any], separator: str) -> bytes:
    rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    if rows.dtype.kind == "c":
        line = separator.join(["%.9g%+.9gj"] * rows.shape[1]) + "\n"
        return ((line * len(rows)) % tuple(rows.view(rows.real.dtype).ravel().tolist())).encode()
    if rows.dtype.kind == "f":
        # Nine digits identify a float32.
        line = separator.join(["%.9g"] * rows.shape[1]) + "\n"
        return ((line * len(rows)) % tuple(rows.ravel().tolist())).encode()
    characters = np.full((len(rows), 2 * rows.shape[1]), ord(separator), np.uint8)
    characters[:, ::2] = rows + ord("0")
    characters[:, -1] = ord("\n")
    return characters.tobytes()


def _hex(rows: NDArray[Any]) -> bytes:
    """A line for each row, with its first bit highest, and zeros up to a whole byte.

    >>> _hex(np.array([[1, 0, 1, 0, 0, 1, 0, 1, 1]]))
    b'0xA580\\n'
    """
    packed = np.packbits(rows.reshape(len(rows), -1), axis=1)
    return "".join(f"0x{row.tobytes().hex().upper()}\n" for row in packed).encode()


@contextmanager
def _packed(stream: IO[bytes]) -> Iterator[Append]:
    """All bits without gaps, the first highest. Only the last byte is filled up with zeros."""
    waiting: NDArray[Any] = np.zeros(0, np.int8)

    def append(rows: NDArray[Any]) -> None:
        nonlocal waiting
        bits = np.concatenate([waiting, rows.ravel()])
        whole, waiting = np.split(bits, [len(bits) // 8 * 8])
        stream.write(np.packbits(whole).tobytes())

    yield append
    stream.write(np.packbits(waiting).tobytes())


@contextmanager
def _npy(stream: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[Append]:
    def write_header(rows: int) -> None:
        fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (rows, *shape)}
        np.lib.format.write_array_header_1_0(stream, fields)

    # NumPy pads the header so that the row count can grow in place.
    write_header(0)
    start = stream.tell()
    yield lambda rows: stream.write(rows.tobytes())
    rows = (stream.tell() - start) // (math.prod(shape) * np.dtype(dtype).itemsize)
    stream.seek(0)
    write_header(rows)


@contextmanager
def _mat(stream: IO[bytes], name: str) -> Iterator[Append]:
    from scipy.io import savemat

    blocks: list[NDArray[Any]] = []

    def append(rows: NDArray[Any]) -> None:
        blocks.append(rows)
        if sum(block.nbytes for block in blocks) > _MAX_MAT_BYTES:
            raise InputError("a .mat output is limited to 2 GB; write .npy or .csv")

    yield append
    savemat(stream, {name: np.concatenate(blocks)}, oned_as="column")


@contextmanager
def row_writer(
    path: PathLike, name: str, shape: tuple[int, ...], dtype: DTypeLike, as_they_come: bool = False
) -> Iterator[Append]:
    """Yields a function that appends rows of bits or floats, to standard output if `path` is `-`.

    `name` is the variable's name in a .mat file. In text, a row of any `shape` is one line.
    Standard output gets nothing before all has gone well, unless it is to get rows `as_they_come`.
    """
    if path == "-" and as_they_come:
        yield lambda rows: print(_text(rows, ",").decode(), end="", flush=True)
        return
    if path == "-":
        with tempfile.TemporaryFile() as spool:
            yield lambda rows: spool.write(_text(rows, ","))
            spool.seek(0)
            shutil.copyfileobj(io.TextIOWrapper(spool, "ascii"), sys.stdout)
            sys.stdout.flush()
        return
    suffix = check_suffix(path, SUFFIXES + (() if np.dtype(dtype).kind in "fc" else _BIT_SUFFIXES))
    with replacing(path) as stream:
        if suffix in (".csv", ".txt"):
            yield lambda rows: stream.write(_text(rows, "," if suffix == ".csv" else " "))
        elif suffix == ".hex":
            yield lambda rows: stream.write(_hex(rows))
        elif suffix == ".bin":
            with _packed(stream) as append:
                yield append
        else:
            with _npy(stream, shape, dtype) if suffix == ".npy" else _mat(stream, name) as append:
                yield append
