"""Check-node updates and path penalties on vectors of LLRs, accurate to float32 rounding."""

import math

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


@compiled
def decay(t: Vector) -> tuple[Vector, Vector]:
    """exp(-t) and 1 - exp(-t) for t >= 0, each to full relative precision. t is capped at 60."""
    t = minimum(t, 60.0)
    whole = floor(fma(t, -1 / _LN2, 0.5))
    r = fma(whole, _LN2_HIGH - _LN2, whole * -_LN2_HIGH - t)
    series = fma(fma(fma(fma(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6)
    scale = power_of_two(whole)
    rest = scale * r * fma(fma(series, r, 0.5), r, 1.0)
    return scale + rest, (1.0 - scale) - rest


@compiled
def log1p(v: Vector) -> Vector:
    """log(1 + v) for v >= 0, as k log 2 + 2 artanh(s) with s near 0."""
    k = exponent((v + 1.0) * math.sqrt(2))
    excess = where_less(k, 0.5, v, fma(v + 1.0, power_of_two(0.0 - k), -1.0))
    s = excess / (excess + 2.0)
    square = maximum(magnitude(s), 1e-9) * maximum(magnitude(s), 1e-9)  # no slow denormals
    series = fma(fma(fma(fma(square, 2 / 9, 2 / 7), square, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(k, _LN2, s * series)


@compiled
def check_min_sum(a: Vector, b: Vector) -> Vector:
    """sign(a) sign(b) min(|a|, |b|)."""
    return copysign(minimum(magnitude(a), magnitude(b)), a ^ b)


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
