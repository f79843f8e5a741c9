"""Successive cancellation (SC) and successive cancellation list (SCL) decoding."""

from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.decoders.base import ListDecoder
from onn_polar.decoders.candidates import Candidates
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.decoders.walks import search
from onn_polar.errors import InputError, check_flag, check_integer


class SCLDecoder(ListDecoder):
    """Keeps the `list_size` likeliest prefixes, and returns the likeliest word at the end.

    With a CRC it is the likeliest that passes, if any does. An `adaptive` list starts at 1, and
    doubles up to `list_size` on the frames where none does.

    With `min_sum`, check nodes use sign(a) sign(b) min(|a|, |b|) and a path pays |LLR| for each
    decision against its LLR. Otherwise both are exact, and a word costs -log of its probability
    if every u were equally likely. On samples, that needs the noise level.

    Examples:
        >>> import numpy as np
        >>> from onn_polar import PolarCode
        >>> decoder = SCLDecoder(PolarCode(4, info_set=[1, 3]), list_size=4)
        >>> decoder(np.array([-0.9, -1.2, -0.1, 1.1]), noise_var=0.5)
        array([1, 0], dtype=int8)
    """

    is_stateless = True

    def __init__(
        self, code: Code, list_size: int = 8, min_sum: bool = False, adaptive: bool = False
    ) -> None:
        super().__init__(code)
        self.list_size = check_integer("list_size", list_size, 1, MAX_LIST)
        self.min_sum = check_flag("min_sum", min_sum)
        self.adaptive = check_flag("adaptive", adaptive)
        if adaptive and not code.crc:
            raise InputError(
                f"an adaptive list grows until the CRC passes, and the {code} code has none"
            )
        self.needs_noise_var = not min_sum

    def _checks_samples(self) -> bool:
        return not self.needs_noise_var

    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        def with_list(size: int, frames: Tensor) -> Candidates:
            unchecked = self._checks_samples()
            return search(self.code, frames, not self.min_sum, size, keep, unchecked=unchecked)

        if not self.adaptive:
            return with_list(self.list_size, llr)
        size, found = 1, with_list(1, llr).padded(keep or 1)
        while size < self.list_size and len(rows := (~found.passed[:, 0]).nonzero()[:, 0]):
            size = min(2 * size, self.list_size)
            for part, longer in zip(
                found, with_list(size, llr[rows]).padded(keep or 1), strict=True
            ):
                part[rows] = longer
        return found


class SCDecoder(SCLDecoder):
    """Decides each bit in turn, given the earlier decisions: a list of one."""

    def __init__(self, code: Code, min_sum: bool = False) -> None:
        super().__init__(code, list_size=1, min_sum=min_sum)
