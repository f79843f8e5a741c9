"""The band over a study's seeds, on the logarithmic axis of an error rate."""

import copy
import json

from matplotlib.collections import PolyCollection
from support.commands import ROOT

from onn_polar.report.study.layout import Layout
from onn_polar.report.study.rates import rate_sheets


def test_a_band_stops_before_a_level_at_which_a_seed_has_no_errors():
    study = json.loads((ROOT / "tests/released/76eed52/results/study.json").read_text())
    [run] = study["runs"]
    second = copy.deepcopy(run) | {"seed": 1}
    last = max(row["ebno_db"] for row in run["curves"] if row["bler"])
    for row in second["curves"]:
        row["bler"] *= 0.5 if row["ebno_db"] < last else 0
    study["runs"].append(second)
    *_, sheet = rate_sheets(Layout(study))
    [band] = [c for c in sheet.figure.axes[0].collections if isinstance(c, PolyCollection)]
    levels, rates = band.get_paths()[0].vertices.T
    assert levels.max() < last
    assert rates.min() > 0
