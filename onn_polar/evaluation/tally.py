"""Error counts, kept as integers and divided last."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.arrays import as_bits
from onn_polar.coding.base import Code
from onn_polar.coding.packed import differences
from onn_polar.coding.saved import saved_code
from onn_polar.coding.systematic import check_systematic, systematic_data
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.errors import InputError
from onn_polar.evaluation.intervals import bit_error_interval, clopper_pearson
from onn_polar.network.decoding import OracleAided
from onn_polar.receiver.baselines import AssumingAWGN

Row: TypeAlias = dict[str, Any]  # one line of a table, by column name
AnyDecoder: TypeAlias = Callable[[Tensor, Any], Any] | OracleAided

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


def block_rates(frames: int, errors: int) -> Row:
    """The block error rate with its two-sided 95% interval."""
    low, high = clopper_pearson(errors, frames)
    rates = {"bler": errors / frames, "bler_low": low, "bler_high": high}
    return {"frames": frames, "block_errors": errors, **rates}


def _is_as_built(decoder: Decoder) -> bool:
    """Whether a call is ours from end to end, as it is in a subclass that only adds to it."""
    calls = (getattr(type(decoder), name) for name in ("__call__", "decode_samples"))
    return all(getattr(call, "__module__", "").startswith("onn_polar.") for call in calls)


def decoded_by(name: str, decoder: AnyDecoder, y: Tensor, sent: Tensor, noise_var: Any) -> Verdicts:
    """The decoder's messages, checked, since a stray shape would broadcast into wrong counts."""
    if isinstance(decoder, OracleAided):
        return Verdicts(decoder.decide(y, sent), None)
    if isinstance(decoder, AssumingAWGN):
        return decoded_by(name, decoder.decoder, decoder.samples(y), sent, noise_var)
    if isinstance(decoder, Decoder) and _is_as_built(decoder):
        bits, passed = decoder.verdicts(y, noise_var)
        return Verdicts(bits.to(sent.device), passed)
    # A user's code may write to its input, which the other decoders share.
    output = decoder(y.clone(), noise_var)
    bits = as_bits(f"the output of {name!r}", output, sent.shape[1])
    if bits.shape != sent.shape:
        shapes = f"{list(sent.shape)}, not {list(bits.shape)}"
        raise InputError(f"the output of {name!r} must have shape {shapes}")
    return Verdicts(bits.to(sent.device), None)


class Tally:
    """The errors of named decoders of one code. Tallies of separate frames add up with `+`.

    With `systematic`, bit errors are those of the data that the codewords carry. A block error
    is undetected if its word passed the CRC.

    >>> import torch
    >>> from onn_polar import PolarCode
    >>> tally = Tally(PolarCode(4, info_set=[1, 3]))
    >>> tally.add("mine", torch.tensor([[0, 0], [1, 0]]), torch.tensor([[0, 0], [0, 1]]))
    >>> twice = tally + Tally.from_dict(tally.to_dict())
    >>> [twice.rates("mine")[name] for name in ("frames", "block_errors", "bit_errors")]
    [4, 2, 4]
    """

    def __init__(self, code: Code, systematic: bool = False) -> None:
        check_systematic(code, systematic)
        self.code, self.systematic = code, systematic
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
        failed = np.flatnonzero(wrong[:, 0])
        wrong = wrong[failed]
        if self.systematic:
            data = systematic_data(self.code, sent[failed] ^ decoded[failed]).cpu().numpy()
            wrong[:, 0], per_bit = data.sum(axis=1), data.sum(axis=0)
        sums = [(each**power).sum() for each in wrong.T for power in (1, 2)]
        counts = np.concatenate([[len(sent), len(failed), *sums], per_bit], dtype=np.int64)
        self._include(name, counts, None if passed is None else int(passed.cpu()[failed].sum()))

    def decode(
        self, decoders: Mapping[str, AnyDecoder], y: Tensor, sent: Tensor, noise_var: Any = None
    ) -> dict[str, Tensor]:
        """Give every decoder these frames, count its errors, and return its messages."""
        found = {
            name: decoded_by(name, each, y, sent, noise_var) for name, each in decoders.items()
        }
        for name, verdicts in found.items():
            self.add(name, sent, *verdicts)
        return {name: verdicts.bits for name, verdicts in found.items()}

    def __add__(self, other: "Tally") -> "Tally":
        if (self.code, self.systematic) != (other.code, other.systematic):
            raise InputError("tallies of different codes, or ways of counting bits, do not add up")
        total = Tally(self.code, self.systematic)
        for part in (self, other):
            for name, counts in part._counts.items():
                total._include(name, counts, part._undetected[name])
        return total

    def errors_per_bit(self, name: str) -> list[int]:
        return list(map(int, self._counts[name][len(TOTALS) :]))

    def totals(self, name: str) -> dict[str, int]:
        return dict(zip(TOTALS, map(int, self._counts[name]), strict=False))

    def rates(self, name: str) -> Row:
        """Counts, rates and two-sided 95% intervals."""
        totals = self.totals(name)
        frames = totals["frames"]
        row = block_rates(frames, totals["block_errors"])
        for prefix, bits in (("", self.code.k), ("codeword_", self.code.n)):
            errors = totals[f"{prefix}bit_errors"]
            low, high = bit_error_interval(errors, totals[f"{prefix}bit_squares"], frames, bits)
            row[f"{prefix}bit_errors"] = errors
            row[f"{prefix}ber"] = errors / (frames * bits)
            row[f"{prefix}ber_low"], row[f"{prefix}ber_high"] = low, min(high, row["bler_high"])
        return row | self._undetected_rates(name)

    def _undetected_rates(self, name: str) -> Row:
        columns = (UNDETECTED, *(f"undetected_bler{end}" for end in ("", "_low", "_high")))
        if (errors := self._undetected[name]) is None:
            return dict.fromkeys(columns) if self.code.crc else {}
        frames = self.frames(name)
        values = errors, errors / frames, *clopper_pearson(errors, frames)
        return dict(zip(columns, values, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain values that JSON holds exactly."""
        counts = {
            name: self.totals(name)
            | {"errors_per_bit": self.errors_per_bit(name), UNDETECTED: self._undetected[name]}
            for name in self._counts
        }
        return {"code": self.code.parameters, "systematic": self.systematic, "counts": counts}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        tally = cls(saved_code(saved["code"]), saved["systematic"])
        for name, counts in saved["counts"].items():
            values = [*(counts[total] for total in TOTALS), *counts["errors_per_bit"]]
            tally._include(name, np.array(values), counts.get(UNDETECTED))
        return tally
