"""The bank in torch operations, a tile of rows at a time, for any device and precision.

The hidden layer exists one tile at a time, in one reused buffer, so memory does not grow with
batch x width. The gradient recomputes each tile to get its sign mask.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from onn_polar.network.ops.layout import Layout

# A tile fits in the cache on the CPU, and amortises kernel launches elsewhere.
_CPU_TILE = 2**19
_DEVICE_TILE = 2**26


def _hidden_tiles(weight: Tensor, z: Tensor, layout: Layout) -> Iterator[tuple[int, slice, Tensor]]:
    width = weight.shape[1]
    budget = _CPU_TILE if z.device.type == "cpu" else _DEVICE_TILE
    height = max(1, min(budget // width, max(layout.counts)))
    buffer = z.new_empty(height, width)
    for net, rows in layout.tiles(height):
        size = layout.sizes[net]
        hidden = buffer[: rows.stop - rows.start]
        yield net, rows, torch.mm(z[rows, :size], weight[net, :, :size].T, out=hidden)


def forward(
    weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, training: bool
) -> tuple[Tensor, None]:
    """The outputs, and nothing kept for the gradient."""
    outputs = z.new_empty(len(z))
    for net, rows, hidden in _hidden_tiles(weight, z, layout):
        torch.mv(hidden.relu_(), signs[net], out=outputs[rows])
    return outputs.mul_(weight.shape[1] ** -0.5), None


def gradient(
    weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, errors: Tensor, kept: None
) -> Tensor:
    """grad_j = B^-1/2 a_j sum_l e_l z_l 1{w_j . z_l >= 0}, equation (67)."""
    result = torch.zeros_like(weight)
    weighted = z * errors[:, None]
    for net, rows, hidden in _hidden_tiles(weight, z, layout):
        size = layout.sizes[net]
        result[net, :, :size].addmm_(hidden.ge_(0).T, weighted[rows, :size])
    return result.mul_(signs[:, :, None] * weight.shape[1] ** -0.5)
