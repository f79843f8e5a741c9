"""What every channel does."""

import logging
from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np
from torch import Tensor

from onn_polar.channels.trellis import Trellis
from onn_polar.errors import InputError
from onn_polar.modulation.base import Modulation
from onn_polar.modulation.bpsk import BPSK
from onn_polar.user_classes import argument_names, class_name, is_plain

log = logging.getLogger(__name__)


class Channel(ABC):
    """Turns symbols into received values.

    A subclass implements `transmit`. With `trellis` too, it gets the baselines and labels that
    need a likelihood.
    """

    modulation: Modulation = BPSK  # whose symbols it is given; see `carrying`
    has_noise = True  # false if it does without the Gaussian noise, so that Eb/N0 changes nothing

    @property
    def name(self) -> str:
        """What checkpoints and results call it."""
        return class_name(type(self))

    @property
    def parameters(self) -> dict[str, Any]:
        """What is recorded with the name: the plain arguments that it keeps as attributes."""
        names = sorted(argument_names(type(self)))
        kept = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return {name: value for name, value in kept.items() if is_plain(value)}

    def __str__(self) -> str:
        """The text that makes this channel again."""
        return channel_text(self.name, self.parameters)

    def carrying(self, modulation: Modulation) -> Self:
        """The same channel, for the symbols of that modulation."""
        if modulation == self.modulation:
            return self
        changed = copy(self)
        changed.modulation = modulation
        return changed

    @abstractmethod
    def transmit(
        self, symbols: Tensor, noise: Tensor, noise_var: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Received frames, [frames, n] or [frames, n, d], for `symbols` [frames, n].

        The symbols are float32, or complex64 for QPSK and QAM. `noise` is of the same kind, white
        and Gaussian, with each frame's variance `noise_var` [frames].
        Anything else that is random must come from `rng`, so that a seed keeps its frames.
        """

    def trellis(self, y: Tensor, noise_var: Tensor) -> Trellis:
        """The likelihood of received frames, whose noise variances are `noise_var` [frames]."""
        raise InputError(f"the channel {self.name} has no `trellis` method to give its likelihood")

    @property
    def has_likelihood(self) -> bool:
        """A user's own trellis is one of BPSK."""
        return type(self).trellis is not Channel.trellis and self.modulation == BPSK

    def as_awgn(self, y: Tensor) -> Tensor:
        """The samples for a decoder that takes each as one symbol plus white noise."""
        return y if y.ndim == 2 else y[:, :, : self.modulation.axes].flatten(1)


def warn_if_noiseless(channel: Channel) -> None:
    """For a command that was given a noise level."""
    if not channel.has_noise:
        log.warning("the channel %s adds no noise, so the noise level changes nothing", channel)


def channel_text(name: str, parameters: dict[str, Any]) -> str:
    """A channel as it is typed.

    >>> channel_text("awgn", {"taps": [1, 0.5]})
    'awgn(taps=[1, 0.5])'
    """
    arguments = ", ".join(f"{key}={value!r}" for key, value in parameters.items())
    return f"{name}({arguments})" if arguments else name
