"""Opening inputs with clear errors, and writing outputs whole or not at all."""

import io
import json
import logging
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, TypeAlias

import chardet

from onn_polar.errors import InputError

log = logging.getLogger(__name__)

PathLike: TypeAlias = str | os.PathLike[str]


def existing_file(what: str, path: PathLike) -> Path:
    """A local path that exists and is no folder."""
    if "://" in str(path):
        raise InputError(f"the {what} must be a local file, not {path}; download it first")
    found = Path(path).expanduser()
    if found.is_dir():
        raise InputError(f"the {what} {path} is a folder, not a file")
    if not found.exists():
        raise InputError(f"the {what} {path} does not exist")
    return found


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


def check_suffix(path: PathLike, suffixes: Sequence[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"the name of {path} must end in one of {', '.join(suffixes)}")
    return suffix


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
