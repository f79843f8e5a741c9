"""The error rates of a bank in both modes, beside a baseline's on the same frames."""

from torch import Tensor

from onn_polar.decoders.base import Decoder
from onn_polar.decoders.ml import MLDecoder
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.evaluation.counts import Row, error_rates, errors_per_bit
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder, decide, oracle_scores
from onn_polar.training.batches import Batch
from onn_polar.training.counters import ErrorCounter

_ML_UP_TO_K = 16


class Scoreboard:
    """Counts over sets of frames, whose Eb/N0 are `levels` (None for the training mixture).

    A bank without a net for every bit has the oracle-aided mode only, scored on its own bits.
    """

    def __init__(self, bank: Bank, levels: list[float | None]) -> None:
        self.bank, self.levels = bank, levels
        code = bank.code
        self.decoders: dict[str, Decoder] = {}
        if bank.complete:
            self.decoders["sequential"] = BankDecoder(bank)
            if code.k <= _ML_UP_TO_K:
                self.decoders["ml"] = MLDecoder(code)
            else:
                self.decoders["scl8"] = SCLDecoder(code, list_size=8)
        self.counters = {
            name: ErrorCounter(code, len(levels)).to(bank.weight.device)
            for name in ("oracle", *self.decoders)
        }

    def update(self, batch: Batch, known: dict[str, Tensor]) -> Tensor:
        """Count a batch, and return its oracle-aided scores.

        `known` keeps the baseline's decisions for a caller that will bring this batch again.
        """
        scores = oracle_scores(self.bank, batch.y, batch.messages)
        aided = batch.messages.clone()
        aided[:, self.bank.columns] = decide(scores)
        self.counters["oracle"].update(batch.point, batch.messages, aided)
        for name, decoder in self.decoders.items():
            decoded = known[name] if name in known else decoder(batch.y, batch.noise_var)
            if not isinstance(decoder, BankDecoder):
                known[name] = decoded
            self.counters[name].update(batch.point, batch.messages, decoded)
        return scores

    def rows(self) -> list[Row]:
        """One row per set and decoder, over all ranks. Every rank must call this."""
        totals = {name: counter.compute().cpu() for name, counter in self.counters.items()}
        return [
            {"decoder": name, "ebno_db": level, **self._rates(counts[point])}
            for point, level in enumerate(self.levels)
            for name, counts in totals.items()
            if counts[point, 0]
        ]

    def _rates(self, counts: Tensor) -> Row:
        row = error_rates(self.bank.code, counts)
        if not self.bank.complete:
            row = {name: value for name, value in row.items() if "codeword" not in name}
            for name in ("ber", "ber_low", "ber_high"):
                row[name] = min(1.0, row[name] * self.bank.code.k / len(self.bank.bits))
        per_bit = errors_per_bit(counts)
        return row | {"errors_per_bit": [per_bit[column] for column in self.bank.columns]}
