"""Frames from any supported file, in order and a bounded number at a time."""

import io
import logging
import sys
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from onn_polar.errors import InputError
from onn_polar.files.paths import existing_file
from onn_polar.files.samples import containers, shapes
from onn_polar.files.samples.formats import RAW, aff3ct_header, format_of, unpacked
from onn_polar.files.samples.printed import is_printed, printed_arrays
from onn_polar.files.samples.shapes import Blocks, Framing
from onn_polar.files.samples.sheets import sheet_text
from onn_polar.files.samples.sigmf_samples import sigmf_samples
from onn_polar.files.samples.table import Table, read_head
from onn_polar.files.text import as_text

log = logging.getLogger(__name__)


class FrameReader(Framing):
    """Iterates over blocks [frames, length] of a file, or of standard input if `path` is `-`."""

    def __iter__(self) -> Blocks:
        notes: list[str] = []
        frames = self.count = self._filled = 0
        self._passed_over.clear()
        for block in self._read(notes):
            if not frames:
                for finding in self._passed_over:
                    log.warning("%s: %s", self.name, finding)
                log.info("%s: read as %s", self.name, ", ".join(notes))
            frames += len(block)
            self.count = frames * self.length - self._filled
            yield block
        if not frames:
            raise InputError(f"{self.name} holds no frames")

    def is_complex(self) -> bool:
        """Whether it starts with complex frames of this length. Standard input is left unread."""
        if self.path == "-":
            return str(self.format).startswith("complex")
        try:
            return any(block.dtype.kind == "c" for block in islice(self._read([]), 1))
        except InputError:
            return False

    def _read(self, notes: list[str]) -> Blocks:
        if not isinstance(self.path, str):
            yield from self._from_array(containers.as_array(self.name, self.path), notes)
            return
        if self.path == "-":
            if (kind := self.format or "text") not in ("text", *RAW):
                raise InputError(f"standard input takes text or raw samples, not {kind}")
            yield from self._from_bytes(cast(io.BufferedReader, sys.stdin.buffer), kind, notes)
            return
        with ExitStack() as files:
            path = files.enter_context(unpacked(existing_file("input", self.path)))
            kind = self.format or format_of(path, self.length, self.bits)
            if kind in ("text", *RAW):
                yield from self._from_bytes(files.enter_context(path.open("rb")), kind, notes)
                return
            notes.append(kind)
            if kind in containers.READERS:
                with containers.open_arrays(self.name, path, kind) as arrays:
                    array = self._choose(arrays, notes)
                yield from self._from_array(array, notes, matlab=kind == "mat")
            elif kind == "xlsx":
                sheet = sheet_text(self.name, path, self.key, self._flag("key"), self.length, notes)
                yield from self._from_text(files.enter_context(sheet), notes, in_sheet=True)
            elif kind == "sigmf":
                self._refuse_idle(kind)
                yield from self._from_stream(sigmf_samples(self.name, path, shapes.PIECE), notes)
            else:
                self._refuse_idle(kind)
                yield from self._from_dump(path, files.enter_context(path.open("rb")), notes)

    def _refuse_idle(self, kind: str) -> None:
        """The settings that one run of values has no use for."""
        if self.key:
            raise InputError(f"{self._flag('key')} picks an array by name, and {kind} has no names")
        if self.columns or self.layout == "columns":
            setting = self._flag("columns" if self.columns else "layout")
            raise InputError(f"{setting} is for a table, and {kind} is one run of values")

    def _from_bytes(self, stream: io.BufferedReader, kind: str, notes: list[str]) -> Blocks:
        if kind == "text":
            with as_text(stream) as text:
                yield from self._from_text(text, notes)
        else:
            self._refuse_idle(kind)
            notes.append(kind)
            yield from self._from_stream(self._raw(stream, np.dtype(kind)), notes)

    def _from_dump(self, path: Path, stream: io.BufferedReader, notes: list[str]) -> Blocks:
        frames, length, kind = aff3ct_header(path)
        # Samples are floats, so a dump that integers would fill has been cut in two.
        if kind is None or (kind.startswith("int") and not self.bits):
            raise InputError(
                f"{self.name} is truncated, or is not AFF3CT's: its size does not fit the "
                f"{frames:,} frames of {length:,} values that it declares"
            )
        stream.seek(8)
        dtype = np.dtype("int32" if self.bits and kind == "float32" else kind)
        notes.append(str(dtype))
        yield from self._from_aff3ct(self._raw(stream, dtype), frames, length, notes)

    def _from_text(self, text: IO[str], notes: list[str], in_sheet: bool = False) -> Blocks:
        advice = f"For raw values give {self._flag('format')}: one of {', '.join(RAW)}."
        given = "Unpack it, or name its type if it is raw values."
        head = read_head(self.name, text, given if self.format else advice)
        if not in_sheet and is_printed(head):
            arrays, notation = printed_arrays(self.name, "".join(head) + text.read())
            notes.append(notation)
            array = self._choose(arrays, notes)
            yield from self._from_array(array, notes, notation == "Octave text" and array.ndim > 2)
            return
        if self.key and not in_sheet:
            raise InputError(f"{self._flag('key')} picks an array by name, and a table has none")
        table = Table(self.name, head, text, self.length, self.bits, self._columns)
        if not in_sheet:
            notes += ["text", str(table.dialect)][: 1 + (table.width > 1)]
        notes += table.notes
        yield from self._from_table(table, notes)
        if table.gaps:
            log.warning(
                "%s: lines with no values, such as line %s, were skipped and the rows around them "
                "joined. If they stand for lost frames or start another table, later frames shift.",
                *(self.name, ", ".join(map(str, table.gaps))),
            )
        if table.closing:
            log.info("%s: the text from line %d on was skipped", self.name, table.closing[0])

    def _raw(self, stream: io.BufferedReader, dtype: np.dtype[Any]) -> Blocks:
        while data := stream.read(shapes.PIECE * dtype.itemsize):
            if extra := len(data) % dtype.itemsize:
                raise InputError(
                    f"{self.name} is truncated: it ends {extra} bytes into a {dtype} sample"
                )
            yield np.frombuffer(data, dtype.newbyteorder("<"))

    def _from_table(self, table: Table, notes: list[str]) -> Blocks:
        blocks = table.blocks()
        if table.starts_with_zero and table.width == 1 and not (self.flat and self.bits):
            values = np.concatenate(list(blocks))
            extra = (len(values) - self.offset) % self.length
            is_header = extra > 0 if self.flat else extra == 1
            notes += ["the first 0 skipped as a header"] * is_header
            blocks = iter([values[is_header:]])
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
                    + self._columns_advice(table.width)
                )
            if len(rows) > self.length:
                setting = "`offset`" if self.offset else self._flag("layout")
                raise InputError(f"{setting} does not fit {self.name}, which has a frame per row")
            is_named = table.names and all(name.isalpha() for name in table.names)
            if is_named and len(rows) == self.length and not (self.layout or self.flat):
                raise InputError(
                    f"{self.name} has the columns {', '.join(table.names)[:200]}. If each is a "
                    f"frame, give {self._flag('layout=columns')}; else keep only the samples."
                )
            yield from self._from_matrix(np.stack(rows), notes, is_text=True)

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
