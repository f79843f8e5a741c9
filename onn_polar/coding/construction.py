"""Rules that choose the information set."""

from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from onn_polar.coding.gaussian_approximation import log_llr_means

METHODS = ("ga", "5g", "rm")


@cache
def standard_table(name: str) -> tuple[int, ...]:
    """A table of TS 38.212."""
    with files(__package__).joinpath(f"nr_{name}.txt").open() as table:
        return tuple(np.loadtxt(table, int).ravel().tolist())


@lru_cache(maxsize=64)
def information_set(n: int, k: int, method: str, noise_var: float) -> tuple[int, ...]:
    """The k most reliable of n positions, in increasing order.

    `ga` ranks by the Gaussian approximation and `5g` by the standard's table. `rm` ranks by row
    weight, and by GA among equal weights, which matters only where k is no Reed-Muller dimension.

    >>> information_set(8, 4, "rm", 0.5)
    (3, 5, 6, 7)
    """
    if method == "5g":
        order = [i for i in standard_table("reliability") if i < n]
    else:
        means = log_llr_means(np.ones(n), noise_var)
        order = sorted(range(n), key=lambda i: (i.bit_count() if method == "rm" else 0, means[i]))
    return tuple(sorted(order[n - k :]))
