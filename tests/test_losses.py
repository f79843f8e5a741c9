import numpy as np
import pytest
import torch
from conftest import TINY, frames

from onn_polar import BitwiseONNModule, Features, InputError, load_decoder, soft_targets
from onn_polar.network.losses import LOSSES


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_is_least_where_the_estimate_is_the_target(loss):
    scores, target = torch.linspace(-4, 4, 8001, dtype=torch.float64), 0.6
    best = scores[loss.terms(scores, torch.full_like(scores, target)).argmin()]
    assert loss.estimate(best).item() == pytest.approx(target, abs=1e-3)
    assert loss.log_odds(best).item() == pytest.approx(np.log(0.8 / 0.2), abs=5e-3)


def test_a_logistic_bank_keeps_its_loss(cli, code):
    options = "--model.loss logistic --model.features coset --model.lr 0.2 --data.ebno_db 2"
    cli("fit", *TINY, *options.split(), "--trainer.default_root_dir", "out")
    path = "out/version_0/last.ckpt"
    y, messages, noise_var = frames(code, 2000, 2.0)
    exact = soft_targets(code, y, messages, noise_var)
    soft = load_decoder(path).soft(y, messages)
    assert (soft - exact).square().mean() < 0.1
    assert torch.allclose(BitwiseONNModule.load_from_checkpoint(path)(y, messages), soft)
    assert soft.abs().median() < 1
    assert "cannot change" in cli("fit", "--ckpt_path", path, "--model.loss=mse", status=2).err


class OwnLoss(Features):
    def inputs(self, y, prefix):
        return y

    def loss(self, scores, targets):
        return (scores - targets).abs()


@pytest.mark.parametrize(
    ("features", "loss", "cause"),
    [("guided", "mse", "own"), (OwnLoss, "logistic", "own"), ("signed", "hinge", "mse, logistic")],
)
def test_a_loss_that_cannot_be_obeyed_is_refused(features, loss, cause):
    with pytest.raises(InputError, match=cause):
        BitwiseONNModule(width=2, features=features, loss=loss)
