"""One MLP that decides all the message bits at once: the usual rival of a net for each bit."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from onn_polar.network.bank import Bank, BaseBank, decide
from onn_polar.network.features import Features
from onn_polar.seeds import Stream, seeded_torch


class _Frame(Features):
    """The frame alone."""

    def inputs(self, y: Tensor, prefix: Tensor) -> Tensor:
        return y


def hidden_width(inputs: int, outputs: int, weights: int) -> int:
    """The H at which three hidden layers of H neurons, with biases, come nearest to `weights`.

    >>> hidden_width(16, 8, 4096 * 164)
    573
    """
    linear = inputs + outputs + 3
    return max(1, round((math.sqrt(linear**2 + 8 * max(weights - outputs, 0)) - linear) / 4))


class JointMLP(BaseBank):
    """Three hidden ReLU layers, with as many weights as the bank of these features and width.

    It sees no earlier bits. On a bank's targets it therefore learns their mean given the frame,
    which is each bit's own posterior.
    """

    def __init__(self, features: Features, width: int, seed: int, values: int | None) -> None:
        frame = _Frame(features.code)
        frame.loss_name, frame.training_ebno_db = features.loss_name, features.training_ebno_db
        super().__init__(frame, width, None, values)
        weights = Bank(features, width, values=values).weight_count
        hidden = hidden_width(self.sizes[0], self.code.k, weights)
        with seeded_torch(seed, Stream.WEIGHTS):
            layers = [nn.Linear(*sizes) for sizes in pairwise([self.sizes[0], *[hidden] * 3])]
            self.trunk = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))
            self.head = nn.Linear(hidden, self.code.k)

    def describe(self, inputs: str) -> str:
        return f"one MLP of {self.weight_count:,} weights"

    def _scores(self, z: Tensor) -> Tensor:
        pieces = self._pieces(z.to(self.like))
        return torch.cat([self.head(self.trunk(piece)) for piece in pieces]).to(z.device)

    def outputs(self, net: int, z: Tensor) -> Tensor:
        return self._scores(z)[:, net]

    def plain_net(self, net: int) -> nn.Module:
        last = nn.Linear(self.head.in_features, 1, device="meta")
        last.weight, last.bias = (
            nn.Parameter(p[net, None].detach()) for p in self.head.parameters()
        )
        return nn.Sequential(self.trunk, last)

    def aided(self, y: Tensor, messages: Tensor) -> Tensor:
        return self._scores(self.prefixes(y).y)

    def sequential(self, y: Tensor) -> Tensor:
        return decide(self._scores(self.prefixes(y).y))
