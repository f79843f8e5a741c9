"""Marks of training frames, by which they are known again in any file and at any block length.

A mark is a hash, and how many bit periods of training lie before and after its place. So any one
mark that is found shows where all the training frames are. The hash is of where the samples rise
and fall in `SPAN` bit periods, which no gain or offset changes, or of 64 of the bits sent.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.link.patterns import contexts

SPAN = 128
SAMPLES, BITS = "samples", "bits"
_BASE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that no power of it is 0 modulo 2^64


def _run_hashes(flags: NDArray[Any]) -> NDArray[np.uint64]:
    """Of each run of `SPAN` - 1 zeros and ones."""
    words = flags.astype(np.uint64)
    for width in (1, 2, 4, 8, 16, 32):
        words = words[:-width] << np.uint64(width) | words[width:]
    first = words[:-63] * _BASE
    return (first ^ first >> np.uint64(32)) * _BASE + words[63:]  # type: ignore[no-any-return]


def _hashes(kind: str, y: Tensor, bits: Tensor) -> tuple[NDArray[np.uint64], int]:
    """Of frames y [frames, n, d] or their bits, and the bit periods from one to the next."""
    if kind == BITS:
        return contexts(bits), 1
    if kind == SAMPLES:
        return _run_hashes(np.diff(y.sum(dim=2).flatten().numpy()) > 0), 1
    # The marks in checkpoints of format 2 are of the samples' exact values.
    step, span = math.gcd(y.shape[1], 16), SPAN * y.shape[2]
    run = y.numpy().ravel().view(np.uint32).astype(np.uint64)
    windows = sliding_window_view(run, span)[:: step * y.shape[2]]
    return windows @ np.full(span, _BASE).cumprod(), step


def mark(kind: str, y: Tensor, bits: Tensor, before: int, after: int) -> str:
    """Of the start of these frames."""
    return f"{int(_hashes(kind, y, bits)[0][0]):x} {kind} {before} {after}"


class Search:
    """Looks for marks in consecutive blocks of frames."""

    def __init__(self, marks: Iterable[str]) -> None:
        self._known: dict[str, dict[int, str]] = defaultdict(dict)
        for text in marks:
            number, kind, *_ = [*text.split(), ""]
            self._known[kind][int(number, 16)] = text
        self.found: list[tuple[int, str]] = []  # with the bit period at which each starts
        self._periods = 0

    def add(self, y: Tensor, bits: Tensor) -> None:
        for kind, known in self._known.items() if bits.numel() >= SPAN else ():
            hashes, step = _hashes(kind, y, bits)
            wanted = np.array(sorted(known), np.uint64)
            places = np.flatnonzero(wanted.take(wanted.searchsorted(hashes), mode="clip") == hashes)
            self.found += [(self._periods + step * int(i), known[int(hashes[i])]) for i in places]
        self._periods += bits.numel()

    def unseen(self, n: int) -> range:
        """The frames before all that are marked, or those after them, whichever are more."""
        frames = self._periods // n
        if not self.found:
            return range(frames)
        places = sorted(place for place, _ in self.found)
        # A mark of format 2 does not say how far training went, but they were evenly spaced.
        spacing = max((b - a for a, b in pairwise(places)), default=self._periods) + SPAN
        reaches = [[*map(int, text.split()[2:])] or [spacing] * 2 for _, text in self.found]
        seen = np.array([place for place, _ in self.found])[:, None] + np.array(reaches) * [-1, 1]
        return max(range(int(seen.min()) // n), range(-(-int(seen.max()) // n), frames), key=len)
