"""Torchmetrics counters: exact sums, added over the ranks once, at the end."""

import torch
from torch import Tensor
from torchmetrics import Metric

from onn_polar.coding.code import PolarCode
from onn_polar.evaluation.counts import count_errors, no_errors


class ErrorCounter(Metric):
    """The int64 counts of `count_errors` for each of several sets of frames."""

    full_state_update = False
    counts: Tensor

    def __init__(self, code: PolarCode, points: int) -> None:
        super().__init__()
        self.code = code
        self.add_state("counts", no_errors(code).repeat(points, 1), dist_reduce_fx="sum")

    def update(self, point: int, sent: Tensor, decoded: Tensor) -> None:
        self.counts[point] += count_errors(self.code, sent, decoded)

    def compute(self) -> Tensor:
        return self.counts.clone()


class SquaredError(Metric):
    """The mean of (estimate - target)^2 for each net, summed in float64."""

    full_state_update = False
    total: Tensor
    frames: Tensor

    def __init__(self, nets: int) -> None:
        super().__init__()
        self.add_state("total", torch.zeros(nets, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("frames", torch.zeros((), dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, estimates: Tensor, targets: Tensor) -> None:
        self.total += (estimates.double() - targets).square().sum(dim=0)
        self.frames += len(targets)

    def compute(self) -> Tensor:
        return self.total / self.frames
