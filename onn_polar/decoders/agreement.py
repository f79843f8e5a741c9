"""How well frames agree with the codewords that a short list finds in them.

That needs no knowledge of what was sent, so it can judge a gain, or whether there is a signal.
"""

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.trellis import Trellis
from onn_polar.coding.base import Code
from onn_polar.decoders.codebook import message_bits
from onn_polar.decoders.staged import staged_lists
from onn_polar.decoders.walks import search
from onn_polar.detectors.bcjr import bit_llr, stage_llr
from onn_polar.modulation.bpsk import BPSK
from onn_polar.seeds import Stream, random_source

_ENUMERATED = 8  # message bits


def random_bits(shape: torch.Size) -> Tensor:
    """As a scrambler, they leave frames no nearer to a codeword than noise is."""
    return torch.from_numpy(random_source(0, Stream.PROBE).integers(2, size=shape, dtype=np.int8))


def _near_words(code: Code, soft: Tensor, list_size: int) -> Tensor:
    if code.k > _ENUMERATED or code.crc:
        messages, _, syndromes = search(code, soft, False, list_size)
        return code.words(messages[:, 0], syndromes[:, 0])
    every = code.words(message_bits(torch.arange(2**code.k, device=soft.device), code.k))
    symbols = BPSK.symbols(every).to(soft).T
    return every[torch.cat([(piece @ symbols).argmax(dim=1) for piece in soft.split(1024)])]


def aligned(code: Code, soft: Tensor, list_size: int = 1) -> Tensor:
    """Soft bits times the symbols of the word that min-sum SCL finds. Their mean is the gain.

    A small code's nearest word is taken, which spares a bank's users the slowest kernel to compile.
    """
    return soft * BPSK.symbols(_near_words(code, soft, list_size))


def aligned_llr(code: Code, trellis: Trellis, scrambler: Tensor, list_size: int = 1) -> Tensor:
    """The same for a detector's LLRs, as each stage has them after the stages found before it."""
    if code.stages == 1:
        return aligned(code, bit_llr(trellis) * BPSK.symbols(scrambler), list_size)
    found = staged_lists(code, trellis, scrambler, torch.arange(len(scrambler)), list_size).best(1)
    words = code.words(found.messages[:, 0], found.syndromes[:, 0]) ^ scrambler
    return torch.hstack([stage_llr(trellis, words, code.stages, s)[0] for s in range(code.stages)])
