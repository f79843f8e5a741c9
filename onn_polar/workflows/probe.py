"""`probe`: write the waveform from whose recording a receiver learns a link."""

import logging
from collections.abc import Iterator

import numpy as np
import torch

from onn_polar.errors import check_integer, check_positive
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.waveforms import write_waveform
from onn_polar.modulation.pulses import MAX_SAMPLES, REACH, shaped
from onn_polar.modulation.registry import as_modulation
from onn_polar.seeds import Stream, check_seed, random_source
from onn_polar.sync.samples import Values
from onn_polar.transfer.layout import PREAMBLE, preamble

log = logging.getLogger(__name__)

_MAX_SYMBOLS = 10**8
_PIECE = 2**15


def probe(
    output: PathLike,
    *,
    symbols: int = 1_000_000,
    modulation: str = "bpsk",
    samples_per_symbol: int = 1,
    sample_rate: float | None = None,
    format: str | None = None,
    seed: int = 0,
) -> None:
    """The preamble of `send`, and then random symbols. The waveform can be played in a loop."""
    count, kind = check_integer("`symbols`", symbols, 1, _MAX_SYMBOLS), as_modulation(modulation)
    per_symbol = check_integer("`samples_per_symbol`", samples_per_symbol, 1, MAX_SAMPLES)
    rate = None if sample_rate is None else check_positive("`sample_rate`", sample_rate)
    rng, points = random_source(check_seed(seed), Stream.TRANSMIT), kind.points
    numbers = rng.integers(len(points), size=count, dtype=np.uint8)
    opening = torch.from_numpy(preamble(kind))[:count]
    numbers[:PREAMBLE] = (opening[:, None] - points).abs().argmin(dim=1).numpy()

    def looped() -> Iterator[Values]:
        for first in range(-REACH, count + REACH, _PIECE):
            places = np.arange(first, min(first + _PIECE, count + REACH))
            yield points.numpy()[numbers.take(places, mode="wrap")]

    write_waveform(output, shaped(looped(), per_symbol), kind.is_complex, rate, format)
    length = f", {count * per_symbol / rate:.4g} seconds," if rate else ""
    log.info(f"Wrote {count:,} {kind} symbols{length} to %s", output)
