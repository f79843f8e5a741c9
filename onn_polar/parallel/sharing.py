"""Loops whose work the current ranks share, and which give what one process would."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from torch import Tensor

from onn_polar.parallel.ranks import Ranks, current, working_as

_Item = TypeVar("_Item")
_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_FIRST_ROUND = 1024
# Long rounds spare messages, and short ones spare work past a stop. So a round is doubled while it
# takes less than a share of the time so far, kept within these seconds.
_ROUND_SHARE, _SHORT_ROUND, _LONG_ROUND = 0.1, 0.5, 15.0


def _gathered(ranks: Ranks, own: Iterable[_Part]) -> list[_Part]:
    """All ranks' parts. Each makes its own by itself."""
    with working_as(Ranks()):
        parts = list(own)
    return list(chain.from_iterable(ranks.gather(parts)))


def each(
    function: Callable[[_Item], _Part], items: Iterable[_Item], alone: bool = False
) -> Iterator[_Part]:
    """`map`, with an item for each rank at a time.

    All ranks work together on a last item that is left over, unless each must be done `alone`.
    """
    ranks, left = current(), iter(items)
    while some := list(islice(left, ranks.size)):
        if len(some) == 1 and not alone:
            yield function(some[0])
        else:
            yield from _gathered(ranks, map(function, some[ranks.rank : ranks.rank + 1]))


def in_rounds(produce: Callable[[range], Iterable[_Part]], whole: range) -> Iterator[list[_Part]]:
    """What `produce` yields for consecutive parts of a range, in order, a round at a time.

    The parts depend on the ranks and the clock, so nothing else may depend on them.
    """
    if (ranks := current()).size == 1:
        yield from ([part] for part in produce(whole))
        return
    size, spent = _FIRST_ROUND, 0.0
    while whole:
        now, whole, start = whole[:size], whole[size:], time.monotonic()
        own = now[ranks.share(len(now))]
        parts = _gathered(ranks, produce(own) if own else [])
        spent += (took := max(ranks.gather(time.monotonic() - start)))
        if took < min(max(_ROUND_SHARE * spent, _SHORT_ROUND), _LONG_ROUND):
            size *= 2
        yield parts


def by_rows(
    function: Callable[..., _Part], work: Callable[[Callable[..., list[_Part]]], _Result]
) -> _Result:
    """Do `work` on the first rank, while the others help with a function of tables.

    `work` is given what to call in place of `function`: it hands each rank some of the tables'
    rows, and returns their results in order. A table may be None.

    >>> import torch
    >>> by_rows(torch.neg, lambda negated: torch.cat(negated(torch.tensor([1, 2]))))
    tensor([-1, -2])
    """
    ranks = current()

    def results(tables: tuple[Tensor | None, ...]) -> list[_Part]:
        assert tables[0] is not None
        rows = ranks.share(len(tables[0]))
        own = [None if table is None else table[rows] for table in tables]
        return _gathered(ranks, (function(*own) for _ in range(rows.stop > rows.start)))

    def lead() -> _Result:
        with working_as(Ranks()):
            result = work(lambda *tables: results(ranks.gather(tables)[0]))
        ranks.gather(())
        return result

    while not ranks.is_first and (tables := ranks.gather(())[0]):
        results(tables)
    return ranks.on_first(lead)
