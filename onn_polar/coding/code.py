"""The polar code."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from onn_polar.channels.snr import check_db
from onn_polar.coding.arrays import SameArray, as_bits, same_kind
from onn_polar.coding.construction import METHODS, information_set
from onn_polar.errors import InputError, check_choice, check_integer

MAX_LENGTH = 1024


def check_length(n: object) -> int:
    """A block length that the project supports."""
    if not isinstance(n, Integral) or not 2 <= int(n) <= MAX_LENGTH or int(n).bit_count() != 1:
        raise InputError(f"n must be a power of two from 2 to {MAX_LENGTH}, not {n!r}")
    return int(n)


@cache
def bit_reversal(n: int) -> tuple[int, ...]:
    """The permutation B_N, which is its own inverse.

    >>> bit_reversal(8)
    (0, 4, 2, 6, 1, 5, 3, 7)
    """
    return tuple(int(f"{i:0{n.bit_length() - 1}b}"[::-1], 2) for i in range(n))


def multiply_mod2(bits: Tensor, matrix: Tensor) -> Tensor:
    """The GF(2) product of bits [..., rows] and a float32 0/1 matrix, as int8."""
    return ((bits.float() @ matrix).to(torch.int16) & 1).to(torch.int8)


class PolarCode:
    """The code x = u F^(x)m over GF(2), with F = [[1, 0], [1, 1]] and n = 2^m.

    The message fills u at `info_set`, in increasing order; the other, frozen, bits are 0.
    `bit_reversed=True` gives x = u B_N F^(x)m: the same codewords with their positions permuted.

    >>> code = PolarCode(4, info_set=[1, 3])
    >>> code.encode(torch.tensor([1, 0]))
    tensor([1, 1, 0, 0], dtype=torch.int8)
    """

    def __init__(self, n: int, info_set: Iterable[int], bit_reversed: bool = False) -> None:
        self._n = check_length(n)
        given: Any = info_set.tolist() if hasattr(info_set, "tolist") else info_set
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(f"info_set must be a list of positions, not {info_set!r}")
        positions = [check_integer("each position in info_set", i, 0, n - 1) for i in given]
        if not positions:
            raise InputError("info_set is empty")
        if repeated := [i for i, count in Counter(positions).items() if count > 1]:
            raise InputError(f"info_set lists {repeated[0]} twice; it takes positions, not a mask")
        if bit_reversed not in (True, False):
            raise InputError(f"bit_reversed must be true or false, not {bit_reversed!r}")
        self._info_set = tuple(sorted(positions))
        self._bit_reversed = bool(bit_reversed)
        self._generators: dict[torch.device, Tensor] = {}

    @classmethod
    def construct(
        cls,
        n: int,
        k: int,
        method: str = "ga",
        design_ebno_db: float = 2.0,
        bit_reversed: bool = False,
    ) -> "PolarCode":
        """The (n, k) code by Gaussian approximation (`ga`), 5G order (`5g`) or Reed-Muller (`rm`).

        `5g` is the standard's reliability order only, without its CRC or rate matching.

        >>> PolarCode.construct(16, 8).info_set
        [7, 9, 10, 11, 12, 13, 14, 15]
        """
        n = check_length(n)
        positions = information_set(
            n,
            check_integer("k", k, 1, n),
            check_choice("construction", method, METHODS),
            check_db("design_ebno_db", design_ebno_db),
        )
        return cls(n, positions, bit_reversed)

    @property
    def n(self) -> int:
        return self._n

    @property
    def k(self) -> int:
        return len(self._info_set)

    @property
    def rate(self) -> float:
        return self.k / self.n

    @property
    def info_set(self) -> list[int]:
        return list(self._info_set)

    @property
    def bit_reversed(self) -> bool:
        return self._bit_reversed

    @property
    def parameters(self) -> dict[str, Any]:
        """The plain arguments that make this code again."""
        return {"n": self.n, "info_set": self.info_set, "bit_reversed": self.bit_reversed}

    def generator(self, device: torch.device | str = "cpu") -> Tensor:
        """The generator matrix [k, n], as float32 zeros and ones. Do not modify it."""
        device = torch.device(device)
        if device not in self._generators:
            # A matrix first built under inference mode could not be used in training later.
            with torch.inference_mode(False):
                rows = torch.tensor(self._info_set)[:, None]
                columns = torch.tensor(bit_reversal(self.n) if self.bit_reversed else range(self.n))
                self._generators[device] = (rows & columns == columns).float().to(device)
        return self._generators[device]

    def encode(self, messages: SameArray) -> SameArray:
        """Codewords [..., n] of messages [..., k], as int8 zeros and ones."""
        bits = as_bits("messages", messages, self.k)
        return same_kind(multiply_mod2(bits, self.generator(bits.device)), messages)

    def split(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Any int8 words [..., n] as messages [..., k], and what to add to their codewords.

        The second part is 0 for a codeword. For uniform words the two are independent.

        >>> PolarCode(4, info_set=[1, 3]).split(torch.tensor([0, 1, 0, 0], dtype=torch.int8))
        (tensor([1, 0], dtype=torch.int8), tensor([1, 0, 0, 0], dtype=torch.int8))
        """
        # The transform is its own inverse, in either bit order.
        transform = PolarCode(self.n, range(self.n), self.bit_reversed).generator(words.device)
        messages = multiply_mod2(words, transform[:, self.info_set])
        return messages, words ^ multiply_mod2(messages, self.generator(words.device))

    def _key(self) -> tuple[object, ...]:
        return self._n, self._info_set, self._bit_reversed

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PolarCode) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"PolarCode({self.n}, info_set={self.info_set}, bit_reversed={self.bit_reversed})"

    def __str__(self) -> str:
        return f"({self.n},{self.k})" + (" bit-reversed" if self.bit_reversed else "")
