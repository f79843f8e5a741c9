"""A learned detector for use without this package: in plain torch, or as named arrays."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from onn_polar.detectors.net import ChannelNet
from onn_polar.modulation.base import parts


class ExportableDetector(nn.Module):
    """From float32 [frames, symbols + 2 margin, values] to a trellis [frames, n, branches]."""

    def __init__(self, net: ChannelNet, n: int) -> None:
        super().__init__()
        self.net, self.n = copy.deepcopy(net), n
        self.frame = net.modulation.length(n) + 2 * net.margin, net.values
        self.to("cpu", torch.float32).requires_grad_(False).eval()

    def forward(self, y: Tensor) -> Tensor:
        return self.net.forward(y, self.n, self.net.source)


def detector_arrays(net: ChannelNet) -> dict[str, Any]:
    """With the taper and the width's scale multiplied into the weights."""
    shape, taper = net.shape, nn.functional.pad(net.taper(), (0, net.past.shape[1]), value=1)
    front_end = net.front_end.state_dict() if net.front_end else {}
    tensors = {
        "mean": net.scaling.mean,
        "deviation": net.scaling.deviation,
        **{f"front_{name}": value for name, value in front_end.items()},
        "linear": net.linear.view(net.outputs, -1) * taper,
        "first_layer": net.weight * taper,
        "second_layer": net.signs.view(net.outputs, -1) * net.width**-0.5,
        "histories": net.past,
        "points": parts(net.modulation.points),
        "to_weights": net.to_weights,
        "source": net.source.view(len(net.past), -1),
    }
    sizes = {name: int(getattr(shape, name)) for name in ("window", "memory", "reach", "stream")}
    return (
        sizes
        | {"modulation": net.modulation.name}
        | {n: t.detach().numpy() for n, t in tensors.items()}
    )
