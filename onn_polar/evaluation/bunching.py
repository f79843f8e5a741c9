"""Whether a recording's errors come in bunches, and how much less certain that makes its rates.

The frames are cut into equal runs, at several lengths. If the runs' error counts differ by more
than chance, their spread gives the variance of the rate, by the method of batch means.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtri, stdtrit

_RUNS = (2, 3, 5, 10, 20, 40, 80, 160, 320, 640, 1280)
_FEWEST_RUNS = 5  # whose spread is worth using
_LEAST_MEAN = 2  # errors in a run, for the chi-squared law to hold
_SUSPECT = 0.2  # at most this share of recordings of independent frames get wider intervals


class Bunching(NamedTuple):
    chance: float = 1.0  # that independent frames would look as bunched, at most
    design_effect: float = 1.0  # how many frames are worth one independent frame


def bunching(places: NDArray[np.int64], frames: int) -> Bunching:
    """Of errors at these places among frames 0 to `frames` - 1.

    >>> bunching(np.arange(0, 3000, 30), 3000)
    Bunching(chance=1.0, design_effect=1.0)
    >>> bunching(np.arange(100), 3000).design_effect > 100
    True
    """
    rarer = min(len(places), frames - len(places))
    chances, effects = {}, {}
    for runs in (runs for runs in _RUNS if runs * _LEAST_MEAN <= rarer):
        rate, sizes = len(places) / frames, np.diff(-(-np.arange(runs + 1) * frames // runs))
        counts = np.bincount(places * runs // frames, minlength=runs)
        spread = float((np.square(counts - rate * sizes) / sizes).sum()) / (rate * (1 - rate))
        chances[runs] = float(chdtrc(runs - 1, spread))
        # Few runs leave their spread uncertain, which Student's quantile allows for.
        caution = stdtrit(max(runs, _FEWEST_RUNS) - 1, 0.975) / ndtri(0.975)
        effects[runs] = float(spread / (runs - 1) * caution**2)
    chance = min([1.0, *(each * len(chances) for each in chances.values())])
    if chance > (_SUSPECT if _FEWEST_RUNS in effects else _SUSPECT / 10):  # a few errors say little
        return Bunching(chance)
    shortest = min(_FEWEST_RUNS, max(effects))
    return Bunching(chance, max(1.0, *(effects[runs] for runs in effects if runs >= shortest)))
