"""From a detector's trellis to a codeword: detect, list, rescore and repeat."""

import math
from copy import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onn_polar.channels.trellis import Trellis
from onn_polar.decoders.base import ListDecoder, Verdicts
from onn_polar.decoders.detecting import DetectingDecoder
from onn_polar.decoders.staged import staged_lists
from onn_polar.decoders.successive import SCLDecoder
from onn_polar.detectors.base import Detector
from onn_polar.detectors.bcjr import bit_llr, stage_llr
from onn_polar.detectors.exportable import ExportableDetector
from onn_polar.detectors.word_scores import word_scores

DEFAULT_LIST = 8

SAFE_CRC = 10  # bits; a shorter CRC would pass too many of the errors of a list of 1
_REPEATS = 4
_PRIOR = 2.0  # the LLR of a bit on which the whole list agrees
_TEMPER = 6.0  # a word that scores this much below another has 1/e of its say in the prior
_SURE = 12.0  # a lead over the second word past which another list rarely finds a better one
_SETTLED = 0.01  # LLRs that a prior moves by less, on average, give the same list again


class _List(NamedTuple):
    """Each frame's words, as the trellis scores them."""

    words: Tensor  # [frames, list, n], as they were sent
    scores: Tensor
    messages: Tensor  # the best word's
    passed: Tensor  # whether it passed a CRC
    has_crc: bool

    @property
    def is_surprise(self) -> Tensor:
        """Where the winner is not the list decoder's own."""
        return self.scores[:, 0] < self.scores.amax(dim=1)

    def in_doubt(self, is_surprise: Tensor) -> Tensor:
        if self.has_crc:
            return ~self.passed
        first_two = self.scores.topk(min(2, self.scores.shape[1]), dim=1).values
        return is_surprise | (first_two[:, 0] - first_two[:, -1] < _SURE)


def _listed(
    decoder: ListDecoder,
    trellis: Trellis,
    llr: Tensor,
    scrambler: Tensor,
    rows: Tensor | None = None,
) -> _List:
    code, found = decoder.code, decoder.candidates(llr * (1.0 - 2 * scrambler))
    words = code.words(found.messages, found.syndromes) ^ scrambler[:, None]
    scores, has_crc = word_scores(trellis, words, rows), bool(code.crc)
    return _List(words, scores, found.select(costs=-scores), found.passed[:, 0] & has_crc, has_crc)


class Receiver(DetectingDecoder):
    """Decodes the code of `list_decoder` through the channel that `detector` describes.

    1. BCJR on the detector's trellis gives each code bit an LLR.
    2. The list decoder turns those LLRs into `list_size` codewords.
    3. The trellis scores each of them, which recovers the memory that the LLRs left out.
    4. A frame that is in doubt is detected again, with a prior toward its list, up to 4 times.
       With a CRC, a frame is in doubt until a word passes.

    Most frames leave no doubt. So steps 1 to 3 are first taken with the detector's rough trellis
    and min-sum SCL, and only the frames that are then in doubt go through all four in full.

    A code with stages is decoded as in `decoders/staged.py` instead. If it has a CRC of at least
    10 bits, a list of 1 goes first, and the whole list only on the frames that fail it.

    Without `rescore` it stops at the list decoder's own choice.
    """

    takes_scrambler = True

    def __init__(self, detector: Detector, list_decoder: ListDecoder, rescore: bool = True) -> None:
        super().__init__(detector, list_decoder)
        self.list_decoder, self.rescore = list_decoder, rescore
        self._quick_decoder = SCLDecoder(self.code, self.list_size, min_sum=True)

    def without_rescoring(self) -> "Receiver":
        plain = copy(self)
        plain.rescore = False
        return plain

    def as_module(self) -> nn.Module:
        """Its detector alone, since the steps of the search depend on the frame."""
        if not self.learned_channel:
            return super().as_module()
        return ExportableDetector(self.learned_channel, self.code.n)

    def _searched(self, y: Tensor, noise_var: Tensor | None, scrambler: Tensor) -> Verdicts:
        if not self.rescore or self.code.stages > 1 or self.list_size == 1:
            return super()._searched(y, noise_var, scrambler)
        code, sure = self.code, torch.empty(len(y), dtype=torch.bool)
        messages = torch.empty(len(y), code.k, dtype=torch.int8)
        for rows, trellis in self.detector.trellises(y, noise_var, code.n, rough=True):
            llr, total = stage_llr(trellis, torch.zeros(1, code.n, dtype=torch.int8), 1, 0)
            found = _listed(self._quick_decoder, trellis, llr, scrambler[rows])
            # The codewords that the list lacks, if they are as likely as any other 2^k words.
            unlisted = total - (code.n - code.k) * math.log(2)
            leads = found.scores[:, 0] - unlisted >= _SURE
            messages[rows], sure[rows] = found.messages, leads & ~found.in_doubt(found.is_surprise)
        rest = (~sure).nonzero()[:, 0]
        levels = None if noise_var is None else noise_var[rest]
        messages[rest], passed = super()._searched(y[rest], levels, scrambler[rest])
        return Verdicts(messages, None if passed is None else sure.index_put((rest,), passed))

    def search(self, trellis: Trellis, scrambler: Tensor) -> Verdicts:
        if not self.rescore:
            return self.list_decoder.verdicts_of_llr(bit_llr(trellis) * (1.0 - 2 * scrambler))
        return (self._in_stages if self.code.stages > 1 else self._repeated)(trellis, scrambler)

    def _in_stages(self, trellis: Trellis, scrambler: Tensor) -> Verdicts:
        code, rows = self.code, torch.arange(len(scrambler))
        messages = torch.empty(len(rows), code.k, dtype=torch.int8)
        passed = torch.zeros(len(rows), dtype=torch.bool)
        for size in sorted({1 if len(code.checks) >= SAFE_CRC else self.list_size, self.list_size}):
            found = staged_lists(code, trellis, scrambler, rows, size)
            messages[rows], passed[rows] = found.select(), found.passed.any(dim=1)
            if not len(rows := rows[~passed[rows]]):
                break
        return Verdicts(messages, passed if code.crc else None)

    def _repeated(self, trellis: Trellis, scrambler: Tensor) -> Verdicts:
        rows, llr = torch.arange(len(scrambler)), bit_llr(trellis)
        messages = torch.zeros(len(rows), self.code.k, dtype=torch.int8)
        passed = torch.zeros(len(rows), dtype=torch.bool)
        best = torch.full((len(rows),), -torch.inf, dtype=torch.float64)
        for repeat in range(1 + _REPEATS):
            found = _listed(self.list_decoder, trellis, llr, scrambler[rows], rows)
            top = found.scores.amax(dim=1)
            better, passed[rows] = (top > best[rows]) | found.passed, found.passed
            messages[rows[better]], best[rows[better]] = found.messages[better], top[better]
            doubt = found.in_doubt(better if repeat else found.is_surprise)
            if repeat == _REPEATS or not doubt.any():
                break
            say = (found.scores[doubt] / _TEMPER).softmax(dim=1).float()
            prior = _PRIOR * (say[:, None] @ (1.0 - 2 * found.words[doubt]))[:, 0]
            again = bit_llr(trellis, prior, rows[doubt])
            moved = (again - llr[doubt]).abs().mean(dim=1) > _SETTLED
            if not moved.any():
                break
            rows, llr = rows[doubt][moved], again[moved]
        return Verdicts(messages, passed if self.code.crc else None)
