"""The learned receiver as a Lightning module."""

import logging
from typing import Any

import torch
from torch import Tensor

from onn_polar.channels.trellis import MAX_MEMORY, most_memory
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.detectors.linear import LinearModels, chosen_shape, start_from
from onn_polar.detectors.net import MAX_WIDTH, ChannelNet
from onn_polar.detectors.shape import MAX_REACH, MAX_WINDOW, Shape
from onn_polar.detectors.word_loss import word_loss
from onn_polar.errors import InputError, check_integer, check_number
from onn_polar.evaluation.tally import Tally
from onn_polar.files.checkpoints.header import RECEIVER
from onn_polar.files.codes.description import CodeLike
from onn_polar.receiver.search import DEFAULT_LIST, Receiver
from onn_polar.training.base import DecoderModule
from onn_polar.training.batches import Batch

log = logging.getLogger(__name__)

# The weights of the two terms of `ChannelNet.penalty`, against the loss of the whole training set.
_SHRINK, _SELECT = 8.0, 10.0


class ReceiverModule(DecoderModule):
    """One net that learns a channel from the bits sent through it, and decodes any code.

    Args:
        width: The number of hidden neurons.
        window: The net sees the samples of this many symbols on either side of its own. By default
            as many as carry 12 bits, or fewer if a short PRBS was sent, which it could predict.
        memory: The net sees this many earlier symbols, which are the state of the trellis. By
            default as many as 4 bits fill.
        reach: The front end, a least-squares equaliser before the net, sees this many symbols on
            either side. By default it is chosen on held-out frames, and BPSK with short echoes
            has none.
        stream: Whether frames follow each other without a pause, and are detected across their
            edges. By default that is found from a recording.
        list_size: The receiver's default list, and that of the baselines beside it.
        prior: Scales the penalty on the weights, which fades as the training set grows.
        **shared: The code options, (128,64) by default, and the settings of `DecoderModule`.
    """

    default_length = 128
    checkpoint_name = RECEIVER
    fixed_settings = (
        "width",
        "window",
        "memory",
        "reach",
        "stream",
        "optimizer",
        "values",
        "modulation",
    )
    settings_from_data = ("values", "window", "memory", "reach", "stream")
    headline = "receiver"
    net_names = ("any",)
    training_ebno_db = (0.0, 8.0)
    label_kinds = ("bits",)
    takes_uncoded = True

    def __init__(
        self,
        code: CodeLike | None = None,
        *,
        width: int = 128,
        window: int | None = None,
        memory: int | None = None,
        reach: int | None = None,
        stream: bool | None = None,
        list_size: int = DEFAULT_LIST,
        prior: float = 1.0,
        **shared: Any,
    ) -> None:
        super().__init__(code, **shared)
        self.list_size = check_integer("list_size", list_size, 1, MAX_LIST)
        if stream not in (None, True, False):
            raise InputError(f"stream must be true or false, not {stream!r}")
        distances = {"window": (window, MAX_WINDOW), "memory": (memory, MAX_MEMORY)}
        self._configure(
            {
                name: None if given is None else check_integer(name, given, 0, most)
                for name, (given, most) in (distances | {"reach": (reach, MAX_REACH)}).items()
            }
            | {
                "width": check_integer("width", width, 2, MAX_WIDTH),
                "stream": stream,
                "list_size": self.list_size,
                "prior": check_number("prior", prior, 0),
            }
        )

    def _build(self) -> None:
        settings, modulation = self.settings, self.code.modulation
        shape = Shape.of(settings, modulation)
        check_integer(f"with {modulation}, memory", shape.memory, 0, most_memory(modulation))
        self.net = ChannelNet(shape, settings["width"], settings["seed"])
        self.baselines, self.margin = LinearModels(shape), shape.margin

    def _settle(self, shape: Shape) -> None:
        self._adopt({name: getattr(shape, name) for name in self.settings_from_data})

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._settle(self.net.shape)  # for the user's own loader

    def _needs_calibration(self) -> bool:
        return not self.weights_loaded and not self.net.scaling.fitted

    def _window_for(self, register: int) -> int:
        """Inputs that span more of a PRBS than its register let the net predict the bits.

        They span the history and the window, with two symbols more for the channel's echo.
        """
        window, memory = self.net.shape.window, self.net.shape.memory
        safe = min((register - 3) // 2, register - 1 - memory)
        found = f"bits sent come from a shift register of {register}, which the net could learn"
        if safe < 0:
            raise InputError(f"the {found}; record a longer PRBS, or lower `model.memory`")
        if window > safe and self.settings["window"] is None:
            log.warning("the %s, so `model.window` is %d. PRBS31 needs no limit.", found, safe)
            return safe
        if window > safe:
            log.warning(
                "the %s: with `model.window` above %d, error rates may read low", found, safe
            )
        return window

    def _calibrate(self) -> None:
        assert self.data
        recording, most = self.data.recording, MAX_REACH
        shape = self.net.shape._replace(values=self.data.values)
        if recording and recording.register:
            # No symbol may be in reach twice.
            most = min(most, 2 ** (recording.register - 2))
            shape = shape._replace(window=self._window_for(recording.register))
        may_stream = bool(recording) and self.settings["stream"] is not False
        is_coded = not recording or recording.is_coded
        y, bits = self._fitted_frames(MAX_REACH if may_stream else 0)
        self._settle(chosen_shape(shape, y, bits, may_stream, is_coded, most))
        assert self.baselines
        y, bits = self._fitted_frames(self.margin)
        self.baselines.fit(y, bits)
        # Without a front end the net has to learn any products by itself.
        start_from(
            self.net, self.baselines.volterra if self.net.front_end else self.baselines.linear
        )
        self.net.count_source(bits)

    def decoder(self, list_size: int | None = None) -> Receiver:
        """The receiver that shares this module's weights."""
        receiver = Receiver(self.net, SCLDecoder(self.code, list_size or self.list_size))
        receiver.trained_on = self.trained_on
        return receiver

    def describe(self) -> str:
        shape = self.net.shape
        sizes = f"width {self.net.width:,}, window {shape.window} and memory {shape.memory}"
        front = f", behind a front end of reach {shape.reach}," if shape.has_front_end else ""
        stream = " in a stream" if shape.stream else ""
        return f"a receiver of {sizes}{front} for the {self.code} code{stream}"

    def estimate(self, scores: Tensor) -> Tensor:
        return (scores / 2).tanh()

    @property
    def first_layer(self) -> Tensor:
        return self.net.weight[None]

    def net_inputs(self, y: Tensor, messages: Tensor) -> list[Tensor]:
        z = self.net.inputs(y, self.code.encode(messages))
        return [z[:: self.code.symbols + 1]]  # windows that do not overlap

    def forward(self, y: Tensor) -> Tensor:
        """The weights [frames, n, branches] of the trellis of P(word | y)."""
        return self.net.forward(y, self.code.n)

    def _outputs(self, batch: Batch) -> dict[str, Any]:
        """The loss is a mean over each frame's bits, and a sum over the frames."""
        bits = batch.bits_sent(self.code)
        loss, odds = word_loss(self.net(batch.y, self.code.n), bits)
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
        receiver = self.decoder()
        own = {"receiver": receiver, f"net-scl{self.list_size}": receiver.without_rescoring()}
        for name, decoder in own.items():
            tally.add(name, batch.messages, decoder.trial(batch.trial).bits)
        self._measure(batch, "receiver", self.net, {})
        self._count_baselines(batch, tally, known)
        return {"targets": None} if batch.targets is None else self._outputs(batch)
