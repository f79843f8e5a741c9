"""The loss of a detector: -log P(the bits sent | y), normalised over all 2^n words by BCJR."""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from onn_polar.channels.trellis import branches_of
from onn_polar.detectors.bcjr import branch_posteriors


class _WordLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, branches: Tensor) -> tuple[Tensor, Tensor]:
        logs = branch_posteriors(weights).to(weights)
        sent = branches[..., None]
        odds = (logs.gather(2, sent | 1) - logs.gather(2, sent & ~1))[..., 0]
        # The floor keeps exp off its slow underflow path.
        shares = logs.sub_(logs.amax(dim=2, keepdim=True)).clamp_(min=-40).exp_()
        shares /= shares.sum(dim=2, keepdim=True)
        ctx.gradient = shares.scatter_add_(2, sent, shares.new_full(sent.shape, -1))
        ctx.mark_non_differentiable(odds)
        bits = (branches & 1).double()
        loss = binary_cross_entropy_with_logits(odds.double(), bits, reduction="sum")
        return loss, odds

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient * scale.to(ctx.gradient), None


def word_loss(weights: Tensor, bits: Tensor) -> tuple[Tensor, Tensor]:
    """Its sum over the frames, and each bit's log-odds of being 1, given the bits before it.

    `weights` [frames, n, branches] are those of a `Trellis`, for the bits [frames, n].
    """
    branches = branches_of(bits, weights.shape[2].bit_length() - 2)
    return cast(tuple[Tensor, Tensor], _WordLoss.apply(weights, branches))
