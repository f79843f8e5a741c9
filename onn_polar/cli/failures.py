"""Failures of the machine, which no traceback helps with: memory, disks and other ranks."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onn_polar.errors import LostRank, MachineError

_NO_MEMORY = re.compile(r"can't allocate memory|out of memory|bad_alloc", re.IGNORECASE)
_LOST_RANK = re.compile(r"gloo|NCCL|Connection (closed|reset)|Broken pipe|waiting for clients")
_SMALLER = "Try a smaller width, batch, list or file, or a machine with more."


def _cause(error: BaseException) -> str | None:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return f"out of memory. {_SMALLER}"
    if isinstance(error, RuntimeError) and _LOST_RANK.search(str(error)):
        return str(LostRank())
    return None


@contextmanager
def machine_failures() -> Iterator[None]:
    """Raise them as `MachineError`."""

    def in_thread(failure: Any) -> None:
        # TensorBoard's writer passes its error on to the main thread, and also dies of it.
        if not isinstance(failure.exc_value, OSError):
            report(failure)

    report, threading.excepthook = threading.excepthook, in_thread
    try:
        yield
    except (OSError, MemoryError, RuntimeError) as error:
        if cause := _cause(error):
            raise MachineError(cause) from error
        raise
    finally:
        threading.excepthook = report
