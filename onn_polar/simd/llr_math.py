"""Check-node updates and path penalties on vectors of LLRs, accurate to float32 rounding."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from onn_polar.simd.launch import compiled
from onn_polar.simd.vectors import (
    Vector,
    copysign,
    exponent,
    floor,
    fma,
    magnitude,
    maximum,
    minimum,
    power_of_two,
    where_less,
)

_LN2 = math.log(2)
_LN2_HIGH = 355 / 512  # exact in float32, as are its small multiples
_SATURATED = 20.0  # past this LLR, 1 - exp(-LLR) is 1 in float32
_TINY = 1e-18  # squares to a normal float32


def series(function: Callable[[Any], Any], terms: int) -> tuple[float, ...]:
    """The coefficients of a polynomial that is close to `function` from 0 to 1."""
    fitted = Chebyshev.interpolate(function, terms - 1, [0, 1])
    return tuple(map(float, fitted.convert(kind=Polynomial).coef))


_POWER = series(np.exp2, 6)
_LOG = series(lambda p: np.log1p(p) / p, 8)


@compiled
def decay(t: Vector) -> tuple[Vector, Vector]:
    """exp(-t) and 1 - exp(-t) for t >= 0, each to full relative precision. t is capped at 60."""
    t = minimum(t, 60.0)
    whole = floor(fma(t, -1 / _LN2, 0.5))
    r = fma(whole, _LN2_HIGH - _LN2, whole * -_LN2_HIGH - t)
    terms = fma(fma(fma(fma(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6)
    scale = power_of_two(whole)
    rest = scale * r * fma(fma(terms, r, 0.5), r, 1.0)
    return scale + rest, (1.0 - scale) - rest


@compiled
def log1p(v: Vector) -> Vector:
    """log(1 + v) for v >= 0, as k log 2 + 2 artanh(s) with s near 0."""
    k = exponent((v + 1.0) * math.sqrt(2))
    excess = where_less(k, 0.5, v, fma(v + 1.0, power_of_two(0.0 - k), -1.0))
    s = excess / (excess + 2.0)
    square = maximum(magnitude(s), 1e-9) * maximum(magnitude(s), 1e-9)  # no slow denormals
    terms = fma(fma(fma(fma(square, 2 / 9, 2 / 7), square, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(k, _LN2, s * terms)


@compiled
def check_min_sum(a: Vector, b: Vector) -> Vector:
    """sign(a) sign(b) min(|a|, |b|), which is max(min(a, b), -max(a, b))."""
    return maximum(minimum(a, b), maximum(a, b) ^ 1 << 31)


@compiled
def check_exact(a: Vector, b: Vector) -> Vector:
    """2 artanh(tanh(a/2) tanh(b/2)), as log1p((1-p)(1-q) / (p+q)) with p, q = exp(-|a|, -|b|)."""
    small = minimum(magnitude(a), magnitude(b))
    large = maximum(magnitude(a), magnitude(b))
    held = minimum(small, _SATURATED)
    p, not_p = decay(held)
    q, not_q = decay(held + (large - small))
    size = log1p(not_p * not_q / (p + q)) + (small - held)
    # A long chain of check nodes would underflow to 0 and lose its sign.
    return copysign(maximum(size, minimum(small, _TINY)), a ^ b)


@compiled
def doubt(llr: Vector) -> Vector:
    """-log P(the hard decision is right) = log(1 + exp(-|llr|))."""
    return log1p(decay(magnitude(llr))[0])


@compiled
def ratio(smaller: Vector, larger: Vector) -> Vector:
    """exp(smaller - larger) to within 2e-7, in half the time of `decay`."""
    power = maximum((smaller - larger) * (1 / _LN2), -30.0)
    whole, c = floor(power), _POWER
    r = power - whole
    upper = fma(fma(r, c[5], c[4]), r * r, fma(r, c[3], c[2]))
    return fma(upper, r * r, fma(r, c[1], c[0])) * power_of_two(whole)


@compiled
def log_add(a: Vector, b: Vector) -> Vector:
    """log(exp(a) + exp(b)) to within 1e-6. The terms are paired so that few wait for each other."""
    larger, c = maximum(a, b), _LOG
    p = ratio(minimum(a, b), larger)
    square = p * p
    lower = fma(fma(p, c[3], c[2]), square, fma(p, c[1], c[0]))
    upper = fma(fma(p, c[7], c[6]), square, fma(p, c[5], c[4]))
    return fma(fma(upper, square * square, lower), p, larger)
