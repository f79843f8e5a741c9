"""From the values in a file to samples and message bits, refusing what cannot be those."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.frames import FrameReader
from onn_polar.files.samples.shapes import regroup
from onn_polar.link.frames import real_pairs
from onn_polar.modulation.bpsk import samples_of_qpsk

log = logging.getLogger(__name__)

MAX_SAMPLE = 1e30
LLR_TYPES = ("llr", "logits")
INPUT_TYPES = ("symbols", "qpsk", *LLR_TYPES)


def _refuse_first(bad: NDArray[Any], block: NDArray[Any], before: int, name: str, why: str) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0]
        value = "NaN" if np.isnan(block[row, column]) else block[row, column]
        raise InputError(f"{name}, frame {before + row + 1}, value {column + 1} is {value}: {why}")


class HardBits(InputError):
    """Samples were expected, and there are only zeros and ones."""


def _hard_bits(name: str) -> HardBits:
    return HardBits(
        f"{name} holds only hard 0/1 bits. The decoder needs real BPSK samples, about +1 for "
        "bit 0 and -1 for bit 1. If hard decisions are all you have, pass 1 - 2 * bits."
    )


def _has_two_positive_levels(block: NDArray[Any]) -> bool:
    """As a converter's counts have. The all-zero word has one level, with a kurtosis of 3."""
    if not 0 <= block.min() < block.max() < MAX_SAMPLE:
        return False
    squares = (block - block.mean(dtype=float)) ** 2
    return bool((squares**2).mean() / squares.mean() ** 2 < min(2.2, 3 - 15 / block.size**0.5))


def values_in_file(n: int, input_type: str) -> int:
    """The numbers that hold n samples."""
    if input_type == "qpsk" and n % 2:
        raise InputError(f"a QPSK symbol holds two bits, and n = {n} is odd")
    return n // 2 if input_type == "qpsk" else n


def read_samples(
    reader: FrameReader, frames: int, input_type: str, scale: float, signed: bool = False
) -> Iterator[NDArray[Any]]:
    """Blocks of `frames` frames as float32 or complex64: samples or LLRs.

    An LLR is log P(0)/P(1), and a logit is its negative. A QPSK symbol of unit energy becomes two
    samples. `signed` says that the decoder reads each bit from a value's sign, where one that has
    learned its channel takes any offset.
    """
    gain = -scale if check_choice("input_type", input_type, INPUT_TYPES) == "logits" else scale
    before, infinite, only_bits = 0, 0, True
    for block in regroup(reader, frames, 1 if reader.is_pipe else None):
        _refuse_first(np.isnan(block), block, before, reader.name, "samples must be numbers")
        if only_bits := only_bits and bool(((block == 0) | (block == 1)).all()):  # noqa: SIM102
            # A capture may begin with silence, so zeros alone settle nothing yet.
            if block.any() and not block.all():
                raise _hard_bits(reader.name)
        is_lifted = not before and input_type == "symbols" and _has_two_positive_levels(block.real)
        if signed and (block.dtype.kind == "u" or is_lifted) and not only_bits:
            raise InputError(
                f"{reader.name} holds unsigned values, and the sign of a value gives its bit. "
                "Subtract their midpoint, or if they are raw and signed give that `format`."
            )
        is_complex = block.dtype.kind == "c"
        if is_complex and input_type in LLR_TYPES:
            raise InputError(f"{reader.name} is complex, and {input_type} must be real")
        if not is_complex and input_type == "qpsk":
            raise InputError(
                f"{reader.name} is real, and qpsk must be complex. I and Q in turn are one sample "
                "for each bit already: read them as symbols, and multiply them by sqrt(2)."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            y = block.astype(np.complex64 if is_complex else np.float32) * np.float32(gain)
        certain = ~(np.abs(y) <= MAX_SAMPLE)
        if input_type not in LLR_TYPES:
            why = "only LLRs may be infinite or pass 1e30 (`input_type=llr`), or is its type wrong?"
            _refuse_first(certain, block, before, reader.name, why)
        infinite += int(certain.sum())
        before += len(block)
        yield samples_of_qpsk(real_pairs(y)).numpy() if input_type == "qpsk" else y
    if only_bits:
        raise _hard_bits(reader.name)
    if infinite:
        log.info("%d infinite values taken as certain bits", infinite)


def read_messages(reader: FrameReader, frames: int) -> Iterator[NDArray[np.int8]]:
    """Blocks of `frames` messages, as int8 zeros and ones."""
    before = 0
    for block in regroup(reader, frames):
        bad = (block != 0) & (block != 1)
        _refuse_first(bad, block, before, reader.name, "messages and bits hold only 0 and 1")
        before += len(block)
        yield block.real.astype(np.int8)


def read_frames(
    path: PathLike,
    n: int,
    *,
    input_type: str = "symbols",
    format: str | None = None,
    key: str | None = None,
    layout: str | None = None,
    offset: int = 0,
    values: int = 1,
    columns: int | str | None = None,
) -> NDArray[Any]:
    """A whole file as an array [frames, n], read and checked as `predict` does.

    `symbols` come back as float32 or complex64, and n / 2 of `qpsk` as n samples. `llr` and
    `logits` both come back as LLRs, for `decode_llr`, and may be infinite. `bits`, such as
    messages, come back as int8. With several `values` for each bit, it is [frames, n, values].
    """
    bits = check_choice("input_type", input_type, [*INPUT_TYPES, "bits"]) == "bits"
    if check_integer("values", values, 1) > 1 and input_type == "qpsk":
        raise InputError("qpsk has one value for each bit")
    length = values_in_file(check_integer("n", n, 1) * values, input_type)
    reader = FrameReader(
        str(path), length, format, key, layout, offset, bits, values=values, columns=columns
    )
    size = max(1, 2**19 // length)
    blocks = read_messages(reader, size) if bits else read_samples(reader, size, input_type, 1.0)
    frames = np.concatenate(list(blocks))
    if reader.spare:
        raise InputError(
            f"{reader.name} ends in zeros that could be a frame of {n} bits, or only fill up its "
            "last byte. Save frames this short as hex or as a table."
        )
    return frames.reshape((-1, n) if values == 1 else (-1, n, values))
