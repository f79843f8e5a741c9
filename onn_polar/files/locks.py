"""The hidden files beside an output: its lock, and its contents while they are being written.

The system frees a lock when its process dies, so hidden files under a free lock are leftovers.
"""

import errno
import glob
import secrets
import socket
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_LOCK = ".onn-polar.lock"
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)
_HOST = f"{zlib.crc32(socket.gethostname().encode()) % 2**16:04x}"


def partial_path(target: Path) -> Path:
    """Beside the target, since a rename is atomic only within one file system."""
    return target.with_name(f".{target.name}.{_HOST}{secrets.token_hex(2)}.partial")


def _partials(target: Path) -> list[Path]:
    return list(target.parent.glob(f".{glob.escape(target.name)}.????????.partial"))


@contextmanager
def locked(target: Path, seconds: float = 0) -> Iterator[None]:
    """Raises TimeoutError if somebody else still holds the lock after `seconds`."""
    path = target.with_name(f".{target.name}{_LOCK}")
    lock = FileLock(path)
    try:
        lock.acquire(seconds)
    except (NotImplementedError, OSError) as error:
        # Some clusters' file systems have no locks, and must still take outputs.
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
    try:
        for leftover in _partials(target) if lock.is_locked else []:
            leftover.unlink(missing_ok=True)
        yield
    finally:
        # Windows cannot delete an open file. There, `release` deletes it.
        with suppress(OSError):
            path.unlink()
        lock.release()


def clear_leftovers(folder: Path, in_use: Container[Path] = ()) -> None:
    """Delete the hidden files that killed commands have left in a folder."""
    for path in folder.glob(f".?*{_LOCK}"):
        target = path.with_name(path.name[1 : -len(_LOCK)])
        # A network file system may not show that another machine holds a lock.
        is_local = all(each.suffixes[-2].startswith(f".{_HOST}") for each in _partials(target))
        if is_local and target not in in_use:
            with suppress(OSError), locked(target):
                pass
