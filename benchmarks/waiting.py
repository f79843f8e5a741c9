"""The seconds that whole commands take, beside those of another commit.

    python benchmarks/waiting.py [--commit HEAD] [--parts shared first]

Run it from a clone, with nothing else running and no OpenMP variable set. `shared` times one `fit`
and two at once. `first` times `predict` with no kernel compiled, as after an install, and again.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from commits import ROOT, checked_out

_FIT = ["fit", "--config=configs/b4096.yaml", "--trainer.accelerator=cpu"]
_STEPS, _TURNS = 400, 3
_INTERVAL = 400  # steps between validations, as in a whole run


def _seconds(folder: Path, *commands: Sequence[str], **variables: str) -> float:
    """Until the last of these commands, which start together, has ended."""
    start = time.perf_counter()
    running = [
        subprocess.Popen(
            [sys.executable, "-m", "onn_polar", *each],
            cwd=folder,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for each in commands
    ]
    if any(process.wait() for process in running):
        raise RuntimeError(f"{commands} failed in {folder}")
    return time.perf_counter() - start


def _fit(runs: Path, steps: int) -> list[str]:
    length = f"--trainer.max_steps={steps}", f"--trainer.val_check_interval={min(steps, _INTERVAL)}"
    return [*_FIT, *length, f"--trainer.default_root_dir={runs}"]


def shared(versions: dict[str, Path], runs: Path) -> None:
    """Alone, the versions take turns, so that a drifting machine cancels out of their medians."""
    one, other = (_fit(runs / name, _STEPS) for name in ("one", "other"))
    for folder in versions.values():
        _seconds(folder, _fit(runs / "compiling", 1))
    turns = [[_seconds(folder, one) for folder in versions.values()] for _ in range(_TURNS)]
    print(f"{'':10}{'one fit':>10}{'two':>10}{'ratio':>10}")
    for (name, folder), times in zip(versions.items(), zip(*turns, strict=True), strict=True):
        alone, both = statistics.median(times), _seconds(folder, one, other)
        print(f"{name:10}{alone:10.1f}{both:10.1f}{both / alone:10.2f}", flush=True)


def first(versions: dict[str, Path], runs: Path) -> None:
    """Each version decodes the same frames with a bank of the other commit's."""
    _seconds(next(iter(versions.values())), _fit(runs / "bank", 1))
    np.save(runs / "y.npy", 1 + 0.5 * np.random.default_rng(0).standard_normal((5000, 16)))
    predict = ["predict", f"--ckpt_path={runs}/bank/version_0/last.ckpt", f"--input={runs}/y.npy"]
    print(f"{'':10}{'first':>10}{'again':>10}")
    for index, (name, folder) in enumerate(versions.items()):
        cache = str(runs / f"kernels{index}")
        times = (_seconds(folder, predict, NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"{name:10}" + "".join(f"{each:10.1f}" for each in times), flush=True)


def main() -> None:
    parts = {"shared": shared, "first": first}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    versions = {options.commit: checked_out(options.commit), "now": ROOT}
    for name in options.parts:
        with tempfile.TemporaryDirectory() as runs:
            parts[name](versions, Path(runs))


if __name__ == "__main__":
    main()
