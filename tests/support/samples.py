"""Frames of the (16,8) code at 5 dB for `predict`, with ML's bits for them."""

import numpy as np

from onn_polar import MLDecoder, PolarCode
from support.frames import frames

CODE = PolarCode.construct(16, 8)
Y, SENT, _ = (part.numpy() for part in frames(CODE, 600, 5.0))
BITS = MLDecoder(CODE)(Y)
NOISE = 10**-0.25 * np.random.default_rng(1).normal(size=Y.shape)  # for an imaginary part
ML = ["predict", "--decoder", "ml", "--n", 16]
