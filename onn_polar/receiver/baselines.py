"""What a learned receiver has to beat: linear models fitted to the same frames, and the truth."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor, nn

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.base import Channel
from onn_polar.channels.registry import ChannelLike, as_channel
from onn_polar.channels.trellis import Trellis
from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.ml import MLDecoder
from onn_polar.detectors.linear import FITTED_BITS, fit_linear
from onn_polar.detectors.net import DEFAULT_MEMORY, DEFAULT_WINDOW, ChannelNet
from onn_polar.errors import InputError
from onn_polar.link.simulated import Link
from onn_polar.network.decoding import OracleAided
from onn_polar.receiver.exact import ExactDecoder, KnownChannel
from onn_polar.receiver.search import Receiver
from onn_polar.seeds import Stream, random_source

log = logging.getLogger(__name__)

# Each of these is followed by a list size. One that ends in `search` uses the whole search.
FITTED = {"awgn-scl": "aligned", "equaliser-scl": "equaliser", "linear-search": "linear"}
KNOWN = ("bcjr-scl", "true-search")


class LinearModels(nn.Module):
    """`aligned` uses one sample, `equaliser` a window of them, and `linear` recent bits too."""

    def __init__(
        self, values: int, window: int = DEFAULT_WINDOW, memory: int = DEFAULT_MEMORY
    ) -> None:
        super().__init__()
        self.aligned = ChannelNet(values, window, 0, 0)
        self.equaliser = ChannelNet(values, window, 0, 0)
        self.linear = ChannelNet(values, window, memory, 0)
        self.requires_grad_(False)

    @property
    def fitted(self) -> bool:
        return bool(self.linear.scaling.fitted)

    def fit(self, y: Tensor, bits: Tensor) -> None:
        for name, model in self.named_children():
            assert isinstance(model, ChannelNet)
            device = model.linear.device
            fit_linear(model.cpu(), y, bits, one_sample=name == "aligned")
            model.to(device)

    def decoder(self, kind: str, code: Code, list_size: int) -> Receiver:
        """One of `FITTED`."""
        return Receiver(code, getattr(self, FITTED[kind]), list_size, kind.endswith("search"))


class _FittedAtEachLevel:
    """A linear model that is fitted to a link's own frames, anew for each noise level."""

    needs_noise_var = True

    def __init__(self, link: Link, name: str, seed: int) -> None:
        self.link, self.name, self.seed, self.values = link, name, seed, link.values
        self._latest: tuple[float, ChannelNet] | None = None

    def _fitted(self, noise_var: float) -> ChannelNet:
        code, rng = self.link.code, random_source(self.seed, Stream.BASELINE)
        ebno_db = float(-10 * np.log10(2 * code.rate * noise_var))
        frames = self.link.draw(FITTED_BITS // code.n, ebno_db, rng)
        model: ChannelNet = getattr(LinearModels(self.values), self.name)
        fit_linear(model, frames.y, code.encode(frames.messages), self.name == "aligned")
        return model

    def trellis(self, y: Tensor, noise_var: Tensor | None) -> Trellis:
        assert noise_var is not None
        level = float(noise_var[0])
        if not self._latest or self._latest[0] != level:
            self._latest = level, self._fitted(level)
        return self._latest[1].trellis(y)


def channel_baseline(kind: str, link: Link, list_size: int, seed: int = 0) -> Receiver:
    """One of `FITTED` or `KNOWN`, for a simulated channel."""
    model = KnownChannel(link) if kind in KNOWN else _FittedAtEachLevel(link, FITTED[kind], seed)
    return Receiver(link.code, model, list_size, kind.endswith("search"))


class AssumingAWGN:
    def __init__(self, decoder: Decoder, channel: Channel) -> None:
        self.decoder, self.channel = decoder, channel

    def samples(self, y: Tensor) -> Tensor:
        return self.channel.as_awgn(y).clone()

    def __call__(self, y: Tensor, noise_var: Tensor | float | None) -> Tensor:
        return self.decoder(self.samples(y), noise_var)


def channel_for(decoders: Iterable[object], given: ChannelLike | None) -> Channel:
    """AWGN is the default, but seldom what is meant for a decoder that has learned a channel."""
    if given is None and any(getattr(decoder, "values", None) for decoder in decoders):
        log.warning("these frames are AWGN's; give `channel` for the one that the decoder learned")
    return as_channel("awgn" if given is None else given)


def on_channel(name: str, decoder: object, link: Link) -> Any:
    """A decoder as it is to meet a link's frames.

    ML uses the channel's likelihood. A `Decoder` that assumes AWGN gets each bit's best sample.
    Any other function gets the frames as they come.
    """
    values = getattr(decoder, "values", None)
    if isinstance(values, int) and values != link.values:
        raise InputError(
            f"the decoder {name!r} takes {values} real values for each bit, "
            f"but the channel {link.channel} gives {link.values}"
        )
    if values or is_awgn(link.channel):
        return decoder
    if isinstance(decoder, OracleAided):
        raise InputError(f"{name!r} was trained on AWGN, and is oracle-aided on AWGN only")
    if not isinstance(decoder, Decoder):
        return decoder
    if type(decoder) is MLDecoder:
        return ExactDecoder(link)
    return AssumingAWGN(decoder, link.channel)
