"""The far tails of the simulated noise, against the normal law.

    python benchmarks/noise.py [--draws 1e10]

The numbers are those of `simulate`'s frames, less their symbols.
"""

import argparse

import numpy as np
from scipy.stats import norm, poisson

from onn_polar import PolarCode
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream

CODE = PolarCode.construct(1024, 512)
EBNO_DB = 0.0  # at which the noise has variance 1
DEVIATIONS = np.array([4.0, 5.0, 6.0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=float, default=1e10)
    frames = int(parser.parse_args().draws / CODE.n)
    link, far = Link(CODE), []
    for y, messages, _ in link.blocks(frames, EBNO_DB, 0, Stream.SIMULATION):
        noise = (y - link.symbols(messages)).numpy()
        far.append(noise[np.abs(noise) > DEVIATIONS[0]])
    values = np.concatenate(far)
    print(f"{frames * CODE.n:,} draws, of which the largest is {np.abs(values).max():.2f}")
    print(f"{'beyond':>8}{'above':>10}{'below':>10}{'expected':>12}  95% of counts")
    for size, mean in zip(DEVIATIONS, frames * CODE.n * norm.sf(DEVIATIONS), strict=True):
        counts = f"{(values > size).sum():10,}{(values < -size).sum():10,}"
        low, high = poisson.interval(0.95, mean)
        print(f"{size:8g}{counts}{mean:12,.1f}  {low:,.0f} to {high:,.0f}")


if __name__ == "__main__":
    main()
