"""Counting the errors of several decoders on the same frames, at one level."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from onn_polar.channels.awgn import is_awgn
from onn_polar.channels.snr import noise_variance
from onn_polar.decoders.base import Decoder, Trial
from onn_polar.decoders.likelihoods import beats_sent
from onn_polar.evaluation.tally import TOTALS, Row, Tally, block_rates
from onn_polar.link.simulated import Link
from onn_polar.parallel.sharing import in_rounds
from onn_polar.parallel.threads import on_threads
from onn_polar.seeds import Stream
from onn_polar.simd.launch import thread_count

ML_BOUND = "ml-bound"
_SHORT_BLOCKS = 4


@dataclass(frozen=True)
class Job:
    """The settings that all levels of a simulation share."""

    link: Link
    seed: int
    systematic: bool
    target_errors: int
    max_frames: int
    ml_bound: bool = False


def _usable(names: list[str], earlier: Mapping[str, Row], ml_bound: bool) -> dict[str, Row]:
    """The earlier rows from which a count can go on."""
    rows = {
        name: earlier[name]
        for name in names
        if all(earlier.get(name, {}).get(total) is not None for total in TOTALS)
    }
    # The bound is a count over all the decoders together.
    frames = {row["frames"] for row in [*rows.values(), earlier.get(ML_BOUND, {"frames": None})]}
    return {} if ml_bound and (len(rows) < len(names) or len(frames) > 1) else rows


class _Piece(NamedTuple):
    """The counts in a block of frames, or in a part of one."""

    frames: int
    tally: Tally
    ml_errors: int


def _counted(
    job: Job,
    decoders: Mapping[str, Decoder],
    ebno_db: float,
    starts: Mapping[str, int],
    part: range,
) -> _Piece:
    """The frames of `part` lie in one block. A decoder leaves out those before its start."""
    link, tally = job.link, Tally(job.link.code, job.systematic)
    noise_var = noise_variance(ebno_db, link.code.rate_per_axis)
    [frames] = link.blocks(part.stop, ebno_db, job.seed, Stream.SIMULATION, part.start)
    beaten: set[int] = set()
    for name, decoder in decoders.items():
        if (skipped := max(starts[name] - part.start, 0)) < len(part):
            trial = Trial(frames.y[skipped:], frames.messages[skipped:], noise_var)
            found = tally.decode(name, decoder, trial)
            if job.ml_bound:
                beaten.update(beats_sent(link, frames, found).tolist())
    return _Piece(len(part), tally, len(beaten))


def _pieces(
    link: Link, counted: Callable[[range], _Piece], threads: int, wanted: range
) -> Iterator[_Piece]:
    """All threads share each block until, well into a run, `threads` take whole blocks each.

    That is quicker, but wastes some blocks at a stop, and is for code that keeps no state.
    """
    parts = link.cut(wanted)
    yield from map(counted, islice(parts, None if threads == 1 else _SHORT_BLOCKS + threads))
    if following := next(parts, None):
        yield from on_threads(counted, chain([following], parts), threads)


def count(
    job: Job, decoders: Mapping[str, Decoder], ebno_db: float, earlier: Mapping[str, Row]
) -> Iterator[dict[str, Row]]:
    """Each decoder's row after each block or shared round of frames. The last have `stopped_by`.

    Decoders go on from their `earlier` rows, and all end with at least the most frames of those.
    """
    tally = Tally(job.link.code, job.systematic)
    for name, row in _usable(list(decoders), earlier, job.ml_bound).items():
        tally.restore(name, row)
    starts = {name: tally.frames(name) for name in decoders}
    done = min(starts.values())
    ml_errors = earlier[ML_BOUND]["block_errors"] if job.ml_bound and done else 0
    least = max((row["frames"] for row in earlier.values()), default=0)
    most = max(job.max_frames, least)

    def stopped_by() -> str | None:
        fewest = min(tally.totals(name)["block_errors"] for name in decoders)
        # Errors are looked at between blocks only, so no resumed or shared run stops elsewhere.
        has_enough = fewest >= job.target_errors and done >= least
        if has_enough and (done == most or job.link.ends_block(done)):
            return "errors"
        return "frames" if done == most else None

    def rows() -> dict[str, Row]:
        found = {name: tally.rates(name) | tally.totals(name) for name in decoders}
        if job.ml_bound:
            empty = dict.fromkeys(next(iter(found.values())))
            found[ML_BOUND] = empty | block_rates(done, ml_errors)
        about = {"method": "count", "stopped_by": stopped_by()}
        return {name: row | about for name, row in found.items()}

    if done:
        yield rows()
    is_stateless = is_awgn(job.link.channel) and all(d.is_stateless for d in decoders.values())
    counted = partial(_counted, job, decoders, ebno_db, starts)
    pieces = partial(_pieces, job.link, counted, thread_count() if is_stateless else 1)
    rounds = in_rounds(pieces, range(done, most))
    while not (done and stopped_by()):
        for piece in next(rounds):
            done, tally = done + piece.frames, tally + piece.tally
            ml_errors += piece.ml_errors
            if stopped_by():
                break
        yield rows()


def counts(
    job: Job, decoders: Mapping[str, Decoder], earlier: Mapping[float, Mapping[str, Row]]
) -> Iterator[tuple[float, dict[str, Row]]]:
    """`count` at each Eb/N0 in turn."""
    for ebno_db, known in earlier.items():
        for rows in count(job, decoders, ebno_db, known):
            yield ebno_db, rows
