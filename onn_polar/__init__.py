"""Polar decoding with wide two-layer ReLU nets, which can learn a channel from a recording.

The public names are listed in `__init__.pyi`. They load on first use, so that `--help` is quick
and decoding never imports Lightning.
"""

from lazy_loader import attach_stub

from onn_polar.parallel.waiting import spin_briefly as _spin_briefly

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)

_spin_briefly()
