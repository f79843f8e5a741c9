"""The Lightning module: a bank of nets, its loss and its optimiser."""

import math
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from onn_polar.coding.channel import check_seed
from onn_polar.errors import InputError, check_choice, check_integer, check_number, check_positive
from onn_polar.evaluation.counts import Row
from onn_polar.files.checkpoint import FORMAT_VERSION, KEY, TRAINER_SETTINGS, read_checkpoint
from onn_polar.files.info_sets import code_from_settings
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Features
from onn_polar.network.ops.choice import PRECISIONS
from onn_polar.network.registry import BUILT_IN, features_class, features_name
from onn_polar.training.batches import Batch
from onn_polar.training.data import AWGNPolarDataModule
from onn_polar.training.scoreboard import Scoreboard

# Settings that give the weights and the optimiser's state their meaning.
_STRUCTURE = ("n", "k", "info_set", "bit_reversed", "width", "features", "bits", "optimizer")
_ADAM_LR = 0.01


def paper_step_size(width: int) -> float:
    """Rule (64): 0.01 sqrt(B / 1024).

    >>> paper_step_size(4096)
    0.02
    """
    return float(0.01 * (width / 1024) ** 0.5)


class BitwiseONNModule(LightningModule):
    """One two-layer ReLU net per message bit, each trained on its own loss (8).

    Args:
        n: The block length, a power of two up to 1024.
        k: The number of message bits; n/2 unless it or `info_set` is given.
        construction: How the information set is chosen: `ga`, `5g` or `rm`.
        design_ebno_db: The Eb/N0 for which `ga` designs the code.
        info_set: The information positions, or a file of them, in place of a construction.
        info_set_format: How to read `info_set`: `indices`, `indices1`, `info_mask`,
            `frozen_mask` or `aff3ct`.
        bit_reversed: Whether x = u B_N F rather than x = u F.
        width: The number B of hidden neurons in each net.
        features: What each net sees: `binary`, `signed`, `coset`, `guided`, or your own
            `module.Class`.
        bits: The positions in u to train nets for; by default all of the information set.
        optimizer: `adam` or `sgd`.
        lr: The step size. By default 0.01 for Adam, and rule (64) for SGD.
        schedule: After the warm-up, `linear` or `cosine` decay to 0, or `constant`.
        warmup_steps: Steps over which the step size rises to `lr`.
        weight_decay: The share of each weight removed per step, per unit of step size.
        adam_eps: Adam's epsilon. Much smaller values magnify rounding, which makes the weights
            depend on the number of ranks.
        init_scale: The deviation of the starting weights; the paper's is 1.
        paired_init: Start each neuron with a twin of the opposite sign, so that F = 0.
        gpu_precision: The products of the fused GPU kernels: `float32`, `tf32` or `bf16`.
        seed: The seed of the starting weights.
    """

    def __init__(
        self,
        n: int = 16,
        k: int | None = None,
        construction: str = "ga",
        design_ebno_db: float = 2.0,
        info_set: list[int] | str | None = None,
        info_set_format: str | None = None,
        bit_reversed: bool = False,
        width: int = 4096,
        features: str | type[Features] = "signed",
        bits: list[int] | None = None,
        optimizer: str = "adam",
        lr: float | None = None,
        schedule: str = "linear",
        warmup_steps: int = 50,
        weight_decay: float = 0.0,
        adam_eps: float = 1e-5,
        init_scale: float = 0.1,
        paired_init: bool = True,
        gpu_precision: str = "float32",
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.code = code_from_settings(
            n, k, construction, design_ebno_db, info_set, info_set_format, bit_reversed
        )
        kind = features_class(features)
        self.bank = Bank(kind(self.code), width, bits)
        self.settings: dict[str, Any] = {
            "n": self.code.n,
            "k": self.code.k,
            "construction": construction,
            "design_ebno_db": check_number("design_ebno_db", design_ebno_db),
            "info_set": self.code.info_set,
            "bit_reversed": self.code.bit_reversed,
            "width": self.bank.width,
            "features": features_name(kind),
            "bits": None if self.bank.complete else self.bank.bits,
            "optimizer": check_choice("optimizer", optimizer, ("adam", "sgd")),
            "lr": None if lr is None else check_positive("lr", lr),
            "schedule": check_choice("schedule", schedule, ("linear", "cosine", "constant")),
            "warmup_steps": check_integer("warmup_steps", warmup_steps, 0),
            "weight_decay": check_number("weight_decay", weight_decay, 0),
            "adam_eps": check_positive("adam_eps", adam_eps),
            "init_scale": check_positive("init_scale", init_scale),
            "paired_init": bool(paired_init),
            "gpu_precision": check_choice("gpu_precision", gpu_precision, PRECISIONS),
            "seed": check_seed(seed),
        }
        self.save_hyperparameters(dict(self.settings), logger=False)
        self.bank.gpu_precision = gpu_precision
        self.bank.initialize(seed, init_scale, paired_init)
        self.results: list[Row] = []  # of the latest validation or test
        self.results_step: int | None = None
        self._scoreboard: Scoreboard

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, **overrides: Any
    ) -> Self:
        """As in Lightning, but nothing that the file names is imported; see `features=`."""
        checkpoint = read_checkpoint(checkpoint_path)
        features = checkpoint.features(overrides.pop("features", None), "features=")
        for name in ("strict", "weights_only"):
            overrides.pop(name, None)
        module = cls(**{**checkpoint.model, **overrides, "features": features})
        module.on_load_checkpoint(checkpoint.contents)
        module.bank.load_state_dict(checkpoint.bank(features).state_dict())
        return module.to(map_location) if map_location else module

    def decoder(self, list_size: int = 1) -> BankDecoder:
        """The sequential decoder that shares this module's weights."""
        return BankDecoder(self.bank, list_size)

    def forward(self, y: Tensor, messages: Tensor) -> Tensor:
        """Each net's estimate [frames, nets] of its target, given the true prefix."""
        return self.bank.features._estimate(self.bank(y, messages))

    @property
    def data(self) -> AWGNPolarDataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, AWGNPolarDataModule):
            raise InputError("pass datamodule=AWGNPolarDataModule(...) to the Trainer")
        return data

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        # Every validation of a run has the same frames, and ML can cost more than the training.
        self._baselines: dict[int, dict[str, Tensor]] = {}
        if trainer.precision not in ("32-true", "64-true"):
            raise InputError(f"trainer.precision must be 32 or 64, not {trainer.precision}")
        if trainer.strategy.root_device.type not in ("cpu", "cuda"):
            raise InputError("trainer.accelerator must be cpu or cuda: labels need float64")
        if trainer.accumulate_grad_batches != 1:
            raise InputError(
                "raise data.batch_size rather than trainer.accumulate_grad_batches: "
                "memory does not grow with batch x width"
            )

    @property
    def peak_step_size(self) -> float:
        is_adam = self.settings["optimizer"] == "adam"
        return self.settings["lr"] or (_ADAM_LR if is_adam else paper_step_size(self.bank.width))

    def step_size(self, step: int) -> float:
        """The step size of update number `step`, counted from 0."""
        settings = self.settings
        left = 1 - step / max(self.trainer.max_steps, 1)
        decay = {"constant": 1.0, "linear": left, "cosine": math.sin(left * math.pi / 2) ** 2}
        warmup = min(1.0, (step + 1) / max(settings["warmup_steps"], 1))
        return float(self.peak_step_size * warmup * decay[settings["schedule"]])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.settings["optimizer"] == "sgd":
            return torch.optim.SGD(self.parameters())
        return torch.optim.AdamW(self.parameters(), betas=(0.9, 0.99), fused=True)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Set from the step and the settings, so that a resumed run may change them.
        self.trainer.optimizers[0].param_groups[0].update(
            lr=self.step_size(self.global_step),
            weight_decay=self.settings["weight_decay"],
            eps=self.settings["adam_eps"],
        )

    def _own_targets(self, batch: Batch) -> Tensor | None:
        if batch.targets is None or self.bank.complete:
            return batch.targets
        return batch.targets[:, self.bank.columns]

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        scores, targets = self.bank(batch.y, batch.messages), self._own_targets(batch)
        assert targets is not None
        # A sum over nets gives each the gradient of its own loss. DDP then averages over ranks.
        share = self.trainer.world_size / batch.total
        loss = self.bank.features._loss(scores, targets).sum() * share
        return {"loss": loss, "scores": scores.detach(), "targets": targets}

    def on_validation_epoch_start(self) -> None:
        self._scoreboard = Scoreboard(self.bank, [None, *self.data.val_ebno_db])

    def on_test_epoch_start(self) -> None:
        self._scoreboard = Scoreboard(self.bank, [*self.data.test_ebno_db])

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        scores = self._scoreboard.update(batch, self._baselines.setdefault(batch_idx, {}))
        return {"scores": scores, "targets": self._own_targets(batch)}

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._scoreboard.update(batch, {})

    def report(self, name: str, value: float) -> None:
        """Offer a value that all ranks agree on to monitors, and return it from `validate`/`test`.

        During `fit` the callbacks write to the loggers, at the true step.
        """
        to_logger = False if self.trainer.state.fn == "fit" else None
        self.log(name, value, logger=to_logger, sync_dist=True, reduce_fx="max")

    def _finish(self, stage: str) -> None:
        self.results, self.results_step = self._scoreboard.rows(), self.global_step
        for row in self.results:
            level = "" if row["ebno_db"] is None else f"_{row['ebno_db']:g}dB"
            if stage == "test" or not level:
                for rate in ("bler", "ber"):
                    self.report(f"{stage}/{rate}_{row['decoder']}{level}", row[rate])

    def on_validation_epoch_end(self) -> None:
        self._finish("val")

    def on_test_epoch_end(self) -> None:
        self._finish("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = {
            "format_version": FORMAT_VERSION,
            "training_ebno_db": list(self.data.source.ebno_db),
            "trainer": {name: getattr(self.trainer, name) for name in TRAINER_SETTINGS},
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["hyper_parameters"]
        for name in _STRUCTURE:
            # A class of the user's own may have moved to another module since.
            custom = name == "features" and not {saved[name], self.settings[name]} & set(BUILT_IN)
            if saved[name] != self.settings[name] and not custom:
                raise InputError(
                    f"the checkpoint was trained with model.{name} = {saved[name]}, "
                    f"which cannot change to {self.settings[name]}"
                )
