"""Every codeword's likelihood on a known channel, for ML decoding and for exact labels."""

from collections.abc import Iterator

import torch
from torch import Tensor

from onn_polar.channels.trellis import Trellis
from onn_polar.coding.base import Code
from onn_polar.decoders.codebook import message_bits
from onn_polar.detectors.known import KnownChannel, check_likelihood
from onn_polar.detectors.word_scores import word_scores
from onn_polar.errors import InputError
from onn_polar.link.frames import Frames
from onn_polar.link.simulated import Link

MAX_K = 16
CHEAP_K = 10  # up to here, scoring every codeword costs less than a training step
_SCORES_PER_PIECE = 2**20


def check_enumerable(link: Link, what: str, way_out: str) -> None:
    check_likelihood(link, what, way_out)
    if link.code.k > MAX_K:
        raise InputError(
            f"on this channel, {what} scores all 2^K codewords, so K is limited to {MAX_K}; "
            f"this code has K = {link.code.k}. {way_out}"
        )


def _messages(code: Code, numbers: Tensor) -> Tensor:
    """A message's number has its bits in decoding order."""
    return code.in_message_order(message_bits(numbers, code.k))


def _codeword_scores(code: Code, trellis: Trellis) -> Iterator[Tensor]:
    """Log-likelihoods [frames, 2^k] by message number, some frames at a time."""
    words = code.words(_messages(code, torch.arange(2**code.k)))[None]
    for rows in torch.arange(len(trellis.weights)).split(_SCORES_PER_PIECE >> code.k):
        yield word_scores(trellis, words, rows)


def likeliest_messages(code: Code, trellis: Trellis) -> Tensor:
    best = [scores.argmax(dim=1) for scores in _codeword_scores(code, trellis)]
    return _messages(code, torch.cat(best))


def exact_targets(link: Link, frames: Frames) -> Tensor:
    """The soft targets (3), float32 [frames, k], under the channel's likelihood."""
    k, y = link.code.k, frames.y.cpu()
    if not len(y):
        return frames.messages.float()
    in_order = link.code.in_decoding_order(frames.messages.cpu())
    numbers = (in_order.long() << torch.arange(k - 1, -1, -1)).sum(dim=1, keepdim=True)
    trellis = KnownChannel(link).trellis(y, frames.noise_var.cpu(), link.code.n)
    pieces = zip(
        _codeword_scores(link.code, trellis), numbers.split(_SCORES_PER_PIECE >> k), strict=True
    )
    odds = []
    for scores, sent in pieces:
        columns = []
        for _ in range(k):  # from the last bit to the first, summing each out in turn
            columns.append(scores.gather(1, sent | 1) - scores.gather(1, sent & ~1))
            scores, sent = torch.logaddexp(scores[:, ::2], scores[:, 1::2]), sent >> 1
        odds.append(torch.cat(columns[::-1], dim=1))
    return (link.code.in_message_order(torch.cat(odds)) / 2).tanh().float().to(frames.y.device)


def beats_sent(link: Link, frames: Frames, decoded: Tensor) -> Tensor:
    """The frames whose decoded word is likelier than the one sent. ML fails on them too."""
    failed = (decoded != frames.messages).any(dim=1).nonzero()[:, 0]
    if not len(failed):
        return failed
    words = link.code.encode(torch.stack([decoded[failed], frames.messages[failed]], dim=1))
    model, beaten = KnownChannel(link), []
    for rows in torch.arange(len(failed)).split(_SCORES_PER_PIECE // 64 // link.code.n):
        trellis = model.trellis(frames.y[failed[rows]], frames.noise_var[failed[rows]], link.code.n)
        found, sent = word_scores(trellis, words[rows]).T
        beaten.append(found > sent)
    return failed[torch.cat(beaten)]
