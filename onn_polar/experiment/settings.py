"""A run's settings: the default callbacks, then a checkpoint's, then each config in turn.

They reach LightningCLI as JSON. Jsonargparse reads text as YAML 1.1, in which `1:5` is 65, so
numbers are settled here first. Python objects, which have no text, are set aside for later.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from onn_polar.channels.base import channel_text
from onn_polar.channels.registry import name_and_parameters
from onn_polar.channels.snr import parse_interval, parse_points
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.codes.description import OPTION_NAMES, code_files, given_options
from onn_polar.files.codes.designed import designed_list
from onn_polar.files.config import load_yaml, read_config
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.recording import RECORDING_SETTINGS
from onn_polar.link.recording import RECORDED
from onn_polar.network.registry import BUILT_IN
from onn_polar.options.codes import code_to_keep
from onn_polar.training.bank import BitwiseONNModule
from onn_polar.training.base import DecoderModule
from onn_polar.training.data import CURVE_SETTINGS, SIMULATION_SETTINGS
from onn_polar.training.receiver import ReceiverModule
from onn_polar.user_classes import find_class

Config: TypeAlias = PathLike | Mapping[str, Any]

UNNAMED = "(not named)"  # stands for a checkpoint's custom features until the user names them

_MODELS: dict[str, type[DecoderModule]] = {
    kind.checkpoint_name: kind for kind in (BitwiseONNModule, ReceiverModule)
}
_FILES = ("data.received", "data.messages", "data.sent")
# These are never numbers.
_NAMES = (
    "trainer.default_root_dir",
    "data.key",
    "data.bits_key",
    "model.convolution",
    *_FILES,
    "data.columns",
    "data.bits_columns",
)
_LEVELS = {
    "data.ebno_db": parse_interval,
    "data.val_ebno_db": parse_points,
    "data.test_ebno_db": parse_points,
}
_NUMBER = re.compile(r"[-+]?\.?\d[\d_.]*([eE][-+]?\d+)?")
_DESIGN = {"construction", "design_ebno_db"}
_SECTIONS = ("model", "data", "trainer")


def settled(key: str, value: Any) -> Any:
    """A setting, or a dict of them, in the types that JSON has."""
    if key in _LEVELS and value is not None:
        return list(_LEVELS[key](key, value))
    if key == "data.channel" and isinstance(value, Mapping):
        return channel_text(*name_and_parameters(value))
    if isinstance(value, Mapping):
        # A heading with nothing under it changes nothing.
        items = [(k, v) for k, v in value.items() if key or v is not None]
        return {k: settled(f"{key}.{k}" if key else k, v) for k, v in items}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if key in _FILES:
        return value
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [item if isinstance(item, str) else settled(key, item) for item in value]
    if not isinstance(value, str) or key in _NAMES or ".init_args." in key:
        return value
    if key in ("model.bits", "model.info_set") and re.fullmatch(r"[-\d,\s\[\]]+", value):
        return [int(word) for word in re.findall(r"-?\d+", value)]
    if not key.startswith("trainer.") and re.fullmatch(r"[-+]?\d+(:[\d.]+)+", value):
        raise InputError(f"{key} takes one number, not the range {value}")
    return load_yaml(value) if _NUMBER.fullmatch(value) else value


def names_a_class(value: object) -> bool:
    """Whether `model` is given as a class, rather than as settings or a file of them."""
    if not isinstance(value, str):
        return isinstance(value, type)
    is_file = Path(value).suffix in (".yaml", ".yml", ".json")
    return bool(re.fullmatch(r"[\w.:]+", value)) and not is_file and not Path(value).is_file()


def _is_text(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bool | int | float | str | None)


@dataclass
class Settings:
    model_class: type[DecoderModule] | None = None  # None if no config names one
    layers: list[dict[str, Any]] = field(default_factory=list)
    objects: dict[str, Any] = field(default_factory=dict)  # by dotted key
    given: set[str] = field(default_factory=set)  # the dotted keys that the user has set
    files: list[PathLike] = field(default_factory=list)  # that describe the code
    list_size: int | None = None  # that the code was designed for

    def add(self, config: Config) -> None:
        layer = dict(config) if isinstance(config, Mapping) else read_config(os.fspath(config))
        if "n" in layer and not isinstance(config, Mapping):
            raise InputError(f"{config} describes a code, not a run; give it as `model.code`")
        if "model.code" in layer:
            self.add({"model": {"code": layer.pop("model.code")}})
        model = layer.get("model")
        model = {"class_path": model} if names_a_class(model) else model
        if isinstance(model, Mapping):
            layer["model"] = own = dict(model)
            if (named := own.pop("class_path", None)) is not None:
                self.model_class = find_class("model", named, DecoderModule, _MODELS)
            own |= own.pop("init_args", None) or {}
            if (code := own.pop("code", None)) is not None:
                # It takes the place of earlier code options, and config.yaml then describes it.
                options = given_options(code, {})
                self.files += code_files(code, options)
                self.list_size = designed_list(code)
                given = {name: value for name, value in own.items() if value is not None}
                # A code that names no modulation takes the receiver's.
                cleared = dict.fromkeys(name for name in OPTION_NAMES if name != "modulation")
                layer["model"] = cleared | own | options | given
        layer = settled("", layer)
        for section in _SECTIONS:
            if isinstance(part := layer.get(section), dict):
                self.given |= {f"{section}.{k}" for k, v in part.items() if v is not None}
                self._set_aside(f"{section}.", part)
            elif not isinstance(part, str | None):
                raise InputError(
                    f"{section} must be a dict of settings, not a {type(part).__name__}. "
                    "A module or data module that is already built goes to your own Trainer."
                )
        self._set_aside("", layer)
        self.layers.append(layer)

    def _set_aside(self, prefix: str, settings: dict[str, Any]) -> None:
        for name, value in list(settings.items()):
            key = prefix + str(name).removesuffix("+")
            if key == prefix + str(name):
                self.objects.pop(key, None)
            if _is_text(value):
                continue
            if key in ("trainer.callbacks", "trainer.plugins"):
                items = value if isinstance(value, list) else [value]
                settings[name] = [item for item in items if _is_text(item)]
                self.objects.setdefault(key, []).extend(i for i in items if not _is_text(i))
            else:
                self.objects[key] = settings.pop(name)


def _saved_data(checkpoint: Checkpoint, given: set[str]) -> dict[str, Any]:
    """The checkpoint's data settings, without those that the user's own frames replace."""
    data, part = dict(checkpoint.data), checkpoint.header["data"]
    replaced: Sequence[str] = ()
    if "data.received" in given:
        replaced = (*RECORDING_SETTINGS, *SIMULATION_SETTINGS, *CURVE_SETTINGS)
    elif "data.channel" in given:
        replaced = RECORDING_SETTINGS
    elif part and part["name"] == RECORDED:
        if "received" not in data or not data.keys() & {"messages", "sent"}:
            raise InputError(f"{checkpoint.path} was trained on arrays; give `data.received`")
    elif (channel := checkpoint.channel("`data.channel`")) != "awgn":
        data["channel"] = channel
    return {name: value for name, value in data.items() if name not in replaced}


def _saved(checkpoint: Checkpoint, kind: type[DecoderModule], given: set[str]) -> dict[str, Any]:
    model, data = checkpoint.settings_for(kind), _saved_data(checkpoint, given)
    seed = data.pop("seed", model.pop("seed", 0))
    if "features" in model and model["features"] not in BUILT_IN:
        model["features"] = UNNAMED
    # A bank's code cannot change, but a construction must be carried out to see whether it would.
    names = {key.removeprefix("model.") for key in given}
    model = code_to_keep(model, names if checkpoint.takes_any_code else names & _DESIGN)
    trainer = checkpoint.header["trainer"] if checkpoint.data else {}
    return {"seed_everything": seed, "model": model, "data": data, "trainer": trainer}


def listed_configs(config: Config | Sequence[Config]) -> list[Config]:
    return [config] if isinstance(config, str | os.PathLike | Mapping) else list(config)


def read_settings(
    checkpoint: Checkpoint | None, configs: Sequence[Config], arguments: Sequence[str] = ()
) -> tuple[Settings, type[DecoderModule]]:
    """The settings, and the model's class. Only the names in `arguments` are looked at."""
    settings = Settings()
    for config in ["callbacks/default.yaml", *configs]:
        settings.add(config)
    settings.given |= {flag[2:].partition("=")[0] for flag in arguments if flag.startswith("--")}
    kind = settings.model_class or (_MODELS[checkpoint.kind] if checkpoint else BitwiseONNModule)
    if checkpoint:
        if checkpoint.kind != kind.checkpoint_name:
            raise InputError(
                f"{checkpoint.path} holds a {checkpoint.kind}, not a {kind.checkpoint_name}"
            )
        settings.layers.insert(1, settled("", _saved(checkpoint, kind, settings.given)))
    if settings.list_size and kind.takes_uncoded and "model.list_size" not in settings.given:
        settings.layers.append({"model": {"list_size": settings.list_size}})
    return settings, kind


def concise(error: Exception) -> str:
    """Jsonargparse's account of an error in one line, without each type that did not match."""
    text = str(error)
    key, value = re.search(r'Parser key "([^"]+)"', text), re.findall(r"G\w+ value: (.*)", text)
    if key and value and not re.search("callbacks|logger|^optimizer|^lr_scheduler", key[1]):
        kinds = dict.fromkeys(re.findall(r"Expected an? <class '(?!NoneType)(\w+)'>", text))
        expected = f" (expected {' or '.join(kinds)})" if kinds else ""
        return f"{key[1]} cannot be {value[-1]}{expected}"
    return " ".join(text.split())[:500]
