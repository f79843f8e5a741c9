"""What a trainable decoder needs from Lightning: step sizes, error counts and checkpoints."""

import inspect
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.parsing import collect_init_args
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from onn_polar.coding.base import Code
from onn_polar.coding.saved import EXTRAS
from onn_polar.decoders.base import Decoder
from onn_polar.detectors.linear import FITTED_BITS
from onn_polar.errors import InputError, check_positive
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.files.checkpoints.header import KEY, Named
from onn_polar.files.checkpoints.reader import Checkpoint, parse_checkpoint, read_checkpoint
from onn_polar.inspection.levels import warn_of_gain
from onn_polar.receiver.baselines import LinearModels
from onn_polar.training.baselines import baselines
from onn_polar.training.batches import Batch, as_batch
from onn_polar.training.data import PolarDataModule
from onn_polar.training.evaluation import Evaluation, rate_scalars
from onn_polar.training.header import describe_data, header
from onn_polar.training.logs import TrainingLog, log_scalars
from onn_polar.training.optimization import StepSizes, built_in_optimizer, schedule_factor
from onn_polar.training.overfitting import HeldOutStop
from onn_polar.training.recorded import RecordedSet
from onn_polar.user_classes import class_name, is_plain

log = logging.getLogger(__name__)

_ADAM_LR = 0.01


class DecoderModule(LightningModule):
    """The base of the modules. `results` holds the rows of the latest validation or test."""

    checkpoint_name: ClassVar[str]
    # The settings that give the weights and the optimiser's state their meaning.
    fixed_settings: ClassVar[tuple[str, ...]]
    starting_settings: ClassVar[tuple[str, ...]] = ()  # those that shape fresh weights only
    settings_from_data: ClassVar[tuple[str, ...]] = ("values",)  # where the user leaves them None
    headline: ClassVar[str]  # the name of its own row in the results
    takes_uncoded = False
    list_size = 8  # of the baselines

    # What the data module and the callbacks ask of it:
    training_ebno_db: tuple[float, float]
    label_kinds: tuple[str, ...]  # the labels that it takes; `bits` come first if it prefers them
    net_names: Sequence[int | str]  # the training loss is a sum over these nets
    baselines: LinearModels | None  # fitted to its training frames, if it learns a channel

    def __init__(self, code: Code, settings: dict[str, Any]) -> None:
        super().__init__()
        self.code, self.settings = code, settings
        # A subclass's own arguments are needed to load it, whether or not it thinks to save them.
        frame = inspect.currentframe()
        calls = collect_init_args(frame, [], classes=(DecoderModule,))[2:] if frame else []
        own = {name: value for call in calls for name, value in call.items()}
        self._own_settings = {
            name: value for name, value in own.items() if name not in {*settings, "info_set_format"}
        }
        self.save_hyperparameters(self._own_settings | settings, logger=False)
        self.results: list[Row] = []
        self.results_step: int | None = None
        # What `--optimizer` and `--lr_scheduler` make, in place of the built-in ones.
        self.make_optimizer: Callable[[Any], Optimizer] | None = None
        self.make_scheduler: Callable[[Optimizer], Any] | None = None
        self.own_optimization: list[Named] = []
        self.resumed_optimization: list[Named] | None = None
        self.weights_loaded = False
        self.had_own_loader = False  # so that its training frames may have had any gain
        self.fingerprints: list[str] = []  # of recorded frames that it was trained on
        self.signature: list[float] = []  # of the latest such recording
        self.complex_frames = False
        self._decisions: dict[int, dict[str, Tensor]] | None = None

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, **overrides: Any
    ) -> Self:
        """As in Lightning, but nothing that the file names is imported; see `features=`."""
        checkpoint = read_checkpoint(checkpoint_path)
        for name in ("strict", "weights_only"):
            overrides.pop(name, None)
        module = cls(**cls._arguments(checkpoint, overrides))
        module.take_weights(checkpoint)
        return module.to(map_location) if map_location else module

    @classmethod
    def _arguments(cls, checkpoint: Checkpoint, overrides: dict[str, Any]) -> dict[str, Any]:
        return checkpoint.settings_for(cls) | overrides

    def take_weights(self, checkpoint: Checkpoint) -> None:
        """Take a checkpoint's weights, if they are for these settings."""
        self.on_load_checkpoint(checkpoint.contents)
        self.resumed_optimization = None
        checkpoint.load_weights(self)

    def decoder(self) -> Decoder:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    @property
    def net_count(self) -> int:
        return len(self.net_names)

    def estimate(self, scores: Tensor) -> Tensor:
        """The estimates of the targets that the scores of a step stand for."""
        raise NotImplementedError

    @property
    def first_layer(self) -> Tensor | None:
        """The weights [nets, width, inputs], if the nets are the net (2)."""
        raise NotImplementedError

    def net_inputs(self, y: Tensor, messages: Tensor) -> list[Tensor]:
        """Some inputs [rows, size] of each net, for these frames."""
        raise NotImplementedError

    def _build(self) -> None:
        """Make fresh nets, for the settings as they are now."""
        raise NotImplementedError

    def _needs_calibration(self) -> bool:
        raise NotImplementedError

    def _calibrate(self, y: Tensor, bits: Tensor) -> None:
        """Size and scale fresh nets for training frames like these, and fit the baselines."""
        raise NotImplementedError

    def _adopt(self, found: dict[str, Any]) -> None:
        """Fill in those of `settings_from_data` that are still open."""
        if new := {n: v for n, v in found.items() if self.settings[n] is None and v is not None}:
            self.settings |= new
            self.hparams.update(new)
            self._build()

    def _meet(self, data: PolarDataModule, stage: str) -> None:
        """Check that the data suits this model, or else make a fresh model suit it."""
        recording, calibrating = data.recording, stage == "fit" and self._needs_calibration()
        values = self.settings["values"] or (data.values if calibrating else 1)
        if values != data.values:
            raise InputError(
                f"the model takes {values} real values for each bit, "
                f"but the frames have {data.values}"
            )
        if recording and not self.takes_uncoded:
            recording.check_coded()
        if calibrating:
            self._calibrate(*data.samples.some(FITTED_BITS // self.code.n))
        if recording and stage == "test":
            recording.warn_if_seen(self.fingerprints)
        if recording and not calibrating:
            warn_of_gain(
                self.baselines.linear.scaling if self.baselines else None, recording.first_frames()
            )
        if stage == "fit" and isinstance(samples := data.samples, RecordedSet):
            self.fingerprints = list(dict.fromkeys(self.fingerprints + samples.fingerprints))
            self.signature = samples.recording.signature
            self.complex_frames = samples.recording.is_complex

    @property
    def data(self) -> PolarDataModule | None:
        """This package's data module, or None if the frames come from the user's own loaders."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        return data if isinstance(data, PolarDataModule) else None

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        # Every validation of a run has the same frames, and ML can cost more than the training.
        self._decisions = {}
        if trainer.precision not in ("32-true", "64-true"):
            raise InputError(f"trainer.precision must be 32 or 64, not {trainer.precision}")
        if trainer.strategy.root_device.type not in ("cpu", "cuda"):
            raise InputError("trainer.accelerator must be cpu or cuda: labels need float64")
        if trainer.accumulate_grad_batches != 1:
            raise InputError(
                "raise data.batch_size rather than trainer.accumulate_grad_batches: "
                "memory does not grow with batch x width"
            )
        # These go first, so that other callbacks see this step's step size and loss. A subclass
        # can override any hook without losing them, and `lr_find` sets them aside by itself.
        attached = trainer.callbacks  # type: ignore[attr-defined]
        if stage == "fit" and not any(isinstance(each, StepSizes) for each in attached):
            attached[:0] = [StepSizes(), TrainingLog()]
            attached[2:2] = [HeldOutStop()] if self.data and self.data.is_recorded else []
        if self.data and stage != "predict":
            self._meet(self.data, getattr(stage, "value", stage))

    def on_fit_start(self) -> None:
        self.had_own_loader = self.data is None
        # A resumed run may have other frames, and stale baselines would flatter the net.
        if self.weights_loaded and self.data and self.baselines:
            self.baselines.fit(*self.data.samples.some(FITTED_BITS // self.code.n))

    @property
    def lr(self) -> float:
        """The peak step size, which `Tuner.lr_find` sets."""
        return self.peak_step_size

    @lr.setter
    def lr(self, value: float | None) -> None:
        self.settings["lr"] = None if value is None else check_positive("lr", value)
        self.hparams["lr"] = self.settings["lr"]

    @property
    def peak_step_size(self) -> float:
        return self.settings["lr"] or _ADAM_LR

    @property
    def run_steps(self) -> int | None:
        """The length of the run, if it is known."""
        steps = self.trainer.max_steps if self.data else self.trainer.estimated_stepping_batches
        return int(steps) if 0 < steps < math.inf else None

    def step_size(self, step: int) -> float:
        """The built-in step size of update number `step`, counted from 0."""
        return self.peak_step_size * schedule_factor(self.settings, step, self.run_steps)

    def optimizers_and_schedulers(self) -> tuple[list[Optimizer], list[Any]]:
        make = self.make_optimizer
        optimizer = make(self.parameters()) if make else built_in_optimizer(self)
        return [optimizer], [self.make_scheduler(optimizer)] if self.make_scheduler else []

    def configure_optimizers(self) -> Any:
        """The built-in optimiser. Return others, as in any Lightning module, and they are used."""
        [optimizer], schedulers = self.optimizers_and_schedulers()
        if not schedulers:
            return optimizer
        config = {"scheduler": schedulers[0]}
        if isinstance(schedulers[0], ReduceLROnPlateau):
            config["monitor"] = getattr(schedulers[0], "monitor", "val/loss")
        return {"optimizer": optimizer, "lr_scheduler": config}

    def _batch(self, given: object) -> Batch:
        if self._decisions is None:
            raise InputError(f"{type(self).__name__}.setup must call super().setup(stage)")
        return as_batch(given, self.code, self.trainer.world_size, self.settings["values"])

    def on_validation_epoch_start(self) -> None:
        self._evaluation = Evaluation()

    def on_test_epoch_start(self) -> None:
        self._evaluation = Evaluation()

    def _count(self, batch: Batch, tally: Tally, known: dict[str, Tensor]) -> dict[str, Any]:
        """Count the errors on a batch. If it has targets, the result holds its summed `loss`.

        `known` keeps the baselines' decisions for a caller that will bring this batch again.
        """
        raise NotImplementedError

    def _count_baselines(self, batch: Batch, tally: Tally, known: dict[str, Tensor]) -> None:
        link, own_loader = self.data.link if self.data else None, self.data is None
        found = baselines(self.code, link, self.baselines, self.list_size, own_loader)
        for name, decode in found.items():
            if name not in known:
                known[name] = decode(batch)
            tally.add(name, batch.messages, known[name])

    def _evaluate(self, given: object, known: dict[str, Tensor], *loader: int) -> dict[str, Any]:
        if loader:
            raise InputError("validate or test on one loader at a time")
        batch, total = self._batch(given), self._evaluation
        outputs = self._count(
            batch, total.tallies.setdefault(batch.ebno_db, Tally(self.code)), known
        )
        if "loss" in outputs:
            total.loss += float(outputs["loss"]) / self.net_count
            total.frames += len(batch.y)
        return outputs

    def validation_step(self, batch: Batch, batch_idx: int, *loader: int) -> dict[str, Any]:
        # The user's own loader may shuffle, or draw new frames.
        known = self._decisions if self.data and self._decisions is not None else {}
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

    def _rows(self, total: Evaluation) -> list[Row]:
        return [
            {"decoder": name, "ebno_db": level, **self._rates(tally, name)}
            for level, tally in total.tallies.items()
            for name in tally.names
        ]

    def keep_finished_levels(self) -> None:
        """In the middle of a pass, set `results` to the levels before the current one."""
        self._evaluation.tallies.popitem()
        self.results = self._rows(self._evaluation.over_ranks(self.trainer.world_size))

    def _finish(self, stage: str) -> None:
        total = self._evaluation.over_ranks(self.trainer.world_size)
        self.results = self._rows(total)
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

    def _saved_settings(self) -> dict[str, Any]:
        own = {name: self.hparams.get(name, value) for name, value in self._own_settings.items()}
        return {name: value for name, value in own.items() if is_plain(value)} | self.settings

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        is_ours = type(self).__module__.startswith("onn_polar.")
        model = Named(
            name=self.checkpoint_name if is_ours else class_name(type(self)),
            parameters=self._saved_settings(),
        )
        recording = {
            "complex": self.complex_frames,
            "fingerprints": self.fingerprints,
            "signature": self.signature,
        }
        checkpoint[KEY] = header(self.code, model, self.own_optimization, self.trainer)
        checkpoint["hyper_parameters"] = model["parameters"]
        if data := self.data:
            describe_data(checkpoint[KEY], data, recording)
            if data.hparams.keys() - {"channel"} == data.settings.keys():
                checkpoint["datamodule_hyper_parameters"] = data.settings

    def _may_differ(self, name: str, saved: Any) -> bool:
        return False

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = parse_checkpoint(Path("the checkpoint"), checkpoint)
        saved.settings_for(type(self))
        self.resumed_optimization = saved.header["optimization"]
        if saved.kind != self.checkpoint_name:
            raise InputError(f"the checkpoint holds a {saved.kind}, not a {self.checkpoint_name}")
        self._adopt({name: saved.model.get(name) for name in self.settings_from_data})
        self.weights_loaded, self.had_own_loader = True, saved.header["channel"] is None
        self.fingerprints, self.signature = saved.fingerprints, saved.signature
        for name in self.starting_settings:
            if (value := saved.model.get(name, self.settings[name])) != self.settings[name]:
                log.warning(f"the weights are the checkpoint's, so model.{name} stays {value}")
                self.settings[name] = self.hparams[name] = value
        before = saved.model | dict.fromkeys(EXTRAS) | saved.code.parameters
        for name in self.fixed_settings:
            value, now = before.get(name), self.settings.get(name)
            # A switch that is missing was off.
            value = False if value is None and isinstance(now, bool) else value
            if value != now and not self._may_differ(name, value):
                raise InputError(
                    f"the checkpoint was trained with model.{name} = {value}, "
                    f"which cannot change to {now}"
                )
