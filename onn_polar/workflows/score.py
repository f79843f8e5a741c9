"""`validate` and `test`: score a checkpoint."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onn_polar.callbacks.stopping import KeepFinishedLevels
from onn_polar.errors import InputError, check_choice
from onn_polar.evaluation.tally import Row
from onn_polar.experiment.lightning_output import quiet_lightning
from onn_polar.experiment.run import Experiment
from onn_polar.experiment.settings import Config, listed_configs
from onn_polar.files.checkpoints.names import with_last_named
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.outputs import check_outputs, claiming
from onn_polar.files.paths import PathLike, check_suffix
from onn_polar.files.results.rows import provenance, write_rows
from onn_polar.stopping import Stopped

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    description: str  # of the decoder
    rows: list[Row]
    metrics: Mapping[str, float]  # what Lightning's `validate` or `test` returns


def score(
    ckpt_path: PathLike | None,
    *,
    stage: str = "test",
    config: Config | Sequence[Config] = (),
    output: PathLike | None = None,
    arguments: Sequence[str] = (),
    command: str = "",
    on_stop: Callable[[Scores], None] = lambda _: None,
    **sections: Any,
) -> Scores:
    """Error rates on the frames of `stage`, `validate` or `test`. `sections` are as in `fit`.

    A signal writes the finished levels to `output`, and gives them to `on_stop`.
    """
    configs = listed_configs(config)
    check_choice("stage", stage, ("validate", "test"))
    if output:
        check_suffix(output, (".csv", ".json"))
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    inputs = [
        checkpoint.path if checkpoint else None,
        *(c for c in configs if not isinstance(c, Mapping)),
    ]
    if checkpoint:
        command = with_last_named(command, checkpoint.path)
    with claiming([output], inputs), quiet_lightning():
        run = Experiment([*configs, sections], arguments, checkpoint)
        if not checkpoint:
            raise InputError("give `ckpt_path`: without it there are only random weights to score")
        data = run.datamodule
        check_outputs([output], [*data.files.paths, *run.settings.files])
        if stage == "test" and data.is_recorded and "data.received" not in run.settings.given:
            raise InputError(
                f"{checkpoint.path} was trained on a recording, so a test needs other frames: give "
                "`data.received` with `data.messages` or `data.sent`. `validate` scores the "
                "held-out ones."
            )
        if stage == "test" and "data.ebno_db" in run.settings.given and not config:
            log.warning("`data.ebno_db` is for training; a test's levels are `data.test_ebno_db`")
        model, trainer = run.model, run.trainer
        trainer.callbacks.append(KeepFinishedLevels())  # type: ignore[attr-defined]
        where = "" if data.is_awgn else f", on {data.recording or data.channel}"
        description = model.describe() + where

        def finish(metrics: Mapping[str, float]) -> Scores:
            if output and trainer.is_global_zero:
                about = provenance(model.code, data.seed, command, data.recording or data.channel)
                write_rows(output, model.results, about)
            return Scores(description, model.results, metrics)

        try:
            [metrics] = getattr(trainer, stage)(model, datamodule=data, verbose=False)
            return finish(metrics)
        except Stopped as stop:
            if model.results:
                on_stop(finish({}))
            raise stop.for_python() from None
