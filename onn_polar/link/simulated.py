"""The sending side of a link: random messages, their codewords, and a channel."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.awgn import AWGN, is_awgn
from onn_polar.channels.base import Channel
from onn_polar.channels.snr import noise_variance
from onn_polar.coding.base import Code, check_code
from onn_polar.errors import InputError
from onn_polar.link.frames import Frames
from onn_polar.link.randomness import CpuNumbers, DeviceNumbers
from onn_polar.modulation.bpsk import BPSK
from onn_polar.seeds import Stream, random_source

Level: TypeAlias = float | tuple[float, float]  # Eb/N0 in dB, or a range that is drawn uniformly


def level_key(ebno_db: Level) -> int:
    """A whole number for a level. Levels with one key have the same frames."""
    return round((float(np.mean(ebno_db)) + 1000) * 1e6)


class _Span(NamedTuple):
    block: int
    first: int  # the number of the block's first frame
    size: int


@dataclass(frozen=True)
class Link:
    """Uniform messages, encoded by `code`, modulated, and sent through `channel`."""

    code: Code
    channel: Channel = field(default_factory=AWGN)

    def __post_init__(self) -> None:
        modulation = check_code(self.code).modulation
        object.__setattr__(self, "channel", self.channel.carrying(modulation))

    def __str__(self) -> str:
        modulation = self.code.modulation
        return str(self.channel) if modulation == BPSK else f"{modulation} on {self.channel}"

    def _checked(self, given: object, x: Tensor) -> Tensor:
        """What a channel returned, as real values. It may be the user's own."""
        if is_awgn(self.channel):
            return cast(Tensor, given)
        what = f"what {self.channel.name} transmits"
        y = torch.as_tensor(given) if isinstance(given, Tensor | np.ndarray) else torch.empty(0)
        if y.shape[:2] != x.shape or y.ndim > 3:
            raise InputError(f"{what} must be [frames, n] or [frames, n, d], not {list(y.shape)}")
        y = (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y).float()
        if not y.isfinite().all():
            raise InputError(f"{what} must be finite")
        return y.reshape(*x.shape, -1).squeeze(2)

    @cached_property
    def values(self) -> int:
        """How many real values are received for each symbol."""
        return self.draw(1, 0.0, random_source(0, Stream.PROBE)).y.numel() // self.code.symbols

    def draw(
        self,
        count: int,
        ebno_db: Level,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
    ) -> Frames:
        """`count` frames. A CUDA device draws its own numbers, which differ from the CPU's."""
        is_cuda = torch.device(device).type == "cuda"
        numbers = DeviceNumbers(rng, device) if is_cuda else CpuNumbers(rng)
        code, messages = self.code, numbers.bits((count, self.code.k))
        if isinstance(ebno_db, tuple):
            levels = ebno_db[0] + (ebno_db[1] - ebno_db[0]) * numbers.uniform(count)
            noise_var = noise_variance(levels, code.rate_per_axis)
        else:
            variance = noise_variance(ebno_db, code.rate_per_axis)
            noise_var = torch.full((count,), variance, dtype=torch.float32, device=messages.device)
        if is_awgn(self.channel):
            y = numbers.noisy_bpsk(code.words(messages), noise_var.sqrt())
        else:
            normals = numbers.normals((count, code.symbols * code.modulation.axes))
            noise = code.modulation.noise(normals, noise_var)
            y = self.receive(self.symbols(messages), noise, noise_var, rng)
        return Frames(y.to(device), messages.to(device), noise_var.to(device))

    def symbols(self, messages: Tensor) -> Tensor:
        return self.code.modulation.symbols(self.code.words(messages))

    def receive(
        self, symbols: Tensor, noise: Tensor, noise_var: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """What the channel makes of them. It may write to `noise`."""
        return self._checked(self.channel.transmit(symbols, noise, noise_var, rng), symbols)

    def blocks(
        self, count: int, ebno_db: Level, seed: int, stream: Stream, start: int = 0
    ) -> Iterator[Frames]:
        """The frames from number `start` up to `count`, in blocks that start small and double.

        The frames depend on the link, level, seed and stream alone: a smaller count gives the
        first frames of a larger one, and each level has noise of its own.
        """
        # With nothing but counters to draw from, a part of a block is the start of the whole.
        may_stop = is_awgn(self.channel) and not isinstance(ebno_db, tuple)
        for block, first, size in self._spans(start, count):
            source = random_source(seed, stream, level_key(ebno_db), block)
            wanted = slice(max(start - first, 0), count - first)
            drawn = self.draw(min(size, count - first) if may_stop else size, ebno_db, source)
            yield Frames(*(part[wanted] for part in drawn))

    def cut(self, frames: range) -> Iterator[range]:
        """These frames' numbers, by the block that each is in."""
        for _, first, size in self._spans(frames.start, frames.stop):
            yield range(max(first, frames.start), min(first + size, frames.stop))

    def _spans(self, start: int, count: int) -> Iterator[_Span]:
        while start < count:
            yield (span := self._span_of(start))
            start = span.first + span.size

    def _span_of(self, frame: int) -> _Span:
        block, first, size, largest = 0, 0, 1024, min(32768, 2**21 // self.code.n)
        while size != largest and frame >= first + size:
            block, first, size = block + 1, first + size, min(2 * size, largest)
        more = (frame - first) // size
        return _Span(block + more, first + more * size, size)

    def ends_block(self, count: int) -> bool:
        """Whether this many frames are a whole number of `blocks`."""
        return self._span_of(count).first == count
