"""Checkpoints: Lightning's layout plus a format version, read without running anything.

Reading needs torch alone. The file is unpickled with `weights_only=True`, its settings must be
plain values, and no name in it is ever imported.
"""

import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from onn_polar.coding.code import PolarCode
from onn_polar.errors import InputError
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Features
from onn_polar.network.registry import BUILT_IN, features_class

FORMAT_VERSION = 1
KEY = "onn_polar"

# The Trainer arguments that a checkpoint restores. None of them can name a class.
TRAINER_SETTINGS = (
    "max_steps",
    "val_check_interval",
    "log_every_n_steps",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "precision",
)


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(item is None or isinstance(item, bool | int | float | str) for item in items)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    code: PolarCode
    model: dict[str, Any]  # the arguments of BitwiseONNModule
    data: dict[str, Any]  # the arguments of AWGNPolarDataModule, if one was used
    trainer: dict[str, Any]
    training_ebno_db: list[float] | None
    contents: dict[str, Any]

    @property
    def step(self) -> int:
        return int(self.contents["global_step"])

    def features(self, named: object, option: str) -> type[Features]:
        """The class of its inputs. One that is not built in must be named by the user."""
        saved = self.model["features"]
        if saved not in BUILT_IN and named is None:
            raise InputError(
                f"{self.path} was trained with the custom features {saved!r}, and a checkpoint "
                f"never imports code. If you trust that class, name it with {option}."
            )
        return BUILT_IN[saved] if saved in BUILT_IN else features_class(named)

    def bank(self, features: object = None, option: str = "features=") -> Bank:
        inputs = self.features(features, option)(self.code)
        bank = Bank(inputs, self.model["width"], self.model["bits"])
        state = self.contents["state_dict"]
        try:
            bank.load_state_dict({name: state[f"bank.{name}"] for name in ("weight", "signs")})
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"the weights in {self.path} do not fit its code, width and features"
            ) from error
        if not bank.weight.isfinite().all():
            raise InputError(f"the weights in {self.path} are not finite: its training diverged")
        return bank.requires_grad_(False)


def load_tensors(path: Path, what: str) -> Any:
    """`torch.load` for tensors and plain values only, after the archive's own checksums."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            if zipfile.is_zipfile(stream) and zipfile.ZipFile(stream).testzip():
                raise ValueError("a checksum is wrong")
            stream.seek(0)
            return torch.load(stream, map_location="cpu", weights_only=True)
        # A damaged pickle can raise nearly anything.
        except Exception as error:
            if "GLOBAL" in str(error):
                cause = "it holds Python objects, and loading those could run code"
            else:
                cause = "it is damaged, cut short or of another format"
            raise InputError(f"cannot read {path} as {what}: {cause}") from error


def read_checkpoint(path: PathLike) -> Checkpoint:
    file = existing_file("checkpoint", path)
    contents = load_tensors(file, "a checkpoint")
    header = contents.get(KEY) if isinstance(contents, dict) else None
    if not isinstance(header, dict) or not isinstance(header.get("format_version"), int):
        raise InputError(f"{path} is not an onn-polar checkpoint")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {header['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade onn-polar."
        )
    try:
        model = dict(contents["hyper_parameters"])
        data = dict(contents.get("datamodule_hyper_parameters", {}))
        trainer = {name: header["trainer"][name] for name in TRAINER_SETTINGS}
        levels = header["training_ebno_db"]
        for name, value in [*model.items(), *data.items(), *trainer.items(), ("levels", levels)]:
            # Lightning's parser would import a class named under `code`, `_x` or `x.class_path`.
            if not _is_plain(value) or not re.fullmatch(r"[a-z]\w*", name) or name == "code":
                raise ValueError(f"{name} is not a plain setting")
        kinds = {"features": str, "width": int, "bits": list | None, "info_set": list}
        if not all(isinstance(model[name], kind) for name, kind in kinds.items()):
            raise ValueError("a setting has the wrong type")
        if not isinstance(contents["state_dict"], dict) or contents["global_step"] < 0:
            raise ValueError("it has no weights")
        code = PolarCode(model["n"], model["info_set"], model["bit_reversed"])
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint {path} is damaged: {error!r}") from error
    return Checkpoint(file, code, model, data, trainer, levels, contents)


def load_decoder(
    path: PathLike, list_size: int = 1, *, features: type[Features] | str | None = None
) -> BankDecoder:
    """The trained bank in a checkpoint, as a decoder. Its code is `decoder.code`.

    `features` names the class of a bank that was trained on features of your own.
    """
    return BankDecoder(read_checkpoint(path).bank(features), list_size)
