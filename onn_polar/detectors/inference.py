"""The channel net's branch weights in one kernel, for when no gradient is wanted.

Each SIMD lane holds a position of a frame, and the hidden layer of a tile of positions stays in
the first cache. `hidden_layer.py` has the same sums for training. Each has a fixed order, so the
results depend neither on the threads nor on the other frames.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from onn_polar.simd.lanes import aligned, new_square, to_rows
from onn_polar.simd.launch import Buffer, compiled, kernel, routine, share
from onn_polar.simd.vectors import (
    WIDE_LANES,
    Vector,
    fma,
    greatest,
    item,
    load_wide,
    splat_wide,
    store,
)

_Pair: TypeAlias = tuple[Vector, Vector]

_TILE = 2 * WIDE_LANES  # positions
_NEURONS, _HISTORIES = 6, 4  # whose sums fit the registers at once


class Layers(NamedTuple):
    """A branch weighs its offset plus f . `to_weights`, where f = v . z + a . relu(w . z + c)."""

    w: Tensor  # [width, inputs]
    v: Tensor  # [outputs, inputs]
    c: Tensor  # [histories, width]
    a: Tensor  # [outputs, width]
    to_weights: Tensor  # [outputs, points]
    offsets: Tensor  # [histories, points]

    def pruned(self, tolerance: float) -> "Layers":
        """With the smallest neurons, whose sizes have at most this norm, as their linear halves.

        relu(x) is (x + |x|) / 2, and a size is that of a neuron's output for inputs of size 1.
        """
        w, v, c, a, to_weights, offsets = self
        squares = a.square().sum(dim=0) * (w.square().sum(dim=1) + c.square().mean(dim=0))
        ascending, order = squares.sort(stable=True)
        small = order[ascending.cumsum(dim=0) <= tolerance**2]
        kept, halves = order[len(small) :], a[:, small] / 2
        offsets = offsets + c[:, small] @ halves.T @ to_weights
        return Layers(w[kept], v + halves @ w[small], c[:, kept], a[:, kept], to_weights, offsets)


class _Net(NamedTuple):
    first: Buffer  # [groups, inputs, _NEURONS]: w and then v
    floors: Buffer  # [groups, width, _HISTORIES]: -c, since relu(h + c) is max(h, -c) + c
    a: Buffer
    to_weights: Buffer
    offsets: Buffer  # with that last c in them


@compiled
def _get(buffer: Buffer, at: int) -> _Pair:
    return load_wide(buffer, at), load_wide(buffer, at + WIDE_LANES)


@compiled
def _put(buffer: Buffer, row: int, value: _Pair) -> None:
    store(buffer, row * _TILE, value[0])
    store(buffer, row * _TILE + WIDE_LANES, value[1])


@compiled
def _added(total: _Pair, factor: float, value: _Pair) -> _Pair:
    return fma(factor, value[0], total[0]), fma(factor, value[1], total[1])


@compiled
def _above(value: _Pair, floor: float) -> _Pair:
    return greatest(value[0], floor), greatest(value[1], floor)


@routine
def _first_layer(first: Buffer, z: Buffer, used: int, hidden: Buffer) -> None:
    for group, w in enumerate(first):
        h0 = h1 = h2 = h3 = h4 = h5 = splat_wide(0.0), splat_wide(0.0)
        for i in range(used):
            x, at = _get(z, i * _TILE), i * _NEURONS
            h0, h1 = _added(h0, item(w, at), x), _added(h1, item(w, at + 1), x)
            h2, h3 = _added(h2, item(w, at + 2), x), _added(h3, item(w, at + 3), x)
            h4, h5 = _added(h4, item(w, at + 4), x), _added(h5, item(w, at + 5), x)
        for place, h in enumerate((h0, h1, h2, h3, h4, h5)):
            _put(hidden, group * _NEURONS + place, h)


@routine
def _second_layer(net: _Net, output: int, hidden: Buffer, scores: Buffer) -> None:
    """This output of f, for each history."""
    width = net.a.shape[1]
    for group, floors in enumerate(net.floors):
        f0 = f1 = f2 = f3 = _get(hidden, (width + output) * _TILE)
        for j in range(width):
            h, a, at = _get(hidden, j * _TILE), item(net.a, output * width + j), j * _HISTORIES
            f0 = _added(f0, a, _above(h, item(floors, at)))
            f1 = _added(f1, a, _above(h, item(floors, at + 1)))
            f2 = _added(f2, a, _above(h, item(floors, at + 2)))
            f3 = _added(f3, a, _above(h, item(floors, at + 3)))
        for place, f in enumerate((f0, f1, f2, f3)):
            _put(scores, group * _HISTORIES + place, f)


@routine
def _branches(net: _Net, hidden: Buffer, scores: Buffer, weights: Buffer) -> None:
    histories, points = net.offsets.shape
    for output in range(len(net.a)):
        _second_layer(net, output, hidden, scores)
        for point, factor in enumerate(net.to_weights[output]):
            for history in range(histories):
                row = history * points + point
                offset = splat_wide(item(net.offsets, row))
                total = _get(weights, row * _TILE) if output else (offset, offset)
                _put(weights, row, _added(total, factor, _get(scores, history * _TILE)))


@kernel
def _weigh(net: _Net, values: Buffer, places: Buffer, out: Buffer, member: int, team: int) -> None:
    (frames, channels, run), length = values.shape, out.shape[1]
    inputs, tiles = net.first.shape[1], -(-length // _TILE)
    samples, rows, square = inputs - len(places), np.arange(length), new_square()
    z, hidden = aligned(inputs, _TILE), aligned(len(net.first) * _NEURONS, _TILE)
    scores, weights = aligned(len(net.floors) * _HISTORIES, _TILE), aligned(net.offsets.size, _TILE)
    own = share(frames * tiles, member, team)
    for task in range(own.start, own.stop):
        frame, t = task // tiles, task % tiles * _TILE
        for shift in range(samples // channels):
            for channel in range(channels):
                at = (frame * channels + channel) * run + shift + t
                _put(z, shift * channels + channel, _get(values, at))
        used = samples
        for i in range(len(places)):
            _put(z, samples + i, _get(places, i * places.shape[1] + t))
            # Away from the ends, the flags are 0. Each is 1 from one end on.
            if places[i, t] or places[i, min(t + _TILE, length) - 1]:
                used = samples + i + 1
        _first_layer(net.first, z, used, hidden)
        _branches(net, hidden, scores, weights)
        to_rows(weights, square, out[frame], rows[t : t + _TILE])


def _grouped(rows: Tensor, size: int) -> Tensor:
    """[groups, columns, size], filled up with zeros."""
    return torch.unflatten(pad(rows, (0, 0, 0, -len(rows) % size)), 0, (-1, size)).mT


def branch_weights(layers: Layers, values: Tensor, places: Tensor) -> Tensor:
    """[frames, positions, histories * points], for float32 tensors on the CPU.

    z is a window of `values` [frames, positions + window - 1, channels], and then the position's
    row of `places` [positions, flags], whose first column is the constant 1.
    """
    w, v, c, a, to_weights, offsets = layers
    # With no floor below 0, a maximum is one of integers, which leaves the multipliers free.
    shift, w = c.amax(dim=0), w.clone()
    w[:, -places.shape[1]] += shift
    c = c - shift
    offsets = offsets + c @ a.T @ to_weights
    first, floors = _grouped(torch.cat([w, v]), _NEURONS), _grouped(c.abs(), _HISTORIES)
    net = first, floors, a, to_weights, offsets
    by_channel, by_flag = (pad(each.mT, (0, _TILE)).contiguous() for each in (values, places))
    out = np.empty((len(values), len(places), offsets.numel()), np.float32)
    given = _Net(*(each.detach().contiguous().numpy() for each in net))
    _weigh(given, by_channel.numpy(), by_flag.numpy(), out)
    return torch.from_numpy(out)
