"""`send`: write any file as a waveform."""

import logging
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Unpack

import numpy as np

from onn_polar.errors import check_integer, check_positive
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import check_outputs
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.files.samples.waveforms import write_waveform
from onn_polar.modulation.pulses import MAX_SAMPLES, REACH, shaped
from onn_polar.options.codes import NamedCode
from onn_polar.sync.samples import Values
from onn_polar.transfer.layout import MAX_BYTES, Layout

log = logging.getLogger(__name__)


def send(
    input: PathLike,
    output: PathLike,
    *,
    samples_per_symbol: int = 1,
    sample_rate: float | None = None,
    format: str | None = None,
    code: CodeLike | None = None,
    **code_options: Unpack[CodeOptions],
) -> float:
    """Frame, encode and modulate a file. Returns its bits a symbol, with all overheads."""
    per_symbol = check_integer("`samples_per_symbol`", samples_per_symbol, 1, MAX_SAMPLES)
    rate = None if sample_rate is None else check_positive("`sample_rate`", sample_rate)
    named = NamedCode.of(code, code_options)
    layout, count = Layout(named.chosen(None)), 0
    check_outputs([output], [input, *named.files])
    source = (
        nullcontext(sys.stdin.buffer) if input == "-" else existing_file("input", input).open("rb")
    )
    with source as stream:
        data = stream.read(MAX_BYTES + 1)

    def symbols() -> Iterator[Values]:
        nonlocal count
        # Pulses need room to rise and fall.
        yield (silence := np.zeros(REACH * min(per_symbol, 2), layout.preamble.dtype))
        for run in layout.transmission(data):
            count += len(run)
            yield run
        yield silence

    runs = shaped(symbols(), per_symbol)
    write_waveform(output, runs, layout.code.modulation.is_complex, rate, format)
    bits, seconds = 8 * len(data), rate and count * per_symbol / rate
    speed = f", and {bits / seconds:,.0f} bit/s for {seconds:.4g} seconds" if seconds else ""
    sizes = f"{len(data):,} bytes in {count:,} symbols"
    log.info("Wrote %s to %s: %.3f bits a symbol%s", sizes, output, bits / count, speed)
    return bits / count
