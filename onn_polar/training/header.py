"""What a run records of itself: its code's settings, and its checkpoints' own entry."""

from typing import Any

from lightning.pytorch import Trainer

from onn_polar.coding.base import Code
from onn_polar.coding.saved import code_name
from onn_polar.errors import check_number
from onn_polar.files.checkpoints.header import (
    FORMAT_VERSION,
    RECORDED,
    TRAINER_SETTINGS,
    Header,
    Named,
)
from onn_polar.files.codes.info_sets import DEFAULT_DESIGN, code_from_settings
from onn_polar.training.data import PolarDataModule
from onn_polar.user_classes import is_plain


def model_code(
    construction: str, design_ebno_db: float, bit_reversed: bool, **options: Any
) -> tuple[Code, dict[str, Any]]:
    """The code of a module's arguments, whose defaults count as not given, and its settings."""
    code = code_from_settings(
        construction=None if construction == DEFAULT_DESIGN[0] else construction,
        design_ebno_db=design_ebno_db,
        bit_reversed=bit_reversed or None,
        **options,
    )
    design = {
        "construction": construction,
        "design_ebno_db": check_number("design_ebno_db", design_ebno_db),
    }
    return code, {"n": code.n, "k": code.k} | design | code.parameters


def header(code: Code, model: Named, optimization: list[Named], trainer: Trainer) -> Header:
    """As it is for frames from the user's own loader."""
    settings = {name: getattr(trainer, name) for name in TRAINER_SETTINGS}
    return {
        "format_version": FORMAT_VERSION,
        "code": {"name": code_name(code.parameters), "parameters": code.parameters},
        "model": model,
        "channel": None,
        "data": None,
        "training_ebno_db": None,
        "optimization": optimization,
        "trainer": {name: value for name, value in settings.items() if is_plain(value)},
    }


def describe_data(entry: Header, data: PolarDataModule, recording: dict[str, Any]) -> None:
    """Add the frames' source. `recording` is what the model knows of those that it has met."""
    entry["training_ebno_db"] = data.training_ebno_db
    if data.is_recorded:
        entry["channel"] = {"name": RECORDED, "parameters": recording}
        entry["data"] = {"name": RECORDED, "parameters": data.settings}
    else:
        entry["channel"] = {"name": data.channel.name, "parameters": data.channel.parameters}
        entry["data"] = {"name": "simulated", "parameters": data.settings}
