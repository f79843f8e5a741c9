"""Designed codes in stages: on codecs, on the Ising channel, their predictions, and their speed.

    python benchmarks/stages.py [--parts codecs ising predictions speed] [--output FILE]

Each receiver is configs/receiver.yaml. A codec's is trained on 8,000 frames of 128 random bits, and
its codes are designed from the same recording. Every error is counted on new messages, encoded and
sent through the channel. Run it with nothing else running.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar import PolarCode, SCLDecoder, design, fit
from onn_polar.channels.registry import as_channel
from onn_polar.channels.snr import level_columns
from onn_polar.code_design.result import Design
from onn_polar.evaluation.tally import Row
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.results.rows import write_json
from onn_polar.files.samples.codecs import CODECS, through_codec
from onn_polar.link.margins import with_margins
from onn_polar.link.simulated import Link
from onn_polar.options.design import learned_detectors
from onn_polar.receiver.search import Receiver
from onn_polar.report.tables import console, table
from onn_polar.seeds import Stream, random_source

SEED, AMPLITUDE = 2028, 6000
# Es/N0 of the simulated channels. Their receivers are trained at it, on a code of rate 1/2.
LEVELS = {"ising": 0.0, "dicode": 1.0, "nonlinear": 3.0}
# Neural polar decoders (zivaharoni/neural-polar-decoders) at (1024,410), by list size.
PUBLISHED = {1: 0.648, 256: 0.19}
_BITS_AT_ONCE, _ROUNDS = 2**21, 7
_folder = tempfile.TemporaryDirectory()


class Trained(NamedTuple):
    path: Path
    data: dict[str, Any]  # what to design from
    seconds: float


def _through(codec: str, bits: Any) -> Tensor:
    audio = AMPLITUDE * (1 - 2 * np.asarray(bits, np.int16))
    return torch.from_numpy(through_codec(audio.ravel(), codec).reshape(audio.shape)).float()


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


@cache
def trained(channel: str) -> Trained:
    data: dict[str, Any]
    training: dict[str, Any]
    if channel in CODECS:
        bits = random_source(SEED, Stream.TRANSMIT).integers(2, size=8000 * 128, dtype=np.int8)
        data = training = {"received": _through(channel, bits).numpy(), "sent": bits}
    else:
        data = training = {"channel": channel}
        if as_channel(channel).has_noise:
            level = level_columns(LEVELS[channel], "esno", 0.5)["ebno_db"]
            training = data | {"ebno_db": level, "val_ebno_db": level}
    trainer = {"default_root_dir": _folder.name, "enable_progress_bar": False}
    path, seconds = _timed(lambda: fit("configs/receiver.yaml", data=training, trainer=trainer))
    return Trained(path, data, seconds)


def designed(channel: str, **options: Any) -> tuple[Design, float]:
    """With its picture, which is part of the time that a user waits."""
    path, data, _ = trained(channel)
    output = Path(_folder.name, "code.yaml")
    return _timed(lambda: design(path, data=data, output=output, **options))


def sent(channel: str, code: PolarCode, frames: int) -> Iterator[tuple[Tensor, Tensor]]:
    """New frames, and their messages."""
    size = _BITS_AT_ONCE // code.n
    for first in range(0, frames, size):
        rng, count = random_source(SEED, Stream.TEST, first), min(size, frames - first)
        if channel in CODECS:
            messages = torch.from_numpy(rng.integers(2, size=(count, code.k), dtype=np.int8))
            yield _through(channel, code.encode(messages)), messages
        else:
            level = level_columns(LEVELS[channel], "esno", code.rate)["ebno_db"]
            yield Link(code, as_channel(channel)).draw(count, level, rng)[:2]


def receiver(channel: str, code: PolarCode, size: int = 8, detector: str = "net") -> Receiver:
    detectors = learned_detectors(read_checkpoint(trained(channel).path))
    return Receiver(detectors[detector], SCLDecoder(code, size))


def in_stream(y: Tensor, decoder: Receiver) -> Tensor:
    return with_margins(y.view(len(y), decoder.code.n, -1), decoder.margin).flatten(1)


def errors(channel: str, code: PolarCode, frames: int, size: int = 8, detector: str = "net") -> int:
    decoder, pieces = receiver(channel, code, size, detector), sent(channel, code, frames)
    found = ((decoder.verdicts(in_stream(y, decoder)).bits, each) for y, each in pieces)
    return sum(int((bits != each).any(dim=1).sum()) for bits, each in found)


def codecs() -> Iterator[Row]:
    cases = [("gsm", 128, 64), ("gsm", 1024, 640), ("opus", 128, 48), ("opus", 1024, 400)]
    for codec, n, k in cases:
        frames = 20_000 if n == 128 else 5000
        row: Row = {"codec": codec, "code": f"({n},{k})", "frames": frames}
        row["net, 5G order"] = errors(codec, PolarCode.construct(n, k, "5g"), frames)
        for detector in ("equaliser", "linear", "net"):
            found, seconds = designed(codec, n=n, k=k, detector=detector)
            row[detector] = errors(codec, found.code, frames, detector=detector)
        row["net, CRC-11"] = errors(codec, designed(codec, n=n, k=k, crc="crc11")[0].code, frames)
        rates = {f"{each['decoder']} rate": each["information_rate"] for each in found.rates}
        rates["net, bit by bit"] = found.rates[-1]["gmi"]
        yield row | {"stages": found.code.stages, "design s": seconds} | rates


def ising() -> Iterator[Row]:
    for size, frames in ((1, 4000), (8, 4000), (32, 4000), (256, 1000)):
        found, seconds = designed("ising", n=1024, k=410, list_size=size)
        row: Row = {
            "list": size,
            "frames": frames,
            "net": errors("ising", found.code, frames, size),
        }
        row["linear"] = errors("ising", found.code, frames, size, "linear") if size < 256 else None
        row |= {"published BLER": PUBLISHED.get(size), "rate": found.information_rate}
        yield row | {"fit s": trained("ising").seconds, "design s": seconds}


def predictions() -> Iterator[Row]:
    cases: list[tuple[str, dict[str, Any], int]] = [
        *((name, {"n": 128, "k": k}, 20_000) for name, k in (("gsm", 80), ("opus", 56))),
        *((name, {"n": 256, "bler": 1e-2}, 20_000) for name in LEVELS),
        *((name, {"n": 256, "bler": 1e-4}, 200_000) for name in ("gsm", "opus", *LEVELS)),
        ("gsm", {"n": 1024, "bler": 1e-4, "crc": "crc16"}, 60_000),
    ]
    for channel, options, frames in cases:
        found, seconds = designed(channel, **options)
        row = {"channel": channel, "target": options.get("bler"), "code": str(found.code)}
        row |= {"predicted": found.predicted_bler, "by": "count" if found.is_counted else "bound"}
        wrong = errors(channel, found.code, frames)
        yield row | {"errors": wrong, "frames": frames, "BLER": wrong / frames, "design s": seconds}


def speed() -> Iterator[Row]:
    """On the GSM codec, each code at a BLER near 0.01. They take turns, so that drift cancels."""
    codes = {"5G order": PolarCode.construct(1024, 470, "5g")}
    codes["5G order, k = 640"] = PolarCode.construct(1024, 640, "5g")
    codes["5G order, CRC-11"] = PolarCode.construct(1024, 490, "5g", crc="crc11")
    for stages, k in ((4, 635), (8, 655)):
        codes[f"{stages} stages"] = designed("gsm", n=1024, k=k, stages=stages)[0].code
        aided = designed("gsm", n=1024, k=k + 10, stages=stages, crc="crc11")[0]
        codes[f"{stages} stages, CRC-11"] = aided.code

    def search(decoder: Receiver, pieces: list[Any]) -> None:
        for _, trellis in pieces:
            decoder.search(trellis, torch.zeros(trellis.weights.shape[:2], dtype=torch.int8))

    work = {}
    for name, code in codes.items():
        [(y, _)], decoder = sent("gsm", code, 512), receiver("gsm", code)
        y = in_stream(y, decoder)
        pieces = list(decoder.detector.trellises(y, None, decoder.code.n))
        work[name] = partial(decoder.verdicts, y), partial(search, decoder, pieces)
    rounds = [{n: [_timed(w)[1] for w in both] for n, both in work.items()} for _ in range(_ROUNDS)]
    for name, code in codes.items():
        row: Row = {"code": name, "k": code.k, "errors in 2,000": errors("gsm", code, 2000)}
        for index, part in enumerate(("receiver", "search alone")):
            row[f"{part} us"] = statistics.median(each[name][index] for each in rounds) / 512e-6
            ratios = (each[name][index] / each["5G order"][index] for each in rounds)
            row[f"{part} ratio"] = statistics.median(ratios)
        yield row


def main() -> None:
    parts = {part.__name__: part for part in (codecs, ising, predictions, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--output", default="runs/stages.json")
    options = parser.parse_args()
    results: dict[str, Any] = {"threads": torch.get_num_threads(), "torch": torch.__version__}
    for part in options.parts:
        rows = results[part] = []
        for row in parts[part]():
            rows.append(row)
            write_json(options.output, results)
        cells = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in r.values()] for r in rows]
        console().print(table(list(rows[0]), cells), "")


if __name__ == "__main__":
    main()
