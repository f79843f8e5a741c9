"""From a model of the channel to a codeword: detect, list, rescore and repeat."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from onn_polar.arrays import Array, SameArray, as_bits, as_noise_var, as_received, same_kind
from onn_polar.channels.trellis import Trellis
from onn_polar.coding.base import Code
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.detectors.bcjr import bit_llr, word_scores
from onn_polar.errors import InputError

DEFAULT_LIST = 8

_REPEATS = 4
_PRIOR = 2.0  # the LLR of a bit on which the whole list agrees
_TEMPER = 6.0  # a word that scores this much below another has 1/e of its say in the prior
_SURE = 12.0  # a lead over the second word past which another list rarely finds a better one
_SETTLED = 0.01  # LLRs that a prior moves by less, on average, give the same list again
_BITS_PER_PIECE = 2**16


class ChannelModel(Protocol):
    values: int
    needs_noise_var: bool

    def trellis(self, y: Tensor, noise_var: Tensor | None) -> Trellis:
        """The likelihood of frames [frames, n * values]."""


class Receiver(Decoder):
    """Decodes any code through the channel that `model` describes.

    1. BCJR on the model's trellis gives each code bit an LLR.
    2. SCL on those LLRs gives `list_size` codewords.
    3. The trellis scores each of them, which recovers the memory that the LLRs left out.
    4. A frame that is in doubt is detected again, with a prior toward its list, up to 4 times.
       With a CRC, a frame is in doubt until a word passes.

    Without `rescore` it stops at SCL's own choice. Frames are [..., n] or [..., n, d], real or
    complex. `decode_llr` is plain SCL, since LLRs leave nothing for a channel model to do.
    """

    def __init__(
        self,
        code: Code,
        model: ChannelModel,
        list_size: int = DEFAULT_LIST,
        rescore: bool = True,
    ) -> None:
        super().__init__(code)
        self.model, self.rescore = model, rescore
        self.values, self.needs_noise_var = model.values, model.needs_noise_var
        self._list = SCLDecoder(code, list_size)
        self.list_size = self._list.list_size

    def _trellises(self, samples: Tensor, noise_var: float | Array | None) -> Iterator[Trellis]:
        if noise_var is None and self.needs_noise_var:
            raise InputError("a receiver for a known channel needs noise_var")
        frames, size = samples.reshape(-1, samples.shape[-1]), _BITS_PER_PIECE // self.code.n
        levels = None if noise_var is None else as_noise_var(noise_var, samples)
        for first in range(0, len(frames), size):
            rows = slice(first, first + size)
            yield self.model.trellis(frames[rows], None if levels is None else levels[rows])

    def __call__(
        self, y: SameArray, noise_var: float | Array | None = None, scrambler: Array | None = None
    ) -> SameArray:
        """Decode frames. `scrambler` [..., n] holds known bits that were added to the codewords."""
        return same_kind(self.verdicts(y, noise_var, scrambler).bits, y)

    def verdicts(
        self, y: Array, noise_var: float | Array | None = None, scrambler: Array | None = None
    ) -> Verdicts:
        n = self.code.n
        samples: Tensor = as_received(y, n, self.values).cpu()
        batch: torch.Size = samples.shape[:-1]
        added = as_bits("scrambler", torch.zeros(n) if scrambler is None else scrambler, n).cpu()
        if added.shape[:-1] not in ((), batch):
            raise InputError(f"scrambler must have shape {[n]} or {[*batch, n]}")
        by_piece = added.expand(*batch, n).reshape(-1, n).split(_BITS_PER_PIECE // n)
        found = [Verdicts.empty(self.code)]
        found.extend(map(self.search, self._trellises(samples, noise_var), by_piece))
        bits, passed = zip(*found, strict=True)
        return Verdicts(torch.cat(bits), torch.cat(passed) if self.code.crc else None).shaped(batch)

    def llr(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        """log P(0)/P(1) of each bit sent, float32 [..., n], from the channel alone."""
        n = self.code.n
        samples: Tensor = as_received(y, n, self.values).cpu()
        found = [torch.empty(0, n), *map(bit_llr, self._trellises(samples, noise_var))]
        return same_kind(torch.cat(found).view(*samples.shape[:-1], n), y)

    def decide(self, llr: Tensor) -> Tensor:
        return self._list.decide(llr)

    def verdicts_of_llr(self, llr: Array, noise_var: float | Array | None = None) -> Verdicts:
        return self._list.verdicts_of_llr(llr, noise_var)

    def search(self, trellis: Trellis, scrambler: Tensor) -> Verdicts:
        """For the frames of a trellis and their `scrambler` [frames, n]."""
        code, signs = self.code, 1.0 - 2 * scrambler
        if not self.rescore:
            return self._list.verdicts_of_llr(bit_llr(trellis) * signs)
        rows, llr = torch.arange(len(scrambler)), bit_llr(trellis)
        messages = torch.zeros(len(rows), code.k, dtype=torch.int8)
        passed = torch.zeros(len(rows), dtype=torch.bool)
        best = torch.full((len(rows),), -torch.inf, dtype=torch.float64)
        for repeat in range(1 + _REPEATS):
            found = self._list.candidates(llr * signs[rows])
            words = code.words(found.messages, found.syndromes) ^ scrambler[rows, None]
            scores = word_scores(trellis, words, rows)
            ranked = scores.sort(dim=1, descending=True).values
            better = ranked[:, 0] > best[rows]
            if code.crc:
                passed[rows] = found.passed[:, 0]
                better, doubt = better | passed[rows], ~passed[rows]
            else:
                # The first time, a surprise is a winner other than SCL's own.
                surprise = better if repeat else scores[:, 0] < ranked[:, 0]
                doubt = surprise | (ranked[:, 0] - ranked[:, :2].amin(dim=1) < _SURE)
            messages[rows[better]] = found.select(costs=-scores)[better]
            best[rows[better]] = ranked[better, 0]
            if repeat == _REPEATS or not doubt.any():
                break
            say = (scores[doubt] / _TEMPER).softmax(dim=1).float()
            prior = _PRIOR * (say[:, None] @ (1.0 - 2 * words[doubt]))[:, 0]
            again = bit_llr(trellis, prior, rows[doubt])
            moved = (again - llr[doubt]).abs().mean(dim=1) > _SETTLED
            if not moved.any():
                break
            rows, llr = rows[doubt][moved], again[moved]
        return Verdicts(messages, passed if code.crc else None)
