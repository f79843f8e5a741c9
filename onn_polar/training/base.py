"""The base of the Lightning modules: the settings that they share, and how they meet their data."""

import inspect
from typing import Any, ClassVar, Unpack

from lightning.pytorch.utilities.parsing import collect_init_args
from torch import Tensor

from onn_polar.coding.base import check_bpsk
from onn_polar.coding.polynomials import is_none
from onn_polar.detectors.linear import FITTED_BITS
from onn_polar.detectors.scaling import Scaling
from onn_polar.errors import InputError, check_choice, check_integer, check_number, check_positive
from onn_polar.files.codes.description import (
    DEFAULTS,
    CodeLike,
    CodeOptions,
    build_code,
    given_options,
)
from onn_polar.link.frames import MAX_VALUES
from onn_polar.modulation.base import Modulation
from onn_polar.network.bank import BANK_ALONE
from onn_polar.seeds import check_seed
from onn_polar.training.data import PolarDataModule
from onn_polar.training.logs import TrainingLog
from onn_polar.training.optimization import SCHEDULES, OptimizedModule
from onn_polar.training.overfitting import HeldOutStop
from onn_polar.training.saving import SavedModule
from onn_polar.training.scoring import ScoredModule
from onn_polar.training.step_sizes import StepSizes


class DecoderModule(SavedModule, OptimizedModule, ScoredModule):
    """The settings that a bank and a receiver share, besides the code options.

    Args:
        code: A code, or a file that describes one. Code options beside it change it.
        optimizer: `adam` or `sgd`.
        lr: The learning rate: by default 0.01, or for a bank under SGD the paper's (64).
        schedule: After the warm-up, `linear` or `cosine` decay to 0, `constant`, or `trapezoid`,
            which decays over the last fifth of the run.
        warmup_steps: Steps over which the learning rate rises to `lr`, and SGD's momentum to
            `momentum`.
        weight_decay: The share of each weight removed per step, per unit of learning rate.
        adam_eps: Adam's epsilon. Much smaller values magnify rounding, which makes the weights
            depend on the number of ranks.
        momentum: SGD's momentum, 0 by default, or Adam's first beta, 0.9 by default.
        seed: The seed of the starting weights.
        values: For a channel that is learned, the real values received for each symbol. By
            default, as many as the data has.
    """

    default_length: ClassVar[int]  # of the code
    headline: ClassVar[str]  # the name of its own row in the results
    takes_uncoded: ClassVar[bool] = False

    # What the data module asks of it:
    training_ebno_db: tuple[float, float]
    margin = 0  # of a recording's frames
    label_kinds: tuple[str, ...]  # the labels that it takes; `bits` come first if it prefers them

    def __init__(
        self,
        code: CodeLike | None = None,
        *,
        optimizer: str = "adam",
        lr: float | None = None,
        schedule: str = "linear",
        warmup_steps: int = 50,
        weight_decay: float = 0.0,
        adam_eps: float = 1e-5,
        momentum: float | None = None,
        seed: int = 0,
        values: int | None = None,
        **code_options: Unpack[CodeOptions],
    ) -> None:
        super().__init__()
        if momentum is not None and check_number("momentum", momentum, 0) >= 1:
            raise InputError(f"momentum must be below 1, not {momentum!r}")
        self.settings = self._take_code(given_options(code, code_options)) | {
            "optimizer": check_choice("optimizer", optimizer, ("adam", "sgd")),
            "lr": None if lr is None else check_positive("lr", lr),
            "schedule": check_choice("schedule", schedule, tuple(SCHEDULES)),
            "warmup_steps": check_integer("warmup_steps", warmup_steps, 0),
            "weight_decay": check_number("weight_decay", weight_decay, 0),
            "adam_eps": check_positive("adam_eps", adam_eps),
            "momentum": None if momentum is None else float(momentum),
            "seed": check_seed(seed),
            "values": None if values is None else check_integer("values", values, 1, MAX_VALUES),
        }
        self.results, self.own_optimization = [], []
        # A subclass's own arguments are needed to load it, whether or not it thinks to save them.
        frame = inspect.currentframe()
        calls = collect_init_args(frame, [], classes=(DecoderModule,))[2:] if frame else []
        self.own_settings = {name: value for call in calls for name, value in call.items()}

    def _take_code(self, options: dict[str, Any]) -> dict[str, Any]:
        """Set `code`, and return the settings that it is saved with."""
        design = {
            name: options.get(name, DEFAULTS[name]) for name in ("construction", "design_ebno_db")
        }
        check_number("design_ebno_db", design["design_ebno_db"])
        # Saved settings name the default construction, even for a code that has none.
        if not is_none(options.get("nr")) and design["construction"] == DEFAULTS["construction"]:
            options.pop("construction", None)
        if str(options.get("nr")).lower() != "bch":
            options.setdefault("n", self.default_length)
        self.code = build_code(options)
        return {"n": self.code.n, "k": self.code.k} | design | self.code.parameters

    def _configure(self, settings: dict[str, Any]) -> None:
        """Add a bank's or a receiver's own settings, and make its nets."""
        self.settings |= settings
        known = {*self.settings, "code", "info_set_format"}
        self.own_settings = {n: v for n, v in self.own_settings.items() if n not in known}
        self.save_hyperparameters(self.own_settings | self.settings, logger=False)
        self._build()

    def describe(self) -> str:
        raise NotImplementedError

    def estimate(self, scores: Tensor) -> Tensor:
        """The estimates of the targets that the scores of a step stand for."""
        raise NotImplementedError

    @property
    def first_layer(self) -> Tensor | None:
        """The weights [nets, width, inputs], if the nets are the net (2)."""
        raise NotImplementedError

    def net_inputs(self, y: Tensor, messages: Tensor) -> list[Tensor]:
        """Some inputs [rows, size] of each net, for these frames."""
        raise NotImplementedError

    def _needs_calibration(self) -> bool:
        raise NotImplementedError

    def _calibrate(self) -> None:
        """Size and scale fresh nets for the training frames, and fit the baselines."""
        raise NotImplementedError

    def _fitted_frames(self, margin: int = 0) -> tuple[Tensor, Tensor]:
        """Some training frames, and the bits that were sent."""
        assert self.data
        return self.data.samples.some(FITTED_BITS // self.code.n, margin)

    def _take_modulation(self, modulation: Modulation) -> None:
        """The data's, which a model follows until it is trained."""
        if modulation == self.code.modulation:
            return
        if self.weights_loaded or not self._needs_calibration():
            raise InputError(
                f"the model was trained on {self.code.modulation}, not on {modulation}"
            )
        if not self.takes_uncoded:
            check_bpsk(self.code.sent_as(modulation), BANK_ALONE)
        self.code = self.code.sent_as(modulation)
        self.settings["modulation"] = self.hparams["modulation"] = modulation.name
        self._build()

    def _meet(self, data: PolarDataModule, stage: str) -> None:
        """Check that the data suits this model, or else make a fresh model suit it."""
        self._take_modulation(data.code.modulation)
        calibrating = stage == "fit" and self._needs_calibration()
        values = self.settings["values"] or (data.values if calibrating else 1)
        if values != data.values:
            raise InputError(
                f"the model takes {values} real values for each symbol, "
                f"but the frames have {data.values}"
            )
        if data.recording and not self.takes_uncoded:
            data.recording.check_coded()
        if calibrating:
            self._calibrate()
        if stage == "fit":
            self.trained_on = data.added_to(self.trained_on)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._is_set_up, trainer = True, self.trainer
        if trainer.precision not in ("32-true", "64-true"):
            raise InputError(f"trainer.precision must be 32 or 64, not {trainer.precision}")
        if trainer.strategy.root_device.type not in ("cpu", "cuda"):
            raise InputError("trainer.accelerator must be cpu or cuda: labels need float64")
        if trainer.accumulate_grad_batches != 1:
            raise InputError(
                "raise data.batch_size rather than trainer.accumulate_grad_batches: "
                "memory does not grow with batch x width"
            )
        # These go first, so that other callbacks see this step's step size and loss. A subclass
        # can override any hook without losing them, and `lr_find` sets them aside by itself.
        attached = trainer.callbacks  # type: ignore[attr-defined]
        if stage == "fit" and not any(isinstance(each, StepSizes) for each in attached):
            attached[:0] = [StepSizes(), TrainingLog()]
            attached[2:2] = [HeldOutStop()] if self.data and self.data.is_recorded else []
        if self.data and stage != "predict":
            self._meet(self.data, stage)

    def on_fit_start(self) -> None:
        # A resumed run may have other frames, and stale baselines would flatter the net.
        if self.weights_loaded and self.data and self.baselines:
            y, bits = self._fitted_frames(self.margin)
            self.baselines.fit(y, bits)
            if self.data.is_recorded:  # a new recording has its own gain and offset
                for scaling in (each for each in self.modules() if isinstance(each, Scaling)):
                    scaling.load_state_dict(self.baselines.linear.scaling.state_dict())
