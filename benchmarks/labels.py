"""The error of prefix-constrained SCL labels against exact ones, for the (32,16) code."""

import numpy as np

from onn_polar import PolarCode, soft_targets
from onn_polar.link.simulated import Link

FRAMES = 4000


def main() -> None:
    code = PolarCode.construct(32, 16)
    for ebno_db in (0.0, 4.0):
        frames = Link(code).draw(FRAMES, ebno_db, np.random.default_rng(0))
        exact = soft_targets(code, *frames)
        for size in (1, 2, 4, 8, 32, 128):
            labels = soft_targets(code, *frames, list_size=size)
            mse, flips = (labels - exact).square().mean(), ((labels >= 0) != (exact >= 0)).sum()
            print(f"{ebno_db:g} dB, list {size}: MSE {mse:.1e}, {flips} signs of {exact.numel():,}")


if __name__ == "__main__":
    main()
