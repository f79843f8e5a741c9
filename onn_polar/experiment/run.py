"""LightningCLI, set up with this project's configs, defaults and error messages."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentError, get_loader, set_loader
from lightning.fabric.plugins import CheckpointIO, ClusterEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import (
    LightningArgumentParser,
    LightningCLI,
    LRSchedulerTypeTuple,
    instantiate_class,
)
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.optim import Optimizer
from yaml import YAMLError

from onn_polar.callbacks import SafeCheckpoint, StepProgress
from onn_polar.channels.registry import is_users_own
from onn_polar.errors import InputError, check_number
from onn_polar.experiment.device_timing import faster_accelerator, gpu_works
from onn_polar.experiment.folder import RunStart, claim_folder
from onn_polar.experiment.lightning_output import quiet_lightning
from onn_polar.experiment.settings import UNNAMED, Config, concise, read_settings
from onn_polar.files.checkpoints.header import is_subclassed
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.config import check_limits
from onn_polar.files.outputs import check_outputs
from onn_polar.network.registry import BUILT_IN
from onn_polar.parallel.devices import check_job, usable_accelerator
from onn_polar.parallel.slurm import slurm_plugins
from onn_polar.seeds import check_seed
from onn_polar.training.bank import BitwiseONNModule
from onn_polar.training.base import DecoderModule
from onn_polar.training.data import PolarDataModule
from onn_polar.training.step_sizes import check_unchanged, describe
from onn_polar.training.storage import AtomicCheckpointIO
from onn_polar.user_classes import argument_names, class_name

log = logging.getLogger(__name__)

_DEFAULT_STEPS = 10_000
_VALIDATIONS = 10
_LIMITED_YAML = "onn_polar_yaml"


def _load_limited(text: str) -> Any:
    """The parser reads flags, and the files that settings name, as YAML of its own accord."""
    check_limits(text)
    return get_loader("yaml")(text)


set_loader(_LIMITED_YAML, _load_limited, (YAMLError,))


class _NamedCheckpointsOnly(_CheckpointConnector):
    """Under SLURM, Lightning's own loads any `hpc_ckpt` file that it finds, even for a test."""

    _hpc_resume_path = None


class Experiment(LightningCLI):
    """A model, its data and a trainer, from a checkpoint's settings and then configs.

    `arguments` go to Lightning's parser last. `root` is the default folder of a training run;
    without it, nothing is written.
    """

    model: DecoderModule
    datamodule: PolarDataModule

    def __init__(
        self,
        configs: Sequence[Config],
        arguments: Sequence[str] = (),
        checkpoint: Checkpoint | None = None,
        root: Path | None = None,
    ) -> None:
        self.checkpoint, self.root = checkpoint, root
        self.keeper = SafeCheckpoint()
        self.settings, self.kind = read_settings(checkpoint, configs, arguments)
        if root and checkpoint and checkpoint.subclass and not self.settings.model_class:
            raise checkpoint.untrusted(f"model {checkpoint.subclass!r}", "`model`")
        layers = [f"--config={json.dumps(layer)}" for layer in self.settings.layers]
        try:
            super().__init__(
                self.kind,
                PolarDataModule,
                save_config_callback=None,
                trainer_defaults={
                    "devices": 1,
                    "check_val_every_n_epoch": None,
                    "num_sanity_val_steps": 0,
                    "enable_model_summary": False,
                    "use_distributed_sampler": False,
                    "log_every_n_steps": 50,
                },
                parser_kwargs={
                    "exit_on_error": False,
                    "prog": "python -m onn_polar",
                    "parser_mode": _LIMITED_YAML,
                },
                args=[*layers, *arguments],
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (ArgumentError, ValueError, TypeError, MisconfigurationException) as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, InputError):
                cause = cause.__cause__
            raise InputError(str(cause) if cause else concise(error)) from error

    @property
    def path(self) -> Path | None:
        """The latest checkpoint."""
        return self.keeper.path or (self.checkpoint.path if self.checkpoint else None)

    @property
    def own_classes(self) -> dict[str, str]:
        """The user's own classes in this run, by the setting that names each."""
        features = self.model.settings.get("features")
        own = {} if features is None or features in BUILT_IN else {"model.features": features}
        if is_users_own((channel := self.datamodule.channel).name):
            own["data.channel"] = str(channel)
        return {"model": class_name(self.kind), **own} if is_subclassed(self.kind) else own

    def fit(self) -> None:
        """Train to the last step, and leave that step's validation in `model.results`."""
        trainer, model = self.trainer, self.model
        with quiet_lightning():
            if self.checkpoint and self.checkpoint.step >= self.datamodule.total_steps(trainer):
                log.info(
                    f"The checkpoint has done its {self.checkpoint.step:,} steps. "
                    "To train on, raise `trainer.max_steps`."
                )
                trainer.loggers = []
            else:
                path = self.checkpoint.path if self.checkpoint else None
                self._start.folder = self.keeper.folder = claim_folder(trainer)
                trainer.fit(model, datamodule=self.datamodule, ckpt_path=path)
            if model.results_step != trainer.global_step and trainer.limit_val_batches:
                trainer.validate(model, datamodule=self.datamodule, verbose=False)

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--seed_everything", type=int, default=0, help="Seeds weights and data."
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        if "seed" in argument_names(self.kind):
            parser.link_arguments("seed_everything", "model.seed")
        parser.link_arguments("seed_everything", "data.seed")
        parser.link_arguments("model", "data.code", attrgetter("code"), apply_on="instantiate")
        parser.add_optimizer_args((Optimizer,))
        parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
        if self.kind is not BitwiseONNModule:
            # It is there for config.yaml to record. `read_settings` has acted on it already.
            parser.add_argument("--model.class_path", default=class_name(self.kind))

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)
        check_seed(self.config.seed_everything)

    def before_instantiate_classes(self) -> None:
        config, objects = self.config, self.settings.objects
        trainer = config.trainer
        # Ranks must agree on a device, so only a lone process chooses by the clock.
        is_alone = (trainer.devices, trainer.num_nodes) in ((1, 1), ("1", 1))
        self._may_choose = trainer.accelerator == "auto" and is_alone
        if trainer.accelerator == "auto":
            trainer.accelerator = usable_accelerator()
        if trainer.max_steps == -1 and trainer.max_epochs is None:
            trainer.max_steps = _DEFAULT_STEPS
        if self.root:
            trainer.default_root_dir = str(Path(trainer.default_root_dir or self.root).expanduser())
            check_outputs([Path(trainer.default_root_dir) / "config.yaml"], [])
        self._recorded = config.clone()
        config.pop("model.class_path", None)
        for key, value in objects.items():
            if key not in config:
                raise InputError(f"{key} is no setting")
            if key.startswith(("model.", "data.")):
                config[key] = value
        if self.checkpoint and config.get("model.features") == UNNAMED:
            self.checkpoint.features(None, "`model.features`")

    @property
    def text(self) -> str:
        """The settings as YAML."""
        text: str = self.parser.dump(self._recorded, format="yaml", skip_unset=False)
        objects = ", ".join(self.settings.objects)
        return f"{text}# Also given, as Python objects: {objects}\n" if objects else text

    def _maker(self, key: str) -> Callable[[Any], Any] | None:
        if key in self.settings.objects:
            if not callable(make := self.settings.objects[key]):
                raise InputError(f"{key} must be a class, a function or a config, not {make!r}")
            return make  # type: ignore[no-any-return]
        named = self.config.get(key)
        return partial(instantiate_class, init=named.as_dict()) if named else None

    def after_instantiate_classes(self) -> None:
        """Make now the checks that Lightning would reach only after creating the run's folder."""
        model, checkpoint = self.model, self.checkpoint
        if checkpoint:
            model.take_weights(checkpoint)
        self.trainer.strategy.connect(model)
        model.trainer = self.datamodule.trainer = self.trainer
        self.trainer.datamodule = self.datamodule  # type: ignore[attr-defined]
        if self.root or not checkpoint:
            self.datamodule.setup("fit")
            self.datamodule.train_dataloader()
            model.setup("fit")
        model.make_optimizer, model.make_scheduler = map(self._maker, ("optimizer", "lr_scheduler"))
        if is_overridden("configure_optimizers", model, DecoderModule):
            if model.make_optimizer or model.make_scheduler:
                raise InputError(
                    f"{self.kind.__name__} has its own configure_optimizers, "
                    "so it takes neither `optimizer` nor `lr_scheduler`"
                )
        elif self.root:
            made = describe(*model.optimizers_and_schedulers())
            if checkpoint:
                check_unchanged(checkpoint.header["optimization"] or [], made)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = dict(vars(self.config_init.trainer))
        for key, value in self.settings.objects.items():
            if (name := key.removeprefix("trainer.")) != key:
                is_list = name in ("callbacks", "plugins")
                settings[name] = _listed(settings[name]) + value if is_list else value
        if self._may_choose and settings["accelerator"] == "cuda":
            chosen = "cuda" if gpu_works() else "cpu"
            if self.root and chosen == "cuda":
                chosen = faster_accelerator(self.model, self.datamodule.frames_per_step)
            settings["accelerator"] = self._recorded.trainer.accelerator = chosen
        settings["callbacks"] = _listed(settings["callbacks"])
        settings["plugins"] = _plugins(_listed(settings["plugins"]), settings["strategy"])
        if self.root:
            self._keep_records(settings)
        else:
            settings |= dict.fromkeys(
                ["logger", "enable_checkpointing", "enable_progress_bar"], False
            )
        interval = settings["val_check_interval"] or 1 / _VALIDATIONS
        if isinstance(interval, float):
            check_number("a fraction as trainer.val_check_interval", interval, 0, 1)
            settings["val_check_interval"] = None
        trainer = Trainer(**settings)
        trainer._checkpoint_connector = _NamedCheckpointsOnly(trainer)
        check_job(trainer.strategy)
        if self.root and isinstance(interval, float) and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            # A fraction of the one endless epoch is taken as a fraction of the run.
            trainer.val_check_interval = max(
                1, round(interval * self.datamodule.total_steps(trainer))
            )
        return trainer

    def _keep_records(self, settings: dict[str, Any]) -> None:
        """Give the Trainer's settings a logger, a progress line and safe saving."""
        if settings["logger"] in (None, True):
            root = settings["default_root_dir"]
            settings["logger"] = TensorBoardLogger(root, name="", default_hp_metric=False)
        self._start = RunStart(self.text)
        callbacks = settings["callbacks"]
        callbacks.insert(0, self._start)
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if settings["enable_progress_bar"] is not False and not has_bar:
            callbacks.append(StepProgress())
        if settings["enable_checkpointing"] is not False:
            callbacks.append(self.keeper)


def _plugins(given: list[Any], strategy: Any) -> list[Any]:
    """The user's, and ours of each kind that neither they nor the strategy have."""
    taken = [*given, *getattr(strategy, "__dict__", {}).values()]
    ours: dict[type, list[Any]] = {
        CheckpointIO: [AtomicCheckpointIO()],
        ClusterEnvironment: slurm_plugins(),
    }
    missing = [kind for kind in ours if not any(isinstance(each, kind) for each in taken)]
    return [*given, *(plugin for kind in missing for plugin in ours[kind])]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]
