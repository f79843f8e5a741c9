"""The words that a list decoder ends with, and the one rule that chooses among them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from onn_polar.arrays import Array, as_tensor
from onn_polar.errors import InputError


class Candidates(NamedTuple):
    """Each frame's list: the words that pass the code's CRC and then the others, cheapest first.

    Costs compare the words of one frame, and a place in the list that holds no word costs infinity.

    Examples:
        >>> messages, costs = torch.tensor([[0, 1], [1, 1]]), torch.tensor([0.5, 2.0])
        >>> found = Candidates(messages, costs, syndromes=torch.empty(2, 0))
        >>> found.select(), found.select(allowed=found.messages.sum(dim=-1) % 2 == 0)
        (tensor([0, 1]), tensor([1, 1]))
    """

    messages: Tensor  # int8 [..., list, k]
    costs: Tensor  # float32 [..., list]
    syndromes: Tensor  # int8 [..., list, CRC bits]: 1 for each that is not the message's own

    @property
    def passed(self) -> Tensor:
        """[..., list]: the words whose CRC is right. Without a CRC, that is all of them."""
        return (self.costs < torch.inf) & ~self.syndromes.bool().any(dim=-1)

    def to(self, device: torch.device) -> "Candidates":
        return Candidates(*(part.to(device) for part in self))

    def take(self, places: Tensor) -> "Candidates":
        """The lists of the words at `places` [..., count]."""
        return Candidates(
            self.messages.take_along_dim(places[..., None], dim=-2),
            self.costs.take_along_dim(places, dim=-1),
            self.syndromes.take_along_dim(places[..., None], dim=-2),
        )

    def padded(self, count: int) -> "Candidates":
        """Lists of `count` places, of which the new ones hold no word."""
        more = count - self.costs.shape[-1]
        messages, syndromes = (
            pad(bits, (0, 0, 0, more)) for bits in (self.messages, self.syndromes)
        )
        return Candidates(messages, pad(self.costs, (0, more), value=torch.inf), syndromes)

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

        `allowed` [..., list] marks the words that pass a check, by default the code's CRC. A frame
        on which none does gets its cheapest word.
        """
        ranked = self.costs if costs is None else self._per_word("costs", costs)
        if ranked.dtype == torch.bool:
            raise InputError("costs must be numbers; give the result of a check as allowed=")
        eligible = self.costs < torch.inf
        passing = self.passed if allowed is None else self._per_word("allowed", allowed).bool()
        passing = passing & eligible
        eligible = torch.where(passing.any(dim=-1, keepdim=True), passing, eligible)
        finite = ranked.double().clamp(max=torch.finfo(torch.float64).max)
        best = finite.masked_fill(~eligible, torch.inf).argmin(dim=-1)
        return self.messages.take_along_dim(best[..., None, None], dim=-2)[..., 0, :]

    def _best_by(self, failures: Tensor, count: int) -> "Candidates":
        order = self.costs.argsort(dim=-1, stable=True)
        if self.syndromes.shape[-1]:
            last = failures.float().masked_fill(self.costs == torch.inf, torch.inf)
            order = order.gather(-1, last.gather(-1, order).argsort(dim=-1, stable=True))
        return self.take(order[..., :count])

    def best(self, count: int) -> "Candidates":
        """The first `count` words of a list in any order, once it is sorted."""
        return self._best_by(~self.passed, count)

    def joined(self, other: "Candidates", count: int) -> "Candidates":
        """The `count` best words [frames, count] of two blocks, from the sorted list of each."""
        places = torch.cartesian_prod(*(torch.arange(c.costs.shape[1]) for c in (self, other)))
        # The pair of the i-th and the j-th has i j - 1 others that are no worse.
        places = places[(places + 1).prod(dim=1) <= count]
        first, second = self.take(places[None, :, 0]), other.take(places[None, :, 1])
        both = Candidates(
            torch.cat([first.messages, second.messages], dim=2),
            first.costs + second.costs,
            torch.cat([first.syndromes, second.syndromes], dim=2),
        )
        return both._best_by((~first.passed).int() + ~second.passed, count)
