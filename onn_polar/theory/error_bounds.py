"""From the population MSE M to error rates: Theorem 3.3, and what improves on it.

`rho=None` takes the best threshold on a grid. Given a `Result`, as from `population_bound` or the
GA, a bound inherits its status.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from onn_polar.errors import check_number, check_positive
from onn_polar.theory.margins import Margins
from onn_polar.theory.result import Result, upper_bound, weakest

_GRID = np.concatenate([np.geomspace(1e-4, 0.01, 20), np.arange(2, 100) / 100, [0.999, 1, 1.5, 2]])
_NOTE = "for true prefixes, and exact values of P_MAP, M and the margins"


def _at_best(
    base: Result | float,
    mse: Result | float,
    term: Callable[[float], Result],
    power: int,
    rho: float | None,
    trivial: float,
) -> Result:
    """The least of base + term(rho) + M / rho^power over the thresholds allowed."""
    check_number("mse", float(mse), 0)
    thresholds = _GRID.tolist() if rho is None else [check_positive("rho", rho)]
    best = min(thresholds, key=lambda r: term(r).value + float(mse) / r**power)
    value = float(base) + term(best).value + float(mse) / best**power
    return upper_bound(value, trivial, weakest(base, mse, term(best)), _NOTE, best)


def disagreement_bound(mse: Result | float, margins: Margins, rho: float | None = None) -> Result:
    """(43): P(the net and the MAP rule differ) <= alpha(rho) + M / rho^2."""
    return _at_best(0.0, mse, margins.low_margin, 2, rho, trivial=1.0)


def bit_error_bound(
    map_error: Result | float, mse: Result | float, margins: Margins, rho: float | None = None
) -> Result:
    """(48): Pe <= P_MAP + alpha(rho) + M / rho^2. Vacuous from 1/2, which a coin achieves.

    With `population_bound` as M this is (49), and with `GaussianMargins` as well it is (59).
    """
    return _at_best(map_error, mse, margins.low_margin, 2, rho, trivial=0.5)


def sharp_bit_error_bound(
    map_error: Result | float, mse: Result | float, margins: Margins, rho: float | None = None
) -> Result:
    """(S): Pe <= P_MAP + M / rho + E[|r| max(0, 1 - |r| / rho)]. It is never above (48).

    With r the exact target, Pe - P_MAP = E[|r|; the signs differ], and there r^2 <= (F - r)^2.
    Split |r| into r^2 / rho and the rest.
    """
    return _at_best(map_error, mse, margins.shortfall, 1, rho, trivial=0.5)


def oracle_ber_bound(bit_bounds: Sequence[Result | float]) -> Result:
    """(60), (61): the mean of the bits' bounds. It is false for sequential decoding."""
    mean = sum(map(float, bit_bounds)) / len(bit_bounds)
    return upper_bound(mean, 0.5, weakest(*bit_bounds), "for oracle-aided decoding only")


def bler_bound(bit_bounds: Sequence[Result | float]) -> Result:
    """(62), (63): the sum of the bits' bounds. Both modes fail on the same frames."""
    return upper_bound(sum(map(float, bit_bounds)), 1.0, weakest(*bit_bounds), "for both modes")


def sequential_ber_bound(
    bit_bounds: Sequence[Result | float], bler: Result | float = 1.0
) -> Result:
    """What replaces (61): BER <= mean_i min(BLER, sum_(j <= i) Pe_j), with bits in order.

    A sequential error at bit i needs an oracle-aided error at some j <= i.

    Examples:
        >>> sequential_ber_bound([0.125, 0.25]).value
        0.25
    """
    sums = [min(total, float(bler)) for total in accumulate(map(float, bit_bounds))]
    status = weakest(*bit_bounds, bler)
    return upper_bound(sum(sums) / len(sums), 0.5, status, "for sequential decoding")
