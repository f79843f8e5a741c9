"""Gram matrices of the net's gradients, and the conditions that the proof puts on them."""

import math

import torch
from torch import Tensor

from onn_polar.arrays import Array, as_tensor
from onn_polar.errors import InputError, check_integer, check_positive
from onn_polar.theory.result import Result

MAX_SAMPLES = 4096
_NEURONS_AT_ONCE = 4096
_CONSTANT = "holds up to a constant that the paper does not give"


def _inputs(z: Array) -> Tensor:
    inputs = as_tensor("z", z)
    if inputs.ndim != 2 or not 1 <= len(inputs) <= MAX_SAMPLES:
        raise InputError(
            f"z must be [samples, inputs] with at most {MAX_SAMPLES:,} samples, not "
            f"{list(inputs.shape)}. Take a subsample, and report its size."
        )
    return inputs.double()


def h_infinity(z: Array) -> Tensor:
    """(25) in closed form, for inputs [D, d] of any norm: (z . z') (pi - theta) / (2 pi).

    theta is the angle between z and z'.

    Examples:
        >>> h_infinity(torch.tensor([[2.0, 0.0], [1.0, 1.0]]))
        tensor([[2.0000, 0.7500],
                [0.7500, 1.0000]], dtype=torch.float64)
    """
    inputs = _inputs(z)
    unit = torch.nn.functional.normalize(inputs, dim=1, eps=1e-300)
    angle = (unit @ unit.T).clamp(-1, 1).acos().fill_diagonal_(0)
    return inputs @ inputs.T * (math.pi - angle) / (2 * math.pi)


def empirical_gram(z: Array, weight: Array) -> Tensor:
    """(70), (74): H(k) = (z . z') times the share of the neurons [B, d] active on both."""
    inputs, neurons = _inputs(z), as_tensor("weight", weight)
    both = inputs.new_zeros(len(inputs), len(inputs))
    for piece in neurons.split(_NEURONS_AT_ONCE):
        active = (inputs @ piece.to(inputs).T >= 0).float()
        both += active @ active.T
    return inputs @ inputs.T * both / len(neurons)


def lambda0(z: Array) -> float:
    """(26): the smallest eigenvalue of H-infinity. More samples can only lower it."""
    return max(0.0, float(torch.linalg.eigvalsh(h_infinity(z))[0]))


def spectral_distance(a: Tensor, b: Tensor) -> float:
    """The spectral norm of the difference of two symmetric matrices."""
    return float(torch.linalg.eigvalsh(a - b).abs().max())


def _check(samples: int, lambda0: float, delta: float) -> None:
    check_integer("samples", samples, 1)
    check_positive("lambda0", lambda0)
    check_positive("delta", delta, 1)


def required_width(
    samples: int, lambda0: float, delta: float = 0.05, constant: float = 1.0, norm: float = 1.0
) -> Result:
    """(28): B >= C D^6 Z^8 / (lambda0^4 delta^3), for inputs of norm Z. The paper takes Z = 1.

    Vacuous where no machine could hold that many neurons.
    """
    _check(samples, lambda0, delta)
    width = constant * float(samples) ** 6 * norm**8 / (lambda0**4 * delta**3)
    return Result(width, "approximate" if width < 1e12 else "vacuous", _CONSTANT)


def allowed_step(samples: int, lambda0: float, constant: float = 1.0, norm: float = 1.0) -> Result:
    """(29): eta <= C lambda0 / (D Z^4), for the loss (8) and inputs of norm Z."""
    _check(samples, lambda0, 0.5)
    return Result(constant * lambda0 / (samples * norm**4), "approximate", _CONSTANT)


def concentration_width(
    samples: int, lambda0: float, delta: float = 0.05, constant: float = 1.0
) -> Result:
    """(71): B >= C (D / lambda0)^2 log(D / delta) gives (72) and (73), for norms up to 1."""
    _check(samples, lambda0, delta)
    width = constant * (samples / lambda0) ** 2 * math.log(samples / delta)
    return Result(width, "approximate" if width < 1e12 else "vacuous", _CONSTANT)


def stability_radius(
    samples: int, lambda0: float, delta: float = 0.05, constant: float = 1.0
) -> Result:
    """(75), (76): a drift within R = c delta lambda0 / D^2 gives (77) and (78)."""
    _check(samples, lambda0, delta)
    return Result(constant * delta * lambda0 / samples**2, "approximate", _CONSTANT)


def gram_conditions(z: Array, start: Array, weight: Array) -> dict[str, bool]:
    """Whether (72), (73), (77) and (78) hold for real neurons [B, d] at step 0 and at step k."""
    first, now, limit = empirical_gram(z, start), empirical_gram(z, weight), lambda0(z)
    return {
        "72": spectral_distance(first, h_infinity(z)) <= limit / 4,
        "73": float(torch.linalg.eigvalsh(first)[0]) >= 3 * limit / 4,
        "77": spectral_distance(now, first) < limit / 4,
        "78": float(torch.linalg.eigvalsh(now)[0]) > limit / 2,
    }
