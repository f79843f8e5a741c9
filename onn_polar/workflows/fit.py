"""`fit`: train a decoder."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onn_polar.experiment.lightning_output import quiet_lightning
from onn_polar.experiment.run import Experiment
from onn_polar.experiment.settings import Config, listed_configs
from onn_polar.files.checkpoints.names import RUNS
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.paths import PathLike
from onn_polar.notices import notices
from onn_polar.stopping import Stopped

log = logging.getLogger(__name__)


def _default_root(configs: Sequence[Config], start: Path | None) -> Path:
    """runs/<config name>, keeping a preset's subfolder; a resumed run stays beside its start."""
    if start and start.parent.name.startswith("version_"):
        return start.parent.parent
    for config in [Path(config) for config in configs if not isinstance(config, Mapping)]:
        if config.parts[:1] == ("configs",):
            return RUNS.joinpath(*config.with_suffix("").parts[1:])
        if config.parent.name != "callbacks":
            return RUNS / config.stem
    return RUNS / "default"


def prepare(
    configs: Sequence[Config], ckpt_path: PathLike | None, arguments: Sequence[str] = ()
) -> Experiment:
    """A run that is checked and ready for its `fit()`."""
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    root = _default_root(configs, checkpoint.path if checkpoint else None)
    with quiet_lightning():
        return Experiment(configs, arguments, checkpoint, root)


def fit(
    config: Config | Sequence[Config] = (),
    *,
    ckpt_path: PathLike | None = None,
    model: Mapping[str, Any] | type | str | None = None,
    data: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    optimizer: Any = None,
    lr_scheduler: Any = None,
    seed_everything: int | None = None,
) -> Path | None:
    """Train as the command does, and return the path of `last.ckpt`, unless saving is off.

    `config` is a file, a dict or a list of them. The keywords are a last config's sections, and
    may hold objects such as callbacks. Ctrl-C saves the run, and then raises KeyboardInterrupt.
    """
    sections = {
        "model": model,
        "data": data,
        "trainer": trainer,
        "optimizer": optimizer,
        "lr_scheduler": lr_scheduler,
        "seed_everything": seed_everything,
    }
    with notices():
        run = prepare([*listed_configs(config), sections], ckpt_path)
        try:
            run.fit()
        except Stopped as stop:
            log.info(
                f"Stopped and saved at step {run.trainer.global_step:,}. "
                "To resume, call again with ckpt_path=%r.",
                os.fspath(run.path or ""),
            )
            raise stop.for_python() from None
    return run.path
