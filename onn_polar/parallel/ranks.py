"""The processes of a job, and the one way in which they talk.

Every rank runs the same program, as under DDP, and takes its share of the work. All that they
exchange goes through `Ranks.gather`, so a rank that fails can answer whichever exchange the others
are waiting at with its error.
"""

import atexit
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import torch.distributed as dist

from onn_polar.errors import InputError, LostRank, MachineError
from onn_polar.parallel.failures import mark_as_shared, network_failure
from onn_polar.stopping import STOPS

_Value = TypeVar("_Value")

_WAITING = timedelta(days=30)  # for a rank whose share is a whole training run
_LONGEST_NAP = 0.02


class _Failure(NamedTuple):
    error: Exception


@cache
def _group(_world: object) -> Any:
    """Only small results travel, so it is gloo's whatever the device."""
    atexit.register(_disconnect)
    return dist.new_group(backend="gloo", timeout=_WAITING)


def _disconnect() -> None:
    """Gloo's threads can abort a process if they outlive its interpreter."""
    _group.cache_clear()
    if dist.is_initialized():
        dist.destroy_process_group()


@dataclass(frozen=True)
class Ranks:
    """This process's number, and how many there are. All must make the same calls in turn."""

    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's rows. The shares cover every row once, and may be empty.

        >>> Ranks(rank=1, size=2).share(5)
        slice(2, 5, None)
        """
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def _exchange(self, value: object) -> list[Any]:
        parts: list[Any] = [None] * self.size
        try:
            group = _group(dist.group.WORLD)
            # A rank that blocked would not hear a signal, so it polls until all have come.
            barrier, start = dist.barrier(group, async_op=True), time.monotonic()
            while not barrier.is_completed():
                time.sleep(min((time.monotonic() - start) / 20, _LONGEST_NAP))
            barrier.wait()
            dist.all_gather_object(parts, value, group)
        except RuntimeError as error:
            raise network_failure(error) from error
        except STOPS:
            atexit.unregister(_disconnect)  # it would wait for the others to reach the barrier
            raise
        return parts

    def gather(self, value: _Value) -> list[_Value]:
        """Each rank's value, in order."""
        if self.size == 1:
            return [value]
        parts = self._exchange(value)
        parts[self.rank] = value
        if failures := [part.error for part in parts if isinstance(part, _Failure)]:
            raise _Elsewhere(failures[0])
        return parts

    def on_first(self, work: Callable[[], _Value]) -> _Value:
        """What the first rank gets from work that only it does, such as reading the inputs."""
        return cast(_Value, self.gather(work() if self.is_first else None)[0])

    @contextmanager
    def together(self) -> Iterator["Ranks"]:
        """Work in this block is shared, and an error on any rank is raised on all of them."""
        with working_as(self):
            try:
                yield self
                self.gather(None)
            except _Elsewhere as failure:
                mark_as_shared(failure.args[0])
                raise failure.args[0] from None
            except Exception as error:
                if self.size > 1 and not isinstance(error, LostRank):
                    self._exchange(_Failure(self._portable(error)))
                    mark_as_shared(error)
                raise

    def _portable(self, error: Exception) -> Exception:
        """Not every error can be rebuilt in another process, and none keeps its traceback."""
        if isinstance(error, InputError | MachineError | OSError | MemoryError):
            return error
        return RuntimeError(f"on rank {self.rank}:\n{''.join(traceback.format_exception(error))}")


class _Elsewhere(BaseException):
    """Carries another rank's error, which all ranks know of already."""


_CURRENT = ContextVar("ranks", default=Ranks())  # noqa: B039


def current() -> Ranks:
    """Those that share the work in hand."""
    return _CURRENT.get()


@contextmanager
def working_as(ranks: Ranks) -> Iterator[None]:
    token = _CURRENT.set(ranks)
    try:
        yield
    finally:
        _CURRENT.reset(token)
