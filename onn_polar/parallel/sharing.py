"""Ways to share work among the processes of a team, which give what one process would.

Only the leader runs the program. It hands out functions and their arguments, which are pickled.
Without a team, and within a share of the work, each way is a plain loop or call.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain, islice, pairwise
from typing import Protocol, TypeVar

import torch
from torch import Tensor

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FIRST_ROUND = 1024
# Long rounds spare messages, and short ones spare work past a stop. So a round is doubled while it
# takes less than a share of the time so far, kept within these seconds.
_ROUND_SHARE, _SHORT_ROUND, _LONG_ROUND = 0.1, 0.5, 15.0


class Team(Protocol):
    size: int

    def run(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """At most `size` calls, side by side. A function must not change once it was given."""


_TEAM: ContextVar[Team | None] = ContextVar("team", default=None)


@contextmanager
def working_with(team: Team | None) -> Iterator[None]:
    token = _TEAM.set(team)
    try:
        yield
    finally:
        _TEAM.reset(token)


def each(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map`, with an item for each process at a time. A lone item has the team to itself."""
    team, left = _TEAM.get(), iter(items)
    while some := list(islice(left, team.size if team else 1)):
        yield from team.run(function, some) if team and len(some) > 1 else map(function, some)


def _shares(whole: range, count: int) -> list[range]:
    edges = (len(whole) * share // count for share in range(count + 1))
    return [whole[first:end] for first, end in pairwise(edges) if end > first]


def _listed(produce: Callable[[range], Iterable[_Result]], share: range) -> list[_Result]:
    return list(produce(share))


def in_rounds(
    produce: Callable[[range], Iterable[_Result]], whole: range
) -> Iterator[list[_Result]]:
    """What `produce` yields for consecutive parts of a range, in order, a round at a time.

    The parts depend on the team and the clock, so nothing else may depend on them.
    """
    if (team := _TEAM.get()) is None:
        yield from ([result] for result in produce(whole))
        return
    function, size, spent = partial(_listed, produce), _FIRST_ROUND, 0.0
    while whole:
        now, whole, start = whole[:size], whole[size:], time.monotonic()
        results = team.run(function, _shares(now, team.size))
        spent += (took := time.monotonic() - start)
        if took < min(max(_ROUND_SHARE * spent, _SHORT_ROUND), _LONG_ROUND):
            size *= 2
        yield list(chain.from_iterable(results))


def _called(function: Callable[..., Tensor], tables: list[Tensor]) -> Tensor:
    return function(*tables)


def by_rows(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The same function of tables, row for row, with each process doing some of the rows."""
    if (team := _TEAM.get()) is None:
        return function
    called = partial(_called, function)

    def shared(*tables: Tensor) -> Tensor:
        parts = _shares(range(len(tables[0])), team.size)
        # A view would be pickled with all of its storage.
        items = [[table[rows.start : rows.stop].clone() for table in tables] for rows in parts]
        return torch.cat(team.run(called, items)) if items else function(*tables)

    return shared
