"""A run's settings, from configs, flags and a checkpoint, and the messages for mistakes."""

from pathlib import Path

import pytest
import torch
from support.commands import NO_VALIDATION, ROOT, TINY, last_ckpt

from onn_polar.experiment.run import Experiment
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.config import read_config
from onn_polar.network.guided import Guided

CONFIGS = [path for path in sorted(ROOT.glob("c*/**/*.yaml")) if "study" not in path.name]
SHORT = [*TINY, "--trainer.max_steps", "4"]


def test_a_saved_config_repeats_its_run_and_the_seed_changes_it(cli):
    cli("fit", *SHORT, "--seed_everything", 3, "--data.ebno_db", "-2:1", "--model.lr", "1e-2")
    cli("fit", "--config", "runs/smoke/version_0/config.yaml")
    cli("fit", "--config", "runs/smoke/version_0/config.yaml", "--seed_everything", 4)
    first, again, other = (read_checkpoint(f"runs/smoke/version_{i}/last.ckpt") for i in range(3))
    assert (first.data["ebno_db"], first.data["seed"], first.model["seed"]) == ([-2, 1], 3, 3)
    assert torch.equal(first.bank().weight, again.bank().weight)
    assert not torch.equal(first.bank().signs, other.bank().signs)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_config_builds(path, short_fits, monkeypatch):
    monkeypatch.setattr(Guided, "training_ebno_db", (0.0, 4.0))  # which takes seconds to find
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
        ("--ckpt_path last", "there is none"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, args, cause):
    [line] = cli("fit", *SHORT, *args.split(), status=2).err.splitlines()
    assert cause in line
    assert not list(Path().rglob("*.*"))


def test_a_setting_that_a_checkpoint_has_settled_is_not_passed_over(cli):
    cli("fit", *SHORT, "--model.n", 64, "--model.construction", "5g", NO_VALIDATION)
    resumed = ["--ckpt_path", last_ckpt(), "--data.test_size", 9]
    for command in ("fit", "test"):
        assert "cannot change" in cli(command, *resumed, "--model.construction=rm", status=2).err
    same = [
        "--model.construction=5g",
        "--model.init_scale=3",
        "--trainer.max_steps=5",
        NO_VALIDATION,
    ]
    assert "init_scale stays" in cli("fit", *resumed, *same).err
    first, second = (read_checkpoint(f"runs/smoke/version_{i}/last.ckpt").model for i in (0, 1))
    assert first == second


def test_resuming_a_finished_run_trains_on_only_if_asked(cli, checkpoint):
    assert (
        "has done its 400 steps"
        in cli("fit", "--ckpt_path", checkpoint, "--trainer.default_root_dir", "more").err
    )
    cli("fit --trainer.default_root_dir more --trainer.max_steps 403", "--ckpt_path", checkpoint)
    assert read_checkpoint("more/version_0/last.ckpt").step == 403
