"""`transmit` sends what it says."""

from pathlib import Path

import numpy as np
import pytest

from onn_polar import MLDecoder, read_frames


def test_transmit_sends_what_it_says(cli, code):
    cli("transmit --n 16 --k 8 --ebno_db -3 --frames 5000 --output y.csv --messages m.npy")
    y, messages = np.loadtxt("y.csv", delimiter=","), np.load("m.npy")
    assert (messages.shape, messages.dtype) == ((5000, 8), np.int8)
    assert np.var(y - 1 + 2 * code.encode(messages)) == pytest.approx(10**0.3, rel=0.02)
    errors = (MLDecoder(code)(y) != messages).any(axis=1).sum()
    out = cli("predict --decoder ml --n 16 --input y.csv --output b.npy --reference m.npy").out
    assert f"Block errors: {errors:,} of 5,000" in out


@pytest.mark.parametrize("suffix", ["npy", "csv", "mat"])
def test_transmit_writes_every_value_of_a_bit(cli, suffix):
    cli("transmit", "--n", 8, "--ebno_db", 60, "--channel", "rayleigh", "--output", f"y.{suffix}")
    y = read_frames(f"y.{suffix}", 8, values=2)
    assert y.shape == (1000, 8, 2)
    np.testing.assert_allclose(abs(y[..., 0]), y[..., 1], atol=0.01)


def test_bits_are_written_as_hex_and_as_packed_bytes(cli, monkeypatch):
    # Blocks of 7 frames of 11 bits end inside a byte.
    monkeypatch.setattr("onn_polar.workflows.predict._BLOCK_SAMPLES", 16 * 7)
    send = "transmit --n 16 --k 11 --ebno_db 30 --frames 31 --output y.npy --messages"
    for suffix in ("txt", "hex", "bin"):
        cli(send, f"sent.{suffix}")
        cli("predict --decoder ml --n 16 --k 11 --input y.npy --output", f"decoded.{suffix}")
    words = Path("sent.txt").read_text().replace(" ", "").split()
    lines = "".join(f"0x{int(word + '00000', 2):04X}\n" for word in words)
    packed = int("".join(words) + "000", 2).to_bytes(43, "big")
    for name in ("sent", "decoded"):
        assert (Path(f"{name}.hex").read_text(), Path(f"{name}.bin").read_bytes()) == (
            lines,
            packed,
        )
    assert ".npy" in cli("transmit --n 16 --ebno_db 1 --output y.bin", status=2).err
