"""A study of widths: its plan, its files, and going on after an interruption."""

import base64
import json
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from support.commands import read_rows
from support.own_classes import Deep

from onn_polar import MLDecoder, PolarCode, SCDecoder, read_results, run_study, simulate
from onn_polar.callbacks.checkpoint import SafeCheckpoint
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Signed
from onn_polar.study import measure
from onn_polar.study.plan import read_plan
from onn_polar.workflows.study import _device

TINY_STUDY = """
widths: [16, 64]
seeds_by_width: {16: [0, 1]}
ebno_db: [0, 4, 9]
frames: 400
rare: {frames: 90000, min_errors: 1}
theorem: {samples: 8, steps: 5}
advice: {frames: 2000, ebno_db: 1}
data: {batch_size: 32, val_size: 100, val_ebno_db: 4}
trainer:
  max_steps: 10
  val_check_interval: 5
  log_every_n_steps: 2
  callbacks: [onn_polar.callbacks.MeanSquaredError, onn_polar.callbacks.NeuronDrift]
recipes:
  paper:
    model: {features: binary, optimizer: sgd}
  tuned:
"""


@pytest.mark.slow
def test_a_tiny_study_survives_an_interruption_and_takes_a_checkpoint(cli, checkpoint, monkeypatch):
    # The figures are drawn. Fitting their margins would take half of this test's time.
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    Path("tiny.yaml").write_text(TINY_STUDY)
    Path("<b>.ckpt").write_bytes(checkpoint.read_bytes())
    args = ["study", "--config", "tiny.yaml", "--output", "out", "--checkpoints", "<b>.ckpt"]

    def interrupt(self, trainer, module, *_):
        if module.bank.width == 64 and trainer.global_step == 6:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(SafeCheckpoint, "on_train_batch_start", interrupt)
        assert "7 runs, 0 of them done. Expected time" in cli(*args, status=143).out
    resumed = cli(*args)
    assert "7 runs, 4 of them done" in resumed.out  # the narrow ones go first
    assert resumed.err.count("Training 8 nets") == 2

    study = json.loads(Path("out/study.json").read_text())
    assert [point["step"] for point in study["runs"][2]["history"] if "drift" in point] == [
        0,
        5,
        10,
    ]
    assert [study["runs"][-1][name] for name in ("recipe", "width", "steps")] == ["given", 256, 400]
    assert [row["method"] for row in study["baselines"][1::2]] == ["count", "count", "rare"]
    assert [row["ebno_db"] for row in study["runs"][-1]["excess"]] == [0, 4]
    figures = sorted(Path("out/figures").glob("*.csv"))
    assert [path.name[:5] for path in figures] == [
        *(f"fig{i:02d}" for i in range(2, 11)),
        "predi",
        "theor",
        "width",
    ]
    assert all(read_rows(path) and path.with_suffix(".pdf").stat().st_size for path in figures)
    aided, sequential = ([row["block_errors"] for row in read_rows(figures[i])] for i in (6, 8))
    assert aided == sequential
    page = Path("out/report.html").read_text()
    images = re.findall(r'src="data:image/png;base64,([^"]+)"', page)
    assert [base64.b64decode(image) for image in images] == [
        path.with_suffix(".png").read_bytes() for path in (figures[-1], *figures[:-1])
    ]
    assert "&lt;b&gt;.ckpt" in page
    assert "<b>" not in page

    Path("tiny.yaml").write_text(TINY_STUDY.replace("max_steps: 10", "max_steps: 11"))
    assert "other settings" in cli(*args, status=2).err


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("study", 27),
        ("study_paper", 15),
        ("study_table1", 6),
        ("study_full_time", 23),
        ("study_full_time_checks", 4),
    ],
)
def test_the_shipped_studies_plan(cli, name, runs):
    assert cli(
        "study", "-c", f"configs/{name}.yaml", "--output", "out", "--dry_run"
    ).out.startswith(f"{runs} runs")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("frames: 400", "frame: 400", "unknown key 'frame'"),
        ("sgd", "sdg", "sdg"),
        ("  tuned:", "  tuned: {widths: [32]}", "width 32"),
        ("[16, 64]", "[0]", "widths"),
        ("  tuned:", "  tuned: {steps_by_width: {16: 5}}", "lacks the width 64"),
        ("  tuned:", "  tuned: {model: {width: 8}}", "has a model.width"),
        ("  tuned:", "  tuned: {model: {class_path: receiver}}", "subclass of BitwiseONNModule"),
        ("frames: 400", "baselines: sc", "list of names"),
        ("frames: 400", "baselines: [osd]", "no existing checkpoint"),
        ("frames: 400", "baselines: [nowhere.Decoder]", "cannot import"),
        ("frames: 400", "baselines: [union-bound]", "decodes nothing"),
    ],
)
def test_a_wrong_study_is_refused_before_any_training(cli, old, new, cause):
    Path("tiny.yaml").write_text(TINY_STUDY.replace(old, new))
    assert cause in cli("study", "-c", "tiny.yaml", "--output", "out", status=2).err
    assert not Path("out").exists()


OWN_STUDY = """
widths: [8]
ebno_db: [4]
frames: 100
theorem: {samples: 4, steps: 2}
advice: {frames: 100}
model: {n: 8, info_set: set.txt, features: support.own_classes.Plain}
data: {batch_size: 8, val_size: 10, val_ebno_db: 4}
trainer: {max_steps: 2}
recipes: {mine: }
"""


def test_a_study_takes_own_features_and_notices_a_changed_code_file(cli, no_study_figures):
    Path("study.yaml").write_text(OWN_STUDY)
    Path("set.txt").write_text("3 5 6 7")
    args = ["study", "--config", "study.yaml", "--output", "out"]
    cli(*args)
    [run] = json.loads(Path("out/study.json").read_text())["runs"]
    assert [term["bit"] for term in run["terms"]] == [3, 5, 6, 7]
    Path("set.txt").write_text("5 6 7")
    assert "for another code" in cli(*args, status=2).err


def test_run_study_returns_what_it_writes(no_study_figures):
    Path("tiny.yaml").write_text(TINY_STUDY.replace("  tuned:\n", ""))
    study = run_study("tiny.yaml", output=Path("out"), widths=[8], seeds=range(1))
    assert study == json.loads(Path("out/study.json").read_text())
    assert [run["width"] for run in read_results("out/study.json")] == [8]


def test_short_runs_go_first_and_the_results_keep_the_configs_order(cli, no_study_figures):
    lengths = "  tuned: {steps_by_width: {16: 30, 64: 1}}"
    Path("tiny.yaml").write_text(TINY_STUDY.replace("  tuned:", lengths))
    said = cli("study --config tiny.yaml --output out --widths 64 --seeds 0").err
    assert re.findall(r"\[\d/2\] (\w+)", said) == ["tuned", "paper"]
    assert [run["recipe"] for run in read_results("out/study.json")] == ["paper", "tuned"]


def test_each_width_can_have_its_own_length():
    Path("tiny.yaml").write_text(
        TINY_STUDY.replace("  tuned:", "  tuned: {steps_by_width: {16: 3, 64: 30}}")
    )
    plan = read_plan(
        "tiny.yaml", "out", dict.fromkeys(["seeds", "widths", "checkpoints", "tolerance"])
    )
    lengths = {(run.recipe.name, run.width): run.steps for run in plan.runs}
    assert lengths == {("paper", 16): 10, ("paper", 64): 10, ("tuned", 16): 3, ("tuned", 64): 30}


def test_recipes_that_would_train_alike_share_a_run():
    text = TINY_STUDY + "  again: {steps_by_width: {16: 3, 64: 10}}\n"
    overrides = dict.fromkeys(["seeds", "widths", "checkpoints", "tolerance"])
    runs = {run.key: run for run in read_plan(yaml.safe_load(text), "out", overrides).runs}
    assert runs["again", 64, 0].folder == runs["tuned", 64, 0].folder
    assert len({run.folder for run in runs.values()}) == len(runs) - 1


def test_a_study_of_own_nets_and_baselines_on_a_code_too_large_to_enumerate():
    code = PolarCode.construct(64, 24, crc="crc6")
    config = {
        "widths": [4],
        "seeds": [0, 1],
        "ebno_db": [2, 4],
        "frames": 300,
        "advice": {"frames": 500},
        "baselines": {"BP": "bp5", "<ours>": SCDecoder, "zeros": "support.own_classes.zeros"},
        "model": {"n": 64, "k": 24, "crc": "crc6"},
        "data": {"batch_size": 8, "val_size": 10, "val_ebno_db": 4, "labels": "bits"},
        "trainer": {"max_steps": 2},
        "recipes": {"deep": {"model": {"class_path": Deep}}},
    }
    study = run_study(config, "out")
    assert [path.name[:5] for path in sorted(Path("out/figures").glob("*.png"))] == [
        *(f"fig{number:02d}" for number in (2, 3, 7, 8, 9, 10)),
        "width",
    ]
    path = "out/runs/deep/b4_seed0/version_0/last.ckpt"
    assert study["runs"][0]["weights"] == read_checkpoint(path).bank(model=Deep).weight_count
    expected = simulate(
        code, {"<ours>": SCDecoder(code)}, [2, 4], max_frames=300, target_errors=301
    )
    assert [row["bler"] for row in study["baselines"][1::3]] == [row["bler"] for row in expected]
    assert study["baseline_counts"][2] == {"decoder": "zeros", "frames": 500, "block_errors": 500}
    seeds = [run["curves"][1]["ber"] for run in study["runs"]]
    mean = read_rows("out/figures/means/fig09_sequential_ber.csv")[0]
    assert [float(mean[name]) for name in ("ber_min", "ber", "ber_max")] == pytest.approx(
        [min(seeds), sum(seeds) / 2, max(seeds)]
    )
    counts = [run["certificate"]["block_errors"] for run in study["runs"]]
    [drawn] = read_rows("out/figures/means/width.csv")
    assert float(drawn["bler"]) == pytest.approx(sum(counts) / 1000)
    bits = {row["bit"] for row in read_rows("out/figures/fig03_validation_mse.csv")}
    assert bits == {"57"}  # the last message bit: the CRC takes the six after it
    assert "<ours>" not in Path("out/report.html").read_text()


def test_named_checkpoints_as_baselines_are_those_from_before_the_study(no_study_figures):
    Path("runs/earlier").mkdir(parents=True)
    shutil.copy(read_checkpoint("pretrained:quick").path, "runs/earlier/last.ckpt")
    config = yaml.safe_load(OWN_STUDY) | {"model": {}, "baselines": ["last", "pretrained:quick"]}
    study = run_study(config, "runs/study")
    last, pretrained = (row["block_errors"] for row in study["baselines"])
    assert last == pretrained < 10 < study["runs"][0]["curves"][1]["block_errors"]


def test_noiseless_errors_are_counted_on_every_codeword():
    code = PolarCode.construct(16, 8)
    assert measure._noiseless(MLDecoder(code)) == {"words": 256, "block_errors": 0}
    # Nets of zero weights decide every bit as 1, which is right for one message.
    assert measure._noiseless(BankDecoder(Bank(Signed(code), 4)))["block_errors"] == 255


@pytest.mark.parametrize(("rank", "index"), [(0, 0), (1, 1), (2, 0), (5, 1)])
def test_more_ranks_than_gpus_take_them_in_turn(monkeypatch, rank, index):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    # Fabric keeps the rank there, which would silence the loggers of later tests.
    monkeypatch.setattr("lightning.fabric.utilities.rank_zero.rank_zero_only.rank", 0)
    run = SimpleNamespace(config={"trainer": {"accelerator": "cuda"}})
    assert _device(run, {"devices": 6}) == torch.device("cuda", index)
    assert _device(run, {"devices": 6, "accelerator": "cpu"}) == torch.device("cpu")
