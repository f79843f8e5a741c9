"""Successive cancellation (SC) and successive cancellation list (SCL) decoding."""

from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.decoders.base import ListDecoder
from onn_polar.decoders.candidates import Candidates
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.decoders.walks import search
from onn_polar.errors import InputError, check_integer


class SCLDecoder(ListDecoder):
    """Keeps the `list_size` likeliest prefixes, and returns the likeliest word at the end.

    With a CRC it is the likeliest that passes, if any does.

    With `min_sum`, check nodes use sign(a) sign(b) min(|a|, |b|) and a path pays |LLR| for each
    decision against its LLR. Otherwise both are exact, and a word costs -log of its probability
    if every u were equally likely. On samples, that needs the noise level.

    >>> import numpy as np
    >>> from onn_polar import PolarCode
    >>> decoder = SCLDecoder(PolarCode(4, info_set=[1, 3]), list_size=4)
    >>> decoder(np.array([-0.9, -1.2, -0.1, 1.1]), noise_var=0.5)
    array([1, 0], dtype=int8)
    """

    def __init__(self, code: Code, list_size: int = 8, min_sum: bool = False) -> None:
        super().__init__(code)
        self.list_size = check_integer("list_size", list_size, 1, MAX_LIST)
        if min_sum not in (False, True):
            raise InputError(f"min_sum must be true or false, not {min_sum!r}")
        self.min_sum = min_sum
        self.needs_noise_var = not min_sum

    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        return search(self.code, llr, not self.min_sum, self.list_size, keep)


class SCDecoder(SCLDecoder):
    """Decides each bit in turn, given the earlier decisions: a list of one."""

    def __init__(self, code: Code, min_sum: bool = False) -> None:
        super().__init__(code, list_size=1, min_sum=min_sum)
