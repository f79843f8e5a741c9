"""The data module: simulated frames with their labels, or a recording."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any, Self

import torch
from lightning.pytorch import LightningDataModule

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.base import warn_if_noiseless
from onn_polar.channels.registry import as_channel, is_users_own
from onn_polar.channels.snr import parse_interval, parse_points
from onn_polar.coding.base import Code
from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.samples.recording import RECORDING_SETTINGS, RecordingFiles, read_recording
from onn_polar.inspection.findings import inspected
from onn_polar.inspection.recordings import novel_frames
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.recording import Recording
from onn_polar.link.simulated import Link
from onn_polar.modulation.bpsk import BPSK
from onn_polar.modulation.registry import as_modulation
from onn_polar.network.features import Features
from onn_polar.parallel.ranks import Ranks
from onn_polar.seeds import Stream, check_seed
from onn_polar.training.batches import Batch, FixedSet, FreshSamples, Source
from onn_polar.training.labels import KINDS, chosen_labels
from onn_polar.training.recorded import RecordedSet, recorded_batches
from onn_polar.user_classes import argument_names

log = logging.getLogger(__name__)

MAX_BATCH_VALUES = 2**30
# The settings that describe simulated frames, which a recording takes the place of.
SIMULATION_SETTINGS = ("channel", "ebno_db", "train_size", "labels", "list_size")
CURVE_SETTINGS = {"val_ebno_db": "0:10:2", "test_ebno_db": "0:10:1", "test_size": 100_000}
_BATCH_BITS, _VALIDATION_BITS = 3072, 2**17  # where a size is null


class _Loader:
    """Batches that are ready-made. Lightning adds no sampler to what is not a DataLoader."""

    def __init__(self, batches: Callable[[], Iterator[Batch]]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Batch]:
        return self._batches()


class PolarDataModule(LightningDataModule):
    """Random messages sent through a simulated channel, with labels, or else a recording.

    Training, validation and test frames come from independent streams. Each rank takes its
    share of one global batch, so results do not depend on the number of ranks.

    Args:
        code: The code. By default, that of the model being trained.
        ebno_db: The training Eb/N0: one level, or `[low, high]` or `low:high`, drawn uniformly for
            each frame. By default, the range that suits the model's features.
        batch_size: Frames per step, over all ranks. Every net sees every frame. Null is as many
            as have 3,072 bits.
        train_size: The size D of a fixed training set, or null for an endless stream. A batch of D
            is full-batch descent.
        labels: `exact` (all codewords), `list` (prefix-constrained SCL), `bits` (the bits sent,
            as +-1), or `auto`: `list` if a list size is given, else `bits` for guided features,
            else `exact` up to K = 14 and `list` beyond. On a channel other than AWGN there are
            no lists, and `auto` is `exact` up to K = 10 and `bits` beyond.
        list_size: The list size of `list` labels, 8 unless given.
        val_size: Validation frames from the training distribution, and at each `val_ebno_db`.
            Null is as many as have 131,072 bits. Of a recording, at most a tenth is held out.
        val_ebno_db: The levels of the validation curve, as a list or `start:stop:step`.
        test_size: Test frames at each `test_ebno_db`.
        test_ebno_db: The levels of the test table.
        seed: The seed of every frame.
        channel: The simulated channel, by default `awgn`.
        modulation: `bpsk`, `pam4`, `pam8`, `qpsk`, `16qam` or `64qam`. By default that of the
            symbols in `sent`, or else the code's.
        received: A recording's received values: a file or, in Python, an array.
        messages: The messages that were sent, k bits for each frame.
        sent: In place of `messages`, the bits on the channel, or their symbols or waveform. They
            need not be codewords.
        format: The format of `received`, where its name and contents do not tell.
        key: Which array of `received` to read.
        layout: Whether time runs along the `rows` of `received`, or down its `columns`.
        columns: Which columns of a table, a matrix or a .wav to read, counted from 1, as in
            `3`, `2,4` or `2:17`.
        bits_format: `format`, for `messages` or `sent`.
        bits_key: `key`, for `messages` or `sent`.
        bits_layout: `layout`, for `messages` or `sent`.
        bits_columns: `columns`, for `messages` or `sent`.
        delay: By how many symbols the samples lag those sent. By default it is found.
        offset: By how many samples more they lag, where a symbol has several.
        skip_frames: Frames to leave out at the start of the recording.
        frames: How many frames of the recording to use; by default all.
    """

    def __init__(
        self,
        code: Code | None = None,
        ebno_db: float | list[float] | str | None = None,
        batch_size: int | None = 1024,
        train_size: int | None = None,
        labels: str = "auto",
        list_size: int | None = None,
        val_size: int | None = 20_000,
        val_ebno_db: float | list[float] | str = "0:10:2",
        test_size: int = 100_000,
        test_ebno_db: float | list[float] | str = "0:10:1",
        seed: int = 0,
        *,
        channel: Any = None,
        modulation: str | None = None,
        received: Any = None,
        messages: Any = None,
        sent: Any = None,
        format: str | None = None,
        key: str | None = None,
        layout: str | None = None,
        columns: str | int | None = None,
        bits_format: str | None = None,
        bits_key: str | None = None,
        bits_layout: str | None = None,
        bits_columns: str | int | None = None,
        delay: int | None = None,
        offset: int | None = None,
        skip_frames: int | None = None,
        frames: int | None = None,
    ) -> None:
        super().__init__()
        self._code = code
        self.ebno_db = None if ebno_db is None else parse_interval("data.ebno_db", ebno_db)
        self.batch_size = None if batch_size is None else check_integer("batch_size", batch_size, 1)
        self.train_size = None if train_size is None else check_integer("train_size", train_size, 1)
        self.labels = check_choice("labels", labels, ("auto", *KINDS))
        self.list_size = None if list_size is None else check_integer("list_size", list_size, 1)
        if list_size is not None and labels in ("exact", "bits"):
            raise InputError(f"list_size is for list labels, but labels is {labels}")
        self.val_size = None if val_size is None else check_integer("val_size", val_size, 1)
        self.val_ebno_db = parse_points("val_ebno_db", val_ebno_db)
        self.test_size = check_integer("test_size", test_size, 1)
        self.test_ebno_db = parse_points("test_ebno_db", test_ebno_db)
        self.seed = check_seed(seed)
        names = "batch_size train_size labels list_size val_size val_ebno_db test_size test_ebno_db"
        self.settings = {name: getattr(self, name) for name in [*names.split(), "seed"]}
        self.settings["ebno_db"] = self.ebno_db and list(self.ebno_db)
        self.modulation = None if modulation is None else as_modulation(modulation)
        if self.modulation:
            self.settings["modulation"] = self.modulation.name
        self.channel = as_channel("awgn" if channel is None else channel)
        named = {"received": received, "messages": messages, "sent": sent, "format": format}
        named |= {"key": key, "layout": layout, "bits_key": bits_key, "bits_layout": bits_layout}
        named |= {"columns": columns, "bits_format": bits_format, "bits_columns": bits_columns}
        named |= {"delay": delay, "offset": offset, "skip_frames": skip_frames, "frames": frames}
        self.files = RecordingFiles.of(named)
        self.is_recorded = received is not None
        self._recording: Recording | None = None
        self._is_inspected = False
        if self.is_recorded:
            self._refuse_simulation(self.settings | {"channel": channel})
            # An array cannot be named again, so a checkpoint goes without it.
            given = {name: getattr(self.files, name) for name in RECORDING_SETTINGS}
            self.settings |= {name: v for name, v in given.items() if isinstance(v, str | int)}
        elif self.ebno_db or self._curve("val") or self._curve("test"):
            warn_if_noiseless(self.channel)
        named = {} if is_awgn(self.channel) else {"channel": str(self.channel)}
        self._set_hparams(self.settings | named)  # `save_hyperparameters` cannot compare arrays
        self._hparams_initial, self._log_hyperparams = dict(self.hparams), False

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, **overrides: Any
    ) -> Self:
        """As in Lightning, but nothing that the file names is imported; see `channel=`."""
        checkpoint = read_checkpoint(checkpoint_path)
        saved = checkpoint.contents.get("datamodule_hyper_parameters", checkpoint.data)
        names = argument_names(cls) - {"channel"}
        settings = {name: value for name, value in saved.items() if name in names} | overrides
        settings.pop("weights_only", None)
        if "channel" in argument_names(cls) and not settings.keys() & {"channel", "received"}:
            settings["channel"] = checkpoint.channel("channel=")
        return cls(**settings)

    def _curve(self, stage: str) -> list[float]:
        """The levels of `val` or `test`. A channel without noise has none, unless given."""
        name = f"{stage}_ebno_db"
        is_default = self.settings[name] == parse_points(name, CURVE_SETTINGS[name])
        return [] if is_default and not self.channel.has_noise else self.settings[name]

    @staticmethod
    def _refuse_simulation(settings: dict[str, Any]) -> None:
        for name in SIMULATION_SETTINGS:
            if settings[name] not in (None, "auto", "bits"):
                hint = "; `data.frames` shortens it" if name == "train_size" else ""
                raise InputError(
                    f"`data.{name}` is for simulated frames, and `data.received` is a recording"
                    + hint
                )
        defaults = {
            name: parse_points(name, v) if "db" in name else v for name, v in CURVE_SETTINGS.items()
        }
        if idle := [name for name, default in defaults.items() if settings[name] != default]:
            log.warning("the recording takes the place of data.%s", ", data.".join(idle))

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process reads the recording again, into temporary files of its own."""
        return {name: v for name, v in vars(self).items() if name != "samples"} | {
            "_recording": None
        }

    @property
    def _model(self) -> Any:
        return self.trainer.lightning_module if self.trainer else None

    @property
    def _named_code(self) -> Code:
        """The code before a recording has shown its modulation."""
        code: Code | None = getattr(self._model, "code", self._code)
        if code is None:
            raise InputError("outside a Trainer, the data module needs code=PolarCode(...)")
        if self._code and self._code.sent_as(code.modulation) != code:
            raise InputError(f"the data is for {self._code!r}, but the model for {code!r}")
        named = {self.modulation, code.modulation, (self._code or code).modulation} - {None, BPSK}
        if len(named) > 1 or (named and self.modulation == BPSK):
            wanted = self.modulation or (self._code or code).modulation
            raise InputError(f"the data is for {wanted}, but the model for {code.modulation}")
        return code.sent_as(named.pop() or BPSK) if named else code

    @property
    def code(self) -> Code:
        return recording.code if (recording := self.recording) else self._named_code

    @cached_property
    def link(self) -> Link | None:
        """What sends the frames, if they are simulated."""
        return None if self.is_recorded else Link(self.code, self.channel)

    @property
    def recording(self) -> Recording | None:
        if not self.is_recorded:
            return None
        code, known = self._named_code, self._recording
        if known is None or known.code not in (code, code.sent_as(known.code.modulation)):
            stated = self.modulation or (None if code.modulation == BPSK else code.modulation)
            self._recording, self._is_inspected = read_recording(code, self.files, stated), False
        return self._recording

    @property
    def values(self) -> int:
        """How many real values are received for each symbol."""
        frames = self.link or self.recording
        assert frames is not None
        return frames.values

    @property
    def is_awgn(self) -> bool:
        return bool(self.link and is_awgn(self.link.channel))

    def describe(self) -> str:
        """Where the training frames come from."""
        if isinstance(samples := self.samples, RecordedSet):
            held_out = f"{len(samples.held_out):,} more are held out"
            return f"on {samples.size:,} frames of {samples.recording.name}; {held_out}"
        low, high = self.source.ebno_db
        where = "" if self.is_awgn else f"on {self.channel} "
        levels = f"{low:g} to {high:g}" if high > low else f"{low:g}"
        return f"{where}at Eb/N0 = {levels} dB" if self.channel.has_noise else where.strip()

    @cached_property
    def source(self) -> Source:
        """The distribution of simulated training frames, with every default settled."""
        if self.link is None:
            raise InputError("these frames come from a recording, and none can be drawn")
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        default = getattr(self._model, "training_ebno_db", Features.training_ebno_db)
        taken = getattr(self._model, "label_kinds", KINDS)
        labels = chosen_labels(self.link, self.labels, self.list_size, taken)
        return Source(self.link, self.ebno_db or default, *labels, self.seed, device)

    @property
    def training_ebno_db(self) -> list[float] | None:
        return None if self.is_recorded else list(self.source.ebno_db)

    def added_to(self, earlier: TrainingRecord) -> TrainingRecord:
        """The record of a decoder that is trained on these frames too."""
        if isinstance(samples := self.samples, RecordedSet):
            return samples.added_to(earlier)
        channel = None if is_users_own(self.channel.name) else str(self.channel)
        return TrainingRecord(self.training_ebno_db, channel=channel)

    @property
    def frames_per_step(self) -> int:
        return self.batch_size or max(1, _BATCH_BITS // self.code.n)

    @property
    def validation_frames(self) -> int:
        return self.val_size or _VALIDATION_BITS // self.code.n

    @cached_property
    def samples(self) -> FreshSamples | FixedSet | RecordedSet:
        most, size = MAX_BATCH_VALUES // (self.code.n * self.code.k), self.frames_per_step
        if min(size, self.train_size or size) > most:
            raise InputError(f"batch_size is limited to {most:,} for this code; use a smaller one")
        if self.recording:
            return RecordedSet(self.recording, size, self.validation_frames, self.seed)
        if self.train_size is None:
            return FreshSamples(self.source, size)
        return FixedSet(self.source, size, self.train_size)

    @property
    def training_frames(self) -> int | None:
        """How many there are. None stands for an endless stream."""
        return self.samples.size if isinstance(self.samples, RecordedSet) else self.train_size

    @property
    def _ranks(self) -> Ranks:
        return Ranks(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Ranks()

    @property
    def _margin(self) -> int:
        return getattr(self._model, "margin", 0)

    @property
    def _trained_on(self) -> TrainingRecord:
        return getattr(self._model, "trained_on", TrainingRecord())

    def setup(self, stage: str | None = None) -> None:
        # The module may be used again with another trainer, model or device.
        for name in ("link", "source", "samples"):
            self.__dict__.pop(name, None)
        if stage != "predict" and self.recording and not self._is_inspected:
            self._recording = inspected(self.recording, self._trained_on)
            self._is_inspected = True
        if stage == "fit" and self.trainer:
            self.trainer.fit_loop.epoch_loop.max_steps = self.total_steps(self.trainer)

    @property
    def steps_per_epoch(self) -> int | None:
        """The length of a pass over a fixed set. An endless stream has none."""
        return self.training_frames and -(-self.training_frames // self.frames_per_step)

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
        if isinstance(samples := self.samples, RecordedSet):
            samples.margin = self._margin

        def batches() -> Iterator[Batch]:
            for step in count(self.trainer.global_step if self.trainer else 0):
                yield samples.batch(step, self._ranks)

        return _Loader(batches)

    def _evaluation_loader(
        self, stream: Stream, size: int, levels: Sequence[float | None]
    ) -> _Loader:
        source = self.source

        def batches() -> Iterator[Batch]:
            for level in levels:
                drawn = source.ebno_db if level is None else level
                for frames in source.link.blocks(size, drawn, self.seed, stream):
                    yield source.batch(frames, self._ranks, level)

        return _Loader(batches)

    def _recorded_loader(self, recording: Recording, rows: range, is_test: bool) -> _Loader:
        novel = novel_frames(recording, rows, self._trained_on)

        def batches() -> Iterator[Batch]:
            follower = self._model.follower(is_test) if hasattr(self._model, "follower") else None
            yield from recorded_batches(recording, novel, self._ranks, follower, self._margin)
            if follower and is_test:
                follower.summarise()

        return _Loader(batches)

    def val_dataloader(self) -> _Loader:
        """The held-out frames, or labelled ones like the training ones and then the curve's."""
        if isinstance(samples := self.samples, RecordedSet):
            return self._recorded_loader(samples.recording, samples.held_out, is_test=False)
        levels = [None, *self._curve("val")]
        return self._evaluation_loader(Stream.VALIDATION, self.validation_frames, levels)

    def test_dataloader(self) -> _Loader:
        if recording := self.recording:
            return self._recorded_loader(recording, range(len(recording)), is_test=True)
        return self._evaluation_loader(Stream.TEST, self.test_size, self._curve("test") or [None])
