"""Linear detectors, fitted to frames, which are the baselines and the net's starting point."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from onn_polar.channels.trellis import Trellis
from onn_polar.detectors.base import Detector
from onn_polar.detectors.front_end import errors_by_reach, smallest_good
from onn_polar.detectors.likelihood_fit import fit_by_likelihood
from onn_polar.detectors.net import ChannelNet
from onn_polar.detectors.scaling import Scaling
from onn_polar.detectors.shape import MAX_REACH, Shape
from onn_polar.detectors.shortening import fit_behind_front_end, whole_symbols
from onn_polar.link.margins import centre
from onn_polar.link.simulated import Link
from onn_polar.modulation.bpsk import BPSK
from onn_polar.seeds import Stream, random_source

FITTED_BITS = 2**18  # more would change nothing in a model of some dozens of weights
_LONG_ECHO = 0.97  # the share of the error that is left by a reach which BPSK gets a front end for
_NO_WORSE = 1.002


def fit_linear(model: ChannelNet, y: Tensor, bits: Tensor, inputs: str = "linear") -> None:
    """Fit a model without a hidden layer to frames y and the bits sent.

    `inputs` is `aligned` for the values of one symbol, `linear`, or `volterra` for products too.
    """
    frames = y.reshape(len(y), -1, model.values)
    model.scaling.fit(centre(frames, model.modulation.length(bits.shape[1])))
    if model.front_end:
        fit_behind_front_end(model, y, bits, inputs)
    else:
        fit_by_likelihood(model, y, bits, one_sample=inputs == "aligned")


def chosen_shape(
    shape: Shape, y: Tensor, bits: Tensor, has_margins: bool, is_coded: bool, most: int = MAX_REACH
) -> Shape:
    """With the reach, up to `most`, that does best on held-out frames, and as any stream.

    Coded frames of BPSK stay apart unless their echoes are long, so that they can be decoded in any
    order. Frames that were not sent one after another are told by margins that do harm.
    """
    modulation, scaling = shape.modulation, Scaling(shape.values)
    length, symbols = modulation.length(bits.shape[1]), whole_symbols(modulation, bits)
    scaling.fit(y)

    def has_long_echo(errors: dict[int, float]) -> bool:
        near = min(
            error for reach, error in errors.items() if reach <= max(shape.window, min(errors))
        )
        return min(errors.values()) < _LONG_ECHO * near

    errors = errors_by_reach(centre(scaling(y), length), length, symbols, min(most, length))
    if has_margins:
        joined = errors_by_reach(scaling(y), length, symbols, most)
        is_wanted = modulation != BPSK or not is_coded or has_long_echo(joined)
        if is_wanted and min(joined.values()) <= _NO_WORSE * min(errors.values()):
            errors, shape = joined, shape._replace(stream=True)
    is_needed = modulation != BPSK or has_long_echo(errors)
    return shape._replace(reach=smallest_good(errors) if is_needed else 0)


@torch.no_grad()
def start_from(net: ChannelNet, linear: ChannelNet) -> None:
    """Make a fresh net equal to a fitted linear model of the same shape."""
    net.scaling.load_state_dict(linear.scaling.state_dict())
    if net.front_end and linear.front_end:
        net.front_end.load_state_dict(linear.front_end.state_dict())
    own, fitted = (model.linear.view(model.outputs, -1) for model in (net, linear))
    by_delay = own[:, : net.samples].unflatten(1, (-1, net.per_sample))
    by_delay[..., : net.channels] = fitted[:, : linear.samples].unflatten(1, (-1, net.channels))
    own[:, net.samples :] = fitted[:, linear.samples :]


class LinearModels(nn.Module):
    """The baselines, each of which uses more than the one before.

    `aligned` has one symbol's values, and `equaliser` all within reach. `linear` has a trellis of
    recent symbols too, and `volterra` also products of the nearest values.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.aligned = ChannelNet(shape._replace(memory=0), 0)
        self.equaliser = ChannelNet(shape._replace(memory=0), 0)
        self.linear = ChannelNet(shape, 0)
        self.volterra = ChannelNet(shape._replace(reach=shape.reach or shape.window), 0)
        self.requires_grad_(False)
        # An optimiser's saved state counts the parameters, and earlier checkpoints had none here.
        for name, parameter in list(self.volterra.named_parameters()):
            delattr(self.volterra, name)
            self.volterra.register_buffer(name, parameter.data)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Checkpoints before format 3 have no Volterra model, which then stays unfitted."""
        if f"{prefix}volterra.linear" not in state:
            state.update(self.volterra.state_dict(prefix=f"{prefix}volterra."))
        super()._load_from_state_dict(state, prefix, *others)

    @property
    def fitted(self) -> dict[str, ChannelNet]:
        models = {
            name: each for name, each in self.named_children() if isinstance(each, ChannelNet)
        }
        return {name: model for name, model in models.items() if model.scaling.fitted}

    def fit(self, y: Tensor, bits: Tensor, only: str | None = None) -> None:
        for name, model in self.named_children():
            assert isinstance(model, ChannelNet)
            if only in (None, name):
                device = model.linear.device
                fit_linear(model.cpu(), y, bits, "linear" if name == "equaliser" else name)
                model.to(device)


class FittedAtEachLevel(Detector):
    """A linear model that is fitted to a link's own frames, anew for each noise level."""

    needs_noise_var = True

    def __init__(self, link: Link, name: str, seed: int) -> None:
        self.link, self.name, self.seed, self.values = link, name, seed, link.values
        self.modulation = link.code.modulation
        self._latest: tuple[float, ChannelNet] | None = None

    def _fitted(self, noise_var: float) -> ChannelNet:
        code, rng = self.link.code, random_source(self.seed, Stream.BASELINE)
        ebno_db = float(-10 * np.log10(2 * code.rate_per_axis * noise_var))
        y, messages, _ = self.link.draw(FITTED_BITS // code.n, ebno_db, rng)
        bits, shape = code.words(messages), Shape.of({"values": self.values}, self.modulation)
        models = LinearModels(chosen_shape(shape, y, bits, has_margins=False, is_coded=True))
        models.fit(y, bits, only=self.name)
        return models.fitted[self.name]

    def trellis(self, y: Tensor, noise_var: Tensor | None, n: int | None = None) -> Trellis:
        assert noise_var is not None
        level = float(noise_var[0])
        if not self._latest or self._latest[0] != level:
            self._latest = level, self._fitted(level)
        return self._latest[1].trellis(y, None, n)
