"""Annealed sequential Monte Carlo over noise levels, with the decoder as a black box.

Failing frames are collected at a noise level where they are common. The noise is then lowered in
small steps. At each, the frames are weighted by the ratio of the two densities, whose mean is the
ratio of the two error rates, and then resampled and moved. The decoder is told the last step's
variance throughout, so the set of frames on which it fails never changes.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.evaluation.rare.latent_frames import GaussianLink, LatentFrames
from onn_polar.evaluation.rare.moves import MOVES, Failures

_COMMON = 0.05  # the error rate at which annealing starts
_PROBE_FRAMES, _PROBE_STEP_DB, _LOWEST_DB = 400, 0.5, -30.0
_KEPT = 0.3  # the share of proposals that a move's size is steered to keep
_WEIGHT_SPREAD = 0.6  # the deviation of a step's log weights

Decode = Callable[[Tensor, Tensor], Tensor]  # from frames, and the messages sent, to messages


class Repeats(NamedTuple):
    """Independent runs of the annealing, and the frames that they end with."""

    wrong: Tensor  # int8 [repeats, frames, k]: the message bits in error
    weights: NDArray[np.float64]  # [repeats, frames]; a run's sum is its estimate of the BLER


class Annealer:
    """Estimates for one decoder at the noise variance `target`. `frames` counts its decodings."""

    def __init__(
        self, link: GaussianLink, decode: Decode, target: float, rng: np.random.Generator
    ) -> None:
        self.link, self.decode, self.target, self.rng = link, decode, target, rng
        self.frames = 0
        self.variances: list[float] = []
        self._start_rate = 1.0
        self._sizes = [0.5] * len(MOVES)

    def _wrong(self, latent: LatentFrames, variance: float) -> Tensor:
        self.frames += len(latent.messages)
        size = 2**21 // self.link.code.n
        pieces = map(LatentFrames, *(part.split(size) for part in latent))
        return torch.cat(
            [
                self.decode(self.link.receive(piece, variance, self.target), piece.messages)
                ^ piece.messages
                for piece in pieces
            ]
        )

    def find_start(self, budget: int) -> bool:
        """Raise the noise until errors are common, and lay out the steps from there."""
        variance = self.target
        while self.frames + _PROBE_FRAMES <= budget:
            wrong = self._wrong(self.link.draw(_PROBE_FRAMES, self.rng), variance)
            self._start_rate = wrong.any(dim=1).double().mean().item()
            if self._start_rate >= _COMMON:
                # The noise's energy has a deviation of sqrt(2n) variances.
                growth = _WEIGHT_SPREAD * math.sqrt(2 / self.link.code.n)
                steps = math.ceil(math.log(variance / self.target) / math.log1p(growth))
                self.variances = np.geomspace(variance, self.target, steps + 1).tolist()
                return True
            if variance > 10 ** (-_LOWEST_DB / 10):
                break
            variance *= 10 ** (_PROBE_STEP_DB / 10)
        return False

    def errors_when_cleaner(self, frames: int) -> int:
        """Block errors in frames with any share of the noise, from none to all of it."""
        latent = self.link.draw(frames, self.rng)
        latent.normals[:, 0] *= torch.from_numpy(self.rng.random((frames, 1), np.float32))
        return int(self._wrong(latent, self.target).any(dim=1).sum())

    @property
    def cost(self) -> int:
        """The decodings that a run makes for each frame that it keeps."""
        return self._draws + len(MOVES) * max(len(self.variances) - 2, 0)

    @property
    def _draws(self) -> int:
        return math.ceil(1 / self._start_rate)

    def _resampled(self, log_weights: Tensor, size: int) -> Tensor:
        """Flat indices of `size` frames from each row, by systematic resampling."""
        sums = log_weights.softmax(dim=1).nan_to_num(1 / log_weights.shape[1]).cumsum(dim=1)
        points = (torch.arange(size) + torch.from_numpy(self.rng.random((len(sums), 1)))) / size
        chosen = torch.searchsorted(sums, points * sums[:, -1:], right=True)
        return (chosen + sums.shape[1] * torch.arange(len(sums))[:, None]).flatten()

    def _first_frames(self, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One run's messages, normals, wrong bits and log weights, at the noisiest level."""
        latent = self.link.draw(size * self._draws, self.rng)
        wrong = self._wrong(latent, self.variances[0])
        failed = wrong.any(dim=1).double()
        chosen = self._resampled(failed.log()[None], size)
        weights = (failed.mean() / size).log().expand(size)
        return latent.messages[chosen], latent.normals[chosen], wrong[chosen], weights

    def _move(self, latent: LatentFrames, wrong: Tensor, variance: float) -> None:
        now = Failures(self.link, latent, wrong, variance, self.rng)
        for index, move in enumerate(MOVES):
            # Sizes are spread, so that a way of failing with little room is served too.
            spread = torch.from_numpy(self.rng.lognormal(0, 0.3, len(wrong))).float()
            sizes = (self._sizes[index] * spread).clamp(max=1)
            proposed = move.propose(now, sizes)
            errors = self._wrong(proposed, variance)
            kept = (errors == wrong).all(dim=1) if move.keeps_errors else errors.any(dim=1)
            for old, new in zip((*latent, wrong), (*proposed, errors), strict=True):
                old[kept] = new[kept]
            factor = math.exp(1.5 * (kept.double().mean().item() - _KEPT))
            self._sizes[index] = min(max(self._sizes[index] * factor, 0.01), 2.0)

    def run(self, repeats: int, size: int) -> Repeats:
        """Anneal `repeats` populations of `size` frames, side by side."""
        starts = zip(*(self._first_frames(size) for _ in range(repeats)), strict=True)
        messages, normals, wrong, log_weights = map(torch.cat, starts)
        log_weights = log_weights.view(repeats, size)
        for step, (old, new) in enumerate(pairwise(self.variances)):
            if step:
                chosen = self._resampled(log_weights, size)
                messages, normals, wrong = messages[chosen], normals[chosen], wrong[chosen]
                log_weights = log_weights.logsumexp(dim=1, keepdim=True) - math.log(size)
                self._move(LatentFrames(messages, normals), wrong, old)
            energy = normals[:, 0].double().square().sum(dim=1).view(repeats, size)
            ratio = old / new
            log_weights = (
                log_weights + (normals.shape[2] * math.log(ratio) - (ratio - 1) * energy) / 2
            )
            normals[:, 0] *= math.sqrt(ratio)  # the noise itself stays as it is
        return Repeats(wrong.view(repeats, size, -1), log_weights.exp().numpy())
