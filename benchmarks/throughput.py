"""Frames a second of the decoders and of `simulate`, beside those of another commit.

    python benchmarks/throughput.py [--commit HEAD] [--only PATTERN]

Run it from a clone, with nothing else running. Each version has a process of its own, on one
thread. They take turns, so that a drifting machine cancels out, and each figure is a median.
"""

import argparse
import logging
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from commits import ROOT, checked_out

_TURNS = 15
_STEPS = 24
_LONG = ", a long simulate"
_RECEIVER, _ERRORS, _COUNTED = "(128,64) receiver on proakis_b", "errors", 200_000
_SAMPLES = 2**21  # in a call of a decoder, as in a block of `simulate`
_RUNS = {
    "guided": ["--config=configs/guided/ecct_128_64.yaml", "--trainer.max_steps=300"],
    "receiver": ["--config=configs/receiver.yaml", "--data.channel=proakis_b", "--data.ebno_db=6"],
}

Case = tuple[int, Callable[[], object]]  # frames, and the work on them


def _training(model: Any, batch_size: int, **frames: Any) -> Case:
    from lightning.pytorch import Trainer

    from onn_polar import PolarDataModule

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    data = PolarDataModule(batch_size=batch_size, **frames)
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    options: dict[str, Any] = dict.fromkeys(off, False) | {"accelerator": "cpu"}

    def work() -> None:
        Trainer(max_steps=_STEPS, limit_val_batches=0, **options).fit(model, datamodule=data)

    return _STEPS * batch_size, work


def _checkpoint(runs: Path, name: str) -> Path:
    return runs / name / "version_0/last.ckpt"


def _cases(runs: Path) -> dict[str, Case]:
    """In public calls only, which the other commit has too."""
    import torch

    from onn_polar import (
        BitwiseONNModule,
        PolarCode,
        ReceiverModule,
        SCLDecoder,
        load_decoder,
        simulate,
    )

    def decoding(decoder: Any, ebno_db: float, frames: int) -> Case:
        code, source = decoder.code, torch.Generator().manual_seed(0)
        noise_var = 10 ** (-ebno_db / 10) / (2 * code.rate)
        x = code.encode(torch.randint(2, (frames, code.k), generator=source))
        y = 1 - 2 * x + noise_var**0.5 * torch.randn(x.shape, generator=source)
        return frames, partial(decoder, y, noise_var)

    cases = {}
    for n in (128, 1024):
        code, frames = PolarCode.construct(n, n // 2), _SAMPLES // n
        for kind, min_sum in (("min-sum", True), ("exact", False)):
            cases[f"N = {n}, {kind} SC"] = decoding(SCLDecoder(code, 1, min_sum), 2, frames)
            cases[f"N = {n}, {kind} SCL-8"] = decoding(SCLDecoder(code, 8, min_sum), 2, frames // 4)
        sc = {"sc": SCLDecoder(code, 1, True)}
        for name, count in ((f"N = {n}, simulate with min-sum SC", 16), (f"N = {n}{_LONG}", 128)):
            work = partial(simulate, code, sc, 2, max_frames=count * frames, target_errors=10**9)
            cases[name] = count * frames, work
    for name, size in (("guided", 1), ("guided, list 4", 4)):
        decoder = load_decoder(_checkpoint(runs, "guided"), size)
        cases |= {f"(128,64) {name} at {db} dB": decoding(decoder, db, 16384) for db in (2, 4)}
    receiver = load_decoder(_checkpoint(runs, "receiver"))
    limits: dict[str, Any] = {"channel": "proakis_b", "max_frames": 3072, "target_errors": 10**9}
    work = partial(simulate, receiver.code, {"receiver": receiver}, 6, **limits)
    cases[_RECEIVER] = limits["max_frames"], work
    guided = BitwiseONNModule(n=128, width=128, features="guided")
    cases["fit, (16,8) at width 4096"] = _training(BitwiseONNModule(width=4096), 2048)
    cases["fit, (128,64) guided"] = _training(guided, 4096)
    cases["fit, (128,64) receiver"] = _training(ReceiverModule(), 24, channel="proakis_b")
    return cases


def _receiver_errors(runs: Path) -> int:
    import numpy as np

    from onn_polar import load_decoder

    found = load_decoder(_checkpoint(runs, "receiver"))(np.load(runs / "y.npy"))
    return int((found != np.load(runs / "sent.npy")).any(axis=1).sum())


def _serve(folder: Path, runs: Path, threads: int, pipe: Connection) -> None:
    sys.path.insert(0, str(folder))
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    os.environ["NUMBA_NUM_THREADS"] = str(threads)
    cases = _cases(runs)
    pipe.send(list(cases))
    with suppress(EOFError):
        while True:
            if (name := pipe.recv()) == _ERRORS:
                pipe.send(_receiver_errors(runs))
                continue
            frames, work = cases[name]
            start = time.perf_counter()
            work()
            pipe.send(frames / (time.perf_counter() - start))


def _server(folder: Path, runs: Path, threads: int = 1) -> tuple[Connection, list[str]]:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_serve, args=(folder, runs, threads, theirs), daemon=True).start()
    theirs.close()
    return ours, ours.recv()


def _compare(name: str, first: list[Connection], *others: list[Connection]) -> str:
    """Rates, each after the first with its ratio to that. A list's processes work side by side."""

    def rate(pipes: list[Connection]) -> float:
        for pipe in pipes:
            pipe.send(name)
        return float(sum(pipe.recv() for pipe in pipes))

    turns = [[*map(rate, (first, *others))] for _ in range(_TURNS + 1)][1:]  # the first may compile
    line = f"{name:40}{statistics.median(turn[0] for turn in turns):12,.0f}"
    for index in range(1, len(others) + 1):
        line += f"{statistics.median(turn[index] for turn in turns):12,.0f}"
        line += f"{statistics.median(turn[index] / turn[0] for turn in turns):8.2f}"
    return line


def _other_commit(commit: str) -> Path:
    """A folder that holds it, the checkpoints that it has trained, and frames for its receiver."""
    folder, command = checked_out(commit), [sys.executable, "-m", "onn_polar"]
    for run, flags in _RUNS.items():
        if not _checkpoint(folder, run).exists():
            where = ["--trainer.limit_val_batches=0", f"--trainer.default_root_dir={run}"]
            subprocess.run([*command, "fit", *flags, *where], cwd=folder, check=True)
    if not (folder / "y.npy").exists():
        given = [f"--ckpt_path={_checkpoint(folder, 'receiver')}", f"--frames={_COUNTED}"]
        files = ["--channel=proakis_b", "--ebno_db=6", "--output=y.npy", "--messages=sent.npy"]
        subprocess.run([*command, "transmit", *given, *files], cwd=folder, check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    options = parser.parse_args()
    runs = _other_commit(options.commit)
    (before, names), (now, _) = _server(runs, runs), _server(ROOT, runs)
    names = [name for name in names if re.search(options.only, name)]
    print(f"{'':40}{options.commit:>12}{'now':>12}{'ratio':>8}")
    for name in (name for name in names if _LONG not in name):
        print(_compare(name, [before], [now]), flush=True)
    if _RECEIVER in names:
        for pipe in (before, now):
            pipe.send(_ERRORS)
        old, new = before.recv(), now.recv()
        print(f"{f'its block errors in {_COUNTED:,}':40}{old:12,}{new:12,}{new / old:8.2f}")
    # Two processes show how much of a second core this machine has to give.
    both, other = (_server(ROOT, runs, threads)[0] for threads in (2, 1))
    print(f"\n{'':40}{'1 thread':>12}{'2 threads':>12}{'ratio':>8}{'2 processes':>12}{'ratio':>8}")
    for name in (name for name in names if _LONG in name):
        print(_compare(name, [now], [both], [now, other]), flush=True)


if __name__ == "__main__":
    main()
