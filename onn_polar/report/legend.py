"""Which rows make one curve, and the short name that it goes by."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from onn_polar.coding.saved import EXTRAS
from onn_polar.evaluation.tally import Row

log = logging.getLogger(__name__)

_PATH = re.compile(r"(?P<path>.*)\.ckpt(?P<mode>@\w+)?", re.DOTALL)
_COMMON_PARTS = re.compile(r"last|runs|checkpoints|version_\d+|[/.~]+")
# Rows of one name that differ in one of these are of different curves.
_APART = (
    "n",
    "k",
    "info_set",
    "bit_reversed",
    "channel",
    "recording",
    "systematic",
    "identity",
    "checkpoint",
)


def short_names(names: Sequence[str]) -> list[str]:
    """Checkpoints by the last telling part of their paths, and more of them where those clash.

    >>> short_names(["sc", "runs/a/version_0/last.ckpt@list2", "runs/a/version_0/last.ckpt"])
    ['sc', 'a@list2', 'a']
    >>> short_names(["runs/a/version_0/last.ckpt", "runs/a/version_1/last.ckpt"])
    ['a/version_0', 'a/version_1']
    """

    def choices(name: str) -> list[str]:
        if not (match := _PATH.fullmatch(name)):
            return [name]
        parts = PurePath(match["path"].replace("\\", "/")).parts or ("",)
        telling = [i for i, part in enumerate(parts) if not _COMMON_PARTS.fullmatch(part)]
        last = max(telling, default=len(parts) - 1)
        longer = [parts[first : max(len(parts) - 1, last + 1)] for first in range(last, -1, -1)]
        return [
            *("/".join(p) + (match["mode"] or "") for p in [parts[last : last + 1], *longer]),
            name,
        ]

    left = {name: choices(name) for name in names}
    while clashing := [
        own
        for own in left.values()
        if len(own) > 1 and sum(o[0] == own[0] for o in left.values()) > 1
    ]:
        for own in clashing:
            own.pop(0)
    return [left[name][0] for name in names]


def _width(row: Row) -> float:
    """Of the BLER's interval. That of no errors reaches down to 0."""
    return float((row.get("bler_high") or 0) - (row.get("bler_low") or 0))


def _one_per_level(name: str, rows: list[Row], column: str) -> list[Row]:
    """Rows at one level may share their frames, so they are not pooled: the surest is taken."""
    levels: dict[float, list[Row]] = {}
    for row in rows:
        levels.setdefault(round(row[column], 6), []).append(row)
    drawn: list[Row] = []
    for level, same in sorted(levels.items()):
        if max(r.get("bler_low") or 0 for r in same) > min(r.get("bler_high") or 1 for r in same):
            log.warning("rows of %s at %g dB disagree, so each of them is drawn", name, level)
            drawn += same
        else:
            drawn.append(min(same, key=_width))
    return drawn


def _apart(rows: list[Row]) -> dict[str, list[Row]]:
    """The curves of one name, by what to add to it."""
    differing = [c for c in _APART if len({str(r[c]) for r in rows if r.get(c) is not None}) > 1]
    # That one of these is missing says something too: the code has none.
    differing += [c for c in EXTRAS if len({r.get(c) for r in rows if "info_set" in r}) > 1]
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(str(row.get(column)) for column in differing), []).append(row)

    paths = list(dict.fromkeys(row.get("checkpoint") or "" for row in rows))
    checkpoints = dict(zip(paths, short_names(paths), strict=True))

    def tag(row: Row) -> str:
        code = f" ({row['n']},{row['k']})" if {"n", "k"} & {*differing} and "n" in row else ""
        shown = {
            "nr": f" 5G {str(row.get('nr')).upper()}",
            "crc": f" {row.get('crc')}",
            "convolution": f" PAC {row.get('convolution')}",
            "stages": f" in {row.get('stages')} stages",
            "scrambled": " scrambled",
            "modulation": f" {row.get('modulation')}",
            "systematic": " systematic",
            "channel": f" on {row.get('channel')}",
            "checkpoint": f" of {checkpoints[row.get('checkpoint') or '']}",
        }
        return code + "".join(text for c, text in shown.items() if c in differing and row.get(c))

    tags = [tag(group[0]) for group in groups.values()]
    counts = Counter(tags)
    return {
        f"{text} [{number}]" if counts[text] > 1 else text: group
        for number, (text, group) in enumerate(zip(tags, groups.values(), strict=True), 1)
    }


def named_curves(rows: Sequence[Row], axis: str) -> dict[str, list[Row]]:
    """Each curve's rows, by its short name, in order of the level on `axis`."""
    by_name: dict[str, list[Row]] = {}
    for row in rows:
        by_name.setdefault(str(row["decoder"]), []).append(row)
    return {
        name + tag: _one_per_level(name + tag, group, f"{axis}_db")
        for name, own in zip(short_names(list(by_name)), by_name.values(), strict=True)
        for tag, group in _apart(own).items()
    }
