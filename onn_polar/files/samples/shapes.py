"""From arrays and runs of values to frames. Nothing is transposed that could be meant as it is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.samples import containers
from onn_polar.files.samples.columns import JUDGED_ROWS, Columns, outer, parse_columns
from onn_polar.files.samples.formats import FORMATS
from onn_polar.files.samples.pipes import is_pipe

Blocks: TypeAlias = Iterator[NDArray[Any]]

PIECE = 2**20  # values read at a time
_MAX_SIGNALS = 16  # of a scope or a sound; longer rows are taken for parts of one signal
_SIGNAL = re.compile(r"\D+|(?i:c|ch|channel) ?\d\D*")  # a name that is not a frame's


def regroup(blocks: Iterable[NDArray[Any]], size: int, unit: int | None = None) -> Blocks:
    """The same rows in blocks of `size`, and then the remainder.

    With a `unit`, no whole multiple of it waits for more rows.
    """
    held: list[NDArray[Any]] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= (unit or size):
            rows, count = np.concatenate(held), count % (unit or size)
            whole = rows[: len(rows) - count]
            yield from (whole[start : start + size] for start in range(0, len(whole), size))
            held = [rows[len(whole) :]]
    if count:
        yield np.concatenate(held)


def pieces(array: NDArray[Any]) -> Blocks:
    """Copies of the rows, a few at a time, so that a mapped file does not fill the memory."""
    size = max(1, PIECE // max(1, array[:1].size))
    for start in range(0, len(array), size):
        yield np.array(array[start : start + size])
        containers.release_pages(array)


def _may_have_labels(table: NDArray[Any]) -> bool:
    """Whether the columns that a square table would not have could be labels beside its rows."""
    sizes = np.abs(np.nan_to_num(table.real.astype(float)))
    are_whole, means = (sizes % 1 == 0).all(axis=0), sizes.mean(axis=0)
    is_odd = (are_whole != are_whole[len(table) // 2]) | (means > 2 * np.median(means) + 0.5)
    return table.shape[1] == len(table) + 1 or bool(is_odd[[0, -1]].any())


@dataclass
class Framing:
    """How the values of `path`, a file or an array, make frames of `length`.

    `prefix` is how the caller's names for its settings start, for error messages. `bits` says that
    the values are messages, which helps to tell them from samples in the same file. `values` of
    a frame's `length` belong to each bit, and an array may have them on a last axis of their own.
    `columns` picks from a table, a matrix or the channels of a sound, counted from 1.

    With `flat`, the file is one run of values in rows of any length, and the last block is filled
    up with zeros. `count` is the number of values read so far. Of packed bits, the last `spare`
    frames may only be the zeros that fill up a byte. With `pairs`, two real columns or channels are
    I and Q. `sample_rate` is what the file has said of that, once it is being read.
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
    pairs: bool = False
    may_be_cut: bool = False  # so that a sound whose end is missing is read as far as it goes
    sample_rate: float | None = None
    count: int = 0
    spare: int = 0

    def __post_init__(self) -> None:
        self.length = check_integer("n", self.length, 1, PIECE)
        self.offset = check_integer("offset", self.offset, 0)
        check_choice(f"{self.prefix}format", self.format or "text", FORMATS)
        check_choice(f"{self.prefix}layout", self.layout or "rows", ["rows", "columns"])
        self._filled = 0
        self.notes: list[str] = []  # on how it is read
        self.picked: list[int] | None = None
        if self.columns is not None:
            self.picked = parse_columns(self.flag("columns"), self.columns)

    @property
    def name(self) -> str:
        if not isinstance(self.path, str):
            return "the array of " + ("bits" if self.bits else "samples")
        return "standard input" if self.path == "-" else self.path

    @property
    def is_pipe(self) -> bool:
        return is_pipe(self.path)

    @property
    def _frame_length(self) -> str:
        what = ", since a message has k bits" if self.bits and not self.flat else ""
        return f"the frame length {self.length}{what}"

    def flag(self, setting: str) -> str:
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

    def _from_stream(self, parts: Iterable[NDArray[Any]]) -> Blocks:
        seen = 0

        def after_offset() -> Blocks:
            nonlocal seen
            for piece in parts:
                yield piece.ravel()[max(0, self.offset - seen) :]
                seen += piece.size
            self._check_whole(seen)

        unit = self.length if self.is_pipe else None
        for values in regroup(after_offset(), PIECE // self.length * self.length, unit):
            self._filled = -len(values) % self.length
            yield np.pad(values, (0, self._filled)).reshape(-1, self.length)

    def _from_array(self, array: NDArray[Any], matlab: bool = False) -> Blocks:
        self.notes.append(f"shape {list(array.shape)}")
        is_plain = self.values == 1 and not (self.flat or self.layout)
        if is_plain and array.ndim > 2 and array.shape[-2:] == (self.length, 2) != (2, 2):
            raise InputError(
                f"{self.name}, {list(array.shape)}, has two values for each bit, such as I and Q. "
                "Save them as complex numbers or, for BPSK, one of them."
            )
        array, layout = array if array.ndim == 2 and self.columns else array.squeeze(), self.layout
        if array.ndim > 2 or not array.size:
            return self._from_stream(pieces(self._in_order(array, matlab)) if array.size else [])
        if array.ndim < 2:
            array, layout = array.reshape(-1, 1), None
        if layout == "columns" and len(array) != self.length:  # so each signal is a row
            array, layout = array.T, "rows"
        blocks = iter([array]) if len(array) <= self.length else pieces(array)
        return self._from_matrix(blocks, layout, matlab)

    def _in_order(self, array: NDArray[Any], matlab: bool) -> NDArray[Any]:
        """An array with batch axes, turned so that its values are in the order of time."""
        if self.columns:
            raise InputError(f"{self.flag('columns')} is for a matrix, not {list(array.shape)}")
        turned = array.T if self.layout == "columns" else array
        if self.flat or turned.shape[-2:] == (self.length // self.values, self.values):
            return turned
        if self._are_columns(len(array), array.shape[-1], self.layout, matlab):
            array = np.moveaxis(array, 0, -1)
        self._check_width(array.shape[-1])
        return np.moveaxis(array.T, 0, -1) if matlab else array  # MATLAB's first axis runs fastest

    def _from_matrix(self, blocks: Blocks, layout: str | None, matlab: bool = False) -> Blocks:
        """From the rows of an array, or the samples of each channel."""
        width = (first := next(blocks)).shape[1]
        judged = outer(range(width)) if 1 < width != self.length else []
        opening = {column: first[:JUDGED_ROWS, column].real.astype(float) for column in judged}
        columns = Columns(self.name, self.length, self.picked, range(width), opening)
        blocks = map(columns.take, chain([first], blocks))
        return self._from_rows(blocks, columns, layout, matlab)

    def _either_layout(self) -> InputError:
        return InputError(
            f"{self.name} could be read along its rows or down its columns. Give "
            f"{self.flag('layout=rows')} or {self.flag('layout=columns')}, or pick "
            f"{self.flag('columns')} if only some of them belong to the frames."
        )

    def _are_columns(self, rows: int, width: int, layout: str | None, matlab: bool) -> bool:
        """Whether each frame is a column. Else the values are read row after row."""
        if layout == "columns" and rows != self.length:
            raise InputError(f"the columns of {self.name} must have {self._frame_length}")
        are_signals = self.flat and rows <= min(_MAX_SIGNALS, self.length - 1, width / 1024)
        if not layout and (are_signals or (matlab and rows == width == self.length)):
            raise self._either_layout()
        # A row of a recording may hold several values for each bit.
        widths = [self.length * each for each in range(1, 5 if self.flat and not matlab else 2)]
        return layout == "columns" or (not layout and rows == self.length and width not in widths)

    def _check_width(self, width: int, columns: Columns | None = None) -> None:
        """A row is a frame, a value, or the values of one bit if those were asked for."""
        if self.offset and width == self.length > 1:
            raise InputError(f"`offset` applies to a flat stream, and {self.name} holds a table")
        is_bit = self.columns and (self.flat or self.values % width == 0)
        is_run = self.flat and (width > _MAX_SIGNALS or width % self.length == 0)
        if is_bit or is_run or width in (1, self.length) or self.length == 1:
            return
        cause = f"{self.name} has rows of {width} values, not of {self._frame_length}"
        if 2 * width == self.length and not self.prefix:
            cause += ". For QPSK symbols, give `input_type=qpsk`"
        if columns and not self.columns:
            cause += ". Check the code"
            last, names = columns.kept[-1] + 1, ", ".join(filter(None, columns.names))
            span = f"{last - self.length + 1}:" if width > self.length else ""
            cause += f". If the signal is in one or more of its columns{names and f' ({names})'}, "
            cause += f"pick those, as in {self.flag(f'columns={span}{last}')}"
        raise InputError(cause)

    def _from_rows(
        self, blocks: Blocks, columns: Columns, layout: str | None, matlab: bool
    ) -> Blocks:
        """From blocks of the columns that are kept."""
        self.notes += columns.notes
        held, width = [next(blocks)], len(columns.kept)
        if self.pairs and width == 2 != self.length and held[0].dtype.kind != "c":
            self.notes.append("as I and Q")
            return self._from_stream(each[:, 0] + 1j * each[:, 1] for each in chain(held, blocks))
        while (rows := sum(map(len, held))) <= self.length and (more := list(islice(blocks, 1))):
            held += more
        if width == 1 or rows == 1 or not self._are_columns(rows, width, layout, matlab):
            self._check_width(width if rows > 1 or width == self.length else 1, columns)
            self.notes.append("one frame per row" if width == self.length else "one run of values")
            return self._from_stream(chain(held, blocks))
        table = np.concatenate(held) if len(held) > 1 else held[0]
        has_labels = self.length < width <= 2 * self.length and _may_have_labels(table)
        if not layout and (has_labels or all(map(_SIGNAL.fullmatch, columns.names))):
            raise self._either_layout()
        self._check_width(self.length)
        self.notes.append("one frame per column")
        return self._from_stream(pieces(table.T))
