"""The plain formula, differentiated by autograd: what the fast paths are checked against."""

import math

import torch
from torch import Tensor

from onn_polar.network.ops.layout import Layout


def relu(x: Tensor) -> Tensor:
    """max(0, x) with slope 1 at 0, as (67) has. Torch's own functions promise no such slope."""
    return x * (x >= 0)


def outputs(weight: Tensor, signs: Tensor, z: Tensor, layout: Layout) -> Tensor:
    """F(z) = B^-1/2 sum_j a_j relu(w_j . z), equation (2)."""
    nets = zip(weight, signs, z.split(layout.counts), strict=True)
    sums = [relu(rows @ w[:, : z.shape[1]].T) @ a for w, a, rows in nets]
    return torch.cat(sums) / math.sqrt(weight.shape[1])
