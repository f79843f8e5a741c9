"""The net (2) for every history of recent bits at once, and its gradient.

A neuron's input is h + c, where h [rows, width] comes from the samples and is the same for all
histories, and c [histories, width] from the history. The [rows, histories, width] values between
the two layers stay in registers, one neuron to a SIMD lane. Every sum has a fixed order, so
results do not depend on the thread count.
"""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from onn_polar.simd.launch import Buffer, kernel
from onn_polar.simd.vectors import LANES, fma, lane_sum, load, maximum, splat, store, where_less

_GROUP = 4  # histories that share each load of h
_ROWS = 128  # to a task of the gradient


@kernel
def _forward(
    shared: Buffer, floors: Buffer, a: Buffer, out: Buffer, member: int, team: int
) -> None:
    """relu(h + c) is max(h, -c) + c. The caller adds the last term, and `floors` is -c."""
    rows, width = shared.shape
    for row in range(rows * member // team, rows * (member + 1) // team):
        for first in range(0, len(floors), _GROUP):
            s0 = s1 = s2 = s3 = splat(0.0)
            for j in range(0, width, LANES):
                h, weight, at = load(shared, row * width + j), load(a, j), first * width + j
                s0 = fma(weight, maximum(h, load(floors, at)), s0)
                s1 = fma(weight, maximum(h, load(floors, at + width)), s1)
                s2 = fma(weight, maximum(h, load(floors, at + 2 * width)), s2)
                s3 = fma(weight, maximum(h, load(floors, at + 3 * width)), s3)
            out[row, first], out[row, first + 1] = lane_sum(s0), lane_sum(s1)
            out[row, first + 2], out[row, first + 3] = lane_sum(s2), lane_sum(s3)


@kernel
def _gradient(
    shared: Buffer,
    floors: Buffer,
    errors: Buffer,
    by_row: Buffer,
    by_history: Buffer,
    member: int,
    team: int,
) -> None:
    """Each neuron's sum of the errors at which it is active, for each row and for each history."""
    rows, width = shared.shape
    for task in range(member, len(by_history), team):
        sums = by_history[task]
        for row in range(task * _ROWS, min(rows, (task + 1) * _ROWS)):
            own = errors[row]
            for j in range(0, width, LANES):
                h, total = load(shared, row * width + j), splat(0.0)
                for history in range(len(own)):
                    at = history * width + j
                    error = where_less(load(floors, at), h, own[history], 0.0)
                    store(sums, at, load(sums, at) + error)
                    total = total + error
                store(by_row, row * width + j, total)


def _buffer(values: Tensor) -> Buffer:
    return values.detach().contiguous().numpy()


class _Histories(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shared: Tensor, own: Tensor, a: Tensor) -> Tensor:
        ctx.save_for_backward(shared, own, a)
        out = shared.new_empty(len(shared), len(own))
        _forward(_buffer(shared), _buffer(-own), _buffer(a), out.numpy())
        return out.add_(own @ a)

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shared, own, a = ctx.saved_tensors
        by_row = shared.new_empty(shared.shape)
        parts = own.new_zeros(-(-len(shared) // _ROWS), *own.shape)
        given = _buffer(shared), _buffer(-own), _buffer(errors)
        _gradient(*given, by_row.numpy(), parts.numpy())
        by_history = parts.sum(dim=0)
        second = (by_row * shared).sum(dim=0) + (by_history * own).sum(dim=0)
        return by_row.mul_(a), by_history * a, second


def plain_outputs(shared: Tensor, own: Tensor, a: Tensor) -> Tensor:
    """sum_j a_j relu(shared_rj + own_hj), of shape [rows, histories]."""
    return torch.stack([(shared + each).relu() @ a for each in own], dim=1)


def outputs(shared: Tensor, own: Tensor, a: Tensor) -> Tensor:
    """`plain_outputs`, by the kernels where the values are float32 on the CPU."""
    if not shared.is_cpu or shared.dtype != torch.float32 or torch.compiler.is_compiling():
        return plain_outputs(shared, own, a)
    neurons, histories = -len(a) % LANES, len(own)
    if neurons:
        shared, a = pad(shared, (0, neurons)), pad(a, (0, neurons))
    own = pad(own, (0, neurons, 0, -histories % _GROUP))
    return cast(Tensor, _Histories.apply(shared, own, a))[:, :histories]
