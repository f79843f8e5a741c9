"""The arguments that LightningCLI is given: a checkpoint's settings, then configs, then flags.

Jsonargparse reads values as YAML 1.1, in which `1:5` is 65, so numbers are settled here first.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from onn_polar.coding.snr import parse_interval, parse_points
from onn_polar.errors import InputError
from onn_polar.files.checkpoint import Checkpoint
from onn_polar.files.config import load_yaml, read_config
from onn_polar.network.registry import BUILT_IN

UNNAMED = "(not named)"  # stands for a checkpoint's custom features until the user names them

_LEVELS = {
    "data.ebno_db": parse_interval,
    "data.val_ebno_db": parse_points,
    "data.test_ebno_db": parse_points,
}
_NUMBER = re.compile(r"[-+]?\.?\d[\d_.]*([eE][-+]?\d+)?")
_NUMERIC_FLAG = re.compile(r"--(seed_everything|(?:model|data|trainer)\.\w+)=([-+\[.\d].*)")


def _settled(key: str, value: Any) -> Any:
    if key in _LEVELS and value is not None:
        return list(_LEVELS[key](key, value))
    if isinstance(value, dict):
        # A heading with nothing under it changes nothing.
        items = [(k, v) for k, v in value.items() if key or v is not None]
        return {k: _settled(f"{key}.{k}" if key else k, v) for k, v in items}
    if not isinstance(value, str) or key == "trainer.default_root_dir":
        return value
    if key in ("model.bits", "model.info_set") and re.fullmatch(r"[-\d,\s\[\]]+", value):
        return [int(word) for word in re.findall(r"-?\d+", value)]
    if not key.startswith("trainer.") and re.fullmatch(r"[-+]?\d+(:[\d.]+)+", value):
        raise InputError(f"{key} takes one number, not the range {value}")
    return load_yaml(value) if _NUMBER.fullmatch(value) else value


def _flag(flag: str) -> str:
    if not (match := _NUMERIC_FLAG.fullmatch(flag)):
        return flag
    value = _settled(match[1], match[2])
    return flag if isinstance(value, str) else f"--{match[1]}={json.dumps(value)}"


def _saved(checkpoint: Checkpoint) -> dict[str, Any]:
    model, data = dict(checkpoint.model), dict(checkpoint.data)
    seed = data.pop("seed", model.pop("seed", 0))
    if model["features"] not in BUILT_IN:
        model["features"] = UNNAMED
    return {"seed_everything": seed, "model": model, "data": data, "trainer": checkpoint.trainer}


def lightning_arguments(
    checkpoint: Checkpoint | None, configs: Sequence[str | dict[str, Any]], flags: Sequence[str]
) -> list[str]:
    layers = [read_config("callbacks/default.yaml")]
    layers += [_saved(checkpoint)] if checkpoint else []
    layers += [read_config(config) if isinstance(config, str) else config for config in configs]
    return [
        *(f"--config={json.dumps(_settled('', layer))}" for layer in layers),
        *map(_flag, flags),
    ]


def concise(error: Exception) -> str:
    """Jsonargparse's account of an error in one line, without each type that did not match."""
    text = str(error)
    key, value = re.search(r'Parser key "([^"]+)"', text), re.findall(r"G\w+ value: (.*)", text)
    if key and value and "callbacks" not in key[1]:
        kinds = dict.fromkeys(re.findall(r"Expected an? <class '(?!NoneType)(\w+)'>", text))
        return f"{key[1]} cannot be {value[-1]}" + f" (expected {' or '.join(kinds)})" * bool(kinds)
    return " ".join(text.split())[:500]
