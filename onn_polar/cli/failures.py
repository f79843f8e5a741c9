"""Failures of the machine, which no traceback helps with: memory, disks and other ranks."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onn_polar.errors import MachineError
from onn_polar.parallel.failures import is_from_network, network_failure

# Torch's words on POSIX, on Windows and on a GPU, and C++'s with GCC and with MSVC.
_NO_MEMORY = re.compile(
    r"can't allocate memory|not enough memory|out of memory|bad[_ ]alloc", re.IGNORECASE
)
_SMALLER = "Try a smaller width, batch, list or file, or a machine with more."


def _cause(error: BaseException) -> str | None:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return f"out of memory. {_SMALLER}"
    if isinstance(error, RuntimeError) and is_from_network(error):
        return str(network_failure(error))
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
