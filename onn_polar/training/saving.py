"""What a module writes into a checkpoint, and what it accepts from one."""

import logging
from pathlib import Path
from typing import Any, ClassVar, Self

from onn_polar.coding.saved import EXTRAS, code_name
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.header import (
    FORMAT_VERSION,
    KEY,
    TRAINER_SETTINGS,
    Header,
    Named,
    is_subclassed,
)
from onn_polar.files.checkpoints.reader import Checkpoint, parse_checkpoint, read_checkpoint
from onn_polar.files.codes.description import OPTION_NAMES
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.recording import RECORDED
from onn_polar.training.configured import ConfiguredModule
from onn_polar.user_classes import class_name, is_plain

log = logging.getLogger(__name__)


class SavedModule(ConfiguredModule):
    checkpoint_name: ClassVar[str]
    # The settings that give the weights and the optimiser's state their meaning.
    fixed_settings: ClassVar[tuple[str, ...]]
    starting_settings: ClassVar[tuple[str, ...]] = ()  # those that shape fresh weights only

    own_settings: dict[str, Any]  # the arguments that a user's subclass adds
    own_optimization: list[Named]  # the user's optimiser and schedulers, if any
    resumed_optimization: list[Named] | None = None
    weights_loaded = False
    trained_on = TrainingRecord()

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
        saved = checkpoint.settings_for(cls)
        if overrides.get("code") is not None:
            saved = {name: value for name, value in saved.items() if name not in OPTION_NAMES}
        return saved | overrides

    def take_weights(self, checkpoint: Checkpoint) -> None:
        """Take a checkpoint's weights, if they are for these settings."""
        self.on_load_checkpoint(checkpoint.contents)
        self.resumed_optimization = None
        checkpoint.load_weights(self)

    def _model_part(self) -> Named:
        own = {name: self.hparams.get(name, value) for name, value in self.own_settings.items()}
        return {
            "name": class_name(type(self)) if is_subclassed(type(self)) else self.checkpoint_name,
            "parameters": {name: v for name, v in own.items() if is_plain(v)} | self.settings,
        }

    def _source_parts(self) -> tuple[Named | None, Named | None]:
        """The header's `channel` and `data`."""
        if not (data := self.data):
            return None, None
        if not data.is_recorded:
            channel = Named(name=data.channel.name, parameters=data.channel.parameters)
            return channel, Named(name="simulated", parameters=data.settings)
        record = {
            "complex": self.trained_on.is_complex,
            "fingerprints": list(self.trained_on.fingerprints),
            "signature": list(self.trained_on.signature),
        }
        record |= self.trained_on.template.saved() if self.trained_on.template else {}
        channel = Named(name=RECORDED, parameters=record)
        return channel, Named(name=RECORDED, parameters=data.settings)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        data, (channel_part, data_part) = self.data, self._source_parts()
        trainer = {name: getattr(self.trainer, name) for name in TRAINER_SETTINGS}
        checkpoint[KEY] = Header(
            format_version=FORMAT_VERSION,
            code={"name": code_name(self.code.parameters), "parameters": self.code.parameters},
            model=self._model_part(),
            channel=channel_part,
            data=data_part,
            training_ebno_db=data.training_ebno_db if data else None,
            optimization=self.own_optimization,
            trainer={name: value for name, value in trainer.items() if is_plain(value)},
        )
        checkpoint["hyper_parameters"] = checkpoint[KEY]["model"]["parameters"]
        if data and data.hparams.keys() - {"channel"} == data.settings.keys():
            checkpoint["datamodule_hyper_parameters"] = data.settings

    def _may_differ(self, name: str, saved: Any) -> bool:
        return False

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._restore(parse_checkpoint(Path("the checkpoint"), checkpoint))

    def _restore(self, saved: Checkpoint) -> None:
        """Take what a checkpoint holds besides the weights."""
        saved.settings_for(type(self))
        self.resumed_optimization = saved.header["optimization"]
        if saved.kind != self.checkpoint_name:
            raise InputError(f"the checkpoint holds a {saved.kind}, not a {self.checkpoint_name}")
        self._adopt({name: saved.model.get(name) for name in self.settings_from_data})
        self.weights_loaded, self.trained_on = True, saved.trained_on
        for name in self.starting_settings:
            if (value := saved.model.get(name, self.settings[name])) != self.settings[name]:
                log.warning(f"the weights are the checkpoint's, so model.{name} stays {value}")
                self.settings[name] = self.hparams[name] = value
        before = saved.model | dict.fromkeys(EXTRAS) | saved.code.parameters
        for name in self.fixed_settings:
            value, now = before.get(name), self.settings.get(name)
            if value != now and not self._may_differ(name, value):
                raise InputError(
                    f"the checkpoint was trained with model.{name} = {value}, "
                    f"which cannot change to {now}"
                )
