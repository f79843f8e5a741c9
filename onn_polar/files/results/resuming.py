"""The rows of a `simulate` run on disk: kept as they come, and read back to resume it."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onn_polar import __version__
from onn_polar.errors import InputError
from onn_polar.evaluation.gaps import is_reference
from onn_polar.evaluation.tally import Row
from onn_polar.files.outputs import adopt, remove
from onn_polar.files.paths import PathLike
from onn_polar.files.results.rows import Results, read_results, write_rows
from onn_polar.link.simulated import level_key

log = logging.getLogger(__name__)

_SAVE_SECONDS = 30.0
# What decides the frames and the counts, with its value in files that do not say.
_FIXED = {"code": None, "channel": "awgn", "seed": None, "systematic": False}
_RESUMED = ("frames", "bler", "bler_low", "bler_high")


def _by_place(rows: Iterable[Row]) -> dict[tuple[int, str], Row]:
    return {(level_key(row["ebno_db"]), row["decoder"]): row for row in rows}


def _unlike(own: Any, other: Any) -> Any:
    """Of settings, only those that differ."""
    if not isinstance(own, dict) or not isinstance(other, dict):
        return own
    return {name: own.get(name) for name in own | other if own.get(name) != other.get(name)}


def _history(files: Iterable[Results], name: str, *latest: str) -> list[str]:
    """The values of a column to which each resumed run has added its own."""
    texts = [*(rows.about.get(name) or "" for rows in files), *latest]
    return list(dict.fromkeys(part for text in texts for part in text.split("; ") if part))


def _read(path: Path) -> Results:
    rows = read_results(path)
    if not all("stopped_by" in row and row.get("ebno_db") is not None for row in rows):
        raise InputError(
            f"{path} cannot be resumed: each row from simulate has an ebno_db and a stopped_by"
        )
    for row in rows:
        needed = ["bler"] if is_reference(row) else _RESUMED
        if lacking := [name for name in ("decoder", *needed) if row.get(name) is None]:
            raise InputError(
                f"a row of {path} at Eb/N0 = {row['ebno_db']:g} dB has no {lacking[0]}, "
                "so it cannot be resumed"
            )
    if len(_by_place(rows)) < len(rows):
        raise InputError(f"{path} has two rows for one decoder and level, so it cannot be resumed")
    return rows


def unfinished_path(output: PathLike) -> Path:
    return Path(f"{output}.unfinished.json").expanduser()


class SimulationFile:
    """The file `output` holds finished levels only. The one being counted is kept beside it.

    Both must be claimed before they are read, so that no other run adds to them unseen.
    """

    def __init__(self, output: PathLike | None, resume: bool) -> None:
        if resume and not output:
            raise InputError("`resume` needs `output`, the result file to go on with")
        self.output = Path(output).expanduser() if output else None
        self.beside = unfinished_path(output) if output else None
        paths = [path for path in (self.output, self.beside) if resume and path and path.exists()]
        if resume and not paths:
            log.info("There is no %s to resume yet, so it starts afresh.", output)
        self._found = {path: _read(path) for path in paths}
        self._rows = [row for rows in self._found.values() for row in rows]
        self._may_replace = False
        self._saved_at = time.monotonic()
        self.about: dict[str, Any] = {}

    @property
    def sources(self) -> dict[str, str]:
        """The earlier rows' labels, and the names by which `simulate` was given them."""
        return {row["decoder"]: row.get("source") or row["decoder"] for row in self._rows}

    def identity(self, label: str) -> str | None:
        """Of the decoder in the earlier rows with this label."""
        return next((row.get("identity") for row in self._rows if row["decoder"] == label), None)

    def relabel(self, old: str, new: str) -> None:
        for row in self._rows:
            if row["decoder"] == old:
                row |= {"decoder": new, "source": row.get("source") or old}

    def begin(self, about: Mapping[str, Any], identities: Mapping[str, str]) -> None:
        """Refuse earlier rows that are of other frames or other decoders than this run's."""
        for path, rows in self._found.items():
            for name, default in _FIXED.items():
                # In files that were joined, each row has its own.
                own = (row.get(name, rows.about.get(name, default)) for row in rows)
                saved = next((value for value in own if value != about[name]), about[name])
                if saved != about[name]:
                    raise InputError(
                        f"{path} was made with {name} {_unlike(saved, about[name])}, and cannot "
                        f"be resumed with {name} {_unlike(about[name], saved)}"
                    )
            for row in rows:
                if row.get("identity") not in (None, now := identities[row["decoder"]]):
                    raise InputError(
                        f"the curve {row['decoder']!r} in {path} is of the decoder "
                        f"{row['identity']}, not of {now}. Another decoder, other weights or "
                        "another list need another label or file."
                    )
            versions = _history([rows], "onn_polar_version")
            is_unpaired = versions != [__version__] and identities.keys() > self.sources.keys()
            if is_unpaired:
                log.warning(
                    "%s was begun by another release, whose seeds give other frames, so the added "
                    "decoders do not meet those of its counts. For that, write a new file.",
                    path,
                )
            if rows.about["format_version"] < about["format_version"]:
                log.warning(
                    "%s has Es/N0 per bit. Its points keep their noise, and are now given per "
                    "QPSK symbol: to go on with them, add 3.0103 to the old `esno_db`.",
                    path,
                )
            elif path == self.beside:
                adopt(path)
            else:
                # Counts that are made anew on other frames could not be had again.
                self._may_replace = rows.is_whole and __version__ in versions and not is_unpaired
        self.about = dict(about)
        for name in ("command", "onn_polar_version"):
            self.about[name] = "; ".join(_history(self._found.values(), name, about[name]))

    @property
    def earlier(self) -> list[Row]:
        """The furthest earlier row of each decoder and level."""
        return list(_by_place(sorted(self._rows, key=lambda row: row.get("frames") or 0)).values())

    def merged(self, finished: Sequence[Row]) -> list[Row]:
        """These rows, and those of the earlier finished ones that they do not replace."""
        new = _by_place(finished)
        old: list[Row] = self._found.get(self.output, []) if self.output else []
        kept = [row for place, row in _by_place(old).items() if place not in new]
        return sorted([*kept, *finished], key=lambda row: row["ebno_db"]) if kept else [*finished]

    def write(self, rows: Sequence[Row], finished: Sequence[Row], **extra: Any) -> None:
        """A resumed file is kept under a number only if it has something that would be lost."""
        if not self.output:
            return
        columns = set().union(*finished)
        if self._may_replace and set().union(*self._found[self.output]) <= columns:
            adopt(self.output)
        self._may_replace = False
        write_rows(self.output, rows, self.about, **extra)

    def note(self, finished: Sequence[Row], running: Sequence[Row], at_once: bool) -> None:
        """Keep the counts of unfinished levels, twice a minute or `at_once`."""
        if not self.beside or not (at_once or time.monotonic() > self._saved_at + _SAVE_SECONDS):
            return
        rows = _by_place([*self._found.get(self.beside, []), *running])
        for place in _by_place(finished):
            rows.pop(place, None)
        if rows:
            write_rows(self.beside, list(rows.values()), self.about)
        elif self.beside.exists():
            remove(self.beside)
        self._saved_at = time.monotonic()
