"""Frames from any supported file, in order and a bounded number at a time."""

import io
import logging
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files import containers
from onn_polar.files.paths import as_text, existing_file
from onn_polar.files.table import Table

log = logging.getLogger(__name__)

Blocks: TypeAlias = Iterator[NDArray[Any]]

_PIECE = 2**20  # values read at a time
_SUFFIXES = {
    "float32": (".f32", ".float32", ".rf32", ".float"),
    "complex64": (".cf32", ".fc32", ".c64", ".complex64", ".cfile", ".32fc"),
    "sigmf": (".sigmf", ".sigmf-meta", ".sigmf-data"),
    "npy": (".npy",),
    "npz": (".npz",),
    "pt": (".pt", ".pth"),
    "mat": (".mat",),
}


def _format_of(path: Path) -> str:
    """By the first bytes where a format has a signature, and else by the name."""
    if path.is_file():
        with path.open("rb") as stream:
            start = stream.read(6)
        if start in (b"\x93NUMPY", b"MATLAB"):
            return "mat" if start == b"MATLAB" else "npy"
        if start.startswith(b"PK\3\4") and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
            if "[Content_Types].xml" in names or "mimetype" in names:
                raise InputError(f"{path} is a spreadsheet; save the sheet as CSV")
            return "pt" if any(name.endswith("data.pkl") for name in names) else "npz"
    return next((kind for kind, ends in _SUFFIXES.items() if path.suffix.lower() in ends), "text")


def regroup(blocks: Iterable[NDArray[Any]], size: int) -> Blocks:
    """The same rows in blocks of `size`, and then the remainder."""
    held: list[NDArray[Any]] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            rows = np.concatenate(held)
            whole, count = count - count % size, count % size
            yield from (rows[start : start + size] for start in range(0, whole, size))
            held = [rows[whole:]]
    if count:
        yield np.concatenate(held)


@dataclass
class FrameReader:
    """Iterates over blocks [frames, length] of a file, or of standard input if `path` is `-`.

    `prefix` is how the caller's names for its settings start, for error messages. `bits` says that
    the values are messages, which helps to tell them from samples in the same file. `values` of
    a frame's `length` belong to each bit, and an array may have them on a last axis of their own.

    With `flat`, the file is one run of values in rows of any length, and the last block is filled
    up with zeros. `count` is the number of values read so far. `path` may also be an array.
    """

    path: Any
    length: int
    format: str | None = None
    key: str | None = None
    layout: str | None = None
    offset: int = 0
    bits: bool = False
    prefix: str = ""
    values: int = 1
    flat: bool = False
    count: int = 0

    def __post_init__(self) -> None:
        check_integer("n", self.length, 1, _PIECE)
        check_integer("offset", self.offset, 0)
        check_choice(f"{self.prefix}format", self.format or "text", ["text", *_SUFFIXES])
        check_choice(f"{self.prefix}layout", self.layout or "rows", ["rows", "columns"])

    @property
    def name(self) -> str:
        if not isinstance(self.path, str):
            return "the array of " + ("bits" if self.bits else "samples")
        return "standard input" if self.path == "-" else self.path

    def __iter__(self) -> Blocks:
        notes: list[str] = []
        frames = self.count = self._filled = 0
        for block in self._read(notes):
            if not frames:
                log.info("%s: read as %s", self.name, ", ".join(notes))
            frames += len(block)
            self.count = frames * self.length - self._filled
            yield block
        if not frames:
            raise InputError(f"{self.name} holds no frames")

    def _read(self, notes: list[str]) -> Blocks:
        if not isinstance(self.path, str):
            yield from self._from_array(containers.as_array(self.name, self.path), notes)
            return
        path = None if self.path == "-" else existing_file("input", self.path)
        kind = self.format or (_format_of(path) if path else "text")
        notes.append(kind)
        if self.key and kind not in containers.READERS:
            raise InputError(f"`{self.prefix}key` picks an array by name, and {kind} has no names")
        if kind in ("text", "float32", "complex64"):
            with path.open("rb") if path else nullcontext(sys.stdin.buffer) as opened:
                stream = cast(io.BufferedReader, opened)
                if kind == "text":
                    table = Table(self.name, as_text(stream), self.length, self.bits)
                    yield from self._from_table(table, notes)
                else:
                    yield from self._from_stream(self._raw(stream, np.dtype(kind)), notes)
        elif path is None:
            raise InputError(f"standard input takes text or raw samples, not {kind}")
        elif kind == "sigmf":
            yield from self._from_stream(containers.sigmf_samples(path, _PIECE), notes)
        else:
            array = self._choose(containers.read_arrays(path, kind), notes)
            yield from self._from_array(array, notes, matlab=kind == "mat")

    def _raw(self, stream: io.BufferedReader, dtype: np.dtype[Any]) -> Blocks:
        while data := stream.read(_PIECE * dtype.itemsize):
            if extra := len(data) % dtype.itemsize:
                raise InputError(
                    f"{self.name} is truncated: it ends {extra} bytes into a {dtype} sample"
                )
            yield np.frombuffer(data, dtype.newbyteorder("<"))

    def _check_whole(self, values: int) -> None:
        if values < self.offset:
            raise InputError(f"`offset` is {self.offset:,}, but {self.name} has {values:,} values")
        frames, extra = divmod(values - self.offset, self.length)
        if extra and not self.flat:
            raise InputError(
                f"{self.name} is truncated, or its frames are not of length {self.length}: "
                f"{frames:,} whole frames are followed by {extra} more values"
            )

    def _from_stream(self, pieces: Iterable[NDArray[Any]], notes: list[str]) -> Blocks:
        notes.append(
            "one run of values" if self.flat else f"a flat stream cut into frames of {self.length}"
        )
        seen = 0

        def after_offset() -> Blocks:
            nonlocal seen
            for piece in pieces:
                yield piece.ravel()[max(0, self.offset - seen) :]
                seen += piece.size
            self._check_whole(seen)

        for values in regroup(after_offset(), _PIECE // self.length * self.length):
            self._filled = -len(values) % self.length
            yield np.pad(values, (0, self._filled)).reshape(-1, self.length)

    def _from_table(self, table: Table, notes: list[str]) -> Blocks:
        notes += [str(table.dialect)] * (table.width > 1 or table.dialect.decimal_comma)
        notes += table.notes
        blocks = table.blocks()
        if table.declared:
            yield from self._from_aff3ct(blocks, *table.declared, notes)
        elif self.values % table.width == 0 and (table.width == 1 or self.layout != "columns"):
            yield from self._from_stream(blocks, notes)
        elif table.width == self.length and self.layout != "columns" and not self.offset:
            notes.append("one frame per row")
            yield from blocks
        else:
            rest = chain.from_iterable(blocks)
            rows = list(islice(rest, self.length + 1))
            if len(rows) > self.length and self.flat and self.layout != "columns":
                yield from self._from_stream(chain(rows, rest), notes)
                return
            if len(rows) > self.length and table.width != self.length:
                raise InputError(
                    f"{self.name} has rows of {table.width} values, but a frame has {self.length}"
                )
            yield from self._from_array(np.stack(rows), notes)

    def _from_aff3ct(self, blocks: Blocks, frames: int, length: int, notes: list[str]) -> Blocks:
        if length != self.length:
            raise InputError(f"{self.name} declares frames of {length} values, not {self.length}")
        notes.append("with AFF3CT's header")
        for block in self._from_stream(blocks, notes):
            frames -= len(block)
            yield block
        if frames and not self.offset:
            state = "is truncated" if frames > 0 else "is too long"
            raise InputError(f"{self.name} {state}: its header is off by {abs(frames):,} frames")

    def _could_hold_frames(self, array: NDArray[Any]) -> bool:
        shape = array.squeeze().shape
        if self.flat:
            return array.size >= self.length
        if len(shape) > 1 and shape[-1] == self.values:
            return array.size % self.length == 0
        if len(shape) > 1:
            return self.length in (shape[0], shape[-1])
        return array.size > self.offset and (array.size - self.offset) % self.length == 0

    def _choose(self, arrays: containers.Named, notes: list[str]) -> NDArray[Any]:
        listing = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        if self.key and self.key not in arrays:
            raise InputError(f"{self.name} has no array {self.key!r}; it has {listing}")
        names = [self.key] if self.key else list(arrays)
        if len(names) > 1:
            names = [name for name in names if self._could_hold_frames(arrays[name])]
            binary = {name: np.isin(arrays[name], (0, 1)).all() for name in names}
            names = [name for name in names if binary[name] == self.bits] or names
            if self.flat:
                names = [name for name in names if self.length in arrays[name].shape] or names
        if not names:
            raise InputError(f"no array in {self.name} has frames of {self.length}: {listing}")
        if len(names) > 1:
            raise InputError(
                f"{self.name} has several arrays that could be the frames ({', '.join(names)}); "
                f"choose one with `{self.prefix}key`"
            )
        notes += [f"array {names[0]!r}"] * bool(names[0])
        return arrays[names[0]]

    def _as_run(self, array: NDArray[Any], matlab: bool) -> NDArray[Any] | None:
        """An array that is not a table of frames, turned so that its values are in time order."""
        bits = self.length // self.values
        turned = array.T if self.layout == "columns" else array
        if self.flat:
            is_table = array.ndim == 2 and self.length in array.shape
            # As many frames as a frame has bits, in rows that hold several values for each bit.
            is_square = array.shape[1] in (2 * bits, 3 * bits, 4 * bits) and not matlab
            return None if is_table and not (is_square or self.layout) else turned
        is_series = turned.ndim == 2 and self.values % turned.shape[1] == 0
        fits = is_series or turned.shape[-2:] == (bits, self.values)
        return turned if fits else None

    def _from_array(self, array: NDArray[Any], notes: list[str], matlab: bool = False) -> Blocks:
        notes.append(f"shape {list(array.shape)}")
        array = array.squeeze()
        if array.ndim <= 1 or self.length == 1 or not array.size:
            self._check_whole(array.size)
            yield from self._from_stream(self._pieces(array.reshape(-1), _PIECE), notes)
            return
        if (in_order := self._as_run(array, matlab)) is not None:
            rows = max(1, _PIECE // in_order[0].size)
            yield from self._from_stream(self._pieces(in_order, rows), notes)
            return
        if self.offset:
            raise InputError(f"`offset` applies to a flat stream, and {self.name} holds a table")
        ends = {"rows": array.shape[-1], "columns": array.shape[0]}
        layouts = [
            name for name in ends if ends[name] == self.length and self.layout in (None, name)
        ]
        if not layouts:
            raise InputError(
                f"{self.name} has shape {list(array.shape)}, but its "
                f"{self.layout or 'rows or columns'} must have the frame length {self.length}"
            )
        if matlab and len(layouts) > 1:
            raise InputError(
                f"the frames of {self.name}, {list(array.shape)}, could be rows or columns; "
                f"say which with `{self.prefix}layout=rows` or `{self.prefix}layout=columns`"
            )
        notes.append(f"one frame per {layouts[0][:-1]}")
        if layouts[0] == "columns":
            # MATLAB counts along the first axes first.
            array = array.T if matlab else np.moveaxis(array, 0, -1)
        yield from self._pieces(array.reshape(-1, self.length), _PIECE // self.length)

    @staticmethod
    def _pieces(array: NDArray[Any], size: int) -> Blocks:
        for start in range(0, len(array), size):
            yield np.array(array[start : start + size])
            containers.release_pages(array)
