"""The entry that this package adds to Lightning's checkpoint, and its earlier versions."""

import math
import re
from typing import Any, NotRequired, TypedDict

from onn_polar.channels.registry import STANDARD_PARAMETERS
from onn_polar.channels.standard import PRESETS
from onn_polar.coding.saved import EXTRAS, PARAMETERS
from onn_polar.errors import InputError
from onn_polar.link.recording import RECORDED
from onn_polar.sync.template import Template
from onn_polar.user_classes import is_plain

FORMAT_VERSION = 3
KEY = "onn_polar"
BANK, RECEIVER = "bank", "receiver"

# The Trainer arguments that a checkpoint restores. None of them can name a class.
TRAINER_SETTINGS = (
    "max_steps",
    "val_check_interval",
    "log_every_n_steps",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "precision",
)
_ANY_MODEL = (
    "n k construction design_ebno_db info_set bit_reversed width optimizer lr schedule "
    f"warmup_steps weight_decay adam_eps seed momentum values {' '.join(EXTRAS)}"
)
_ANY_DATA = (
    "ebno_db batch_size train_size labels list_size val_size val_ebno_db test_size test_ebno_db "
    "seed modulation"
)
# The names that this release knows for each part, and their parameters.
KNOWN = {
    "code": {name: " ".join([*own, "modulation"]) for name, own in PARAMETERS.items()},
    "channel": dict.fromkeys(PRESETS, " ".join(STANDARD_PARAMETERS))
    | {"ising": "", RECORDED: f"complex fingerprints signature {' '.join(Template._fields)}"},
    "model": {
        BANK: f"{_ANY_MODEL} features loss bits init_scale paired_init gpu_precision "
        "train_second_layer normalize architecture",
        RECEIVER: f"{_ANY_MODEL} window memory reach stream list_size prior",
    },
    "data": {
        "simulated": _ANY_DATA,
        RECORDED: f"{_ANY_DATA} received messages sent format key layout bits_key bits_layout "
        "columns bits_format bits_columns delay offset skip_frames frames",
    },
}


class Named(TypedDict):
    """A built-in name, or the `module.Class` of a user's own, which is never imported."""

    name: str
    parameters: dict[str, Any]


class Header(TypedDict):
    format_version: int
    code: Named
    model: Named
    channel: Named | None  # None, like the next two, for frames from the user's own loader
    data: Named | None
    training_ebno_db: list[float] | None
    optimization: list[Named] | None  # the user's own optimiser and schedulers; None if unknown
    trainer: dict[str, Any]
    input_constants: NotRequired[dict[str, list[float]]]  # of a bank's features
    amplitude: NotRequired[float | None]  # a bank's; before version 3, from `training_ebno_db`


def is_subclassed(module: type) -> bool:
    """Whether a Lightning module is the user's own. Ours each declare their `checkpoint_name`."""
    return "checkpoint_name" not in vars(module)


def known_settings(part: str, name: str) -> set[str]:
    return set(KNOWN[part][name].split())


def unknown(path: object, what: str, names: Any) -> InputError:
    return InputError(
        f"{path} has {what} that this release does not know ({', '.join(sorted(names))}). "
        "Upgrade onn-polar or, if a subclass of your own wrote it, name that class with `model`."
    )


def _from_version_1(contents: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held one kind of each part, and its settings in Lightning's own entries."""
    model, old = contents["hyper_parameters"], contents[KEY]
    code = {name: model[name] for name in ("n", "info_set", "bit_reversed")}
    return {
        **old,
        "code": {"name": "polar", "parameters": code},
        "model": {"name": BANK, "parameters": model},
        "channel": {"name": "awgn", "parameters": {}},
        "data": {
            "name": "simulated",
            "parameters": contents.get("datamodule_hyper_parameters", {}),
        },
        "optimization": None,
    }


def _check_plain(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        # Lightning's parser would import a class named under `code`, `_x` or `x.class_path`.
        is_word = re.fullmatch(r"[A-Za-z]\w*", name) and name not in ("code", "class_path")
        if not is_word or not is_plain(value):
            raise ValueError(f"{name} is not a plain setting")


def _check_part(path: object, part: str, value: Named, strict: bool) -> None:
    if value.keys() != {"name", "parameters"} or not isinstance(value["name"], str):
        raise ValueError(f"its {part} is not a name with parameters")
    name, parameters = value["name"], value["parameters"]
    _check_plain(parameters)
    is_users_own = part == "optimization" or (part in ("model", "channel") and "." in name)
    names = name.split("+") if part == "channel" else [name]
    if is_users_own:
        return
    if not set(names) <= KNOWN[part].keys():
        raise unknown(path, f"a {part}", [name])
    if strict and (extra := parameters.keys() - known_settings(part, names[0])):
        raise unknown(path, f"{part} settings", extra)


def read_header(path: object, contents: Any) -> Header:
    """The entry in today's form, with every name known and every setting plain.

    A malformed one raises whatever its use does, which `read_checkpoint` reports as damage.
    """
    header: Any = contents.get(KEY) if isinstance(contents, dict) else None
    if not isinstance(header, dict) or not isinstance(header.get("format_version"), int):
        raise InputError(f"{path} is not an onn-polar checkpoint")
    version = header["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {version}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade onn-polar."
        )
    if version == 1:
        header = _from_version_1(contents)
    extra = header.keys() - Header.__annotations__.keys()
    if extra := extra | header["trainer"].keys() - set(TRAINER_SETTINGS):
        raise unknown(path, "settings", extra)
    _check_plain(header["trainer"] | {"training_ebno_db": header["training_ebno_db"]})
    _check_plain(header.get("input_constants", {}))
    if header.get("amplitude") is not None and not 0 < header["amplitude"] < math.inf:
        raise ValueError("its amplitude is out of range")
    if (levels := header["training_ebno_db"]) and not -1000 < levels[0] <= levels[1] < 1000:
        raise ValueError("its training range is not one")
    for part in KNOWN:
        if header[part] is not None or part in ("code", "model"):
            # Version 1 did not say whether a subclass added settings, so their user judges them.
            _check_part(path, part, header[part], strict=version > 1)
    for item in header["optimization"] or []:
        _check_part(path, "optimization", item, strict=False)
    if contents["hyper_parameters"] != header["model"]["parameters"]:
        _check_plain(contents["hyper_parameters"])
        raise ValueError("its two records of the model's settings differ")
    checked: Header = header
    return checked
