"""List decoding of 5G and PAC codes, beside other people's published points.

    python benchmarks/curves.py [--target_errors 2000] [--max_frames 1e6]

z is the difference of the two rates over its standard error, so chance keeps it within about 2.
"""

import argparse
import math
from typing import NamedTuple

from onn_polar import NRCode, PolarCode, SCLDecoder
from onn_polar.channels.snr import axis_offset_db
from onn_polar.cli.arguments import count
from onn_polar.link.simulated import Link
from onn_polar.report.tables import console, table
from onn_polar.seeds import Stream


class Curve(NamedTuple):
    decoder: SCLDecoder
    points: dict[float, tuple[int, int]]  # the published block errors and frames at each level
    axis: str = "ebno"
    needs_pass: bool = False  # a frame that fails the CRC is an error, even with the right message


PAC = PolarCode.construct(128, 64, "rm", convolution="133")
CURVES = {
    # NVlabs/sionna, v1.2.1: the tutorial on 5G's polar and LDPC codes.
    "UCI (128,64), SCL-8": Curve(
        SCLDecoder(NRCode("uci", k=64, n=128), 8),
        {1: (4330, 10_000), 2: (1026, 10_000), 3: (1015, 130_000), 4: (143, 1_000_000)},
    ),
    # robmaunder/polar-3gpp-matlab, which gives the rate at 1,000 errors, against QPSK's Es/N0.
    "BCH, min-sum SCL-8": Curve(
        SCLDecoder(NRCode("bch"), 8, min_sum=True),
        {-10: (1000, 2341), -9: (1000, 8265), -8: (1000, 72_118), -7.5: (1000, 361_209)},
        axis="snr",
        needs_pass=True,
    ),
    # barryu9/PAC-codes.
    "PAC (128,64), min-sum SCL-32": Curve(
        SCLDecoder(PAC, 32, min_sum=True),
        {1: (8009, 50_000), 2: (920, 50_000), 2.5: (209, 50_000), 3: (25, 50_000)},
    ),
    "PAC (128,64), min-sum SCL-256": Curve(
        SCLDecoder(PAC, 256, min_sum=True),
        {1: (10_673, 100_000), 2: (844, 100_000), 2.5: (134, 100_000), 3: (10, 100_000)},
    ),
}


def measured(curve: Curve, level: float, target_errors: int, max_frames: int) -> tuple[int, int]:
    code, errors, frames = curve.decoder.code, 0, 0
    ebno_db = level - axis_offset_db(curve.axis, code.rate)
    for y, sent, noise_var in Link(code).blocks(max_frames, ebno_db, 0, Stream.SIMULATION):
        bits, passed = curve.decoder.verdicts(y, noise_var)
        wrong = (bits != sent).any(dim=1)
        if curve.needs_pass and passed is not None:
            wrong |= ~passed
        errors, frames = errors + int(wrong.sum()), frames + len(y)
        if errors >= target_errors:
            break
    return errors, frames


def z_score(ours: tuple[int, int], theirs: tuple[int, int]) -> float:
    pooled = (ours[0] + theirs[0]) / (ours[1] + theirs[1])
    error = math.sqrt(pooled * (1 - pooled) * (1 / ours[1] + 1 / theirs[1]))
    return (ours[0] / ours[1] - theirs[0] / theirs[1]) / error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target_errors", type=count, default=2000)
    parser.add_argument("--max_frames", type=count, default=10**6)
    options = parser.parse_args()
    for name, curve in CURVES.items():
        rows = []
        for level, theirs in curve.points.items():
            ours = measured(curve, level, options.target_errors, options.max_frames)
            rates = [f"{e / frames:.3g} ({e:,} of {frames:,})" for e, frames in (ours, theirs)]
            rows.append([f"{level:g}", *rates, f"{z_score(ours, theirs):+.1f}"])
        console().print(name, table([f"{curve.axis}_db", "here", "published", "z"], rows))


if __name__ == "__main__":
    main()
