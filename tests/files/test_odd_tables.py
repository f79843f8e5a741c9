"""Tables with clock times, settings and ids beside their values."""

from pathlib import Path

import numpy as np
import pytest

from onn_polar import InputError, read_frames

Y = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32)


@pytest.mark.parametrize("date", ["", "2026-01-31 ", "2026-01-31T"])
@pytest.mark.parametrize("start", ["10:00:59.700", "23:59:59.500"])
def test_a_gap_in_clock_times_is_refused(date, start):
    times = np.datetime64(f"2026-01-31T{start}") + np.arange(Y.size) * np.timedelta64(1, "ms")
    rows = [f"{date}{str(time)[11:]},{value}" for time, value in zip(times, Y.ravel(), strict=True)]
    Path("y.csv").write_text("\n".join(["time,volts", *rows]))
    assert np.array_equal(read_frames("y.csv", 16), Y)
    Path("y.csv").write_text("\n".join(["time,volts", *rows[:405], *rows[421:]]))
    with pytest.raises(InputError, match="line 407: column 1 has a gap"):
        read_frames("y.csv", 16)


def test_settings_above_rows_with_an_empty_label():
    rows = [f",{value}," for value in Y.ravel()]
    Path("y.csv").write_text("\n".join(['"Model","A"', '"BlockSize",640,', '"Step",1e-6,', *rows]))
    assert np.array_equal(read_frames("y.csv", 16), Y)


@pytest.mark.parametrize("count", [5, 90, 1000])
def test_hex_beside_an_id(count):
    values = np.random.default_rng(0).integers(256, size=(count, 1), dtype=np.uint8)
    Path("m.hex").write_text("".join(f"{i},{value:02x}\n" for i, [value] in enumerate(values)))
    assert np.array_equal(read_frames("m.hex", 8, input_type="bits"), np.unpackbits(values, axis=1))


def test_an_array_that_ends_within_a_frame():
    np.save("y.npy", Y.ravel()[:-3])
    with pytest.raises(InputError, match="39 whole frames are followed by 13 more"):
        read_frames("y.npy", 16)
