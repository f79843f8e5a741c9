"""Bringing received values of any gain and offset to the size that a net starts out for."""

import torch
from torch import Tensor, nn

_LARGEST = 1e6  # deviations; sums of larger inputs could overflow


class Scaling(nn.Module):
    """(y - mean) / deviation, for each of the `values` that are received for a symbol."""

    mean: Tensor
    deviation: Tensor
    fitted: Tensor

    def __init__(self, values: int) -> None:
        super().__init__()
        self.values = values
        self.register_buffer("mean", torch.zeros(values))
        self.register_buffer("deviation", torch.ones(values))
        self.register_buffer("fitted", torch.tensor(False))

    def fit(self, y: Tensor) -> None:
        """Take both from the frames y. A value that never changes is scaled like the largest."""
        deviation, mean = torch.std_mean(y.reshape(-1, self.values).double(), dim=0)
        self.mean.copy_(mean)
        largest = float(deviation.max()) or 1.0
        self.deviation.copy_(deviation.where(deviation > 1e-12 * largest, largest))
        self.fitted.fill_(True)

    def forward(self, y: Tensor) -> Tensor:
        """Frames [frames, ...] as [frames, symbols, values]."""
        frames: Tensor = y.flatten(1).unflatten(1, (-1, self.values)).to(self.mean)
        return ((frames - self.mean) / self.deviation).clamp(-_LARGEST, _LARGEST)
