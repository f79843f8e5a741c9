"""What a BLER near 1e-9 costs: by the rare-event method, and by a count of the same precision.

    python benchmarks/low_rates.py

The count's time is projected from the rate of a short one. Run it with nothing else running.
"""

import time
from typing import Any

from onn_polar import PolarCode, SCLDecoder, simulate
from onn_polar.evaluation.tally import Row
from onn_polar.report.tables import bler_text

CASES = ((128, 1, 7.8), (128, 8, 7.8), (1024, 1, 5.8))  # N, the list size and Eb/N0
_BUDGET = 2**32  # samples
_COUNTED_SAMPLES = 2**28


def _timed(decoder: SCLDecoder, level: float, **options: Any) -> tuple[Row, float]:
    start = time.perf_counter()
    [row] = simulate(decoder.code, {"min-sum": decoder}, level, **options)
    return row, time.perf_counter() - start


def main() -> None:
    for n, size, level in CASES:
        decoder = SCLDecoder(PolarCode.construct(n, n // 2), size, min_sum=True)
        _timed(decoder, level, max_frames=100)  # it may compile
        rare, seconds = _timed(decoder, level, method="rare", max_frames=_BUDGET // n)
        count, counting = _timed(decoder, level, max_frames=_COUNTED_SAMPLES // n)
        # The top of a count's 95% interval is about 2 / sqrt(errors) above it.
        errors = (2 / (rare["bler_high"] / rare["bler"] - 1)) ** 2
        frames, rate = errors / rare["bler"], count["frames"] / counting
        print(
            f"{decoder.code}, list {size}, {level} dB: {bler_text(rare)} from {rare['frames']:,} "
            f"decodings in {seconds:.0f} s ({rare['warning'] or 'no warning'}). A count needs "
            f"{errors:.0f} errors in {frames:.1e} frames: {frames / rate / 86400:.1f} days at "
            f"{rate:,.0f} frames/s.",
            flush=True,
        )


if __name__ == "__main__":
    main()
