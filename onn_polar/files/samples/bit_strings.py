"""Bits that are spelled as strings of binary or hex digits, with the first bit highest."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np

from onn_polar.errors import InputError
from onn_polar.files.samples.dialect import LAST_ROWS, uncommented
from onn_polar.files.samples.packed_bits import packed_frames, padded_frames
from onn_polar.files.samples.shapes import Blocks, Framing

_TOKEN = re.compile(r"[^\s,;|:\"'\[\]{}()=\ufeff]+")
_VERILOG = re.compile(r"\b\d*'h")
_XXD = re.compile(r"[\da-f]{8}: ((?:[\da-f]{2,4} )+) .*", re.DOTALL)
_ADDRESSED = re.compile(r"\s*(:\w{10}|0{6,8} +\w{2,4} )")  # Intel's format; hexdump and od
_STRINGS = {1: re.compile(r"(?:0b)?([01]+)"), 4: re.compile(r"(?:0x)?([\da-f]+)h?")}
_PROSE = re.compile(r"\W*\d+ +[^\W\d]{3}")  # as in `12 messages`
_PREFIXES = {1: "0b", 4: "0x"}
_LINES = 2**12
_VALUES = np.array([max(0, "0123456789abcdef".find(chr(byte))) for byte in range(128)], np.uint8)


def _tokens(line: str) -> list[str]:
    line = _VERILOG.sub("0x", uncommented(line).lower())
    return _TOKEN.findall(dump[1] if (dump := _XXD.fullmatch(line)) else line)


class _Line(NamedTuple):
    number: int
    strings: list[str]
    is_marked: bool  # as by 0x
    is_ended: bool


@dataclass
class BitStrings:
    """Lines of strings, whose digits each hold `depth` bits."""

    framing: Framing
    depth: int
    places: list[int] | None = None  # of the strings among a line's tokens, if some are labels

    @classmethod
    def of(cls, framing: Framing, head: list[str], is_hex: bool) -> Self | None:
        """None if these lines are rather a table, with a bit in each cell."""
        rows = [tokens for line in head if (tokens := _tokens(line[:20_000]))][-LAST_ROWS:]
        for self in (cls(framing, depth, framing.picked) for depth in ([4] if is_hex else [1, 4])):
            holding = [row for row in rows if self._holds_a_string(row)]
            others = [row for row in rows if row not in holding and any(map(str.isdigit, row))]
            strings = [token for row in holding for token in row if self._digits(token)]
            is_decimal = self.depth == 4 and all(map(str.isdigit, strings))
            if is_hex or (len(holding) >= max(1, len(others)) and not is_decimal):
                self.places = self.places or self._places(holding)
                return self
        return None

    def _digits(self, token: str) -> str:
        return match[1] if (match := _STRINGS[self.depth].fullmatch(token)) else ""

    def _holds_a_string(self, row: list[str]) -> bool:
        least = 2 if self.depth == 4 or self.framing.length < 4 else 4  # 10 may be an index
        row = [row[place] for place in self.places if place < len(row)] if self.places else row
        has_string = any(len(token) >= least and self._digits(token) for token in row)
        return has_string and {"0", "1"}.isdisjoint(row[1:])

    def _places(self, rows: list[list[str]]) -> list[int] | None:
        """Unless the lines mark their strings, or hold nothing else, the longest is the frame."""
        ids = [int(row[0]) for row in rows if len(row) > 1 and row[0].isdecimal()]
        if len(ids) > 2 and ids == [*range(ids[0], ids[0] + len(ids))] and len(rows[-1]) == 2:
            return [1]
        sizes = [[len(self._digits(token)) for token in row] for row in rows]
        are_alike = all(len({*row[:-1]}) < 2 and 0 < row[-1] <= row[0] for row in sizes)
        if are_alike or any(map(self._marked, rows)):
            return None
        row = sizes[len(sizes) // 2]
        return [max(range(len(row)), key=lambda place: (row[place], place))]

    def _marked(self, tokens: list[str]) -> list[str]:
        return [token for token in tokens if token.startswith(_PREFIXES[self.depth])]

    def _lines(self, lines: Iterable[str]) -> Iterator[_Line]:
        """Those that have strings."""
        name, has_begun, closing = self.framing.name, False, 0
        for number, line in enumerate(lines, 1):
            if not (tokens := _tokens(line)) or re.fullmatch("@0+", tokens[0]):
                continue
            chosen = [tokens[p] if p < len(tokens) else "" for p in self.places or ()] or tokens
            chosen = (marked := self._marked(chosen)) or chosen
            strings = list(map(self._digits, chosen))
            is_titled = not marked and tokens[0].isalpha() and len(strings[0]) < 2
            if all(strings) and not is_titled:
                if closing:
                    raise InputError(f"{name}, line {closing}: text in the middle of the data")
                has_begun = True
                yield _Line(number, strings, bool(marked), line.endswith("\n"))
            elif marked or (re.search(r"\d", tokens[0]) and not _PROSE.match(line)):
                kind = "hex" if self.depth == 4 else "binary"
                raise InputError(f"{name}, line {number}: {line.strip()[:40]!r} is not {kind}")
            elif has_begun:
                closing = closing or number

    def _digits_of(self, lines: Iterable[str], width: int, vary: bool) -> Iterator[str]:
        """Each string, of `width` digits. Only the last may be shorter, as in wrapped lines."""
        short, length, size = None, self.framing.length, width * self.depth
        for number, strings, is_marked, is_ended in self._lines(lines):
            # A number is printed without its leading zeros. Only whole digits show where it starts.
            is_number = length % size == 0 if is_marked else size == length > width
            for string in strings:
                string = string.zfill(width) if is_number and (is_ended or vary) else string
                if short or len(string) > width:
                    place, digits = short or (number, len(string))
                    cause = f"{digits} digits where other strings have {width}"
                    raise InputError(f"{self.framing.name}, line {place}: {cause}")
                short = (number, len(string)) if len(string) < width else None
                yield string

    def frames(self, head: list[str], rest: Iterable[str]) -> Blocks:
        framing, length = self.framing, self.framing.length
        if _ADDRESSED.match("".join(head[:3])):
            raise InputError(f"{framing.name} has addresses. Save its bytes alone, as by xxd -p.")
        if not (rows := [line.strings for line in self._lines(head)]):
            raise InputError(f"{framing.name} holds no frames")
        widths = [len(string) for row in rows for string in row]
        width, vary = max(widths), len({*widths[:-1]}) > 1 or len(widths) == 1
        width += width % 2 if self.depth == 4 and length % 8 == 0 else 0
        size = width * self.depth
        digits = self._digits_of(chain(head, rest), width, vary)
        texts = iter(lambda: "".join(islice(digits, _LINES)), "")
        values = (_VALUES[np.frombuffer(text.encode(), np.uint8)][:, None] for text in texts)
        bits = (np.unpackbits(each, axis=1)[:, -self.depth :].ravel() for each in values)
        framing.notes.append("hex" if self.depth == 4 else "strings of bits")
        if self.depth == 1 or size == length:
            return bits
        for each in (size, size * len(rows[0])):
            if length < each < length + 8:
                return padded_frames(framing, bits, each)
        return packed_frames(framing, bits)
