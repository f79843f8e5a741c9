"""The examples in the docs run as they stand, and the links lead somewhere."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import frames

import onn_polar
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


def run_commands(cli, text):
    for line in text.replace("\\\n", "").splitlines():
        cli(*shlex.split(line)[3:])


def test_the_python_page(cli, monkeypatch):
    examples, scope = blocks("python.md", "python"), {}
    for example in [*examples, *blocks("export.md", "python")]:
        exec(example, scope)
    [subclasses] = [example for example in examples if "class Deep" in example]
    Path("my.py").write_text(subclasses)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "my", raising=False)
    for commands in blocks("python.md", "sh"):
        run_commands(cli, commands)
    del sys.modules["my"]

    y, ours = scope["y"], [row["bler"] for row in scope["rows"][::2]]
    assert scope["errors"] / 2000 == pytest.approx(ours[1], rel=0.5)
    assert scope["bler"].tolist() == pytest.approx(ours, rel=0.25)
    assert scope["table"].about["code"]["k"] == 8
    only_odd = (scope["found"].messages.sum(dim=2) % 2).all(dim=1)
    assert ((scope["even"].sum(dim=1) % 2) == only_odd).all()
    assert load_decoder(scope["best"].best_model_path).code == scope["code"]
    assert np.array_equal(load_decoder("mine.ckpt")(y), scope["decoded"])
    assert (load_decoder(scope["path"])(y) != scope["bits"]).any(axis=1).sum() <= 1


def test_the_reference_names_everything_public():
    page = (ROOT / "docs/reference.md").read_text()
    assert [name for name in onn_polar.__all__ if f"`{name}" not in page] == []


def test_your_own_features(cli, monkeypatch):
    module, usage = blocks("extending.md", "python")
    Path("my_features.py").write_text(module)
    monkeypatch.syspath_prepend(Path.cwd())
    [commands] = blocks("extending.md", "sh")
    run_commands(cli, commands)
    [point] = json.loads(Path("certificate.json").read_text())["points"]
    assert point["ml_bler"] < point["bler_upper"] < 2 * point["ml_bler"]
    decoder = run_python(usage)["decoder"]
    assert decoder(frames(decoder.code, 3, 4.0).y).shape == (3, 8)
    named = ["--features", "my_features.CosetAndSizes"]
    cli("export", "--ckpt_path", "runs/mine/version_0/last.ckpt", "--output", "d.onnx", *named)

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
