"""The bank's Lightning module, driven from Python, against the paper and plain torch."""

import copy

import pytest
import torch
from support.frames import frames
from support.training import PAPER, by_hand, first_batches, small_data, trainer

from onn_polar import BitwiseONNModule, MLDecoder, PolarDataModule, load_decoder, soft_targets
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.parallel.ranks import Ranks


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


@pytest.mark.parametrize("precision", [32, 64])
def test_a_trainable_second_layer(code, tmp_path, precision):
    steady = {"optimizer": "sgd", "lr": 0.5, "schedule": "constant", "warmup_steps": 0}
    model = BitwiseONNModule(width=30, train_second_layer=True, init_scale=0.5, **steady)
    start, run = copy.deepcopy(model.bank), trainer(max_steps=4, precision=precision)
    run.fit(model, datamodule=small_data())
    run.save_checkpoint(tmp_path / "a.ckpt")
    bank = load_decoder(tmp_path / "a.ckpt").bank
    expected = by_hand(start, first_batches(code, 4), lambda w, a: torch.optim.SGD([w, a], 0.5))
    torch.testing.assert_close((bank.weight, bank.signs), expected, rtol=1e-4, atol=1e-4)
    assert (bank.signs.abs() - 1).abs().max() > 0.01


@pytest.mark.parametrize("features", ["binary", "signed", "coset"])
def test_labels_and_a_step_never_read_a_value_on_the_host(features):
    """Meta tensors have no values, so anything that would make a GPU synchronise fails here."""
    model = BitwiseONNModule(width=8, features=features).to("meta")
    y, messages, noise_var = (part.to("meta") for part in frames(model.code, 10, 0.0))
    targets = posterior_log_odds(model.code, y, messages, noise_var, None).float()
    model.bank.features.loss(model.bank(y, messages), targets).sum().backward()
    assert model.bank.weight.grad.is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("features", ["signed", "guided"])
def test_training_on_a_gpu(features):
    model = BitwiseONNModule(width=256, features=features, lr=0.03)
    data = PolarDataModule(ebno_db=2.0, batch_size=256, labels="exact", val_ebno_db=4)
    options = {"accelerator": "cuda", "devices": 1, "limit_val_batches": 1.0}
    trainer(max_steps=400, val_check_interval=400, **options).fit(model, datamodule=data)
    batch = next(iter(data.train_dataloader()))
    expected = soft_targets(model.code, *(part.cpu() for part in batch[:3]))
    assert batch.targets.is_cuda
    torch.testing.assert_close(batch.targets.cpu(), expected)
    assert model.results[-2]["bler"] < 4 * model.results[-1]["bler"]
