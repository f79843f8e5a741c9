"""Checkpoints: Lightning's layout plus a format version, read without running anything.

Reading needs torch alone. The file is unpickled with `weights_only=True`, its settings must be
plain values, and no name in it is ever imported.
"""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from onn_polar.channels.base import channel_text
from onn_polar.channels.registry import is_users_own
from onn_polar.channels.trellis import most_memory
from onn_polar.coding.base import Code, check_code
from onn_polar.coding.saved import EXTRAS, saved_code
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.detectors.linear import LinearModels
from onn_polar.detectors.net import MAX_WIDTH, ChannelNet
from onn_polar.detectors.shape import MAX_REACH, MAX_WINDOW, Shape
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.header import (
    BANK,
    RECEIVER,
    Header,
    is_subclassed,
    known_settings,
    read_header,
    unknown,
)
from onn_polar.files.checkpoints.names import checkpoint_file
from onn_polar.files.paths import PathLike
from onn_polar.files.tensors import load_tensors
from onn_polar.link.frames import MAX_VALUES, TrainingRecord
from onn_polar.link.recording import RECORDED
from onn_polar.modulation.base import Modulation
from onn_polar.modulation.bpsk import BPSK
from onn_polar.modulation.registry import MODULATIONS
from onn_polar.network.bank import Bank, BaseBank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Features
from onn_polar.network.joint import JointMLP
from onn_polar.network.normalization import training_amplitude
from onn_polar.network.registry import BUILT_IN, features_class
from onn_polar.receiver.search import Receiver
from onn_polar.sync.template import Template
from onn_polar.user_classes import argument_names, find_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    code: Code
    header: Header
    contents: dict[str, Any]

    @property
    def step(self) -> int:
        return int(self.contents["global_step"])

    @property
    def model(self) -> dict[str, Any]:
        """The arguments of the Lightning module."""
        saved = self.header["model"]["parameters"]
        # Earlier formats had no choice of these.
        if "features" not in saved:
            return {"reach": 0, "stream": False} | saved
        loss = BUILT_IN.get(saved["features"], Features).loss_name
        later = {"loss": loss, "momentum": None, "train_second_layer": False, "normalize": True}
        return later | {"architecture": "bank"} | saved

    @property
    def amplitude(self) -> float | None:
        """A bank's. Earlier formats do not show it for frames from the user's own loader."""
        levels = None if self.model.get("values") else self.header["training_ebno_db"]
        implied = training_amplitude(levels, self.code.rate) if levels else None
        return self.header.get("amplitude", implied)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    @property
    def data(self) -> dict[str, Any]:
        """The arguments of the data module, if it was this package's."""
        return self.header["data"]["parameters"] if self.header["data"] else {}

    @property
    def subclass(self) -> str | None:
        """The name of the user's own module, if one wrote this file."""
        name = self.header["model"]["name"]
        return None if name in (BANK, RECEIVER) else name

    @property
    def kind(self) -> str:
        """`bank` or `receiver`, also for a subclass of either."""
        if not self.subclass:
            return self.header["model"]["name"]
        return BANK if "features" in self.model else RECEIVER

    @property
    def _recording(self) -> dict[str, Any] | None:
        channel = self.header["channel"]
        return channel["parameters"] if channel and channel["name"] == RECORDED else None

    @property
    def shape(self) -> Shape:
        """Of a receiver's detector, or of the baselines beside a bank."""
        settings = self.model if self.kind == RECEIVER else {"values": self.model["values"]}
        return Shape.of(settings, self.code.modulation)

    @property
    def takes_any_code(self) -> bool:
        return self.kind == RECEIVER

    @property
    def trained_on(self) -> TrainingRecord:
        recording, saved = self._recording or {}, self.header["channel"]
        is_built_in = saved and self._recording is None and not is_users_own(saved["name"])
        return TrainingRecord(
            self.header["training_ebno_db"],
            bool(recording.get("complex")),
            tuple(recording.get("fingerprints", ())),
            tuple(recording.get("signature", ())),
            channel_text(**saved) if saved and is_built_in else None,
            Template.from_saved(recording) if "response" in recording else None,
        )

    def channel(self, option: str) -> str:
        """The simulated channel that it was trained on. For any other, the user must name one."""
        saved = self.header["channel"]
        if self._recording is not None or (saved is None and self.model.get("values")):
            raise InputError(
                f"{self.path} was trained on recorded frames, and no more can be simulated. "
                f"Score it on a second recording, or name a channel with {option}."
            )
        if saved and is_users_own(saved["name"]):
            raise self.untrusted(f"channel {channel_text(**saved)!r}", option)
        return self.trained_on.channel or "awgn"

    def check_modulation(self, wanted: Modulation) -> None:
        if wanted != self.code.modulation:
            raise InputError(f"{self.path} was trained on {self.code.modulation}, not on {wanted}")

    def untrusted(self, what: str, option: str) -> InputError:
        return InputError(
            f"{self.path} was trained with the custom {what}, and a checkpoint never imports "
            f"code. If you trust that class, name it with {option}."
        )

    def settings_for(self, kind: type | None) -> dict[str, Any]:
        """The model's settings that this class takes.

        The others must be known ones, which that class fixes, or a recorded subclass's own.
        """
        # A `crc` that is no part of the code is a subclass's own setting of that name.
        foreign = set(EXTRAS) - self.code.parameters.keys()
        arguments = argument_names(kind) if kind else set()
        if kind and not is_subclassed(kind):
            arguments -= foreign
        extra = self.model.keys() - arguments - (known_settings("model", self.kind) - foreign)
        if extra and not self.subclass:
            raise unknown(self.path, "model settings", extra)
        return {name: value for name, value in self.model.items() if name in arguments}

    def features(self, named: object, option: str) -> type[Features]:
        """The class of its inputs. One that is not built in must be named by the user."""
        saved = self.model["features"]
        if saved not in BUILT_IN and named is None:
            raise self.untrusted(f"features {saved!r}", option)
        return BUILT_IN[saved] if saved in BUILT_IN else features_class(named)

    def load_weights(self, module: nn.Module, prefix: str = "") -> None:
        """Fill `module`, whose weights have this prefix here, with all of the file's weights."""
        state: dict[str, Tensor] = self.contents["state_dict"]
        if prefix and self.model.get("values"):  # which are no part of a decoder
            state = {name: state[name] for name in state if not name.startswith("baselines.")}
        if extra := state.keys() - {prefix + name for name in module.state_dict()}:
            if self.subclass and (prefix or not is_subclassed(type(module))):
                raise self.untrusted(f"model {self.subclass!r}", "`model`")
            raise unknown(self.path, "weights", sorted(extra)[:5])
        try:
            module.load_state_dict({name.removeprefix(prefix): state[name] for name in state})
        except RuntimeError as error:
            raise InputError(
                f"the weights in {self.path} do not fit its code, width and features"
            ) from error
        if not all(weight.isfinite().all() for weight in state.values()):
            raise InputError(f"the weights in {self.path} are not finite: its training diverged")

    def bank(
        self, features: object = None, model: object = None, option: str = "`features`"
    ) -> BaseBank:
        """The trained nets. `features` and `model` name the user's own classes, where needed."""
        bank: BaseBank
        if self.kind != BANK:
            raise InputError(f"{self.path} holds a receiver, and this is for the paper's bank")
        if model is not None and (self.subclass or self.header["format_version"] == 1):
            module: Any = find_class("model", model, nn.Module, {})
            if not hasattr(module, "build_net"):
                raise InputError(f"model must be a subclass of BitwiseONNModule, not {model!r}")
            if self.subclass and self.subclass.rpartition(".")[2] != module.__name__:
                log.warning("%s was trained as %s, not as %s", self.path, self.subclass, module)
            bank = module.load_from_checkpoint(self.path, features=features).bank
        else:
            self.settings_for(None)
            inputs = self.features(features, option)(self.code)
            inputs.use_loss(self.model["loss"])
            if constants := self.header.get("input_constants"):
                inputs.restore(constants)
            width, values = self.model["width"], self.model.get("values")
            if self.model["architecture"] == "mlp":
                bank = JointMLP(inputs, width, 0, values)
            else:
                trained = bool(self.model["train_second_layer"])
                bank = Bank(inputs, width, self.model["bits"], trained, values)
            self.load_weights(bank, "bank.")
            bank.amplitude = self.amplitude
        return bank.requires_grad_(False).eval()

    def decoder(
        self,
        list_size: int | None = None,
        features: object = None,
        model: object = None,
        code: Code | None = None,
        option: str = "`features`",
        normalize: bool | None = None,
    ) -> BankDecoder | Receiver:
        """A bank with a list of 1, or a receiver with its own list, for its own code or `code`.

        `normalize` is by default the bank's `model.normalize`.
        """
        decoder: BankDecoder | Receiver
        if self.kind == BANK:
            if code not in (None, self.code):
                raise InputError(f"{self.path} holds a bank for {self.code!r}, not for {code!r}")
            size = 1 if list_size is None else list_size
            scales = self.model["normalize"] if normalize is None else normalize
            decoder = BankDecoder(self.bank(features, model, option), size, scales)
            if self.model.get("values"):  # its nets are no model of the channel
                decoder.learned_channel = self.linear_models().linear
        else:
            self.settings_for(None)
            net = ChannelNet(self.shape, self.model["width"]).requires_grad_(False)
            self.load_weights(net, "net.")
            code = self.code if code is None else check_code(code)
            if code.modulation != BPSK or code.designed_list:  # any other may not have said
                self.check_modulation(code.modulation)
            code = code.sent_as(self.code.modulation)
            size = code.designed_list or self.model["list_size"]
            decoder = Receiver(net, SCLDecoder(code, size if list_size is None else list_size))
        decoder.trained_on = self.trained_on
        return decoder

    def linear_models(self) -> LinearModels:
        """The baselines beside a decoder that learned a channel."""
        models, state, prefix = LinearModels(self.shape), self.contents["state_dict"], "baselines."
        try:
            models.load_state_dict(
                {n[len(prefix) :]: state[n] for n in state if n.startswith(prefix)}
            )
        except RuntimeError as error:
            raise InputError(f"the checkpoint {self.path} is damaged: {error!r}") from error
        return models


def parse_checkpoint(path: Path, contents: Any) -> Checkpoint:
    """Check what was unpickled from `path`, in any format version."""
    try:
        header = read_header(path, contents)
        model = header["model"]["parameters"]
        kinds = {"features": str, "width": int, "bits": list | None}
        if header["model"]["name"] != BANK and "features" not in model:
            memory = most_memory(MODULATIONS[model.get("modulation") or "bpsk"])
            limits = {"window": MAX_WINDOW, "memory": memory, "width": MAX_WIDTH}
            limits |= {"reach": MAX_REACH, "stream": 1} if "reach" in model else {}
            kinds = dict.fromkeys([*limits, "values", "list_size"], int)
            if not all(0 <= model[name] <= limit for name, limit in limits.items()):
                raise ValueError("a setting is out of range")
        if not all(isinstance(model[name], kind) for name, kind in kinds.items()):
            raise ValueError("a setting has the wrong type")
        if model.get("values") not in (None, *range(1, MAX_VALUES + 1)):
            raise ValueError("its values for each symbol are out of range")
        weights = contents["state_dict"].values()
        if not all(isinstance(weight, Tensor) for weight in weights) or contents["global_step"] < 0:
            raise ValueError("it has no weights")
        if (
            (channel := header["channel"])
            and channel["name"] == RECORDED
            and "response" in channel["parameters"]
        ):
            Template.from_saved(channel["parameters"])
        code = header["code"]["parameters"]
        if any(model[name] != value for name, value in code.items()):
            raise ValueError("its model is for another code than the one that it names")
    except InputError:
        raise
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint {path} is damaged: {error!r}") from error
    try:
        return Checkpoint(path, saved_code(code), header, contents)
    except (InputError, TypeError) as error:
        raise InputError(f"the checkpoint {path} is damaged: {error}") from error


def read_checkpoint(path: PathLike) -> Checkpoint:
    file = checkpoint_file(path)
    return parse_checkpoint(file, load_tensors(file, "a checkpoint"))


def load_decoder(
    path: PathLike,
    list_size: int | None = None,
    *,
    features: type[Features] | str | None = None,
    model: type | str | None = None,
    code: Code | None = None,
    normalize: bool = True,
) -> BankDecoder | Receiver:
    """The trained bank or receiver in a checkpoint, as a decoder. Its code is `decoder.code`.

    `path` may also be `last`, the newest run in runs/, or `pretrained:b4096` or `pretrained:quick`.
    By default a bank has a list of 1, and a receiver its own. A receiver decodes any `code`, and
    a designed one with the list that it was designed for.
    `features` and `model` name your own classes, if a bank has your own inputs or nets.
    Without `normalize` a bank's nets get each frame as it is, as in the paper, and need unit gain.
    """
    checkpoint = read_checkpoint(path)
    if checkpoint.kind != BANK and not normalize:
        raise InputError(f"normalize is for a bank, and {path} holds a receiver")
    return checkpoint.decoder(list_size, features, model, code, "features=", normalize)
