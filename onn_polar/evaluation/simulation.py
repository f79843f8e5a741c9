"""Monte Carlo error rates of several decoders on the same frames."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from onn_polar.channels.snr import axis_offset_db, noise_variance, parse_points
from onn_polar.coding.code import PolarCode, multiply_mod2
from onn_polar.coding.link import Frames, Link
from onn_polar.errors import InputError, check_integer
from onn_polar.evaluation.tally import AnyDecoder, Row, Tally, block_rates
from onn_polar.network.decoding import OracleAided
from onn_polar.seeds import Stream, check_seed

ML_BOUND = "ml-bound"


def _beats_sent(code: PolarCode, frames: Frames, decoded: Tensor) -> Tensor:
    """The frames whose decoded word is likelier than the one sent. ML fails on them too."""
    failed = (decoded != frames.messages).any(dim=1).nonzero()[:, 0]
    sent = multiply_mod2(frames.messages[failed], code.generator())
    found = multiply_mod2(decoded[failed], code.generator())
    return failed[(frames.y[failed].double() * (sent - found)).sum(dim=1) > 0]


def _tallies(
    code: PolarCode,
    decoders: Mapping[str, AnyDecoder],
    ebno_db: float,
    max_frames: int,
    seed: int,
    systematic: bool,
) -> Iterator[tuple[dict[str, Row], int]]:
    """After each block of frames: every decoder's rates so far, and the ML bound's count."""
    tally, ml_errors = Tally(code, systematic), 0
    noise_var = noise_variance(ebno_db, code.rate)
    for frames in Link(code).blocks(max_frames, ebno_db, seed, Stream.SIMULATION):
        beaten = torch.zeros(len(frames.y), dtype=torch.bool)
        for decoded in tally.decode(decoders, frames.y, frames.messages, noise_var).values():
            beaten[_beats_sent(code, frames, decoded)] = True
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
) -> list[Row]:
    """Send random messages and return one dict per level and decoder; see docs/simulate.md.

    A decoder is any `f(y, noise_var)` from a float32 tensor [frames, n] and a float to bits
    [frames, k]. `ebno_db` is a number, a list or `"start:stop:step"`, and holds Es/N0 or
    1/variance instead if `axis` is `"esno"` or `"snr"`. A level stops once the best decoder has
    `target_errors` block errors, or at `max_frames`. `ml_bound` adds rows that count the frames on
    which some decoder found a word likelier than the one sent. `progress` is given all rows so
    far after each block; `stopped_by` is None in those of an unfinished level.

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
    finished: list[Row] = []
    for level in parse_points("ebno_db", ebno_db):
        ebno = level - axis_offset_db(axis, code.rate)
        point = {
            f"{name}_db": level if name == axis else ebno + axis_offset_db(name, code.rate)
            for name in ("ebno", "esno", "snr")
        }
        for rates, ml_errors in _tallies(code, decoders, ebno, max_frames, seed, systematic):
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
