"""From a capture to the segments in it, as its samples come.

The preambles at a segment's two ends give its clock, carrier and level. Frames that decode then
refine those for the frames that did not. If samples were lost on the way, the first preamble is
followed alone, for as far as that goes, and the next preamble starts afresh.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d

from onn_polar.decoders.base import Decoder, Trial
from onn_polar.link.margins import cut_with_margins
from onn_polar.sync.acquisition import KEPT, search
from onn_polar.sync.samples import Arriving, Values
from onn_polar.sync.template import Template
from onn_polar.sync.tracking import Fix, Track
from onn_polar.transfer.layout import PREAMBLE, Layout, Segment

_MOST_DRIFT = 2e-3  # of the clock
_KNOWN_CLOCK, _CLOCK_STEP = 2e-5, 1e-4  # how well two preambles give it, and one frame needs it
_OTHER_CLOCKS: Sequence[float] = (0.0, 2 * _CLOCK_STEP, -2 * _CLOCK_STEP)  # for one preamble alone
_NEAR = 1024  # symbols from known ones, within which a frame gains from them
_HARD_BITS = 2**12  # of the frames in a segment that are given longer lists


@dataclass
class Progress:
    preambles: int = 0
    segments: int = 0
    frames: int = 0  # that decoded
    fix: Fix | None = None  # of the latest segment that mostly decoded
    is_open: bool = False  # whether the latest segment had no preamble after it


class _SegmentDecoding:
    """The frames after one preamble. `decoders` have ever longer lists."""

    def __init__(
        self, layout: Layout, decoders: Sequence[Decoder], count: int, expected: Collection[int]
    ) -> None:
        self._layout, self._decoders = layout, decoders
        self._count, self._expected = count, expected
        self.messages = np.zeros((layout.frames, layout.code.k), np.int8)
        self._claims = np.full(layout.frames, -1)
        self.number: int | None = None

    @property
    def is_right(self) -> Values:
        return np.asarray(self._claims == self.number)

    @property
    def pending(self) -> Values:
        return np.flatnonzero(~self.is_right[: self._count])

    def _decode(self, track: Track, slots: Values, decoder: Decoder) -> None:
        length, margin = self._layout.code.symbols, decoder.margin
        first, count = int(slots[0]), int(slots[-1] - slots[0]) + 1
        run = track.values(PREAMBLE + first * length - margin, count * length + 2 * margin)
        y = cut_with_margins(torch.from_numpy(run), length, margin, (0, 0))[slots - first]
        found = decoder.trial(
            Trial(y.flatten(1), torch.empty(0), None, self._layout.scrambler[slots])
        )
        self.messages[slots] = found.bits.numpy()
        self._claims[slots] = [self._layout.number_in(s, self.messages[s]) for s in slots.tolist()]
        if self.number is None:
            self.number = self._layout.agreed(
                self._claims[self._claims >= 0].tolist(), self._expected
            )

    def _teach(self, track: Track, is_closed: bool) -> None:
        layout, slots = self._layout, np.flatnonzero(self.is_right)
        frames = np.zeros((self._count, layout.code.symbols), layout.preamble.dtype)
        frames[slots] = layout.symbols(
            torch.from_numpy(self.messages[slots]), torch.from_numpy(slots)
        )
        ends = [layout.preamble] if is_closed else []
        track.follow(0, np.concatenate([layout.preamble, frames.ravel(), *ends]))

    def along(self, track: Track, is_closed: bool) -> None:
        """Decode what can be, with a preamble after the last frame or without."""
        layout, end = self._layout, PREAMBLE + self._count * self._layout.code.symbols
        for _ in range(2):
            track.follow(0, layout.preamble)
        for _ in range(2 * is_closed):
            track.follow(end, layout.preamble)
        if self.is_right.any():
            self._teach(track, is_closed)
        slots = self.pending if is_closed else self._near_known()
        while len(slots):
            before = len(self.pending)
            self._decode(track, slots, self._decoders[0])
            if len(self.pending) in (0, before):
                break
            self._teach(track, is_closed)
            slots = self._near_known()
        for decoder in self._decoders[1:]:
            slots = self.pending if is_closed else self._near_known()
            if 0 < len(slots) * layout.code.n <= max(_HARD_BITS, layout.code.n):
                self._decode(track, slots, decoder)

    def _near_known(self) -> Values:
        reach = -(-_NEAR // self._layout.code.symbols)
        is_near = maximum_filter1d(np.append(True, self.is_right), 2 * reach + 1)[1:]
        return np.asarray(self.pending[is_near[self.pending]])


class Reception:
    """`decoders` are one receiver with ever longer lists, and `ratio` the samples a symbol."""

    def __init__(
        self,
        samples: Arriving,
        template: Template,
        layout: Layout,
        decoders: Sequence[Decoder],
        ratio: float,
    ) -> None:
        self._samples, self._template, self._layout = samples, template, layout
        self._decoders, self._ratio = decoders, ratio
        self.progress = Progress()
        self._latest: tuple[int, float] | None = None  # a segment's number and its time

    def _pairs(self) -> Iterator[tuple[Fix, Fix | None]]:
        """Each preamble, and the next if that comes within a segment's length."""
        ratio, opening = self._ratio, None
        longest = (1 + _MOST_DRIFT) * self._layout.span
        for found in search(self._samples, self._template, self._layout.preamble, ratio):
            time = found.time if isinstance(found, Fix) else found
            is_near = opening and time < opening.time + longest * ratio
            if opening and (isinstance(found, Fix) or not is_near):
                yield opening, found if is_near and isinstance(found, Fix) else None
                opening = None
            opening = found if isinstance(found, Fix) else opening
            self._samples.forget((opening.time if opening else time) - KEPT * ratio)
        if opening:
            yield opening, None

    def _expected(self, fix: Fix, last: int | None) -> set[int]:
        number, time = self._latest or (0, fix.time)
        likeliest = number + round((fix.time - time) / fix.ratio / self._layout.span)
        return {*range(likeliest, likeliest + 3), 0, last or 0}

    def _starts(self, opening: Fix, closing: Fix | None) -> tuple[int, list[tuple[Fix, bool]]]:
        """The frames that there is room for, and each fix to try, with whether it is closed."""
        layout, length = self._layout, self._layout.code.symbols
        opening, clocks = opening._replace(doubt=_CLOCK_STEP), _OTHER_CLOCKS
        if known := self.progress.fix:
            opening, clocks = opening._replace(ratio=known.ratio, doubt=_KNOWN_CLOCK), (0.0,)
        alone = [(opening._replace(ratio=opening.ratio * (1 + each)), False) for each in clocks]
        span = ((closing.time if closing else self._samples.count) - opening.time) / opening.ratio
        is_full = abs(span / layout.span - 1) < _MOST_DRIFT
        count = layout.frames if is_full else min(layout.frames, round((span - PREAMBLE) / length))
        ratio = opening.ratio * span / (PREAMBLE + max(count, 1) * length)
        if closing and abs(ratio / opening.ratio - 1) < _MOST_DRIFT:
            return count, [(opening._replace(ratio=ratio, doubt=_KNOWN_CLOCK), True), *alone]
        return count, alone

    def segments(self, last_number: Callable[[], int | None]) -> Iterator[Segment]:
        layout, progress = self._layout, self.progress
        for opening, closing in self._pairs():
            progress.preambles += 1
            count, starts = self._starts(opening, closing)
            if count < 1:
                continue
            expected = self._expected(opening, last_number())
            decoding = _SegmentDecoding(layout, self._decoders, count, expected)
            for start, is_closed in starts:
                before = len(decoding.pending)
                track = Track(self._samples, self._template, layout.span + PREAMBLE, start)
                decoding.along(track, is_closed)
                if len(decoding.pending) < min(before, count / 2):
                    progress.fix = track.fix(0, PREAMBLE + count * layout.code.symbols)
                if not len(decoding.pending):
                    break
            if decoding.number is not None:
                self._latest, progress.is_open = (decoding.number, opening.time), not closing
                progress.segments += 1
                progress.frames += int(decoding.is_right.sum())
                yield layout.segment(decoding.number, decoding.messages, decoding.is_right)
