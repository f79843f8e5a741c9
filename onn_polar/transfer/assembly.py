"""A file, put together from the segments that arrive, and what is missing from it."""

import hashlib
import logging
from collections.abc import Iterator
from typing import IO

import numpy as np

from onn_polar.transfer.layout import HEADER_BYTES, MAX_BYTES, Header, Layout, Segment

log = logging.getLogger(__name__)

_PIECE = 2**20


class Assembly:
    """Fills `store`, in any order. A transmission that is repeated fills the gaps of the first."""

    def __init__(self, layout: Layout, store: IO[bytes]) -> None:
        self._layout, self._store = layout, store
        self.header: Header | None = None
        self._gaps = [range(MAX_BYTES)]
        self._is_other_file = False
        self.handed_on = 0  # bytes, by `next_in_order`

    def add(self, segment: Segment) -> None:
        if segment.is_known[:HEADER_BYTES].all():
            header = Header.read(segment.data.tobytes())
            self.header = self.header or header
            if header != self.header and not self._is_other_file:
                log.warning("the capture holds another file too, which is left out")
            self._is_other_file = header != self.header
        if self._is_other_file:
            return
        start = segment.number * self._layout.bytes
        edges = np.flatnonzero(
            np.diff(segment.is_known[HEADER_BYTES:], prepend=False, append=False)
        )
        for first, end in edges.reshape(-1, 2).tolist():
            self._store.seek(start + first)
            self._store.write(segment.data[HEADER_BYTES:][first:end].tobytes())
            before = (range(gap.start, min(gap.stop, start + first)) for gap in self._gaps)
            after = (range(max(gap.start, start + end), gap.stop) for gap in self._gaps)
            self._gaps = [*filter(None, before), *filter(None, after)]

    @property
    def length(self) -> int:
        """The file's or, while that is not known, as far as any byte has come."""
        if self.header:
            return self.header.length
        return self._gaps[-1].start if self._gaps else MAX_BYTES

    @property
    def lost(self) -> list[range]:
        return [
            range(g.start, min(g.stop, self.length)) for g in self._gaps if g.start < self.length
        ]

    @property
    def is_complete(self) -> bool:
        return self.header is not None and not self.lost

    def pieces(self, first: int, end: int) -> Iterator[bytes]:
        """Those bytes, with zeros for the lost ones."""
        for start in range(first, end, _PIECE):
            self._store.seek(start)
            size = min(_PIECE, end - start)
            yield self._store.read(size).ljust(size, b"\0")

    def next_in_order(self) -> Iterator[bytes]:
        """The bytes before the first gap that have not been handed on yet."""
        first = self.handed_on
        if self.header:
            self.handed_on = self.lost[0].start if self.lost else self.length
        return self.pieces(first, self.handed_on)

    def last_segment(self) -> int | None:
        """Its number, once the length is known."""
        return self._layout.segments(self.length) - 1 if self.header else None

    def has_its_digest(self) -> bool:
        digest = hashlib.sha256()
        for piece in self.pieces(0, self.length):
            digest.update(piece)
        return self.header == Header.of(self.length, digest.digest())
