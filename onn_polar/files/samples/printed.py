"""Arrays in text that keeps their shapes and names: JSON, brackets, and Octave's own format."""

import json
import re
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.containers import Named, flatten, reading_as
from onn_polar.files.samples.dialect import Dialect

_OCTAVE = re.compile(r"^# name: (\S+) *\n# type: (.*?) *\n((?:#.*\n)*)([^#]*)", re.MULTILINE)
_JSON = re.compile(r"[\s\[]*\{")
_NESTED = re.compile(r"\s*\[\s*\[")
_OPENING = re.compile(
    r"\s*(?:[A-Za-z_][\w.]*\s*[=:]\s*)?(?:[\w.]+\(|-)?\[[\s\[]*(?:[\w.]+\([\[ ]*)?"
    r"(?:$|[#%]|[\"']?(?:[-+(.\d]|inf|n/?a|null|none|true|false))",
    re.IGNORECASE,
)
# `[1, 2]`, `[1; 2]` and R's `[1,] 2 3` are rows of a table.
_ONE_ROW = re.compile(r"\s*\[(?:[^\[\];(]*|(?: *[^\[\];(, ]+;)+ *[^\[\];(, ]+)\]")
_ROW = re.compile(r"(?![#%])(?:[^\W\d]\d+\W)?(?:(?![^\W\d]{2}).)*\d(?:(?![^\W\d]{2}).)*$")
_HEADING = re.compile(r"(?m)\A\s*\[[^\W\d][\w ]*\] *$")
_WRAPPER = re.compile(r"[\w.]*\(|\)|\w+=\S+")  # of `np.float32(1)` and `array(..., dtype=int8)`
_NAME = re.compile(r"\b([A-Za-z_][\w.]*)\s*[=:]\s*(?:[\w.]+\()?$")
_BEFORE = re.compile(r"(?:[-*]|(?<!array)(?<!tensor)(?<!matrix)(?<![\W\d])\()$")
_AFTER = re.compile(r"(?:(?:,[^)\n]*)?\))? *(?:['*/]|\.\D)")
_CONTINUED = re.compile(r"(?:\.\.\.|,)[ \t]*\n")
_SPACED = str.maketrans(",\"'", "   ")
_PLAIN = Dialect(None, False)


def is_printed(head: Sequence[str]) -> bool:
    """Whether these first lines open such an array before any row of a table."""
    has_list = False  # such as `snr = [1, 2]`, which may also be the title of a table
    for line in head:
        if line.startswith("# name: ") and _OCTAVE.search(
            "".join(each[:200] for each in head[:99])
        ):
            return True
        opens = _OPENING.match(line) and not _ONE_ROW.match(line)
        if (
            _JSON.match(line)
            or _NESTED.match(line)
            or (opens and not _ONE_ROW.match(line, line.find("[")))
        ):
            return True
        if not opens and _ROW.match(line[:200]):
            return False
        has_list |= bool(opens)
    return has_list


def _numbers(text: str) -> NDArray[Any]:
    if "j" in text:  # NumPy pads a real part with spaces
        text = re.sub(r" +(?=[-+][\d.]+(e[-+]?\d+)?j)", "", text)
    cells = text.translate(_SPACED).split()
    try:
        return np.array(cells, float)
    except ValueError:
        values = [_PLAIN.number(cell) for cell in cells]
    if "..." in cells:
        raise ValueError("it was printed with `...` in place of most values; save the array")
    if None in values:
        raise ValueError(f"{cells[values.index(None)][:40]!r} is not a number")
    return np.array(values)


def _joined(rows: list[NDArray[Any]]) -> NDArray[Any]:
    for place, row in enumerate(rows, 1):
        if row.shape != rows[0].shape:
            raise ValueError(f"row {place} has {row.size} values where row 1 has {rows[0].size}")
    return np.array(rows)


def _closed(parts: list[Any], is_matlab: bool) -> NDArray[Any]:
    """What one pair of brackets holds: pieces of text, with the arrays of inner pairs between."""
    text = " ".join(parts[::2])
    text = _WRAPPER.sub(" ", text) if "(" in text or ")" in text else text
    if len(parts) > 1:
        if _numbers(text.replace(";", " ")).size:
            raise ValueError("it has numbers between the brackets of its rows")
        return _joined(parts[1::2])
    # A line break ends a row in MATLAB, which its semicolons give away, and nowhere else.
    lines = re.split("[;\n]", _CONTINUED.sub(" ", text)) if is_matlab else [text]
    rows = [row for row in map(_numbers, lines) if row.size]
    return rows[0] if len(rows) == 1 else _joined(rows)


def _bracketed(text: str) -> dict[str, NDArray[Any]]:
    text = _HEADING.sub("", re.sub(r"(?:[#%]|//).*", "", text))
    is_matlab = ";" in text
    stack: list[list[Any]] = [[]]
    for piece in re.split(r"([\[\]])", text):
        if piece == "[":
            stack.append([])
        elif piece == "]" and len(stack) == 1:
            raise ValueError("a bracket is closed that was never opened")
        else:
            part = _closed(stack.pop(), is_matlab) if piece == "]" else piece
            stack[-1].append(part)
    if len(stack) > 1:
        raise ValueError("it is truncated: a bracket is never closed")
    outside, found = stack[0][::2], stack[0][1::2]
    if stray := re.search(r"(?m)^[^\w\n]*\d[-+\d.,;e \t]*$", "\n".join(outside)):
        raise ValueError(f"{stray[0].strip()[:40]!r} stands outside the brackets")
    for before, after in pairwise(outside):
        if _BEFORE.search(before[-200:]) or _AFTER.match(after):
            raise ValueError("it computes with its array, as by a transpose; save the result")
    names = [match[1] if (match := _NAME.search(each[-200:])) else "" for each in outside[:-1]]
    if len(found) > 1 and len(set(names)) == 1 and all(array.ndim == 1 for array in found):
        return {names[0]: _joined(found)}  # one frame after another, as a loop prints them
    are_distinct = len(set(names)) == len(names) and (all(names) or len(names) == 1)
    return dict(zip(names if are_distinct else map(str, count()), found, strict=False))


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_json(item) for key, item in value.items()}
    if not isinstance(value, list) or not value or isinstance(value[0], str):
        return None
    if isinstance(value[0], dict):
        return list(map(_from_json, value))
    if isinstance(value[0], list):
        return _joined([np.array(row, float) for row in value])
    return np.array(value, float)


def _from_octave(text: str) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for name, kind, fields, body in _OCTAVE.findall(text):
        if not kind.endswith("matrix") or re.search("sparse|diagonal|permutation|null", kind):
            continue
        values = _numbers(re.sub("[()]", " ", body))
        size = [int(each) for each in re.findall(r"# (?:rows|columns): (\d+)", fields)]
        axes = int(match[1]) if (match := re.search(r"# ndims: (\d+)", fields)) else 0
        size, values = size or values[:axes].astype(int).tolist(), values[axes:]
        values = values.view(complex) if "complex" in kind else values
        if values.size != np.prod(size):
            raise ValueError(f"it is truncated or damaged: {name} {size} has {values.size} values")
        key = name if name not in arrays else f"{name}.{len(arrays)}"
        arrays[key] = values.reshape(size, order="F" if axes else "C")
    return arrays


def printed_arrays(name: str, text: str) -> tuple[Named, str]:
    """The arrays of a text that `is_printed`, and the name of its notation.

    >>> arrays, notation = printed_arrays("a file", "y = [1 -2; 3 4];")
    >>> arrays["y"].load().tolist(), notation
    ([[1.0, -2.0], [3.0, 4.0]], 'bracketed text')
    """
    kind = "Octave text" if _OCTAVE.search(text) else "bracketed text"
    kind = "JSON" if _JSON.match(text) else kind
    with reading_as(name, kind):
        if kind == "JSON":
            found = _from_json(json.loads(text))
        else:
            found = _from_octave(text) if kind == "Octave text" else _bracketed(text)
    if not (arrays := dict(flatten(found))):
        raise InputError(f"{name} holds no array of numbers")
    return arrays, kind
