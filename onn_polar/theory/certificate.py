"""Error bounds that hold at a stated confidence for a fixed decoder, from fresh frames."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import logsumexp
from torch import Tensor
from torch.nn.functional import logsigmoid

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import parse_points
from onn_polar.coding.base import Code
from onn_polar.decoders.adapters import channel_for, on_link
from onn_polar.decoders.base import Decoder, Trial
from onn_polar.decoders.codebook import MAX_K
from onn_polar.decoders.ml import MLDecoder
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.errors import InputError, check_integer, check_positive
from onn_polar.evaluation.intervals import lower_limit, upper_limit
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.link.frames import Frames
from onn_polar.link.recording import Recording
from onn_polar.link.simulated import Link
from onn_polar.parallel.sharing import by_rows, in_rounds
from onn_polar.seeds import Stream, check_seed
from onn_polar.theory.decomposition import decompose, exact_targets
from onn_polar.theory.error_bounds import bler_bound

_BUNCHED = 0.002  # the chance that a recording of independent frames is refused
_STAKES = 2.0 ** -np.arange(10)
_POSTERIOR_FRAMES = 1_000_000
_POSTERIOR_CODEWORDS = 2**32  # frames x codewords spent on exact posteriors at each level


def betting_limit(scores: NDArray[np.float64], trials: int, miss: float) -> float:
    """An upper limit on the mean of independent scores in [0, 1]; those not listed are 0.

    At the true mean m, the wealth prod(1 + stake (m - score)), averaged over fixed stakes, has
    expectation 1. It grows with m, so by Markov's inequality the m at which it reaches 1/miss
    is below the truth with probability at most `miss`.
    """

    def surplus(mean: float) -> float:
        with np.errstate(divide="ignore"):
            listed = np.array([np.log1p(stake * (mean - scores)).sum() for stake in _STAKES])
        wealth = listed + (trials - len(scores)) * np.log1p(_STAKES * mean)
        return float(logsumexp(wealth) - math.log(len(_STAKES) / miss))

    return 1.0 if surplus(1.0) <= 0 else float(brentq(surplus, 0.0, 1.0, xtol=1e-15))


def count_limits(
    frames: int, blocks: int, sequential: Sequence[int], oracle: Sequence[int], miss: float
) -> Row:
    """Clopper-Pearson limits from counts. Each of its 1 + 2K claims may fail with chance `miss`.

    The BER limit costs no claim of its own: it follows from the others.
    """
    bler = upper_limit(blocks, frames, miss)
    bits = [min(bler, upper_limit(errors, frames, miss)) for errors in sequential]
    return {
        "bler_upper": bler,
        "ber_upper": sum(bits) / len(bits),
        "sequential_upper": bits,
        "oracle_upper": [upper_limit(errors, frames, miss) for errors in oracle],
    }


def miss_per_claim(
    code: Code, levels: int, confidence: float, modes: int = 2, on_awgn: bool = True
) -> float:
    """The union bound's equal share. With exact posteriors, a level makes two more claims.

    A bank has two `modes` in which each bit is bounded, and a receiver one.
    """
    return (1 - confidence) / (levels * (1 + modes * code.k + 2 * (on_awgn and code.k <= MAX_K)))


class _Posteriors(NamedTuple):
    """A bank beside the exact posteriors, on some frames."""

    ml_wrong: Tensor  # bool [frames]
    excess: Tensor  # on the frames where the bank and ML differ
    estimates: Tensor
    targets: Tensor


def _posteriors(code: Code, frames: Frames, decoded: Tensor, estimates: Tensor) -> _Posteriors:
    best = MLDecoder(code)(frames.y)
    rows = (best != decoded).any(dim=1)

    def probability(messages: Tensor) -> Tensor:
        y, noise_var = frames.y[rows], frames.noise_var[rows]
        odds = posterior_log_odds(code, y, messages, noise_var, None)
        return logsigmoid(odds * (2 * messages - 1)).sum(dim=1).exp()

    # Given y, the decoder is likelier to be wrong than ML by exactly this much.
    excess = probability(best[rows]) - probability(decoded[rows])
    return _Posteriors(
        (best != frames.messages).any(dim=1),
        excess.clamp(0, 1),
        estimates,
        exact_targets(code, frames),
    )


def _against_posteriors(
    parts: list[_Posteriors], has_list: bool, miss: float
) -> tuple[Row, list[Row]]:
    ml_wrong, excess, estimates, targets = (torch.cat(part) for part in zip(*parts, strict=True))
    frames, ml_errors = len(ml_wrong), int(ml_wrong.sum())
    excess_upper = betting_limit(excess.numpy(), frames, miss)
    ml_lower = lower_limit(ml_errors, frames, miss)
    row: Row = {
        "posterior_frames": frames,
        "ml_block_errors": ml_errors,
        "ml_bler": ml_errors / frames,
        "ml_bler_lower": ml_lower,
        "excess": float(excess.sum()) / frames,
        "excess_upper": excess_upper,
        "ml_ratio_upper": 1 + excess_upper / ml_lower if ml_lower else None,
    }
    bits = decompose(estimates, targets)
    # The paper's bounds are for its own rule, which has no list.
    for name in () if has_list else ("paper", "sharp"):
        bound = bler_bound([bit[f"{name}_bound"] for bit in bits])
        row[f"{name}_bler_bound"], row[f"{name}_bler_status"] = bound.value, bound.status
    names = ("map_error", "mse", "rho", "paper_bound", "sharp_bound")
    return row, [{name: float(bit[name]) for name in names} for bit in bits]


class _Piece(NamedTuple):
    tally: Tally
    posteriors: _Posteriors | None


def _piece(
    decoder: Decoder, frames: Trial, exact: Frames | None = None, first: int | None = None
) -> _Piece:
    """`exact` holds the first of these frames again, if those are to get posteriors.

    `first` is the number of the first, if they are a recording's.
    """
    tally, posteriors = Tally(decoder.code, first=first), None
    decoded = tally.decode("sequential", decoder, frames)
    if decoder.gives_estimates:
        estimates = decoder.estimates(frames.y, frames.sent)
        tally.add("oracle", frames.sent, estimates >= 0)
        if exact and (count := len(exact.y)):
            posteriors = _posteriors(decoder.code, exact, decoded[:count], estimates[:count])
    return _Piece(tally, posteriors)


def _has_posteriors(decoder: Decoder, link: Link) -> bool:
    """The exact posteriors are AWGN's."""
    on_awgn = is_awgn(link.channel) and not decoder.values
    return on_awgn and decoder.gives_estimates and decoder.code.k <= MAX_K


def _simulated_pieces(
    decoder: Decoder, link: Link, level: float, seed: int, wanted: range
) -> Iterator[_Piece]:
    affordable = min(_POSTERIOR_FRAMES, _POSTERIOR_CODEWORDS >> link.code.k)
    left = affordable * _has_posteriors(decoder, link) - wanted.start
    if not decoder.gives_estimates:  # the two modes of a bank get the same frames, as they come
        decoder = on_link(type(decoder).__name__, decoder, link)
    for frames in link.blocks(wanted.stop, level, seed, Stream.CERTIFICATE, wanted.start):
        exact = Frames(*(part[: max(left, 0)] for part in frames))
        yield _piece(decoder, Trial(*frames), exact)
        left -= len(frames.y)


def _point(decoder: Decoder, pieces: Iterable[_Piece], miss: float) -> Row:
    code, tally, parts = decoder.code, Tally(decoder.code), []
    for piece in pieces:
        tally += piece.tally
        parts += [piece.posteriors] if piece.posteriors else []
    rates, bunching = tally.rates("sequential"), tally.bunching("sequential")
    if bunching.chance < _BUNCHED:
        raise InputError(
            f"the {rates['block_errors']:,} block errors come in bunches, as when a channel drifts "
            "or fades, and a certificate needs independent frames. `test` gives intervals that "
            "allow for that."
        )
    errors = {mode: tally.errors_per_bit(mode) for mode in tally.names}
    limits = count_limits(
        rates["frames"], rates["block_errors"], errors["sequential"], errors.get("oracle", []), miss
    )
    point = {name: rates[name] for name in ("frames", "block_errors", "bler", "bit_errors", "ber")}
    point |= {name: limits[name] for name in ("bler_upper", "ber_upper")}
    has_list = decoder.list_size > 1
    summary, terms = _against_posteriors(parts, has_list, miss) if parts else ({}, [{}] * code.k)
    bits = [
        {"bit": bit}
        | {f"{mode}_errors": errors[mode][index] for mode in errors}
        | {f"{mode}_upper": limits[f"{mode}_upper"][index] for mode in errors}
        | terms[index]
        for index, bit in enumerate(code.positions)
    ]
    return {**point, **summary, "bits": bits}


class Certificate(TypedDict):
    """The manual lists the fields of a point."""

    confidence: float
    method: str
    miss_per_claim: float
    list_size: int
    points: list[Row]


def _certificate(
    decoder: Decoder,
    pieces: Mapping[Any, Iterable[_Piece]],
    confidence: float,
    has_posteriors: bool = False,
    progress: Callable[[Certificate], None] | None = None,
) -> Certificate:
    """One point for each level in `pieces`."""
    check_positive("confidence", confidence, 1)
    modes = 1 + decoder.gives_estimates
    miss = miss_per_claim(decoder.code, len(pieces), confidence, modes, has_posteriors)
    found: Certificate = {
        "confidence": confidence,
        "method": "clopper-pearson",
        "miss_per_claim": miss,
        "list_size": decoder.list_size,
        "points": [],
    }
    for level, at_level in pieces.items():
        found["points"].append({"ebno_db": level, **_point(decoder, at_level, miss)})
        if progress:
            progress(found)
    return found


def _check_values(decoder: Decoder, values: int) -> None:
    if (taken := decoder.values or decoder.code.modulation.axes) != values:
        raise InputError(
            f"the decoder takes {taken} real values for each symbol, but the frames have {values}"
        )


def certify(
    decoder: Decoder,
    ebno_db: Any,
    frames: int = 1_000_000,
    confidence: float = 0.95,
    seed: int = 0,
    channel: ChannelLike | None = None,
    progress: Callable[[Certificate], None] | None = None,
) -> Certificate:
    """Upper limits, at every level and jointly, on the error rates of a decoder.

    The frames come from a stream that training never uses. The guarantee needs the decoder, the
    levels and `frames` to be chosen before the result is seen. `progress` is given the certificate
    after each level.
    """
    if not isinstance(decoder, Decoder):
        raise InputError(f"decoder must be a Decoder, which knows its code, not {decoder!r}")
    levels = parse_points("ebno_db", ebno_db)
    link = Link(decoder.code, channel_for([decoder], channel))
    count, seed = check_integer("frames", frames, 1), check_seed(seed)
    _check_values(decoder, link.values)
    pieces = {
        level: chain.from_iterable(
            in_rounds(partial(_simulated_pieces, decoder, link, level, seed), range(count))
        )
        for level in levels
    }
    return _certificate(decoder, pieces, confidence, _has_posteriors(decoder, link), progress)


def certify_recorded(
    decoder: Decoder, recording: Callable[[], tuple[Recording, range]], confidence: float
) -> Certificate:
    """The same from some frames of a recording, which must be new to the decoder.

    Only the first rank asks for them.
    """

    def counted(y: Tensor, sent: Tensor, scrambler: Tensor | None, numbers: Tensor) -> _Piece:
        return _piece(decoder, Trial(y, sent, None, scrambler), first=int(numbers[0]))

    def pieces(count: Callable[..., list[_Piece]]) -> Iterator[_Piece]:
        (frames, rows), follower, done = recording(), decoder.follower(), 0
        _check_values(decoder, frames.values)
        for y, sent, scrambler in frames.blocks(rows, decoder.margin):
            followed = follower(y, scrambler) if follower else y
            yield from count(followed, sent, scrambler, done + torch.arange(len(y)))
            done += len(y)
        if follower:
            follower.summarise()

    return by_rows(counted, lambda count: _certificate(decoder, {None: pieces(count)}, confidence))
