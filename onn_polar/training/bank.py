"""The paper's bank of nets as a Lightning module."""

import logging
from typing import Any

from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor, nn

from onn_polar.coding.saved import EXTRAS
from onn_polar.detectors.linear import LinearModels
from onn_polar.detectors.shape import Shape
from onn_polar.errors import InputError, check_choice, check_integer, check_positive
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.files.checkpoints.header import BANK, KEY
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.codes.description import CodeLike
from onn_polar.network.bank import Bank, BaseBank, decide
from onn_polar.network.custom_bank import CustomBank
from onn_polar.network.decoding import BankDecoder, oracle_scores
from onn_polar.network.features import Features
from onn_polar.network.joint import JointMLP
from onn_polar.network.normalization import training_amplitude
from onn_polar.network.ops.choice import PRECISIONS
from onn_polar.network.registry import BUILT_IN, features_class, features_name
from onn_polar.training.base import DecoderModule
from onn_polar.training.batches import Batch
from onn_polar.training.labels import KINDS
from onn_polar.training.logs import per_bit
from onn_polar.user_classes import argument_names

log = logging.getLogger(__name__)

# The settings of the net (2) alone, with their defaults.
_TWO_LAYER_SETTINGS = {"init_scale": 0.1, "paired_init": True, "gpu_precision": "float32"}


def paper_step_size(width: int) -> float:
    """Rule (64): 0.01 sqrt(B / 1024).

    >>> paper_step_size(4096)
    0.02
    """
    return float(0.01 * (width / 1024) ** 0.5)


class BitwiseONNModule(DecoderModule):
    """One two-layer ReLU net per message bit, each trained on its own loss.

    A subclass can override `loss_terms`, `build_net` and `configure_optimizers`.

    Args:
        width: The number B of hidden neurons in each net.
        features: What each net sees: `binary`, `signed`, `coset`, `guided`, or your own
            `module.Class`.
        architecture: `bank`, or `mlp` for one MLP that decides all bits at once from the frame
            alone, with as many weights as the bank of this `width` and these `features`.
        loss: `mse`, the paper's (8), or `logistic`, for which a net's output is a log-odds. By
            default `mse`, but guided inputs have `logistic` only.
        bits: The positions in u to train nets for; by default all of the information set.
        init_scale: The deviation of the starting weights; the paper's is 1.
        paired_init: Start each neuron with a twin of the opposite sign, so that F = 0.
        train_second_layer: Train the a_j too, from +-1. The paper's theory keeps them fixed.
        gpu_precision: The products of the fused GPU kernels: `float32`, `tf32` or `bf16`.
        normalize: Scale each frame to one amplitude before the nets see it, so that its gain does
            not matter. With false, error rates are measured on frames as they are, as in the
            paper. Training never scales them, and `predict` and `export` always do.
        **shared: The code options, (16,8) by default, and the settings of `DecoderModule`.
    """

    default_length = 16
    checkpoint_name = BANK
    fixed_settings = (
        *("n", "k", *EXTRAS, "info_set", "bit_reversed"),
        *("width", "features", "bits", "train_second_layer", "optimizer", "values", "loss"),
        "architecture",
    )
    starting_settings = ("init_scale", "paired_init")
    headline = "sequential"
    _measures_amplitude = False

    def __init__(
        self,
        code: CodeLike | None = None,
        *,
        width: int = 4096,
        features: str | type[Features] = "signed",
        architecture: str = "bank",
        loss: str | None = None,
        bits: list[int] | None = None,
        init_scale: float = 0.1,
        paired_init: bool = True,
        train_second_layer: bool = False,
        gpu_precision: str = "float32",
        normalize: bool = True,
        **shared: Any,
    ) -> None:
        super().__init__(code, **shared)
        self._features, self._bits = features_class(features)(self.code), bits
        self._features.use_loss(loss)
        self._configure(
            {
                "width": check_integer("width", width, 1),
                "features": features_name(type(self._features)),
                "architecture": check_choice("architecture", architecture, ("bank", "mlp")),
                "loss": self._features.loss_name,
                "bits": None,
                "init_scale": check_positive("init_scale", init_scale),
                "paired_init": bool(paired_init),
                "train_second_layer": bool(train_second_layer),
                "gpu_precision": check_choice("gpu_precision", gpu_precision, PRECISIONS),
                "normalize": bool(normalize),
            }
        )
        self.net_names = self.bank.bits
        self.label_kinds = KINDS[::-1] if self._features.trains_on_true_bits else KINDS
        if not self.bank.complete:
            self.settings["bits"] = self.hparams["bits"] = [int(bit) for bit in self.bank.bits]

    @property
    def training_ebno_db(self) -> tuple[float, float]:  # type: ignore[override]
        return self._features.training_ebno_db

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY]["amplitude"] = self.bank.amplitude
        if constants := self._features.constants:
            checkpoint[KEY]["input_constants"] = constants

    def _restore(self, saved: Checkpoint) -> None:
        super()._restore(saved)
        self.bank.amplitude = saved.amplitude
        if constants := saved.header.get("input_constants"):
            self._features.restore(constants)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._measures_amplitude = self.data is None and not self.bank.values
        if self.data and not self.bank.values:
            self.bank.amplitude = training_amplitude(self.data.source.ebno_db, self.code.rate)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """The user's own frames may be at any gain, which their first batch shows."""
        if self._measures_amplitude:
            own = float(self._batch(batch).y.abs().mean(dim=1).median())
            self.bank.amplitude = self.ranks.gather(own)[0] or None
            self._measures_amplitude = False

    def _build(self) -> None:
        values = self.settings["values"]
        self.bank = self._bank(self._features, self._bits, values)
        self.baselines = LinearModels(Shape(values)) if values else None

    def _needs_calibration(self) -> bool:
        assert self.data
        if self.bank.scaling:
            return not self.weights_loaded and not self.bank.scaling.fitted
        if self.weights_loaded and not self.data.is_awgn:
            raise InputError("a bank that began on AWGN cannot go on with another channel")
        return not self.data.is_awgn

    def _calibrate(self) -> None:
        assert self.data
        y, bits = self._fitted_frames()
        self._adopt({"values": self.data.values})
        assert self.bank.scaling
        assert self.baselines
        self.bank.scaling.fit(y)
        self.baselines.fit(y, bits)

    def _bank(self, features: Features, bits: list[int] | None, values: int | None) -> BaseBank:
        settings = self.settings
        has_own_net = is_overridden("build_net", self, BitwiseONNModule)
        idle = [name for name, value in _TWO_LAYER_SETTINGS.items() if settings[name] != value]
        if settings["architecture"] == "mlp":
            others = {"build_net": has_own_net, "bits": bits is not None}
            others["train_second_layer"] = settings["train_second_layer"]
            if idle := [*idle, *filter(others.get, others)]:
                raise InputError(f"the architecture mlp takes no {idle[0]}, which is for a bank")
            return JointMLP(features, settings["width"], settings["seed"], values)
        if not has_own_net:
            bank = Bank(features, settings["width"], bits, settings["train_second_layer"], values)
            bank.gpu_precision = settings["gpu_precision"]
            bank.initialize(settings["seed"], settings["init_scale"], settings["paired_init"])
            return bank
        if settings["train_second_layer"]:
            raise InputError(
                "train_second_layer is for the built-in net, and build_net replaces it"
            )
        if idle:
            log.warning("your own build_net takes the place of model.%s", ", model.".join(idle))
        return CustomBank(
            features, settings["width"], bits, self.build_net, settings["seed"], values
        )

    def build_net(self, inputs: int) -> nn.Module:
        """Override this to give each bit a net of your own, from [rows, inputs] to [rows, 1].

        It is called during `__init__`, with every argument already in `self.hparams`.
        """
        raise NotImplementedError("the net (2) has kernels of its own, and is not built here")

    def loss_terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Each frame's loss for each net, [frames, nets]: override this for another loss.

        A target is 2 P(bit = 1) - 1. A score estimates it, or under `logistic` is a log-odds.
        """
        return self.bank.features.loss(scores, targets)

    @classmethod
    def _arguments(cls, checkpoint: Checkpoint, overrides: dict[str, Any]) -> dict[str, Any]:
        named = overrides.pop("features", None)
        if "features" in argument_names(cls):
            overrides["features"] = checkpoint.features(named, "features=")
        return super()._arguments(checkpoint, overrides)

    def _may_differ(self, name: str, saved: Any) -> bool:
        # A class of the user's own may have moved to another module since.
        return name == "features" and not {saved, self.settings[name]} & set(BUILT_IN)

    @property
    def peak_step_size(self) -> float:
        if self.settings["optimizer"] == "sgd" and not self.settings["lr"]:
            return paper_step_size(self.bank.width)
        return super().peak_step_size

    @property
    def can_decode(self) -> bool:
        return self.bank.complete

    def decoder(self, list_size: int = 1) -> BankDecoder:
        """The sequential decoder that shares this module's weights."""
        decoder = BankDecoder(self.bank, list_size, self.settings["normalize"])
        decoder.learned_channel = self.baselines.linear if self.baselines else None
        decoder.trained_on = self.trained_on
        return decoder

    def describe(self) -> str:
        bank = self.bank
        some = "" if bank.complete else f"bits {bank.bits} only of "
        return f"{bank.describe(self.settings['features'])} for {some}the {self.code} code"

    def estimate(self, scores: Tensor) -> Tensor:
        return self.bank.features.estimate(scores)

    @property
    def first_layer(self) -> Tensor | None:
        return self.bank.weight if isinstance(self.bank, Bank) else None

    def net_inputs(self, y: Tensor, messages: Tensor) -> list[Tensor]:
        return [query.z for query in self.bank.queries(y, messages)]

    def forward(self, y: Tensor, messages: Tensor) -> Tensor:
        """Each net's estimate [frames, nets] of its target, given the true prefix."""
        return self.estimate(self.bank(y, messages))

    def _outputs(self, scores: Tensor, batch: Batch) -> dict[str, Any]:
        targets = batch.targets
        if targets is None:
            return {"scores": scores, "targets": None}
        targets = targets if self.bank.complete else targets[:, self.bank.columns]
        terms = self.loss_terms(scores, targets.to(scores.dtype))
        if terms.shape != scores.shape:
            raise InputError(
                f"loss_terms must return one value for each frame and net, {list(scores.shape)}, "
                f'not {list(terms.shape)}; give a torch loss reduction="none"'
            )
        return {"loss": terms.sum(), "scores": scores.detach(), "targets": targets}

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        batch = self._batch(batch)
        outputs = self._outputs(self.bank(batch.y, batch.messages), batch)
        # A sum over nets gives each the gradient of its own loss. DDP then averages over ranks.
        return outputs | {"loss": outputs["loss"] * (self.trainer.world_size / batch.total)}

    def _count(self, batch: Batch, tally: Tally, known: dict[str, Tensor]) -> dict[str, Any]:
        """A bank without a net for every bit has the oracle-aided mode only, on its own bits."""
        y = self.bank.normalized(batch.y) if self.settings["normalize"] else batch.y
        scores = oracle_scores(self.bank, y, batch.messages)
        aided = batch.messages.clone()
        aided[:, self.bank.columns] = decide(scores)
        tally.add("oracle", batch.messages, aided)
        if self.bank.complete:
            tally.add("sequential", batch.messages, self.decoder().trial(batch.trial).bits)
            self._count_baselines(batch, tally, known)
        if batch.targets is not None and y is not batch.y:  # the loss is that of training
            scores = oracle_scores(self.bank, batch.y, batch.messages)
        return self._outputs(scores, batch)

    def _details(self) -> dict[str, float]:
        scalars: dict[str, float] = {}
        for row in self.results:
            if row["ebno_db"] is None and row["decoder"] in ("oracle", "sequential"):
                rates = [errors / row["frames"] for errors in row["errors_per_bit"]]
                scalars |= per_bit(f"errors_{row['decoder']}", self.bank.bits, rates)
        return scalars

    def _rates(self, tally: Tally, name: str) -> Row:
        row = super()._rates(tally, name)
        if not self.bank.complete:
            row = {column: value for column, value in row.items() if "codeword" not in column}
            for rate in ("ber", "ber_low", "ber_high"):
                row[rate] = min(1.0, row[rate] * self.code.k / self.net_count)
            row["errors_per_bit"] = [row["errors_per_bit"][i] for i in self.bank.columns]
        return row
