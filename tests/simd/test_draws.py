"""The fast random numbers."""

import numpy as np
import pytest

from onn_polar.simd.draws import draw_rows

pytestmark = pytest.mark.usefixtures("two_threads")


def test_draws_are_numpys_own():
    """Ten million normal numbers visit the ziggurat's tail 2,600 times."""
    rows, ours, theirs = [3, 10_001], *([np.random.default_rng(s) for s in (0, 1)] for _ in "ab")
    for count, drawn, source in zip(rows, draw_rows(ours, rows, 63, 999), theirs, strict=True):
        assert np.array_equal(drawn.bits, source.integers(2, size=(count, 63), dtype=np.int8))
        assert np.array_equal(drawn.normal, source.standard_normal((count, 999), dtype=np.float32))
        assert np.array_equal(drawn.uniform, source.random(count, dtype=np.float32))
    assert [s.bit_generator.state for s in ours] == [s.bit_generator.state for s in theirs]
