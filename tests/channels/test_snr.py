"""Eb/N0 points and ranges, as they are typed."""

import numpy as np
import pytest

from onn_polar import InputError
from onn_polar.channels.snr import parse_interval, parse_points


def test_ranges_include_their_end():
    assert parse_points("x", "0:0.3:0.1") == [0, 0.1, 0.2, 0.3]
    assert parse_points("x", "2:-1:-1.5") == [2, 0.5, -1]
    assert parse_points("x", np.arange(3)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("parse", "given", "cause"),
    [
        (parse_points, "0:0.5:10", "did you mean 0:10:0.5"),
        (parse_points, "5:0", "no range"),
        (parse_points, "0:10:1e-9", "more than"),
        (parse_interval, [5, 1], "low:high"),
    ],
)
def test_a_wrong_range_names_its_cause(parse, given, cause):
    with pytest.raises(InputError, match=cause):
        parse("x", given)
