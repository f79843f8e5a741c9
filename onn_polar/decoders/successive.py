"""Successive cancellation (SC) and successive cancellation list (SCL) decoding."""

import torch
from torch import Tensor

from onn_polar.coding.code import PolarCode
from onn_polar.decoders.base import ListDecoder
from onn_polar.decoders.candidates import Candidates
from onn_polar.decoders.tree import MAX_LIST, walk
from onn_polar.errors import InputError, check_integer


class SCLDecoder(ListDecoder):
    """Keeps the `list_size` likeliest prefixes, and returns the likeliest at the end. No CRC.

    With `min_sum`, check nodes use sign(a) sign(b) min(|a|, |b|) and a path pays |LLR| for each
    decision against its LLR. Otherwise both are exact, and a word costs -log of its probability
    if every u were equally likely. On samples, that needs the noise level.

    >>> import numpy as np
    >>> decoder = SCLDecoder(PolarCode(4, info_set=[1, 3]), list_size=4)
    >>> decoder(np.array([-0.9, -1.2, -0.1, 1.1]), noise_var=0.5)
    array([1, 0], dtype=int8)
    """

    def __init__(self, code: PolarCode, list_size: int = 8, min_sum: bool = False) -> None:
        super().__init__(code)
        self.list_size = check_integer("list_size", list_size, 1, MAX_LIST)
        if min_sum not in (False, True):
            raise InputError(f"min_sum must be true or false, not {min_sum!r}")
        self.min_sum = min_sum
        self.needs_noise_var = not min_sum

    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        found = walk(self.code, llr, not self.min_sum, self.list_size, keep=keep)
        # NumPy picks int8 columns several times faster than torch.
        messages = torch.from_numpy(found.u.cpu().numpy().take(self.code.info_set, axis=2))
        return Candidates(messages, found.costs.cpu())


class SCDecoder(SCLDecoder):
    """Decides each bit in turn, given the earlier decisions: a list of one."""

    def __init__(self, code: PolarCode, min_sum: bool = False) -> None:
        super().__init__(code, list_size=1, min_sum=min_sum)
