"""Validation and test: counting a module's errors beside its baselines', on all ranks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import Tensor

from onn_polar.decoders.base import Decoder
from onn_polar.decoders.following import Follower
from onn_polar.detectors.base import Detector
from onn_polar.detectors.linear import LinearModels
from onn_polar.errors import InputError
from onn_polar.evaluation.information import measured, rate_columns, shown_stages
from onn_polar.evaluation.rows import Rows
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.parallel.ranks import Ranks
from onn_polar.receiver.search import Receiver
from onn_polar.training.baselines import baselines
from onn_polar.training.batches import Batch
from onn_polar.training.configured import ConfiguredModule
from onn_polar.training.logs import log_scalars

_LOGGED = ("bler", "ber", "information_rate", "gmi", "raw_ber")
# The baselines whose rows give their detectors' information rates.
_RATED = ("equaliser-scl", "linear-search", "volterra-search", "true-search")


@dataclass
class Evaluation:
    """A tally for each Eb/N0, where None is the training distribution, and that one's loss.

    `information` holds, by level and decoder, each frame's number and what was `measured`.
    """

    tallies: dict[float | None, Tally] = field(default_factory=dict)
    loss: float = 0.0
    frames: int = 0
    information: dict[tuple[float | None, str], list[Tensor]] = field(default_factory=dict)

    def over_ranks(self, ranks: Ranks) -> "Evaluation":
        """The sum of all ranks' own. Every rank must call this."""
        parts, by_level = ranks.gather(self), defaultdict(list)
        information: dict[tuple[float | None, str], list[Tensor]] = defaultdict(list)
        for part in parts:
            for level, tally in part.tallies.items():
                by_level[level].append(tally)
            for key, pieces in part.information.items():
                information[key] += pieces
        return Evaluation(
            {level: sum(rest, first) for level, (first, *rest) in by_level.items()},
            sum(part.loss for part in parts),
            sum(part.frames for part in parts),
            dict(information),
        )


def rate_scalars(stage: str, rows: list[Row]) -> dict[str, float]:
    """The rates of a `val` or `test` stage, by the tags that they are logged under."""
    scalars = {}
    for row in rows:
        level = "" if row["ebno_db"] is None else f"_{row['ebno_db']:g}dB"
        for rate in filter(row.__contains__, _LOGGED):
            name = f"{rate}_{row['decoder']}"
            tag = f"val{level}/{name}" if stage == "val" else f"test/{name}{level}"
            scalars[tag] = row[rate]
    return scalars


class ScoredModule(ConfiguredModule):
    """`results` holds the rows of the latest validation or test, made at `results_step`."""

    list_size = 8  # of the baselines
    baselines: LinearModels | None  # fitted to its training frames, if it learns a channel
    results: list[Row]
    results_step: int | None = None

    @property
    def can_decode(self) -> bool:
        """Whether it has a `decoder` for whole messages."""
        return True

    def decoder(self) -> Decoder:
        raise NotImplementedError

    def follower(self, is_test: bool) -> Follower | None:
        """For a recording's gain. A validation's goes by the linear model, which training keeps."""
        if is_test and self.can_decode:
            return self.decoder().follower()
        fitted = self.baselines and self.baselines.fitted
        return Follower(self.baselines.linear, self.code) if self.baselines and fitted else None

    def setup(self, stage: str) -> None:
        # Every validation of a run has the same frames, and ML can cost more than the training.
        self._decisions: dict[int, dict[str, Tensor]] = {}

    def on_validation_epoch_start(self) -> None:
        self._evaluation = Evaluation()

    def on_test_epoch_start(self) -> None:
        self._evaluation = Evaluation()

    def _count(self, batch: Batch, tally: Tally, known: dict[str, Tensor]) -> dict[str, Any]:
        """Count the errors on a batch. If it has targets, the result holds its summed `loss`.

        `known` keeps the baselines' decisions for a caller that will bring this batch again.
        """
        raise NotImplementedError

    def _measure(
        self, batch: Batch, name: str, detector: Detector, known: dict[str, Tensor]
    ) -> None:
        """The information rates for the row `name`."""
        if (key := f"information of {name}") not in known:
            stages = shown_stages(self.code.n, self.code.stages)
            bits = batch.bits_sent(self.code)
            rates = measured(detector, batch.y, bits, batch.noise_var, stages)
            numbers = (batch.first or 0) + torch.arange(len(rates))
            known[key] = torch.column_stack([numbers, rates])
        self._evaluation.information.setdefault((batch.ebno_db, name), []).append(known[key])

    def _count_baselines(self, batch: Batch, tally: Tally, known: dict[str, Tensor]) -> None:
        link, own_loader = self.data.link if self.data else None, self.data is None
        found = baselines(self.code, link, self.baselines, self.list_size, own_loader)
        for name, decoder in found.items():
            if name not in known:
                known[name] = decoder.trial(batch.trial).bits
            tally.add(name, batch.messages, known[name])
            if name.startswith(_RATED):
                self._measure(batch, name, cast(Receiver, decoder).detector, known)

    def _evaluate(self, given: object, known: dict[str, Tensor], *loader: int) -> dict[str, Any]:
        if loader:
            raise InputError("validate or test on one loader at a time")
        batch, total = self._batch(given), self._evaluation
        before = total.tallies.setdefault(batch.ebno_db, Tally(self.code))
        outputs = self._count(batch, tally := Tally(self.code, first=batch.first), known)
        total.tallies[batch.ebno_db] = before + tally
        if "loss" in outputs:
            total.loss += float(outputs["loss"]) / self.net_count
            total.frames += len(batch.y)
        return outputs

    def validation_step(self, batch: Batch, batch_idx: int, *loader: int) -> dict[str, Any]:
        # The user's own loader may shuffle, or draw new frames.
        known = self._decisions if self.data else {}
        return self._evaluate(batch, known.setdefault(batch_idx, {}), *loader)

    def test_step(self, batch: Batch, batch_idx: int, *loader: int) -> None:
        self._evaluate(batch, {}, *loader)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Bits [frames, k] for a batch of frames y, or one that starts with them."""
        return self.decoder()(torch.as_tensor(batch[0] if isinstance(batch, Sequence) else batch))

    def report(self, name: str, value: float) -> None:
        """Offer a value that all ranks agree on to monitors, and return it from `validate`/`test`.

        During `fit` it is for the caller to write to the loggers, at the true step.
        """
        to_logger = False if self.trainer.state.fn == "fit" else None
        self.log(name, value, logger=to_logger, sync_dist=True, reduce_fx="max")

    def _rates(self, tally: Tally, name: str) -> Row:
        return tally.rates(name) | {"errors_per_bit": tally.errors_per_bit(name)}

    def _details(self) -> dict[str, float]:
        """What else of a validation's `results` is logged during `fit`."""
        return {}

    def _information_rates(self, pieces: list[Tensor] | None) -> Row:
        if not pieces:
            return {}
        frames = torch.cat(pieces).numpy()
        stages = shown_stages(self.code.n, self.code.stages)
        is_recorded = bool(self.data and self.data.is_recorded)
        in_order = frames[frames[:, 0].argsort(), 1:]
        return rate_columns(in_order, self.code.n, self.code.symbols, stages, is_recorded)

    def _rows(self, total: Evaluation) -> list[Row]:
        return [
            {"decoder": name, "ebno_db": level, **self._rates(tally, name)}
            | self._information_rates(total.information.get((level, name)))
            for level, tally in total.tallies.items()
            for name in tally.names
        ]

    def keep_finished_levels(self) -> None:
        """In the middle of a pass, set `results` to the levels before the current one."""
        self._evaluation.tallies.popitem()
        self.results = Rows(self._rows(self._evaluation.over_ranks(self.ranks)))

    def _finish(self, stage: str) -> None:
        total = self._evaluation.over_ranks(self.ranks)
        self.results = Rows(self._rows(total))
        self.results_step = None if self.trainer.sanity_checking else self.global_step
        scalars = {f"{stage}/loss": total.loss / total.frames} if total.frames else {}
        scalars |= rate_scalars(stage, self.results)
        for name, value in scalars.items():
            self.report(name, value)
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            log_scalars(self.trainer, scalars | self._details())

    def on_validation_epoch_end(self) -> None:
        self._finish("val")

    def on_test_epoch_end(self) -> None:
        self._finish("test")
