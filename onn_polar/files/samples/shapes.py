"""From arrays and runs of values to frames. Nothing is transposed that could be meant as it is."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.samples import containers
from onn_polar.files.samples.formats import FORMATS

Blocks: TypeAlias = Iterator[NDArray[Any]]

PIECE = 2**20  # values read at a time
_PLACE = re.compile(r"(?:^|\.|arr_|frame_?)(\d+)(?![^.])")  # of an item of a list, in its name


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


def _has_odd_edge(table: NDArray[Any], bits: bool) -> bool:
    """Whether the first or the last column is unlike the rest, as times and labels are."""
    inner, edges = table[:, 1:-1].astype(float), table[:, [0, -1]].astype(float).T
    if bits:
        return bool(edges.max() > 1)
    size = np.median(np.abs(inner))
    return any(
        (edge[1:] >= edge[:-1]).all()
        or ((edge == edge.round()).all() and (inner != inner.round()).any())
        or (abs(np.sign(edge).sum()) == len(edge) and not 0.6 < np.abs(edge).mean() / size < 1.6)
        for edge in edges
    )


@dataclass
class Framing:
    """How the values of `path`, a file or an array, make frames of `length`.

    `prefix` is how the caller's names for its settings start, for error messages. `bits` says that
    the values are messages, which helps to tell them from samples in the same file. `values` of
    a frame's `length` belong to each bit, and an array may have them on a last axis of their own.
    `columns` is `first:last`, counted from 1, of a table whose rows hold other things too.

    With `flat`, the file is one run of values in rows of any length, and the last block is filled
    up with zeros. `count` is the number of values read so far.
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
    columns: int | str | None = None
    count: int = 0

    def __post_init__(self) -> None:
        self.length = check_integer("n", self.length, 1, PIECE)
        self.offset = check_integer("offset", self.offset, 0)
        check_choice(f"{self.prefix}format", self.format or "text", FORMATS)
        check_choice(f"{self.prefix}layout", self.layout or "rows", ["rows", "columns"])
        self._filled = 0
        self._passed_over: list[str] = []
        self._columns: range | None = None
        if self.columns is not None:
            ends = re.fullmatch(r"(\d+)(?::(\d+))?", str(self.columns))
            if not ends or not 0 < int(ends[1]) <= int(ends[2] or ends[1]):
                raise InputError(f"{self._flag('columns')} must be as in 5 or 2:17, from 1")
            self._columns = range(int(ends[1]) - 1, int(ends[2] or ends[1]))

    @property
    def name(self) -> str:
        if not isinstance(self.path, str):
            return "the array of " + ("bits" if self.bits else "samples")
        return "standard input" if self.path == "-" else self.path

    def _flag(self, setting: str) -> str:
        return f"`{self.prefix}{setting}`"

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

        for values in regroup(after_offset(), PIECE // self.length * self.length):
            self._filled = -len(values) % self.length
            yield np.pad(values, (0, self._filled)).reshape(-1, self.length)

    def _could_hold_frames(self, stored: containers.Stored) -> bool:
        shape, size = [axis for axis in stored.shape if axis != 1], math.prod(stored.shape)
        if self.flat or self.columns:
            return size >= self.length
        if len(shape) > 1 and shape[-1] == self.values:
            return size % self.length == 0
        if len(shape) > 1:
            return self.length in (shape[0], shape[-1])
        return size > self.offset and (size - self.offset) % self.length == 0

    def _choose(self, arrays: containers.Named, notes: list[str]) -> NDArray[Any]:
        if not arrays:
            raise InputError(f"{self.name} holds no array of numbers")
        listing = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())[:500]
        key = self.key and self.key.strip("/").replace("/", ".")  # HDF5's own spelling
        if key and key not in arrays:
            raise InputError(f"{self.name} has no array {self.key!r}; it has {listing}")
        names = [key] if key else list(arrays)
        if len(names) > 1:
            names = [name for name in names if self._could_hold_frames(arrays[name])]
        if len(names) > 1:
            names = [name for name in names if arrays[name].is_binary() == self.bits] or names
            if self.flat:
                names = [name for name in names if self.length in arrays[name].shape] or names
        if not names:
            raise InputError(f"no array in {self.name} has frames of {self.length}: {listing}")
        places = {_PLACE.sub("#", name) for name in names}
        sizes = {math.prod(arrays[name].shape) for name in names}
        if len(names) > len(places) == 1 and sizes == {self.length}:
            notes.append(f"one frame from each of {len(names):,} numbered arrays")
            names.sort(key=lambda name: list(map(int, _PLACE.findall(name))))
            return np.concatenate([arrays[name].load().ravel() for name in names])
        if len(names) > 1:
            raise InputError(
                f"{self.name} has several arrays that could be the frames "
                f"({', '.join(names)[:200]}); choose one with {self._flag('key')}"
            )
        size = math.prod(arrays[names[0]].shape)
        for name, other in arrays.items() if not (key or self.bits) else ():
            is_alike = name != names[0] and size / 2 < math.prod(other.shape) <= 2 * size
            if is_alike and not self._could_hold_frames(other) and not other.is_binary():
                self._passed_over.append(
                    f"{name!r} {list(other.shape)} has no whole frames, so {names[0]!r} is read"
                )
        notes += [f"array {names[0]!r}"] * bool(names[0])
        return arrays[names[0]].load()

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
        if self._columns:
            if array.ndim != 2 or array.shape[1] < self._columns.stop:
                raise InputError(f"`columns` does not fit {self.name}, {list(array.shape)}")
            array = array[:, self._columns.start : self._columns.stop]
        yield from self._from_matrix(array, notes, matlab)

    def _columns_advice(self, width: int) -> str:
        if width < self.length or self.prefix or self.columns:
            return ""
        first = width - self.length + 1
        ends = f"`columns=1:{self.length}` or `columns={first}:{width}`"
        return f". If a row holds a frame, say where, as in {ends}"

    def _check_transposed(self, array: NDArray[Any], is_text: bool) -> None:
        """As many rows as a frame has values may also be frames, with more beside them."""
        width = array.shape[1]
        if self.layout or array.ndim > 2 or not self.length < width <= 2 * self.length:
            return
        if (is_text and width == self.length + 1) or _has_odd_edge(array.real, self.bits):
            raise InputError(
                f"{self.name}, {list(array.shape)}, could be {self.length} frames with other "
                f"columns beside them. If a frame is a column, give {self._flag('layout=columns')}"
                + self._columns_advice(width)
            )

    def _from_matrix(
        self, array: NDArray[Any], notes: list[str], matlab: bool = False, is_text: bool = False
    ) -> Blocks:
        notes.append(f"shape {list(array.shape)}")
        is_plain = self.values == 1 and not self.flat and not self.layout
        if is_plain and array.ndim > 2 and array.shape[-2:] == (self.length, 2) != (2, 2):
            raise InputError(
                f"{self.name}, {list(array.shape)}, has two values for each bit, such as I and Q. "
                "Save them as complex numbers or, for BPSK, one of them."
            )
        array = array.squeeze()
        if array.ndim <= 1 or self.length == 1 or not array.size:
            self._check_whole(array.size)
            yield from self._from_stream(self._pieces(array.reshape(-1), PIECE), notes)
            return
        if (in_order := self._as_run(array, matlab)) is not None:
            rows = max(1, PIECE // in_order[0].size)
            yield from self._from_stream(self._pieces(in_order, rows), notes)
            return
        if self.offset:
            raise InputError(f"`offset` applies to a flat stream, and {self.name} holds a table")
        ends = {"rows": array.shape[-1], "columns": array.shape[0]}
        layouts = [
            name for name in ends if ends[name] == self.length and self.layout in (None, name)
        ]
        if not layouts:
            is_qpsk = array.dtype.kind == "c" and self.length / 2 in ends.values()
            raise InputError(
                f"{self.name} has shape {list(array.shape)}, but its "
                f"{self.layout or 'rows or columns'} must have the frame length {self.length}"
                + self._columns_advice(array.shape[-1]) * (array.ndim == 2)
                + (". For QPSK symbols, give `input_type=qpsk`" if is_qpsk else "")
            )
        if matlab and len(layouts) > 1:
            raise InputError(
                f"the frames of {self.name}, {list(array.shape)}, could be rows or columns; "
                f"say which with `{self.prefix}layout=rows` or `{self.prefix}layout=columns`"
            )
        notes.append(f"one frame per {layouts[0][:-1]}")
        if layouts[0] == "columns":
            self._check_transposed(array, is_text)
            array = np.moveaxis(array, 0, -1)
        if matlab and array.ndim > 2:
            notes.append("counted along the first axis first, as in MATLAB")
            array = np.moveaxis(array.T, 0, -1)
        yield from self._pieces(array.reshape(-1, self.length), PIECE // self.length)

    @staticmethod
    def _pieces(array: NDArray[Any], size: int) -> Blocks:
        for start in range(0, len(array), size):
            yield np.array(array[start : start + size])
            containers.release_pages(array)
