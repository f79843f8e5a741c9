"""What a study concludes from its seeds."""

import pytest

from onn_polar.report.study.summary import advice, verdicts


def test_advice_takes_the_worst_seed():
    ratios = [
        ("a", 8, 1.05),
        ("a", 8, 1.3),
        ("a", 16, 1.08),
        ("a", 32, 1.01),
        ("b", 8, 3.0),
        ("b", 16, 2.001),
    ]
    runs = [
        {"recipe": r, "width": w, "certificate": {"ml_ratio_upper": ratio}}
        for r, w, ratio in ratios
    ]
    settings = {"advice": {"ebno_db": 4, "tolerance": 0.1, "confidence": 0.95}}
    _, a, b = advice({"settings": settings, "runs": runs})
    assert a.startswith("a: 16,")
    assert b == "b: none; the nearest is 16, at most 2.01 times"


@pytest.mark.parametrize(
    ("narrow", "wide", "verdict"),
    [
        ([2000, 2200], [1500, 1900], "2,100 to 1,700 errors (-19%), and every seed is better"),
        ([1500, 1900], [2000, 2200], "every seed is worse"),
        ([2000, 3000], [1500, 2100], "within the spread"),
        ([100, 101], [90, 91], "within the counting error"),
        ([0, 0], [0, 0], "within the counting error"),
        ([2000, 2200], [1000], "one seed"),
    ],
)
def test_a_difference_must_exceed_the_spread_and_the_counting_error(narrow, wide, verdict):
    runs = [
        {"recipe": "a", "width": width, "certificate": {"block_errors": errors}}
        for width, seeds in ((16, wide), (8, narrow))
        for errors in seeds
    ]
    _, line = verdicts({"settings": {"advice": {"ebno_db": 4, "frames": 10**5}}, "runs": runs})
    assert line.startswith("a, width 8 to 16: ")
    assert verdict in line


def test_recipes_are_compared_with_the_first_at_the_widths_that_they_share():
    counts = [("a", 8, 900), ("a", 8, 1100), ("b", 8, 500), ("b", 8, 700), ("c", 16, 10)]
    runs = [{"recipe": r, "width": w, "certificate": {"block_errors": e}} for r, w, e in counts]
    _, line = verdicts({"settings": {"advice": {"ebno_db": 4, "frames": 10**5}}, "runs": runs})
    assert line == "width 8, a to b: 1,000 to 600 errors (-40%), and every seed is better"
