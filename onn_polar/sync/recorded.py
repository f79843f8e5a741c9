"""The course of a whole recording, of which every symbol is known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onn_polar.sync import acquisition
from onn_polar.sync.acquisition import SPAN, locate, matched, ratios_around, turns_near
from onn_polar.sync.samples import Samples, Values
from onn_polar.sync.template import Template, fitted_response, peak_of, values_needed
from onn_polar.sync.tracking import BLOCK, PHASE, TIME, Fix, Track

FEWEST_SYMBOLS = 4 * SPAN
FITTED_SYMBOLS = 2**14
_STEP = 2**13  # symbols by which a track grows, once it is sure of the clock
_NEAR, _FAR = 2**13, 2**20  # symbols among which the start of a capture is looked for
_PLACES = 7
_LOUDNESS_SAMPLES = 256
_STILL_TIME, _STILL_PHASE = 0.05, 0.03  # symbols and radians


class Known(NamedTuple):
    """What was received, and the symbols that were sent."""

    samples: Samples
    sample_count: int
    is_complex: bool
    symbols: Samples
    symbol_count: int

    def loud_part(self) -> range:
        size = _LOUDNESS_SAMPLES
        pieces = (self.samples.read(at, 2**20) for at in range(0, self.sample_count, 2**20))
        powers = np.concatenate(
            [x[: len(x) // size * size].reshape(-1, size).var(1) for x in pieces]
        )
        # A click before the signal does not last.
        lasting = np.minimum.reduce([powers[first : len(powers) - 4 + first] for first in range(5)])
        quietest, loudest = np.quantile(lasting, [0.001, 0.98])
        loud = np.flatnonzero(lasting >= quietest + 0.35 * (loudest - quietest))
        return range(loud[0] * size, (loud[-1] + 5) * size)


def found_in(known: Known, ratios: Sequence[float], any_ratio: bool) -> Fix | None:
    """Some symbol's place, under one of these ratios or that of the lengths, or else any."""
    loud, still = known.loud_part(), np.zeros(1)
    by_length, start = len(loud) / known.symbol_count, loud.start + _LOUDNESS_SAMPLES
    likely = [*ratios, round(by_length), by_length]
    likely = [
        r for r in dict.fromkeys(likely) if acquisition.LEAST_RATIO <= r <= acquisition.MOST_RATIO
    ]
    turns = turns_near(0, acquisition.MOST_TURN) if known.is_complex else still
    near, far = (known.symbols.read(0, count) for count in (_NEAR, _FAR))
    tries = [(start, near, likely, turns), (start, far, likely, still)]
    tries.append((loud[len(loud) // 2], far, likely, still))
    if any_ratio:
        tries.append((start, near, ratios_around(by_length).tolist(), still))
        tries.append((start, near, list(range(1, 17)), turns))
    return next(filter(None, (locate(known.samples, *each) for each in tries)), None)


def _growing(known: Known, track: Track, most: float = np.inf) -> Iterator[range]:
    """The symbols that have been followed, from its fix to both ends or to where it is lost."""
    first = end = track.start.symbol // BLOCK * BLOCK
    for direction in (1, -1):
        while end - first < most:
            size, edge = min(max(SPAN, end - first), _STEP), end if direction > 0 else first
            new = range(known.symbol_count)[max(0, min(edge, edge + direction * size)) :]
            new = new[: size if direction > 0 else edge - new.start]
            if len(new) < BLOCK:
                break
            symbols = known.symbols.read(new.start, len(new))
            # An early step may be off by more than a straight line describes.
            for _ in range(1 if size == _STEP else 2):
                fits = track.follow(new.start, symbols)[::direction]
            count = int(np.pad(fits - 0.3, (1, 0)).cumsum().argmax())
            count = len(new) if count >= len(fits) - 2 else max(0, count - 1) * BLOCK
            first, end = (first, end + count) if direction > 0 else (first - count, end)
            yield range(first, end)
            if count < len(new):
                break


def _response(known: Known, track: Track, part: range) -> tuple[Values, complex]:
    values = track.levelled(part.start, len(part), 2)
    return fitted_response(values, known.symbols.read(part.start, len(part)))


def template_at(known: Known, fix: Fix, count: int, about: Template) -> Template:
    """Of symbols that keep to a straight line. All but its numbers are those of `about`."""
    track = Track(known.samples, about, fix.symbol + count, fix)
    return Template.of(*_response(known, track, range(fix.symbol, fix.symbol + count)), *about[3:])


def blank(is_complex: bool, per_symbol: int, ratio: float, rate: float | None) -> Template:
    return Template((1j if is_complex else 1.0,), 1.0, 0.0, per_symbol, ratio, rate, False)


def learned_template(known: Known, fix: Fix, symbol_rate: float | None) -> Template:
    """Centred on its peak, which is made real and positive."""
    symbols = known.symbols.read(fix.symbol, SPAN)
    first = template_at(
        known, fix, len(symbols), blank(known.is_complex, 2, fix.ratio, symbol_rate)
    )
    track = Track(
        known.samples, first, known.symbol_count, matched(known.samples, first, fix, symbols)
    )
    part = range(fix.symbol, fix.symbol + len(symbols))
    for grown in _growing(known, track, FITTED_SYMBOLS):
        part = max(part, grown, key=len)
        track.template = Template.of(*_response(known, track, part), *first[3:])
    response = np.array(track.template.response)
    (late, peak), start = peak_of(response), track.start
    track.start = start._replace(
        time=start.time + late * start.ratio, gain=start.gain * peak / abs(peak)
    )
    track.template = first._replace(per_symbol=values_needed(response))
    centred = Template.of(*_response(known, track, part), *track.template[3:])
    middle = track.fix(part.start, part.stop)
    gain = centred.gain * abs(middle.gain)
    return centred._replace(gain=gain, offset=0 * peak, ratio=middle.ratio, is_resampled=True)


def followed(known: Known, template: Template, fix: Fix) -> tuple[Track, range]:
    """The track, and the symbols over which it holds."""
    start = matched(known.samples, template, fix, known.symbols.read(fix.symbol, SPAN))
    track = Track(known.samples, template, known.symbol_count, start)
    *_, part = range(0), *_growing(known, track)
    track.smooth()
    return track, part


def in_capture(known: Known, track: Track, part: range) -> range:
    """Those of the symbols that it has samples of, with any at the ends that made no block."""
    first = 0 if part.start < BLOCK else part.start
    end = known.symbol_count if known.symbol_count - part.stop < BLOCK else part.stop
    start, last = track.fix(first, end), track.fix(end, first)
    before = max(0, int(np.ceil(-start.time / start.ratio - 0.5)))
    return range(first + before, end - max(0, round((last.time - known.sample_count) / last.ratio)))


def keeps_step(known: Known, fix: Fix, own: Template) -> bool:
    """Whether places all through a recording keep to the line of a fix. That is quick to see."""
    end = min(known.symbol_count, fix.symbol + int((known.sample_count - fix.time) / fix.ratio))
    for first in (
        np.linspace(fix.symbol, end - FEWEST_SYMBOLS, _PLACES).astype(int).clip(0).tolist()
    ):
        start = fix._replace(time=fix.time + (first - fix.symbol) * fix.ratio, symbol=0)
        track = Track(
            known.samples, own, FEWEST_SYMBOLS, start._replace(gain=own.gain, offset=own.offset)
        )
        if track.follow(0, known.symbols.read(first, FEWEST_SYMBOLS)).mean() < 0.5:
            return False
        for row, still in ((TIME, _STILL_TIME), (PHASE, 2 * _STILL_PHASE)):
            seen, weights = track.seen[row], track.weights[row]
            if abs(np.average(seen, weights=weights)) > max(still, 5 / weights.sum() ** 0.5):
                return False
    return True


def drifts(track: Track, part: range) -> bool:
    """Whether its clock runs steadily off a whole ratio, or its carrier turns.

    A slip is no drift: nothing can say where among the symbols the samples were lost.
    """
    inside = (track.places > part.start) & (track.places < part.stop)
    start, places = track.start, track.places[inside]
    time = track.course[TIME, inside] + places * (1 - round(start.ratio) / start.ratio)
    line = np.polyval(np.polyfit(places, time, 1), places)
    doubt = np.sqrt(12 / track.weights[TIME].sum())
    if np.ptp(line) > max(_STILL_TIME, 6 * doubt, 10 * np.std(time - line)):
        return True
    phase = track.course[PHASE, inside] + start.turn * places
    return bool(np.std(phase) > max(_STILL_PHASE, track.weights[PHASE, inside].mean() ** -0.5))


def described(fix: Fix, trained: Template | None, stated: float | None, rate: float | None) -> str:
    """What a fix says of a capture at `rate` samples a second, whose ratio may be `stated`."""
    when = f" ({fix.time / rate:.3f} s)" if rate else ""
    which = f"symbol {fix.symbol + 1:,}" if fix.symbol else "the first symbol"
    found = [f"{which} at sample {fix.time:,.1f}{when}", f"{fix.ratio:.6f} samples a symbol"]
    error = fix.ratio / (stated or (trained.ratio if trained else round(fix.ratio))) - 1
    if abs(error) < 0.01:
        against = " against training's" if trained and not stated else ""
        found.append(
            f"a clock {abs(error) * 1e6:.1f} ppm {'fast' if error > 0 else 'slow'}{against}"
        )
    gain = (
        f"{abs(fix.gain) / trained.gain:.3g} times training's"
        if trained
        else f"{abs(fix.gain):.3g}"
    )
    found.append(f"a gain of {gain}")
    if np.iscomplexobj(fix.gain):
        hertz = f" ({fix.turn / fix.ratio * rate / 2 / np.pi:.4g} Hz)" if rate else ""
        found.append(f"a carrier offset of {fix.turn / fix.ratio:.3g} radians a sample{hertz}")
        found.append(f"a phase of {np.angle(fix.gain, deg=True):.0f} degrees")
    else:
        found.append("the same sign" if fix.gain.real > 0 else "the opposite sign")
    return f"{', '.join(found[:-1])} and {found[-1]}"
