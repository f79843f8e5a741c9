"""The plain formula, differentiated by autograd: what the fast paths are checked against."""

import math

import torch
from torch import Tensor

from onn_polar.network.ops.layout import Layout


def outputs(weight: Tensor, signs: Tensor, z: Tensor, layout: Layout) -> Tensor:
    """F(z) = B^-1/2 sum_j a_j relu(w_j . z), equation (2)."""
    # Unlike torch.relu, clamp has slope 1 at 0, as (67) does.
    nets = zip(weight, signs, z.split(layout.counts), strict=True)
    sums = [(rows @ w[:, : z.shape[1]].T).clamp(min=0) @ a for w, a, rows in nets]
    return torch.cat(sums) / math.sqrt(weight.shape[1])
