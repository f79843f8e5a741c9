"""The data module: frames and labels made on the fly."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from onn_polar.channels.snr import parse_interval, parse_points
from onn_polar.coding.code import PolarCode
from onn_polar.coding.link import Link
from onn_polar.decoders.targets import check_labels
from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.network.features import Features
from onn_polar.seeds import Stream, check_seed
from onn_polar.training.batches import Batch, FixedSet, FreshSamples, Share, Source

MAX_BATCH_VALUES = 2**30
_EXACT_UP_TO_K = 14  # past this, lists of the default size are cheaper
_DEFAULT_LIST = 8


class _Loader:
    """Batches that are ready-made. Lightning adds no sampler to what is not a DataLoader."""

    def __init__(self, batches: Callable[[], Iterator[Batch]]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Batch]:
        return self._batches()


class AWGNPolarDataModule(LightningDataModule):
    """Random messages over BPSK and AWGN, with the soft MAP targets (3).

    Training, validation and test frames come from independent streams. Each rank takes its
    share of one global batch, so results do not depend on the number of ranks.

    Args:
        code: The code. By default, that of the model being trained.
        ebno_db: The training Eb/N0: one level, or `[low, high]` or `low:high`, drawn uniformly for
            each frame. By default, the range that suits the model's features.
        batch_size: Frames per step, over all ranks. Every net sees every frame.
        train_size: The size D of a fixed training set, or null for an endless stream. A batch of D
            is full-batch descent.
        labels: `exact` (all codewords), `list` (prefix-constrained SCL), `bits` (the bits sent,
            as +-1), or `auto`: `list` if a list size is given, else `bits` for guided features,
            else `exact` up to K = 14 and `list` beyond.
        list_size: The list size of `list` labels, 8 unless given.
        val_size: Validation frames from the training distribution, and at each `val_ebno_db`.
        val_ebno_db: The levels of the validation curve, as a list or `start:stop:step`.
        test_size: Test frames at each `test_ebno_db`.
        test_ebno_db: The levels of the test table.
        seed: The seed of every frame.
    """

    def __init__(
        self,
        code: PolarCode | None = None,
        ebno_db: float | list[float] | str | None = None,
        batch_size: int = 1024,
        train_size: int | None = None,
        labels: str = "auto",
        list_size: int | None = None,
        val_size: int = 20_000,
        val_ebno_db: float | list[float] | str = "0:10:2",
        test_size: int = 100_000,
        test_ebno_db: float | list[float] | str = "0:10:1",
        seed: int = 0,
    ) -> None:
        super().__init__()
        self._code = code
        self.ebno_db = None if ebno_db is None else parse_interval("data.ebno_db", ebno_db)
        self.batch_size = check_integer("batch_size", batch_size, 1)
        self.train_size = None if train_size is None else check_integer("train_size", train_size, 1)
        self.labels = check_choice("labels", labels, ("auto", "exact", "list", "bits"))
        self.list_size = None if list_size is None else check_integer("list_size", list_size, 1)
        if list_size is not None and labels in ("exact", "bits"):
            raise InputError(f"list_size is for list labels, but labels is {labels}")
        self.val_size = check_integer("val_size", val_size, 1)
        self.val_ebno_db = parse_points("val_ebno_db", val_ebno_db)
        self.test_size = check_integer("test_size", test_size, 1)
        self.test_ebno_db = parse_points("test_ebno_db", test_ebno_db)
        self.seed = check_seed(seed)
        names = "batch_size train_size labels list_size val_size val_ebno_db test_size test_ebno_db"
        self.settings = {name: getattr(self, name) for name in [*names.split(), "seed"]}
        self.settings["ebno_db"] = self.ebno_db and list(self.ebno_db)
        self.save_hyperparameters(dict(self.settings), logger=False)

    @property
    def _model(self) -> Any:
        return self.trainer.lightning_module if self.trainer else None

    @property
    def code(self) -> PolarCode:
        code = getattr(self._model, "code", self._code)
        if code is None:
            raise InputError("outside a Trainer, the data module needs code=PolarCode(...)")
        if self._code not in (None, code):
            raise InputError(f"the data is for {self._code!r}, but the model for {code!r}")
        return code

    @cached_property
    def source(self) -> Source:
        """The training distribution, with every default settled."""
        code = self.code
        features = self._model.bank.features if self._model else Features(code)
        labels = self.labels
        if labels == "auto" and self.list_size is None and features.trains_on_true_bits:
            labels = "bits"
        elif labels == "auto":
            labels = "exact" if self.list_size is None and code.k <= _EXACT_UP_TO_K else "list"
        list_size = (self.list_size or _DEFAULT_LIST) if labels == "list" else None
        if labels != "bits":
            check_labels(code, list_size)
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        ebno_db = self.ebno_db or features.training_ebno_db
        return Source(Link(code), ebno_db, labels, list_size, self.seed, device)

    @cached_property
    def samples(self) -> FreshSamples | FixedSet:
        most = MAX_BATCH_VALUES // (self.code.n * self.code.k)
        if min(self.batch_size, self.train_size or self.batch_size) > most:
            raise InputError(f"batch_size is limited to {most:,} for this code; use a smaller one")
        if self.train_size is None:
            return FreshSamples(self.source, self.batch_size)
        return FixedSet(self.source, self.batch_size, self.train_size)

    @property
    def _share(self) -> Share:
        return Share(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Share()

    def setup(self, stage: str | None = None) -> None:
        # The module may be used again with another trainer, model or device.
        for name in ("source", "samples"):
            self.__dict__.pop(name, None)
        if stage == "fit" and self.trainer:
            self.trainer.fit_loop.epoch_loop.max_steps = self.total_steps(self.trainer)

    @property
    def steps_per_epoch(self) -> int | None:
        """The length of a pass over a fixed set. An endless stream has none."""
        return self.train_size and -(-self.train_size // self.batch_size)

    def total_steps(self, trainer: Any) -> int:
        """The run's length. Lightning sees one endless epoch, so epochs become steps here."""
        limits = [trainer.max_steps] if trainer.max_steps >= 0 else []
        if (trainer.max_epochs or 0) > 0 and self.steps_per_epoch:
            limits.append(trainer.max_epochs * self.steps_per_epoch)
        if not limits:
            raise InputError(
                "set trainer.max_steps, or trainer.max_epochs together with data.train_size: "
                "an endless stream has no epochs"
            )
        return check_integer("trainer.max_steps", min(limits), 1)

    def train_dataloader(self) -> _Loader:
        samples = self.samples

        def batches() -> Iterator[Batch]:
            for step in count(self.trainer.global_step if self.trainer else 0):
                yield samples.batch(step, self._share)

        return _Loader(batches)

    def _evaluation_loader(
        self, stream: Stream, size: int, levels: Sequence[float | None]
    ) -> _Loader:
        source = self.source

        def batches() -> Iterator[Batch]:
            for level in levels:
                drawn = source.ebno_db if level is None else level
                for frames in source.link.blocks(size, drawn, self.seed, stream):
                    yield source.batch(frames, self._share, level)

        return _Loader(batches)

    def val_dataloader(self) -> _Loader:
        """Labelled frames like the training ones, and then the curve's levels."""
        levels = [None, *self.val_ebno_db]
        return self._evaluation_loader(Stream.VALIDATION, self.val_size, levels)

    def test_dataloader(self) -> _Loader:
        return self._evaluation_loader(Stream.TEST, self.test_size, self.test_ebno_db)
