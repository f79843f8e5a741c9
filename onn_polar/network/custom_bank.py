"""A bank of nets that the user builds, run by plain autograd."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from onn_polar.errors import InputError
from onn_polar.network.bank import BaseBank
from onn_polar.network.features import Features
from onn_polar.seeds import Stream, seeded_torch


class CustomBank(BaseBank):
    """`build(inputs)` makes each net, under a torch seed that is its bit's own."""

    def __init__(
        self,
        features: Features,
        width: int,
        bits: Sequence[int] | None,
        build: Callable[[int], nn.Module],
        seed: int,
        values: int | None = None,
    ) -> None:
        super().__init__(features, width, bits, values)
        self.nets = nn.ModuleList()
        for bit, size in zip(self.bits, self.sizes, strict=True):
            with seeded_torch(seed, Stream.WEIGHTS, bit):
                net = build(size)
            if not isinstance(net, nn.Module) or not list(net.parameters()):
                raise InputError(f"build_net must return an nn.Module with weights, not {net!r}")
            self.nets.append(net)

    def outputs(self, net: int, z: Tensor) -> Tensor:
        values = torch.cat([self.nets[net](piece.to(self.like.dtype)) for piece in self._pieces(z)])
        if values.shape not in ((len(z),), (len(z), 1)):
            raise InputError(
                f"a net must give one value for each of its {len(z)} rows, not {list(values.shape)}"
            )
        return values.reshape(-1)

    def plain_net(self, net: int) -> nn.Module:
        return self.nets[net]
