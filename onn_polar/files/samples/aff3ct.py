"""AFF3CT's files of frames. Each opens with the number of frames and their length.

Its error tracker dumps the messages as .src and the codewords as .enc, both in text, and as a
binary .chn the noise that it added to those codewords. The .enc also gives K after the length.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.containers import reading_as
from onn_polar.files.samples.formats import aff3ct_header
from onn_polar.files.samples.raw import raw_values
from onn_polar.files.samples.shapes import PIECE, Blocks, regroup
from onn_polar.files.samples.table import read_head
from onn_polar.files.text import as_text


def _opening(head: list[str]) -> list[list[str]]:
    return list(islice(filter(None, (line.split() for line in head)), 4))


def has_text_header(head: list[str], length: int) -> bool:
    """Whether two whole numbers stand alone ahead of the values."""
    rows = _opening([line[:200] for line in head])
    lines = 1 if rows and len(rows[0]) > 1 else 2
    sizes, rest = list(chain(*rows[:lines])), rows[lines:]
    if len(sizes) != 2 or not rest or not re.fullmatch(r"[1-9]\d* [1-9]\d*", " ".join(sizes)):
        return False
    return len(rest[-1]) > len(rows[0]) or int(sizes[1]) == length > 2


def _check_length(name: str, declared: int, length: int, hint: str = "") -> None:
    if declared != length:
        raise InputError(f"{name} declares frames of {declared} values, not {length}{hint}")


def text_frames(name: str, head: list[str], text: IO[str], length: int) -> Blocks:
    """The values after a header that `has_text_header` has found."""
    widths, words = [len(row) for row in _opening(head)], "".join(head).split()
    frames, declared = map(int, words[:2])
    has_k = widths == [1, 1, 1, declared] and declared > 1
    _check_length(name, declared, length, ". The messages are in the .src file" if has_k else "")
    left = frames * length
    rest = ("".join(lines).split() for lines in iter(lambda: text.readlines(PIECE), []))
    for part in chain([words[3 if has_k else 2 :]], rest):
        with reading_as(name, "AFF3CT's text"):
            values = np.array(part, float)
        left -= len(values)
        yield values
    if left:
        state = "is truncated" if left > 0 else "is too long"
        raise InputError(f"{name} {state}: its header is off by {abs(left):,} values")


def binary_frames(name: str, path: Path, length: int, bits: bool) -> Blocks:
    """Blocks [frames, length]."""
    frames, declared, kind = aff3ct_header(path)
    # Samples are floats, so a dump that integers would fill has been cut in two.
    if kind is None or (kind.startswith("int") and not bits):
        raise InputError(
            f"{name} is truncated, or is not AFF3CT's: its size does not fit the {frames:,} "
            f"frames of {declared:,} values that it declares"
        )
    _check_length(name, declared, length)
    with path.open("rb") as stream:
        stream.seek(8)
        values = raw_values(name, stream, "int32" if bits and kind == "float32" else kind)
        yield from _in_frames(values, length)


def _in_frames(values: Iterator[NDArray[Any]], length: int) -> Blocks:
    return (block.reshape(-1, length) for block in regroup(values, PIECE // length * length))


def _holds_a_signal(values: NDArray[Any]) -> bool:
    """Whether +-1 in Gaussian noise is twenty times as likely as Gaussian noise alone."""
    y = np.abs(values.astype(float))
    alone, beside = np.mean(y**2), max(np.mean(y**2) - 1, np.mean((y - 1) ** 2), 1e-9)
    gain = np.logaddexp(0, -2 * y / beside) - (y - 1) ** 2 / (2 * beside) + 0.5 - np.log(2)
    return bool(alone > 0 and gain.sum() + y.size / 2 * np.log(alone / beside) > 3)


def with_codewords(path: Path, noise: Blocks, notes: list[str]) -> Blocks:
    """What was received over BPSK, from a .chn dump and the .enc beside it.

    A file that people write for AFF3CT's user channel has the same form, and holds the samples.
    """
    first, sent = next(noise), path.with_name(re.sub(r"(?i)\.chn.*", ".enc", path.name))
    if not sent.is_file():
        if not _holds_a_signal(first):
            raise InputError(
                f"{path} holds only the noise, if AFF3CT dumped it, and needs the codewords in "
                f"{sent} beside it. If it holds samples, name its format as aff3ct."
            )
        yield from chain([first], noise)
        return
    notes.append(f"as noise on the codewords of {sent.name}")
    length = first.shape[1]
    with as_text(sent.open("rb")) as text:
        if not has_text_header(head := read_head(str(sent), text, ""), length):
            raise InputError(f"{sent} is not AFF3CT's dump of the codewords")
        words = _in_frames(text_frames(str(sent), head, text, length), length)
        for block in chain([first], noise, [first[:0]]):
            if len(bits := next(words, first[:0])) != len(block):
                raise InputError(f"{path} and {sent} differ in their number of frames")
            yield block + (1 - 2 * bits)
