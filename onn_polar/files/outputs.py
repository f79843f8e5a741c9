"""The one rule for outputs: a file appears whole, and the one that was there gets a number.

Every write goes through `replacing`, which is safe by itself. `together` makes several files
appear at once, and `claiming` reserves files for work that takes long or rewrites them.
"""

import filecmp
import io
import logging
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from onn_polar.errors import InputError
from onn_polar.files.locks import clear_leftovers, locked, partial_path
from onn_polar.files.paths import PathLike
from onn_polar.notices import is_first_rank

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 0.3  # for a lock that is held only to clear leftovers or to take a number
_MOST_NAMED = 5  # kept files that get a line each


class _Change(NamedTuple):
    name: PathLike  # as the user gave it
    target: Path
    partial: Path | None  # None removes the target


class _Work(threading.local):
    def __init__(self) -> None:
        # For each claimed file, the `_version` that is this work's own and so needs no keeping.
        self.claims: dict[Path, object] = {}
        self.group: tuple[ExitStack, list[_Change]] | None = None


_work = _Work()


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


def _target(path: PathLike) -> Path:
    """A symbolic link stays, and the file that it names is the output."""
    return Path(path).expanduser().resolve()


def _version(target: Path) -> object:
    """What tells one file under this name from the next. It is None where nothing could be lost."""
    if not target.exists() or not (status := target.stat()).st_size:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _blaming(name: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(name)) from error


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _claim(name: PathLike, held: ExitStack) -> Path:
    if (target := _target(name)) in _work.claims:
        return target
    check_outputs([name], [])
    for folder in reversed(target.parents):
        if not folder.exists():
            held.callback(_remove_if_empty, folder)
    with _blaming(name):
        target.parent.mkdir(parents=True, exist_ok=True)
        clear_leftovers(target.parent, _work.claims)
        try:
            held.enter_context(locked(target, _PATIENCE_SECONDS))
        except TimeoutError:
            raise InputError(
                f"another command is writing {name}. Wait for it to end, or choose another name."
            ) from None
    _work.claims[target] = None
    held.callback(_work.claims.pop, target)
    return target


@contextmanager
def claiming(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> Iterator[None]:
    """Check these outputs, and refuse them to other commands until the block ends.

    Within it a file may be rewritten, and only what somebody else wrote is kept under a number.
    Of a job's ranks, the first holds the claim.
    """
    check_outputs(outputs := list(outputs), inputs)
    with ExitStack() as held:
        for name in outputs:
            if name and name != "-" and is_first_rank():
                _claim(name, _work.group[0] if _work.group else held)
        yield


def adopt(path: PathLike) -> None:
    """Treat a claimed file as this work's own, because all that it holds will be written again."""
    if (target := _target(path)) in _work.claims:
        _work.claims[target] = _version(target)


@contextmanager
def _numbered(changes: list[_Change]) -> Iterator[list[Path]]:
    """Names with the first number that is free for all of these files, locked to keep it so."""
    for number in count(1):
        names = [target.with_stem(f"{target.stem}.{number}") for _, target, _ in changes]
        if any(os.path.lexists(name) or name in _work.claims for name in names):
            continue
        with ExitStack() as held:
            try:
                for name in names:
                    held.enter_context(locked(name))
            except TimeoutError:
                continue
            if not any(map(os.path.lexists, names)):
                yield names
                return


def _publish(changes: list[_Change]) -> None:
    """Renames need no space and copy nothing. All earlier files leave before a new one comes."""
    earlier = [c for c in changes if _version(c.target) not in (None, _work.claims[c.target])]
    if all(c.partial and filecmp.cmp(c.partial, c.target, shallow=False) for c in earlier):
        earlier = []
    with _numbered(earlier) as backups, ExitStack() as undo:
        for (name, target, _), backup in zip(earlier, backups, strict=True):
            undo.callback(_move_back, backup, target)
            with _blaming(name):
                target.rename(backup)
        for name, target, partial in changes:
            if not target.exists():
                undo.callback(target.unlink, missing_ok=True)
            with _blaming(name):
                if partial:
                    partial.replace(target)
                else:
                    target.unlink(missing_ok=True)
            adopt(target)
        undo.pop_all()
    _announce([change.name for change in earlier], backups)


def _announce(names: list[PathLike], backups: list[Path]) -> None:
    many = len(names) > _MOST_NAMED
    others = f", and {len(names) - 1} other files under the same number" if many else ""
    for name, backup in islice(zip(names, backups, strict=True), 1 if many else None):
        beside = Path(name).with_name(backup.name)
        kept = beside if beside.exists() else backup
        log.info("The earlier %s is kept as %s%s", name, kept, others)


def _move_back(backup: Path, target: Path) -> None:
    if backup.exists():
        backup.replace(target)


@contextmanager
def _grouped() -> Iterator[tuple[ExitStack, list[_Change]]]:
    if _work.group:
        yield _work.group
        return
    changes: list[_Change] = []
    with ExitStack() as held:
        held.callback(setattr, _work, "group", None)
        _work.group = held, changes
        yield _work.group
        _publish(list({change.target: change for change in changes}.values()))


@contextmanager
def together() -> Iterator[None]:
    """The files that the block writes appear when it ends, or not at all if it fails."""
    with _grouped():
        yield


class _File(io.FileIO):
    """The system does not say which file a write failed on, and several may be open."""

    output: PathLike

    def write(self, data: Any) -> int:
        with _blaming(self.output):
            return super().write(data)


@contextmanager
def replacing(path: PathLike, own: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block succeeds and the data is on disk.

    Files that are open at the same time appear `together`. With `own`, the file that is there
    is an earlier state of the same work, and is not kept.
    """
    with _grouped() as (held, changes):
        target = _claim(path, held)
        if own:
            adopt(target)
        partial = partial_path(target)
        held.callback(_discard, partial)
        with _blaming(path):
            file = _File(partial, "x+")
        # Closing the file alone drops the buffer, which could only fail again after a failure.
        with file:
            file.output = path
            with suppress(OSError):
                shutil.copymode(target, partial)
            stream = io.BufferedRandom(file)
            yield stream
            with _blaming(path):
                stream.flush()
                os.fsync(file.fileno())
        changes.append(_Change(path, target, partial))


def _discard(partial: Path) -> None:
    with suppress(OSError):
        partial.unlink()


def remove(path: PathLike) -> None:
    """Free a name. A file that is not this work's own is kept under a number."""
    with _grouped() as (held, changes):
        changes.append(_Change(path, _claim(path, held), None))


def write_text(path: PathLike, text: str, own: bool = False) -> None:
    with replacing(path, own) as stream:
        stream.write(text.encode(errors="replace"))
