"""Optimisers, schedulers and Lightning's search for a learning rate, against plain torch."""

import copy

import pytest
import torch
from lightning.pytorch.tuner import Tuner
from support.commands import TINY, last_ckpt
from support.training import StepSizes, by_hand, first_batches, series, small_data, trainer
from torch import nn

import onn_polar
from onn_polar import BitwiseONNModule, InputError, PolarDataModule, load_decoder
from onn_polar.training.optimization import training_time

SHORT = [*TINY, "--trainer.max_steps", 6, "--trainer.log_every_n_steps", 1]


class OwnSGD(BitwiseONNModule):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=3.0, weight_decay=0.01)


class OwnSchedule(BitwiseONNModule):
    interval = "epoch"

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=1.0)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
        return [optimizer], [{"scheduler": scheduler, "interval": self.interval}]


def test_a_subclass_trains_with_its_own_optimiser(code, caplog):
    model = OwnSGD(width=16, lr=0.5)
    start = copy.deepcopy(model.bank)
    trainer(max_steps=3).fit(model, datamodule=small_data())
    w, _ = by_hand(
        start, first_batches(code, 3), lambda w, _: torch.optim.SGD([w], 3.0, weight_decay=0.01)
    )
    torch.testing.assert_close(model.bank.weight, w, rtol=1e-4, atol=1e-4)
    assert "takes the place of model.lr = 0.5" in caplog.text


@pytest.mark.parametrize(
    ("interval", "train_size", "halvings"),
    [("step", 64, [0, 1, 2, 3]), ("epoch", None, [0, 1, 2, 3]), ("epoch", 64, [0, 0, 1, 1])],
)
def test_a_subclass_keeps_its_scheduler(interval, train_size, halvings):
    model, seen = OwnSchedule(width=4), StepSizes()
    model.interval = interval
    trainer(max_steps=4, callbacks=[seen]).fit(model, datamodule=small_data(train_size=train_size))
    assert seen.used == [0.5**count for count in halvings]


def test_optimiser_and_scheduler_flags_train_and_resume(cli):
    own = "--optimizer SGD --optimizer.lr 0.4 --optimizer.momentum 0.5 --lr_scheduler StepLR"
    own = [*own.split(), "--lr_scheduler.step_size", 2, "--lr_scheduler.gamma", 0.5]
    assert "place of model.lr = 0.03" in cli("fit", *SHORT, *own).err
    assert series("train/lr") == pytest.approx([0.4, 0.4, 0.2, 0.2, 0.1, 0.1])
    cli("fit", "--config", "runs/smoke/version_0/config.yaml", "--trainer.max_steps", 3)
    resume = ["fit", "--ckpt_path", last_ckpt(1), "--trainer.max_steps", 6]
    assert "same --optimizer and --lr_scheduler" in cli(*resume, status=2).err
    assert "cannot change to 0.1" in cli(*resume, *own, "--optimizer.lr", 0.1, status=2).err
    cli(*resume, *own)
    assert torch.equal(*(load_decoder(last_ckpt(i)).bank.weight for i in (0, 2)))
    cli("test", "--ckpt_path", last_ckpt(2), "--data.test_size", 10)


def test_a_scheduler_alone_takes_over_the_built_in_optimiser(cli):
    cli("fit", *SHORT, "--lr_scheduler", "ExponentialLR", "--lr_scheduler.gamma", 0.5)
    assert series("train/lr") == pytest.approx([0.03 * 0.5**step for step in range(6)])


def test_a_plateau_scheduler_steps_after_each_validation(cli):
    options = {"monitor": "val_4dB/bler_ml", "patience": 0, "factor": 0.5}  # which never improves
    flags = [f"--lr_scheduler.{name}={value}" for name, value in options.items()]
    plateau = ["--lr_scheduler", "lightning.pytorch.cli.ReduceLROnPlateau", *flags]
    cli("fit", *SHORT, "--trainer.max_steps", 8, "--trainer.val_check_interval", 2, *plateau)
    assert series("train/lr") == pytest.approx([0.03] * 4 + [0.015] * 2 + [0.0075] * 2)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("sgd", lambda w, _: torch.optim.SGD([w], 0.1, momentum=0.7)),
        ("adam", lambda w, _: torch.optim.Adam([w], 0.1, (0.7, 0.99), eps=1e-3)),
    ],
)
def test_momentum(code, name, make):
    steady = {"schedule": "constant", "warmup_steps": 0, "adam_eps": 1e-3}
    model = BitwiseONNModule(width=16, optimizer=name, lr=0.1, momentum=0.7, **steady)
    start = copy.deepcopy(model.bank)
    trainer(max_steps=4).fit(model, datamodule=small_data())
    w, _ = by_hand(start, first_batches(code, 4), make)
    torch.testing.assert_close(model.bank.weight, w, rtol=1e-4, atol=1e-4)


def test_lr_find_tries_the_steps_that_it_plots_and_its_suggestion_is_used(tmp_path, monkeypatch):
    model, run = BitwiseONNModule(width=32, warmup_steps=0), trainer(max_steps=2)
    monkeypatch.chdir(tmp_path)
    start, used = model.bank.weight.detach().clone(), []
    model.on_before_optimizer_step = lambda optimizer: used.append(optimizer.param_groups[0]["lr"])
    search = {"min_lr": 1e-5, "max_lr": 30, "num_training": 100, "early_stop_threshold": None}
    found = Tuner(run).lr_find(model, datamodule=small_data(), **search)
    assert used == pytest.approx(found.results["lr"])
    losses = found.results["loss"][30:]  # Lightning's smoothing understates the first few
    assert min(losses) + 0.1 < losses[0] < losses[-1]
    assert torch.equal(model.bank.weight, start)
    run.fit(model, datamodule=small_data())
    assert used[100:] == pytest.approx([found.suggestion(), found.suggestion() / 2])


def test_lr_find_serves_an_optimiser_of_your_own():
    class Plain(BitwiseONNModule):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=self.lr)

    model, run = Plain(width=16, lr=0.03), trainer(max_steps=2)
    found = Tuner(run).lr_find(model, datamodule=small_data(), min_lr=1e-3, num_training=30)
    run.fit(model, datamodule=small_data())
    assert run.optimizers[0].param_groups[0]["lr"] == found.suggestion() != 0.03


def test_an_optimiser_of_other_weights_is_refused(cli):
    other = nn.Linear(1, 1)
    with pytest.raises(InputError, match="none of this model's weights"):
        onn_polar.fit("configs/smoke.yaml", optimizer=lambda _: torch.optim.SGD(other.parameters()))


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("linear", [0.5, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 0.85355, 0.5, 0.14645]),
        ("trapezoid", [0.5, 1, 1, 1]),
    ],
)
def test_schedules(schedule, shares):
    model = BitwiseONNModule(width=2, lr=2.0, schedule=schedule, warmup_steps=2)
    run = trainer(max_steps=4)
    run.fit(model, datamodule=PolarDataModule(batch_size=2))
    assert [model.step_size(step) / 2 for step in range(4)] == pytest.approx(shares, abs=1e-5)
    assert run.optimizers[0].param_groups[0]["lr"] == model.step_size(3)


def test_momentum_after_its_warm_up_ends_where_plain_sgd_does_in_the_same_time():
    paper = {"width": 64, "bits": [13], "features": "binary", "init_scale": 1, "paired_init": False}
    quick = {"lr": 0.5, "momentum": 0.95, "warmup_steps": 60, "schedule": "trapezoid"}
    fast = BitwiseONNModule(optimizer="sgd", **paper, **quick)
    start, steps = fast.bank.weight.detach().clone(), 120
    trainer(max_steps=steps).fit(fast, datamodule=PolarDataModule(batch_size=1000, labels="bits"))
    lr = training_time(fast.settings, 0.5, steps) / 600
    plain = BitwiseONNModule(optimizer="sgd", **paper, lr=lr, schedule="constant", warmup_steps=0)
    trainer(max_steps=600).fit(plain, datamodule=PolarDataModule(batch_size=1000, labels="bits"))
    moved = (plain.bank.weight - start).norm()
    assert (fast.bank.weight - plain.bank.weight).norm() < 0.4 * moved
