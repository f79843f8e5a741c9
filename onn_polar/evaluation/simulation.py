"""Error rates of several decoders, level by level."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import parse_points
from onn_polar.coding.base import Code
from onn_polar.decoders.adapters import DecodingFunction, as_decoder, channel_for, on_link
from onn_polar.decoders.base import Decoder
from onn_polar.detectors.known import check_likelihood
from onn_polar.errors import InputError, check_choice, check_integer, check_positive
from onn_polar.evaluation.counting import ML_BOUND, Job, counts
from onn_polar.evaluation.rare.estimates import estimates
from onn_polar.evaluation.rows import Rows
from onn_polar.evaluation.tally import Row, as_rows
from onn_polar.link.simulated import Link, level_key
from onn_polar.seeds import check_seed

_PRECISION = 0.1

# From the decoders, and the earlier rows at each Eb/N0, to each level's rows as they grow.
_Rows = dict[str, Row]
_Method = Callable[[Job, dict[str, Decoder], dict[float, _Rows]], Iterator[tuple[float, _Rows]]]


def _method(name: str, precision: float | None, ml_bound: bool) -> _Method:
    if check_choice("method", name, ("count", "rare")) == "count":
        if precision is not None:
            raise InputError("precision is for the method rare; a count stops at target_errors")
        return counts
    if ml_bound:
        raise InputError(f"{ML_BOUND} is a count, and the method rare has none; try union-bound")
    wanted = _PRECISION if precision is None else check_positive("precision", precision, 1)
    return partial(estimates, precision=wanted)


def _earlier_at(rows: list[Row], ebno_db: float, method: str) -> dict[str, Row]:
    found = {r["decoder"]: r for r in rows if level_key(r["ebno_db"]) == level_key(ebno_db)}
    if any((row.get("precision") is None) != (method == "count") for row in found.values()):
        raise InputError(
            f"the earlier rows at Eb/N0 = {ebno_db:.4g} dB are not by the method {method}. Leave "
            "that level out, or write another file: plot merges them."
        )
    return found


def simulate(
    code: Code,
    decoders: Mapping[str, DecodingFunction],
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
    method: str = "count",
    precision: float | None = None,
    resume: Iterable[Row] = (),
) -> Rows:
    """Send random messages and return one dict per level and decoder.

    A decoder is any `f(y, noise_var)` from a float32 tensor [frames, n] and a float to bits
    [frames, k]. `ebno_db` is a number, a list or `"start:stop:step"`, and holds Es/N0 or
    1/variance instead if `axis` is `"esno"` or `"snr"`. Es/N0 is per symbol, and a 5G code's
    symbols are QPSK. A level stops once the best decoder has `target_errors` block errors, or at
    `max_frames`. `ml_bound` adds rows that count the frames on which some decoder found a word
    likelier than the one sent. `progress` is given all rows so far after each block; `stopped_by`
    is None in those of an unfinished level.

    `channel` is a name, a dict or a `Channel`, by default AWGN. A function
    gets its frames as they come, `MLDecoder` uses its likelihood, and SC and SCL get each bit's
    best sample.

    `method="rare"` estimates rates that are too low to count. It stops once the BLER's interval is
    within `precision` (0.1) of it, or a decoder has met `max_frames` frames.
    `resume` takes earlier rows of these decoders, code, channel and seed, and goes on from them.

    Examples:
        >>> from onn_polar import PolarCode, SCDecoder
        >>> code = PolarCode.construct(16, 8)
        >>> [row] = simulate(code, {"sc": SCDecoder(code)}, ebno_db=15, max_frames=5000)
        >>> row["frames"], row["block_errors"], row["stopped_by"]
        (5000, 0, 'frames')
    """
    if not isinstance(decoders, Mapping) or not decoders:
        raise InputError("decoders must be a dict from names to decoders, with at least one")
    given = {name: as_decoder(name, decoder, code) for name, decoder in decoders.items()}
    if ml_bound and ML_BOUND in decoders:
        raise InputError(f"the name {ML_BOUND!r} is taken by the bound's own rows")
    target_errors = check_integer("target_errors", target_errors, 1)
    max_frames = check_integer("max_frames", max_frames, 1)
    seed = check_seed(seed)
    earlier = as_rows("resume", resume or ())
    link = Link(code, channel_for(given.values(), channel))
    if ml_bound:
        check_likelihood(link, ML_BOUND)
    fitted = {name: on_link(name, decoder, link) for name, decoder in given.items()}
    run, job = (
        _method(method, precision, ml_bound),
        Job(link, seed, systematic, target_errors, max_frames, ml_bound),
    )
    levels = parse_points("ebno_db", ebno_db)
    columns = [code.levels(level, axis) for level in levels]
    points = {point["ebno_db"]: point for point in columns}
    by_level: dict[float, list[Row]] = {}
    for level, found in run(job, fitted, {at: _earlier_at(earlier, at, method) for at in points}):
        point = points[level]
        by_level[level] = [{"decoder": name, **point} | row | point for name, row in found.items()]
        if progress:
            progress(list(chain.from_iterable(by_level.values())))
    return Rows(chain.from_iterable(by_level.values()))
