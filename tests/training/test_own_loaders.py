"""Training on a user's own DataLoader."""

import copy

import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from support.frames import frames
from support.training import StepSizes, by_hand, trainer
from torch.utils.data import DataLoader, TensorDataset

import onn_polar
from onn_polar import BitwiseONNModule, InputError, callbacks, load_decoder

# Lightning's advice on what these tests do on purpose.
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*sampler has shuffling enabled"),
    pytest.mark.filterwarnings("ignore:You defined a `validation_step` but have no"),
    pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`"),
]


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
