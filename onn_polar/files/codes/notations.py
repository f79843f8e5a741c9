"""The ways in which people write a polar code down, each turned into its information positions."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onn_polar.coding.gf2 import pivots, polar_transform

Integers: TypeAlias = NDArray[Any]
# From the numbers, n and k to the positions, or to None if the numbers are no such description.
Reading: TypeAlias = Callable[[Integers, int, int | None], list[int] | None]


def reliability(positions: Iterable[int]) -> float:
    """The mean polarisation weight, a ranking of the positions that needs no noise level."""
    weights = [
        sum(2 ** (bit / 4) for bit in range(i.bit_length()) if i >> bit & 1) for i in positions
    ]
    return sum(weights) / max(len(weights), 1)


def inversion(n: int, positions: list[int]) -> tuple[int, int] | None:
    """A message position, and a frozen one that has all its ones and so is better on any channel.

    >>> inversion(8, [2, 5, 6, 7])
    (2, 3)
    """
    used = set(positions)
    pairs = ((i, i | 1 << bit) for i in positions for bit in range(n.bit_length() - 1))
    return next((pair for pair in pairs if pair[1] not in used), None)


def _listed(values: Integers, n: int, _: int | None, first: int, frozen: bool) -> list[int] | None:
    positions = set((values.ravel() - first).tolist())
    if len(positions) < values.size or not positions <= set(range(n)):
        return None
    return sorted(set(range(n)) - positions if frozen else positions)


def _mask(values: Integers, n: int, _: int | None, information: int) -> list[int] | None:
    fits = values.size == n and np.isin(values, (0, 1)).all()
    return np.flatnonzero(values == information).tolist() if fits else None


def is_ranking(values: Integers, n: int) -> bool:
    """Whether these order all the positions of a code of length n or more, from 0 or from 1."""
    is_long = values.size >= n and values.size.bit_count() == 1 and values.min() in (0, 1)
    return is_long and np.array_equal(np.sort(values, None) - values.min(), range(values.size))


def _ranking(values: Integers, n: int, k: int | None, step: int) -> list[int] | None:
    """A longer ranking is nested, as the standard's is: the positions below n keep their order."""
    if not k or not is_ranking(values, n):
        return None
    order = values.ravel()[::step] - values.min()
    return sorted(order[order < n][:k].tolist())


def _rows(values: Integers, n: int) -> Integers:
    is_turned = values.ndim == 2 and values.shape[1] != n == len(values)
    return values.T if is_turned else values.reshape(-1, n)


def _matrix(values: Integers, n: int, _: int | None, checks: bool) -> list[int] | None:
    """The rows of the transform that a parity-check matrix passes, or that a generator spans."""
    if values.size % n or not np.isin(values, (0, 1)).all():
        return None
    matrix = _rows(values, n).astype(np.float32)
    transform = polar_transform(np.eye(n, dtype=np.uint8))
    # The transform is its own inverse, so a word times it says which rows make up that word.
    used = (matrix @ (transform.T if checks else transform) % 2).any(axis=0)
    rank = len(pivots(matrix.astype(np.uint8))[0])
    return np.flatnonzero(used != checks).tolist() if used.sum() == rank else None


def plain_matrix(values: Integers, n: int) -> str | None:
    """The kind of a matrix that shows it: rows of the transform, or its columns as checks."""
    for kind, rows in (
        ("generator", _rows(values, n)),
        ("parity_check", _rows(values, n)[:, ::-1]),
    ):
        last = n - 1 - rows[:, ::-1].argmax(axis=1)
        if np.array_equal(rows, last[:, None] & np.arange(n) == np.arange(n)):
            return kind
    return None


def _alist(values: Integers, n: int, k: int | None) -> list[int] | None:
    """MacKay's: the sizes, the largest and all weights, then each column's and row's ones."""
    numbers = values.ravel()
    if len(numbers) < 4 or numbers.min() < 0 or n not in numbers[:2] or numbers[:2].max() > 2 * n:
        return None
    columns, rows = numbers[:2].tolist()
    weights, lists = numbers[4 : 4 + columns], numbers[4 + columns + rows :]
    ones = lists[lists > 0]  # zeros are padding
    if not len(ones) or len(ones) != 2 * weights.sum() or ones[: weights.sum()].max() > rows:
        return None
    matrix = np.zeros((rows, columns), np.int8)
    matrix[ones[: weights.sum()] - 1, np.repeat(np.arange(columns), weights)] = 1
    return _matrix(matrix, n, k, checks=True)


DESCRIPTIONS: dict[str, tuple[str, Reading]] = {
    "indices": ("0-based information positions", partial(_listed, first=0, frozen=False)),
    "indices1": ("1-based information positions", partial(_listed, first=1, frozen=False)),
    "frozen": ("0-based frozen positions", partial(_listed, first=0, frozen=True)),
    "frozen1": ("1-based frozen positions", partial(_listed, first=1, frozen=True)),
    "info_mask": ("a mask with 1 = information", partial(_mask, information=1)),
    "frozen_mask": ("a mask with 1 = frozen", partial(_mask, information=0)),
    "aff3ct": ("a ranking with the most reliable first", partial(_ranking, step=1)),
    "ranking": ("a ranking with the least reliable first", partial(_ranking, step=-1)),
    "parity_check": ("a parity-check matrix", partial(_matrix, checks=True)),
    "alist": ("a parity-check matrix as an alist", _alist),
    "generator": ("a generator matrix", partial(_matrix, checks=False)),
}
MATRICES = ("parity_check", "alist", "generator")
