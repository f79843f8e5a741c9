"""`fit`, as a command and as a function."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from support.commands import TINY, last_ckpt, weights
from support.own_classes import Plain

from onn_polar import BitwiseONNModule, InputError, PolarDataModule, fit, load_decoder

SMALL = {"model": {"width": 32}, "data": {"val_size": 200}}
SHORT = [*TINY, "--trainer.max_steps", "4"]


def test_fit_equals_the_command(cli, capsys):
    path = fit("configs/smoke.yaml", **SMALL, trainer={"max_steps": np.int64(9)}, seed_everything=3)
    err = capsys.readouterr().err
    assert path == Path(last_ckpt())
    assert err.startswith("Training 8 nets of width 32")
    assert "step 9/9" in err
    cli("fit", *TINY, "--trainer.max_steps", 9, "--seed_everything", 3)
    other = Path("runs/smoke/version_1/last.ckpt")
    assert torch.equal(weights(path), weights(other))
    assert path.with_name("config.yaml").read_text() == other.with_name("config.yaml").read_text()


def test_fit_takes_objects_and_saves_on_ctrl_c():
    class Interrupt(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 2:
                os.kill(os.getpid(), signal.SIGINT)

    settings = {
        "model": {"width": 8, "features": Plain},
        "data": {"val_size": 10, "ebno_db": (0, 2), "val_ebno_db": np.arange(2)},
        "optimizer": lambda weights: torch.optim.SGD(weights, 0.5, momentum=0.9),
    }
    trainer = {"max_steps": 5, "default_root_dir": Path("out")}
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit(**settings, trainer=trainer | {"callbacks+": [Interrupt()]})
    assert signal.getsignal(signal.SIGINT) is before
    assert torch.load("out/version_0/last.ckpt")["global_step"] == 3
    paths = fit(ckpt_path="out/version_0/last.ckpt", **settings), fit(**settings, trainer=trainer)
    assert torch.equal(*(load_decoder(path, features=Plain).bank.weight for path in paths))
    assert "Python objects: model.features" in Path("out/version_0/config.yaml").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": {"widht": 8}}, "widht"),
        ({"trainer": {"loger": object()}}, "trainer.loger is no setting"),
        ({"model": dict}, "your own subclass"),
        ({"optimizer": {"class_path": "SGD", "init_args": {"lr": -1}}}, "learning rate"),
    ],
)
def test_fit_refuses_before_it_writes(settings, cause):
    with pytest.raises(InputError, match=cause):
        fit("configs/smoke.yaml", **settings)
    assert not list(Path().iterdir())


def test_fit_refuses_what_is_already_built():
    built = {"model": BitwiseONNModule(width=8), "data": PolarDataModule(), "trainer": Trainer()}
    for section, value in [*built.items(), ("model", [("width", 8)])]:
        with pytest.raises(InputError, match=f"{section} must be a dict"):
            fit("configs/smoke.yaml", **{section: value})


def test_fit_leaves_a_run_folder_and_says_what_next(cli):
    done = cli("fit", *SHORT)
    folder = Path("runs/smoke/version_0")
    assert list(folder.glob("events.out.tfevents.*"))
    assert {"config.yaml", "last.ckpt"} <= {path.name for path in folder.iterdir()}
    assert done.out.endswith(
        "Next: python -m onn_polar test --ckpt_path runs/smoke/version_0/last.ckpt\n"
    )
    assert all(name in done.out for name in ("oracle", "sequential", "ml"))
    own = ("Training 8 nets", "Watch it with", "No predicted MSE", "step ")
    assert [line for line in done.err.splitlines() if not line.startswith(own)] == []


@pytest.mark.parametrize(("n", "k"), [(16, 1), (16, 16), (64, 50)])
def test_any_code_goes_through_every_command(cli, n, k):
    small = [
        "--trainer.max_steps=2",
        "--trainer.val_check_interval=2",
        "--data.batch_size=64",
        "--data.val_size=50",
    ]
    cli("fit", "--config", "configs/guided.yaml", "--model.n", n, "--model.k", k, *small)
    path = "runs/guided/version_0/last.ckpt"
    assert (
        "sequential"
        in cli("test", "--ckpt_path", path, "--data.test_size=20", "--data.test_ebno_db=3").out
    )
    cli("transmit --ebno_db 14 --frames 9 --output y.npy --messages m.csv", "--ckpt_path", path)
    assert (
        cli("predict", "--ckpt_path", path, "--input", "y.npy", "--list_size", 2).out
        == Path("m.csv").read_text()
    )
    cli("certify", "--ckpt_path", path, "--ebno_db", 14, "--frames", 50, "--output", "c.json")
    [point] = json.loads(Path("c.json").read_text())["points"]
    assert point["bler"] == 0 < point["bler_upper"] < 0.2
    assert ("excess_upper" in point) == (k <= 20)
