"""Decoding with a bank: sequential, with a list, or aided by the true prefix."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from onn_polar.arrays import Array, SameArray, as_bits, same_kind
from onn_polar.decoders.base import ListDecoder
from onn_polar.decoders.candidates import Candidates
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.decoders.walks import syndromes
from onn_polar.errors import InputError, check_integer
from onn_polar.link.frames import as_received
from onn_polar.network.bank import Bank, BaseBank, decide
from onn_polar.network.exportable import ExportableDecoder
from onn_polar.network.guided import Guided
from onn_polar.network.normalization import normalized, scaled

_SAMPLES_PER_PIECE = 2**21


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


def _with_list(bank: BaseBank, y: Tensor, size: int) -> Candidates:
    paths = bank.prefixes(y, size)
    cost = torch.full((len(y) * size,), torch.inf, device=paths.y.device)
    cost[::size] = 0
    for net in bank.turns:
        position = bank.bits[net]
        query = paths.query(position)
        scores = bank.score(net, query)
        bits = decide(scores)
        # Only a net's own doubt opens a new path.
        rows = slice(None) if query.rows is None else query.rows
        margin = bank.features.log_odds(scores[rows]).abs().float()
        cost[rows] += softplus(-margin)
        flipped = torch.full_like(cost, torch.inf)
        flipped[rows] = cost[rows] + margin
        kept = cost.view(-1, size)
        if size > 1 and (favourites := paths.favourites(kept < torch.inf)) is not None:
            kept = kept.scatter(1, favourites[:, None], 0)
        source, target = _replacements(kept, flipped.view(-1, size))
        paths.copy(source, target)
        cost[target], bits[target] = flipped[source], 1 - bits[source]
        paths.extend(position, bits)
    messages = paths.u[:, bank.bits].view(len(y), size, bank.code.k).to(y.device)
    costs = cost.view(-1, size).to(y.device)
    if not bank.values:
        costs = _distances(bank, y, messages).masked_fill_(costs.isinf(), torch.inf)
    return _listed(bank, y, messages, costs)


def _distances(bank: BaseBank, y: Tensor, messages: Tensor) -> Tensor:
    """A word costs the summed size of the samples whose sign it contradicts."""
    x = bank.code.words(messages)
    costs = (x * y[:, None]).sum(dim=2) - y.clamp(max=0).sum(dim=1, keepdim=True)
    return costs.float().nan_to_num()


def _listed(bank: BaseBank, y: Tensor, messages: Tensor, costs: Tensor) -> Candidates:
    """The nets decide the message alone. SC tests its CRC, where the samples are AWGN's."""
    if bank.values or not bank.code.crc:
        return Candidates(messages, costs, messages[:, :, :0])
    found = syndromes(bank.code, y.repeat_interleave(costs.shape[1], 0), messages.flatten(0, 1))
    return Candidates(messages, costs, found.unflatten(0, costs.shape))


def _pieces(bank: BaseBank, y: Tensor, list_size: int = 1) -> tuple[Tensor, ...]:
    return torch.split(y.to(bank.like), max(1, _SAMPLES_PER_PIECE // (bank.code.n * list_size)))


def _joined(parts: list[Candidates]) -> Candidates:
    return Candidates(*map(torch.cat, zip(*parts, strict=True)))


def _by_nets(bank: BaseBank, y: Tensor, size: int, keep: int | None) -> Candidates:
    if size == 1 and keep is None:
        return _listed(bank, y, bank.sequential(y)[:, None], y.new_zeros(len(y), 1))
    lists = [_with_list(bank, piece, size) for piece in _pieces(bank, y, size)]
    return _joined([found.best(keep or 1) for found in lists])


def _screened(bank: BaseBank, y: Tensor, size: int, keep: int | None) -> Candidates:
    """Walk bit by bit through only those frames that need a net."""
    screen = bank.features.screen(y) if keep is None else None
    if screen is None:
        return _by_nets(bank, y, size, keep)
    bits, rows = screen
    if len(rows):
        bits[rows] = _by_nets(bank, y[rows], size, keep).messages[:, 0]
    return _listed(bank, y, bits[:, None], y.new_zeros(len(y), 1))


def _compiled(bank: Bank, features: Guided, y: Tensor, size: int, keep: int | None) -> Candidates:
    """The same in one loop on the CPU, which goes on from the SC pass that screens the frames."""
    paths, layers = features.prefixes(y), (bank.weight.cpu(), bank.signs.cpu())
    if size == 1:
        return paths.decided(*layers, size)
    rows = np.arange(len(y)) if keep else paths.doubtful
    step = max(1, _SAMPLES_PER_PIECE // (bank.code.n * size))
    pieces = np.split(rows, range(step, len(rows), step))
    lists = _joined([paths.of(p, size).decided(*layers, size).best(keep or 1) for p in pieces])
    if keep:
        return lists
    found = paths.words(np.ones((len(y), 1), bool))
    for part, decided in zip(found, lists, strict=True):
        part[rows] = decided
    return found


def oracle_scores(bank: BaseBank, y: Tensor, messages: Tensor) -> Tensor:
    """Scores [frames, nets] under the prefixes of `messages`.

    Each net gets the batch that it gets in sequential decoding, so rounding cannot tell the two
    modes apart before the first error.
    """
    pieces = _pieces(bank, y)
    sent = messages.to(bank.like.device).split([len(piece) for piece in pieces])
    with bank.evaluating():
        scores = [bank.aided(*piece) for piece in zip(pieces, sent, strict=True)]
    return torch.cat(scores).to(y.device)


class BankDecoder(ListDecoder):
    """Decodes bit by bit, giving each net the decisions so far.

    A list keeps the `list_size` prefixes that the nets find likeliest, and ends with the one
    whose codeword is nearest to y or, on a channel other than AWGN, the nets' own likeliest. A
    list of 1 is the paper's rule.

    Each frame is first scaled to the bank's `amplitude`, so the bits do not depend on its gain.
    Without `normalize` the nets get the frames as they are, which is the paper's experiment.
    """

    needs_noise_var = False
    gives_estimates = uses_device = True

    def __init__(self, bank: BaseBank, list_size: int = 1, normalize: bool = True) -> None:
        super().__init__(bank.code)
        if not bank.complete:
            raise InputError(
                f"this bank has nets for bits {bank.bits} only, and decoding needs all of "
                f"{bank.code.positions}. Train without model.bits, or score it with `test`."
            )
        self.bank, self.values, self.reports_crc = bank, bank.values, not bank.values
        self.list_size = check_integer("list_size", list_size, 1, MAX_LIST)
        self.normalizes = normalize and bank.amplitude is not None

    def _inputs(self, y: Tensor) -> Tensor:
        return self.bank.normalized(y) if self.normalizes else y

    def to(self, device: torch.device | str) -> Self:
        self.bank.to(device)
        return self

    def as_module(self) -> nn.Module:
        if self.list_size > 1:
            raise InputError("only a list of 1 can be exported: a list's steps depend on the frame")
        return ExportableDecoder(self.bank, self.normalizes)

    def _from_llr(self, llr: Tensor) -> Tensor:
        """On AWGN, LLRs are the samples at some gain."""
        if self.values:
            raise InputError("this bank learned a channel other than AWGN, and takes its samples")
        return llr if self.normalizes else normalized(llr, self.bank.amplitude or 1.0)

    def _search(self, llr: Tensor, keep: int | None) -> Candidates:
        size, y = min(self.list_size, 2**self.code.k), self._inputs(llr)
        bank, features = self.bank, self.bank.features
        if size == 1 or not self.normalizes or features.runs_sc:
            return self._lists(y, size, keep)
        # The nets saw clipped samples, and the nearest word is chosen by the whole ones.
        whole, ranked = scaled(llr, bank.amplitude or 1.0), []
        for rows in torch.arange(len(y)).split(max(1, _SAMPLES_PER_PIECE // (y.shape[1] * size))):
            found = self._lists(y[rows], size, size)
            costs = _distances(bank, whole[rows], found.messages)
            costs = costs.masked_fill_(found.costs.isinf(), torch.inf)
            ranked.append(found._replace(costs=costs).best(keep or 1))
        return _joined(ranked)

    def _lists(self, llr: Tensor, size: int, keep: int | None) -> Candidates:
        bank, features = self.bank, self.bank.features
        with bank.evaluating():
            # A subclass may compute anything, and so it is asked at each step.
            if type(bank) is Bank and type(features) is Guided and bank.like.dtype == torch.float32:
                pieces = llr.cpu().split(max(1, _SAMPLES_PER_PIECE // bank.code.n))
                lists = [_compiled(bank, features, y, size, keep) for y in pieces]
            else:
                lists = [_screened(bank, y, size, keep) for y in _pieces(bank, llr)]
        return _joined(lists).to(llr.device)

    def estimates(self, y: Tensor, messages: Tensor) -> Tensor:
        return self.bank.features.estimate(oracle_scores(self.bank, self._inputs(y), messages))

    def soft(self, y: SameArray, messages: Array | None = None) -> SameArray:
        """Estimates `[..., k]` of 2 P(u_i = 1 | y, prefix) - 1, clipped to lie from -1 to 1.

        The prefixes are those of `messages`, by default the decoded ones.
        """
        samples = as_received(self._followed(y), self.code.n, self.values)
        prefixes = self.verdicts(samples).bits if messages is None else messages
        bits = as_bits("messages", prefixes, self.code.k)
        if bits.shape[:-1] != samples.shape[:-1]:
            raise InputError("y and messages must have the same frames")
        frames = samples.reshape(-1, samples.shape[-1]), bits.reshape(-1, self.code.k)
        return same_kind(self.estimates(*frames).clamp(-1, 1).reshape(bits.shape), y)
