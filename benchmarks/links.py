"""Real links: a file by the five commands, the speed of `receive`, and two measured captures.

    python benchmarks/links.py [--parts gsm sox gsm_and_sox radio speed]
                               [--pon FILE] [--arof FILE]

Two parts need SoX, and `speed` needs the files of `gsm`. A part whose checkpoint is in `--folder`
already is not trained again. Run it with nothing else running.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import lfilter

from onn_polar import read_code, read_results
from onn_polar.files.samples.codecs import record_through_codec

FILE_BYTES = 20_000
SYMBOL_RATE = 8000
ESNO_DB = 20.0
# Run from a small process, since a child of this one would be charged with its memory too.
_MEASURED = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(words: str, *args: object, statuses: tuple[int, ...] = (0,)) -> str:
    command = [sys.executable, "-m", "onn_polar", *words.split(), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in statuses:
        sys.exit(done.stderr)
    return done.stderr


def through_gsm(source: str, target: str, is_second: bool) -> None:
    changes = (3.1, 70, -0.3) if is_second else (2.0, -30, 0.9)
    record_through_codec(source, target, "gsm", *changes)


def through_sox(source: str, target: str, is_second: bool, with_codec: bool = False) -> None:
    """Overdrive and a band-pass filter. Behind the codec they are milder."""
    gain, speed, silence = (-0.3, 0.99993, 3.1) if is_second else (0.9, 1.00003, 2.0)
    link = (
        "overdrive 6 sinc -t 200 200-3600" if with_codec else "sinc 300-3400 overdrive 20 vol 0.5"
    )
    card = f"vol {gain} rate -v 480k speed {speed} rate -v 48k pad {silence} 1"
    if with_codec:
        subprocess.run(["sox", "-R", source, source := "coded.gsm"], check=True)
    effects = [*link.split(), *card.split()]
    subprocess.run(["sox", "-R", source, "-b", "16", target, *effects], check=True)


def through_radio(source: str, target: str, is_second: bool) -> None:
    """Rapp's amplifier at 3 dB of back-off, an echo, a carrier offset and noise."""
    x, rng = np.fromfile(source, np.complex64), np.random.default_rng(int(is_second))
    y = lfilter([1, 0, 0, 0.3 * np.exp(1j)], 1, x / (1 + (np.abs(x) ** 2 / 2) ** 2) ** 0.25)
    variance = 2 * np.mean(np.abs(y) ** 2) / 10 ** (ESNO_DB / 10)  # at two samples a symbol
    y = np.pad(y, (31_234 if is_second else 20_000, 5000))
    y = y + rng.normal(0, (variance / 2) ** 0.5, (len(y), 2)) @ [1, 1j]
    gain = 0.33 * np.exp(2.5j) if is_second else np.exp(0.4j)
    (gain * y * np.exp(2e-4j * np.arange(len(y)))).astype(np.complex64).tofile(target)


class Link(NamedTuple):
    through: Callable[[str, str, bool], None]
    suffix: str
    probe: str
    waveform: str
    faster: tuple[int, ...]  # values of k that are tried beside the one that `--bler` chooses


_AUDIO = ".wav", "--symbols 1000000 --modulation bpsk", f"--sample_rate {SYMBOL_RATE}"
LINKS = {
    "gsm": Link(through_gsm, *_AUDIO, (630,)),
    "sox": Link(through_sox, *_AUDIO, ()),
    "gsm_and_sox": Link(partial(through_sox, with_codec=True), *_AUDIO, ()),
    "radio": Link(
        through_radio, ".cf32", "--symbols 250000 --modulation 16qam", "--samples_per_symbol 2", ()
    ),
}
CHECKPOINT = "--ckpt_path version_0/last.ckpt"


def train(data: str) -> None:
    if not Path("version_0/last.ckpt").exists():
        run(f"fit --config configs/receiver.yaml --trainer.default_root_dir . {data}")


def a_file(size: int) -> bytes:
    """A third of it is zeros."""
    data = bytearray(np.random.default_rng(size).bytes(size))
    data[size // 3 : 2 * (size // 3)] = bytes(size // 3)
    Path("file.bin").write_bytes(data)
    return bytes(data)


def transmit(link: Link, size: int, code: str) -> float:
    """Leaves the capture in rx, and returns the file's bits a symbol."""
    a_file(size)
    said = run(f"send --input file.bin --code {code} {link.waveform} --output tx{link.suffix}")
    link.through(f"tx{link.suffix}", f"rx{link.suffix}", True)
    [symbols] = re.findall(r"in ([\d,]+) symbols", said)
    return 8 * size / int(symbols.replace(",", ""))


def send_files(name: str) -> None:
    link = LINKS[name]
    probe, heard = (f"{part}{link.suffix}" for part in ("probe", "heard"))
    run(f"probe {link.probe} {link.waveform} --output {probe}")
    link.through(probe, heard, False)
    train(data := f"--data.received {heard} --data.sent {probe}")
    run(f"validate {CHECKPOINT} --output held_out.csv")
    for row in read_results("held_out.csv"):
        if row["gmi"] is not None:
            print(f"{name}: {row['decoder']} has an information rate of {row['information_rate']}")
    for size in ("--bler 1e-3", *(f"--k {k}" for k in link.faster)):
        run(f"design {CHECKPOINT} {data} --n 1024 --crc crc16 {size} --output code.yaml")
        Path("out.bin").unlink(missing_ok=True)
        rate = transmit(link, FILE_BYTES, "code.yaml")
        said = run(
            f"receive --input rx{link.suffix} {CHECKPOINT} --code code.yaml --output out.bin",
            statuses=(0, 3),
        )
        is_whole = Path("out.bin").exists() and Path("out.bin").read_bytes() == a_file(FILE_BYTES)
        speed = f", {rate * SYMBOL_RATE:,.0f} bit/s" if link.suffix == ".wav" else ""
        outcome = "byte for byte" if is_whole else said.splitlines()[-1]
        print(
            f"{name}, {size}: {read_code('code.yaml')}, {rate:.3f} bits a symbol{speed}: {outcome}"
        )


def time_receive() -> None:
    """The whole command on one thread, start-up included."""
    words = f"-m onn_polar receive --input rx.wav {CHECKPOINT} --code code.yaml --output out.bin"
    for size in (FILE_BYTES, 10 * FILE_BYTES):
        transmit(LINKS["gsm"], size, "code.yaml")
        command = [sys.executable, "-c", _MEASURED, sys.executable, *words.split()]
        start, one_thread = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, capture_output=True, text=True, check=True, env=one_thread)
        seconds, audio = time.perf_counter() - start, soundfile.info("rx.wav").duration
        status, kilobytes = map(int, done.stdout.split()[-2:])
        print(
            f"speed: {size:,} bytes, {audio:.0f} s of audio in {seconds:.1f} s "
            f"({audio / seconds:.1f} times real time), {kilobytes / 1024:.0f} MB, status {status}"
        )


def score_capture(name: str, data: str, trained_frames: int) -> None:
    """The second part is used here alone."""
    train(f"{data} --data.frames {trained_frames}")
    run(f"test {CHECKPOINT} {data} --data.skip_frames {trained_frames} --output test.csv")
    for row in read_results("test.csv"):
        if row["gmi"] is not None:
            errors = f"{row['raw_bit_errors']:,} bit errors in {row['raw_bits']:,}"
            print(f"{name}: {row['decoder']} has {errors}, and a GMI of {row['gmi']:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=[*LINKS, "speed"], default=[*LINKS, "speed"])
    parser.add_argument("--pon", type=Path, help="the PAM4 capture, with txSymbols and rxSamples")
    parser.add_argument("--arof", type=Path, help="the 16-QAM capture, with dataToSave")
    parser.add_argument("--folder", type=Path, default=Path("runs/links"))
    options = parser.parse_args()
    root, captures = (
        options.folder.resolve(),
        {n: p.resolve() for n in ("pon", "arof") if (p := vars(options)[n])},
    )
    for part in (*options.parts, *captures):
        (folder := root / part.replace("speed", "gsm")).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        if part in captures:
            Path("capture.mat").write_bytes(captures[part].read_bytes())
        data = "--data.received capture.mat --data.sent capture.mat"
        if part == "pon":  # frames of 64 symbols
            score_capture(part, f"{data} --data.key rxSamples --data.bits_key txSymbols", 256)
        elif part == "arof":  # frames of 32
            score_capture(part, f"{data} --data.columns 1 --data.bits_columns 2", 70_000 // 32)
        elif part == "speed":
            time_receive()
        else:
            send_files(part)


if __name__ == "__main__":
    main()
