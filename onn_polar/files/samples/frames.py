"""Frames from any supported file, in order and a bounded number at a time."""

import logging
import sys
from contextlib import ExitStack
from itertools import islice
from typing import IO

import numpy as np

from onn_polar.errors import InputError
from onn_polar.files.paths import existing_file
from onn_polar.files.samples import aff3ct, containers
from onn_polar.files.samples.array_choice import chosen_array
from onn_polar.files.samples.bit_strings import BitStrings
from onn_polar.files.samples.formats import RAW, format_of, unpacked
from onn_polar.files.samples.packed_bits import packed_frames
from onn_polar.files.samples.printed import is_printed, printed_arrays
from onn_polar.files.samples.raw import is_complex, raw_values, sound_channels
from onn_polar.files.samples.shapes import Blocks, Framing
from onn_polar.files.samples.sheets import sheet_text
from onn_polar.files.samples.sigmf_samples import sigmf_channels
from onn_polar.files.samples.table import Table, read_head
from onn_polar.files.text import as_text

_STREAMS = ("text", "hex", "packed", *RAW)

log = logging.getLogger(__name__)


class FrameReader(Framing):
    """Iterates over blocks [frames, length] of a file, or of standard input if `path` is `-`."""

    def __iter__(self) -> Blocks:
        self.notes.clear()
        frames = self.count = self._filled = 0
        for block in self._read():
            if not frames:
                log.info("%s: read as %s", self.name, ", ".join(self.notes))
            frames += len(block)
            self.count = frames * self.length - self._filled
            yield block
        if not frames:
            raise InputError(f"{self.name} holds no frames")

    def runs(self) -> Blocks:
        """The values of a `flat` file, without the zeros that fill up its last frame."""
        seen = 0
        for block in self:
            yield block.ravel()[: self.count - seen]
            seen = self.count

    def is_complex(self) -> bool:
        """Whether it starts with complex frames of this length. Standard input is left unread."""
        if self.is_pipe:
            return self.format in RAW and is_complex(str(self.format))
        try:
            return any(block.dtype.kind == "c" for block in islice(self._read(), 1))
        except InputError:
            return False

    def _read(self) -> Blocks:
        if not isinstance(self.path, str):
            yield from self._from_array(containers.as_array(self.name, self.path))
            return
        if self.path == "-":
            if (kind := self.format or "text") == "wav":
                self.notes.append(kind)
                channels = self._mono(sound_channels(self, sys.stdin.fileno()))
                yield from self._from_matrix(channels, "rows")
            elif kind in _STREAMS:
                yield from self._from_bytes(sys.stdin.buffer, kind)
            else:
                raise InputError(f"standard input takes text, wav or raw samples, not {kind}")
            return
        with ExitStack() as files:
            given = existing_file("input", self.path)
            path = files.enter_context(unpacked(given, self.format))
            kind = self.format or format_of(path, self.length, self.bits)
            if kind in _STREAMS:
                yield from self._from_bytes(files.enter_context(path.open("rb")), kind)
                return
            self.notes.append(kind)
            if kind in containers.READERS:
                with containers.open_arrays(self.name, path, kind) as arrays:
                    array = chosen_array(self, arrays)
                yield from self._from_array(array, matlab=kind == "mat")
            elif kind == "xlsx":
                sheet = sheet_text(
                    self.name, path, self.key, self.flag("key"), self.length, self.notes
                )
                text = files.enter_context(sheet)
                yield from self._from_table(read_head(self.name, text, ""), text)
            elif kind == "aff3ct":
                self._refuse_idle(kind)
                values = aff3ct.binary_frames(self.name, path, self.length, self.bits)
                if ".chn" in map(str.lower, given.suffixes) and not (self.format or self.bits):
                    values = aff3ct.with_codewords(given, values, self.notes)
                yield from self._from_stream(values)
            else:
                self._refuse_idle(kind, has_columns=True)
                read = sigmf_channels if kind == "sigmf" else sound_channels
                yield from self._from_matrix(self._mono(read(self, path)), "rows")

    def _mono(self, blocks: Blocks) -> Blocks:
        """Two equal channels are one signal. Of two that differ, the user must pick."""
        for block in blocks:
            if block.shape[1] != 2 or self.columns or self.pairs or self.length == 2:
                yield block
            elif np.array_equal(block[:, 0], block[:, 1]):
                yield block[:, :1]
            else:
                louder = 1 + int(block.var(axis=0).argmax())
                raise InputError(
                    f"{self.name} has two channels that differ. Pick the one with the signal, as "
                    f"in {self.flag(f'columns={louder}')}, which is the louder."
                )

    def _refuse_idle(self, kind: str, has_columns: bool = False) -> None:
        """The settings that a file with no names, or no columns, has no use for."""
        if self.key:
            raise InputError(f"{self.flag('key')} picks an array by name, and {kind} has no names")
        if self.layout == "columns" or (self.columns and not has_columns):
            setting = self.flag("layout" if self.layout == "columns" else "columns")
            raise InputError(f"{setting} is for a table, and {kind} is one run of values")

    def _from_bytes(self, stream: IO[bytes], kind: str) -> Blocks:
        self.notes.append("text" if kind == "hex" else kind)
        if kind in ("hex", "packed") and not self.bits:
            raise InputError(f"{self.name} is read as {kind}, which holds bits and not samples")
        if kind in ("text", "hex"):
            with as_text(stream) as text:
                yield from self._from_text(text, kind == "hex")
            return
        self._refuse_idle(kind)
        if kind == "packed":
            bits = map(np.unpackbits, raw_values(self.name, stream, "uint8"))
            yield from self._from_stream(packed_frames(self, bits))
        else:
            yield from self._from_stream(raw_values(self.name, stream, kind))

    def _from_text(self, text: IO[str], is_hex: bool) -> Blocks:
        kinds = ", ".join(["packed", *RAW] if self.bits else RAW)
        advice = f"For raw values give {self.flag('format')}: one of {kinds}."
        given = "Unpack it, or name its type if it is raw values."
        head = read_head(self.name, text, given if self.format else advice)
        is_named = self.key and not is_hex
        if self.bits and not is_named and (strings := BitStrings.of(self, head, is_hex)):
            self._refuse_idle("a text of bits", has_columns=True)
            yield from self._from_stream(strings.frames(head, text))
        elif is_printed(head):
            arrays, self.notes[-1] = printed_arrays(self.name, "".join(head) + text.read())
            is_octave = self.notes[-1] == "Octave text"
            array = chosen_array(self, arrays)
            yield from self._from_array(array, is_octave and array.ndim > 2)
        elif aff3ct.has_text_header(head, self.length):
            self._refuse_idle("AFF3CT's text")
            self.notes.append("with AFF3CT's header")
            yield from self._from_stream(aff3ct.text_frames(self.name, head, text, self.length))
        elif self.key:
            raise InputError(f"{self.flag('key')} picks an array by name, and a table has none")
        else:
            yield from self._from_table(head, text)

    def _from_table(self, head: list[str], text: IO[str]) -> Blocks:
        is_turned = self.flat and self.layout == "columns"
        table = Table(self.name, head, text, self.length, None if is_turned else self.picked)
        self.notes.append(f"from line {table.first_line}")
        blocks = table.blocks()
        # Pandas heads a lone column with 0, and only the count tells that from a sample.
        if table.starts_with_zero and not (self.flat and self.bits):
            values = np.concatenate(list(blocks))
            has_fractions = (values != values.round()).any()
            if (len(values) - self.offset) % self.length == 1 and (self.bits or has_fractions):
                self.notes.append("the first 0 skipped as a header")
                values = values[1:]
            blocks = iter([values])
        if is_turned:
            yield from self._from_array(np.concatenate(list(blocks)))
        else:
            yield from self._from_rows(blocks, table.columns, self.layout, matlab=False)
        if table.closing:
            log.info("%s: the text from line %d on was skipped", self.name, table.closing)
