"""The losses, and which inputs take which."""

import numpy as np
import pytest
import torch

from onn_polar import BitwiseONNModule, Features, InputError
from onn_polar.network.losses import LOSSES


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_is_least_where_the_estimate_is_the_target(loss):
    scores, target = torch.linspace(-4, 4, 8001, dtype=torch.float64), 0.6
    best = scores[loss.terms(scores, torch.full_like(scores, target)).argmin()]
    assert loss.estimate(best).item() == pytest.approx(target, abs=1e-3)
    assert loss.log_odds(best).item() == pytest.approx(np.log(0.8 / 0.2), abs=5e-3)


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
