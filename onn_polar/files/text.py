"""From bytes to text."""

import io
import json
from pathlib import Path
from typing import IO

import chardet

from onn_polar.errors import InputError


def as_text(stream: io.BufferedReader) -> IO[str]:
    """A stream of numbers as text. Only they matter, so an 8-bit title may lose its accents."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    return io.TextIOWrapper(stream, encoding, errors="replace")


def read_text(path: Path) -> str:
    """A whole file whose words matter, in the encoding that it appears to have."""
    data = path.read_bytes()
    try:
        text = data.decode(chardet.detect(data)["encoding"] or "")
    except (LookupError, UnicodeDecodeError):
        raise InputError(f"{path} is not text in any known encoding; save it as UTF-8") from None
    return io.StringIO(text, newline=None).read()
