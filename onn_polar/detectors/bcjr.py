"""BCJR and the rescoring of words, on the weights of a `Trellis`.

BCJR runs in the log domain with exact sums, so no noise level is too low for it. Each SIMD lane
holds one frame. A state is the last m bits, the newest lowest, so branch b leaves state b >> 1
and enters b mod 2^m. Buffers are [..., states or branches, hidden states, lanes].
"""

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.trellis import MAX_MEMORY, Trellis
from onn_polar.errors import InputError
from onn_polar.simd.launch import Buffer, compiled, kernel
from onn_polar.simd.llr_math import decay, doubt, log1p
from onn_polar.simd.vectors import LANES, Vector, load, maximum, splat, store

_NEVER = -1e30  # a log-weight of which sums stay finite


@compiled
def _log_add(a: Vector, b: Vector) -> Vector:
    return maximum(a, b) + doubt(a - b)


@compiled
def _log_sum(terms: Buffer) -> Vector:
    top, total = load(terms, 0), splat(-1.0)
    for at in range(LANES, terms.size, LANES):
        top = maximum(top, load(terms, at))
    for at in range(0, terms.size, LANES):
        total = total + decay(top - load(terms, at))[0]
    return top + log1p(maximum(total, 0.0))


@compiled
def _move(before: Buffer, moves: Buffer, after: Buffer) -> None:
    """Take one step of the hidden chain, and make the largest log-weight 0."""
    states, hidden, _ = before.shape
    top = splat(_NEVER)
    for state in range(states):
        first = state * hidden * LANES
        for new in range(hidden):
            total = load(before, first) + moves[0, new]
            for old in range(1, hidden):
                total = _log_add(total, load(before, first + old * LANES) + moves[old, new])
            store(after, first + new * LANES, total)
            top = maximum(top, total)
    for at in range(0, after.size, LANES):
        store(after, at, load(after, at) - top)


@compiled
def _forward(alpha: Buffer, weights: Buffer, prior: Vector, out: Buffer) -> None:
    states, hidden, _ = alpha.shape
    span = hidden * LANES
    for state in range(states):
        for at in range(0, span, LANES):
            low, high = state, state + states
            a = load(alpha, (low >> 1) * span + at) + load(weights, low * span + at)
            b = load(alpha, (high >> 1) * span + at) + load(weights, high * span + at)
            a, b = (a - prior if low & 1 else a), (b - prior if high & 1 else b)
            store(out, state * span + at, _log_add(a, b))


@compiled
def _backward(
    alpha: Buffer, weights: Buffer, beta: Buffer, prior: Vector, out: Buffer, terms: Buffer
) -> Vector:
    """One step back, into `out`. Returns the position's LLR, without its own prior."""
    states, hidden, _ = alpha.shape
    span = hidden * LANES
    for state in range(states):
        for at in range(0, span, LANES):
            zero, one, here = 2 * state, 2 * state + 1, state * span + at
            a = load(weights, zero * span + at) + load(beta, (zero & states - 1) * span + at)
            b = load(weights, one * span + at) + load(beta, (one & states - 1) * span + at)
            store(terms, here, a + load(alpha, here))
            store(terms, states * span + here, b + load(alpha, here))
            store(out, here, _log_add(a, b - prior))
    return _log_sum(terms[0]) - _log_sum(terms[1])


@kernel
def _bcjr(
    weights: Buffer,
    start: Buffer,
    moves: Buffer,
    rows: Buffer,
    prior: Buffer,
    llr: Buffer,
    paths: Buffer,
    member: int,
    team: int,
) -> None:
    _, n, branches, hidden = weights.shape
    states, groups = branches // 2, -(-len(rows) // LANES)
    flat, back = weights.reshape(len(weights), -1), moves.T.copy()
    own = np.empty((n, branches, hidden, LANES), np.float32)
    columns = own.reshape(-1, LANES)
    alpha = np.empty((n + 1, states, hidden, LANES), np.float32)
    beta = np.empty((states, hidden, LANES), np.float32)
    step = np.empty((states, hidden, LANES), np.float32)
    terms = np.empty((2, states, hidden, LANES), np.float32)
    bits = np.empty((n, LANES), np.float32)  # the priors, and then the LLRs
    alpha[0].fill(_NEVER)
    for each in range(hidden):
        alpha[0, 0, each].fill(start[each])
    for group in range(groups * member // team, groups * (member + 1) // team):
        for lane in range(LANES):
            row = min(group * LANES + lane, len(rows) - 1)
            source = flat[rows[row]]
            for at in range(len(source)):
                columns[at, lane] = max(source[at], np.float32(_NEVER))
            for t in range(n):
                bits[t, lane] = prior[row, t]
        for t in range(n):
            _forward(alpha[t], own[t], load(bits, t * LANES), step)
            _move(step, moves, alpha[t + 1])
        beta.fill(0)
        for t in range(n - 1, -1, -1):
            found = _backward(alpha[t], own[t], beta, load(bits, t * LANES), step, terms)
            store(bits, t * LANES, found)
            _move(step, back, beta)
            for lane in range(min(LANES, len(paths) - group * LANES)):
                out = paths[group * LANES + lane, t]
                for state in range(states):
                    out[2 * state] = terms[0, state, 0, lane]
                    out[2 * state + 1] = terms[1, state, 0, lane]
        for lane in range(min(LANES, len(rows) - group * LANES)):
            for t in range(n):
                llr[group * LANES + lane, t] = bits[t, lane]


@compiled
def _path_weight(weights: Buffer, word: Buffer) -> float:
    total, branch, last = 0.0, 0, weights.shape[1] - 1
    for t in range(len(word)):
        branch = (2 * branch + word[t]) & last
        total += weights[t, branch, 0]
    return total


@compiled
def _hidden_path_weight(
    weights: Buffer, word: Buffer, start: Buffer, moves: Buffer, now: Buffer, seen: Buffer
) -> float:
    """The forward algorithm over the hidden states, whose probabilities are `now`."""
    total, branch, last, hidden = 0.0, 0, weights.shape[1] - 1, len(start)
    for state in range(hidden):
        now[state] = start[state]
    for t in range(len(word)):
        branch = (2 * branch + word[t]) & last
        top, mass = _NEVER, 1e-300
        for state in range(hidden):
            top = max(top, weights[t, branch, state])
        for state in range(hidden):
            seen[state] = now[state] * np.exp(weights[t, branch, state] - top)
            mass += seen[state]
        total += top + np.log(mass)
        for new in range(hidden):
            now[new] = 0
            for old in range(hidden):
                now[new] += seen[old] * moves[old, new] / mass
    return total


@kernel
def _rescore(
    weights: Buffer,
    start: Buffer,
    moves: Buffer,
    rows: Buffer,
    words: Buffer,
    scores: Buffer,
    member: int,
    team: int,
) -> None:
    now, seen = np.empty(len(start)), np.empty(len(start))
    for row in range(len(rows) * member // team, len(rows) * (member + 1) // team):
        own, listed = weights[rows[row]], words[row if len(words) > 1 else 0]
        for place in range(len(listed)):
            if len(start) == 1:
                score = _path_weight(own, listed[place])
            else:
                score = _hidden_path_weight(own, listed[place], start, moves, now, seen)
            scores[row, place] = score


def _buffers(trellis: Trellis, rows: Tensor | None, n: int) -> tuple[Buffer, ...]:
    """The kernels check no index, and a trellis may come from the user's own channel."""
    weights = trellis.weights.detach().cpu().float().contiguous().numpy()
    start, moves = np.array(trellis.start, float), np.array(trellis.moves, float)
    shapes = [(n, 2 << memory, len(start)) for memory in range(MAX_MEMORY + 1)]
    if weights.shape[1:] not in shapes or moves.shape != (len(start), len(start)):
        raise InputError(
            f"a trellis needs weights [frames, {n}, 2^(m+1), hidden states] with m up to "
            f"{MAX_MEMORY}, and a start and moves for those states, not {list(weights.shape)}"
        )
    every = np.arange(len(weights))
    return weights, start, moves, every if rows is None else every[rows.numpy()]


def _run_bcjr(
    trellis: Trellis, prior: Tensor | None, rows: Tensor | None, with_paths: bool
) -> tuple[Tensor, Tensor]:
    n = trellis.weights.shape[1] if prior is None else prior.shape[1]
    weights, start, moves, chosen = _buffers(trellis, rows, n)
    llr = torch.empty(len(chosen), n, dtype=torch.float32)
    paths = llr.new_empty(len(chosen) * with_paths, n, weights.shape[2])
    given = torch.zeros_like(llr) if prior is None else prior.float().expand_as(llr).contiguous()
    with np.errstate(divide="ignore"):
        start, moves = (np.log(p).clip(_NEVER).astype(np.float32) for p in (start, moves))
    if len(chosen):
        _bcjr(weights, start, moves, chosen, given.numpy(), llr.numpy(), paths.numpy())
    return llr, paths


def bit_llr(trellis: Trellis, prior: Tensor | None = None, rows: Tensor | None = None) -> Tensor:
    """BCJR: log P(0)/P(1) of each bit, float32 [frames, n], of all frames or of those `rows`.

    `prior` holds an LLR for each bit, which informs the other bits and is left out of its own.
    """
    return _run_bcjr(trellis, prior, rows, False)[0]


def branch_posteriors(weights: Tensor) -> Tensor:
    """log P(branch | frame), up to a constant at each position: [frames, n, branches] again."""
    return _run_bcjr(Trellis(weights[..., None]), None, None, True)[1]


def word_scores(trellis: Trellis, words: Tensor, rows: Tensor | None = None) -> Tensor:
    """Log-likelihoods, float64 [frames, list], of int8 words [frames or 1, list, n]."""
    weights, start, moves, chosen = _buffers(trellis, rows, words.shape[2])
    if len(words) not in (1, len(chosen)):
        raise InputError(f"a trellis of {len(chosen)} frames was given for {len(words)}")
    scores = torch.empty(len(chosen), words.shape[1], dtype=torch.float64)
    listed = words.cpu().contiguous().numpy()
    _rescore(weights, start, moves, chosen, listed, scores.numpy())
    return scores
