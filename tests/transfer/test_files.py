"""A file from `send` to `receive`, whole or with its losses named."""

import hashlib
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.commands import command
from support.links import BRIEF, a_file, captured, over_audio, over_radio
from support.signals import signal_on_call

from onn_polar import DamagedFile, PolarCode, read_code, read_results, receive, send
from onn_polar.transfer import layout as layouts
from onn_polar.transfer.layout import Layout

CODE = PolarCode.construct(256, 140, "5g", crc="crc11")
OPTIONS = "--n 256 --k 140 --construction 5g --crc crc11"
LAYOUT = Layout(CODE)


def on_audio(size, **link):
    data = a_file(size)
    send("file.bin", "tx.wav", code=CODE, sample_rate=8000)
    over_audio("tx.wav", "rx.wav", **link)
    return data


def edit(change):
    soundfile.write("rx.wav", change(soundfile.read("rx.wav")[0]), 48_000)


@pytest.mark.parametrize("size", [0, 1, LAYOUT.bytes, 2500])
def test_a_file_arrives_with_another_clock_volume_and_sign(cli, audio_receiver, size):
    data = on_audio(size, ppm=60, gain=-0.33)
    found = cli(f"receive {OPTIONS} --input rx.wav --output out.bin --ckpt_path", audio_receiver)
    assert Path("out.bin").read_bytes() == data
    assert "opposite sign" in found.err
    assert not Path("out.partial.bin").exists()


@pytest.mark.parametrize(("turn", "ppm"), [(2e-4, 0), (-0.03, 200)])
def test_qam_arrives_on_another_carrier(radio_receiver, turn, ppm):
    data, code = a_file(7000), PolarCode.construct(1024, 700, "5g", crc="crc16").sent_as("16qam")
    assert send("file.bin", "tx.cf32", code=code, samples_per_symbol=2) > 2.4
    over_radio("tx.cf32", "rx.cf32", ppm, 0.1 - 0.3j, turn)
    receive("rx.cf32", "out.bin", ckpt_path=radio_receiver, code=code)
    assert Path("out.bin").read_bytes() == data


def test_a_receiver_of_a_simulated_channel_takes_a_capture_too(receiver):
    data, code = a_file(300), PolarCode.construct(128, 40, "5g")
    send("file.bin", "tx.npy", code=code)
    level = captured(np.load("tx.npy"), 1, 500, (0.3482, 0.8704, 0.3482), noise=0.05)
    np.save("rx.npy", level + 0.2 * level**2 - 0.1 * level**3)
    receive("rx.npy", "out.bin", ckpt_path=receiver, code=code)
    assert Path("out.bin").read_bytes() == data


@pytest.mark.parametrize("kind", ["silence", "lost samples", "a few lost samples"])
def test_a_dropout_loses_no_more_than_the_frames_up_to_the_next_preamble(cli, audio_receiver, kind):
    data, start = on_audio(3500, ppm=60), 24_000 + 6 * (LAYOUT.span + 512 + 20 * 256) + 700
    gap = range(start, start + (15 if "few" in kind else 5000))
    edit(
        lambda y: (
            np.where(np.isin(np.arange(len(y)), gap), 0, y)
            if kind == "silence"
            else np.delete(y, gap)
        )
    )
    found = cli(
        f"receive {OPTIONS} --input rx.wav --output out.bin --ckpt_path", audio_receiver, status=3
    )
    [(first, last)] = [
        map(int, pair)
        for pair in re.findall(r"(\d+)-(\d+)", found.err.split("lost:")[1].split(".")[0])
    ]
    assert first == LAYOUT.bytes + 20 * 15 - layouts.HEADER_BYTES
    assert last < (first + 4 * 15 if kind == "silence" else 2 * LAYOUT.bytes)
    assert (
        Path("out.partial.bin").read_bytes()
        == data[:first] + bytes(last + 1 - first) + data[last + 1 :]
    )
    assert not Path("out.bin").exists()


def test_a_stereo_capture(cli, audio_receiver):
    data, words = on_audio(100), f"receive {OPTIONS} --input rx.wav --output out.bin --ckpt_path"
    edit(lambda y: np.column_stack([y, y]))
    cli(words, audio_receiver)
    assert Path("out.bin").read_bytes() == data
    edit(lambda y: y * [1, 0])
    assert "--columns 1" in cli(words, audio_receiver, status=2).err


def test_an_interrupted_reception_keeps_what_came(cli, audio_receiver, monkeypatch):
    data = on_audio(2000)
    signal_on_call(monkeypatch, "onn_polar.transfer.assembly.Assembly.add", 2, signal.SIGINT)
    words = f"receive {OPTIONS} --input rx.wav --output out.bin --ckpt_path"
    assert f"{LAYOUT.bytes}-1999" in cli(words, audio_receiver, status=130).err
    assert Path("out.partial.bin").read_bytes() == data[: LAYOUT.bytes].ljust(2000, b"\0")


def test_a_repeated_transmission_fills_the_gaps(audio_receiver):
    data = on_audio(2000)
    edit(lambda y: np.concatenate([y[60_000:], y[:150_000]]))
    receive("rx.wav", "out.bin", ckpt_path=audio_receiver, code=CODE)
    assert Path("out.bin").read_bytes() == data


def test_each_failure_says_what_it_is(cli, audio_receiver, radio_receiver, checkpoint):
    on_audio(2500)
    Path("out.bin").write_text("earlier")

    def failure(source, options=OPTIONS, path=audio_receiver, status=3):
        return cli(
            f"receive {options} --input {source} --output out.bin --ckpt_path", path, status=status
        ).err

    Path("cut.wav").write_bytes(Path("rx.wav").read_bytes()[:350_000])
    assert "capture ends before" in failure("cut.wav")
    soundfile.write("noise.wav", np.random.default_rng(0).normal(0, 0.1, 200_000), 48_000)
    assert "no signal was found" in failure("noise.wav")
    assert "no frame decodes" in failure("rx.wav", "--n 256 --k 100")
    assert "trained on complex samples" in failure("rx.wav", path=radio_receiver, status=2)
    assert "not on PAM4" in failure("rx.wav", f"{OPTIONS} --modulation pam4", status=2)
    assert "holds a bank" in failure("rx.wav", path=checkpoint, status=2)
    assert Path("out.bin").read_text() == "earlier"


@pytest.mark.parametrize("is_hash_fooled", [False, True])
def test_a_wrong_frame_with_a_right_crc_is_not_passed_off(
    audio_receiver, monkeypatch, is_hash_fooled
):
    symbols = Layout.symbols

    def spoiled(self, messages, slots):
        wrong = (slots == 5)[:, None] & (torch.arange(CODE.k) == 7)
        return symbols(self, messages ^ wrong, slots)

    if is_hash_fooled:
        monkeypatch.setattr(layouts, "_hash", lambda *_: 0)
    with monkeypatch.context() as sending:
        sending.setattr(Layout, "symbols", spoiled)
        on_audio(500)
    with pytest.raises(DamagedFile) as damage:
        receive("rx.wav", "out.bin", ckpt_path=audio_receiver, code=CODE)
    assert damage.value.lost == [range(500) if is_hash_fooled else range(63, 78)]
    assert not Path("out.bin").exists()


def test_the_layout_stays_as_it_was_sent():
    """A recording of an earlier release's transmission must still be received."""
    symbols = np.concatenate([*LAYOUT.transmission(bytes(range(256)) * 5)])
    assert len(symbols) == 3 * 512 + (64 + 23) * 256
    assert hashlib.sha256(np.packbits(symbols < 0)).hexdigest()[:16] == "8cc090e010d0eff6"


def test_a_pipe_gives_the_file_before_it_is_closed(audio_receiver):
    data = on_audio(1500)
    edit(lambda y: np.pad(y, (0, 100_000)))
    words = f"receive {OPTIONS} --input - --format int16 --sample_rate 48000 --output -".split()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command(*words, "--ckpt_path", audio_receiver), **pipes) as process:
        with suppress(BrokenPipeError):  # once it has all that it needs
            process.stdin.write(soundfile.read("rx.wav", dtype="int16")[0].tobytes())
        assert (process.wait(120), process.stdout.read()) == (0, data)


@pytest.mark.parametrize(("name", "esno_db"), [("pam8", 25), ("qpsk", 9), ("64qam", 25)])
def test_each_modulation_from_a_simulated_fit_to_a_file(cli, short_fits, name, esno_db):
    ebno_db = PolarCode.construct(128, 64).sent_as(name).levels(esno_db, "esno")["ebno_db"]
    data = f"--data.modulation {name} --data.channel awgn(taps=[1,0.3]) --data.ebno_db {ebno_db}"
    cli(f"fit {data} --trainer.default_root_dir .", *BRIEF)
    trained = "--ckpt_path version_0/last.ckpt"
    cli(f"design {trained} --n 256 --k 150 --max_frames 20 --output code.yaml --plot --stages 2")
    assert read_code("code.yaml").modulation.name == name
    level = f"--data.test_ebno_db {ebno_db} --data.test_size 60"
    cli(f"test {trained} --model.code code.yaml {level} --output r.csv")
    rates = {row["decoder"]: row["gmi"] for row in read_results("r.csv")}
    best = rates.get("true-search8", 256 / 43)  # 64-QAM's trellis holds no echo
    assert 0.97 * best < rates["receiver"] < 1.01 * best
    content = a_file(600)
    cli("send --input file.bin --code code.yaml --output tx.npy")
    np.save("rx.npy", captured(np.load("tx.npy"), 3, 700, noise=10 ** (-esno_db / 20), gain=-2))
    cli(
        f"receive {trained} --input rx.npy --samples_per_symbol 3 --code code.yaml --output out.bin"
    )
    assert Path("out.bin").read_bytes() == content
