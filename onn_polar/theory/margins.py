"""The law of the margin |r*| of a bit: measured, or by the Gaussian approximation (GA)."""

import math
from typing import Protocol

import numpy as np
from scipy.integrate import quad
from scipy.special import ndtr

from onn_polar.arrays import Array, as_tensor
from onn_polar.channels.snr import check_db, noise_variance
from onn_polar.coding.base import Code, check_bpsk
from onn_polar.errors import InputError, check_number, check_positive
from onn_polar.theory.result import Result

_GA = "Gaussian approximation; it is no bound, and takes later frozen bits as unknown"


def ga_means(code: Code, ebno_db: float, phi: str = "exact") -> list[Result]:
    """(19) to (23): the mean LLR mu_i of each message bit. `phi="paper"` uses the fit (23).

    Examples:
        >>> from onn_polar import PolarCode
        >>> round(ga_means(PolarCode.construct(16, 8), ebno_db=0.0)[-1].value, 6)
        32.0
    """
    check_bpsk(code, "the Gaussian approximation")
    noise_var = noise_variance(check_db("ebno_db", ebno_db), code.rate)
    means = np.exp(code.log_llr_means(noise_var, phi))
    return [Result(float(mean), "approximate", _GA) for mean in means]


def ga_error_rate(mean: Result | float) -> Result:
    """(24), (58): Q(sqrt(mu / 2))."""
    return Result(float(ndtr(-math.sqrt(float(mean) / 2))), "approximate", _GA)


def llr_threshold(rho: float) -> float:
    """(55): the margin is at most rho where |L| is at most 2 artanh(rho)."""
    return 2 * math.atanh(rho) if check_positive("rho", rho) < 1 else math.inf


class Margins(Protocol):
    def low_margin(self, rho: float) -> Result:
        """(44): alpha(rho) = P(|r*| <= rho)."""

    def shortfall(self, rho: float) -> Result:
        """E[|r*| max(0, 1 - |r*| / rho)], the term that replaces alpha in the sharp bound."""


class GaussianMargins:
    """The margins of L ~ N(mu, 2 mu)."""

    def __init__(self, mean: Result | float) -> None:
        self.mean = max(check_number("mean", float(mean), 0), 1e-300)

    def low_margin(self, rho: float) -> Result:
        """(57): Q((mu - tau) / sqrt(2 mu)) - Q((mu + tau) / sqrt(2 mu))."""
        tau, deviation = llr_threshold(rho), math.sqrt(2 * self.mean)
        alpha = ndtr((tau - self.mean) / deviation) - ndtr((-tau - self.mean) / deviation)
        return Result(float(alpha), "approximate", _GA, rho)

    def shortfall(self, rho: float) -> Result:
        # By parts: the integrand vanishes at 0 and at rho, and its slope is 1 - 2r / rho.
        area = quad(lambda r: (2 * r / rho - 1) * self.low_margin(r).value, 0, rho)[0]
        return Result(max(area, 0.0), "approximate", _GA, rho)


class MeasuredMargins:
    """The margins of a sample of one bit's exact targets. Its values carry sampling error."""

    _NOTE = "the value in the sample"

    def __init__(self, targets: Array) -> None:
        self._sorted = np.sort(as_tensor("targets", targets).abs().double().cpu().numpy().ravel())
        if not len(self._sorted) or not self._sorted[-1] <= 1:
            raise InputError("targets must be at least one number from -1 to 1")
        self._sums = [np.concatenate([[0], np.cumsum(self._sorted**power)]) for power in (1, 2)]

    def _count(self, rho: float) -> int:
        return int(np.searchsorted(self._sorted, check_positive("rho", rho), side="right"))

    def map_error(self) -> float:
        """(47): P_MAP = E[1 - |r*|] / 2."""
        return float(np.mean(1 - self._sorted) / 2)

    def low_margin(self, rho: float) -> Result:
        return Result(self._count(rho) / len(self._sorted), "rigorous", self._NOTE, rho)

    def shortfall(self, rho: float) -> Result:
        first, second = (sums[self._count(rho)] for sums in self._sums)
        return Result(float(first - second / rho) / len(self._sorted), "rigorous", self._NOTE, rho)
