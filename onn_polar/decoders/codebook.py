"""Correlations of received frames with every codeword, a bounded piece at a time."""

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.gf2 import multiply_mod2
from onn_polar.errors import InputError
from onn_polar.modulation.bpsk import BPSK

MAX_K = 20
_BLOCK_BITS = 10


def check_enumerable(code: Code, what: str, way_out: str) -> None:
    if code.k > MAX_K:
        raise InputError(
            f"{what} enumerates all 2^K codewords, so K is limited to {MAX_K}; "
            f"this code has K = {code.k}. {way_out}"
        )


def message_bits(index: Tensor, k: int) -> Tensor:
    """The messages [..., k] with these numbers. The first bit is the most significant."""
    shifts = torch.arange(k - 1, -1, -1, device=index.device)
    return (index[..., None] >> shifts & 1).to(torch.int8)


@lru_cache(maxsize=8)
def _factors(code: Code, device: torch.device) -> tuple[Tensor, Tensor]:
    """BPSK words of the leading and the trailing message bits. A codeword is a product of two."""
    trailing = min(code.k, _BLOCK_BITS)

    def symbols(index: Tensor) -> Tensor:
        x = multiply_mod2(message_bits(index.to(device), code.k), code.decoding_generator(device))
        return BPSK.symbols(x).double()

    leading = torch.arange(2 ** (code.k - trailing)) << trailing
    offset = BPSK.symbols(code.offset(device))
    return symbols(leading) * offset, symbols(torch.arange(2**trailing))


def frames_per_piece(code: Code, device: torch.device) -> int:
    """How many frames to pass to `correlations` at once."""
    budget = 2**18 if device.type == "cpu" else 2**25
    return budget // max(2 ** min(code.k, _BLOCK_BITS), code.n)


def correlations(code: Code, y: Tensor) -> Iterator[Tensor]:
    """<y, 1 - 2x> as float64 [messages, frames], in equal blocks of consecutive messages.

    A message's number has its bits in decoding order.
    """
    leading, trailing = _factors(code, y.device)
    for word in leading:
        yield trailing @ (y * word).T
