"""Decoding with a bank: sequential, with a list, or aided by the true prefix."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from onn_polar.coding.arrays import Array, SameArray, as_bits, as_samples, same_kind
from onn_polar.coding.code import multiply_mod2
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.errors import InputError, check_integer
from onn_polar.network.bank import Bank

_SAMPLES_PER_PIECE = 2**21


def decide(scores: Tensor) -> Tensor:
    """Equation (13): 1 where the score is at least 0."""
    return (scores >= 0).to(torch.int8)


def _sequential(bank: Bank, y: Tensor) -> Tensor:
    paths = bank.features._paths(y)
    for net, position in enumerate(bank.bits):
        paths.extend(position, decide(bank.score(net, paths.query(position))))
    return paths.u[:, bank.bits]


def _replacements(kept: Tensor, flipped: Tensor) -> tuple[Tensor, Tensor]:
    """Flat indices of the paths whose flip enters the list, and of the paths that they evict.

    Both costs are [frames, L]. Pairing the best flips with the worst kept paths leaves the L
    least of all 2L, and moves no path that stays.
    """
    frames = (flipped.amin(dim=1) < kept.amax(dim=1)).nonzero()[:, 0]
    best, source = flipped[frames].sort(dim=1, stable=True)
    worst, target = kept[frames].sort(dim=1, descending=True, stable=True)
    first = frames[:, None] * kept.shape[1]
    wins = best < worst
    return (first + source)[wins], (first + target)[wins]


def _with_list(bank: Bank, y: Tensor, size: int) -> Tensor:
    paths = bank.features._paths(y, size)
    cost = torch.full((len(y) * size,), torch.inf, device=y.device)
    cost[::size] = 0
    for net, position in enumerate(bank.bits):
        query = paths.query(position)
        scores = bank.score(net, query)
        bits = decide(scores)
        # Only a net's own doubt opens a new path.
        rows = slice(None) if query.rows is None else query.rows
        margin = bank.features._log_odds(scores[rows]).abs().float()
        cost[rows] += softplus(-margin)
        flipped = torch.full_like(cost, torch.inf)
        flipped[rows] = cost[rows] + margin
        source, target = _replacements(cost.view(-1, size), flipped.view(-1, size))
        paths.copy(source, target)
        cost[target], bits[target] = flipped[source], 1 - bits[source]
        paths.extend(position, bits)
    messages = paths.u[:, bank.bits].view(len(y), size, -1)
    x = multiply_mod2(messages, bank.code.generator(y.device))
    distance = (x * y[:, None]).sum(dim=2).masked_fill(cost.view(-1, size).isinf(), torch.inf)
    return messages[torch.arange(len(y), device=y.device), distance.argmin(dim=1)]


def _pieces(bank: Bank, y: Tensor, list_size: int = 1) -> tuple[Tensor, ...]:
    return torch.split(y.to(bank.weight), _SAMPLES_PER_PIECE // (bank.code.n * list_size))


def _by_nets(bank: Bank, y: Tensor, size: int) -> Tensor:
    if size == 1:
        return _sequential(bank, y)
    return torch.cat([_with_list(bank, piece, size) for piece in _pieces(bank, y, size)])


def _screened(bank: Bank, y: Tensor, size: int) -> Tensor:
    """Walk bit by bit through only those frames that need a net."""
    screen = bank.features._screen(y)
    if screen is None:
        return _by_nets(bank, y, size)
    bits, rows = screen
    if len(rows):
        bits[rows] = _by_nets(bank, y[rows], size)
    return bits


@torch.no_grad()
def oracle_scores(bank: Bank, y: Tensor, messages: Tensor) -> Tensor:
    """Scores [frames, nets] under the prefixes of `messages`.

    Each net gets the batch that it gets in sequential decoding, so rounding cannot tell the two
    modes apart before the first error.
    """
    pieces = _pieces(bank, y)
    sent = messages.to(bank.weight.device).split([len(piece) for piece in pieces])
    scores = [
        torch.stack([bank.score(*pair) for pair in enumerate(bank.queries(*piece))], dim=1)
        for piece in zip(pieces, sent, strict=True)
    ]
    return torch.cat(scores).to(y.device)


class BankDecoder(Decoder):
    """Decodes bit by bit, giving each net the decisions so far.

    A list keeps the `list_size` prefixes that the nets find likeliest, and ends with the one
    whose codeword is nearest to y. A list of 1 is the paper's rule.
    """

    def __init__(self, bank: Bank, list_size: int = 1) -> None:
        super().__init__(bank.code)
        if not bank.complete:
            raise InputError(
                f"this bank has nets for bits {bank.bits} only, and decoding needs all of "
                f"{bank.code.info_set}. Train without model.bits, or score it with `test`."
            )
        self.bank = bank
        self.list_size = check_integer("list_size", list_size, 1, MAX_LIST)

    def to(self, device: torch.device | str) -> "BankDecoder":
        """Move the nets to the device that is to do the arithmetic."""
        self.bank.to(device)
        return self

    def _decode(self, y: Tensor, noise_var: Tensor | None) -> Tensor:
        size = min(self.list_size, 2**self.code.k)
        bits = [_screened(self.bank, piece, size) for piece in _pieces(self.bank, y)]
        return torch.cat(bits).to(y.device)

    def soft(self, y: SameArray, messages: Array | None = None) -> SameArray:
        """Estimates [..., k] of 2 P(u_i = 1 | y, prefix) - 1, clipped to [-1, 1].

        The prefixes are those of `messages`, by default the decoded ones.
        """
        samples = as_samples(y, self.code.n)
        bits = self(samples) if messages is None else as_bits("messages", messages, self.code.k)
        if bits.shape[:-1] != samples.shape[:-1]:
            raise InputError("y and messages must have the same frames")
        frames = samples.reshape(-1, self.code.n), bits.reshape(-1, self.code.k)
        estimates = self.bank.features._estimate(oracle_scores(self.bank, *frames))
        return same_kind(estimates.clamp(-1, 1).reshape(bits.shape), y)


class OracleAided:
    """A bank whose nets are given the true prefix. Only a simulation can run it."""

    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        self.code = bank.code

    def decide(self, y: Tensor, messages: Tensor) -> Tensor:
        return decide(oracle_scores(self.bank, y, messages))
