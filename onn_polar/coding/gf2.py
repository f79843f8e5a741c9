"""Linear algebra over GF(2)."""

from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Bits: TypeAlias = NDArray[np.uint8]


def multiply_mod2(bits: Tensor, matrix: Tensor) -> Tensor:
    """The GF(2) product of bits [..., rows] and a float32 0/1 matrix, as int8.

    TF32 and bfloat16 products of float32 tensors are exact here, since they add up in float32.
    Autocast is not: it rounds the sums.
    """
    if (kind := bits.device.type) != "meta" and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):
            return multiply_mod2(bits, matrix)
    return ((bits.float() @ matrix).to(torch.int16) & 1).to(torch.int8)


def product(a: Bits, b: Bits) -> Bits:
    """The same for two matrices of bits."""
    return multiply_mod2(torch.from_numpy(a), torch.from_numpy(b).float()).numpy().view(np.uint8)


def packed(bits: Bits) -> NDArray[np.uint32]:
    """Rows of bits as rows of words, with the first bit in the lowest place."""
    padded = np.pad(bits, [(0, 0), (0, -bits.shape[1] % 32)])
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u4")


def polar_transform(u: Bits) -> Bits:
    """u F^(x)m along the last axis. It is its own inverse.

    >>> polar_transform(np.array([0, 0, 1, 0], np.uint8)).tolist()
    [1, 0, 1, 0]
    """
    x = u.copy()
    for stage in range(u.shape[-1].bit_length() - 1):
        pairs = x.reshape(-1, 2, 2**stage)
        pairs[:, 0] ^= pairs[:, 1]
    return x


def pivots(matrix: Bits) -> tuple[list[int], Bits]:
    """As many independent columns as the rank, and a matrix [rank, rows] that makes them I.

    >>> columns, inverse = pivots(np.array([[1, 1, 1], [1, 1, 0]], np.uint8))
    >>> columns, inverse.tolist()
    ([0, 2], [[0, 1], [1, 1]])
    """
    height, width = matrix.shape
    rows = np.packbits(np.hstack([matrix, np.eye(height, dtype=np.uint8)]), axis=1)
    kept, columns = [], []
    for index, row in enumerate(rows):
        if len(ones := np.flatnonzero(np.unpackbits(row, count=width))):
            column = int(ones[0])
            others = np.flatnonzero(rows[:, column // 8] & 128 >> column % 8)
            rows[others[others != index]] ^= row
            kept.append(index)
            columns.append(column)
    return columns, np.unpackbits(rows[kept], axis=1, count=width + height)[:, width:]


def parity_checks(generator: Bits) -> Bits:
    """[n - k, n]: a basis of the words that are orthogonal to k independent rows.

    >>> parity_checks(np.array([[1, 1, 1]], np.uint8)).tolist()
    [[1, 1, 0], [1, 0, 1]]
    """
    columns, inverse = pivots(generator)
    others = np.delete(np.arange(generator.shape[1]), columns)
    checks = np.eye(generator.shape[1], dtype=np.uint8)[others]
    checks[:, columns] = (inverse @ generator[:, others] & 1).T
    return checks
