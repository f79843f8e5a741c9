"""Batches from a recording, of which the last frames are held out."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from torch import Tensor

from onn_polar.decoders.following import Follower
from onn_polar.errors import InputError
from onn_polar.inspection.raw_captures import template_of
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
    Of a loop they are a tenth of one round, and training leaves out those bits in every round.
    """

    margin = 0  # of its batches

    def __init__(self, recording: Recording, batch_size: int, val_size: int, seed: int) -> None:
        if len(recording) < _FEWEST_FRAMES:
            raise InputError(
                f"training needs at least {_FEWEST_FRAMES} frames, "
                f"and {recording.name} has {len(recording)}"
            )
        if (recording.pattern or _SHORTEST_PATTERN) < _SHORTEST_PATTERN:
            raise InputError(
                f"a net would learn a pattern of {recording.pattern:,} symbols by heart, and fail "
                "on any other. Record random messages, or a PRBS."
            )
        self.recording, self.batch_size, self.seed = recording, batch_size, seed
        different = min(len(recording), (recording.pattern or 2**62) // recording.code.symbols)
        first = len(recording) - min(val_size, max(1, different // _HELD_OUT_SHARE))
        self.held_out = range(first, len(recording))
        self._rows: Any = range(first)
        if recording.pattern:
            self._rows = recording.unlike(self._rows, self.held_out)
        self.size = len(self._rows)

    @cached_property
    def fingerprints(self) -> list[str]:
        """Without those that other frames have too, as silence and noiseless words may."""
        marks = self.recording.fingerprints(self._rows)
        common = {mark.split()[0] for _, mark in self.recording.search(self.held_out, marks).found}
        return [mark for mark in marks if mark.split()[0] not in common]

    def added_to(self, earlier: TrainingRecord) -> TrainingRecord:
        """The record of a decoder that is trained on these frames too."""
        marks = tuple(dict.fromkeys([*earlier.fingerprints, *self.fingerprints]))
        recording = self.recording
        return TrainingRecord(
            None,
            recording.capture.is_complex,
            marks,
            recording.signature,
            None,
            template_of(recording),
        )

    def batch(self, step: int, ranks: Ranks) -> Batch:
        rng = random_source(self.seed, Stream.TRAINING, step)
        rows = rng.integers(self.size, size=self.batch_size)[ranks.share(self.batch_size)]
        frames = self.recording.take((self._rows[row] for row in rows), self.margin)
        return _batch(frames, self.batch_size)

    def some(self, count: int, margin: int = 0) -> tuple[Tensor, Tensor]:
        """Up to `count` training frames, evenly spread, and the bits that were sent."""
        batch = _batch(self.recording.take(self._rows[:: -(-self.size // count)], margin), count)
        return batch.y, batch.bits_sent(self.recording.code)


def recorded_batches(
    recording: Recording, rows: range, ranks: Ranks, follower: Follower | None, margin: int
) -> Iterator[Batch]:
    """This rank's share of each block of these frames, at the gain that the decoder learned."""
    first = 0
    for y, messages, scrambler in recording.blocks(rows, margin):
        y, own = follower(y, scrambler) if follower else y, ranks.share(len(y))
        added = None if scrambler is None else scrambler[own]
        batch = _batch(RecordedFrames(y[own], messages[own], added), len(y))
        yield batch._replace(first=first + own.start)
        first += len(y)
