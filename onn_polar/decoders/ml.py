"""Maximum-likelihood decoding by enumeration."""

import torch
from torch import Tensor

from onn_polar.arrays import Array
from onn_polar.channels.trellis import Trellis
from onn_polar.coding.base import Code
from onn_polar.decoders import likelihoods
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.decoders.codebook import (
    check_enumerable,
    correlations,
    frames_per_piece,
    message_bits,
)
from onn_polar.decoders.detecting import DetectingDecoder
from onn_polar.detectors.known import KnownChannel
from onn_polar.link.simulated import Link


class MLDecoder(Decoder):
    """Returns the message whose codeword is nearest to y: the least block error rate possible.

    Every codeword has a right CRC, so none of its errors is detected.

    Examples:
        >>> from onn_polar import PolarCode
        >>> MLDecoder(PolarCode(4, info_set=[3]))(torch.tensor([0.2, 0.3, -1.0, 0.1]))
        tensor([1], dtype=torch.int8)
    """

    needs_noise_var = False
    always_passes_crc = True

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        check_enumerable(
            code, "ML decoding", "SCL with a long list, such as scl32, is close to it."
        )

    def decide(self, llr: Tensor) -> Tensor:
        code = self.code
        pieces = llr.split(frames_per_piece(code, llr.device))
        found = [message_bits(self._nearest(piece), code.k) for piece in pieces]
        return code.in_message_order(torch.cat(found))

    def verdicts(self, y: Array, noise_var: float | Array | None = None) -> Verdicts:
        if self.code.modulation.bits == self.code.modulation.axes:
            return super().verdicts(y, noise_var)
        # The bits of one axis are not independent, so their LLRs do not give the nearest word.
        return ChannelMLDecoder(Link(self.code)).verdicts(y, 1.0)

    def for_channel(self, link: Link) -> Decoder:
        return ChannelMLDecoder(link)

    def _judge(self, frames: Tensor) -> Verdicts:
        return Verdicts.of_codewords(self.code, self.decide(frames))

    def _nearest(self, y: Tensor) -> Tensor:
        best = torch.full((len(y),), -torch.inf, dtype=torch.float64, device=y.device)
        number = torch.zeros(len(y), dtype=torch.int64, device=y.device)
        for index, block in enumerate(correlations(self.code, y)):
            # Finding a maximum is far cheaper than finding where it is.
            frames = (block.amax(dim=0) > best).nonzero()[:, 0] if index else slice(None)
            best[frames], place = block[:, frames].max(dim=0)
            number[frames] = index * len(block) + place
        return number


class ChannelMLDecoder(DetectingDecoder):
    """The same on any known channel, by its own likelihood."""

    always_passes_crc = True

    def __init__(self, link: Link) -> None:
        likelihoods.check_enumerable(link, "ML decoding", "true-search32 comes close to it.")
        super().__init__(KnownChannel(link), MLDecoder(link.code))

    def search(self, trellis: Trellis, scrambler: Tensor) -> Verdicts:
        return Verdicts.of_codewords(self.code, likelihoods.likeliest_messages(self.code, trellis))
