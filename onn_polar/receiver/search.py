"""From a detector's trellis to a codeword: detect, list, rescore and repeat."""

from copy import copy

import torch
from torch import Tensor, nn

from onn_polar.channels.trellis import Trellis
from onn_polar.decoders.base import ListDecoder, Verdicts
from onn_polar.decoders.detecting import DetectingDecoder
from onn_polar.decoders.staged import staged_lists
from onn_polar.detectors.base import Detector
from onn_polar.detectors.bcjr import bit_llr
from onn_polar.detectors.exportable import ExportableDetector
from onn_polar.detectors.word_scores import word_scores

DEFAULT_LIST = 8

SAFE_CRC = 10  # bits; a shorter CRC would pass too many of the errors of a list of 1
_REPEATS = 4
_PRIOR = 2.0  # the LLR of a bit on which the whole list agrees
_TEMPER = 6.0  # a word that scores this much below another has 1/e of its say in the prior
_SURE = 12.0  # a lead over the second word past which another list rarely finds a better one
_SETTLED = 0.01  # LLRs that a prior moves by less, on average, give the same list again


class Receiver(DetectingDecoder):
    """Decodes the code of `list_decoder` through the channel that `detector` describes.

    1. BCJR on the detector's trellis gives each code bit an LLR.
    2. The list decoder turns those LLRs into `list_size` codewords.
    3. The trellis scores each of them, which recovers the memory that the LLRs left out.
    4. A frame that is in doubt is detected again, with a prior toward its list, up to 4 times.
       With a CRC, a frame is in doubt until a word passes.

    A code with stages is decoded as in `decoders/staged.py` instead. If it has a CRC of at least
    10 bits, a list of 1 goes first, and the whole list only on the frames that fail it.

    Without `rescore` it stops at the list decoder's own choice.
    """

    takes_scrambler = True

    def __init__(self, detector: Detector, list_decoder: ListDecoder, rescore: bool = True) -> None:
        super().__init__(detector, list_decoder)
        self.list_decoder, self.rescore = list_decoder, rescore

    def without_rescoring(self) -> "Receiver":
        plain = copy(self)
        plain.rescore = False
        return plain

    def as_module(self) -> nn.Module:
        """Its detector alone, since the steps of the search depend on the frame."""
        if not self.learned_channel:
            return super().as_module()
        return ExportableDetector(self.learned_channel, self.code.n)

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
        code, signs = self.code, 1.0 - 2 * scrambler
        rows, llr = torch.arange(len(scrambler)), bit_llr(trellis)
        messages = torch.zeros(len(rows), code.k, dtype=torch.int8)
        passed = torch.zeros(len(rows), dtype=torch.bool)
        best = torch.full((len(rows),), -torch.inf, dtype=torch.float64)
        for repeat in range(1 + _REPEATS):
            found = self.list_decoder.candidates(llr * signs[rows])
            words = code.words(found.messages, found.syndromes) ^ scrambler[rows, None]
            scores = word_scores(trellis, words, rows)
            ranked = scores.sort(dim=1, descending=True).values
            better = ranked[:, 0] > best[rows]
            if code.crc:
                passed[rows] = found.passed[:, 0]
                better, doubt = better | passed[rows], ~passed[rows]
            else:
                # The first time, a surprise is a winner other than the list decoder's own.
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
