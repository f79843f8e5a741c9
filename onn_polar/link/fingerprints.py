"""Marks of recorded samples, by which they are known again at any block length."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

SPAN = 128  # bit periods
_STRIDE = 16
_BASE = 0x9E3779B97F4A7C15  # odd, so that no power of it is 0 modulo 2^64


def marks(y: Tensor) -> list[str]:
    """A polynomial hash of `SPAN` bit periods of y [frames, n, d], wherever a frame may start."""
    _, n, values = y.shape
    run = y.numpy().ravel().view(np.uint32).astype(np.uint64)
    if len(run) < SPAN * values:
        return []
    windows = sliding_window_view(run, SPAN * values)[:: math.gcd(n, _STRIDE) * values]
    return [
        f"{mark:x}"
        for mark in (windows @ np.full(SPAN * values, _BASE, np.uint64).cumprod()).tolist()
    ]
