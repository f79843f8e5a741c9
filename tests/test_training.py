"""The data module and the Lightning module, driven from Python."""

import itertools

import pytest
import torch
from lightning.pytorch import Trainer

from onn_polar import (
    BitwiseONNModule,
    InputError,
    MLDecoder,
    PolarCode,
    PolarDataModule,
    soft_targets,
)
from onn_polar.parallel.ranks import Ranks

PAPER = {
    "optimizer": "sgd",
    "schedule": "constant",
    "warmup_steps": 0,
    "init_scale": 1.0,
    "paired_init": False,
}


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    defaults = {"accelerator": "cpu", "limit_val_batches": 0, "enable_model_summary": False}
    return Trainer(**quiet | defaults | options)


def take(loader, count):
    return list(itertools.islice(loader, count))


def test_batches_carry_exact_targets_over_the_whole_range():
    code = PolarCode.construct(16, 5)
    first, second = take(PolarDataModule(code, "-2:6", 4000).train_dataloader(), 2)
    torch.testing.assert_close(first.targets, soft_targets(code, *first[:3]))
    levels = -10 * torch.log10(2 * code.rate * first.noise_var)
    assert levels.quantile(torch.tensor([0, 0.5, 1])).tolist() == pytest.approx([-2, 2, 6], abs=0.2)
    assert not torch.equal(first.messages, second.messages)


@pytest.mark.parametrize(
    ("k", "options", "labels"),
    [(14, {}, ("exact", None)), (15, {}, ("list", 8)), (8, {"list_size": 4}, ("list", 4))],
)
def test_labels_are_exact_where_cheap(k, options, labels):
    data = PolarDataModule(PolarCode.construct(32, k), batch_size=8, **options)
    [batch] = take(data.train_dataloader(), 1)
    assert (data.source.labels, data.source.list_size) == labels
    torch.testing.assert_close(batch.targets, soft_targets(data.code, *batch[:3], labels[1]))


def test_a_fixed_set_is_the_same_in_every_pass_and_for_every_batch_size(code):
    def passes(batch_size, steps):
        data = PolarDataModule(code, batch_size=batch_size, train_size=5000)
        return torch.cat([batch.y for batch in take(data.train_dataloader(), steps)]).split(5000)

    first, second = passes(1500, 8)
    assert len(first.unique(dim=0)) == 5000
    assert not torch.equal(first, second)
    assert torch.equal(first.unique(dim=0), second.unique(dim=0))
    assert all(torch.equal(first, full) for full in passes(9999, 2))


def test_training_validation_and_test_share_no_frame(code):
    data = PolarDataModule(
        code, 2.0, val_size=900, val_ebno_db=1, test_size=900, test_ebno_db=[1, 2]
    )
    batches = [*take(data.train_dataloader(), 3), *data.val_dataloader(), *data.test_dataloader()]
    noise = torch.cat(
        [(b.y - 1 + 2 * code.encode(b.messages)) / b.noise_var.sqrt()[:, None] for b in batches]
    )
    assert len(noise[:, :3].round(decimals=3).unique(dim=0)) == len(noise) == 3 * 1024 + 4 * 900


@pytest.mark.parametrize("train_size", [None, 7])
def test_the_ranks_shares_make_up_the_batch(code, train_size):
    samples = PolarDataModule(code, batch_size=5, train_size=train_size).samples
    for step in range(4):
        shares = [samples.batch(step, Ranks(rank, 3)).targets for rank in range(3)]
        torch.testing.assert_close(torch.cat(shares), samples.batch(step, Ranks()).targets)


def test_one_sgd_step_is_equations_64_and_67():
    model = BitwiseONNModule(width=256, features="binary", bits=[15], **PAPER)
    data = PolarDataModule(batch_size=50, train_size=50)
    w, a = model.bank.weight[0].detach().clone(), model.bank.signs[0]
    trainer(max_steps=1).fit(model, datamodule=data)
    y, messages, _, targets, *_ = data.samples.batch(0, Ranks())
    z = torch.cat([y, messages[:, :7]], dim=1)
    errors = torch.relu(z @ w.T) @ a / 16 - targets[:, 7]
    gradient = a[:, None] * ((z @ w.T >= 0) * errors[:, None]).T @ z / (50 * 16)
    torch.testing.assert_close(w - model.bank.weight[0], 0.005 * gradient, rtol=1e-3, atol=3e-7)


@pytest.mark.parametrize("recipe", [{}, PAPER], ids=["adam", "sgd"])
@pytest.mark.parametrize("features", ["binary", "signed", "coset"])
def test_a_net_trained_alone_equals_its_twin_in_the_bank(recipe, features):
    models = [
        BitwiseONNModule(width=32, features=features, bits=bits, **recipe) for bits in (None, [10])
    ]
    start = models[1].bank.weight.detach().clone()
    for model in models:
        trainer(max_steps=20).fit(model, datamodule=PolarDataModule(batch_size=64))
    whole, alone = (model.bank.weight.detach() for model in models)
    assert torch.equal(whole[2, :, : alone.shape[2]], alone[0])
    assert not whole[2, :, alone.shape[2] :].any()
    assert not torch.equal(alone, start)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("linear", [0.5, 0.75, 0.5, 0.25]), ("cosine", [0.5, 0.85355, 0.5, 0.14645])],
)
def test_schedules(schedule, shares):
    model = BitwiseONNModule(width=2, lr=2.0, schedule=schedule, warmup_steps=2)
    run = trainer(max_steps=4)
    run.fit(model, datamodule=PolarDataModule(batch_size=2))
    assert [model.step_size(step) / 2 for step in range(4)] == pytest.approx(shares, abs=1e-5)
    assert run.optimizers[0].param_groups[0]["lr"] == model.step_size(3)


def test_epochs_are_passes_over_a_fixed_set():
    run = trainer(max_epochs=3)
    run.fit(BitwiseONNModule(width=2), datamodule=PolarDataModule(batch_size=4, train_size=10))
    assert run.global_step == 9
    with pytest.raises(InputError, match="no epochs"):
        trainer(max_epochs=3).fit(BitwiseONNModule(width=2), datamodule=PolarDataModule())


def test_double_precision_follows_single():
    models = [BitwiseONNModule(width=16, **PAPER) for _ in range(2)]
    for model, precision in zip(models, (32, 64), strict=True):
        data = PolarDataModule(batch_size=32, val_size=50)
        trainer(max_steps=5, precision=precision, limit_val_batches=1.0).fit(model, datamodule=data)
    torch.testing.assert_close(models[0].bank.weight, models[1].bank.weight.float())


def test_test_counts_are_those_of_the_decoder(checkpoint):
    model = BitwiseONNModule.load_from_checkpoint(checkpoint)
    data = PolarDataModule(test_size=3000, test_ebno_db=[1])
    [metrics] = trainer().test(model, datamodule=data, verbose=False)
    wrong = torch.cat([model.decoder()(b.y) != b.messages for b in data.test_dataloader()])
    row = next(row for row in model.results if row["decoder"] == "sequential")
    assert row["errors_per_bit"] == wrong.sum(dim=0).tolist()
    assert row["block_errors"] == wrong.any(dim=1).sum()
    assert metrics["test/ber_sequential_1dB"] == pytest.approx(wrong.float().mean())


def test_data_for_another_code_is_refused():
    data = PolarDataModule(PolarCode.construct(16, 4))
    with pytest.raises(InputError, match="the data is for"):
        trainer(max_steps=1).fit(BitwiseONNModule(width=2), datamodule=data)


def test_the_baseline_is_decoded_once_a_run_and_anew_for_other_frames(monkeypatch):
    decoded, decode = [], MLDecoder.decide
    monkeypatch.setattr(
        MLDecoder, "decide", lambda self, y: decoded.append(len(y)) or decode(self, y)
    )
    model = BitwiseONNModule(width=8)
    for seed in (0, 1):
        data = PolarDataModule(batch_size=8, val_size=500, val_ebno_db=0, seed=seed)
        run = trainer(max_steps=3, val_check_interval=1, limit_val_batches=1.0)
        run.fit(model, datamodule=data)
        batch = list(data.val_dataloader())[-1]
        expected = (decode(MLDecoder(model.code), batch.y) != batch.messages).sum()
        assert model.results[-1]["bit_errors"] == expected
    assert sum(decoded) == 2 * 2 * 500


def test_the_default_training_range_leaves_clean_frames_a_margin(code):
    """Trained from -1 to 2 dB alone, this net loses the margin, and later gets them all wrong."""
    model = BitwiseONNModule(width=2048, features="coset", bits=[7], lr=0.05)
    trainer(max_steps=1500).fit(model, datamodule=PolarDataModule(batch_size=1024))
    messages = torch.tensor(list(itertools.product([0, 1], repeat=8)), dtype=torch.int8)
    estimates = model(1.0 - 2 * code.encode(messages), messages)
    assert (estimates[:, 0] * (2 * messages[:, 0] - 1)).min() > 0.35
