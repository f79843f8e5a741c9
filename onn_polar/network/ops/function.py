"""The autograd function through which every fast path runs.

It takes the weights as an input, rather than writing `.grad`, so that DDP reduces the gradient.
"""

from typing import Any, Protocol, cast

import torch
from torch import Tensor

from onn_polar.network.ops.layout import Layout


class Implementation(Protocol):
    """One way to compute a bank. `kept` is whatever its forward pass saved for the gradient."""

    def forward(
        self, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, training: bool
    ) -> tuple[Tensor, Any]: ...

    def gradient(
        self, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, errors: Tensor, kept: Any
    ) -> Tensor: ...


class _Bank(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, path: Implementation
    ) -> Tensor:
        outputs, kept = path.forward(weight, signs, z, layout, True)
        ctx.save_for_backward(weight, signs, z)
        ctx.layout, ctx.path, ctx.kept = layout, path, kept
        return outputs

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        # The loss outlives its step, and would keep the masks alive through the next one.
        kept, ctx.kept = ctx.kept, None
        weight, signs, z = ctx.saved_tensors
        if not ctx.needs_input_grad[1]:
            gradient = ctx.path.gradient(weight, signs, z, ctx.layout, errors, kept)
            return gradient, None, None, None, None
        # relu(w . z) is w . z where it is active, so one sum over the rows serves both layers.
        shared = ctx.path.gradient(weight, torch.ones_like(signs), z, ctx.layout, errors, kept)
        return shared * signs[:, :, None], (shared * weight).sum(dim=2), None, None, None


def outputs(
    weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, path: Implementation
) -> Tensor:
    """Equation (2) by `path`, differentiable in the two layers, and not in the inputs."""
    if len(z) != sum(layout.counts) or z.shape[1] < max(layout.sizes):
        raise ValueError(f"inputs of shape {list(z.shape)} do not match {layout}")
    z = z.to(weight.dtype)
    if torch.is_grad_enabled() and (weight.requires_grad or signs.requires_grad):
        return cast(Tensor, _Bank.apply(weight, signs, z, layout, path))
    return path.forward(weight.detach(), signs.detach(), z, layout, False)[0]
