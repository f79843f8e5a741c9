"""Which rows and columns of a bank's input belong to which net."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple


class Layout(NamedTuple):
    counts: tuple[int, ...]  # rows of each net
    sizes: tuple[int, ...]  # inputs of each net, without padding

    @property
    def starts(self) -> tuple[int, ...]:
        """Each net's first row, and then the number of rows."""
        return tuple(accumulate(self.counts, initial=0))

    def tiles(self, rows: int) -> Iterator[tuple[int, slice]]:
        """Pairs of a net and at most `rows` of its rows, which together cover the input."""
        starts = self.starts
        for net in range(len(self.counts)):
            for first in range(starts[net], starts[net + 1], rows):
                yield net, slice(first, min(first + rows, starts[net + 1]))
