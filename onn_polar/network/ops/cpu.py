"""The bank in float32 on the CPU, with the hidden layer kept in registers.

Forward, a tile of three vectors of rows meets four neurons at a time, and only the sign of each
hidden value is kept: one bit where autograd keeps 32. The gradient is then a product with a 0/1
matrix, which needs no multiplications. For every six rows, all 64 subset sums of e_l z_l go in a
table, and a neuron's six sign bits pick its entry (the "four Russians" method).

Each output and each gradient entry is summed in a fixed order by one thread, so results do not
depend on the thread count or the vectors' length, nor a row's output on the rest of the batch.
Each thread takes the next piece of work when it is free, so none waits long for a slower one.
"""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from onn_polar.network.ops.layout import Layout
from onn_polar.simd.lanes import aligned
from onn_polar.simd.launch import Buffer, compiled, kernel
from onn_polar.simd.vectors import (
    WIDE_LANES,
    Vector,
    fma,
    load,
    load_wide,
    maximum,
    sign_bits,
    splat_wide,
    store,
    take_turn,
)

Triple: TypeAlias = tuple[Vector, Vector, Vector]

TILE = 3 * WIDE_LANES  # rows
_BLOCK = 24  # rows and columns that the gradient takes at once, so that its tables fit the L1 cache
_MASK = np.dtype(np.uint32 if TILE <= 32 else np.uint64)
_GROUP = 6  # rows to a table of subset sums
_NEURONS = 2048  # neurons to a gradient task, whose sums then stay in the L2 cache
_MAX_MASK_BYTES = 2**29  # past this, the gradient recomputes the signs in pieces


@compiled
def _load3(array: Buffer, at: Any) -> Triple:
    return load(array, at), load(array, at + 8), load(array, at + 16)


@compiled
def _store3(array: Buffer, at: int, value: Triple) -> None:
    store(array, at, value[0])
    store(array, at + 8, value[1])
    store(array, at + 16, value[2])


@compiled
def _add3(a: Triple, b: Triple) -> Triple:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@compiled
def _fma3(scale: Any, a: Triple, b: Triple) -> Triple:
    return fma(scale, a[0], b[0]), fma(scale, a[1], b[1]), fma(scale, a[2], b[2])


@compiled
def _relu3(a: Triple) -> Triple:
    return maximum(0.0, a[0]), maximum(0.0, a[1]), maximum(0.0, a[2])


@compiled
def _signs3(a: Triple) -> int:
    return sign_bits(a[0]) | sign_bits(a[1]) << WIDE_LANES | sign_bits(a[2]) << 2 * WIDE_LANES  # type: ignore[no-any-return]


@compiled
def outputs_of_tile(
    w: Buffer, a: Buffer, columns: Buffer, size: int, masks: Buffer, outputs: Buffer
) -> None:
    """One net's outputs for the rows that are stored by input in `columns` [inputs, TILE]."""
    last = len(w) - 1
    zero = splat_wide(0.0), splat_wide(0.0), splat_wide(0.0)
    total = zero
    for j in range(0, len(w), 4):
        # A width that is no multiple of four repeats its last neuron, with weight zero.
        j0, j1 = np.uintp(j), np.uintp(min(j + 1, last))
        j2, j3 = np.uintp(min(j + 2, last)), np.uintp(min(j + 3, last))
        h0 = h1 = h2 = h3 = zero
        for i in range(size):
            z = (
                load_wide(columns, i * TILE),
                load_wide(columns, i * TILE + WIDE_LANES),
                load_wide(columns, i * TILE + 2 * WIDE_LANES),
            )
            h0 = _fma3(w[j0, i], z, h0)
            h1 = _fma3(w[j1, i], z, h1)
            h2 = _fma3(w[j2, i], z, h2)
            h3 = _fma3(w[j3, i], z, h3)
        if len(masks):
            masks[j0], masks[j1] = _signs3(h0), _signs3(h1)
            masks[j2], masks[j3] = _signs3(h2), _signs3(h3)
        four = _fma3(a[j0], _relu3(h0), zero)
        four = _fma3(a[j1] if j + 1 <= last else np.float32(0), _relu3(h1), four)
        four = _fma3(a[j2] if j + 2 <= last else np.float32(0), _relu3(h2), four)
        four = _fma3(a[j3] if j + 3 <= last else np.float32(0), _relu3(h3), four)
        total = _add3(total, four)
    for part in range(3):
        store(outputs, part * WIDE_LANES, total[part] * len(w) ** -0.5)


@kernel
def _forward(
    weight: Buffer,
    signs: Buffer,
    z: Buffer,
    tiles: Buffer,
    out: Buffer,
    masks: Buffer,
    taken: Buffer,
    member: int,
    team: int,
) -> None:
    columns, outputs = aligned(z.shape[1], TILE), np.empty(TILE, np.float32)
    while True:
        tile = take_turn(taken)
        if tile >= len(tiles):
            return
        net, size, first, count = tiles[tile]
        for row in range(TILE):
            for i in range(size):
                columns[i, row] = z[first + min(row, count - 1), i]
        outputs_of_tile(weight[net], signs[net], columns, size, masks[tile], outputs)
        for row in range(count):
            out[first + row] = outputs[row]


@compiled
def _fill_tables(tables: Buffer, z: Buffer, errors: Buffer, column: int, size: int) -> None:
    """tables[g, b] = the sum of e_l z_l over the rows l of group g whose bit in b is set."""
    for row in range(_BLOCK):
        for i in range(_BLOCK):
            inside = row < len(z) and column + i < size
            value = errors[row] * z[row, np.uintp(column + i)] if inside else 0
            tables[row // _GROUP, 1 << row % _GROUP, i] = value
    # In a loop of its own, since a vector load has to wait for single values just stored.
    for row in range(_BLOCK):
        group, bit = row // _GROUP, 1 << row % _GROUP
        base = (group << _GROUP) * _BLOCK
        term = _load3(tables, base + bit * _BLOCK)
        for rest in range(1, bit):
            _store3(
                tables,
                base + (bit + rest) * _BLOCK,
                _add3(term, _load3(tables, base + rest * _BLOCK)),
            )


@compiled
def _add_subsets(sums: Buffer, tables: Buffer, masks: Buffer, first_row: int) -> None:
    for j in range(len(masks)):
        active = ~np.intp(masks[j]) >> first_row
        total = _load3(sums, j * _BLOCK)
        for group in range(_BLOCK // _GROUP):
            entry = group << _GROUP | active >> group * _GROUP & (1 << _GROUP) - 1
            total = _add3(total, _load3(tables, entry * _BLOCK))
        _store3(sums, j * _BLOCK, total)


@kernel
def _gradient(
    signs: Buffer,
    z: Buffer,
    errors: Buffer,
    tiles: Buffer,
    masks: Buffer,
    tasks: Buffer,
    result: Buffer,
    taken: Buffer,
    member: int,
    team: int,
) -> None:
    width = signs.shape[1]
    scale = np.float32(width**-0.5)
    tables = np.zeros((_BLOCK // _GROUP, 1 << _GROUP, _BLOCK), np.float32)
    sums = np.empty((min(_NEURONS, width), _BLOCK), np.float32)
    while True:
        task = take_turn(taken)
        if task >= len(tasks):
            return
        first_tile, end_tile, neuron, column = tasks[task]
        net, size = tiles[first_tile, 0], tiles[first_tile, 1]
        end = min(neuron + _NEURONS, width)
        sums.fill(0)
        for tile in range(first_tile, end_tile):
            first, count = tiles[tile, 2], tiles[tile, 3]
            for row in range(0, count, _BLOCK):
                rows = slice(first + row, first + min(row + _BLOCK, count))
                _fill_tables(tables, z[rows], errors[rows], column, size)
                _add_subsets(sums, tables, masks[tile, neuron:end], row)
        for j in range(end - neuron):
            factor = signs[net, neuron + j] * scale
            target = result[net, neuron + j, column:]
            for i in range(min(_BLOCK, size - column)):
                target[i] += factor * sums[j, i]


@lru_cache(maxsize=32)
def _tiles(layout: Layout) -> Buffer:
    """One row (net, inputs, first row, rows) per tile."""
    counts, starts = np.array(layout.counts), np.array(layout.starts)
    per_net = -(-counts // TILE)
    net = np.repeat(np.arange(len(counts)), per_net)
    offset = (np.arange(len(net)) - (per_net.cumsum() - per_net)[net]) * TILE
    rows = np.minimum(counts[net] - offset, TILE)
    return np.stack([net, np.array(layout.sizes)[net], starts[net] + offset, rows], axis=1)


@lru_cache(maxsize=32)
def _tasks(layout: Layout, width: int, piece: range) -> Buffer:
    """One row (first tile, end tile, first neuron, first column) per block of the gradient.

    They are for a `piece` of the tiles, and count from its start.
    """
    tiles = _tiles(layout)[piece]
    firsts = np.unique(tiles[:, 0], return_index=True)[1].tolist()
    tasks = [
        (first, end, neuron, column)
        for neuron in range(0, width, _NEURONS)
        for first, end in zip(firsts, [*firsts[1:], len(tiles)], strict=False)
        for column in range(0, tiles[first, 1], _BLOCK)
    ]
    return np.array(tasks, np.int64).reshape(-1, 4)


def _buffers(*tensors: Tensor) -> list[Buffer]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _run_forward(
    weight: Tensor, signs: Tensor, z: Tensor, tiles: Buffer, keep_masks: bool
) -> tuple[Tensor, Buffer]:
    outputs = z.new_empty(len(z))
    masks = np.empty((len(tiles), weight.shape[1] * keep_masks), _MASK)
    w, a, rows, out = _buffers(weight, signs, z, outputs)
    _forward(w, a, rows, tiles, out, masks, np.zeros(1, np.int64))
    return outputs, masks


def forward(
    weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, training: bool
) -> tuple[Tensor, Buffer | None]:
    """The outputs, and the sign masks if they are needed and small enough to keep."""
    tiles = _tiles(layout)
    keep = training and _MASK.itemsize * len(tiles) * weight.shape[1] <= _MAX_MASK_BYTES
    outputs, masks = _run_forward(weight, signs, z, tiles, keep)
    return outputs, masks if keep else None


def gradient(
    weight: Tensor, signs: Tensor, z: Tensor, layout: Layout, errors: Tensor, kept: Buffer | None
) -> Tensor:
    """Equation (67), from the masks that `forward` kept or from fresh ones."""
    width = weight.shape[1]
    result, all_tiles = np.zeros(weight.shape, np.float32), _tiles(layout)
    a, rows, e = _buffers(signs, z, errors)
    most = max(1, _MAX_MASK_BYTES // (_MASK.itemsize * width))
    for first in range(0, len(all_tiles), most):
        tiles = all_tiles[first : first + most]
        masks = _run_forward(weight, signs, z, tiles, True)[1] if kept is None else kept
        tasks = _tasks(layout, width, range(first, first + len(tiles)))
        _gradient(a, rows, e, tiles, masks, tasks, result, np.zeros(1, np.int64))
    return torch.from_numpy(result)
