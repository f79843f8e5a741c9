"""The examples in the docs run as they stand, and the links lead somewhere."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path
from string import Template

import numpy as np
import pytest
import yaml
from conftest import frames

import onn_polar
from onn_polar import InputError, PolarCode, load_decoder, read_results, simulate, theory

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
    """Returns what each command printed."""
    variables, printed = {}, []
    for line in text.replace("\\\n", "").splitlines():
        words = shlex.split(Template(line).substitute(variables))
        if len(words) == 1:
            variables.update([words[0].split("=")])
        else:
            printed.append(cli(*words[3:]).out)
    return printed


@pytest.fixture
def short_receiver(cli):
    """A config in the working folder wins over the packaged one."""
    config = yaml.safe_load((ROOT / "configs/receiver.yaml").read_text())
    config["model"] |= {"window": 4, "memory": 2, "width": 32}
    config["trainer"] |= {"max_steps": 200, "val_check_interval": 200}
    Path("configs").mkdir()
    Path("configs/receiver.yaml").write_text(yaml.safe_dump(config))


def test_the_readme(cli, short_receiver):
    cli("example", "--frames", 1000, "--test_frames", 500)
    found = {row["decoder"]: row["bler"] for row in read_results("runs/example/results.csv")}
    assert found["awgn-scl8"] > found["equaliser-scl8"] > 3 * found["receiver"]
    assert Path("runs/example/results.png").stat().st_size > 10_000
    [example] = blocks("../README.md", "python")
    scope = run_python(example)
    assert (scope["bits"] != scope["messages"][-1000:]).any(axis=1).mean() < 0.2


def test_the_receivers_page(cli, short_receiver):
    run_commands(cli, blocks("receiver.md", "sh")[0])
    equaliser, _, ours, _ = (row["bler"] for row in read_results("ber.csv")[-4:])
    assert ours < equaliser / 3
    [example] = blocks("receiver.md", "python")
    scope = run_python(example)
    assert np.array_equal(scope["bits"], np.loadtxt("bits.csv", delimiter=","))
    assert scope["llr"] == pytest.approx(np.load("llr.npy"), abs=1e-3)
    assert scope["rows"][0]["bler"] < 0.2


def test_the_recordings_page(cli, short_receiver):
    code, rng = PolarCode.construct(128, 48, "5g"), np.random.default_rng(0)

    def through_an_echo(bits):
        noise = rng.normal(0, 0.7, bits.size)
        return np.convolve(1.0 - 2 * bits.ravel(), [0.8, 0.6])[:-1] + noise

    for tag in ("", "2"):
        messages, prbs = rng.integers(2, size=(300, 48)), rng.integers(2, size=256 * 150)
        np.save(f"messages{tag}.npy", messages)
        np.save(f"y{tag}.npy", through_an_echo(code.encode(messages)).reshape(-1, 128))
        np.savetxt(f"prbs{tag}.txt", prbs, "%d")
        through_an_echo(prbs).astype(np.float32).tofile(f"capture{tag}.f32")
    coded, uncoded = (run_commands(cli, commands) for commands in blocks("recordings.md", "sh"))
    assert (np.loadtxt("bits.csv", delimiter=",") != messages).any(axis=1).mean() < 0.2
    assert "independent" in coded[1]
    assert "(256,160)" in uncoded[1]


def test_the_channels_page(cli, monkeypatch):
    [module] = blocks("channels.md", "python")
    Path("lab.py").write_text(module)
    monkeypatch.syspath_prepend(Path.cwd())
    for commands in blocks("channels.md", "sh"):
        run_commands(cli, commands)
    del sys.modules["lab"]
    scl, search, ml = (row["bler"] for row in read_results("echo.csv"))
    assert scl > 2 * search
    assert search == pytest.approx(ml, rel=0.2)


def test_the_codes_page(cli):
    row = run_python(blocks("codes.md", "python")[0])["row"]
    assert row["bler"] == pytest.approx(0.1026, rel=0.2)  # Sionna's published point
    run_commands(cli, blocks("codes.md", "sh")[0])
    right = (np.loadtxt("bits.csv", delimiter=",") == np.load("sent.npy")).all(axis=1)
    assert (np.loadtxt("passed.csv") == right).mean() > 0.98


def test_the_plot_and_rare_pages(cli):
    run_commands(cli, blocks("plot.md", "sh")[0])
    Path("theirs.csv").write_text(blocks("plot.md", "text")[0])
    cli("plot", "rare.json", "theirs.csv", "--output", "both.svg")
    figure = run_python(blocks("plot.md", "python")[0])["figure"]
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["SCL, L = 2", "sc", "ml", "union-bound", "theirs"]
    [row] = run_python(blocks("rare.md", "python")[0])["rows"]
    assert row["bler"] == pytest.approx(3.56e-9, rel=0.15)


def test_the_python_page(cli, monkeypatch):
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda: True)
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
    assert [
        name for name in onn_polar.__all__ if f"`{name}" not in page and f".{name}`" not in page
    ] == []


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
