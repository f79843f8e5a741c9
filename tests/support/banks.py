"""Untrained banks, and batches of awkward sizes."""

from onn_polar.network.bank import Bank
from onn_polar.network.guided import Guided
from onn_polar.network.ops.layout import Layout

LAYOUTS = [
    (1, Layout((1,), (1,))),
    (37, Layout((50, 0, 23, 24), (17, 3, 24, 5))),
    (2050, Layout((7, 100), (61, 25))),
    (8, Layout((0, 0), (2, 2))),
]


def random_bank(features, width=16):
    bank = Bank(features, width)
    bank.initialize(seed=1, scale=1.0, paired=False)
    return bank


def guided(code):
    """Guided inputs with a training range, which would otherwise take seconds to find."""
    features = Guided(code)
    features.restore({"ebno_db": [0.0, 4.0]})
    return features
