"""`validate` and `test`: score a checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onn_polar.errors import InputError, check_choice
from onn_polar.evaluation.tally import Row
from onn_polar.files.checkpoint import read_checkpoint
from onn_polar.files.paths import PathLike, check_outputs
from onn_polar.files.results import check_suffix, provenance, write_rows
from onn_polar.workflows.experiment import Experiment, quiet_lightning
from onn_polar.workflows.settings import Config, listed_configs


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
    **sections: Any,
) -> Scores:
    """Error rates on the frames of `stage`, `validate` or `test`. `sections` are as in `fit`."""
    configs = listed_configs(config)
    check_choice("stage", stage, ("validate", "test"))
    if output:
        check_suffix(output, (".csv", ".json"))
    check_outputs([output], [ckpt_path, *(c for c in configs if not isinstance(c, Mapping))])
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    with quiet_lightning():
        run = Experiment([*configs, sections], arguments, checkpoint)
        if not checkpoint:
            raise InputError("give `ckpt_path`: without it there are only random weights to score")
        [metrics] = getattr(run.trainer, stage)(run.model, datamodule=run.datamodule, verbose=False)
    if output and run.trainer.is_global_zero:
        about = provenance(run.model.code, run.datamodule.seed, command)
        write_rows(output, run.model.results, about)
    return Scores(run.model.describe(), run.model.results, metrics)
