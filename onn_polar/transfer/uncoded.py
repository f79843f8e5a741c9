"""An LLR for each bit of a stream, for a decoder of somebody else's."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.arrays import without_autocast
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.detectors.net import ChannelNet
from onn_polar.link.levels import stretches
from onn_polar.link.margins import centre, frames_in_turn
from onn_polar.sync.acquisition import MOST_TURN, search, turns_near
from onn_polar.sync.samples import Arriving, Values
from onn_polar.sync.template import Template
from onn_polar.sync.tracking import BLOCK, Fix, Track
from onn_polar.transfer.layout import PREAMBLE, preamble

STREAM_SYMBOLS = 512  # that are detected as one frame
_UNCHANGED = 0.04  # in the logarithm of the gain, and in deviations of offset
_LEVELLED = 2**14  # earlier symbols that help to measure a level
_TRACKED = 2**15  # symbols in one track
_FADED = 0.4  # of the power at the preamble
_CLOCK_DOUBT = 2e-4
_KEPT = 2048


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
    turns = turns_near(0, MOST_TURN if template.is_complex else 0)
    start = Fix(0, -PREAMBLE * ratio / 4, ratio)
    for found in search(samples, template, preamble(net.modulation), start, turns):
        if isinstance(found, Fix):
            return found._replace(doubt=_CLOCK_DOUBT)
        samples.forget(found - _KEPT * ratio)
    return None


def followed_llr(
    samples: Arriving, template: Template, net: ChannelNet, start: Fix
) -> Iterator[Detected]:
    """From a preamble until the signal ends, on the clock that its own decisions give."""
    track, size, modulation = (
        Track(samples, template, _TRACKED, start),
        STREAM_SYMBOLS,
        net.modulation,
    )
    for _ in range(2):
        track.follow(0, preamble(modulation))
    power, first, decided = np.var(track.levelled(0, PREAMBLE, 1)), 0, list[Values]()
    while True:
        # Silence is told by its power, since decisions fit any noise.
        values = track.levelled(first, size, 1)
        lasting = np.pad((np.abs(values) ** 2 - _FADED * power).cumsum(), (1, 0))
        count = size if lasting[-1] > lasting.max() - BLOCK / 8 * power else int(lasting.argmax())
        for _ in range(1 if first > 4 * size else 2):
            frame = torch.from_numpy(track.values(first - net.margin, size + 2 * net.margin))
            found = _detected(net, frame[None])
            symbols = modulation.symbols(found.llr < 0).numpy()
            if first:
                track.follow(first, symbols)
        yield found._replace(llr=found.llr[: count * modulation.bits])
        if count < size:
            return
        decided, first = [*decided[-15:], symbols], first + size
        if first == _TRACKED:  # a new track starts from the latest decisions, so memory stays flat
            known = np.concatenate(decided)
            start = track.fix(first - len(known), first)._replace(symbol=0)
            samples.forget(start.time - _KEPT * start.ratio)
            track, first = Track(samples, template, _TRACKED, start), len(known)
            track.follow(0, known)
