"""Writing outputs whole or not at all."""

import logging
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from onn_polar.errors import InputError
from onn_polar.files.paths import PathLike

log = logging.getLogger(__name__)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace another file."""
    taken = [(Path(path).expanduser(), "an input") for path in inputs if path not in (None, "-")]
    for given in filter(None, outputs):
        path = Path(given).expanduser()
        for other, role in taken:
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise InputError(f"the output {given} is also {role}; choose another name")
        taken.append((path, "another output"))
        if given == "-":
            continue
        if path.exists() and not path.is_file():
            raise InputError(f"the output {given} exists and is not a regular file")
        # The mode matters even to root, whom `os.access` lets write anything.
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise InputError(f"the output {given} is write-protected; choose another name")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {given}: {folder} is not a writable folder")


def keep_earlier(path: PathLike) -> None:
    """Copy an existing results.csv to results.1.csv, or the next number that is free."""
    earlier = Path(path).expanduser()
    if earlier.is_file():
        names = (earlier.with_stem(f"{earlier.stem}.{number}") for number in count(1))
        backup = next(name for name in names if not os.path.lexists(name))
        with replacing(backup) as stream:
            stream.write(earlier.read_bytes())
        log.info("The earlier %s is kept as %s", path, backup)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block succeeds and the data is on disk."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, since a rename is atomic only within one file system.
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode(errors="replace"))
