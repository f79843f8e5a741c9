"""What independent repeats of an estimate say about a rate.

Repeats are skewed right: most fall short of their mean, and a few make up for it. A sample that
lacks those few is too low and also looks too tight.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

_MOST_SPREAD = 1.0


def _spread(repeats: NDArray[np.float64]) -> float:
    """The deviation over the mean, or that of a log-normal law fitted to them if it is larger."""
    if repeats.min() <= 0:
        return math.inf
    fitted = math.sqrt(math.expm1(min(np.log(repeats).var(ddof=1), 700)))
    return max(float((repeats / repeats.mean()).std(ddof=1)), fitted)


def agree(repeats: NDArray[np.float64]) -> bool:
    """Whether they are close enough for `interval` to hold.

    >>> agree(np.array([1.0, 2.0, 3.0])), agree(np.array([0.1, 2.0, 3.0]))
    (True, False)
    """
    return _spread(repeats) <= _MOST_SPREAD


def interval(repeats: NDArray[np.float64]) -> tuple[float, float, float]:
    """The mean, and a 95% interval: Student's for its logarithm, and wider as the skew grows.

    >>> [round(end, 3) for end in interval(np.array([0.09, 0.1, 0.11]))]
    [0.1, 0.077, 0.129]
    """
    mean, count, spread = float(repeats.mean()), len(repeats), min(_spread(repeats), 10)
    # Without the last factor, log-normal repeats that only just agree are covered 86 times in 100.
    factor = math.exp(stdtrit(count - 1, 0.975) * spread / count**0.5 * (1 + spread / 3))
    return mean, mean / factor, min(mean * factor, 1.0)
