"""Whatever a user wants compared, as a `Decoder` that can meet a link's frames."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.base import Channel
from onn_polar.channels.registry import ChannelLike, as_channel
from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder, Trial, Verdicts, checked_messages
from onn_polar.errors import InputError
from onn_polar.link.simulated import Link

DecodingFunction: TypeAlias = Callable[[Tensor, Any], Any]  # which every `Decoder` is


class _ForTrials(Decoder):
    def decide(self, llr: Tensor) -> Tensor:
        raise InputError(f"{type(self).__name__} decodes in simulations only")


class FunctionDecoder(_ForTrials):
    """A user's `function(y, noise_var)`. It gets any channel's frames as they come."""

    def __init__(self, code: Code, name: str, function: DecodingFunction) -> None:
        super().__init__(code)
        self.name, self.function = name, function

    def trial(self, frames: Trial) -> Verdicts:
        # It may write to its input, which other decoders share.
        bits = self.function(frames.y.clone(), frames.noise_var)
        name = f"the output of {self.name!r}"
        return Verdicts(checked_messages(name, bits, *frames.sent.shape), None)

    def for_channel(self, link: Link) -> Decoder:
        return self


class OracleAided(_ForTrials):
    """Decides each bit as `decoder` would if it were given the true bits before it."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder.code)
        if not decoder.gives_estimates:
            raise InputError("@oracle is for a bank, which has a net for each bit")
        self.decoder, self.values, self.uses_device = decoder, decoder.values, decoder.uses_device
        self.trained_on, self.normalizes = decoder.trained_on, decoder.normalizes

    def trial(self, frames: Trial) -> Verdicts:
        return Verdicts((self.decoder.estimates(frames.y, frames.sent) >= 0).to(torch.int8), None)

    def for_channel(self, link: Link) -> Decoder:
        raise InputError("a bank that was trained on AWGN is oracle-aided on AWGN only")

    def to(self, device: torch.device | str) -> Self:
        self.decoder.to(device)
        return self


class AssumingAWGN(_ForTrials):
    """A decoder for AWGN on another channel, which gives it the best sample of each symbol."""

    def __init__(self, decoder: Decoder, channel: Channel) -> None:
        super().__init__(decoder.code)
        self.decoder, self.channel = decoder, channel

    def trial(self, frames: Trial) -> Verdicts:
        return self.decoder.trial(frames._replace(y=self.channel.as_awgn(frames.y).clone()))


def as_decoder(name: str, given: object, code: Code) -> Decoder:
    if not callable(given):
        raise InputError(f"decoder {name!r} is not callable")
    if isinstance(given, type):
        raise InputError(
            f"decoder {name!r} is a class; give one of it, as in {given.__name__}(code)"
        )
    own = getattr(given, "code", None)
    if isinstance(own, Code) and own != code:
        raise InputError(f"decoder {name!r} is for {own!r}, not for {code!r}")
    return given if isinstance(given, Decoder) else FunctionDecoder(code, name, given)


def channel_for(decoders: Iterable[Decoder], given: ChannelLike | None) -> Channel:
    """By default the one that the decoders learned, and AWGN if none of them has learned one."""
    if given is not None:
        return as_channel(given)
    learned = {decoder.trained_on.channel for decoder in decoders if decoder.values}
    if None in learned:
        raise InputError(
            "a decoder learned its channel from a recording or from a class of your own, so no "
            "frames of it can be simulated unless you name a `channel`"
        )
    names = sorted(filter(None, learned)) or ["awgn"]
    if len(names) > 1:
        raise InputError(f"the decoders learned {' and '.join(names)}; choose with `channel`")
    return as_channel(names[0])


def on_link(name: str, decoder: Decoder, link: Link) -> Decoder:
    """The decoder as it is to meet a link's frames."""
    if decoder.values and decoder.values != link.values:
        raise InputError(
            f"the decoder {name!r} takes {decoder.values} real values for each symbol, "
            f"but the channel {link.channel} gives {link.values}"
        )
    if decoder.values or is_awgn(link.channel):
        return decoder
    return decoder.for_channel(link) or AssumingAWGN(decoder, link.channel)
