"""Block errors of trained decoders on frames whose gain and offset are not those of training.

    python benchmarks/gain.py --bank CHECKPOINT --example runs/example

`--example` is the folder that `python -m onn_polar example` leaves.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from onn_polar import MLDecoder, load_decoder
from onn_polar.link.simulated import Link
from onn_polar.report.tables import console, table
from onn_polar.seeds import Stream, random_source

_BANK_FRAMES, _TRAINING_FRAMES, _SEED = 200_000, 8000, 2027


def _errors(bits: Tensor, sent: Tensor) -> str:
    return f"{int((bits != sent).any(dim=1).sum()):,}"


def bank_rows(path: str) -> Iterator[list[str]]:
    """Each frame has its own gain, from 0.01 to 100 and uniform in its logarithm."""
    bank, raw = (load_decoder(path, normalize=choice) for choice in (True, False))
    for ebno_db in (0.0, 4.0, 40.0):
        rng = random_source(_SEED, Stream.TEST, int(ebno_db))
        y, sent, _ = Link(bank.code).draw(_BANK_FRAMES, ebno_db, rng)
        scaled = y * torch.from_numpy(10 ** rng.uniform(-2, 2, (len(y), 1))).float()
        found = MLDecoder(bank.code)(y), bank(scaled), raw(y), raw(scaled)
        yield [f"{ebno_db:g} dB", *(_errors(bits, sent) for bits in found)]


def receiver_rows(folder: Path) -> Iterator[list[str]]:
    receiver = load_decoder(folder / "version_0" / "last.ckpt")
    y, sent = (
        torch.from_numpy(np.load(folder / f"{name}.npy")[_TRAINING_FRAMES:])
        for name in ("y", "messages")
    )
    time = torch.linspace(0, 1, len(y))[:, None]
    captures = {
        "as recorded": y,
        **{f"a gain of {gain:g}": gain * y for gain in (0.1, 0.72, 40)},
        "an offset of 0.15 deviations": y + 0.15 * y.std(),
        "a gain that drifts from 0.5 to 1.5": (0.5 + time) * y,
        "a gain that falls to 0.25 for the last tenth": torch.where(time > 0.9, 0.25, 1) * y,
        "a gain that swings by 40% every 250 frames": y * (1 + 0.4 * (time * len(y) / 40).sin()),
    }
    for name, capture in captures.items():
        yield [name, _errors(receiver(capture), sent), _errors(receiver.verdicts(capture)[0], sent)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bank")
    parser.add_argument("--example", type=Path)
    options = parser.parse_args()
    if options.bank:
        headers = ["Eb/N0", "ML", "any gain", "not scaled, unit gain", "not scaled, any gain"]
        console().print(table(headers, bank_rows(options.bank)))
    if options.example:
        console().print(table(["capture", "followed", "as it is"], receiver_rows(options.example)))


if __name__ == "__main__":
    main()
