"""Cutting a recording into frames, and knowing its patterns."""

import numpy as np
import pytest
from scipy.signal import max_len_seq
from support.recordings import CODE, coded, read, through

from onn_polar.link.patterns import linear_complexity


@pytest.mark.parametrize("shape", [(20_011,), (200, 100)])
def test_any_bits_are_cut_into_frames_of_any_code(shape):
    bits = np.random.default_rng(0).integers(2, size=shape)
    recording = read(received=through(bits), sent=bits)
    found = recording.take([311])
    assert (len(recording), recording.is_coded) == (312, False)
    assert np.array_equal(
        (CODE.encode(found.messages) ^ found.scrambler)[0], bits.ravel()[311 * 64 : 312 * 64]
    )


def test_a_capture_may_run_far_past_the_bits():
    y, messages = coded(600)
    idle = np.random.default_rng(0).normal(0, 0.5, 30_000)
    assert read(received=np.append(y, idle), messages=messages).values == 1
    assert len(read(received=y, messages=messages[:200])) == 200
    assert read(received=np.append(idle, y), messages=messages).placement.delay == 30_000
    assert len(read(received=np.append(idle, y), messages=messages, delay=30_000)) == 600


@pytest.mark.parametrize("register", [7, 15, 31])
def test_the_length_of_a_shift_register(register):
    assert linear_complexity(max_len_seq(register, length=200)[0].tolist()) == register
