"""The words that a list decoder ends with, and the one rule that chooses among them."""

from typing import NamedTuple

import torch
from torch import Tensor

from onn_polar.coding.arrays import Array, as_tensor
from onn_polar.errors import InputError


class Candidates(NamedTuple):
    """Each frame's list, cheapest first.

    Costs compare the words of one frame, and a place in the list that holds no word costs infinity.

    >>> found = Candidates(torch.tensor([[0, 1], [1, 1]]), torch.tensor([0.5, 2.0]))
    >>> found.select(), found.select(allowed=found.messages.sum(dim=-1) % 2 == 0)
    (tensor([0, 1]), tensor([1, 1]))
    """

    messages: Tensor  # int8 [..., list, k]
    costs: Tensor  # float32 [..., list]

    def _per_word(self, name: str, values: Array) -> Tensor:
        tensor = as_tensor(name, values).to(self.costs.device)
        if tensor.shape != self.costs.shape:
            shapes = f"{list(self.costs.shape)}, not {list(tensor.shape)}"
            raise InputError(f"{name} must have one value for each candidate, {shapes}")
        if tensor.isnan().any():
            raise InputError(f"{name} must not hold NaN")
        return tensor

    def select(self, costs: Array | None = None, allowed: Array | None = None) -> Tensor:
        """The cheapest messages [..., k], by `costs` [..., list] in place of the decoder's own.

        `allowed` [..., list] marks the words that pass a check, such as a CRC. A frame on which
        none does gets its cheapest word.
        """
        ranked = self.costs if costs is None else self._per_word("costs", costs)
        if ranked.dtype == torch.bool:
            raise InputError("costs must be numbers; give the result of a check as allowed=")
        eligible = self.costs < torch.inf
        if allowed is not None:
            passing = eligible & self._per_word("allowed", allowed).bool()
            eligible = torch.where(passing.any(dim=-1, keepdim=True), passing, eligible)
        if ranked.shape[-1] == 1:
            return self.messages[..., 0, :]
        finite = ranked.double().clamp(max=torch.finfo(torch.float64).max)
        best = finite.masked_fill(~eligible, torch.inf).argmin(dim=-1)
        return self.messages.take_along_dim(best[..., None, None], dim=-2)[..., 0, :]

    def cheapest(self, count: int) -> "Candidates":
        """The `count` cheapest words of a list in any order, sorted."""
        costs, order = (part[..., :count] for part in self.costs.sort(dim=-1, stable=True))
        return Candidates(self.messages.take_along_dim(order[..., None], dim=-2), costs)
