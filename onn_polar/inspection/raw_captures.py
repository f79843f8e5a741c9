"""Whether a recording is a raw capture, and if so the same recording on the symbols' own clock."""

import logging

import numpy as np

from onn_polar.errors import InputError
from onn_polar.link.correlation import look_at
from onn_polar.link.recording import BLOCK_VALUES, Placement, Recording
from onn_polar.link.spool import Spool
from onn_polar.sync import recorded
from onn_polar.sync.acquisition import SPAN
from onn_polar.sync.recorded import FEWEST_SYMBOLS, Known
from onn_polar.sync.template import Template
from onn_polar.sync.tracking import Fix, Track

log = logging.getLogger(__name__)

_ON_TIME, _IN_PHASE = 0.1, 0.05  # symbols and radians
_ALIKE = 0.97  # the cosine of two responses of one link
_MOST_KEPT = 2  # samples a symbol, of a waveform that was recorded at another sample rate


def _stated_ratio(recording: Recording, trained: Template | None) -> float | None:
    capture = recording.capture
    rate = capture.symbol_rate or (trained and trained.symbol_rate)
    return capture.sample_rate / rate if capture.sample_rate and rate else None


def _may_stay(recording: Recording, fix: Fix, own: Template, trained: Template | None) -> bool:
    """Whether a recording that keeps step, with that response of its own, needs no resampling.

    A sign and whole samples are put right without it, and another channel is no matter of timing.
    """
    if not trained:
        return fix.ratio <= _MOST_KEPT or not _stated_ratio(recording, None)
    if trained.is_resampled or fix.ratio != trained.per_symbol:
        return False
    shift, likeness = own.against(trained)
    is_on_time = abs(shift - round(shift * fix.ratio) / fix.ratio) < _ON_TIME
    return abs(likeness) < _ALIKE or (is_on_time and abs(np.sin(np.angle(likeness))) < _IN_PHASE)


def _at_whole_ratio(recording: Recording, known: Known) -> tuple[Fix, Template] | None:
    """Where its symbols are, and their response, if they are found without resampling."""
    if not len(recording) or not (response := look_at(*recording.opening()).response).found:
        return None
    whole, first = recording.values // recording.width, max(recording.symbols.start, -response.peak)
    fix, count = Fix(first, (first + response.peak) * whole, whole), known.symbol_count - first
    count = min(count, int(known.sample_count - fix.time) // whole, recorded.FITTED_SYMBOLS // 2)
    about = recorded.blank(known.is_complex, whole, whole, None)
    return (fix, recorded.template_at(known, fix, count, about)) if count >= SPAN else None


def _resampled(recording: Recording, track: Track, part: range) -> Recording:
    size = BLOCK_VALUES // 32
    values = (track.values(first, min(size, part.stop - first)) for first in part[::size])
    count = len(part) * track.template.per_symbol
    capture = recording.capture._replace(
        samples=Spool(values, np.float32), sample_count=count, template=track.template
    )
    given = recording.placement
    placement = Placement(-part.start, 0, given.skip_frames, given.frames)
    return Recording(recording.code, capture, placement)


def _report(
    recording: Recording, known: Known, track: Track, part: range, trained: Template | None
) -> None:
    fix, stated = track.fix(part.start, part.stop), _stated_ratio(recording, trained)
    found = recorded.described(fix, trained, stated, recording.capture.sample_rate)
    log.info("%s: found %s.", recording.name, found)
    used = f"symbols {part.start + 1:,} to {part.stop:,} of {known.symbol_count:,} are used"
    goes_on = fix.time + (len(part) + FEWEST_SYMBOLS) * fix.ratio < known.sample_count
    if part.stop < known.symbol_count and goes_on:
        log.warning("%s, after which the samples no longer follow them. Were some dropped?", used)
    elif len(part) < known.symbol_count:
        log.info("%s, since it holds no others.", used)


def synchronised(recording: Recording, trained: Template | None) -> Recording:
    """A recording as it is if it keeps step with a whole number of samples a symbol.

    So is one whose delay the user gave, or in which the symbols are not found: other checks then
    say what is wrong with it.
    """
    known, given = recording.known(), recording.placement
    if not known or min(known.symbol_count, known.sample_count) < FEWEST_SYMBOLS:
        return recording
    if trained and trained.is_complex != known.is_complex:
        return recording
    if given.delay is not None or given.offset:
        if trained and trained.is_resampled:
            raise InputError(
                "this receiver finds its own timing; drop `data.delay` and `data.offset`"
            )
        return recording
    stated, whole = _stated_ratio(recording, trained), recording.values // recording.width
    tidy = _at_whole_ratio(recording, known)
    may_stay = tidy and _may_stay(recording, *tidy, trained)
    if tidy and may_stay and recorded.keeps_step(known, *tidy):
        return recording
    has_tidy_length = known.sample_count == whole * known.symbol_count
    ratios = [stated, trained and trained.ratio, whole]
    fix = recorded.found_in(known, [*filter(None, ratios)], not (tidy or has_tidy_length))
    if not fix:
        return recording
    symbol_rate = recording.capture.symbol_rate
    if not symbol_rate and recording.capture.sample_rate:
        symbol_rate = recording.capture.sample_rate / fix.ratio
    template = trained or recorded.learned_template(known, fix, symbol_rate)
    track, part = recorded.followed(known, template, fix)
    if len(part) < FEWEST_SYMBOLS // 2 or (may_stay and not recorded.drifts(track, part)):
        return recording
    part = recorded.in_capture(known, track, part)
    _report(recording, known, track, part, trained)
    return _resampled(recording, track, part)


def template_of(recording: Recording) -> Template | None:
    """That of its frames as a detector gets them, unless they are no samples of one signal."""
    capture, known = recording.capture, recording.known()
    if capture.template or not known:
        return capture.template
    symbols, per_symbol = recording.symbols, recording.values // recording.width
    if len(symbols) < SPAN:
        return None
    rate = capture.symbol_rate or (capture.sample_rate and capture.sample_rate / per_symbol)
    about = recorded.blank(known.is_complex, per_symbol, per_symbol, rate)
    sign = -1.0 if recording.placement.is_inverted else 1.0
    fix = Fix(symbols.start, recording.first_sample, per_symbol, gain=sign)
    return recorded.template_at(known, fix, min(len(symbols), recorded.FITTED_SYMBOLS), about)
