"""Random messages sent by BPSK over AWGN, drawn from a seed and a counter."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.code import PolarCode, multiply_mod2
from onn_polar.coding.snr import noise_variance
from onn_polar.errors import check_integer


class Stream(IntEnum):
    """What a draw is for. Streams are independent, so no frame is both trained and scored on."""

    WEIGHTS = 0
    TRAINING = 1
    FIXED_SET = 2
    SHUFFLE = 3
    VALIDATION = 4
    TEST = 5
    PROBE = 6
    TRANSMIT = 7
    SIMULATION = 8
    CERTIFICATE = 9


class Frames(NamedTuple):
    y: Tensor  # float32 [frames, n]
    messages: Tensor  # int8 [frames, k]
    noise_var: Tensor  # float32 [frames]


def check_seed(seed: object) -> int:
    """A seed in the range that Lightning's `seed_everything` takes."""
    return check_integer("seed", seed, 0, 2**32 - 1)


def random_source(seed: int, stream: Stream, *counters: int) -> np.random.Generator:
    """The generator for one draw. Torch's own CPU generator keeps only 32 bits of a seed."""
    key = (int(stream), *counters)
    return np.random.default_rng(np.random.SeedSequence(check_seed(seed), spawn_key=key))


def draw_frames(
    code: PolarCode,
    count: int,
    ebno_db: float | tuple[float, float],
    source: np.random.Generator,
    device: torch.device | str = "cpu",
) -> Frames:
    """y = (1 - 2x) + noise for uniform messages, at one Eb/N0 or uniformly in dB over a range.

    A CUDA device draws its own numbers, which differ from the CPU's for the same seed.
    """
    low, high = ebno_db if isinstance(ebno_db, tuple) else (ebno_db, ebno_db)
    if torch.device(device).type == "cuda":
        generator = torch.Generator(device).manual_seed(int(source.integers(2**63)))
        shape = (count, code.k)
        messages = torch.randint(2, shape, generator=generator, device=device, dtype=torch.int8)
        noise = torch.randn(count, code.n, generator=generator, device=device)
        place = torch.rand(count, generator=generator, device=device)
    else:
        messages = torch.from_numpy(source.integers(2, size=(count, code.k), dtype=np.int8))
        noise = torch.from_numpy(source.standard_normal((count, code.n), dtype=np.float32))
        place = torch.from_numpy(source.random(count, dtype=np.float32))
    noise_var = noise_variance(low + (high - low) * place, code.rate)
    x = multiply_mod2(messages, code.generator(messages.device))
    y = noise.mul_(noise_var.sqrt()[:, None]).add_(1 - 2 * x)
    return Frames(y.to(device), messages.to(device), noise_var.to(device))


def frame_blocks(
    code: PolarCode,
    count: int,
    ebno_db: float | tuple[float, float],
    seed: int,
    stream: Stream,
) -> Iterator[Frames]:
    """`count` frames in blocks that start small and double.

    The frames depend on the code, level, seed and stream alone: a smaller count gives the first
    frames of a larger one, and each level has noise of its own.
    """
    level = round((float(np.mean(ebno_db)) + 1000) * 1e6)
    largest = min(32768, 2**21 // code.n)
    block, size = 0, 1024
    while count > 0:
        frames = draw_frames(code, size, ebno_db, random_source(seed, stream, level, block))
        yield Frames(*(part[:count] for part in frames))
        block, count, size = block + 1, count - size, min(2 * size, largest)
