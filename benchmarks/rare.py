"""The rare-event method beside the union bound and plain counts, and its intervals' coverage.

python benchmarks/rare.py [GUIDED_CHECKPOINT]
"""

import sys
import time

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


def coverage(level: float = 10, seeds: int = 600) -> None:
    truth, ml = theory.union_bound(SHORT, level).value, {"ml": MLDecoder(SHORT)}
    rows = [
        simulate(SHORT, ml, level, method="rare", max_frames=100_000, seed=seed)[0]
        for seed in range(seeds)
    ]
    covered = sum(row["bler_low"] <= truth <= row["bler_high"] for row in rows)
    mean = sum(row["bler"] for row in rows) / seeds
    print(
        f"(16,8) ML, {level} dB: {covered} of {seeds} intervals cover {truth:.3e}; mean {mean:.3e}"
    )


def main() -> None:
    for level in (8, 10, 12):
        against_the_bound(level)
    against_a_count("min-sum SC", LONG, SCDecoder(LONG, min_sum=True), 5)
    against_a_count("exact SC", LONG, SCDecoder(LONG), 5)
    against_a_count("min-sum SCL-8", LONG, SCLDecoder(LONG, 8, min_sum=True), 4.5)
    for decoder in map(load_decoder, sys.argv[1:]):
        against_a_count("bank", decoder.code, decoder, 6)
    coverage()


if __name__ == "__main__":
    main()
