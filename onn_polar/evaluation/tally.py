"""Error counts, kept as integers and divided last."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.packed import differences
from onn_polar.coding.systematic import check_systematic, systematic_data
from onn_polar.decoders.base import Decoder, Trial
from onn_polar.errors import InputError
from onn_polar.evaluation.bunching import Bunching, bunching
from onn_polar.evaluation.intervals import bit_error_interval, clopper_pearson

Row: TypeAlias = dict[str, Any]  # one line of a table, by column name

# A decoder's counts start with these, and end with the errors of each message bit.
TOTALS = (
    "frames",
    "block_errors",
    "bit_errors",
    "bit_squares",
    "codeword_bit_errors",
    "codeword_bit_squares",
)
UNDETECTED = "undetected_errors"


def as_rows(name: str, given: Any) -> list[Row]:
    rows = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(row, Mapping) and "decoder" in row for row in rows):
        raise InputError(
            f"{name} takes rows that name their decoder, from simulate or read_results(path)"
        )
    return rows


def block_rates(frames: int, errors: int, bunching: float = 1.0) -> Row:
    """The block error rate with its two-sided 95% interval. `bunching` is a design effect."""
    low, high = clopper_pearson(errors / bunching, frames / bunching)
    rates = {"bler": errors / frames, "bler_low": low, "bler_high": high}
    return {"frames": frames, "block_errors": errors, **rates}


def _totals(frames: int, wrong: NDArray[np.int64]) -> list[int]:
    """`TOTALS`, from the wrong message and code bits [2, wrong frames]."""
    message, codeword = wrong
    sums = message.sum(), message @ message, codeword.sum(), codeword @ codeword
    return [frames, len(message), *map(int, sums)]


class Tally:
    """The errors of named decoders of one code. Tallies of separate frames add up with `+`.

    With `systematic`, bit errors are those of the data that the codewords carry. A block error
    is undetected if its word passed the CRC.

    `first` says that the frames are consecutive ones of a recording, from that number on. The
    places of their errors are then kept, and the intervals allow for errors that come in bunches.

    >>> import torch
    >>> from onn_polar import PolarCode
    >>> tally = Tally(PolarCode(4, info_set=[1, 3]))
    >>> tally.add("mine", torch.tensor([[0, 0], [1, 0]]), torch.tensor([[0, 0], [0, 1]]))
    >>> twice = tally + tally
    >>> [twice.rates("mine")[name] for name in ("frames", "block_errors", "bit_errors")]
    [4, 2, 4]
    """

    def __init__(self, code: Code, systematic: bool = False, first: int | None = None) -> None:
        check_systematic(code, systematic)
        self.code, self.systematic, self._first = code, systematic, first
        # For each wrong frame: its number, its wrong message and code bits, and whether it passed.
        self._failures: dict[str, list[NDArray[np.int64]]] = {}
        self._counts: dict[str, NDArray[np.int64]] = {}
        self._undetected: dict[str, int | None] = {}  # None unless all frames had a verdict

    @property
    def names(self) -> list[str]:
        """The decoders that have met at least one frame."""
        return [name for name, counts in self._counts.items() if counts[0]]

    def _include(self, name: str, counts: NDArray[np.int64], undetected: int | None) -> None:
        self._counts[name] = self._counts.get(name, 0) + counts
        before = self._undetected.get(name, 0)
        self._undetected[name] = (
            None if before is None or undetected is None else before + undetected
        )

    def frames(self, name: str) -> int:
        return int(self._counts[name][0]) if name in self._counts else 0

    def restore(self, name: str, totals: Mapping[str, int]) -> None:
        """Go on from a row that holds `totals`. The errors of each bit start again at 0."""
        counts = np.array([totals[each] for each in TOTALS] + [0] * self.code.k)
        self._include(name, counts, totals.get(UNDETECTED))

    def add(self, name: str, sent: Tensor, decoded: Tensor, passed: Tensor | None = None) -> None:
        """Count one decoder's messages [frames, k] against those sent."""
        wrong, per_bit = differences(self.code.blocks, sent, decoded)
        failed = np.flatnonzero(wrong[0] > 0)
        wrong = wrong.take(failed, axis=1)
        if self.systematic:
            data = systematic_data(self.code, sent[failed] ^ decoded[failed]).cpu().numpy()
            wrong[0], per_bit = data.sum(axis=1), data.sum(axis=0)
        undetected = np.zeros(len(failed)) if passed is None else passed.cpu().numpy()[failed]
        if self._first is not None:
            places = self._first + self.frames(name) + failed
            failures = np.column_stack([places, *wrong, undetected]).astype(np.int64)
            self._failures.setdefault(name, []).append(failures)
        counts = np.concatenate([_totals(len(sent), wrong), per_bit], dtype=np.int64)
        self._include(name, counts, None if passed is None else int(undetected.sum()))

    def part(self, rows: range) -> "Tally":
        """Of some of a recording's frames, numbered anew. The errors of each bit read 0."""
        part = Tally(self.code, self.systematic, first=0)
        for name, pieces in self._failures.items():
            failures = np.concatenate(pieces)
            failures[:, 0] -= rows.start
            failures = failures[(failures[:, 0] >= 0) & (failures[:, 0] < len(rows))]
            counts = np.array(_totals(len(rows), failures[:, 1:3].T) + [0] * self.code.k)
            undetected = self._undetected[name] and int(failures[:, 3].sum())
            part._failures[name] = [failures]
            part._include(name, counts, undetected)
        return part

    def bunching(self, name: str) -> Bunching:
        places = np.concatenate([np.empty((0, 4), int), *self._failures.get(name, [])])[:, 0]
        return bunching(places, self.frames(name))

    def decode(self, name: str, decoder: Decoder, frames: Trial) -> Tensor:
        """Give a decoder these frames, count its errors, and return its messages."""
        bits, passed = decoder.trial(frames)
        self.add(name, frames.sent, bits, passed)
        return bits.to(frames.sent.device)

    def __add__(self, other: "Tally") -> "Tally":
        if (self.code, self.systematic) != (other.code, other.systematic):
            raise InputError("tallies of different codes, or ways of counting bits, do not add up")
        total = Tally(self.code, self.systematic)
        for part in (self, other):
            for name, counts in part._counts.items():
                total._include(name, counts, part._undetected[name])
            for name, pieces in part._failures.items():
                total._failures.setdefault(name, []).extend(pieces)
        return total

    def errors_per_bit(self, name: str) -> list[int]:
        return list(map(int, self._counts[name][len(TOTALS) :]))

    def totals(self, name: str) -> dict[str, int]:
        return dict(zip(TOTALS, map(int, self._counts[name]), strict=False))

    def rates(self, name: str) -> Row:
        """Counts, rates and two-sided 95% intervals."""
        totals = self.totals(name)
        frames, effect = totals["frames"], self.bunching(name).design_effect
        row = block_rates(frames, totals["block_errors"], effect)
        for prefix, bits in (("", self.code.k), ("codeword_", self.code.n)):
            errors = totals[f"{prefix}bit_errors"]
            squares = totals[f"{prefix}bit_squares"]
            low, high = bit_error_interval(errors / effect, squares / effect, frames / effect, bits)
            row[f"{prefix}bit_errors"] = errors
            row[f"{prefix}ber"] = errors / (frames * bits)
            row[f"{prefix}ber_low"], row[f"{prefix}ber_high"] = low, min(high, row["bler_high"])
        if name in self._failures:
            row["design_effect"] = effect
        return row | self._undetected_rates(name, effect)

    def _undetected_rates(self, name: str, effect: float) -> Row:
        columns = (UNDETECTED, *(f"undetected_bler{end}" for end in ("", "_low", "_high")))
        if (errors := self._undetected[name]) is None:
            return dict.fromkeys(columns) if self.code.crc else {}
        frames = self.frames(name)
        values = errors, errors / frames, *clopper_pearson(errors / effect, frames / effect)
        return dict(zip(columns, values, strict=True))
