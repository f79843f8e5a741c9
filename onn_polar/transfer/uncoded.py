"""An LLR for each bit of a stream, for a decoder of somebody else's."""

import cmath
import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.special import entr

from onn_polar.arrays import without_autocast
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.detectors.net import ChannelNet
from onn_polar.link.levels import stretches
from onn_polar.link.margins import centre, frames_in_turn
from onn_polar.sync.acquisition import KEPT, search
from onn_polar.sync.samples import Arriving, Values
from onn_polar.sync.template import Template
from onn_polar.sync.tracking import Fix, Lateness, Track
from onn_polar.transfer.layout import PREAMBLE, preamble

log = logging.getLogger(__name__)

STREAM_SYMBOLS = 512  # that are detected as one frame
_UNCHANGED = 0.04  # in the logarithm of the gain, and in deviations of offset
_LEVELLED = 2**14  # earlier symbols that help to measure a level
_TRACKED = 2**15  # symbols in one track
_FADED, _FADED_SYMBOLS = 0.4, 16  # the share of the preamble's power at which a signal has ended
_COMES_BACK = 0.15  # the share of that power which is still worth a word
_JUMP, _COMPARED = 2.0, 8  # a misfit of this many times the median of so many frames
# Bits of information in a bit: from the first, decisions give the timing, and below the second not.
_SURE, _UNSURE = 0.85, 0.6
_JUDGED_FRAMES, _CLEAR_PEAK = 3, 0.025
_LATENESS_DOUBT = 0.1  # symbols
_CLOCK_DOUBT = 2e-4


class Detected(NamedTuple):
    values: Tensor  # [frames, symbols + 2 margin, values], as the detector took them
    llr: Tensor  # of the frames' bits, in one run


@without_autocast
def _detected(net: ChannelNet, frames: Tensor) -> Detected:
    n = (frames.shape[1] - 2 * net.margin) * net.modulation.bits
    pieces = net.trellises(frames.flatten(1), None, n)
    return Detected(frames, torch.cat([bit_llr(trellis).flatten() for _, trellis in pieces]))


class Leveller:
    """Gives frames the mean and spread of training. No code is there to say more than those do."""

    def __init__(self, net: ChannelNet) -> None:
        self._net, self._earlier = net, list[Values]()
        self.gains: list[float] = []  # the least and the most that it has corrected

    def __call__(self, frames: Tensor) -> Tensor:
        scaling, length = self._net.scaling, frames.shape[1] - 2 * self._net.margin
        scaled, frames = scaling(frames), frames.clone()
        own = centre(scaled, length).double().numpy()
        if not len(live := np.flatnonzero((own != own[:, :1]).any(axis=(1, 2)))):
            return frames
        # A pipe may bring too few frames at a time to show their level.
        judged = np.concatenate([*self._earlier, own[live]])
        numbers = np.concatenate([np.full(len(judged) - len(live), -1), live])
        self._earlier = [judged[-_LEVELLED // length :]]
        for rows, levels in stretches(judged):
            change = max(abs(np.log(levels.gain).mean()), abs(levels.centre.mean(axis=0)).max())
            is_new = numbers[rows] >= 0
            if is_new.any() and change > _UNCHANGED + 4 / np.sqrt(len(is_new) * length):
                gain, offset = (torch.from_numpy(each[is_new]).float() for each in levels)
                new, seen = numbers[rows][is_new], [*self.gains, *map(float, gain.aminmax())]
                frames[new] = (scaled[new] - offset) / gain * scaling.deviation + scaling.mean
                self.gains = [min(seen), max(seen)]
        return frames


def aligned_llr(
    net: ChannelNet, runs: Iterable[Tensor], length: int, leveller: Leveller
) -> Iterator[Detected]:
    """Of values [symbols, values] that keep step with the symbols, in frames of `length`."""
    count = done = 0

    def filled() -> Iterator[Tensor]:
        nonlocal count
        for run in runs:
            count += len(run)
            yield run
        if count % length:
            yield run.mean(dim=0).expand(-count % length, -1)

    for frames in frames_in_turn(filled(), length, net.margin):
        values, llr = _detected(net, leveller(frames))
        yield Detected(values, llr[: (count - done) * net.modulation.bits])
        done += len(frames) * length


def first_preamble(
    samples: Arriving, template: Template, net: ChannelNet, ratio: float
) -> Fix | None:
    for found in search(samples, template, preamble(net.modulation), ratio):
        if isinstance(found, Fix):
            return found._replace(doubt=_CLOCK_DOUBT)
        samples.forget(found - KEPT * ratio)
    return None


def _sureness(llr: Tensor) -> float:
    """The information in a bit, if its LLR is to be believed."""
    wrong = (-llr.abs()).sigmoid()
    return 1 - float((entr(wrong) + entr(1 - wrong)).mean()) / math.log(2)


def _harmonic(at: Callable[[float], Detected], sureness: float) -> complex:
    """Of the sureness at three times, a third of a symbol apart. Its angle shows the peak."""
    early, late = (_sureness(at(shift).llr) for shift in (-1 / 3, 1 / 3))
    return complex(2 * sureness - early - late, 3**0.5 * (late - early))


def _shows_timing(net: ChannelNet, track: Track) -> bool:
    """Whether the LLRs are surest on time, as the frames at the preamble show. Not all are."""
    frames = [partial(_on_track, net, track, i * STREAM_SYMBOLS) for i in range(_JUDGED_FRAMES)]
    sureness = [_sureness(at(0).llr) for at in frames]
    if np.mean(list(map(_harmonic, frames, sureness))).real > _CLEAR_PEAK:
        return True
    if np.mean(sureness) < _UNSURE:
        log.warning(
            "this receiver makes too many raw errors to follow the clock by itself, so later LLRs "
            "may belong to other bits. Train it for longer."
        )
    return False


def _lasting(values: Values, power: float) -> int:
    """For how many symbols the signal goes on. Decisions fit any noise, so its power has to say."""
    sums = np.pad((np.abs(values) ** 2 - _FADED * power).cumsum(), (1, 0))
    return len(values) if sums[-1] > sums.max() - _FADED_SYMBOLS * power else int(sums.argmax())


def _on_track(net: ChannelNet, track: Track, first: int, shift: float) -> Detected:
    values = track.values(first + shift - net.margin, STREAM_SYMBOLS + 2 * net.margin)
    return _detected(net, torch.from_numpy(values)[None])


def _report_end(samples: Arriving, end: Fix, usual: float) -> None:
    """Say where the LLRs end, and whether the signal comes back soon after."""
    log.info("The LLRs end at sample %s, where the signal does.", f"{end.time:,.0f}")
    later = samples.read(int(end.time), int(_TRACKED * end.ratio))
    size = int(STREAM_SYMBOLS * end.ratio)
    powers = later[: len(later) // size * size].reshape(-1, size).var(axis=1)
    if (powers > _COMES_BACK * usual).any():
        log.warning("more follows in the capture. To go on from a later preamble, give `offset`.")


def followed_llr(
    samples: Arriving, template: Template, net: ChannelNet, start: Fix
) -> Iterator[Detected]:
    """From a preamble until the signal ends, on the clock that its own decisions give."""
    track, leveller = Track(samples, template, _TRACKED, start), Leveller(net)
    for _ in range(2):
        track.follow(0, preamble(net.modulation))
    power, first = float(np.var(track.levelled(0, PREAMBLE, 1))), 0
    misfits, shows_timing = deque[float](maxlen=_COMPARED), _shows_timing(net, track)
    while True:
        at = partial(_on_track, net, track, first)
        found, count = at(0), _lasting(track.levelled(first, STREAM_SYMBOLS, 1), power)
        if first and count == STREAM_SYMBOLS:
            sureness, symbols = _sureness(found.llr), net.modulation.symbols(found.llr < 0).numpy()
            misfits.append(track.misfit(first, symbols))
            if len(misfits) == _COMPARED and misfits[-1] > _JUMP * np.median(misfits):
                misfits.clear()
                log.warning(
                    "the signal jumps near sample %s, so later LLRs may belong to other bits",
                    f"{track.fix(first + count // 2, 0).time:,.0f}",
                )
            if sureness >= _SURE or not shows_timing:
                track.follow(first, symbols)
            else:
                late = cmath.phase(_harmonic(at, sureness)) / (2 * math.pi)
                track.follow(first, symbols, Lateness(late, _LATENESS_DOUBT))
                found = _detected(net, leveller(found.values))
        yield found._replace(llr=found.llr[: count * net.modulation.bits])
        if count < STREAM_SYMBOLS:
            end = track.fix(first + count, -1)
            _report_end(samples, end, power * abs(end.gain) ** 2)
            return
        first += STREAM_SYMBOLS
        if first == _TRACKED:
            track.move_on(first := _TRACKED // 2)
            samples.forget(track.fix(first, 0).time - KEPT * start.ratio)
