"""Rules that choose the information set."""

from functools import lru_cache
from importlib.resources import files

import numpy as np

from onn_polar.channels.snr import noise_variance
from onn_polar.coding.gaussian_approximation import log_llr_means

METHODS = ("ga", "5g", "rm")


@lru_cache(maxsize=64)
def information_set(n: int, k: int, method: str, design_ebno_db: float) -> tuple[int, ...]:
    """The k most reliable of n positions, in increasing order.

    `ga` ranks by the Gaussian approximation and `5g` by the standard's table. `rm` ranks by row
    weight, and by GA among equal weights, which matters only where k is no Reed-Muller dimension.

    >>> information_set(8, 4, "rm", 2.0)
    (3, 5, 6, 7)
    """
    if method == "5g":
        with files(__package__).joinpath("nr_reliability.txt").open() as table:
            order = [int(i) for i in np.loadtxt(table).ravel() if i < n]
    else:
        means = log_llr_means(n, noise_variance(design_ebno_db, k / n))
        order = sorted(range(n), key=lambda i: (i.bit_count() if method == "rm" else 0, means[i]))
    return tuple(sorted(order[n - k :]))
