"""The built wheel works from an empty folder, away from this clone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import ROOT, last_ckpt


@pytest.mark.slow
def test_the_wheel_trains_and_predicts_from_an_empty_folder(tmp_path):
    def run(*args):
        done = subprocess.run(
            list(map(str, args)), cwd=work, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    work, site = tmp_path / "empty", tmp_path / "site"
    work.mkdir()
    environment = os.environ | {"PYTHONPATH": str(site)}
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    # Compiling the kernels anew would take most of the time. Numba checks that these still fit.
    for cached in ROOT.glob("onn_polar/**/__pycache__/*.nb[ic]"):
        shutil.copy(cached, site / cached.relative_to(ROOT))
    found = run(
        sys.executable,
        "-c",
        "import onn_polar.files.config as c; print(c.find_config('configs/smoke.yaml'))",
    )
    assert Path(found.stdout.strip()).is_relative_to(site)

    program = site / "bin" / "onn-polar"
    # Only a fresh process shows all that the libraries print as they are imported and first used.
    shown = run(program, "fit", "--config", "configs/smoke.yaml").stderr
    own = ("Training 8 nets", "Watch it with", "No predicted MSE", "step ")
    assert [line for line in shown.splitlines() if not line.startswith(own)] == []
    (work / "y.csv").write_text(",".join(["-0.9"] * 16))
    bits = run(program, "predict", "--ckpt_path", last_ckpt(), "--input", "y.csv")
    assert bits.stdout == "0,0,0,0,0,0,0,1\n"
