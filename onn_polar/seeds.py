"""Random numbers from a seed, a stream and counters, so that any draw can be made again."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch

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
    BASELINE = 10
    RARE = 11
    RANKING = 12
    PREDICTION = 13


def check_seed(seed: object) -> int:
    """A seed in the range that Lightning's `seed_everything` takes."""
    return check_integer("seed", seed, 0, 2**32 - 1)


def random_source(seed: int, stream: Stream, *counters: int) -> np.random.Generator:
    """The generator for one draw. Torch's own CPU generator keeps only 32 bits of a seed."""
    key = (int(stream), *counters)
    return np.random.default_rng(np.random.SeedSequence(check_seed(seed), spawn_key=key))


@contextmanager
def seeded_torch(seed: int, stream: Stream, *counters: int) -> Iterator[None]:
    """Torch's generator, which layers start from, set for one draw and then put back."""
    with torch.random.fork_rng(devices=[]):
        own = int(random_source(seed, stream, *counters).integers(2**32))
        torch.default_generator.manual_seed(own)
        yield
