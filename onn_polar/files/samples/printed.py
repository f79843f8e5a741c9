"""Arrays in text that keeps their shapes and names: JSON, brackets, and Octave's own format."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.containers import Named, flatten, reading_as
from onn_polar.files.samples.dialect import Dialect, uncommented, with_complex_joined

_OCTAVE = re.compile(r"^# name: (\S+) *\n# type: (.*?) *\n((?:#.*\n)*)([^#]*)", re.MULTILINE)
_JSON = re.compile(r"[\s\[]*\{")
# Brackets that have a name, or hold more than the one row of a table that `[1, 2]` is.
_OPENING = re.compile(
    r"\s*(?:(?:[A-Za-z_][\w.]*\s*[=:]\s*(?:[\w.]+\(|-)?|[\w.]+\()\[(?! *[^\W\d]+\])"
    r"|\[(?:[^\]]*(?:\[|\w\(|$)|[^\];]*\d[ ,]+[-+.\d][^\]]*;))"
)
_WRAPPER = re.compile(r"[\w.]*\(|\)|\w+=[^\s\])]+")  # of `np.float32(1)`, `array(..., dtype=int8)`
_NAME = re.compile(r"\b([A-Za-z_][\w.]*)\s*[=:]\s*(?:[\w.]+\()?$")
_BEFORE = re.compile(r"(?:[-*]|(?<!array)(?<!tensor)(?<!matrix)(?<![\W\d])\()$")
_AFTER = re.compile(r"(?:(?:,[^)\n]*)?\))? *(?:['*/]|\.\D)")
_INNERMOST = re.compile(r"\[([^\[\]]*)\]")


def is_printed(head: Sequence[str]) -> bool:
    """Whether these first lines hold such arrays, unless only as titles above a table's rows."""
    lines = [line for line in map(uncommented, head) if line.strip()]
    if _OCTAVE.search("".join(line[:200] for line in head[:99])) or _JSON.match("".join(lines[:3])):
        return True
    opening = [line for line in lines if _OPENING.match(line)]
    are_titles = all(line.count("[") == line.count("]") == 1 for line in opening)
    return bool(opening) and not (are_titles and re.fullmatch(r"[^\]=]*\d[^\]=]*", lines[-1]))


def _numbers(text: str) -> NDArray[Any]:
    cells = re.sub("[,\"']", " ", with_complex_joined(text)).split()
    with suppress(ValueError):
        return np.array(cells, float)
    if "..." in cells:
        raise ValueError("it was printed with `...` in place of most values; save the array")
    if None in (values := list(map(Dialect(" ").number, cells))):
        raise ValueError(f"{cells[values.index(None)][:40]!r} is not a number")
    return np.array(values)


def _joined(rows: list[NDArray[Any]]) -> NDArray[Any]:
    for place, row in enumerate(rows, 1):
        if row.shape != rows[0].shape:
            raise ValueError(f"row {place} has {row.size} values where row 1 has {rows[0].size}")
    return np.array(rows)


def _array(text: str, is_matlab: bool) -> NDArray[Any]:
    """What a pair of brackets holds. With a 0 for each row, that is JSON which gives the shape."""
    text = _WRAPPER.sub(" ", text) if "(" in text else text
    if is_matlab and text.count("[") == 1:  # where a line break ends a row too
        lines = re.split("[;\n]", re.sub(r"(?:\.\.\.|,)[ \t]*\n", " ", text[1:-1]))
        return _joined([row for row in map(_numbers, lines) if row.size]).squeeze()
    outline = _INNERMOST.sub("|", text)
    if _numbers(re.sub(r"[][|;]", " ", outline)).size:
        raise ValueError("it has numbers between the brackets of its rows")
    outline = re.sub(r"(?<=[]0])(?=[\[0])", ",", re.sub(r"[^][|]", "", outline).replace("|", "0"))
    rows = _joined(list(map(_numbers, _INNERMOST.findall(text))))
    return rows.reshape(*np.shape(json.loads(outline)), -1)


def _bracketed(text: str) -> dict[str, NDArray[Any]]:
    text = re.sub(r"(?:[#%]|//).*|\A\s*\[[^\W\d]\w*\]", "", text)  # comments, and a heading
    depth, edges = 0, [0]  # of the outermost pairs of brackets
    for mark in re.finditer(r"[][]", text):
        if (depth := depth + (1 if mark[0] == "[" else -1)) == (mark[0] == "["):
            edges.append(mark.start() if depth else mark.end())
    if depth:
        raise ValueError("it is truncated: its brackets do not match")
    parts = [text[start:end] for start, end in pairwise([*edges, len(text)])]
    outside, found = parts[::2], [_array(part, ";" in text) for part in parts[1::2]]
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
