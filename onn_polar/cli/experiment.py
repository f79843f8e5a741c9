"""LightningCLI, set up with this project's configs, defaults and error messages."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentError
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger

from onn_polar.callbacks import SafeCheckpoint, StepProgress
from onn_polar.cli.settings import UNNAMED, concise, lightning_arguments
from onn_polar.coding.channel import check_seed
from onn_polar.errors import InputError
from onn_polar.files.checkpoint import Checkpoint
from onn_polar.files.paths import check_outputs, write_text
from onn_polar.training.data import AWGNPolarDataModule
from onn_polar.training.module import BitwiseONNModule
from onn_polar.training.storage import AtomicCheckpointIO

log = logging.getLogger(__name__)

_DEFAULT_STEPS = 10_000
_VALIDATIONS = 10
_NOISE = (
    r".*LeafSpec.*",
    r".*callbacks used to create the checkpoint.*",
    r".*resuming from a checkpoint that ended.*",
    r".*GPU available but not used.*",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's tips and notices, none of which applies to these loaders."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        for message in _NOISE:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except MisconfigurationException as error:
            raise InputError(str(error)) from error


class _RunFolder(Callback):
    """Writes config.yaml, and says where the run is."""

    def __init__(self, config: str) -> None:
        self.config = config

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        folder = Path(trainer.log_dir or trainer.default_root_dir)
        if trainer.is_global_zero:
            write_text(folder / "config.yaml", self.config)
        bank, (low, high) = pl_module.bank, pl_module.data.source.ebno_db
        log.info(
            f"Training {len(bank.bits)} nets of width {bank.width:,} on "
            f"{pl_module.settings['features']} inputs for the {bank.code} code, "
            f"at Eb/N0 = {low:g}{f' to {high:g}' * (high > low)} dB.\n"
            f"Watch it with: tensorboard --logdir {folder.parent}"
        )


class Experiment(LightningCLI):
    """A model, its data and a trainer, from a checkpoint's settings, then configs, then flags."""

    model: BitwiseONNModule
    datamodule: AWGNPolarDataModule

    def __init__(
        self,
        configs: Sequence[str | dict[str, Any]],
        flags: Sequence[str] = (),
        checkpoint: Checkpoint | None = None,
        root: Path | None = None,
    ) -> None:
        """`root` is the default folder of a training run. Without it, nothing is written."""
        self.checkpoint, self.root = checkpoint, root
        self.keeper = SafeCheckpoint()
        try:
            super().__init__(
                BitwiseONNModule,
                AWGNPolarDataModule,
                save_config_callback=None,
                trainer_defaults={
                    "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
                    "devices": 1,
                    "check_val_every_n_epoch": None,
                    "num_sanity_val_steps": 0,
                    "enable_model_summary": False,
                    "use_distributed_sampler": False,
                    "log_every_n_steps": 50,
                },
                parser_kwargs={"exit_on_error": False, "prog": "python -m onn_polar"},
                args=lightning_arguments(checkpoint, configs, flags),
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (ArgumentError, ValueError, TypeError, MisconfigurationException) as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, InputError):
                cause = cause.__cause__
            raise InputError(str(cause) if cause else concise(error)) from error
        if checkpoint:
            self.model.on_load_checkpoint(checkpoint.contents)
            self.model.bank.load_state_dict(
                checkpoint.bank(type(self.model.bank.features)).state_dict()
            )

    def after_instantiate_classes(self) -> None:
        """Make now the checks that Lightning would reach only after creating the run's folder."""
        self.trainer.strategy.connect(self.model)
        self.model.trainer = self.datamodule.trainer = self.trainer
        self.model.setup("fit")
        self.datamodule.setup("fit")
        self.datamodule.train_dataloader()

    def fit(self) -> None:
        """Train to the last step, and leave that step's validation in `model.results`."""
        trainer, model = self.trainer, self.model
        if self.checkpoint and self.checkpoint.step >= self.datamodule.total_steps(trainer):
            log.info(
                f"The checkpoint has done its {self.checkpoint.step:,} steps. "
                "To train on, raise --trainer.max_steps."
            )
            trainer.loggers = []
        else:
            path = self.checkpoint.path if self.checkpoint else None
            trainer.fit(model, datamodule=self.datamodule, ckpt_path=path)
        if model.results_step != trainer.global_step and trainer.limit_val_batches:
            trainer.validate(model, datamodule=self.datamodule, verbose=False)

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--seed_everything", type=int, default=0, help="Seeds weights and data."
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("seed_everything", "model.seed")
        parser.link_arguments("seed_everything", "data.seed")
        parser.link_arguments("model.code", "data.code", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)
        check_seed(self.config.seed_everything)

    def before_instantiate_classes(self) -> None:
        trainer = self.config.trainer
        if self.checkpoint and self.config.model.features == UNNAMED:
            self.checkpoint.features(None, "--model.features")
        if trainer.max_steps == -1 and trainer.max_epochs is None:
            trainer.max_steps = _DEFAULT_STEPS
        if self.root:
            trainer.default_root_dir = str(Path(trainer.default_root_dir or self.root).expanduser())
            check_outputs([Path(trainer.default_root_dir) / "config.yaml"], [])

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = dict(vars(self.config_init.trainer))
        callbacks = _listed(settings["callbacks"])
        plugins = _listed(settings["plugins"]) or [AtomicCheckpointIO()]
        if not self.root:
            settings |= {"logger": False, "enable_checkpointing": False}
            settings["enable_progress_bar"] = False
        else:
            board = TensorBoardLogger(
                settings["default_root_dir"], name="", default_hp_metric=False
            )
            if settings["logger"] in (None, True):
                settings["logger"] = board
            elif settings["logger"] is False:
                settings["default_root_dir"] = board.log_dir
            has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
            callbacks += [StepProgress()] * (
                settings["enable_progress_bar"] is not False and not has_bar
            )
            callbacks += [self.keeper] * (settings["enable_checkpointing"] is not False)
            callbacks.append(
                _RunFolder(self.parser.dump(self.config, format="yaml", skip_unset=False))
            )
        settings |= {"callbacks": callbacks, "plugins": plugins}
        trainer = Trainer(**settings)
        interval = self.config.trainer.val_check_interval or 1 / _VALIDATIONS
        if self.root and isinstance(interval, float) and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            # A fraction of the one endless epoch is taken as a fraction of the run.
            trainer.val_check_interval = max(
                1, round(interval * self.datamodule.total_steps(trainer))
            )
        return trainer


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] * (value is not None)
