"""A raw capture's delay, rate, clock, carrier and gain are found, used and said."""

import logging
import re

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from support.links import captured, random_symbols
from support.recordings import CODE, read

from onn_polar import InputError, probe, read_results
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.inspection.findings import inspected
from onn_polar.inspection.raw_captures import template_of
from onn_polar.link.frames import TrainingRecord
from onn_polar.modulation.pulses import REACH, shaped
from onn_polar.sync.samples import Arriving, at_times


def said(caplog, pattern):
    return float(re.search(pattern, caplog.text)[1].replace(",", ""))


def left_over(recording):
    """The share of the power in each quarter of the values that one short filter leaves."""
    y, bits = recording.stretch(0, len(recording))
    y, symbols = y.flatten(0, 1).numpy(), recording.code.modulation.symbols(bits).flatten().numpy()
    near = np.stack([np.roll(symbols, lag) for lag in range(-6, 7)], axis=1)
    near = near.view(np.float32)
    rest = y - near @ np.linalg.lstsq(near, y, rcond=None)[0]
    return [part.var() / y.var() for part in np.array_split(rest, 4)]


@pytest.mark.parametrize("band", [0.5, 0.09])
def test_interpolation_gives_a_sine_at_any_time(band):
    times = np.random.default_rng(0).uniform(1000, 3000, 500)
    tones = np.exp(2j * np.pi * np.outer(np.arange(4000), [0.9 * band, 1.15 * band]))
    found = at_times(Arriving([5 + tones[:, : 1 + (band < 0.5)].sum(axis=1)]), times, band)
    np.testing.assert_allclose(found, 5 + np.exp(2j * np.pi * 0.9 * band * times), atol=5e-3)


@pytest.mark.parametrize(
    ("name", "factor", "gain"),
    [("bpsk", 1.00005, 1), ("bpsk", 0.999, 30), ("pam4", 5.5125, -0.01), ("pam8", 2.71, 1)],
)
def test_the_rate_the_delay_and_the_sign(caplog, name, factor, gain):
    bits, symbols = random_symbols(name, 30_000)
    y = captured(symbols, factor, 12_345, (1,), noise=0.03, gain=gain) + 0.5 * gain
    with caplog.at_level(logging.INFO):
        recording = read(received=y, sent=symbols)
    assert recording.code.modulation.name == name
    assert said(caplog, r"([\d.]+) samples a symbol") == pytest.approx(factor, rel=3e-6)
    assert said(caplog, r"at sample ([\d,.]+)") == pytest.approx(12_345, abs=0.05 * factor + 0.05)
    assert said(caplog, r"gain of ([\d.e-]+)") == pytest.approx(abs(gain), rel=0.03)
    assert ("opposite sign" in caplog.text) == (gain < 0)
    assert max(left_over(recording)) < 0.03
    assert np.array_equal(recording.stretch(0, 1)[1][0], bits[:64])


@pytest.mark.parametrize("turn", [2e-4, -0.04])
def test_the_carrier_of_a_waveform(caplog, turn):
    probe("x.cf32", symbols=20_000, modulation="16qam", samples_per_symbol=2)
    y = captured(np.fromfile("x.cf32", np.complex64), 1.00002, 777, (1,), 0.03, 2j, turn) + 0.3
    with caplog.at_level(logging.INFO):
        recording = read(received=y, sent="x.cf32")
    assert said(caplog, r"offset of (\S+) radians") == pytest.approx(turn, rel=0.01)
    assert said(caplog, r"([\d.]+) ppm fast") == pytest.approx(20, abs=1)
    assert recording.values == 4
    assert max(left_over(recording)) < 0.005


def test_a_capture_of_the_middle_at_a_rate_that_nothing_gives_away():
    symbols = random_symbols("bpsk", 20_000)[1]
    recording = read(received=captured(symbols, 3.3)[9900:40_000], sent=symbols)
    assert 3000 <= recording.symbols.start <= 3200
    assert 11_900 <= recording.symbols.stop <= 12_122
    assert max(left_over(recording)) < 0.03


def test_a_weak_signal_at_an_unstated_rate_on_another_carrier():
    symbols = random_symbols("qpsk", 20_000)[1]
    y = captured(symbols.repeat(2), 1.37, 9000, (1,), noise=0.83, turn=0.01)  # 6 dB
    assert len(read(received=y, sent=symbols).symbols) == 20_000


def test_a_second_capture_is_brought_to_the_first():
    first, second = (random_symbols("qpsk", 12_000, seed)[1] for seed in (0, 1))
    taps = (0.7, 1, 0.3j)
    tidy = read(received=captured(first, taps=taps, noise=0.01)[:12_000], sent=first)
    assert not tidy.capture.template
    files = RecordingFiles(
        received=captured(second, 4.0004, 999, taps, 0.01, 5j, 1e-3), sent=second
    )
    trained = TrainingRecord(signature=tidy.signature, template=template_of(tidy))
    found = inspected(read_recording(CODE, files), trained).stretch(0, 300)[0].numpy()
    expected = captured(second, taps=taps, noise=0)[:9600].view(np.float32)
    assert np.std(found.ravel() - expected) < 0.06


def test_a_receiver_that_never_saw_a_capture_gets_one_at_its_own_timing(cli, receiver):
    bits, symbols = random_symbols("bpsk", 12_800)
    level = lfilter([0.3482, 0.8704, 0.3482], 1, symbols)
    np.save("y.npy", captured(level + 0.2 * level**2 - 0.1 * level**3, 3.0003, 999, (1,), 0.3, -4))
    np.save("bits.npy", bits)
    cli("test --data.received y.npy --data.sent bits.npy --output r.csv --ckpt_path", receiver)
    assert read_results("r.csv")[0]["bler"] < 0.1


def test_only_the_part_before_a_loss_of_samples_is_used(caplog):
    symbols = random_symbols("bpsk", 30_000)[1]
    y = np.delete(captured(symbols, 2.0003), range(40_000, 40_100))
    assert 19_500 < read(received=y, sent=symbols).symbols.stop <= 20_000
    assert "no longer follow" in caplog.text


def sent_as(form, symbols):
    padded = np.pad(symbols, 3 * REACH)
    return {
        "scaled": lambda: 250 * symbols + 3,
        "rectangles": lambda: np.pad(symbols.repeat(5), 33),
        "pulses": lambda: np.concatenate([*shaped([padded], 4)]),
    }[form]()


@pytest.mark.parametrize("form", ["scaled", "rectangles", "pulses"])
@pytest.mark.parametrize("name", ["bpsk", "pam8", "qpsk", "64qam"])
def test_what_was_sent_is_read_from_symbols_or_a_waveform(name, form):
    bits, symbols = random_symbols(name, 3000)
    recording = read_recording(CODE, RecordingFiles(received=symbols, sent=sent_as(form, symbols)))
    assert recording.code.modulation.name == name
    assert np.array_equal(recording.capture.bits.read(0, 10**6), bits)


@pytest.mark.parametrize(
    "suffix", ["wav", "npy", "csv", "mat", "cs16", "cu8", "sigmf", "sigmf-meta"]
)
def test_a_probe_reads_back_from_every_format(suffix):
    for name in ("x.npy", f"y.{suffix}"):
        probe(name, symbols=2000, modulation="16qam", samples_per_symbol=2, sample_rate=1000)
    plain, other = (
        read_recording(CODE, RecordingFiles(received=n, sent=n)) for n in ("x.npy", f"y.{suffix}")
    )
    assert (len(other.capture.bits), other.capture.sample_count) == (8000, 4000)
    assert np.array_equal(plain.capture.bits.read(0, 8000), other.capture.bits.read(0, 8000))
    assert other.capture.symbol_rate == (500 if suffix in ("wav", "sigmf", "sigmf-meta") else None)
    if suffix == "wav":
        assert soundfile.info("y.wav").channels == 2


def test_what_cannot_have_been_sent_is_refused():
    bits, symbols = random_symbols("pam4", 3000)
    damaged = np.where(np.arange(3000) == 2500, 0.9, symbols)
    for sent, cause in ((bits[::2] * 2 + bits[1::2], "Gray labels"), (damaged, "symbol 2,501")):
        with pytest.raises(InputError, match=cause):
            read(received=symbols, sent=sent)
