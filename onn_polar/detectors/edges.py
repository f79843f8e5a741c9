"""The trellis of one frame of a stream, from a trellis that goes on past both of its edges."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def without_neighbours(weights: Tensor, points: int, memory: int, neighbours: int) -> Tensor:
    """Sum the first and last `neighbours` out of weights [frames, symbols, points^(memory + 1)].

    What they say of the frame's own symbols goes into its first and last weights, which then no
    longer depend on anything before the frame.
    """
    states, length = points**memory, weights.shape[1] - 2 * neighbours
    before, own, after = weights.split([neighbours, length, neighbours], dim=1)
    alpha = beta = torch.zeros_like(weights[:, 0, :states])
    for step in after.unbind(1)[::-1]:
        beta = (step + beta.tile(points)).unflatten(1, (states, points)).logsumexp(dim=2)
    last = own[:, -1:] + (beta - beta.detach().amax(dim=1, keepdim=True)).tile(points)[:, None]
    own, head = torch.cat([own[:, :-1], last], dim=1), min(memory, length)
    for step in (*before.unbind(1), *own[:, :head].unbind(1)):
        branches = alpha[..., None] + step.unflatten(1, (states, points))
        alpha = branches.flatten(1).unflatten(1, (points, states)).logsumexp(dim=1)
    alpha = alpha.unflatten(1, (-1, points**head)).logsumexp(dim=1)
    first = (alpha - alpha.detach().amax(dim=1, keepdim=True)).tile(points ** (memory + 1 - head))
    return torch.cat([pad(first[:, None], (0, 0, head - 1, 0)), own[:, head:]], dim=1)
