"""What was sent, as bits, from a file of bits, of symbols or of the waveform."""

import logging
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from onn_polar.errors import InputError
from onn_polar.files.samples.frames import FrameReader
from onn_polar.link.spool import Spool
from onn_polar.modulation.base import Modulation
from onn_polar.modulation.bpsk import BPSK
from onn_polar.modulation.pulses import REACH
from onn_polar.modulation.recognition import Reading, Values, nearest, recognised
from onn_polar.modulation.registry import MODULATIONS

log = logging.getLogger(__name__)

_PIECE = 2**20
_FAR = 0.3  # of the distance between two levels


class Sent(NamedTuple):
    bits: Spool
    modulation: Modulation
    symbol_rate: float | None = None


def _pieces(values: Spool) -> Iterator[Values]:
    return (values.read(start, _PIECE) for start in range(0, len(values), _PIECE))


def _highest_number(values: Spool) -> int | None:
    """If they open with whole numbers from 0, as the numbers of symbols do."""
    opening = values.read(0, _PIECE).view(np.float32)
    return int(opening.max()) if opening.min() == 0 and not (opening % 1).any() else None


def _signal(values: Spool) -> range:
    """Without the zeros at its two ends, unless zero is also a level."""
    ends, zeros = list[int](), 0
    for number, piece in enumerate(_pieces(values)):
        places = np.flatnonzero(piece)
        ends += (number * _PIECE + places[[0, -1]]).tolist() if len(places) else []
        zeros += len(piece) - len(places)
    signal = range(ends[0], ends[-1] + 1)
    return signal if zeros - len(values) + len(signal) < len(signal) / 16 else range(len(values))


def _bits(name: str, reading: Reading, values: Spool, signal: range) -> Iterator[Values]:
    """The rise and fall of the first and last pulses are no symbols, and nor is silence."""
    size, seen, first_far = reading.modulation.bits, 0, None
    for symbols in reading.symbols(values.read, len(values), signal.stop):
        bits, misses = nearest(reading.modulation, symbols)
        far = np.flatnonzero(misses > _FAR)
        start = 0 if seen else int(far[far < 2 * REACH].max(initial=-1)) + 1
        if first_far is None and len(far := far[far >= start]):
            first_far = seen + int(far[0])
        yield bits[start * size : None if first_far is None else max(0, first_far - seen) * size]
        seen += len(symbols)
    if first_far is not None and first_far < seen - 2 * REACH:
        raise InputError(f"{name} holds {reading.modulation}, except at symbol {first_far + 1:,}")


def read_sent(reader: FrameReader, stated: Modulation | None) -> Sent:
    """Bits are of the `stated` modulation, or of BPSK. Symbols show their own."""
    runs = reader.runs()
    first = next(runs)
    values = Spool(chain([first], runs), np.complex64 if first.dtype.kind == "c" else np.float32)
    if not all(np.isfinite(piece).all() for piece in _pieces(values)):
        raise InputError(f"{reader.name} holds values that are not finite")
    # Some programs save real symbols as complex ones, or a mono sound as two equal channels.
    is_real = all(not p.imag.any() for p in _pieces(values))
    if first.dtype.kind == "c" and (
        is_real or all((p.real == p.imag).all() for p in _pieces(values))
    ):
        values = Spool((piece.real for piece in _pieces(values)), np.float32)
    if all(np.isin(piece.view(np.float32), (0, 1)).all() for piece in _pieces(values)):
        return Sent(Spool((p.view(np.float32) for p in _pieces(values)), np.int8), stated or BPSK)
    if (top := _highest_number(values)) in (3, 7, 15, 63):
        raise InputError(
            f"{reader.name} holds the numbers 0 to {top}, which may count levels or be Gray "
            "labels. Give the symbols' own values, such as -3, -1, 1 and 3, or their bits."
        )
    signal = _signal(values)
    reading = recognised(values.read, len(values), signal, [*MODULATIONS.values()])
    if not reading:
        raise InputError(
            f"{reader.name} is not what was sent: bits hold only 0 and 1, and these are not the "
            "symbols or the waveform of BPSK, PAM or QAM either. Are the two files swapped? A "
            "waveform needs a whole number of samples a symbol."
        )
    if stated and stated != reading.modulation:
        raise InputError(f"{reader.name} holds {reading.modulation} symbols, and not {stated}")
    bits, per_symbol = (
        Spool(_bits(reader.name, reading, values, signal), np.int8),
        reading.sampling.per_symbol,
    )
    count, pulses = len(bits) // reading.modulation.bits, f", {per_symbol} samples each"
    log.info(
        "%s: %s %s symbols%s",
        reader.name,
        f"{count:,}",
        reading.modulation,
        pulses if per_symbol > 1 else "",
    )
    return Sent(bits, reading.modulation, reader.sample_rate and reader.sample_rate / per_symbol)
