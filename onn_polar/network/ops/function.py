"""The autograd function through which every fast path runs.

It takes the weights as an input, rather than writing `.grad`, so that DDP reduces the gradient.
"""

from typing import Any, Protocol, cast

import torch
from torch import Tensor

from onn_polar.network.ops.layout import Layout


class Path(Protocol):
    """One implementation. `kept` is whatever its forward pass saved for the gradient."""

    def forward(
        self, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, training: bool
    ) -> tuple[Tensor, Any]: ...

    def gradient(
        self, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, errors: Tensor, kept: Any
    ) -> Tensor: ...


class _Bank(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, path: Path
    ) -> Tensor:
        outputs, kept = path.forward(weight, signs, z, layout, True)
        ctx.save_for_backward(weight, signs, z)
        ctx.layout, ctx.path, ctx.kept = layout, path, kept
        return outputs

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        # The loss outlives its step, and would keep the masks alive through the next one.
        kept, ctx.kept = ctx.kept, None
        gradient = ctx.path.gradient(*ctx.saved_tensors, ctx.layout, errors, kept)
        return gradient, None, None, None, None


def outputs(weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, path: Path) -> Tensor:
    """Equation (2) by `path`, differentiable in the weights only."""
    if len(z) != sum(layout.counts) or z.shape[1] < max(layout.sizes):
        raise ValueError(f"inputs of shape {list(z.shape)} do not match {layout}")
    z = z.to(weight.dtype)
    if torch.is_grad_enabled() and weight.requires_grad:
        return cast(Tensor, _Bank.apply(weight, signs, z, layout, path))  # type: ignore[no-untyped-call]
    return path.forward(weight.detach(), signs, z, layout, False)[0]
