"""The rare-event method beside the union bound and plain counts, and its intervals' coverage.

python benchmarks/rare.py [GUIDED_CHECKPOINT]
"""

import math
import sys
import time
from typing import Any

from scipy.stats import nbinom

from onn_polar import MLDecoder, PolarCode, SCDecoder, SCLDecoder, load_decoder, simulate, theory
from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder
from onn_polar.report.tables import bler_text

SHORT, LONG = PolarCode.construct(16, 8), PolarCode.construct(128, 64)


def against_the_bound(level: float) -> None:
    start = time.perf_counter()
    [row] = simulate(SHORT, {"ml": MLDecoder(SHORT)}, level, method="rare")
    seconds, bound = time.perf_counter() - start, theory.union_bound(SHORT, level).value
    print(f"(16,8) ML, {level} dB: {bler_text(row)} in {seconds:.1f} s; union bound {bound:.3e}")


def against_a_count(name: str, code: Code, decoder: Decoder, level: float) -> None:
    [rare] = simulate(code, {name: decoder}, level, method="rare", max_frames=300_000)
    [count] = simulate(code, {name: decoder}, level, max_frames=3_000_000, seed=1)
    print(
        f"{code} {name}, {level} dB: {bler_text(rare)}; counted {bler_text(count)}, "
        f"{count['block_errors']:,} in {count['frames']:,}"
    )


def _faded_error(code: Code, weight: int, level: float) -> float:
    """That a word at this distance is likelier under Rayleigh fading, in closed form."""
    esno = code.rate * 10 ** (level / 10)
    return float(nbinom.cdf(weight - 1, weight, (1 - math.sqrt(esno / (1 + esno))) / 2))


def coverage(
    decoder: Decoder, channel: str, level: float, truth: float, frames: int, seeds: int
) -> None:
    code = decoder.code
    options: dict[str, Any] = {"method": "rare", "channel": channel, "max_frames": frames}
    rows = [simulate(code, {"it": decoder}, level, seed=s, **options)[0] for s in range(seeds)]
    given = [row for row in rows if row["method"] == "rare"]
    covered = sum(row["bler_low"] <= truth <= row["bler_high"] for row in given)
    mean = sum(row["bler"] for row in given) / max(len(given), 1)
    print(
        f"{code} on {channel}, {level} dB: {len(given)} of {seeds} estimates are given, and "
        f"{covered} cover {truth:.3e}; mean {mean:.3e}",
        flush=True,
    )


def coverages() -> None:
    """SC is ML for the long code, which is 64 repetition codes of length 16."""
    ml, repeated = MLDecoder(SHORT), PolarCode(1024, range(960, 1024))
    coverage(ml, "awgn", 10, theory.union_bound(SHORT, 10).value, 100_000, 200)
    for level in (20, 30):
        truth = 28 * _faded_error(SHORT, 4, level) + 198 * _faded_error(SHORT, 8, level)
        coverage(ml, "rayleigh", level, truth, 300_000, 50)
    truth = 64 * _faded_error(repeated, 16, 12)
    coverage(SCDecoder(repeated, min_sum=True), "rayleigh", 12, truth, 1_000_000, 8)


def main() -> None:
    for level in (8, 10, 12):
        against_the_bound(level)
    against_a_count("min-sum SC", LONG, SCDecoder(LONG, min_sum=True), 5)
    against_a_count("exact SC", LONG, SCDecoder(LONG), 5)
    against_a_count("min-sum SCL-8", LONG, SCLDecoder(LONG, 8, min_sum=True), 4.5)
    for decoder in map(load_decoder, sys.argv[1:]):
        against_a_count("bank", decoder.code, decoder, 6)
    coverages()


if __name__ == "__main__":
    main()
