"""The advice on a study's page."""

from onn_polar.report.study_page import advice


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
