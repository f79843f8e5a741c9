"""Lightning's own loggers and monitors get the package's scalars."""

import csv
from pathlib import Path

import pytest
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, Logger
from support.commands import TINY, last_ckpt
from support.training import small_data, trainer

from onn_polar import BitwiseONNModule, callbacks

SHORT = [*TINY, "--trainer.max_steps", 6, "--trainer.log_every_n_steps", 1]
VALIDATING = {"limit_val_batches": 1.0, "check_val_every_n_epoch": None, "val_check_interval": 2}


@pytest.mark.parametrize(
    "name",
    [
        "train/loss",
        "val/loss",
        "val_4dB/bler_sequential",
        "errors_oracle/bit_9",
        "mse_db_val/bit_9",
        "drift_max/bit_9",
        "gram_largest/bit_9",
    ],
)
def test_any_logged_scalar_can_be_monitored(tmp_path, name):
    stop, keep = (
        EarlyStopping(name, min_delta=1e9, patience=2),
        ModelCheckpoint("best", monitor=name),
    )
    ours = [callbacks.MeanSquaredError(), callbacks.NeuronDrift(), callbacks.GramSpectrum(4)]
    logger = CSVLogger(tmp_path)
    options = {"callbacks": [stop, keep, *ours], "logger": logger, "log_every_n_steps": 1}
    run = trainer(max_steps=99, enable_checkpointing=True, **options, **VALIDATING)
    run.fit(BitwiseONNModule(width=8), datamodule=small_data())
    assert run.global_step == 6
    with Path(logger.log_dir, "metrics.csv").open() as stream:
        logged = {int(row["step"]): float(row[name]) for row in csv.DictReader(stream) if row[name]}
    at_validations = [logged[step - (name == "train/loss")] for step in (2, 4, 6)]
    assert keep.best_model_score == pytest.approx(min(at_validations))


class Remote(Logger):
    """Like the loggers of tracking services, it has no folder of its own."""

    name, version = "remote", "0"

    def __init__(self):
        super().__init__()
        self.settings, self.metrics = {}, {}

    def log_hyperparams(self, params):
        self.settings |= params

    def log_metrics(self, metrics, step=None):
        for name, value in metrics.items():
            self.metrics.setdefault(name, []).append(value)


def test_any_logger_gets_the_scalars_and_settings_and_each_run_its_own_folder(cli):
    monitor = [
        "--trainer.callbacks+=LearningRateMonitor",
        "--trainer.callbacks.logging_interval=step",
    ]
    for _ in range(2):
        cli("fit", *SHORT, "--trainer.logger", f"{__name__}.Remote", *monitor)
    assert all(Path(last_ckpt(i)).with_name("config.yaml").exists() for i in range(2))
    logger = Remote()
    options = {"logger": logger, "callbacks": [LearningRateMonitor("step")], "log_every_n_steps": 1}
    trainer(max_steps=4, **options, **VALIDATING).fit(
        BitwiseONNModule(width=8), datamodule=small_data()
    )
    assert (logger.settings["model.width"], logger.settings["data.batch_size"]) == (8, 32)
    assert logger.metrics["lr-AdamW"] == logger.metrics["train/lr"]
    assert [len(logger.metrics[name]) for name in ("train/loss", "val_4dB/ber_ml")] == [4, 2]
