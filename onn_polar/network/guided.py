"""`guided` features: each net judges min-sum SC's guess for its bit, where that guess is in doubt.

SC completes the prefix to a codeword c. Its penalty, the summed size of the leaves that disagree
with their bits, is c's distance from the hard decisions on y. Flipping bit i costs |leaf i| at
once. So if c pays no more than that after bit i, no word on the other side is likelier, and the
guess stands with no net. Otherwise SC also completes the flipped prefix, and the net sees both
completions. It returns a correction to the log-odds, -slope |leaf i|, that the guess is wrong.

None of this depends on the codeword sent.
"""

from bisect import bisect_left
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from onn_polar.channels.snr import noise_variance, parse_interval
from onn_polar.coding.base import Code
from onn_polar.decoders.walks import complete
from onn_polar.errors import InputError
from onn_polar.network.features import Features, Prefixes, Query

# These give weights their meaning. A checkpoint of format 2 has the range that the first one set.
_TRAINING_BLER = (0.2, 0.01)  # of SC, at the two ends of the training range
_GATE_LLR = 18.0  # a guess with a larger LLR stands whatever follows it
_INPUT_LLR = 4.0  # the LLR that makes an input of 1
_CLIP = 4.0


@lru_cache(maxsize=32)
def _level_of_bler(code: Code, bler: float) -> float:
    """The first Eb/N0, in tenths of a dB, at which the GA puts SC's BLER below `bler`."""

    def is_below(tenths: int) -> bool:
        log_means = code.log_llr_means(noise_variance(tenths / 10, code.rate))
        return bool(1 - np.prod(ndtr(np.sqrt(np.exp(log_means) / 2))) < bler)

    levels = range(-100, 411)
    return (levels.start + bisect_left(levels, True, key=is_below)) / 10


class _Completion(NamedTuple):
    u: Tensor  # int8 [paths, n]
    leaves: Tensor  # [paths, n], negative where a leaf disagrees with its bit
    rest: Tensor  # [paths, n]: the penalty after each leaf


def _rest(code: Code, leaves: Tensor) -> Tensor:
    paid: Tensor = leaves.clamp(max=0).unflatten(1, (len(code.blocks), -1)).cumsum_(dim=2)
    return paid.sub_(paid[:, :, -1:].clone()).flatten(1)


def _complete(code: Code, y: Tensor, prefix: Tensor | None) -> _Completion:
    u, leaves = complete(code, y, prefix)
    return _Completion(u, leaves, _rest(code, leaves))


class _GuidedPrefixes(Prefixes):
    """`u` holds each path's prefix and, after it, SC's completion."""

    features: "Guided"

    def __init__(self, features: "Guided", y: Tensor, copies: int) -> None:
        super().__init__(features, y, copies)
        parts = _complete(features.code, y, None)
        if copies > 1:
            parts = _Completion(*(part.repeat_interleave(copies, dim=0) for part in parts))
            # The spare rows of a list ask nothing until a path is copied into them.
            parts.rest.view(len(y), copies, features.code.size)[:, 1:] = 0
        self.u, self.leaves, self.rest = parts

    def query(self, position: int) -> Query:
        features = self.features
        size = self.leaves[:, position].abs()
        toward_guess = 2.0 * self.u[:, position] - 1
        # The floor keeps the sign of a guess whose leaf is exactly 0.
        prior = toward_guess * (features.slope * size).clamp(min=1e-30)
        rows = (size < self.rest[:, position].clamp(max=features.gate)).nonzero()[:, 0]
        if not len(rows):
            return Query(size.new_empty(0, features.input_size(position)), rows, prior, size[rows])
        own = _Completion(self.u[rows], self.leaves[rows], self.rest[rows])
        flipped = own.u[:, : position + 1].clone()
        flipped[:, position] ^= 1
        other = _complete(features.code, self.y[rows], flipped)
        return Query(features._describe(position, own, other), rows, prior, -toward_guess[rows])

    def extend(self, position: int, bits: Tensor) -> None:
        rows = (bits != self.u[:, position]).nonzero()[:, 0]
        if len(rows):
            self.u[rows, position] = bits[rows]
            again = _complete(self.features.code, self.y[rows], self.u[rows, : position + 1])
            self.u[rows], self.leaves[rows], self.rest[rows] = again

    def favourites(self, in_use: Tensor) -> Tensor | None:
        """With a CRC, the nearest completion is mostly the word sent, whatever the nets thought."""
        if not self.features.code.crc:
            return None
        fit = self.leaves.clamp(max=0).sum(dim=1).view_as(in_use)
        return fit.masked_fill_(~in_use, -torch.inf).argmax(dim=1)

    def copy(self, source: Tensor, target: Tensor) -> None:
        for part in (self.u, self.leaves, self.rest):
            part[target] = part[source]


class Guided(Features):
    """Scores are log-odds, trained by the logistic loss; tanh(score / 2) estimates the target."""

    trains_on_true_bits = True
    assumes_awgn = True
    loss_name = "logistic"

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        # After the last frozen bit SC pays nothing, and its guesses are the likeliest.
        self._ends = [max({*range(-1, b.size)} - {*b.positions}) + 1 for b in code.blocks]
        self._is_message, self._is_check = torch.zeros(2, code.size)
        self._is_message[code.positions] = self._is_check[code.checks] = 1

    @cached_property
    def training_ebno_db(self) -> tuple[float, float]:  # type: ignore[override]
        """It takes seconds to find for a long code, so it waits for a checkpoint's."""
        low, high = (_level_of_bler(self.code, bler) for bler in _TRAINING_BLER)
        return low, high

    @cached_property
    def slope(self) -> float:
        """The LLR of a sample of 1, in the middle of the training range."""
        low, high = self.training_ebno_db
        return 2 / float(noise_variance((low + high) / 2, self.code.rate))

    @cached_property
    def gate(self) -> float:
        return _GATE_LLR / self.slope

    @property
    def constants(self) -> dict[str, list[float]]:
        return {"ebno_db": list(self.training_ebno_db)}

    def restore(self, constants: dict[str, list[float]]) -> None:
        if constants.keys() != {"ebno_db"}:
            raise InputError(f"guided inputs have no constants {sorted(constants)}. Upgrade.")
        self.training_ebno_db = parse_interval("the checkpoint's ebno_db", constants["ebno_db"])
        for derived in ("slope", "gate"):
            vars(self).pop(derived, None)

    def _later(self, position: int) -> slice:
        """The leaves that a net sees: those after its own, in its block, that SC may pay for."""
        block, place = divmod(position, self.code.blocks[0].size)
        return slice(position + 1, position + max(1, self._ends[block] - place))

    def input_size(self, position: int) -> int:
        later = self._later(position)
        return 6 + 4 * bool(self.code.crc) + 2 * int(later.stop - later.start)

    def _without_crc(self, side: _Completion) -> _Completion:
        leaves = side.leaves * (1 - self._is_check.to(side.leaves.device))
        return _Completion(side.u, leaves, _rest(self.code, leaves))

    def _describe(self, position: int, own: _Completion, other: _Completion) -> Tensor:
        """The net's input: the two penalties, and how much each later leaf could lower them.

        A frozen leaf shows what it cost. A message leaf shows the most that flipping it could
        gain: the penalty after it, less its own size. What a wrong word pays for its CRC is large
        and random, and would drown the rest, so it has inputs of its own.
        """
        unit, later = self.slope / _INPUT_LLR, self._later(position)
        is_message = self._is_message[later].to(own.rest.device)
        size = unit * own.leaves[:, position].abs()
        verdicts = []
        if self.code.crc:
            whole = own.rest[:, position], other.rest[:, position]
            own, other = self._without_crc(own), self._without_crc(other)
            for side, rest in zip((own, other), whole, strict=True):
                paid = unit * (rest - side.rest[:, position])
                verdicts += [_CLIP * (1 - paid).relu(), (paid / 2).clamp(max=_CLIP)]
        rests = [unit * side.rest[:, position] for side in (own, other)]
        lead = (rests[0] - rests[1] - size).clamp(-_CLIP, _CLIP)  # of the other completion
        # The lead says most, so it is the largest input.
        summary = [2 * size, *rests, 4 * lead, 4 * lead.relu(), torch.full_like(size, 2)]
        gains = [
            (unit * (side.rest[:, later] * is_message - side.leaves[:, later])).clamp(0, _CLIP)
            for side in (own, other)
        ]
        return torch.cat([torch.stack(summary + verdicts, dim=1), *gains], dim=1)

    def prefixes(self, y: Tensor, copies: int = 1) -> Prefixes:
        return _GuidedPrefixes(self, y, copies)

    def screen(self, y: Tensor) -> tuple[Tensor, Tensor]:
        u, leaves, rest = _complete(self.code, y, None)
        room = rest.clamp_(max=self.gate).sub_(leaves.abs_()).mul_(self._is_message.to(y.device))
        return u[:, self.code.positions], (room.amax(dim=1) > 0).nonzero()[:, 0]
