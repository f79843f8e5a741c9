"""From bytes to text."""

import io
from pathlib import Path
from typing import IO, Any

import chardet

from onn_polar.errors import InputError


def as_text(stream: Any, judged: int = 2**16, errors: str = "replace") -> IO[str]:
    """A stream in the encoding that its first `judged` bytes appear to have.

    By default a letter of a title may be lost, since only a table's numbers matter.
    """
    buffered = io.BufferedReader(stream, judged)
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(buffered.peek(), encoding_era=era, max_bytes=judged)["encoding"]
    # Plain letters say nothing of the bytes that follow them.
    return io.TextIOWrapper(buffered, "utf-8" if found in (None, "ascii") else found, errors)


def read_text(path: Path) -> str:
    """A whole file whose words matter."""
    data = path.read_bytes()
    try:
        return as_text(io.BytesIO(data), len(data) + 1, "strict").read()
    except UnicodeError:
        raise InputError(f"{path} is not text in any known encoding; save it as UTF-8") from None
