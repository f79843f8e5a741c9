"""Reading a pipe as its bytes come."""

import select
import time
from pathlib import Path
from typing import IO, Any

_PATIENCE_SECONDS = 0.2


def is_pipe(source: object) -> bool:
    """Whether it names standard input or a named pipe."""
    return isinstance(source, str | Path) and (source == "-" or Path(source).is_fifo())


def _has_more(stream: IO[bytes], seconds: float) -> bool:
    try:
        return bool(select.select([stream], [], [], max(seconds, 0))[0]) and seconds > 0
    except (OSError, ValueError):  # Windows cannot ask a pipe, and bytes in memory need not be
        return True


def read_promptly(stream: Any, size: int) -> bytes:
    """`size` bytes, or those that have come a moment after the first. None are left at the end."""
    parts = [stream.read1(size)]
    deadline, size = time.monotonic() + _PATIENCE_SECONDS, size - len(parts[0])
    while parts[-1] and size and _has_more(stream, deadline - time.monotonic()):
        parts.append(stream.read1(size))
        size -= len(parts[-1])
    return b"".join(parts)
