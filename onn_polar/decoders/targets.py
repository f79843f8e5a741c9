"""Soft MAP targets: equation (3), given the true earlier bits."""

import torch
from torch import Tensor

from onn_polar.arrays import Array, SameArray, as_bits, as_noise_var, as_samples, same_kind
from onn_polar.coding.base import Code, check_bpsk, check_code
from onn_polar.decoders.codebook import check_enumerable, correlations, frames_per_piece
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.decoders.walks import search
from onn_polar.errors import InputError, check_integer
from onn_polar.modulation.bpsk import BPSK


def check_labels(code: Code, list_size: int | None) -> None:
    """Refuse labels that cannot be computed for this code."""
    if list_size is None:
        check_enumerable(code, "An exact label", "Give a list_size, such as 8, for list labels.")
    else:
        check_integer("list_size", list_size, 1, MAX_LIST)


def _log_sum(logs: Tensor) -> Tensor:
    """logsumexp over the first axis, in place. The floor keeps exp off its slow underflow path."""
    top = logs.amax(dim=0)
    return logs.sub_(top).clamp_(min=-80).exp_().sum(dim=0).log_().add_(top)


def _log_sums_by_octave(logs: Tensor) -> list[Tensor]:
    """Log-sums of rows 1, 2 to 3, 4 to 7, and so on."""
    return [_log_sum(logs[2**i : 2 ** (i + 1)]) for i in range(len(logs).bit_length() - 1)]


def _exact_log_odds(code: Code, y: Tensor, messages: Tensor, noise_var: Tensor) -> Tensor:
    # Cancelling the sent word makes it message 0. The messages that share its first i bits and
    # differ in the next are then one octave of numbers, and all that agree in it lie below.
    sent = code.words(messages) ^ code.offset(y.device)
    blocks = correlations(code, y * BPSK.symbols(sent) / noise_var[:, None])
    first = next(blocks)
    block_sums = torch.stack([first[0], *map(_log_sum, blocks)])
    sums = torch.stack([first[0], *_log_sums_by_octave(first), *_log_sums_by_octave(block_sums)])
    for_sent = sums[:-1].logcumsumexp(dim=0) - sums[1:]
    return code.in_message_order(for_sent.flip(0).T) * (2 * messages - 1)


def _list_log_odds(
    code: Code, y: Tensor, messages: Tensor, noise_var: Tensor, list_size: int
) -> Tensor:
    v = code.place(messages)
    llr = BPSK.llr(y.double(), noise_var).float().repeat(2, 1)
    columns = []
    for position in code.positions:
        prefix = v[:, : position + 1].repeat(2, 1)
        prefix[: len(v), position], prefix[len(v) :, position] = 0, 1
        costs = search(code, llr, True, list_size, list_size, prefix).costs
        zero, one = _log_sum(-costs.double().T).view(2, -1)
        columns.append(one - zero)
    return torch.stack(columns, dim=1)


def posterior_log_odds(
    code: Code, y: Tensor, messages: Tensor, noise_var: Tensor, list_size: int | None
) -> Tensor:
    """log P(1)/P(0) of each message bit, float64 [frames, k], for checked inputs."""
    if not len(y):
        return messages.double()
    noise_var = noise_var.double()
    if list_size is not None:
        return _list_log_odds(code, y, messages, noise_var, int(list_size))
    size = frames_per_piece(code, y.device)
    pieces = zip(y.split(size), messages.split(size), noise_var.split(size), strict=True)
    return torch.cat([_exact_log_odds(code, *piece) for piece in pieces])


def soft_targets(
    code: Code,
    y: SameArray,
    messages: Array,
    noise_var: float | Array,
    list_size: int | None = None,
) -> SameArray:
    """r*_i = 2 P(u_i = 1 | y, the true earlier bits) - 1, of shape [..., k].

    `y` is [..., n], `messages` [..., k], and `noise_var` a number or one per frame. The posterior
    is over codewords, so later frozen bits are known. `list_size=None` sums over all of them
    (K <= 20). Otherwise each value of bit i gets a list of its own under the true prefix, and the
    probabilities of its final paths are added: the paper's prefix-constrained SCL. "Earlier" is in
    decoding order, which is the message's own except on 5G's downlink.

    Examples:
        >>> from onn_polar import PolarCode
        >>> repetition = PolarCode(2, info_set=[1])
        >>> soft_targets(repetition, torch.tensor([0.2, -0.7]), torch.tensor([1]), 1.0)  # tanh(0.5)
        tensor([0.4621])
    """
    check_labels(check_code(code), list_size)
    check_bpsk(code, "soft_targets")
    samples, bits = as_samples(y, code.n), as_bits("messages", messages, code.k)
    if samples.shape[:-1] != bits.shape[:-1]:
        shapes = f"{list(samples.shape)} and {list(bits.shape)}"
        raise InputError(f"y and messages must have the same frames, not shapes {shapes}")
    log_odds = posterior_log_odds(
        code,
        samples.reshape(-1, code.n),
        bits.to(samples.device).reshape(-1, code.k),
        as_noise_var(noise_var, samples),
        list_size,
    )
    return same_kind(torch.tanh(log_odds / 2).to(samples.dtype).reshape(bits.shape), y)
