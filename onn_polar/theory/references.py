"""Curves to hold a decoder's BLER against, for BPSK on AWGN. They need no simulation."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from onn_polar.channels.snr import (
    check_db,
    noise_variance,
    parse_points,
)
from onn_polar.coding.base import Code, check_bpsk
from onn_polar.coding.gf2 import parity_checks
from onn_polar.errors import InputError, check_choice
from onn_polar.evaluation.tally import Row
from onn_polar.theory.result import Result, upper_bound

MAX_DIMENSION = 24


def _span_weights(generator: NDArray[Any]) -> list[int]:
    """How many sums of these rows have each weight.

    A word's weight is (n - t) / 2, where t is the Hadamard transform of the count of each column.
    """
    rows, n = generator.shape
    columns = (generator.astype(np.int64) << np.arange(rows)[:, None]).sum(axis=0)
    sums = np.zeros(2**rows, np.int16)
    np.add.at(sums, columns, 1)
    for stage in range(rows):
        pairs = sums.reshape(-1, 2, 2**stage)
        pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
    return [int(count) for count in np.bincount((n - sums) // 2, minlength=n + 1)]


def _from_dual(dual: list[int]) -> list[int]:
    """MacWilliams's identity, with the Krawtchouk polynomials by their recurrence."""
    n = len(dual) - 1
    totals = [0] * (n + 1)
    for weight, count in enumerate(dual):
        before, value = 0, 1
        for j in range(n + 1 if count else 0):
            totals[j] += count * value
            before, value = value, ((n - 2 * weight) * value - (n - j + 1) * before) // (j + 1)
    return [total // sum(dual) for total in totals]


@lru_cache(maxsize=8)
def weight_enumerator(code: Code) -> tuple[int, ...]:
    """The number of codewords of each weight from 0 to n. K or N - K must be at most 24.

    Examples:
        >>> from onn_polar import PolarCode
        >>> weight_enumerator(PolarCode(8, info_set=[3, 5, 6, 7]))
        (1, 0, 0, 0, 14, 0, 0, 0, 1)
    """
    if min(code.k, code.n - code.k) > MAX_DIMENSION:
        raise InputError(
            f"the union bound needs the weight enumerator, for which K or N - K must be at most "
            f"{MAX_DIMENSION}; this code is {code}. The normal approximation takes any code."
        )
    generator = code.generator().numpy().astype(np.uint8)
    if 2 * code.k <= code.n:
        return tuple(_span_weights(generator))
    return tuple(_from_dual(_span_weights(parity_checks(generator))))


def union_bound(code: Code, ebno_db: float) -> Result:
    """ML's BLER is at most sum_w A_w Q(sqrt(w) / sigma), and tends to it as the noise falls.

    Examples:
        >>> from onn_polar import PolarCode
        >>> f"{union_bound(PolarCode.construct(16, 8), 10).value:.2e}"
        '3.56e-09'
    """
    check_bpsk(code, "the union bound")
    variance = noise_variance(check_db("ebno_db", ebno_db), code.rate)
    counts = list(enumerate(weight_enumerator(code)))[1:]
    total = sum(count * float(ndtr(-math.sqrt(weight / variance))) for weight, count in counts)
    return upper_bound(min(total, 1.0), 1.0, "rigorous", "for ML decoding")


def normal_approximation(code: Code, ebno_db: float) -> Result:
    """The BLER of the best code of this size: about Q((nC - k + log2(n) / 2) / sqrt(nV)).

    C and V are the mean and variance of the channel's information density (Polyanskiy, Poor and
    Verdu, 2010). It is no bound, and far too low for short codes at low error rates.
    """
    check_bpsk(code, "the normal approximation")
    mean = 2 / noise_variance(check_db("ebno_db", ebno_db), code.rate)
    points = np.linspace(-38, 38, 7601)
    weights = np.exp(-(points**2) / 2)
    lost = np.logaddexp(0, -mean - math.sqrt(2 * mean) * points) / math.log(2)
    gap = np.average(lost, weights=weights)
    deviation = math.sqrt(code.n * np.average((lost - gap) ** 2, weights=weights))
    room = code.n * (1 - gap) - code.k + math.log2(code.n) / 2
    value = float(ndtr(-room / deviation)) if deviation else 0.0
    return Result(value, "approximate", "for the best code of this length and rate")


REFERENCES: dict[str, tuple[Callable[[Code, float], Result], str]] = {
    "union-bound": (union_bound, "bound"),
    "normal-approximation": (normal_approximation, "approximation"),
}


def reference_rows(name: str, code: Code, ebno_db: Any, axis: str = "ebno") -> list[Row]:
    """`union-bound` or `normal-approximation` as rows for `plot`, at levels as `simulate`'s."""
    curve, method = REFERENCES[check_choice("the reference curve", name, REFERENCES)]
    return [
        {
            "decoder": name,
            **code.levels(level, axis),
            "bler": curve(code, level - code.offset_db(axis)).value,
            "method": method,
        }
        for level in parse_points("ebno_db", ebno_db)
    ]
