"""The front end: a least-squares estimate of each symbol, from far more samples than a net sees.

It is a linear equaliser, with Volterra terms on the nearest samples. Least squares needs little
data for that. How far it reaches, and how many products it has, are chosen by cross-validation.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, pad

_REACHES = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_MOST_TAPS = 520
# How many of the nearest values go into products of two, and into products of three.
_PRODUCTS = ((0, 0), (6, 4), (10, 6), (14, 8), (18, 10))
_LIMIT = 4.0  # deviations, at which a value is held within a product, so that no impulse is cubed
_FOLDS = 4
_SYMBOLS, _SYMBOLS_PER_PIECE = 2**16, 2**12
_RIDGE = 1e-5
_WORTHWHILE = 0.998  # a larger model must bring the held-out error down to this share


def in_margins(scaled: Tensor, symbols: int, margin: int) -> Tensor:
    """Frames [frames, any, values] whose margins are cut to this size, or filled up with zeros."""
    more = margin - (scaled.shape[1] - symbols) // 2
    return pad(scaled, (0, 0, more, more))


def _windows(scaled: Tensor, reach: int) -> Tensor:
    values = scaled.shape[2]
    return scaled.flatten(1).unfold(1, (2 * reach + 1) * values, values)


def _middle(size: int, count: int) -> range:
    return range(size)[max(size - count, 0) // 2 :][:count]


class _Regression:
    """The normal equations for the symbols, by fold, from which any subset of inputs is solved."""

    def __init__(self, inputs: Callable[[Tensor], Tensor], scaled: Tensor, symbols: Tensor) -> None:
        """`symbols` [frames, some, axes] are the first of each frame. A constant is input 0."""
        step = -(-symbols.shape[:2].numel() // _SYMBOLS)
        rows, size = torch.arange(len(scaled))[::step], -(-_SYMBOLS_PER_PIECE // symbols.shape[1])

        def moments(piece: Tensor) -> Tensor:
            z = torch.cat([inputs(scaled[piece])[:, : symbols.shape[1]], symbols[piece]], dim=2)
            z = pad(z.flatten(0, 1), (1, 0), value=1)
            return (z.T @ z).double()

        folds = [sum(map(moments, fold.split(size))) for fold in rows.tensor_split(_FOLDS)]
        self._folds, self._axes = torch.stack(folds), symbols.shape[2]  # type: ignore[arg-type]
        self._all = self._folds.sum(dim=0)

    def _solved(self, moments: Tensor, used: list[int]) -> Tensor:
        own = moments[..., used, :]
        ridge = _RIDGE * self._all[0, 0] * torch.eye(len(used))
        solved: Tensor = torch.linalg.solve(own[..., used] + ridge, own[..., -self._axes :])
        return solved

    def weights(self, used: list[int]) -> Tensor:
        """[inputs, axes], which are 0 for all but those `used`."""
        weights = torch.zeros(len(self._all) - self._axes, self._axes)
        weights[used] = self._solved(self._all, used).float()
        return weights

    def error(self, used: list[int]) -> float:
        """The mean squared error of each fold, under the weights that the others give."""
        weights = self._solved(self._all - self._folds, used)
        errors = torch.cat([weights, -torch.eye(self._axes).expand(_FOLDS, -1, -1)], dim=1)
        kept = [*used, *range(-self._axes, 0)]
        squares = (errors * (self._folds[:, kept][:, :, kept] @ errors)).sum()
        return max(float(squares / self._all[0, 0]), _RIDGE)


def smallest_good(errors: dict[int, float]) -> int:
    """The first key whose error is nearly the least."""
    return next(key for key, error in errors.items() if _WORTHWHILE * error <= min(errors.values()))


def errors_by_reach(scaled: Tensor, length: int, symbols: Tensor, most: int) -> dict[int, float]:
    """The held-out error of linear equalisers, on frames of `length` with margins or without."""
    values = scaled.shape[2]
    reaches = [r for r in _REACHES if r <= most and (2 * r + 1) * values <= _MOST_TAPS] or [most]
    longest, taps = reaches[-1], (2 * reaches[-1] + 1) * values
    fit = _Regression(lambda y: _windows(in_margins(y, length, longest), longest), scaled, symbols)
    used = {r: [0, *(1 + i for i in _middle(taps, (2 * r + 1) * values))] for r in reaches}
    return {reach: fit.error(inputs) for reach, inputs in used.items()}


class FrontEnd(nn.Module):
    """s = bias + sum_i taps_i y_i + sum_ij second_ij x_i x_j + sum_ijk third_ijk x_i x_j x_k.

    y holds the scaled values within `reach` symbols, in the order of time. x is the middle of y,
    held within +-4, and spans at most `near` symbols to either side. Each array has a last axis
    for I and Q.
    """

    bias: Tensor
    taps: Tensor
    second: Tensor
    third: Tensor

    def __init__(self, values: int, axes: int, reach: int, near: int) -> None:
        super().__init__()
        self.values, self.reach, self.near = values, reach, min(near, reach)
        two, three = (min(count, (2 * self.near + 1) * values) for count in _PRODUCTS[-1])
        self.register_buffer("bias", torch.zeros(axes))
        self.register_buffer("taps", torch.zeros((2 * reach + 1) * values, axes))
        self.register_buffer("second", torch.zeros(two, two, axes))
        self.register_buffer("third", torch.zeros(three, three, three, axes))

    def _nearest(self, scaled: Tensor, count: int) -> Tensor:
        places = _middle(len(self.taps), count)
        return _windows(scaled, self.reach)[..., places.start : places.stop].clamp(-_LIMIT, _LIMIT)

    def forward(self, scaled: Tensor) -> Tensor:
        """From [frames, symbols + 2 reach, values] to estimates [frames, symbols, axes]."""
        kernels = self.taps.unflatten(0, (-1, self.values)).permute(2, 1, 0)
        estimates = conv1d(scaled.mT, kernels, self.bias).mT
        for weights in (self.second, self.third):
            x = self._nearest(scaled, len(weights))
            rest = x @ weights.flatten(1)
            for _ in range(weights.ndim - 2):
                rest = (rest.unflatten(2, (len(weights), -1)) * x[..., None]).sum(dim=2)
            estimates = estimates + rest
        return estimates

    def fit(self, scaled: Tensor, length: int, symbols: Tensor, inputs: str) -> None:
        """To frames of `length`. `inputs` is `aligned` (one symbol's), `linear` or `volterra`."""
        arrays = (self.second, self.third) if inputs == "volterra" else ()
        terms = [
            torch.tensor([*combinations_with_replacement(range(len(each)), each.ndim - 1)])
            for each in arrays
        ]

        def all_inputs(frames: Tensor) -> Tensor:
            frames = in_margins(frames, length, self.reach)
            nearest = (self._nearest(frames, len(each)).permute(2, 0, 1) for each in arrays)
            products = (x[own].prod(dim=1) for x, own in zip(nearest, terms, strict=True))
            return torch.cat(
                [_windows(frames, self.reach), *(p.movedim(0, 2) for p in products)], 2
            )

        fit, linear = _Regression(all_inputs, scaled, symbols), list(range(1 + len(self.taps)))
        choices = [linear]
        if inputs == "aligned":
            choices = [[0, *linear[first:][: self.values]] for first in linear[1 :: self.values]]
        for counts in _PRODUCTS[1:] if arrays else ():
            are_kept = (
                torch.isin(own, torch.tensor(_middle(len(each), count))).all(dim=1)
                for each, own, count in zip(arrays, terms, counts, strict=True)
            )
            choices.append(linear + (len(linear) + torch.cat([*are_kept]).nonzero()[:, 0]).tolist())
        best = smallest_good(dict(enumerate(map(fit.error, choices))))
        bias, taps, *products = fit.weights(choices[best]).split(
            [1, len(self.taps), *map(len, terms)]
        )
        self.bias.copy_(bias[0])
        self.taps.copy_(taps)
        for array, own, weights in zip(arrays, terms, products, strict=True):
            array[tuple(own.T)] = weights.to(array)
