"""What a learned receiver has to beat: receivers on linear detectors, and on the true channel.

A baseline's name is followed by a list size. One that ends in `search` rescores its list.
"""

from onn_polar.coding.base import Code
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.detectors.base import Detector
from onn_polar.detectors.known import KnownChannel
from onn_polar.detectors.linear import FittedAtEachLevel
from onn_polar.link.simulated import Link
from onn_polar.receiver.search import Receiver

# Each one's member of `LinearModels`.
FITTED = {
    "awgn-scl": "aligned",
    "equaliser-scl": "equaliser",
    "linear-search": "linear",
    "volterra-search": "volterra",
}
KNOWN = ("bcjr-scl", "true-search")


def baseline_receiver(kind: str, detector: Detector, code: Code, list_size: int) -> Receiver:
    return Receiver(detector, SCLDecoder(code, list_size), rescore=kind.endswith("search"))


def channel_baseline(kind: str, link: Link, list_size: int, seed: int = 0) -> Receiver:
    """One of `FITTED` or `KNOWN`, for a simulated channel."""
    detector = KnownChannel(link) if kind in KNOWN else FittedAtEachLevel(link, FITTED[kind], seed)
    return baseline_receiver(kind, detector, link.code, list_size)
