"""How a file is laid out in symbols. Changing any of it needs a new `VERSION`.

    preamble, frames, preamble, frames, ... preamble

The frames between two preambles are a segment, which can be read without any other. Their payloads
hold the file's length, the start of its SHA-256, and the segment's part of the file. Each frame
ends with a hash of its payload, added to the segment's number. So a wrong frame is known even if
its CRC passes, and right ones agree on where they belong. Every codeword is scrambled.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.gf2 import Bits
from onn_polar.errors import InputError
from onn_polar.modulation.base import Modulation
from onn_polar.sync.samples import Values

VERSION = 1
PREAMBLE = 512  # symbols
MAX_BYTES = 2**28
_SEGMENT = 2**14  # symbols, at most
_CHECK_BITS = 20
_FEWEST_PAYLOAD_BITS = 8
_LENGTH_BYTES, _DIGEST_BYTES = 4, 8
HEADER_BYTES = _LENGTH_BYTES + _DIGEST_BYTES
_AGREEING = 3  # frames, which no chance brings to one number


def fixed_bits(purpose: str, count: int) -> Tensor:
    """Random bits that are the same in every release: the output of SHAKE-128."""
    data = hashlib.shake_128(f"onn-polar {VERSION} {purpose}".encode()).digest(-(-count // 8))
    return torch.from_numpy(np.unpackbits(np.frombuffer(data, np.uint8), count=count).view(np.int8))


def preamble(modulation: Modulation) -> Values:
    return modulation.symbols(fixed_bits("preamble", PREAMBLE * modulation.bits)).numpy()


class Header(NamedTuple):
    length: int
    digest: bytes

    @classmethod
    def of(cls, length: int, sha256: bytes) -> Self:
        return cls(length, sha256[:_DIGEST_BYTES])

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls(int.from_bytes(data[:_LENGTH_BYTES]), data[_LENGTH_BYTES:HEADER_BYTES])

    def __bytes__(self) -> bytes:
        return self.length.to_bytes(_LENGTH_BYTES) + self.digest


class Segment(NamedTuple):
    number: int
    data: Bits  # its bytes, header and all, with 0 for those that are lost
    is_known: Values  # for each byte


def _hash(slot: int, payload: Values) -> int:
    digest = hashlib.sha256(slot.to_bytes(2) + np.packbits(payload).tobytes()).digest()
    return int.from_bytes(digest[:4]) >> (32 - _CHECK_BITS)


class Layout:
    """The segments of one code."""

    def __init__(self, code: Code) -> None:
        self.code, self.payload = code, code.k - _CHECK_BITS
        if self.payload < _FEWEST_PAYLOAD_BITS:
            raise InputError(
                f"a file needs frames of at least {_CHECK_BITS + _FEWEST_PAYLOAD_BITS} message "
                f"bits, of which {_CHECK_BITS} check the others, and the {code} code has {code.k}"
            )
        self.frames = max(_SEGMENT // code.symbols, 1 + 16 * HEADER_BYTES // self.payload)
        self.bytes = self.frames * self.payload // 8 - HEADER_BYTES  # of the file, in a segment
        self.span = PREAMBLE + self.frames * code.symbols
        self.preamble = preamble(code.modulation)
        self._powers = 1 << np.arange(_CHECK_BITS)[::-1]

    @cached_property
    def scrambler(self) -> Tensor:
        """[frames, n], for the frames of every segment."""
        return fixed_bits("scrambler", self.frames * self.code.n).view(self.frames, -1)

    def segments(self, length: int) -> int:
        return max(1, -(-length // self.bytes))

    def symbols(self, messages: Tensor, slots: Tensor) -> Values:
        """[frames, symbols], of the frames at these places in a segment."""
        words = self.code.words(messages) ^ self.scrambler[slots]
        return self.code.modulation.symbols(words).numpy()

    def transmission(self, data: bytes) -> Iterator[Values]:
        if len(data) > (most := min(MAX_BYTES, self.bytes << _CHECK_BITS)):
            raise InputError(f"a file is limited to {most:,} bytes")
        header = bytes(Header.of(len(data), hashlib.sha256(data).digest()))
        for number in range(self.segments(len(data))):
            own = header + data[number * self.bytes : (number + 1) * self.bytes]
            bits = np.unpackbits(np.frombuffer(own, np.uint8))
            payloads = np.pad(bits, (0, -len(bits) % self.payload)).reshape(-1, self.payload)
            checks = np.array([number ^ _hash(*each) for each in enumerate(payloads)])
            messages = np.hstack([payloads, checks[:, None] & self._powers > 0]).astype(np.int8)
            yield self.preamble
            yield self.symbols(torch.from_numpy(messages), torch.arange(len(messages))).ravel()
        yield self.preamble

    def number_in(self, slot: int, message: Values) -> int:
        """The segment that a frame claims to be of. For a wrong frame it is random."""
        return int(message[self.payload :] @ self._powers) ^ _hash(slot, message[: self.payload])

    @staticmethod
    def agreed(claims: Collection[int], expected: Collection[int]) -> int | None:
        """The number of a segment whose frames claim these."""
        common = Counter(claims).most_common()
        return next((n for n, count in common if count >= _AGREEING or n in expected), None)

    def segment(self, number: int, messages: Values, is_right: Values) -> Segment:
        """From its frames [frames, k]."""
        size, known = HEADER_BYTES + self.bytes, is_right.repeat(self.payload)
        is_known = np.asarray(known[: 8 * size].reshape(-1, 8).all(axis=1))
        return Segment(number, np.packbits(messages[:, : self.payload])[:size] * is_known, is_known)
