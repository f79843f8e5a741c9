"""The polar codes of 5G NR, to 3GPP TS 38.212."""

from dataclasses import replace
from typing import Any

import numpy as np

from onn_polar.coding.base import Code
from onn_polar.coding.block import Block
from onn_polar.coding.construction import standard_table
from onn_polar.coding.gf2 import Bits
from onn_polar.coding.polynomials import crc_length, crc_matrix
from onn_polar.coding.rate_matching import channel_interleaver, rate_matching
from onn_polar.errors import InputError, check_choice, check_integer

KINDS = ("uci", "dci", "bch")
MAX_SENT = 8192  # of one block
RNTI_BITS = 16

_BCH_SIZES = (32, 864)
_FEWEST_BITS = 12
_MOST_BITS = {"uci": 1706, "dci": 140, "bch": 32}
_IF_FEWER = {
    "uci": "Fewer use the small block codes of clause 5.3.3, which are not polar",
    "dci": "Clause 7.3.1 appends zeros to a shorter message, so append them and give k = 12",
}
_PARITY_BITS, _PARITY_PERIOD = 3, 5


def _check_sizes(kind: str, k: int, n: int) -> None:
    if kind == "bch" and (k, n) != _BCH_SIZES:
        raise InputError(f"5G's BCH has k = 32 and n = 864, not k = {k} and n = {n}")
    if not _FEWEST_BITS <= k <= _MOST_BITS[kind]:
        hint = f". {_IF_FEWER[kind]}." if k < _FEWEST_BITS else ""
        raise InputError(
            f"5G's {kind.upper()} has k from {_FEWEST_BITS} to {_MOST_BITS[kind]}, not {k}{hint}"
        )


def _parity_positions(ranked: list[int], has_light_one: bool) -> list[int]:
    """Clause 5.3.1.2: the least reliable, or two of those and the best of the lightest rows."""
    if not has_light_one:
        return ranked[-_PARITY_BITS:]
    return [*ranked[1 - _PARITY_BITS :], min(ranked[:-_PARITY_BITS], key=int.bit_count)]


def _parity_matrix(size: int, positions: list[int]) -> Bits:
    """The clause's cyclic register makes each the sum of every fifth bit before it."""
    matrix = np.eye(size, dtype=np.uint8)
    for position in positions:
        matrix[position % _PARITY_PERIOD : position : _PARITY_PERIOD, position] = 1
    return matrix


def _interleaved(positions: list[int]) -> list[int]:
    """Clause 5.3.1.1, which brings CRC bits forward: the position that each bit gets."""
    table = np.array(standard_table("input_interleaver"))
    order = table[table >= len(table) - len(positions)]
    return [positions[place] for place in np.argsort(order)]


class NRCode(Code):
    """The whole chain from the k = A payload bits to the n = E bits sent, before any scrambling.

    `uci` is uplink control information (clause 6.3.1). `dci` is downlink control information
    (7.3.2 to 7.3.4), whose CRC is masked by the `rnti`, 0 by default. `bch` is the broadcast
    channel (7.1.3 to 7.1.5), whose sizes are fixed.

    Examples:
        >>> code = NRCode("uci", k=30, n=45)
        >>> print(code, code.crc, code.size)
        (45,30) 5G UCI crc11 64
    """

    is_sent_as_qpsk = True

    def __init__(
        self, kind: str, k: int | None = None, n: int | None = None, rnti: int | None = None
    ) -> None:
        super().__init__()
        self._kind = check_choice("nr", kind.lower() if isinstance(kind, str) else kind, KINDS)
        if self._kind == "bch":
            k, n = (
                s if given is None else given for s, given in zip(_BCH_SIZES, (k, n), strict=True)
            )
        if k is None or n is None:
            raise InputError(f"5G's {self._kind.upper()} needs both `k` (A) and `n` (E)")
        self._k, self._n = k, n = check_integer("k", k, 1), check_integer("n", n, 1)
        _check_sizes(self._kind, k, n)
        if rnti is not None and self._kind != "dci":
            raise InputError(f"`rnti` masks the CRC of DCI, and {self._kind.upper()} has none")
        self._rnti = check_integer("rnti", 0 if rnti is None else rnti, 0, 2**RNTI_BITS - 1)
        is_uplink = self._kind == "uci"
        self._crc = "crc24c" if not is_uplink else "crc6" if k < 20 else "crc11"
        self._segments = 2 if k >= 1013 or (k >= 360 and n >= 1088) else 1
        with_crc, sent = -(-k // self._segments) + crc_length(self._crc), n // self._segments
        parity = _PARITY_BITS * (self._crc == "crc6")
        self._check_room(with_crc + parity, sent)
        self._matched = rate_matching(with_crc, sent, 1024 if is_uplink else 512)
        self._ranked = self._matched.usable[: with_crc + parity]
        has_light_one = sent - with_crc + 3 > 192
        self._parity = _parity_positions(self._ranked, has_light_one) if parity else []

    def _check_room(self, needed: int, sent: int) -> None:
        what = f"5G's {self._kind.upper()} with k = {self._k} and n = {self._n} is impossible:"
        block = "each of its two segments" if self._segments > 1 else "it"
        if sent < needed:
            extra = "its CRC and parity-check bits" if self._crc == "crc6" else "its CRC"
            raise InputError(
                f"{what} {block} has {needed} bits with {extra}, and no fewer can be sent, so n "
                f"must be at least {needed * self._segments}"
            )
        if sent > MAX_SENT:
            raise InputError(f"{what} {block} may send at most {MAX_SENT} bits")

    @property
    def n(self) -> int:
        return self._n

    @property
    def k(self) -> int:
        return self._k

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def rnti(self) -> int | None:
        return self._rnti if self._kind == "dci" else None

    @property
    def crc(self) -> str:
        return self._crc

    @property
    def info_set(self) -> list[int]:
        starts = range(0, self._segments * self._matched.size, self._matched.size)
        return [start + position for start in starts for position in sorted(self._ranked)]

    def _parameters(self) -> dict[str, Any]:
        sizes = {"nr": self._kind, "n": self._n, "k": self._k}
        return sizes if self.rnti is None else sizes | {"rnti": self.rnti}

    def _dci_mask(self) -> Bits:
        """The CRC starts as if 24 ones came first, and its last 16 bits carry the RNTI."""
        length = crc_length(self._crc)
        start = crc_matrix(self._crc, length + self._k)[:length].sum(axis=0, dtype=int)
        return np.asarray((start + (self._rnti >> np.arange(length)[::-1])) & 1, np.uint8)

    def _block(self, fillers: int) -> Block:
        """`fillers` zeros come before the message. They leave its CRC as it is, and are frozen."""
        size, sent, shortened, _ = self._matched
        positions = sorted(set(self._ranked) - set(self._parity))[fillers:]
        if self._kind == "uci":
            block, sent = Block.of(size, positions, self._crc), sent[channel_interleaver(len(sent))]
        else:
            block = Block.of(size, _interleaved(positions), self._crc)
        if self._parity:
            block = block.followed_by(_parity_matrix(size, self._parity))
        if self._kind == "dci":
            block = block.masked(self._dci_mask())
        return replace(block, sent=sent, shortened=shortened)

    def _blocks(self) -> tuple[Block, ...]:
        return tuple(map(self._block, (self._k % self._segments, 0)[: self._segments]))

    def __repr__(self) -> str:
        rnti = "" if self.rnti is None else f", rnti={self.rnti}"
        text = f"NRCode({self._kind!r}, k={self._k}, n={self._n}{rnti})"
        return self._with_modulation(text, ".sent_as({0.name!r})")

    def __str__(self) -> str:
        return self._with_modulation(f"({self._n},{self._k}) 5G {self._kind.upper()}")
