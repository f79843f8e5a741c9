"""TS 38.212's way to send K bits in E: the mother code (5.3.1), and rate matching (5.4.1)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onn_polar.coding.construction import standard_table


class RateMatching(NamedTuple):
    size: int  # N
    sent: NDArray[np.int64]  # [E]: the bit of the mother code that goes in each place
    shortened: tuple[int, ...]
    usable: list[int]  # the positions that it leaves for information, the most reliable first


def _mother_size(k: int, e: int, largest: int) -> int:
    above = 1 << (e - 1).bit_length()
    is_just_over = 16 * e <= 9 * above and 16 * k < 9 * e
    return max(32, min(above >> is_just_over, 1 << (8 * k - 1).bit_length(), largest))


def rate_matching(k: int, e: int, largest: int) -> RateMatching:
    """For k bits, the CRC's included, and a mother code of at most `largest`.

    >>> matched = rate_matching(k=41, e=45, largest=1024)
    >>> matched.size, len(matched.shortened)
    (64, 19)
    """
    size = _mother_size(k, e, largest)
    buffer = np.arange(size).reshape(32, -1)[list(standard_table("subblock_interleaver"))].ravel()
    shortened: list[int] = []
    if e >= size:
        sent, frozen = np.resize(buffer, e), []
    elif 16 * k <= 7 * e:
        lowest = math.ceil(3 * size / 4 - e / 2 if 4 * e >= 3 * size else 9 * size / 16 - e / 4)
        sent, frozen = buffer[-e:], [*buffer[:-e].tolist(), *range(lowest)]
    else:
        sent, frozen = buffer[:e], (shortened := buffer[e:].tolist())
    allowed = set(range(size)) - set(frozen)
    usable = [i for i in reversed(standard_table("reliability")) if i in allowed]
    return RateMatching(size, sent, tuple(shortened), usable)


def channel_interleaver(e: int) -> NDArray[np.int64]:
    """The uplink's: e bits are written into a triangle by rows, and read by columns.

    >>> channel_interleaver(5).tolist()
    [0, 3, 1, 4, 2]
    """
    side = (math.isqrt(8 * e - 1) + 1) // 2
    columns = np.concatenate([np.arange(width) for width in range(side, 0, -1)])
    return np.argsort(columns[:e], kind="stable")
