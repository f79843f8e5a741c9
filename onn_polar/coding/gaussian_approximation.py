"""The Gaussian approximation (GA) of the bit channels, equations (19) to (23).

A bit channel's LLR is modelled as N(mu, 2 mu), and phi(mu) = 1 - E tanh(L/2). Everything is
kept as a logarithm: at N = 1024 the means run from 1e-2000 at -20 dB to 1e7 at 40 dB.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import check_choice

Floats: TypeAlias = NDArray[np.float64]

_LINEAR_BELOW = -40.0  # log mu under which 1 - phi(mu) = mu / 2 to double precision
_COPIES = (1e-30, 1e9)  # stand in for none and for infinitely many
_GRID = np.linspace(0.0, 1.0, 161)


def _log_phi_exact(mu: Floats) -> Floats:
    """phi(mu) = exp(-mu/4) E sech(V/2) with V ~ N(0, 2 mu), by the trapezoid rule."""
    deviation = np.sqrt(2 * mu)[:, None]
    v = np.minimum(10 * deviation, 80.0) * _GRID
    weights = np.exp(-0.5 * (v / deviation) ** 2) * v[:, 1:2] / deviation * np.sqrt(2 / np.pi)
    weights[:, 0] /= 2
    mean = (weights / np.cosh(v / 2)).sum(axis=1)
    # 1 - sech(v/2), in a form that keeps its digits when mu is tiny.
    deficit = (weights * 2 * np.sinh(v / 4) ** 2 / np.cosh(v / 2)).sum(axis=1)
    return np.asarray(-mu / 4 + np.where(mu < 1, np.log1p(-deficit), np.log(mean)))


def _log_phi_paper(mu: Floats) -> Floats:
    """The fit (23), held below 1, which it exceeds for mu < 0.03."""
    large = np.maximum(mu, 10.0)
    tail = 0.5 * np.log(np.pi / large) + np.log1p(-10 / (7 * large)) - large / 4
    return np.where(mu < 10, np.minimum(0.0218 - 0.4527 * mu**0.86, -mu * 1e-3), tail)


def _check_node(weak: Floats, strong: Floats, log_phi: Callable[[Floats], Floats]) -> Floats:
    """Solve (21), in which the inputs' 1 - phi multiply, by bisection on log((1 - phi) / phi)."""

    def logs(level: Floats) -> tuple[Floats, Floats]:
        held = np.maximum(level, _LINEAR_BELOW)
        phi = log_phi(np.exp(held))
        return np.log(-np.expm1(phi)) + level - held, phi

    (complement, phi), (other_complement, other_phi) = logs(weak), logs(strong)
    goal = complement + other_complement - phi - np.log1p(np.exp(other_phi - phi + complement))
    low, high = np.minimum(weak, weak + strong) - 10, weak
    for _ in range(52):
        middle = (low + high) / 2
        above = np.subtract(*logs(middle)) > goal
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.asarray((low + high) / 2)


def log_llr_means(copies: Floats, noise_var: float, phi: str = "exact") -> Floats:
    """log mu_i for the bit channels, by (21) and (22).

    Each code bit is sent `copies` times and starts from mu = 2 copies / noise_var. A punctured
    bit has 0 copies, and a shortened one infinitely many.

    `phi="paper"` uses the fit (23). It is not monotone and cannot return a mean under 0.03, so
    it misorders channels at low SNR and on long codes; construction never uses it.

    >>> np.exp(log_llr_means(np.ones(2), noise_var=1.0)).round(2)
    array([0.82, 4.  ])
    """
    functions = {"exact": _log_phi_exact, "paper": _log_phi_paper}
    log_phi = functions[check_choice("phi", phi, functions)]
    log_mu = np.log(2 * copies.clip(*_COPIES) / noise_var)[None]
    while log_mu.shape[1] > 1:
        pairs = np.sort(np.stack(np.hsplit(log_mu, 2)), axis=0)
        distinct, index = np.unique(pairs.reshape(2, -1), axis=1, return_inverse=True)
        worse = _check_node(distinct[0], distinct[1], log_phi)[index].reshape(pairs[0].shape)
        log_mu = np.stack([worse, np.logaddexp(*pairs)], axis=1).reshape(2 * len(log_mu), -1)
    return np.asarray(log_mu[:, 0])
