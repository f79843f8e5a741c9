"""What users write themselves, for the commands to be given by name."""

import torch
from torch import nn

from onn_polar import BitwiseONNModule, Channel, Features


class Quadrature(Channel):
    """The symbols on the imaginary axis, with a gain."""

    def __init__(self, gain=1.0):
        self.gain = gain

    def transmit(self, symbols, noise, noise_var, rng):
        return self.gain * 1j * (symbols + noise)


class Huber(BitwiseONNModule):
    def __init__(self, delta: float = 1.0, **settings):
        super().__init__(**settings)
        self.delta = delta

    def loss_terms(self, scores, targets):
        return nn.functional.huber_loss(scores, targets, reduction="none", delta=self.delta)


class Deep(BitwiseONNModule):
    def build_net(self, inputs):
        width = self.hparams.width
        hidden = [nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, width)]
        return nn.Sequential(*hidden, nn.ReLU(), nn.Linear(width, 1))


class Plain(Features):
    def inputs(self, y, prefix):
        return y


class Counting(Features):
    def inputs(self, y, prefix):
        return torch.cat([y, prefix.float(), torch.ones(len(y), 1)], dim=1)


class Branching(Features):
    def inputs(self, y, prefix):
        return y if y[0, 0] > 0 else -y


class Mixing(Features):
    def inputs(self, y, prefix):
        return y - y.mean(dim=0)


def zeros(y, noise_var):
    """A decoder of a code with 24 message bits."""
    return torch.zeros(len(y), 24)
