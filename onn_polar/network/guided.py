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
from onn_polar.decoders.candidates import Candidates
from onn_polar.decoders.plans import Plan, plan_of
from onn_polar.errors import InputError
from onn_polar.network.completions import (
    CHECK,
    MESSAGE,
    OTHER,
    Completions,
    Guide,
    new_completions,
    step,
)
from onn_polar.network.features import Features, Prefixes, Query
from onn_polar.network.guided_loop import LEAST_PRIOR, Lists, Nets, decide_block
from onn_polar.network.ops.cpu import TILE
from onn_polar.simd.launch import Buffer

# These give weights their meaning. A checkpoint of format 2 has the range that the first one set.
_TRAINING_BLER = (0.2, 0.01)  # of SC, at the two ends of the training range
_GATE_LLR = 18.0  # a guess with a larger LLR stands whatever follows it
_INPUT_LLR = 4.0  # the LLR that makes an input of 1


@lru_cache(maxsize=32)
def _level_of_bler(code: Code, bler: float) -> float:
    """The first Eb/N0, in tenths of a dB, at which the GA puts SC's BLER below `bler`."""

    def is_below(tenths: int) -> bool:
        log_means = code.log_llr_means(noise_variance(tenths / 10, code.rate))
        return bool(1 - np.prod(ndtr(np.sqrt(np.exp(log_means) / 2))) < bler)

    levels = range(-100, 411)
    return (levels.start + bisect_left(levels, True, key=is_below)) / 10


class _Block(NamedTuple):
    plan: Plan
    guide: Guide
    y: Buffer  # float32 [frames, bits sent]
    known: Completions

    def step(self, rows: Buffer, fixed: int, inputs: int = 0) -> Tensor:
        z = np.empty((len(rows), inputs), np.float32)
        if len(rows):
            step(*self, rows, fixed, z, team=len(rows) // TILE)
        return torch.from_numpy(z)

    def of(self, frames: Buffer, copies: int) -> "_Block":
        known = Completions(*(part.take(frames.repeat(copies), axis=0) for part in self.known))
        # The spare rows of a list ask nothing until a path is copied into them.
        known.asks[np.arange(len(known.v)) % copies > 0] = 0
        return self._replace(y=self.y[frames], known=known)


class GuidedPrefixes(Prefixes):
    """Each path's prefix and, after it, SC's completion. They and their queries are on the CPU."""

    features: "Guided"

    def __init__(self, features: "Guided", y: Tensor, blocks: list[_Block]) -> None:
        self.features, self.y, self._blocks = features, y, blocks

    @property
    def u(self) -> Tensor:  # type: ignore[override]
        return torch.from_numpy(np.hstack([block.known.v for block in self._blocks]))

    @property
    def doubtful(self) -> Buffer:
        """The paths that would ask some net."""
        return np.flatnonzero(np.hstack([block.known.asks for block in self._blocks]).any(axis=1))

    def of(self, frames: Buffer, copies: int) -> "GuidedPrefixes":
        """From one path for each frame, a list of `copies` for each of these."""
        blocks = [block.of(frames, copies) for block in self._blocks]
        return GuidedPrefixes(self.features, self.y, blocks)

    def _at(self, position: int) -> tuple[_Block, int]:
        index, place = divmod(position, self.features.code.blocks[0].size)
        return self._blocks[index], place

    def query(self, position: int) -> Query:
        (block, place), dtype = self._at(position), self.y.dtype
        toward_guess = 2 * block.known.v[:, place].astype(np.float32) - 1
        size = np.maximum(block.guide.slope * abs(block.known.leaves[:, place]), LEAST_PRIOR)
        rows = np.flatnonzero(block.known.asks[:, place >> 5] >> (place & 31) & 1)
        z = block.step(rows, place + 1, self.features.input_size(position)).to(dtype)
        return Query(z, *map(torch.from_numpy, (rows, toward_guess * size, -toward_guess[rows])))

    def extend(self, position: int, bits: Tensor) -> None:
        block, place = self._at(position)
        rows = np.flatnonzero(bits.numpy() != block.known.v[:, place])
        block.known.v[rows, place] ^= 1
        block.step(rows, place + 1)

    def _penalties(self, blocks: list[_Block]) -> Buffer:
        return sum((b.known.penalty for b in blocks), np.zeros_like(self._blocks[0].known.penalty))

    def favourites(self, in_use: Tensor) -> Tensor | None:
        """With a CRC, the nearest completion is mostly the word sent, whatever the nets thought."""
        if not self.features.code.crc:
            return None
        penalties = torch.from_numpy(self._penalties(self._blocks)).view_as(in_use)
        return penalties.masked_fill_(~in_use, torch.inf).argmin(dim=1)

    def copy(self, source: Tensor, target: Tensor) -> None:
        rows, places = source.numpy(), target.numpy()
        for part in (part for block in self._blocks for part in block.known):
            part[places] = part[rows]

    def words(self, in_use: Buffer) -> Candidates:
        """The completions that are `in_use` [frames, copies]. SC's leaves test their CRC."""
        both = list(zip(self.features.code.blocks, (b.known for b in self._blocks), strict=True))
        parts = (
            np.hstack([known.v.take(block.positions, axis=1) for block, known in both]),
            np.where(in_use.ravel(), self._penalties(self._blocks), np.float32(np.inf)),
            np.hstack([known.leaves[:, list(block.checks)] <= 0 for block, known in both]).view(
                np.int8
            ),
        )
        return Candidates(*(torch.from_numpy(part).unflatten(0, in_use.shape) for part in parts))

    def decided(self, weight: Tensor, signs: Tensor, copies: int) -> Candidates:
        """Let the nets of a whole bank, on the CPU, decide every bit."""
        code, paths = self.features.code, len(self._blocks[0].known.v)
        at = np.zeros((code.size, 2), np.int64)
        at[code.positions] = list(enumerate(map(self.features.input_size, code.positions)))
        first, second = (layer.detach().contiguous().numpy() for layer in (weight, signs))
        cost = np.where(np.arange(paths) % copies, np.float32(np.inf), np.float32(0))
        for block, own in zip(self._blocks, np.split(at, len(self._blocks)), strict=True):
            others = [other for other in self._blocks if other is not block]
            lists = Lists(cost, np.arange(paths), self._penalties(others))
            if paths:
                nets = Nets(first, second, own)
                decide_block(block.plan, block.guide, nets, *block[2:], lists, team=paths // TILE)
            for part in (part for other in others for part in other.known):
                part[:] = part[lists.ancestor]
        return self.words(cost.reshape(-1, copies) < np.inf)


class Guided(Features):
    """Scores are log-odds, trained by the logistic loss; tanh(score / 2) estimates the target."""

    trains_on_true_bits = True
    assumes_awgn = True
    runs_sc = True
    loss_name = "logistic"

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        # After the last frozen bit SC pays nothing, and its guesses are the likeliest.
        self._ends = [max({*range(-1, b.size)} - {*b.positions}) + 1 for b in code.blocks]
        self._summary = 6 + 4 * bool(code.crc)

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

    def _guide(self, index: int) -> Guide:
        """The constants of one block, as the kernels take them."""
        block = self.code.blocks[index]
        roles = np.full(block.size, OTHER, np.int8)
        roles[list(block.positions)], roles[list(block.checks)] = MESSAGE, CHECK
        scales = map(np.float32, (self.slope, self.gate, self.slope / _INPUT_LLR))
        return Guide(roles, self._ends[index], self._summary, *scales)

    def input_size(self, position: int) -> int:
        """A net sees the leaves after its own, in its block, that SC may pay for."""
        block, place = divmod(position, self.code.blocks[0].size)
        return self._summary + 2 * max(0, self._ends[block] - place - 1)

    def prefixes(self, y: Tensor, copies: int = 1) -> GuidedPrefixes:
        y, frames, blocks = y.detach().cpu(), np.arange(len(y)), []
        for index, block in enumerate(self.code.blocks):
            own = y.narrow(1, index * len(block.sent), len(block.sent)).float().contiguous().numpy()
            plan, known = plan_of(block, True, True, ()), new_completions(len(y), block.size)
            blocks.append(_Block(plan, self._guide(index), own, known))
            blocks[-1].step(frames, 0)
        paths = GuidedPrefixes(self, y, blocks)
        return paths if copies == 1 else paths.of(frames, copies)

    def screen(self, y: Tensor) -> tuple[Tensor, Tensor]:
        paths = self.prefixes(y)
        found = paths.u[:, self.code.positions], torch.from_numpy(paths.doubtful)
        return found[0].to(y.device), found[1].to(y.device)
