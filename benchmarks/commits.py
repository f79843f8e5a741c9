"""Another commit's files, for the benchmarks that compare with it."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def checked_out(commit: str) -> Path:
    """A folder under runs/ that holds it."""
    name = subprocess.check_output(["git", "rev-parse", "--short", commit], cwd=ROOT, text=True)
    folder = ROOT / "runs" / f"commit-{name.strip()}"
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder
