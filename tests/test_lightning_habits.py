"""What people do with any Lightning module works with this one, checked against plain torch."""

import copy
import csv
import sys
from pathlib import Path

import pytest
import torch
from conftest import TINY, frames
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.tuner import Tuner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_training import take, trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import onn_polar
from onn_polar import BitwiseONNModule, InputError, PolarDataModule, callbacks, load_decoder
from onn_polar.network.ops.reference import relu

LAST = "runs/smoke/version_{}/last.ckpt"
SHORT = [*TINY, "--trainer.max_steps", 6, "--trainer.log_every_n_steps", 1]
VALIDATING = {"limit_val_batches": 1.0, "check_val_every_n_epoch": None, "val_check_interval": 2}
MINE = """
import torch
from torch import nn
from onn_polar import BitwiseONNModule

class Huber(BitwiseONNModule):
    def __init__(self, delta: float = 1.0, **settings):
        super().__init__(**settings)
        self.delta = delta

    def loss_terms(self, scores, targets):
        return nn.functional.huber_loss(scores, targets, reduction="none", delta=self.delta)

class Deep(BitwiseONNModule):
    def build_net(self, inputs):
        width = self.hparams.width
        hidden = [nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, width)]
        return nn.Sequential(*hidden, nn.ReLU(), nn.Linear(width, 1))
"""


@pytest.fixture
def mine(cli, monkeypatch):
    Path("my.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield __import__("my")
    del sys.modules["my"]


def data(**options):
    small = {"ebno_db": (-2, 5), "batch_size": 32, "val_size": 100, "val_ebno_db": 4}
    return PolarDataModule(**small | options)


class StepSizes(Callback):
    def __init__(self):
        self.used = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.used.append(optimizer.param_groups[0]["lr"])


def series(tag, version=0):
    events = EventAccumulator(f"runs/smoke/version_{version}").Reload()
    return [event.value for event in events.Scalars(tag)]


def by_hand(start, batches, make_optimizer, loss=lambda s, t: 0.5 * (s - t) ** 2):
    """Both layers of a `signed` bank after plain autograd on these (y, messages, targets)."""
    w, a = (part.detach().clone().requires_grad_() for part in (start.weight, start.signs))
    optimizer = make_optimizer(w, a)
    for y, messages, targets in batches:
        inputs = [query.z for query in start.queries(y, messages)]
        hidden = [relu(z @ w[i, :, : z.shape[1]].T) for i, z in enumerate(inputs)]
        scores = torch.stack([h @ a[i] for i, h in enumerate(hidden)], dim=1) / w.shape[1] ** 0.5
        optimizer.zero_grad()
        loss(scores, targets).mean(dim=0).sum().backward()
        optimizer.step()
    return w, a


def first_batches(code, count):
    return [(b.y, b.messages, b.targets) for b in take(data(code=code).train_dataloader(), count)]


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
    trainer(max_steps=3).fit(model, datamodule=data())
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
    trainer(max_steps=4, callbacks=[seen]).fit(model, datamodule=data(train_size=train_size))
    assert seen.used == [0.5**count for count in halvings]


def test_optimiser_and_scheduler_flags_train_and_resume(cli):
    own = "--optimizer SGD --optimizer.lr 0.4 --optimizer.momentum 0.5 --lr_scheduler StepLR"
    own = [*own.split(), "--lr_scheduler.step_size", 2, "--lr_scheduler.gamma", 0.5]
    assert "place of model.lr = 0.03" in cli("fit", *SHORT, *own).err
    assert series("train/lr") == pytest.approx([0.4, 0.4, 0.2, 0.2, 0.1, 0.1])
    cli("fit", "--config", "runs/smoke/version_0/config.yaml", "--trainer.max_steps", 3)
    resume = ["fit", "--ckpt_path", LAST.format(1), "--trainer.max_steps", 6]
    assert "same --optimizer and --lr_scheduler" in cli(*resume, status=2).err
    assert "cannot change to 0.1" in cli(*resume, *own, "--optimizer.lr", 0.1, status=2).err
    cli(*resume, *own)
    assert torch.equal(*(load_decoder(LAST.format(i)).bank.weight for i in (0, 2)))
    cli("test", "--ckpt_path", LAST.format(2), "--data.test_size", 10)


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
    trainer(max_steps=4).fit(model, datamodule=data())
    w, _ = by_hand(start, first_batches(code, 4), make)
    torch.testing.assert_close(model.bank.weight, w, rtol=1e-4, atol=1e-4)


def test_lr_find_tries_the_steps_that_it_plots_and_its_suggestion_is_used(tmp_path, monkeypatch):
    model, run = BitwiseONNModule(width=32, warmup_steps=0), trainer(max_steps=2)
    monkeypatch.chdir(tmp_path)
    start, used = model.bank.weight.detach().clone(), []
    model.on_before_optimizer_step = lambda optimizer: used.append(optimizer.param_groups[0]["lr"])
    search = {"min_lr": 1e-5, "max_lr": 30, "num_training": 100, "early_stop_threshold": None}
    found = Tuner(run).lr_find(model, datamodule=data(), **search)
    assert used == pytest.approx(found.results["lr"])
    losses = found.results["loss"][30:]  # Lightning's smoothing understates the first few
    assert min(losses) + 0.1 < losses[0] < losses[-1]
    assert torch.equal(model.bank.weight, start)
    run.fit(model, datamodule=data())
    assert used[100:] == pytest.approx([found.suggestion(), found.suggestion() / 2])


def test_a_subclass_with_another_loss_from_the_command_line(cli, mine, code):
    sgd = "--model.optimizer sgd --model.schedule constant --model.warmup_steps 0 --model.lr 1"
    flags = [*SHORT, *sgd.split(), "--data.batch_size", 32, "--data.train_size", 32]
    result = cli("fit", *flags, "--model", "my.Huber", "--model.delta", 0.1)
    assert "they are for the squared loss" in result.err
    [batch] = take(data(code=code, train_size=32).train_dataloader(), 1)
    w, _ = by_hand(
        BitwiseONNModule(width=32).bank,
        [(batch.y, batch.messages, batch.targets)] * 6,
        lambda w, _: torch.optim.SGD([w], 1.0),
        lambda s, t: nn.functional.huber_loss(s, t, reduction="none", delta=0.1),
    )
    torch.testing.assert_close(load_decoder(LAST.format(0)).bank.weight, w, rtol=1e-4, atol=1e-5)
    assert len(series("drift_max/bit_7")) == len(series("gram_largest/bit_7")) > 0
    assert mine.Huber.load_from_checkpoint(LAST.format(0)).delta == 0.1

    cli("fit", "--config", "runs/smoke/version_0/config.yaml", "--trainer.max_steps", 2)
    resume = ["fit", "--ckpt_path", LAST.format(1), "--trainer.max_steps", 6]
    assert "name it with --model." in cli(*resume, status=2).err
    cli(*resume, "--model", "my.Huber")
    assert torch.equal(*(load_decoder(LAST.format(i)).bank.weight for i in (0, 2)))


def test_a_deeper_net_trains_decodes_and_keeps_the_callbacks_that_apply(cli, mine, code):
    result = cli("fit", *TINY, "--model", "my.Deep", "--trainer.max_steps", 600, "--model.lr", 0.01)
    assert all(f"No {what} is logged" in result.err for what in ("drift", "Gram matrix"))
    assert series("val/mse_db")[-1] < -4
    with pytest.raises(InputError, match=r"custom model 'my\.Deep'"):
        load_decoder(LAST.format(0))
    decoder = load_decoder(LAST.format(0), model=mine.Deep)
    y, messages, _ = frames(code, 2000, 6.0)
    bits = decoder(y)
    assert (bits != messages).any(dim=1).float().mean() < 0.2
    # Dropout is off for decoding, even while the module is set to train.
    assert torch.equal(mine.Deep.load_from_checkpoint(LAST.format(0)).train().decoder()(y), bits)
    cli(*result.out.splitlines()[-1].split()[4:], "--data.test_size", 10)
    named = ["--model", "my.Deep", "--ebno_db", 2]
    cli("simulate", "--decoders", f"{LAST.format(0)}@list2", *named)
    cli("certify", "--ckpt_path", LAST.format(0), "--frames", 100, *named)


def test_a_loss_that_is_already_averaged_is_refused():
    class Averaged(BitwiseONNModule):
        def loss_terms(self, scores, targets):
            return nn.functional.mse_loss(scores, targets)

    with pytest.raises(InputError, match='reduction="none"'):
        trainer(max_steps=1).fit(Averaged(width=2), datamodule=data())


@pytest.mark.parametrize("precision", [32, 64])
def test_a_trainable_second_layer(code, tmp_path, precision):
    steady = {"optimizer": "sgd", "lr": 0.5, "schedule": "constant", "warmup_steps": 0}
    model = BitwiseONNModule(width=30, train_second_layer=True, init_scale=0.5, **steady)
    start, run = copy.deepcopy(model.bank), trainer(max_steps=4, precision=precision)
    run.fit(model, datamodule=data())
    run.save_checkpoint(tmp_path / "a.ckpt")
    bank = load_decoder(tmp_path / "a.ckpt").bank
    expected = by_hand(start, first_batches(code, 4), lambda w, a: torch.optim.SGD([w, a], 0.5))
    torch.testing.assert_close((bank.weight, bank.signs), expected, rtol=1e-4, atol=1e-4)
    assert (bank.signs.abs() - 1).abs().max() > 0.01


def test_plain_loaders_train_validate_save_and_predict(code, tmp_path):
    (y, messages, _), held = frames(code, 6000, (0.0, 5.0)), frames(code, 500, 3.0, seed=1)
    training = DataLoader(TensorDataset(y, messages.float()), 100, shuffle=True)
    validation = DataLoader(TensorDataset(held.y.double(), held.messages.long()), 128, shuffle=True)
    best = ModelCheckpoint(tmp_path, monitor="val/bler_sequential")
    names = ["MeanSquaredError", "ErrorRates", "NeuronDrift", "GramSpectrum", "TheoryPredictions"]
    attached = [*(getattr(callbacks, n)() for n in [*names, "Dashboard", "StepProgress"]), best]
    model, seen = BitwiseONNModule(width=128, features="coset", lr=0.05), StepSizes()
    options = {"enable_checkpointing": True, "enable_progress_bar": True, "limit_val_batches": 1.0}
    run = trainer(max_epochs=4, callbacks=[*attached, seen], **options)
    run.fit(model, training, validation)
    assert (len(seen.used), seen.used[-1]) == (240, pytest.approx(0.05 / 240))
    assert run.callback_metrics["gram_largest/bit_7"] > 0

    bits = torch.cat(trainer().predict(model, DataLoader(held.y, 64)))
    assert torch.equal(bits, model.decoder()(held.y))
    assert torch.equal(
        bits, torch.cat(trainer().predict(model, DataLoader(TensorDataset(held.y), 99)))
    )
    errors = {row["decoder"]: row["block_errors"] for row in model.results}
    assert errors["sequential"] == (bits != held.messages).any(dim=1).sum() < 3 * errors["ml"]
    assert errors["ml"] == (onn_polar.MLDecoder(code)(held.y) != held.messages).any(dim=1).sum()
    wrong = (load_decoder(best.best_model_path)(held.y) != held.messages).any(dim=1)
    assert wrong.float().mean() == pytest.approx(best.best_model_score)
    [metrics] = trainer().test(model, validation, verbose=False)
    assert metrics["test/bler_sequential"] == pytest.approx(errors["sequential"] / 500)
    more = trainer(max_epochs=5)
    more.fit(model, training, ckpt_path=best.best_model_path)
    assert more.global_step == 300


def test_a_plain_loader_has_the_bits_sent_for_targets(code):
    y, messages, _ = frames(code, 40, 2.0)
    model = BitwiseONNModule(width=16, optimizer="sgd", lr=0.5, schedule="constant", warmup_steps=0)
    start = copy.deepcopy(model.bank)
    trainer(max_epochs=2).fit(model, DataLoader(TensorDataset(y, messages), 40))
    w, _ = by_hand(
        start, [(y, messages, 2.0 * messages - 1)] * 2, lambda w, _: torch.optim.SGD([w], 0.5)
    )
    torch.testing.assert_close(model.bank.weight, w)
    for wrong, cause in [((y,), "pairs"), ((y, code.encode(messages)), r"\[\.\.\., 8\]")]:
        with pytest.raises(InputError, match=cause):
            trainer(max_epochs=1).fit(model, DataLoader(TensorDataset(*wrong), 40))


@pytest.mark.parametrize(
    "name",
    [
        "train/loss",
        "val/loss",
        "val_4dB/bler_sequential",
        "errors_oracle/bit_9",
        "mse_db_val/bit_9",
        "drift_max/bit_9",
        "gram_largest/bit_9",
    ],
)
def test_any_logged_scalar_can_be_monitored(tmp_path, name):
    stop, keep = (
        EarlyStopping(name, min_delta=1e9, patience=2),
        ModelCheckpoint(tmp_path, monitor=name),
    )
    ours = [callbacks.MeanSquaredError(), callbacks.NeuronDrift(), callbacks.GramSpectrum(4)]
    logger = CSVLogger(tmp_path)
    options = {"callbacks": [stop, keep, *ours], "logger": logger, "log_every_n_steps": 1}
    run = trainer(max_steps=99, enable_checkpointing=True, **options, **VALIDATING)
    run.fit(BitwiseONNModule(width=8), datamodule=data())
    assert run.global_step == 6
    with Path(logger.log_dir, "metrics.csv").open() as stream:
        logged = {int(row["step"]): float(row[name]) for row in csv.DictReader(stream) if row[name]}
    at_validations = [logged[step - (name == "train/loss")] for step in (2, 4, 6)]
    assert keep.best_model_score == pytest.approx(min(at_validations))


class Remote(Logger):
    """Like the loggers of tracking services, it has no folder of its own."""

    name, version = "remote", "0"

    def __init__(self):
        super().__init__()
        self.settings, self.metrics = {}, {}

    def log_hyperparams(self, params):
        self.settings |= params

    def log_metrics(self, metrics, step=None):
        for name, value in metrics.items():
            self.metrics.setdefault(name, []).append(value)


def test_any_logger_gets_the_scalars_and_settings_and_each_run_its_own_folder(cli):
    monitor = [
        "--trainer.callbacks+=LearningRateMonitor",
        "--trainer.callbacks.logging_interval=step",
    ]
    for _ in range(2):
        cli("fit", *SHORT, "--trainer.logger", f"{__name__}.Remote", *monitor)
    assert all(Path(LAST.format(i)).with_name("config.yaml").exists() for i in range(2))
    logger = Remote()
    options = {"logger": logger, "callbacks": [LearningRateMonitor("step")], "log_every_n_steps": 1}
    trainer(max_steps=4, **options, **VALIDATING).fit(BitwiseONNModule(width=8), datamodule=data())
    assert (logger.settings["model.width"], logger.settings["data.batch_size"]) == (8, 32)
    assert logger.metrics["lr-AdamW"] == logger.metrics["train/lr"]
    assert [len(logger.metrics[name]) for name in ("train/loss", "val_4dB/ber_ml")] == [4, 2]


def test_lr_find_serves_an_optimiser_of_your_own(empty_folder):
    class Plain(BitwiseONNModule):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=self.lr)

    model, run = Plain(width=16, lr=0.03), trainer(max_steps=2)
    found = Tuner(run).lr_find(model, datamodule=data(), min_lr=1e-3, num_training=30)
    run.fit(model, datamodule=data())
    assert run.optimizers[0].param_groups[0]["lr"] == found.suggestion() != 0.03


def test_an_optimiser_of_other_weights_is_refused(cli):
    other = nn.Linear(1, 1)
    with pytest.raises(InputError, match="none of this model's weights"):
        onn_polar.fit("configs/smoke.yaml", optimizer=lambda _: torch.optim.SGD(other.parameters()))
