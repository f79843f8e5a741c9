"""The polar code, with or without a CRC, a convolution, stages and a scrambler."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from onn_polar.channels.snr import check_db, noise_variance
from onn_polar.coding.base import Code
from onn_polar.coding.block import Block
from onn_polar.coding.construction import METHODS, information_set
from onn_polar.coding.polynomials import (
    convolution_matrix,
    convolution_name,
    crc_length,
    crc_name,
    gold_sequence,
)
from onn_polar.errors import InputError, check_choice, check_flag, check_integer

MAX_LENGTH = 1024
STAGES = (1, 2, 4, 8, 16)


def check_length(n: object) -> int:
    """A block length that the project supports."""
    if not isinstance(n, Integral) or not 2 <= int(n) <= MAX_LENGTH or int(n).bit_count() != 1:
        raise InputError(
            f"n must be a power of two from 2 to {MAX_LENGTH}, not {n!r}. "
            "5G's codes (`nr`, NRCode) have other lengths."
        )
    return int(n)


def check_stages(stages: object, n: int) -> int:
    count, most = check_integer("stages", stages, 1), min(n, STAGES[-1])
    if count not in STAGES or count > most:
        raise InputError(f"stages must be a power of two from 1 to {most}, not {stages!r}")
    return count


@cache
def bit_reversal(n: int) -> tuple[int, ...]:
    """The permutation B_N, which is its own inverse.

    >>> bit_reversal(8)
    (0, 4, 2, 6, 1, 5, 3, 7)
    """
    return tuple(int(f"{i:0{n.bit_length() - 1}b}"[::-1], 2) for i in range(n))


class PolarCode(Code):
    """The code x = u F^(x)m over GF(2), with F = [[1, 0], [1, 1]] and n = 2^m.

    The message fills u at `info_set`, in increasing order; the other, frozen, bits are 0.
    `bit_reversed=True` gives x = u B_N F^(x)m: the same codewords with their positions permuted.

    With a `crc`, the last positions of `info_set` hold the message's CRC, and k counts the others.
    A `convolution`, in octal, is applied to all n bits before the transform: a PAC code.

    With S `stages`, bit j n/S + b of x is sent in place b S + j. Each block of S neighbouring bits
    is then the transform of one bit from each of S shorter polar codes, which a receiver decodes in
    turn, detecting the frame again after each. On a channel without memory that changes nothing.

    A `scrambled` code adds one fixed pseudo-random sequence to all its frames. They then look like
    random bits to a channel with memory, on which some patterns do much worse than others.

    Examples:
        >>> PolarCode(4, info_set=[1, 3]).encode(np.array([1, 0]))
        array([1, 1, 0, 0], dtype=int8)
        >>> PolarCode(4, info_set=[1, 2, 3], crc="x+1").encode(np.array([1, 0]))  # u = 0101
        array([0, 0, 1, 1], dtype=int8)
        >>> PolarCode(4, info_set=[1, 3], stages=2).encode(np.array([1, 0]))
        array([1, 0, 1, 0], dtype=int8)
    """

    def __init__(
        self,
        n: int,
        info_set: Iterable[int],
        bit_reversed: bool = False,
        crc: str | int | Iterable[int] | None = None,
        convolution: str | None = None,
        stages: int = 1,
        scrambled: bool = False,
    ) -> None:
        super().__init__()
        self._n = check_length(n)
        given: Any = info_set.tolist() if hasattr(info_set, "tolist") else info_set
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(
                f"info_set must be a list of positions, not {info_set!r}. "
                "PolarCode.construct(n, k) chooses them."
            )
        positions = [check_integer("each position in info_set", i, 0, n - 1) for i in given]
        if not positions:
            raise InputError("info_set is empty")
        if repeated := [i for i, count in Counter(positions).items() if count > 1]:
            raise InputError(f"info_set lists {repeated[0]} twice; it takes positions, not a mask")
        self._info_set, self._stages = tuple(sorted(positions)), check_stages(stages, self._n)
        self._bit_reversed = check_flag("bit_reversed", bit_reversed)
        self._scrambled = check_flag("scrambled", scrambled)
        if self._bit_reversed and self._stages > 1:
            raise InputError("bit_reversed and stages each set the order of the bits; choose one")
        self._crc, self._convolution = crc_name(crc), convolution_name(convolution)
        self._k = len(positions) - crc_length(self._crc)
        if self._k < 1:
            raise InputError(
                f"info_set has {len(positions)} positions, and the CRC alone takes "
                f"{crc_length(self._crc)} of them"
            )

    @classmethod
    def construct(
        cls,
        n: int,
        k: int,
        method: str = "ga",
        design_ebno_db: float = 2.0,
        bit_reversed: bool = False,
        crc: str | int | Iterable[int] | None = None,
        convolution: str | None = None,
        stages: int = 1,
        scrambled: bool = False,
    ) -> "PolarCode":
        """The (n, k) code by Gaussian approximation (`ga`), 5G order (`5g`) or Reed-Muller (`rm`).

        A CRC takes positions beside the k of the message. `5g` is the standard's reliability order
        only; `NRCode` is its whole chain.

        Examples:
            >>> PolarCode.construct(16, 8).info_set
            [7, 9, 10, 11, 12, 13, 14, 15]
        """
        n = check_length(n)
        k = check_integer("k", k, 1, n)
        if (used := k + crc_length(crc)) > n:
            raise InputError(f"{k} message bits and {used - k} of CRC do not fit in n = {n}")
        positions = information_set(
            n,
            used,
            check_choice("construction", method, METHODS),
            noise_variance(check_db("design_ebno_db", design_ebno_db), k / n),
        )
        return cls(n, positions, bit_reversed, crc, convolution, stages, scrambled)

    @property
    def n(self) -> int:
        return self._n

    @property
    def k(self) -> int:
        return self._k

    @property
    def info_set(self) -> list[int]:
        return list(self._info_set)

    @property
    def bit_reversed(self) -> bool:
        return self._bit_reversed

    @property
    def stages(self) -> int:
        return self._stages

    @property
    def crc(self) -> str | None:
        return self._crc

    @property
    def convolution(self) -> str | None:
        return self._convolution

    @property
    def scrambled(self) -> bool:
        return self._scrambled

    @property
    def is_plain(self) -> bool:
        return not (self._crc or self._convolution or self._scrambled)

    def _parameters(self) -> dict[str, Any]:
        plain = {"n": self.n, "info_set": self.info_set, "bit_reversed": self.bit_reversed}
        extras = {
            "crc": self._crc,
            "convolution": self._convolution,
            "stages": self._stages if self._stages > 1 else None,
            "scrambled": self._scrambled,
        }
        return plain | {name: value for name, value in extras.items() if value}

    def changed(self, **parameters: Any) -> "PolarCode":
        """The same code but for these arguments."""
        return PolarCode(**self._parameters() | parameters).sent_as(self.modulation)

    def _blocks(self) -> tuple[Block, ...]:
        block = Block.of(self._n, self._info_set, self._crc)
        if self._convolution:
            block = block.followed_by(convolution_matrix(self._convolution, self._n))
        sent = np.array(bit_reversal(self._n)) if self._bit_reversed else block.sent
        block = replace(block, sent=sent.reshape(self._stages, -1).T.ravel())
        return (block.scrambled(gold_sequence(self._n)) if self._scrambled else block,)

    def __repr__(self) -> str:
        named = [f"{name}={value!r}" for name, value in self._parameters().items() if name != "n"]
        text = f"PolarCode({self.n}, {', '.join(named)})"
        return self._with_modulation(text, ".sent_as({0.name!r})")

    def __str__(self) -> str:
        kinds = {
            "bit-reversed": self._bit_reversed,
            f"CRC-{crc_length(self._crc)}": self._crc,
            "PAC": self._convolution,
            f"{self._stages}-stage": self._stages > 1,
            "scrambled": self._scrambled,
        }
        return self._with_modulation(" ".join([f"({self.n},{self.k})", *filter(kinds.get, kinds)]))
