"""Systematic use of a polar code: the same codewords, with the data readable in them."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.code import PolarCode, bit_reversal, multiply_mod2


def _to_data(code: PolarCode) -> Tensor:
    order = bit_reversal(code.n) if code.bit_reversed else range(code.n)
    return code.generator()[:, [order[i] for i in code.info_set]]


@lru_cache(maxsize=4)
def _to_message(code: PolarCode) -> Tensor:
    """The GF(2) inverse of `_to_data`, which is lower triangular with a unit diagonal."""
    matrix = _to_data(code).numpy().astype(bool)
    inverse = np.eye(code.k, dtype=bool)
    for row in range(1, code.k):
        inverse[row] ^= np.logical_xor.reduce(inverse[:row][matrix[row, :row]], axis=0)
    return torch.from_numpy(inverse).float()


def systematic_data(code: PolarCode, messages: Tensor) -> Tensor:
    """The codeword's bits at the information positions (bit-reversed, if the code is)."""
    return multiply_mod2(messages, _to_data(code).to(messages.device))


def systematic_messages(code: PolarCode, data: Tensor) -> Tensor:
    """The messages whose codewords carry `data`: the inverse of `systematic_data`."""
    return multiply_mod2(data, _to_message(code).to(data.device))
