"""Ranks on threads, which cost no start-up."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from unittest import mock

from onn_polar.parallel.ranks import Ranks, current, working_as


@dataclass(frozen=True)
class Pretended(Ranks):
    """A rank on a thread. What it exchanges travels as a pickle, as between processes."""

    meeting: Any = None
    posted: Any = None

    def _exchange(self, value):
        self.posted[self.rank] = pickle.dumps(value)
        self.meeting.wait(120)
        parts = list(map(pickle.loads, self.posted))
        self.meeting.wait(120)
        return parts


def on_ranks(work, size):
    """Each rank's future."""
    meeting, posted = threading.Barrier(size), [None] * size

    def as_rank(rank):
        with working_as(Pretended(rank, size, meeting, posted)):
            return work()

    with mock.patch("onn_polar.parallel.launch.Ranks", current), ThreadPoolExecutor(size) as pool:
        return [pool.submit(as_rank, rank) for rank in range(size)]


def alone_and_shared(work, size=3):
    first, *others = (future.result() for future in on_ranks(work, size))
    assert all(other == first for other in others)
    return work(), first
