"""fit, validate, test and transmit as a user runs them, and their messages for mistakes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, run_process

from onn_polar import MLDecoder, PolarCode, load_decoder
from onn_polar.cli.main import COMMANDS
from onn_polar.experiment.run import Experiment
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.config import read_config

ROOT = Path(__file__).parents[1]
CONFIGS = [path for path in sorted(ROOT.glob("c*/**/*.yaml")) if "study" not in path.name]
SHORT = [*TINY, "--trainer.max_steps", "4"]


def test_fit_leaves_a_run_folder_and_says_what_next(tmp_path):
    done = run_process("fit", *SHORT, cwd=tmp_path)
    folder = tmp_path / "runs/smoke/version_0"
    assert list(folder.glob("events.out.tfevents.*"))
    assert {"config.yaml", "last.ckpt"} <= {path.name for path in folder.iterdir()}
    assert done.stdout.endswith(
        "Next: python -m onn_polar test --ckpt_path runs/smoke/version_0/last.ckpt\n"
    )
    assert all(name in done.stdout for name in ("oracle", "sequential", "ml"))
    own = ("Training 8 nets", "Watch it with", "No predicted MSE", "step ")
    assert [line for line in done.stderr.splitlines() if not line.startswith(own)] == []


def test_a_saved_config_repeats_its_run_and_the_seed_changes_it(cli):
    cli("fit", *SHORT, "--seed_everything", 3, "--data.ebno_db", "-2:1", "--model.lr", "1e-2")
    cli("fit", "--config", "runs/smoke/version_0/config.yaml")
    cli("fit", "--config", "runs/smoke/version_0/config.yaml", "--seed_everything", 4)
    first, again, other = (read_checkpoint(f"runs/smoke/version_{i}/last.ckpt") for i in range(3))
    assert (first.data["ebno_db"], first.data["seed"], first.model["seed"]) == ([-2, 1], 3, 3)
    assert torch.equal(first.bank().weight, again.bank().weight)
    assert not torch.equal(first.bank().signs, other.bank().signs)


def test_the_data_follows_the_models_code_and_a_checkpoint_needs_no_config(cli):
    cli("fit", *SHORT, "--model.n", 8, "--model.info_set", 3, 5, 7, "--model.bit_reversed", "true")
    path = "runs/smoke/version_0/last.ckpt"
    assert load_decoder(path).code == PolarCode(8, [3, 5, 7], bit_reversed=True)
    assert "Validation MSE" in cli("validate", "--ckpt_path", path).out
    assert (
        "0 in 10,000, below" in cli("test", "--ckpt_path", path, "--data.test_ebno_db", -1, 20).out
    )
    cli("test", "--ckpt_path", path, "--output", "table.json")
    rows = json.loads(Path("table.json").read_text())["rows"]
    assert [row["ebno_db"] for row in rows[::3]] == list(range(11))
    assert [row["block_errors"] for row in rows[::3]] == [row["block_errors"] for row in rows[1::3]]
    assert [path.name for path in Path("runs/smoke").iterdir()] == ["version_0"]


def test_a_bank_of_some_bits_is_scored_on_them_and_cannot_decode(cli):
    cli("fit", *SHORT, "--model.bits", 14, 15)
    path = "runs/smoke/version_0/last.ckpt"
    cli("test", "--ckpt_path", path, "--data.test_ebno_db", 0, "--output", "t.json")
    [row] = json.loads(Path("t.json").read_text())["rows"]
    assert row["ber"] == pytest.approx(sum(row["errors_per_bit"]) / (2 * row["frames"]))
    assert "only" in cli("simulate", "--decoders", path, "--ebno_db", 1, status=2).err


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_config_builds(path):
    run = Experiment([str(path)])
    given = read_config(str(path)).get("model", {})
    assert run.model.checkpoint_name == given.pop("class_path", "bank")
    assert run.model.settings.items() >= given.items()
    if path.parent.name == "paper":
        assert run.model.peak_step_size == pytest.approx(0.01 * (int(path.stem[1:]) / 1024) ** 0.5)
        assert run.datamodule.total_steps(run.trainer) == 50_000 * 7813
        assert run.datamodule.source.labels == "list"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--model.n 12", "power of two"),
        ("--model.k 17", "k must be"),
        ("--model.info_set [3,16]", "0 to 15"),
        ("--model.info_set [3,15] --model.k 8", "has 2 positions"),
        ("--model.width 0", "width must be"),
        ("--model.width wide", "model.width cannot be wide"),
        ("--model.width 1e9", "width of at most"),
        ("--model.widht 8", "widht"),
        ("--model.features raw", "binary, signed, coset, guided"),
        ("--model.bits [3]", "bits must be"),
        ("--model.lr -1", "lr must be above 0"),
        ("--model.lr .nan", "lr"),
        ("--model.n 64 --data.labels exact", "list_size"),
        ("--data.list_size 999", "1 to 256"),
        ("--data.ebno_db 1:2:5", "low:high"),
        ("--model.design_ebno_db 1:5", "one number"),
        ("--data.train_size 1e12", "endless stream"),
        ("--data.batch_size 1e9", "batch_size is limited"),
        ("--trainer.precision bf16-mixed", "32 or 64"),
        ("--trainer.accelerator abacus", "abacus"),
        (
            "--trainer.callbacks+=GramSpectrum --trainer.callbacks.probe_size 99999",
            "limited to 4,096",
        ),
        ("--trainer.max_steps 0", "at least 1"),
        ("--seed_everything -1", "seed must be"),
        ("--config configs/nothing.yaml", "does not exist"),
        ("--ckpt_path last", "does not exist"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, args, cause):
    [line] = cli("fit", *SHORT, *args.split(), status=2).err.splitlines()
    assert cause in line
    assert not list(Path().rglob("*.*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model:\n  width: 8\nmodel:\n  n: 8\n", "line 3: the key 'model' is repeated"),
        ("model:\n  widht: 8\n", "widht"),
        ("modle:\n  width: 8\n", "modle"),
        ("model:\n  width: null\n", "width"),
        ("model:\n\twidth: 8\n", "line 2"),
        ("- a list\n", "key: value"),
    ],
)
def test_a_wrong_config_file(cli, text, cause):
    Path("mine.yaml").write_text(text)
    [line] = cli("fit", "--config", "mine.yaml", status=2).err.splitlines()
    assert cause in line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_configs_as_editors_save_them(tmp_path, encoding):
    text = (
        "# Größe\r\nmodel:\r\n  width: 010\r\n  lr: 3e-2\r\ndata:\r\n  ebno_db: 1:5\r\ntrainer:\r\n"
    )
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    run = Experiment([str(tmp_path / "mine.yaml")])
    assert (run.model.bank.width, run.model.peak_step_size, run.datamodule.ebno_db) == (
        10,
        0.03,
        (1, 5),
    )


@pytest.mark.parametrize("recipe", ["--model.optimizer sgd --model.lr 1e15", "--model.lr 1e30"])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(cli, recipe):
    err = cli("fit", *TINY, *recipe.split(), "--trainer.val_check_interval", 5, status=2).err
    assert "model.lr" in err.splitlines()[-1]
    kept = read_checkpoint("runs/smoke/version_0/last.ckpt")
    assert f"of step {kept.step}," in err
    assert kept.bank().weight.isfinite().all()


def test_scoring_needs_a_checkpoint_of_the_same_shape(cli, checkpoint):
    assert "--ckpt_path is required" in cli("test", "--config", "configs/smoke.yaml", status=2).err
    assert (
        "cannot change to 64"
        in cli("test", "--ckpt_path", checkpoint, "--model.width", 64, status=2).err
    )


def test_transmit_sends_what_it_says(cli, code):
    cli(
        "transmit",
        "--n",
        16,
        "--k",
        8,
        "--ebno_db",
        -3,
        "--frames",
        5000,
        "--output",
        "y.csv",
        "--messages",
        "m.npy",
    )
    y, messages = np.loadtxt("y.csv", delimiter=","), np.load("m.npy")
    assert (messages.shape, messages.dtype) == ((5000, 8), np.int8)
    assert np.var(y - 1 + 2 * code.encode(messages)) == pytest.approx(10**0.3, rel=0.02)
    errors = (MLDecoder(code)(y) != messages).any(axis=1).sum()
    out = cli(
        "predict",
        "--decoder",
        "ml",
        "--n",
        16,
        "--input",
        "y.csv",
        "--output",
        "b.npy",
        "--reference",
        "m.npy",
    ).out
    assert f"Block errors: {errors:,} of 5,000" in out


def test_help_and_load_decoder_import_no_more_than_they_need(checkpoint):
    script = f"""
import sys
from onn_polar.cli.main import main
assert [main([name, "--help"]) for name in {list(COMMANDS)}] == [0] * {len(COMMANDS)}
assert not {{"torch", "numpy"}} & set(sys.modules)
import onn_polar
onn_polar.load_decoder({str(checkpoint)!r})
assert not {{"lightning", "matplotlib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_setting_that_a_checkpoint_has_settled_is_not_passed_over(cli):
    cli("fit", *SHORT, "--model.n", 64, "--model.construction", "5g")
    resumed = ["--ckpt_path", "runs/smoke/version_0/last.ckpt", "--data.test_size", 9]
    for command in ("fit", "test"):
        assert "cannot change" in cli(command, *resumed, "--model.construction=rm", status=2).err
    same = ["--model.construction=5g", "--model.init_scale=3", "--trainer.max_steps=5"]
    assert "init_scale stays" in cli("fit", *resumed, *same).err
    first, second = (read_checkpoint(f"runs/smoke/version_{i}/last.ckpt").model for i in (0, 1))
    assert first == second


def test_the_subpackages_are_there_after_a_plain_import():
    names = "theory.certify, onn_polar.callbacks.SafeCheckpoint, onn_polar.workflows.score.score"
    done = subprocess.run([sys.executable, "-c", f"import onn_polar; onn_polar.{names}"])
    assert done.returncode == 0
