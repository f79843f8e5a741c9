"""The README and the tutorials run as they stand, with shorter training, and say what is true."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path
from string import Template

import numpy as np
import pytest
import soundfile
import yaml
from support.commands import ROOT

import onn_polar
from onn_polar import InputError, load_decoder, read_code, read_results, simulate, theory

FENCE = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
SHORT = {
    "b4096": {"model": {"width": 256}, "data": {"batch_size": 256, "test_size": 2000}},
    "guided": {"model": {"width": 16}, "data": {"batch_size": 64, "val_ebno_db": 3}},
    "receiver": {"model": {"window": 4, "memory": 2, "width": 32}, "data": {"val_ebno_db": 5}},
}
# A resumed run would have all of the real config's steps still to do.
SHORTER = {"4100": "310", "1024000": "128000", "--picture": "--picture --frames 1000"}
LESS_WORK = {
    "code_design.designer._WORK": 1e9,
    "code_design.frames._RANKED_BITS": 2**18,
    "code_design.frames._UNSEEN_BITS": 2**18,
    "code_design.ranking._TRIED_BITS": 2**16,
    "detectors.linear.FITTED_BITS": 2**16,
    "training.base.FITTED_BITS": 2**16,
}


@pytest.fixture
def follow(cli, monkeypatch):
    """Saves a page's files and runs its examples, in order. Gives their Python variables."""
    Path("configs").mkdir()  # whose files win over the packaged ones
    for name, changes in SHORT.items():
        config = yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text())
        config["model"] |= changes["model"]
        config["data"] |= changes["data"] | {"val_size": 200}
        config["trainer"] |= {"max_steps": 300, "val_check_interval": 1.0}
        Path(f"configs/{name}.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.syspath_prepend(Path.cwd())
    for name, less in LESS_WORK.items():
        monkeypatch.setattr(f"onn_polar.{name}", less)

    def run_commands(text, variables):
        for line in text.replace("\\\n", "").splitlines():
            for long, short in SHORTER.items():
                line = line.replace(long, short)
            words = shlex.split(Template(line.split("&&")[-1]).substitute(variables))
            if words[:3] == ["python", "-m", "onn_polar"]:
                cli(*words[3:])
            elif "=" in words[0]:
                variables.update([words[0].split("=")])
            else:
                assert words[0] in ("pip", "pytest", "tensorboard")

    def run(page):
        scope, variables = {}, {}
        for language, title, text in FENCE.findall((ROOT / page).read_text()):
            if title:
                Path(title).write_text(text)
            elif language == "python":
                exec(text, scope)
            elif language == "sh":
                run_commands(text, variables)
        return scope

    yield run
    for name in ("lab", "my"):
        sys.modules.pop(name, None)


def blers(path):
    return [row["bler"] for row in read_results(path)]


def wrong_share(path, sent):
    return (np.loadtxt(path, delimiter=",") != np.load(sent)).any(axis=1).mean()


@pytest.mark.slow
def test_training_decoding_and_comparing(follow):
    follow("docs/tutorials/train.md")
    assert {row["decoder"] for row in read_results("table.csv")} == {"oracle", "sequential", "ml"}
    assert load_decoder("runs/b4096/version_1/last.ckpt").code.n == 16
    assert load_decoder("runs/guided/version_0/last.ckpt").code.k == 40

    bits = follow("docs/tutorials/decode.md")["bits"]
    assert wrong_share("bits.csv", "sent.npy") < 0.15
    assert (bits != np.loadtxt("bits.csv", delimiter=",")).any(axis=1).sum() <= 1
    right = (np.loadtxt("bits64.csv", delimiter=",") == np.load("sent64.npy")).all(axis=1)
    assert (np.loadtxt("passed.csv") == right).mean() > 0.95

    figure = follow("docs/tutorials/compare.md")["figure"]
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["sc", "ML", "b4096", "union-bound"]
    assert len(read_results("counts.csv")) == 3 * 6
    assert blers("rare.csv")[-1] == pytest.approx(3.56e-9, rel=0.25)  # the union bound
    [point] = json.loads(Path("certificate.json").read_text())["points"]
    assert point["ml_bler"] < point["bler"] < point["bler_upper"]


@pytest.mark.slow
def test_the_readme_and_the_receivers_tutorials(follow, monkeypatch):
    monkeypatch.setitem(SHORTER, "onn_polar example", "onn_polar example --test_frames 3000")
    follow("README.md")
    assert wrong_share("bits.csv", "sent.npy") < 0.15
    found = {row["decoder"]: row["bler"] for row in read_results("runs/example/results.csv")}
    assert found["awgn-scl8"] > found["equaliser-scl8"] > 3 * found["receiver"]
    designed = {row["decoder"]: row for row in read_results("runs/example/designed.csv")}
    assert designed.keys() == found.keys() - {"volterra-search8"}
    assert designed["receiver"]["bler"] < found["receiver"] / 2
    assert designed["receiver"]["info_set"] == read_code("runs/example/code.yaml").info_set
    assert Path("runs/example/results.png").stat().st_size > 10_000

    monkeypatch.setattr("onn_polar.cli.example.main", lambda _: None)  # it has just been run
    scope = follow("docs/tutorials/receiver.md")
    assert wrong_share("bits.csv", "runs/example/messages.npy") < 0.2
    assert np.array_equal(scope["bits"], np.loadtxt("bits.csv", delimiter=",")[-1000:])
    assert scope["receiver"].llr(scope["y"][:9]) == pytest.approx(np.load("llr.npy")[:9], abs=1e-3)

    scope = follow("docs/tutorials/design.md")
    assert scope["receiver"].code == scope["code"] != read_code("safe.yaml")
    record, [counted] = yaml.safe_load(Path("epr4.yaml").read_text()), blers("epr4.csv")
    # Its count is cut short above, to about the fewest errors that it trusts.
    least = {"bound": counted, "count": counted / 2}[record["predicted_by"]]
    assert least < record["predicted_bler"] < 5 * counted
    assert scope["found"].predicted_bler < 0.01


@pytest.mark.slow
def test_studying_widths_and_seeds(follow, monkeypatch):
    monkeypatch.setitem(SHORTER, "my_study.yaml", "my_study.yaml --seeds 0,1 --widths 64")
    follow("docs/tutorials/study.md")
    bank, _, mlp, _ = read_results("runs/my_study/study.json")
    assert mlp["weights"] == pytest.approx(bank["weights"], rel=0.02)
    means = Path("runs/my_study/figures/means/fig10_sequential_bler.csv").read_text()
    assert {"bler", "bler_min", "bler_max"} <= {*means.splitlines()[0].split(",")}


@pytest.mark.slow
def test_sending_a_file(follow, cli):
    follow("docs/tutorials/link.md")
    sent = Path("runs/picture/picture.jpg").read_bytes()
    assert Path("arrived.jpg").read_bytes() == Path("runs/picture/arrived.jpg").read_bytes() == sent
    assert Path("runs/picture/arrival.png").stat().st_size > 50_000
    llr, symbols = np.load("llr.npy"), soundfile.read("probe.wav")[0]
    assert len(llr) == pytest.approx(128_000, abs=500)
    assert np.mean(llr[:1500] * symbols[:1500] < 0) < 0.25
    # So short a training leaves it too unsure to follow the clock, and it has to say so.
    files = (
        "--input runs/picture/rx.wav --output llr.npy --ckpt_path runs/picture/version_0/last.ckpt"
    )
    assert "Train it for longer" in cli(f"detect {files}").err


@pytest.mark.slow
def test_adding_a_channel(follow):
    [row] = follow("docs/tutorials/channel.md")["rows"]
    scl, search, ml = blers("echo.csv")
    assert scl > 2 * search
    assert search == pytest.approx(ml, rel=0.2)
    equaliser, learned, true = blers("learned.csv")
    assert equaliser > learned > 0.7 * true
    assert row["bler"] == pytest.approx(learned, rel=0.25)


@pytest.mark.slow
def test_working_from_python(follow, monkeypatch):
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda: True)
    scope = follow("docs/tutorials/python.md")
    ours = [row["bler"] for row in scope["rows"][::2]]
    assert scope["errors"] / 2000 == pytest.approx(ours[1], rel=0.5)
    assert scope["bler"].tolist() == pytest.approx(ours, rel=0.25)
    only_odd = (scope["found"].messages.sum(dim=2) % 2).all(dim=1)
    assert ((scope["even"].sum(dim=1) % 2) == only_odd).all()
    assert scope["hard"][0]["bler"] < scope["hard"][1]["bler"]
    assert load_decoder(scope["best"].best_model_path).code == scope["code"]
    assert np.array_equal(load_decoder("mine.ckpt")(scope["y"]), scope["decoded"])
    ml, _, own_inputs = blers("own.csv")
    assert ml < own_inputs < 2 * ml

    del sys.modules["my"]
    with pytest.raises(InputError, match="name it with features="):
        load_decoder("mine/version_0/last.ckpt")
    assert "my" not in sys.modules


def test_the_codes_of_the_reference(follow):
    scope = follow("docs/reference/codes.md")
    assert [scope[name].k for name in ("aided", "pac", "listed", "uplink")] == [64, 64, 8, 64]


def test_the_reference_names_everything_public():
    for page, module, mark in (
        ("api", onn_polar, "`{}"),
        ("docstrings", onn_polar, "::: onn_polar.{}"),
        ("theory", theory, "`{}`"),
    ):
        text = (ROOT / f"docs/reference/{page}.md").read_text()
        assert [name for name in module.__all__ if mark.format(name) not in text] == []


def test_the_readmes_links():
    """The site's own are checked as it is built."""
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text())
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


@pytest.mark.slow
def test_the_guided_benchmarks_short_cut_changes_no_count(guided_checkpoint):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/guided.py"))
    bank = load_decoder(guided_checkpoint).bank
    quick = benchmark["error_rows"](bank, 1.5, 10_000, 10**6, 0)
    full = simulate(
        bank.code, benchmark["decoders"](bank), 1.5, max_frames=10_000, target_errors=10**6
    )
    assert all(row.items() <= whole.items() for row, whole in zip(quick, full, strict=True))
    errors = {row["decoder"]: row["block_errors"] for row in quick}
    assert errors["guided@list1"] < errors["nearer completion"] < errors["untrained@list1"]
    assert errors["untrained@list1"] == errors["scl1"]
