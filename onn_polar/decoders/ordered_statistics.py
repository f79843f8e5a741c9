"""Ordered statistics decoding (OSD), by Fossorier and Lin (1995).

A word is packed 32 bits to an integer. It costs the summed size of the LLRs whose signs it
contradicts, and the likeliest word costs least.
"""

import math

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.gf2 import packed
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.errors import InputError, check_integer
from onn_polar.simd.launch import Buffer, compiled, kernel, routine
from onn_polar.simd.vectors import trailing_zeros

MAX_PATTERNS = 2**25
_WORDS_PER_CALL = 2**29  # a few seconds at most, after which Ctrl-C is heard


@compiled
def _has(word: Buffer, place: int) -> bool:
    return word[place >> 5] >> (place & 31) & 1 == 1  # type: ignore[no-any-return]


@compiled
def _copy(source: Buffer, target: Buffer) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def _add(a: Buffer, b: Buffer, total: Buffer) -> None:
    for i in range(len(total)):
        total[i] = a[i] ^ b[i]


@compiled
def _cost(errors: Buffer, sizes: Buffer, limit: float) -> float:
    """Of the word that differs from the signs at `errors`. The sum stops once it passes `limit`."""
    total = 0.0
    for i in range(len(errors)):
        bits = np.int64(errors[i])
        while bits and total < limit:
            total += sizes[32 * i + trailing_zeros(bits)]
            bits &= bits - 1
    return total


@routine
def _reduce(rows: Buffer, ranking: Buffer, basis: Buffer) -> int:
    """Make the generator systematic in its most reliable independent places, and count them.

    Row i then has the only 1 in the place `basis[i]`, and later rows have less reliable places.
    """
    rank = 0
    for place in ranking:
        found = rank
        while found < len(rows) and not _has(rows[found], place):
            found += 1
        if found == len(rows):
            continue
        if found != rank:
            _add(rows[rank], rows[found], rows[rank])
        for other in range(len(rows)):
            if other != rank and _has(rows[other], place):
                _add(rows[other], rows[rank], rows[other])
        basis[rank] = place
        rank += 1
    return rank


@routine
def _search(
    rows: Buffer, basis: Buffer, sizes: Buffer, errors: Buffer, flips: Buffer, best: Buffer
) -> None:
    """Add up to `len(flips)` rows to `errors[0]`, depth first, and leave the cheapest in `best`.

    The flipped places alone cost their own sizes. A branch ends where that is already too much,
    so nothing better is missed.
    """
    least = _cost(errors[0], sizes, np.inf)
    _copy(errors[0], best)
    depth, row, spent = 0, len(basis), 0.0
    while depth >= 0:
        if depth < len(flips) and row > 0 and spent + sizes[basis[row - 1]] < least:
            row -= 1
            flips[depth] = row
            spent += sizes[basis[row]]
            _add(errors[depth], rows[row], errors[depth + 1])
            depth += 1
            cost = _cost(errors[depth], sizes, least)
            if cost < least:
                least = cost
                _copy(errors[depth], best)
        else:
            depth -= 1
            row, spent = flips[depth] if depth >= 0 else 0, 0.0
            for earlier in range(depth):
                spent += sizes[basis[flips[earlier]]]


@kernel
def _decode(
    generator: Buffer,
    order: int,
    sizes: Buffer,
    rankings: Buffer,
    signs: Buffer,
    found: Buffer,
    member: int,
    team: int,
) -> None:
    """`found` gets the places in which each frame's best codeword differs from its `signs`."""
    basis, flips = np.empty(len(generator), np.int64), np.empty(order, np.int64)
    errors = np.empty((order + 1, generator.shape[1]), np.uint32)
    for frame in range(member, len(sizes), team):
        rows = generator.copy()
        rank = _reduce(rows, rankings[frame], basis)
        _copy(signs[frame], errors[0])
        for row in range(rank):
            if _has(signs[frame], basis[row]):
                _add(errors[0], rows[row], errors[0])
        _search(rows, basis[:rank], sizes[frame], errors, flips, found[frame])


class OSDDecoder(Decoder):
    """Decides the k most reliable independent bits, and tries up to `order` flips among them.

    It returns the likeliest of those codewords, so an order of k is ML. A CRC is part of the code:
    it helps to decode, and every word passes it.

    Examples:
        >>> from onn_polar import PolarCode
        >>> OSDDecoder(PolarCode(4, info_set=[3]), order=1)(torch.tensor([0.4, 0.4, -1.0, 0.3]))
        tensor([0], dtype=torch.int8)
    """

    needs_noise_var = False
    always_passes_crc = is_stateless = True

    def __init__(self, code: Code, order: int = 2) -> None:
        super().__init__(code)
        self.order = check_integer("the order of OSD", order, 0, code.k)
        self._patterns = sum(math.comb(code.k, flips) for flips in range(self.order + 1))
        if self._patterns > MAX_PATTERNS:
            raise InputError(
                f"with K = {code.k}, OSD of order {order} has more patterns for each frame than "
                f"the limit of {MAX_PATTERNS:,}. Use a lower order, or scl<L>."
            )
        self._generator = packed(code.generator().numpy().astype(np.uint8))

    def decide(self, llr: Tensor) -> Tensor:
        work = (self._patterns + self.code.k**2) * self._generator.shape[1]
        pieces = llr.cpu().split(max(torch.get_num_threads(), _WORDS_PER_CALL // work))
        return self.code.split(torch.cat(list(map(self._codewords, pieces))))[0].to(llr.device)

    def _judge(self, frames: Tensor) -> Verdicts:
        return Verdicts.of_codewords(self.code, self.decide(frames))

    def _codewords(self, llr: Tensor) -> Tensor:
        offset, sizes = self.code.offset().numpy().view(np.uint8), llr.abs().double().contiguous()
        hard = (llr < 0).numpy().view(np.uint8)
        signs, rankings = packed(hard ^ offset), sizes.argsort(dim=1, descending=True, stable=True)
        errors = np.empty_like(signs)
        _decode(self._generator, self.order, sizes.numpy(), rankings.numpy(), signs, errors)
        wrong = np.unpackbits(errors.view(np.uint8), axis=1, count=self.code.n, bitorder="little")
        return torch.from_numpy(hard ^ wrong).to(torch.int8)
