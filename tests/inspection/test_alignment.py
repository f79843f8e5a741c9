"""Noticing recordings whose bits do not line up with their samples."""

import logging
import re

import numpy as np
import pytest
import torch
from support.recordings import CODE, coded, read, through

from onn_polar import InputError, PolarCode
from onn_polar.inspection.recordings import novel_frames
from onn_polar.link.frames import TrainingRecord


@pytest.mark.parametrize("delay", [3, 37, 64, 1000, -5, -70])
def test_a_delay_is_used_and_said_unless_another_is_given(delay, caplog):
    y, messages = coded()
    late = np.roll(y.ravel(), delay).reshape(y.shape)
    with pytest.raises(InputError, match=f"give `data.delay={delay}`"):
        read(received=late, messages=messages, delay=delay + 20)
    with caplog.at_level(logging.INFO):
        found = read(received=late, messages=messages).take([0])
    assert f"`data.delay={delay}` is used" in caplog.text
    first = max(0, -(delay // 64))
    assert np.array_equal(found.y[0], y[first])
    assert np.array_equal(found.messages[0], messages[first])


@pytest.mark.parametrize("taps", [(1,), (1, 0.5), (0.4, 0.8, 0.4), (0.7, -0.7)])
@pytest.mark.parametrize(("place", "by"), [(100, -1), (312, 1), (500, -5)])
def test_a_slip_is_found_and_placed(taps, place, by):
    y, messages = coded(600, taps=taps, deviation=0.7)
    y[place:] = np.roll(y[place:].ravel(), by).reshape(-1, 64)
    with pytest.raises(InputError, match="between frames") as refusal:
        read(received=y, messages=messages)
    first, last = map(int, re.findall(r"\d+", str(refusal.value))[:2])
    assert first <= place <= last < first + 64


@pytest.mark.parametrize("phase", [1, 0.6 + 0.8j])
@pytest.mark.parametrize("per_bit", [1, 3])
def test_a_second_recording_is_held_to_the_firsts_timing(caplog, per_bit, phase):
    def capture(seed, late, turn=1, **settings):
        messages = coded(seed=seed)[1]
        y = through(CODE.encode(messages).repeat(per_bit, axis=1), seed=seed).ravel()
        return {"received": np.roll(y * phase * turn, late), "messages": messages, **settings}

    trained = read(**capture(1, 2 * per_bit)).signature
    caplog.clear()
    read(trained=trained, **capture(2, 2 * per_bit))
    for shift in (-per_bit, per_bit, 10 * per_bit + 1, -200):
        delay, offset = divmod(shift, per_bit)
        advice = f"`data.delay={delay}`" + f" and `data.offset={offset}`" * bool(offset)
        moved = capture(2, 2 * per_bit + shift, skip_frames=5)
        with pytest.raises(InputError, match=advice):
            read(trained=trained, **moved, delay=0)
        wanted = read(trained=trained, **capture(2, 2 * per_bit)).take([5])
        for given in ({}, {"delay": delay, "offset": offset}):
            assert torch.equal(read(trained=trained, **moved, **given).take([0]).y, wanted.y)
    inverted = read(trained=trained, **capture(2, 2 * per_bit + 9, -1))
    assert torch.equal(inverted.take([5]).y, wanted.y)
    assert "in training" not in caplog.text


@pytest.mark.parametrize("per_symbol", [1, 2, 4])
def test_pam4_is_named(per_symbol):
    bits = np.random.default_rng(0).integers(2, size=(8192, 2))
    symbols = np.array([3, 1, -3, -1])[bits @ [2, 1]].repeat(per_symbol)
    y = symbols + np.random.default_rng(1).normal(0, 0.3, symbols.size)
    with pytest.raises(InputError, match="as in PAM4"):
        read(received=y, sent=bits.ravel())


def test_a_small_delay_gets_a_warning(caplog):
    y, messages = coded(taps=(0, 1))
    read(received=y, messages=messages)
    assert "`data.delay=1`" in caplog.text


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (PolarCode.construct(64, 32, "5g", bit_reversed=True), "other bit order"),
        (
            PolarCode(
                64, [22, *CODE.info_set[1:]] if 22 not in CODE.info_set else [0, *CODE.info_set[1:]]
            ),
            "do not line up",
        ),
        (PolarCode(64, range(32, 64)), "do not line up"),
    ],
)
def test_another_code_is_noticed(other, cause):
    y, messages = coded(1000, other)
    with pytest.raises(InputError, match=cause):
        read(received=y, messages=messages)


def test_other_mix_ups_are_named():
    y, messages = coded(3000)
    slipped = np.delete(np.append(y, np.zeros(20)), range(150_000, 150_020))
    cases = {
        "swapped": {"received": messages, "messages": y},
        "uncorrelated at every delay": {"received": y, "messages": coded(3000, seed=2)[1]},
        "samples slip by -20": {"received": slipped, "messages": messages},
        "never change": {"received": y, "messages": 0 * messages},
        "only 0 and 1": {"received": y, "sent": y},
        "one of `data.messages`": {"received": y},
        "give `data.received`": {"messages": messages},
        "leaves 3,000 frames": {"received": y, "messages": messages, "frames": 3001},
        "is NaN": {"received": np.where(y > 3, np.nan, y), "messages": messages},
    }
    for cause, files in cases.items():
        with pytest.raises(InputError, match=cause):
            read(**files)


@pytest.mark.parametrize(
    "taps", [(1,), (-1,), (0.7, -0.7), (0.5, 0.5, -0.5, -0.5), (0.4, 0.8, 0.4)]
)
def test_good_recordings_pass_in_silence(taps, caplog):
    sizes = [(16, 8, 50), (16, 3, 5000), (128, 64, 20), (128, 20, 3000), (1024, 512, 10)]
    for seed, ((n, k, frames), order) in enumerate((s, o) for s in sizes for o in (False, True)):
        code = PolarCode.construct(n, k, bit_reversed=order)
        y, messages = coded(frames, code, seed, taps=taps, deviation=0.9)
        assert len(read(code, received=1e-9 * y + 3e-9, messages=messages)) == frames
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("n", [8, 64, 256])
def test_training_frames_are_left_out_at_any_block_length_and_gain(n):
    bits = np.random.default_rng(0).integers(2, size=60_000)
    y, code = (30 * through(bits)).round(), PolarCode.construct(n, 4)
    marks = read(received=y, sent=bits).fingerprints(range(100, 400))  # bits 6,400 to 25,600
    trained = TrainingRecord(fingerprints=tuple(marks))

    def novel(start, stop):
        recording = read(code, received=0.3 * y[start:stop] + 7, sent=bits[start:stop])
        rows = novel_frames(recording, range(len(recording)), trained)
        return start + rows.start * n, start + rows.stop * n

    assert novel(0, 51_200) == novel(25_600, 51_200) == (25_600, 51_200)
    assert novel(25_003, 51_115)[0] in range(25_600, 25_600 + n)
    assert novel(0, 27_008)[1] in range(6000, 6401)
    with pytest.raises(InputError, match="trained on, and no others"):
        novel(10_240, 20_480)
    # Rounding or noise may leave just one mark to be found.
    trained = TrainingRecord(fingerprints=(marks[100],))
    assert novel(0, 51_200) == (25_600, 51_200)


def test_a_short_loop_is_not_taken_for_the_wrong_file():
    loop = np.tile(coded(5)[1], (60, 1))
    assert len(read(received=through(CODE.encode(loop)), messages=loop)) == 300
