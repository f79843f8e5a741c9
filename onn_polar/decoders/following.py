"""Following the gain and offset of a capture, for a decoder that learned its channel at one.

The frames' spread and mean say when something has changed, and about how much. They cannot say
what: more noise, or a run of zeros in the messages, changes them too. So a few corrections are
tried on some of the frames, and the one under which they are likeliest to be codewords is used.
"""

import logging
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from onn_polar.arrays import without_autocast
from onn_polar.coding.base import Code
from onn_polar.decoders.agreement import aligned_llr, random_bits
from onn_polar.detectors.net import ChannelNet
from onn_polar.link.correlation import Floats
from onn_polar.link.levels import Levels, stretches
from onn_polar.link.margins import centre

log = logging.getLogger(__name__)

_TRIED_BITS = 2**13
_LIST = 4
# Differences in the logarithm of the gain, and in deviations of offset:
_UNCHANGED, _STEP, _FAR = 0.012, 0.15, 0.45
_FACTORS = (0.8, 0.9, 1.11, 1.25)  # for a capture that is cleaner or noisier than training
_SOFTENINGS = (1.0, 0.75, 0.5)
_LIKE_NOISE = 0.8  # of the misfit that frames would have if they were no codewords
_MARGIN = 4.0  # in nats, by which a correction must beat a simpler one


class _Choice(NamedTuple):
    cost: float
    factor: float  # of the measured gain, or 0 to use `levels` whatever is measured
    levels: Levels


def _misfit(llr: Tensor) -> float:
    """-log of the probability of the words that these LLRs are aligned to.

    Under more noise than training had, LLRs are too sure, which a lower gain would seem to mend.
    So they may be softened.
    """
    return min(float(softplus(-each * llr).sum()) for each in _SOFTENINGS)


def _last(levels: Levels) -> Levels:
    return Levels(levels.gain[-1:], levels.centre[-1:])


def _differs(new: Levels, old: Levels, by: float = _UNCHANGED) -> bool:
    moves = np.abs(np.log(new.gain / old.gain)), np.abs(new.centre - old.centre) / new.gain
    return any(move.max() > by for move in moves)


def _corrected(y: Floats, levels: Levels) -> Floats:
    return (y - levels.centre) / levels.gain


class Follower:
    """Brings consecutive blocks of frames to the gain and offset that `model` was trained at."""

    def __init__(self, model: ChannelNet, code: Code) -> None:
        self._model, self._code = model, code
        scaling = model.scaling
        self._mean, self._unit = (
            x.cpu().double().numpy() for x in (scaling.mean, scaling.deviation)
        )
        self._as_trained = Levels(np.ones((1, 1, 1)), np.zeros((1, 1, model.values)))
        # What was measured at the latest trial, and what that chose.
        self._tried_at: Levels | None = self._as_trained
        self._factor = 0.0  # of the measured gain; 0 keeps what was last used
        self._measured = self._used = self._as_trained  # at the latest frame
        self._gains: list[float] = []  # the least and the most that it has corrected
        self._offsets: list[float] = []

    @without_autocast
    def __call__(self, y: Tensor, scrambler: Tensor | None = None) -> Tensor:
        """Finite frames, with margins or not. Those that need no correction come back exactly."""
        n, values = self._code.n, self._model.values
        given = y.cpu().reshape(len(y), y.shape[1:].numel() // values, values)
        own = centre(given, self._code.symbols)
        live = (own != own[:, :1]).flatten(1).any(dim=1).nonzero()[:, 0]
        frames = (given[live].double().numpy() - self._mean) / self._unit
        added = torch.zeros(n, dtype=torch.int8) if scrambler is None else scrambler.cpu()
        added, result = added.expand(len(y), n)[live], given.clone()
        without_margins = centre(torch.from_numpy(frames), self._code.symbols).numpy()
        for rows, measured in stretches(without_margins) if len(live) else ():
            levels = self._follow(frames[rows], added[rows], measured)
            if _differs(levels, self._as_trained):
                result[live[rows]] = self._in_units(_corrected(frames[rows], levels)).to(y.dtype)
                self._note(levels)
        return result.view(y.shape).to(y.device)

    def _in_units(self, frames: Floats) -> Tensor:
        return torch.from_numpy(frames * self._unit + self._mean)

    def _note(self, levels: Levels) -> None:
        offsets = levels.centre * self._unit + (1 - levels.gain) * self._mean
        for span, new in ((self._gains, levels.gain), (self._offsets, offsets)):
            span[:] = min([*span, float(new.min())]), max([*span, float(new.max())])

    def summarise(self) -> None:
        """Log what it has corrected, if anything."""
        if self._gains:
            log.info(
                "Corrected a gain of %.3g to %.3g times that of training, and an offset of %.3g "
                "to %.3g.",
                *self._gains,
                *self._offsets,
            )

    def _follow(self, y: Floats, scrambler: Tensor, measured: Levels) -> Levels:
        if self._tried_at is None or _differs(measured, self._tried_at):
            self._try(y, scrambler, measured)
        levels = self._used
        if self._factor:
            levels = measured._replace(gain=measured.gain * self._factor)
        self._measured, self._used = _last(measured), _last(levels)
        return levels

    def _try(self, y: Floats, scrambler: Tensor, measured: Levels) -> None:
        wanted = _TRIED_BITS // self._code.n
        rows = slice(None, None, -(-len(y) // wanted))
        tried, own = y[rows], Levels(measured.gain[rows], measured.centre[rows])

        def misfit(levels: Levels, factor: float = 1.0, added: Tensor = scrambler[rows]) -> float:
            frames = self._in_units(_corrected(tried, levels) / factor).to(self._model.linear)
            trellis = self._model.trellis(frames, None, self._code.n)
            return _misfit(aligned_llr(self._code, trellis, added, _LIST))

        start = Levels(measured.gain[:1], measured.centre[:1])
        goes_on = self._factor and not _differs(start, self._measured, _STEP)
        cost, shuffled = misfit(own), misfit(own, added=random_bits(scrambler[rows].shape))
        choices = [_Choice(cost + _MARGIN, 1.0, self._used)]
        for factor in {self._factor} - {1.0} if goes_on else _FACTORS:
            handicap = _MARGIN if factor == self._factor else 3 * _MARGIN
            choices.append(_Choice(misfit(own, factor) + handicap, factor, self._used))
        kept = [(self._as_trained, 0.0), (self._used, 3 * _MARGIN)]
        for levels, handicap in kept[: 1 + _differs(self._used, self._as_trained)]:
            # Far too loud, or nearly constant, frames make a detector sure of itself.
            if cost > _LIKE_NOISE * shuffled or not _differs(own, levels, _FAR):
                choices.append(_Choice(misfit(levels) + handicap, 0.0, levels))
        _, self._factor, self._used = min(choices, key=lambda choice: choice.cost)
        self._tried_at = _last(measured) if 2 * len(y) >= wanted else None
