"""Labelled batches as pure functions of the seed and the step, so that a run resumes exactly."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from onn_polar.coding.channel import Frames, Stream, draw_frames, random_source
from onn_polar.coding.code import PolarCode
from onn_polar.decoders import quick_targets
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.errors import InputError

MAX_FIXED_SET_BYTES = 2**33
_BLOCK = 4096


class Batch(NamedTuple):
    """One rank's share of a batch. The nets' inputs are built from `y` and `messages`."""

    y: Tensor  # float32 [frames, n]
    messages: Tensor  # int8 [frames, k], whose first bits are each net's true prefix
    noise_var: Tensor  # float32 [frames]
    targets: Tensor | None  # float32 [frames, k]; None where only errors are counted
    total: int  # frames in the whole batch, over all ranks
    point: int = 0  # in validation and test, which set of frames this belongs to


class Share(NamedTuple):
    rank: int = 0
    ranks: int = 1

    def of(self, count: int) -> slice:
        """This rank's rows. The shares cover every row once, and may be empty."""
        return slice(count * self.rank // self.ranks, count * (self.rank + 1) // self.ranks)


@dataclass(frozen=True)
class Source:
    """The training distribution and its labels."""

    code: PolarCode
    ebno_db: tuple[float, float]
    labels: str  # exact, list or bits
    list_size: int | None
    seed: int
    device: torch.device

    def draw(self, count: int, stream: Stream, counter: int) -> Frames:
        source = random_source(self.seed, stream, counter)
        return draw_frames(self.code, count, self.ebno_db, source, self.device)

    def targets(self, frames: Frames) -> Tensor:
        if self.labels == "bits":
            return (2 * frames.messages - 1).float()
        if (
            self.labels == "exact"
            and self.device.type == "cpu"
            and self.code.k <= quick_targets.MAX_K
        ):
            return quick_targets.exact(self.code, *frames)
        return (posterior_log_odds(self.code, *frames, self.list_size) / 2).float().tanh()

    def batch(self, frames: Frames, share: Share, point: int = 0, labelled: bool = True) -> Batch:
        total = len(frames.y)
        own = Frames(*(part[share.of(total)].to(self.device) for part in frames))
        return Batch(*own, self.targets(own) if labelled else None, total, point)


class FreshSamples:
    """An endless stream: new frames at every step."""

    def __init__(self, source: Source, batch_size: int) -> None:
        self.source, self.batch_size = source, batch_size

    def batch(self, step: int, share: Share) -> Batch:
        return self.source.batch(self.source.draw(self.batch_size, Stream.TRAINING, step), share)


@lru_cache(maxsize=1)
def _shuffled(size: int, seed: int, epoch: int, device: torch.device) -> Tensor:
    return torch.from_numpy(random_source(seed, Stream.SHUFFLE, epoch).permutation(size)).to(device)


class FixedSet:
    """`size` samples that depend on the seed and not on the batch size, made when first used.

    The first pass takes them in order, since they are independent already; later passes shuffle.
    The last batch of a pass may be short.
    """

    def __init__(self, source: Source, batch_size: int, size: int) -> None:
        n, k = source.code.n, source.code.k
        per_sample = 4 * n + 5 * k + 4
        if size * per_sample > MAX_FIXED_SET_BYTES:
            raise InputError(
                f"train_size is limited to {MAX_FIXED_SET_BYTES // per_sample:,} for this code "
                "(8 GiB). Set it to null for an endless stream, which takes no memory."
            )
        self.source, self.batch_size, self.size = source, min(batch_size, size), size
        self.steps_per_epoch = -(-size // self.batch_size)
        shapes = (
            ((n,), torch.float32),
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

    def batch(self, step: int, share: Share) -> Batch:
        epoch, index = divmod(step, self.steps_per_epoch)
        start = index * self.batch_size
        total = min(self.batch_size, self.size - start)
        own = share.of(total)
        rows: slice | Tensor = slice(start + own.start, start + own.stop)
        if epoch and self.steps_per_epoch > 1:
            rows = _shuffled(self.size, self.source.seed, epoch, self.source.device)[rows]
        self._fill(self.size if epoch else start + total)
        y, messages, noise_var, targets = (part[rows] for part in self._parts)
        return Batch(y, messages, noise_var, targets, total)
