"""How far from unit gain a bank still decodes clean frames."""

from itertools import takewhile
from typing import TypedDict

import torch

from onn_polar.decoders.base import Decoder
from onn_polar.decoders.codebook import message_bits
from onn_polar.seeds import Stream, random_source

_WORD_BITS = 8
GAINS = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 2, 3, 5, 10)


class GainRange(TypedDict):
    """`low` and `high` end the run of `gains` around 1 with no errors, if there is one."""

    frames: int
    gains: list[float]
    block_errors: list[int]
    low: float | None
    high: float | None


def gain_range(decoder: Decoder) -> GainRange | None:
    """Of a bank for AWGN, on noiseless codewords: all of them, or 256 random ones."""
    if not decoder.takes_unit_gain:
        return None
    k = decoder.code.k
    if k <= _WORD_BITS:
        messages = message_bits(torch.arange(2**k), k)
    else:
        drawn = random_source(0, Stream.PROBE).integers(2, size=(2**_WORD_BITS, k))
        messages = torch.from_numpy(drawn)
    symbols = decoder.modulation.symbols(decoder.code.encode(messages))
    errors = {
        gain: int((decoder.verdicts(gain * symbols).bits != messages).any(dim=1).sum())
        for gain in GAINS
    }
    unit = GAINS.index(1)
    low, high = (
        [None, *takewhile(lambda gain: not errors[gain], side)][-1]
        for side in (GAINS[unit::-1], GAINS[unit:])
    )
    counts = list(errors.values())
    return GainRange(frames=len(messages), gains=[*GAINS], block_errors=counts, low=low, high=high)
