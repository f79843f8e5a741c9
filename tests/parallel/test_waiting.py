"""Idle threads spin only briefly, unless the user says otherwise."""

import os
import re
import subprocess
import sys

import pytest

from onn_polar.parallel.waiting import spin_briefly

NAMES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


@pytest.mark.parametrize("name", NAMES)
def test_a_users_setting_is_kept_and_a_policy_stands_alone(monkeypatch, name):
    monkeypatch.setattr("os.environ", {name: "own"})
    spin_briefly()
    assert os.environ[name] == "own"
    assert len(os.environ) == (1 if name == "OMP_WAIT_POLICY" else 2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
def test_torchs_openmp_takes_the_short_spin():
    environment = {name: value for name, value in os.environ.items() if name not in NAMES}
    done = subprocess.run(
        [sys.executable, "-c", "from onn_polar import PolarCode"],
        env=environment | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    counts = re.findall(r"GOMP_SPINCOUNT = '(\d+)'", done.stderr)
    assert counts, done.stderr
    assert max(map(int, counts)) <= 10_000  # its own default is 300,000
