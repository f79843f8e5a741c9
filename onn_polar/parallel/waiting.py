"""How long idle threads spin before they sleep.

GNU OpenMP, which torch and the kernels use on Linux, spins for milliseconds after each parallel
step, and LLVM's and Intel's for 200. On a shared machine, that holds the cores that another job's
threads need, while that job's spinning holds up these. A short spin still bridges the gaps between
torch's small operations.
"""

import os

_SHORT_SPIN = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "1"}  # turns, and milliseconds


def spin_briefly() -> None:
    """Unless the user has chosen. OpenMP reads the choice once, as torch is imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in _SHORT_SPIN.items():
            os.environ.setdefault(name, value)
