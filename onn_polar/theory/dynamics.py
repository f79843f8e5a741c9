"""What full-batch gradient descent on the loss (8) does: Theorem 3.1, and its linearisation."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from onn_polar.arrays import Array, as_tensor
from onn_polar.errors import check_integer, check_number, check_positive
from onn_polar.theory.gram import h_infinity
from onn_polar.theory.result import Result

_THEOREM = "for full-batch descent, with probability 1 - delta, if (28) and (29) hold"
_LINEAR = "exact in the limit of infinite width"


def gain_db(step_size: float, lambda0: float, samples: int) -> Result:
    """(34): G = -10 log10 q per step, with q = 1 - eta lambda0 / (2D).

    Examples:
        >>> round(gain_db(0.01, 2.0, 64).value, 7)
        0.0006786
    """
    check_number("lambda0", lambda0, 0)
    rate = (
        check_positive("step_size", step_size)
        * lambda0
        / (2 * check_integer("samples", samples, 1))
    )
    check_number("eta lambda0 / (2 D)", rate, 0, 1 - 1e-12)
    return Result(
        -10 * math.log1p(-rate) / math.log(10), "rigorous" if rate else "vacuous", _THEOREM
    )


def mse_bound_db(
    initial_mse: float, step: int, step_size: float, lambda0: float, samples: int
) -> Result:
    """(32), (33): E_dB(k) <= 10 log10 E(0) - k G."""
    gain = gain_db(step_size, lambda0, samples)
    start = 10 * math.log10(check_positive("initial_mse", initial_mse))
    return Result(start - check_integer("step", step, 0) * gain.value, gain.status, _THEOREM)


def mse_bound(
    initial_mse: float, step: int, step_size: float, lambda0: float, samples: int
) -> Result:
    """(30): E(k) <= (1 - eta lambda0 / (2D))^k E(0)."""
    level = mse_bound_db(initial_mse, step, step_size, lambda0, samples)
    return Result(10 ** (level.value / 10), level.status, _THEOREM)


def drift_radius(
    initial_mse: float, lambda0: float, samples: int, width: int, norm: float = 1.0
) -> Result:
    """(31): max_j |w_j(k) - w_j(0)| <= 4 Z sqrt(D) |e(0)| / (sqrt(B) lambda0).

    |e(0)|^2 = D E(0), and Z is the largest input norm. It bounds each neuron, not the whole layer.
    """
    check_integer("samples", samples, 1)
    check_integer("width", width, 1)
    if check_number("lambda0", lambda0, 0) == 0:
        return Result(math.inf, "vacuous", _THEOREM)
    radius = 4 * norm * samples * math.sqrt(initial_mse / width) / lambda0
    return Result(radius, "rigorous", _THEOREM)


def stable_step(z: Array) -> Result:
    """2D / lambda_max(H-infinity): past this step size, the linear part of (81) diverges."""
    gram = h_infinity(z)
    return Result(2 * len(gram) / float(torch.linalg.eigvalsh(gram)[-1]), "approximate", _LINEAR)


@dataclass(frozen=True)
class Linearisation:
    """(81) with H(k) frozen: the error along each eigenvector shrinks at its own rate."""

    eigenvalues: Tensor  # [D], increasing
    energies: Tensor  # [D]: the squared starting error along each eigenvector

    @classmethod
    def of(cls, gram: Tensor, initial_errors: Array) -> Self:
        """From H-infinity or H(0), and F(0) - t."""
        values, vectors = torch.linalg.eigh(gram)
        errors = as_tensor("initial_errors", initial_errors).to(vectors)
        return cls(values.clamp(min=0).cpu(), (errors @ vectors).square().cpu())

    def mse(self, step: int, step_size: float) -> Result:
        """E(k) = (1/D) sum_m (1 - eta lambda_m / D)^(2k) (v_m . e(0))^2."""
        factors = (1 - step_size * self.eigenvalues / len(self.eigenvalues)) ** (2 * step)
        return Result(float((factors * self.energies).mean()), "approximate", _LINEAR)

    def frobenius_drift(self) -> Result:
        """sqrt(e(0)' H^-1 e(0)): where |W(k) - W(0)| ends, whatever the width."""
        return Result(
            float((self.energies / self.eigenvalues).sum().sqrt()), "approximate", _LINEAR
        )
