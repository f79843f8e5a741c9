"""Monte Carlo error rates of several decoders on the same frames."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import axis_offset_db, noise_variance, parse_points
from onn_polar.coding.code import PolarCode
from onn_polar.coding.link import Link
from onn_polar.errors import InputError, check_integer
from onn_polar.evaluation.tally import AnyDecoder, Row, Tally, block_rates
from onn_polar.network.decoding import OracleAided
from onn_polar.receiver.baselines import channel_for, on_channel
from onn_polar.receiver.exact import beats_sent, check_likelihood
from onn_polar.seeds import Stream, check_seed

ML_BOUND = "ml-bound"


def _tallies(
    link: Link,
    decoders: Mapping[str, AnyDecoder],
    ebno_db: float,
    max_frames: int,
    seed: int,
    systematic: bool,
    ml_bound: bool,
) -> Iterator[tuple[dict[str, Row], int]]:
    """After each block of frames: every decoder's rates so far, and the ML bound's count."""
    tally, ml_errors = Tally(link.code, systematic), 0
    noise_var = noise_variance(ebno_db, link.code.rate)
    for frames in link.blocks(max_frames, ebno_db, seed, Stream.SIMULATION):
        beaten = torch.zeros(len(frames.y), dtype=torch.bool)
        found = tally.decode(decoders, frames.y, frames.messages, noise_var)
        for decoded in found.values() if ml_bound else ():
            beaten[beats_sent(link, frames, decoded)] = True
        ml_errors += int(beaten.sum())
        yield {name: tally.rates(name) for name in decoders}, ml_errors


def _check_decoders(code: PolarCode, decoders: Mapping[str, AnyDecoder]) -> None:
    if not isinstance(decoders, Mapping) or not decoders:
        raise InputError("decoders must be a dict from names to decoders, with at least one")
    for name, decoder in decoders.items():
        if not callable(decoder) and not isinstance(decoder, OracleAided):
            raise InputError(f"decoder {name!r} is not callable")
        own = getattr(decoder, "code", None)
        if isinstance(own, PolarCode) and own != code:
            raise InputError(f"decoder {name!r} is for {own!r}, not for {code!r}")


def simulate(
    code: PolarCode,
    decoders: Mapping[str, AnyDecoder],
    ebno_db: Any,
    *,
    target_errors: int = 200,
    max_frames: int = 1_000_000,
    seed: int = 0,
    axis: str = "ebno",
    ml_bound: bool = False,
    systematic: bool = False,
    progress: Callable[[list[Row]], None] | None = None,
    channel: ChannelLike | None = None,
) -> list[Row]:
    """Send random messages and return one dict per level and decoder; see docs/simulate.md.

    A decoder is any `f(y, noise_var)` from a float32 tensor [frames, n] and a float to bits
    [frames, k]. `ebno_db` is a number, a list or `"start:stop:step"`, and holds Es/N0 or
    1/variance instead if `axis` is `"esno"` or `"snr"`. A level stops once the best decoder has
    `target_errors` block errors, or at `max_frames`. `ml_bound` adds rows that count the frames on
    which some decoder found a word likelier than the one sent. `progress` is given all rows so
    far after each block; `stopped_by` is None in those of an unfinished level.

    `channel` is a name, a dict or a `Channel`, by default AWGN; see docs/channels.md. A function
    gets its frames as they come, `MLDecoder` uses its likelihood, and SC and SCL get each bit's
    best sample.

    >>> from onn_polar import SCDecoder
    >>> code = PolarCode.construct(16, 8)
    >>> [row] = simulate(code, {"sc": SCDecoder(code)}, ebno_db=15, max_frames=5000)
    >>> row["frames"], row["block_errors"], row["stopped_by"]
    (5000, 0, 'frames')
    """
    _check_decoders(code, decoders)
    if ml_bound and ML_BOUND in decoders:
        raise InputError(f"the name {ML_BOUND!r} is taken by the bound's own rows")
    check_integer("target_errors", target_errors, 1)
    check_integer("max_frames", max_frames, 1)
    check_seed(seed)
    link = Link(code, channel_for(decoders.values(), channel))
    if ml_bound:
        check_likelihood(link, ML_BOUND)
    fitted = {name: on_channel(name, decoder, link) for name, decoder in decoders.items()}
    finished: list[Row] = []
    for level in parse_points("ebno_db", ebno_db):
        ebno = level - axis_offset_db(axis, code.rate)
        point = {
            f"{name}_db": level if name == axis else ebno + axis_offset_db(name, code.rate)
            for name in ("ebno", "esno", "snr")
        }
        for rates, ml_errors in _tallies(
            link, fitted, ebno, max_frames, seed, systematic, ml_bound
        ):
            best = min(rates.values(), key=lambda row: row["block_errors"])
            stopped_by = "frames" if best["frames"] == max_frames else None
            if best["block_errors"] >= target_errors:
                stopped_by = "errors"
            if ml_bound:
                rates[ML_BOUND] = dict.fromkeys(best) | block_rates(best["frames"], ml_errors)
            rows = [
                {"decoder": name, **point, **row, "stopped_by": stopped_by}
                for name, row in rates.items()
            ]
            if progress:
                progress(finished + rows)
            if stopped_by:
                finished += rows
                break
    return finished
