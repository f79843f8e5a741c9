"""Which implementation of the bank runs where."""

import logging
from functools import cache

import torch
from torch import Tensor

from onn_polar.network.ops import cpu, function, reference, tiled
from onn_polar.network.ops.layout import Layout

log = logging.getLogger(__name__)

PRECISIONS = ("float32", "tf32", "bf16")


def exact_problem(width: int, layout: Layout) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Weights, signs, inputs and errors in multiples of 1/4, whose products even bf16 holds.

    No rounding can then flip a neuron, and some neurons sit exactly at 0.
    """
    source = torch.Generator().manual_seed(width)

    def draw(*shape: int) -> Tensor:
        return torch.randint(-7, 8, shape, generator=source) / 4

    used = torch.arange(max(layout.sizes)) < torch.tensor(layout.sizes)[:, None]
    rows = used.repeat_interleave(torch.tensor(layout.counts), dim=0)
    weight = draw(len(used), width, used.shape[1]) * used[:, None]
    return weight, (draw(len(used), width) + 0.1).sign(), draw(*rows.shape) * rows, draw(len(rows))


def check_path(
    path: function.Implementation, device: torch.device, width: int, layout: Layout
) -> None:
    """Raise AssertionError unless `path` equals autograd on the CPU, in value and gradient."""
    with torch.inference_mode(False), torch.enable_grad():
        weight, signs, z, errors = exact_problem(width, layout)
        expected = reference.outputs(weight.requires_grad_(), signs, z, layout)
        found = function.outputs(
            weight.to(device), signs.to(device), z.to(device), layout, path
        ).cpu()
        results = [(v, torch.autograd.grad(v, weight, errors)) for v in (found, expected)]
        torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


@cache
def _gpu_path(device: torch.device, precision: str) -> function.Implementation:
    try:
        from onn_polar.network.ops.fused import Fused

        check_path(Fused(precision), device, 1100, Layout((70, 0, 5), (24, 3, 40)))
    # Triton may be missing, lack a compiler, or not know this GPU, each with its own error.
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        log.warning("the fused kernels failed their check (%s); using the slower tiled path", cause)
        return tiled
    return Fused(precision)


def fastest_path(weight: Tensor, gpu_precision: str) -> function.Implementation:
    """Fused kernels for float32 on the CPU or on CUDA, and torch operations for the rest."""
    if weight.dtype == torch.float32 and weight.is_cuda:
        return _gpu_path(weight.device, gpu_precision)
    return cpu if weight.dtype == torch.float32 and weight.is_cpu else tiled
