"""Exact targets in float32 for training on the CPU: the sums of `targets.py`, in one kernel."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.gf2 import multiply_mod2
from onn_polar.decoders.codebook import message_bits
from onn_polar.modulation.bpsk import BPSK
from onn_polar.simd.launch import Buffer, compiled, kernel
from onn_polar.simd.llr_math import decay, log1p
from onn_polar.simd.vectors import (
    LANES,
    Vector,
    copysign,
    fma,
    load,
    magnitude,
    minimum,
    splat,
    store,
)

MAX_K = 14  # the whole codebook is held in memory


@lru_cache(maxsize=4)
def _codebook(code: Code) -> tuple[Buffer, Buffer]:
    """The words without the code's offset, and the offset's symbols."""
    messages = message_bits(torch.arange(2**code.k), code.k)
    words = multiply_mod2(messages, code.decoding_generator())
    return words.float().numpy(), BPSK.symbols(code.offset()).numpy()


@compiled
def _joint_cost(words: Buffer, llr: Buffer, costs: Buffer) -> Vector:
    """-log sum exp(-cost) over the words, where a word costs the LLRs of its ones."""
    least = splat(np.inf)
    for word in range(len(words)):
        cost = splat(0.0)
        for i in range(words.shape[1]):
            cost = fma(words[word, i], load(llr, i * LANES), cost)
        store(costs, word * LANES, cost)
        least = minimum(least, cost)
    total = splat(-1.0)
    for word in range(len(words)):
        total = total + decay(load(costs, word * LANES) - least)[0]
    return least - log1p(magnitude(total))


@kernel
def _targets(
    codebook: Buffer,
    offset: Buffer,
    y: Buffer,
    messages: Buffer,
    noise_var: Buffer,
    out: Buffer,
    member: int,
    team: int,
) -> None:
    frames, k = messages.shape
    llr = np.zeros((y.shape[1], LANES), np.float32)
    costs = np.empty((len(codebook) // 2, LANES), np.float32)
    result = np.empty(LANES, np.float32)
    for first in range(member * LANES, frames, team * LANES):
        count = min(LANES, frames - first)
        for lane in range(count):
            frame, sent = first + lane, 0
            for bit in range(k):
                sent = 2 * sent + messages[frame, bit]
            for i in range(y.shape[1]):
                sample = y[frame, i] * offset[i]
                llr[i, lane] = (2 - 4 * codebook[sent, i]) * sample / noise_var[frame]
        # The sent word is now message 0, and each bit's rivals are one octave of messages.
        own = splat(0.0)
        for octave in range(k):
            rivals = _joint_cost(codebook[1 << octave : 2 << octave], llr, costs)
            p, not_p = decay(magnitude(rivals - own))
            store(result, 0, copysign(not_p / (p + 1.0), rivals - own))
            own = minimum(own, rivals) - log1p(p)
            for lane in range(count):
                at = first + lane, k - 1 - octave
                out[at] = result[lane] * (2 * messages[at] - 1)


def exact(code: Code, y: Tensor, messages: Tensor, noise_var: Tensor) -> Tensor:
    """The targets (3) [frames, k] of float32 frames from the channel."""
    out = torch.empty(messages.shape, dtype=torch.float32)
    inputs = [
        part.contiguous().numpy() for part in (y, code.in_decoding_order(messages), noise_var)
    ]
    _targets(*_codebook(code), *inputs, out.numpy())
    return code.in_message_order(out)
