"""The examples in the docs run as they stand, and the links lead somewhere."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import torch
from conftest import frames

from onn_polar import InputError, load_decoder, simulate, theory

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("c*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_python(source):
    scope = {}
    exec(source, scope)
    return scope


def test_your_own_decoder():
    [example] = blocks("simulate.md", "python")
    rows = run_python(example)["rows"]
    assert [row["decoder"] for row in rows] == ["sc", "hard decisions"] * 3
    assert all(
        soft["bler"] < hard["bler"] for soft, hard in zip(rows[::2], rows[1::2], strict=True)
    )


def test_training_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = blocks("training.md", "python")
    scope = run_python(example)
    assert torch.equal(load_decoder("mine.ckpt").bank.weight, scope["model"].bank.weight)


def test_your_own_features(cli, monkeypatch):
    module, usage = blocks("extending.md", "python")
    Path("my_features.py").write_text(module)
    monkeypatch.syspath_prepend(Path.cwd())
    [commands] = blocks("extending.md", "sh")
    for line in commands.replace("\\\n", "").splitlines():
        cli(*shlex.split(line)[3:])
    [point] = json.loads(Path("certificate.json").read_text())["points"]
    assert point["ml_bler"] < point["bler_upper"] < 2 * point["ml_bler"]
    decoder = run_python(usage)["decoder"]
    assert decoder(frames(decoder.code, 3, 4.0).y).shape == (3, 8)

    del sys.modules["my_features"]
    with pytest.raises(InputError, match="name it with features="):
        load_decoder("runs/mine/version_0/last.ckpt")
    assert (
        "--model.features"
        in cli("test", "--ckpt_path", "runs/mine/version_0/last.ckpt", status=2).err
    )
    assert "my_features" not in sys.modules


def test_the_theory_page_names_every_function():
    page = (ROOT / "docs/theory.md").read_text()
    assert [name for name in theory.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_guided_benchmarks_short_cut_changes_no_count(guided_checkpoint):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/guided.py"))
    bank = load_decoder(guided_checkpoint).bank
    quick = benchmark["error_rows"](bank, 1.5, 10_000, 10**6, 0)
    full = simulate(
        bank.code, benchmark["decoders"](bank), 1.5, max_frames=10_000, target_errors=10**6
    )
    assert all(row.items() <= whole.items() for row, whole in zip(quick, full, strict=True))
    errors = {row["decoder"]: row["block_errors"] for row in quick}
    assert (
        errors["guided@list1"]
        < errors["nearer completion"]
        < errors["untrained@list1"]
        == errors["scl1"]
    )
