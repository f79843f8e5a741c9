"""Batches from a recording, of which the last frames are held out."""

from collections.abc import Iterator
from functools import cached_property

from torch import Tensor

from onn_polar.errors import InputError
from onn_polar.link.frames import RecordedFrames, TrainingRecord
from onn_polar.link.recording import Recording
from onn_polar.parallel.ranks import Ranks
from onn_polar.seeds import Stream, random_source
from onn_polar.training.batches import Batch

_HELD_OUT_SHARE = 10  # one frame in this many
_FEWEST_FRAMES = 10
_SHORTEST_PATTERN = 2**12


def _batch(frames: RecordedFrames, total: int) -> Batch:
    y, messages, scrambler = frames
    return Batch(y, messages, None, 2.0 * messages - 1, total, None, scrambler)


class RecordedSet:
    """The frames before the held-out ones, drawn with replacement, which needs no memory.

    The held-out frames are one run at the end, so that none has neighbours in the training set.
    """

    def __init__(self, recording: Recording, batch_size: int, val_size: int, seed: int) -> None:
        if len(recording) < _FEWEST_FRAMES:
            raise InputError(
                f"training needs at least {_FEWEST_FRAMES} frames, "
                f"and {recording.name} has {len(recording)}"
            )
        if (recording.pattern or _SHORTEST_PATTERN) < _SHORTEST_PATTERN:
            raise InputError(
                f"a net would learn a pattern of {recording.pattern:,} bits by heart, and fail on "
                "any other. Record random messages, or a PRBS."
            )
        self.recording, self.batch_size, self.seed = recording, batch_size, seed
        self.size = len(recording) - min(val_size, len(recording) // _HELD_OUT_SHARE)
        self.held_out = range(self.size, len(recording))

    @cached_property
    def fingerprints(self) -> list[str]:
        return self.recording.fingerprints(range(self.size))

    def added_to(self, earlier: TrainingRecord) -> TrainingRecord:
        """The record of a decoder that is trained on these frames too."""
        marks = tuple(dict.fromkeys([*earlier.fingerprints, *self.fingerprints]))
        recording = self.recording
        return TrainingRecord(None, recording.capture.is_complex, marks, recording.signature)

    def batch(self, step: int, ranks: Ranks) -> Batch:
        rng = random_source(self.seed, Stream.TRAINING, step)
        rows = rng.integers(self.size, size=self.batch_size)[ranks.share(self.batch_size)]
        return _batch(self.recording.take(rows.tolist()), self.batch_size)

    def some(self, count: int) -> tuple[Tensor, Tensor]:
        """Up to `count` training frames, evenly spread, and the bits that were sent."""
        batch = _batch(self.recording.take(range(0, self.size, -(-self.size // count))), count)
        return batch.y, batch.bits_sent(self.recording.code)


def recorded_batches(recording: Recording, rows: range, ranks: Ranks) -> Iterator[Batch]:
    """This rank's share of each block of these frames."""
    for y, messages, scrambler in recording.blocks(rows):
        own = ranks.share(len(y))
        added = None if scrambler is None else scrambler[own]
        yield _batch(RecordedFrames(y[own], messages[own], added), len(y))
