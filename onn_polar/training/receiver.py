"""The learned receiver as a Lightning module."""

import logging
from typing import Any

import torch
from torch import Tensor

from onn_polar.channels.trellis import MAX_MEMORY
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.detectors.linear import start_from
from onn_polar.detectors.net import (
    DEFAULT_MEMORY,
    DEFAULT_WINDOW,
    MAX_WIDTH,
    MAX_WINDOW,
    ChannelNet,
    word_loss,
)
from onn_polar.detectors.scaling import MAX_VALUES
from onn_polar.errors import InputError, check_integer, check_number
from onn_polar.evaluation.tally import Tally
from onn_polar.files.checkpoints.header import RECEIVER
from onn_polar.receiver.baselines import LinearModels
from onn_polar.receiver.search import DEFAULT_LIST, Receiver
from onn_polar.seeds import check_seed
from onn_polar.training.base import DecoderModule
from onn_polar.training.batches import Batch
from onn_polar.training.header import model_code
from onn_polar.training.optimization import optimizer_settings

log = logging.getLogger(__name__)

# The weights of the two terms of `ChannelNet.penalty`, against the loss of the whole training set.
_SHRINK, _SELECT = 8.0, 10.0


class ReceiverModule(DecoderModule):
    """One net that learns a channel from the bits sent through it, and decodes any code.

    Args:
        n: The block length, a power of two up to 1024 unless `nr` is given.
        k: The number of message bits; n/2 unless it or `info_set` is given.
        construction: How the information set is chosen: `ga`, `5g` or `rm`.
        design_ebno_db: The Eb/N0 for which `ga` designs the code.
        info_set: The information positions, or a file of them, in place of a construction.
        info_set_format: How to read `info_set`: `indices`, `frozen`, `ranking` and others; see
            docs/conventions.md.
        bit_reversed: Whether x = u B_N F rather than x = u F.
        width: The number of hidden neurons.
        window: The net sees the samples of this many bits on either side of its own. By default
            12, or fewer if the bits sent are a short PRBS, which the net could learn to predict.
        memory: The net sees this many earlier bits, and the trellis has 2^memory states.
        list_size: The receiver's default list, and that of the baselines beside it.
        prior: Scales the penalty on the weights, which fades as the training set grows.
        optimizer: `adam` or `sgd`.
        lr: The step size, 0.01 by default.
        schedule: After the warm-up, `linear` or `cosine` decay to 0, or `constant`.
        warmup_steps: Steps over which the step size rises to `lr`.
        weight_decay: The share of each weight removed per step, per unit of step size.
        adam_eps: Adam's epsilon.
        momentum: SGD's momentum, 0 by default, or Adam's first beta, 0.9 by default.
        seed: The seed of the starting weights.
        values: The real values received for each bit. By default, as many as the data has.
        crc: A CRC after the message: `crc6`, `crc11`, `crc16`, `crc24a`, `crc24b`, `crc24c`, or a
            polynomial such as `x^8+x^2+x+1`.
        convolution: The octal polynomial of a PAC code, such as `133`.
        nr: 5G's whole chain for `uci`, `dci` or `bch`, from k payload bits to n sent.
        rnti: The mask of a DCI's CRC.
    """

    checkpoint_name = RECEIVER
    fixed_settings = ("width", "window", "memory", "optimizer", "values")
    settings_from_data = ("values", "window")
    headline = "receiver"
    net_names = ("any",)
    training_ebno_db = (0.0, 8.0)
    label_kinds = ("bits",)
    takes_uncoded = True

    def __init__(
        self,
        n: int = 128,
        k: int | None = None,
        construction: str = "ga",
        design_ebno_db: float = 2.0,
        info_set: list[int] | str | None = None,
        info_set_format: str | None = None,
        bit_reversed: bool = False,
        width: int = 128,
        window: int | None = None,
        memory: int = DEFAULT_MEMORY,
        list_size: int = DEFAULT_LIST,
        prior: float = 1.0,
        optimizer: str = "adam",
        lr: float | None = None,
        schedule: str = "linear",
        warmup_steps: int = 50,
        weight_decay: float = 0.0,
        adam_eps: float = 1e-5,
        momentum: float | None = None,
        seed: int = 0,
        values: int | None = None,
        crc: str | None = None,
        convolution: str | None = None,
        nr: str | None = None,
        rnti: int | None = None,
    ) -> None:
        code, settings = model_code(
            *(construction, design_ebno_db, bit_reversed),
            n=n,
            k=k,
            info_set=info_set,
            info_set_format=info_set_format,
            crc=crc,
            convolution=convolution,
            nr=nr,
            rnti=rnti,
        )
        settings |= {
            "width": check_integer("width", width, 2, MAX_WIDTH),
            "window": None if window is None else check_integer("window", window, 0, MAX_WINDOW),
            "memory": check_integer("memory", memory, 0, MAX_MEMORY),
            "list_size": check_integer("list_size", list_size, 1, MAX_LIST),
            "prior": check_number("prior", prior, 0),
            "seed": check_seed(seed),
            "values": None if values is None else check_integer("values", values, 1, MAX_VALUES),
        }
        settings |= optimizer_settings(
            optimizer, lr, schedule, warmup_steps, weight_decay, adam_eps, momentum
        )
        super().__init__(code, settings)
        self.list_size = list_size
        self._build()

    def _build(self) -> None:
        settings = self.settings
        window = DEFAULT_WINDOW if settings["window"] is None else settings["window"]
        shape = settings["values"] or 1, window, settings["memory"]
        self.net = ChannelNet(*shape, settings["width"], settings["seed"])
        self.baselines = LinearModels(*shape)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if None in (self.settings["values"], self.settings["window"]):  # the user's own loader
            self._adopt({"values": self.net.values, "window": self.net.window})

    def _needs_calibration(self) -> bool:
        return not self.weights_loaded and not self.net.scaling.fitted

    def _window_for(self, register: int) -> int:
        """Inputs that span more of a PRBS than its register let the net predict the bits.

        They span the history and the window, with two bits more for the channel's echo.
        """
        window: int | None = self.settings["window"]
        safe = min((register - 3) // 2, register - 1 - self.settings["memory"])
        found = f"bits sent come from a shift register of {register}, which the net could learn"
        if safe < 0:
            raise InputError(f"the {found}; record a longer PRBS, or lower `model.memory`")
        if window is None and safe < DEFAULT_WINDOW:
            log.warning("the %s, so `model.window` is %d. PRBS31 needs no limit.", found, safe)
        elif window and window > safe:
            log.warning(
                "the %s: with `model.window` above %d, error rates may read low", found, safe
            )
        return min(safe, DEFAULT_WINDOW) if window is None else window

    def _calibrate(self, y: Tensor, bits: Tensor) -> None:
        assert self.data
        if (recording := self.data.recording) and recording.register:
            self._adopt({"window": self._window_for(recording.register)})
        self._adopt({"values": self.data.values, "window": self.net.window})
        assert self.baselines
        self.baselines.fit(y, bits)
        start_from(self.net, self.baselines.linear)

    def decoder(self, list_size: int | None = None) -> Receiver:
        """The receiver that shares this module's weights."""
        return Receiver(self.code, self.net, list_size or self.list_size)

    def describe(self) -> str:
        net = self.net
        return (
            f"a receiver of width {net.width:,}, window {net.window} and memory {net.memory} "
            f"for the {self.code} code"
        )

    def estimate(self, scores: Tensor) -> Tensor:
        return (scores / 2).tanh()

    @property
    def first_layer(self) -> Tensor:
        return self.net.weight[None]

    def net_inputs(self, y: Tensor, messages: Tensor) -> list[Tensor]:
        z = self.net.inputs(y, self.code.encode(messages))
        return [z[:: self.code.n + 1]]  # windows that do not overlap

    def forward(self, y: Tensor) -> Tensor:
        """Each position's score [frames, n, 2^memory] for each history."""
        return self.net.forward(y)

    def _outputs(self, batch: Batch) -> dict[str, Any]:
        """The loss is a mean over each frame's bits, and a sum over the frames."""
        bits = batch.bits_sent(self.code)
        loss, odds = word_loss(self.net(batch.y), bits)
        targets = 2.0 * bits.reshape(-1, 1) - 1
        return {"loss": loss / self.code.n, "scores": odds.reshape(-1, 1), "targets": targets}

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        batch = self._batch(batch)
        outputs = self._outputs(batch)
        loss = outputs["loss"] * (self.trainer.world_size / batch.total)
        if self.data and (frames := self.data.training_frames):
            weight = self.settings["prior"] / (frames * self.code.n)
            loss = loss + weight * self.net.penalty(_SHRINK, _SELECT)
        return outputs | {"loss": loss}

    @torch.no_grad()
    def _count(self, batch: Batch, tally: Tally, known: dict[str, Tensor]) -> dict[str, Any]:
        unaided = Receiver(self.code, self.net, self.list_size, rescore=False)
        for name, each in (("receiver", self.decoder()), (f"net-scl{self.list_size}", unaided)):
            tally.add(name, batch.messages, each(batch.y, None, batch.scrambler))
        self._count_baselines(batch, tally, known)
        return {"targets": None} if batch.targets is None else self._outputs(batch)
