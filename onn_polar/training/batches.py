"""Labelled batches as pure functions of the seed and the step, so that a run resumes exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from onn_polar.arrays import as_bits
from onn_polar.channels.awgn import is_awgn
from onn_polar.coding.base import Code
from onn_polar.decoders import quick_targets
from onn_polar.decoders.base import Trial
from onn_polar.decoders.likelihoods import exact_targets
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.errors import InputError
from onn_polar.link.frames import Frames, as_received
from onn_polar.link.simulated import Link
from onn_polar.parallel.ranks import Ranks
from onn_polar.seeds import Stream, random_source

MAX_FIXED_SET_BYTES = 2**33
_BLOCK = 4096


class Batch(NamedTuple):
    """One rank's share of a batch. The nets' inputs are built from `y` and `messages`."""

    y: Tensor  # float32 [frames, symbols] or [frames, symbols, d], with a stream's margins
    messages: Tensor  # int8 [frames, k], whose first bits are each net's true prefix
    noise_var: Tensor | None  # float32 [frames], where it is known
    targets: Tensor | None  # float32 [frames, k]; None where only errors are counted
    total: int  # frames in the whole batch, over all ranks
    ebno_db: float | None = None  # in validation and test, the level of a curve's point
    scrambler: Tensor | None = None  # int8 [frames, n], added to the codewords of `messages`
    first: int | None = None  # of a recording's consecutive frames, the number of the first

    @property
    def trial(self) -> Trial:
        return Trial(self.y, self.messages, self.noise_var, self.scrambler)

    def bits_sent(self, code: Code) -> Tensor:
        words = code.words(self.messages)
        return words if self.scrambler is None else words ^ self.scrambler


def as_batch(given: object, code: Code, ranks: int, values: int | None = None) -> Batch:
    """A batch from any loader. One of (y, messages) has the bits sent, as +-1, for its targets."""
    if isinstance(given, Batch):
        return given
    if not isinstance(given, Sequence) or len(given) != 2:
        raise InputError("a loader must yield pairs (y [frames, n], messages [frames, k])")
    y, messages = as_received(given[0], code.symbols, values), as_bits("messages", given[1], code.k)
    if y.ndim != 2 or y.shape[:-1] != messages.shape[:-1]:
        shapes = f"{list(y.shape)} and {list(messages.shape)}"
        raise InputError(f"y and messages must be [frames, n] and [frames, k], not {shapes}")
    return Batch(y, messages, None, 2.0 * messages - 1, len(y) * ranks)


@dataclass(frozen=True)
class Source:
    """The training distribution and its labels."""

    link: Link
    ebno_db: tuple[float, float]
    labels: str  # exact, list or bits
    list_size: int | None
    seed: int
    device: torch.device

    @property
    def code(self) -> Code:
        return self.link.code

    def draw(self, count: int, stream: Stream, counter: int) -> Frames:
        source = random_source(self.seed, stream, counter)
        return self.link.draw(count, self.ebno_db, source, self.device)

    def targets(self, frames: Frames) -> Tensor:
        if self.labels == "bits":
            return (2 * frames.messages - 1).float()
        if not is_awgn(self.link.channel):
            return exact_targets(self.link, frames)
        if (
            self.labels == "exact"
            and self.device.type == "cpu"
            and self.code.k <= quick_targets.MAX_K
        ):
            return quick_targets.exact(self.code, *frames)
        return (posterior_log_odds(self.code, *frames, self.list_size) / 2).float().tanh()

    def batch(self, frames: Frames, ranks: Ranks, ebno_db: float | None = None) -> Batch:
        """Frames of the training distribution get targets, and those of one level need none."""
        total = len(frames.y)
        own = Frames(*(part[ranks.share(total)].to(self.device) for part in frames))
        return Batch(*own, self.targets(own) if ebno_db is None else None, total, ebno_db)


class FreshSamples:
    """An endless stream: new frames at every step."""

    def __init__(self, source: Source, batch_size: int) -> None:
        self.source, self.batch_size = source, batch_size

    def batch(self, step: int, ranks: Ranks) -> Batch:
        return self.source.batch(self.source.draw(self.batch_size, Stream.TRAINING, step), ranks)

    def some(self, count: int, margin: int = 0) -> tuple[Tensor, Tensor]:
        """`count` frames like the training ones, which have no margins, and the bits sent."""
        rng = random_source(self.source.seed, Stream.BASELINE)
        y, messages, _ = self.source.link.draw(count, self.source.ebno_db, rng)
        return y, self.source.code.encode(messages)


@lru_cache(maxsize=1)
def _shuffled(size: int, seed: int, epoch: int, device: torch.device) -> Tensor:
    return torch.from_numpy(random_source(seed, Stream.SHUFFLE, epoch).permutation(size)).to(device)


class FixedSet:
    """`size` samples that depend on the seed and not on the batch size, made when first used.

    The first pass takes them in order, since they are independent already; later passes shuffle.
    The last batch of a pass may be short.
    """

    def __init__(self, source: Source, batch_size: int, size: int) -> None:
        n, k, values = source.code.symbols, source.code.k, source.link.values
        per_sample = 4 * n * values + 5 * k + 4
        if size * per_sample > MAX_FIXED_SET_BYTES:
            raise InputError(
                f"train_size is limited to {MAX_FIXED_SET_BYTES // per_sample:,} for this code "
                "(8 GiB). Set it to null for an endless stream, which takes no memory."
            )
        self.source, self.batch_size, self.size = source, min(batch_size, size), size
        self.steps_per_epoch = -(-size // self.batch_size)
        shapes = (
            ((n, values)[: 1 + (values > 1)], torch.float32),
            ((k,), torch.int8),
            ((), torch.float32),
            ((k,), torch.float32),
        )
        self._parts = [torch.empty(size, *s, dtype=t, device=source.device) for s, t in shapes]
        self._filled = 0

    def _fill(self, end: int) -> None:
        while self._filled < end:
            count = min(_BLOCK, self.size - self._filled)
            block = self.source.draw(_BLOCK, Stream.FIXED_SET, self._filled // _BLOCK)
            frames = Frames(*(part[:count] for part in block))
            for part, values in zip(
                self._parts, [*frames, self.source.targets(frames)], strict=True
            ):
                part[self._filled : self._filled + count] = values
            self._filled += count

    def some(self, count: int, margin: int = 0) -> tuple[Tensor, Tensor]:
        """Up to `count` of its frames, and the bits that were sent."""
        self._fill(min(count, self.size))
        y, messages = (part[:count].cpu() for part in self._parts[:2])
        return y, self.source.code.encode(messages)

    def batch(self, step: int, ranks: Ranks) -> Batch:
        epoch, index = divmod(step, self.steps_per_epoch)
        start = index * self.batch_size
        total = min(self.batch_size, self.size - start)
        own = ranks.share(total)
        rows: slice | Tensor = slice(start + own.start, start + own.stop)
        if epoch and self.steps_per_epoch > 1:
            rows = _shuffled(self.size, self.source.seed, epoch, self.source.device)[rows]
        self._fill(self.size if epoch else start + total)
        y, messages, noise_var, targets = (part[rows] for part in self._parts)
        return Batch(y, messages, noise_var, targets, total)
