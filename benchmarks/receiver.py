"""The learned receiver beside its baselines: error counts on simulated channels, and speed.

    python benchmarks/receiver.py [--parts channels lengths speed] [--output FILE]

Each receiver is configs/receiver.yaml, trained on a recording at one Eb/N0. The linear baselines
are fitted to the same recording. Run it with nothing else running.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from onn_polar import PolarCode, ReceiverModule, SCLDecoder, fit, simulate
from onn_polar.channels.registry import as_channel
from onn_polar.evaluation.tally import Row
from onn_polar.files.results.rows import write_json
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import FITTED, KNOWN, baseline_receiver, channel_baseline
from onn_polar.receiver.search import Receiver
from onn_polar.report.tables import console, table
from onn_polar.seeds import Stream, random_source

CODE = PolarCode.construct(128, 64, "5g")
LEVELS = {
    "proakis_b": 6.0,
    "nonlinear": 6.0,
    "correlated": -2.5,
    "bursty": 4.5,
    "awgn": 2.5,
    "dicode": 4.0,
    "epr4": 4.5,
    "student_t": 2.0,
    "rayleigh": 5.0,
}
LENGTHS = (50, 200, 8000)
LIST, TEST_FRAMES, SEED = 8, 50_000, 2027
_TIMED_BITS, _ROUNDS = 2**19, 7


@cache
def trained(channel: str, frames: int) -> tuple[ReceiverModule, float]:
    """A receiver, and the seconds that `fit` took. A tenth of the frames are held out."""
    rng = random_source(SEED, Stream.TRANSMIT)
    y, messages, _ = Link(CODE, as_channel(channel)).draw(frames, LEVELS[channel], rng)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        path = fit(
            "configs/receiver.yaml",
            model={"n": CODE.n, "k": CODE.k, "construction": "5g"},
            data={"received": y.numpy(), "messages": messages.numpy()},
            trainer={"default_root_dir": folder, "enable_progress_bar": False},
        )
        seconds = time.perf_counter() - start
        return ReceiverModule.load_from_checkpoint(str(path)), seconds


@cache
def block_errors(channel: str, frames: int) -> Row:
    module, seconds = trained(channel, frames)
    link = Link(CODE, as_channel(channel))
    assert module.baselines
    decoders: dict[str, Any] = {
        kind: baseline_receiver(kind, module.baselines.fitted[member], CODE, LIST)
        for kind, member in FITTED.items()
    }
    decoders["scl"] = SCLDecoder(CODE, LIST)
    decoders["net-scl"] = module.decoder(LIST).without_rescoring()
    receiver = decoders["receiver"] = module.decoder(LIST)
    # `simulate` knows that the gain has not changed. A call has to find that out.
    decoders["receiver, called"] = lambda y, _: receiver(y)
    decoders |= {kind: channel_baseline(kind, link, LIST) for kind in KNOWN}
    rows = simulate(
        CODE,
        decoders,
        LEVELS[channel],
        channel=channel,
        max_frames=TEST_FRAMES,
        target_errors=TEST_FRAMES,
        seed=SEED,
    )
    about = {"channel": channel, "Eb/N0": LEVELS[channel], "recorded": frames, "fit s": seconds}
    return about | {row["decoder"]: row["block_errors"] for row in rows}


def speed(channel: str, n: int) -> Row:
    """The two decoders take turns on the same frames, so that a drifting machine cancels out."""
    code = PolarCode.construct(n, n // 2, "5g")
    link, rng = Link(code, as_channel(channel)), random_source(SEED, Stream.TEST)
    y, _, noise_var = link.draw(_TIMED_BITS // n, LEVELS[channel], rng)
    scl = SCLDecoder(code, LIST)
    decoders = Receiver(trained(channel, 2000)[0].net, scl), scl

    def microseconds(decoder: Receiver | SCLDecoder) -> float:
        start = time.perf_counter()
        decoder(y, noise_var)
        return 1e6 * (time.perf_counter() - start) / len(y)

    rounds = [[microseconds(each) for each in decoders] for _ in range(1 + _ROUNDS)][1:]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    times = {"receiver us": ours, "us a bit": ours / n, "SCL-8 us": theirs, "ratio": ours / theirs}
    return {"channel": channel, "N": n} | times


def _rows(part: str) -> Iterator[Row]:
    if part == "channels":
        yield from (block_errors(name, 8000 if name == "bursty" else 2000) for name in LEVELS)
    elif part == "lengths":
        yield from (block_errors(name, size) for name in list(LEVELS)[:4] for size in LENGTHS)
    else:
        yield from (speed("proakis_b", n) for n in (64, 128, 256, 512, 1024))
        yield from (speed(name, 128) for name in ("nonlinear", "correlated", "awgn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["channels", "speed", "lengths"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--output", default="runs/receiver.json")
    options = parser.parse_args()
    results: dict[str, Any] = {"threads": torch.get_num_threads(), "torch": torch.__version__}
    for part in options.parts:
        rows = results[part] = []
        for row in _rows(part):
            rows.append(row)
            write_json(options.output, results)
        cells = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in r.values()] for r in rows]
        console().print(table(list(rows[0]), cells), "")


if __name__ == "__main__":
    main()
