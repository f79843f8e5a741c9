"""The bank as two Triton kernels, which never write the hidden layer to memory.

Neither uses atomics, so results are repeatable. Padding is zero in both the weights and the
inputs, so the kernels need not know each net's own input size.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from onn_polar.network.ops.layout import Layout

BLOCKS = {"ROWS": 64, "NEURONS": 64, "COLUMNS": 32}
_NEURONS_PER_PROGRAM = 1024  # forward, wide nets are split so that small batches fill the GPU


@triton.jit  # type: ignore[untyped-decorator]
def _product(a: tl.tensor, b: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    if PRECISION == "bf16":
        total = tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16), total)
    elif PRECISION == "tf32":
        total = tl.dot(a, b, total, input_precision="tf32")
    else:
        total = tl.dot(a, b, total, input_precision="ieee")
    return total


@triton.jit  # type: ignore[untyped-decorator]
def _hidden(
    z_rows: tl.tensor,
    row_mask: tl.tensor,
    w_rows: tl.tensor,
    neuron_mask: tl.tensor,
    inputs: tl.tensor,
    ROWS: tl.constexpr,
    NEURONS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """w . z as [ROWS, NEURONS], given a pointer to each row of z and of w."""
    hidden = tl.zeros((ROWS, NEURONS), tl.float32)
    for first in range(0, inputs, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        used = columns < inputs
        z = tl.load(z_rows[:, None] + columns[None, :], row_mask[:, None] & used[None, :], 0.0)
        w = tl.load(w_rows[None, :] + columns[:, None], neuron_mask[None, :] & used[:, None], 0.0)
        hidden = _product(z, w, hidden, PRECISION)
    return hidden


@triton.jit  # type: ignore[untyped-decorator]
def forward_kernel(
    weight: tl.tensor,
    signs: tl.tensor,
    z: tl.tensor,
    starts: tl.tensor,
    partial: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
    inputs: tl.tensor,
    share: tl.tensor,
    ROWS: tl.constexpr,
    NEURONS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """One program per tile of rows, net, and `share` of the neurons."""
    net, part = tl.program_id(1).to(tl.int64), tl.program_id(2)
    first, end = tl.load(starts + net) + tl.program_id(0) * ROWS, tl.load(starts + net + 1)
    if first < end:
        rows = first + tl.arange(0, ROWS)
        total = tl.zeros((ROWS,), tl.float32)
        for neuron in range(part * share, tl.minimum((part + 1) * share, width), NEURONS):
            neurons = neuron + tl.arange(0, NEURONS)
            real, at = neurons < width, net * width + neurons
            hidden = _hidden(
                z + rows * inputs,
                rows < end,
                weight + at * stride,
                real,
                inputs,
                ROWS,
                NEURONS,
                COLUMNS,
                PRECISION,
            )
            active = tl.where(hidden < 0, 0.0, hidden)
            total += tl.sum(active * tl.load(signs + at, real, 0.0)[None, :], axis=1)
        tl.store(partial + rows * tl.num_programs(2) + part, total, rows < end)


@triton.jit  # type: ignore[untyped-decorator]
def gradient_kernel(
    weight: tl.tensor,
    signs: tl.tensor,
    z: tl.tensor,
    starts: tl.tensor,
    errors: tl.tensor,
    result: tl.tensor,
    scale: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
    inputs: tl.tensor,
    ROWS: tl.constexpr,
    NEURONS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """One program per block of neurons, net, and block of columns. It recomputes the signs."""
    net = tl.program_id(1).to(tl.int64)
    neurons = tl.program_id(0) * NEURONS + tl.arange(0, NEURONS)
    columns = tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS)
    real, at, end = neurons < width, net * width + neurons, tl.load(starts + net + 1)
    total = tl.zeros((NEURONS, COLUMNS), tl.float32)
    for first in range(tl.load(starts + net), end, ROWS):
        rows = first + tl.arange(0, ROWS).to(tl.int64)
        hidden = _hidden(
            z + rows * inputs,
            rows < end,
            weight + at * stride,
            real,
            inputs,
            ROWS,
            NEURONS,
            COLUMNS,
            PRECISION,
        )
        inside = (rows < end)[:, None] & (columns < inputs)[None, :]
        weighted = tl.load(z + rows[:, None] * inputs + columns[None, :], inside, 0.0)
        weighted *= tl.load(errors + rows, rows < end, 0.0)[:, None]
        total = _product(tl.trans(tl.where(hidden >= 0, 1.0, 0.0)), weighted, total, PRECISION)
    total *= scale * tl.load(signs + at, real, 0.0)[:, None]
    inside = real[:, None] & (columns < stride)[None, :]
    tl.store(result + at[:, None] * stride + columns[None, :], total, inside)


@lru_cache(maxsize=64)
def _starts(layout: Layout, device: torch.device) -> Tensor:
    """Cached, because copying it to the device makes the host wait."""
    return torch.tensor(layout.starts, device=device)


def _aligned(tensor: Tensor) -> Tensor:
    """For an address that is no multiple of 16, Triton would compile another, unchecked, kernel."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor


@dataclass(frozen=True)
class Fused:
    """`precision` is that of the products: float32, tf32 or bf16. Sums are always float32."""

    precision: str

    def forward(
        self, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, training: bool
    ) -> tuple[Tensor, None]:
        nets, width, stride = weight.shape
        share = max(_NEURONS_PER_PROGRAM, triton.next_power_of_2(width) // 1024)
        partial = z.new_empty(len(z), triton.cdiv(width, share))
        grid = (triton.cdiv(max(layout.counts), BLOCKS["ROWS"]), nets, partial.shape[1])
        if len(z):
            with torch.cuda.device_of(z):
                forward_kernel[grid](
                    *map(_aligned, (weight, signs, z)),
                    *(_starts(layout, z.device), partial, width, stride, z.shape[1], share),
                    **BLOCKS,
                    PRECISION=self.precision,
                )
        return partial.sum(dim=1) * width**-0.5, None

    def gradient(
        self, weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, errors: Tensor, kept: None
    ) -> Tensor:
        if not len(z):
            return torch.zeros_like(weight)
        nets, width, stride = weight.shape
        result = weight.new_empty(weight.shape)
        grid = (triton.cdiv(width, BLOCKS["NEURONS"]), nets, triton.cdiv(stride, BLOCKS["COLUMNS"]))
        with torch.cuda.device_of(z):
            gradient_kernel[grid](
                *map(_aligned, (weight, signs, z)),
                *(
                    _starts(layout, z.device),
                    _aligned(errors),
                    result,
                    width**-0.5,
                    width,
                    stride,
                    z.shape[1],
                ),
                **BLOCKS,
                PRECISION=self.precision,
            )
        return result
