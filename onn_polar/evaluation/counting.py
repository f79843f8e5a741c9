"""Counting the errors of several decoders on the same frames, at one level."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch

from onn_polar.channels.snr import noise_variance
from onn_polar.coding.link import Link
from onn_polar.evaluation.tally import TOTALS, AnyDecoder, Row, Tally, block_rates
from onn_polar.receiver.exact import beats_sent
from onn_polar.seeds import Stream

ML_BOUND = "ml-bound"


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


def count(
    job: Job, decoders: Mapping[str, AnyDecoder], ebno_db: float, earlier: Mapping[str, Row]
) -> Iterator[dict[str, Row]]:
    """Each decoder's row after each block of frames. The last have `stopped_by`.

    Decoders go on from their `earlier` rows, and all end with at least the most frames of those.
    """
    link, tally = job.link, Tally(job.link.code, job.systematic)
    for name, row in _usable(list(decoders), earlier, job.ml_bound).items():
        tally.restore(name, row)
    done = min(map(tally.frames, decoders))
    ml_errors = earlier[ML_BOUND]["block_errors"] if job.ml_bound and done else 0
    least = max((row["frames"] for row in earlier.values()), default=0)
    most = max(job.max_frames, least)

    def rows() -> dict[str, Row]:
        found = {name: tally.rates(name) | tally.totals(name) for name in decoders}
        fewest = min(row["block_errors"] for row in found.values())
        stopped_by = "frames" if done == most else None
        # A longer run would not have looked at its errors in the middle of a block.
        if fewest >= job.target_errors and done >= least and (stopped_by or link.ends_block(done)):
            stopped_by = "errors"
        if job.ml_bound:
            found[ML_BOUND] = dict.fromkeys(next(iter(found.values()))) | block_rates(
                done, ml_errors
            )
        return {
            name: row | {"method": "count", "stopped_by": stopped_by} for name, row in found.items()
        }

    noise_var = noise_variance(ebno_db, link.code.rate)
    blocks = link.blocks(most, ebno_db, job.seed, Stream.SIMULATION, done)
    while True:
        if done:
            yield (now := rows())
            if any(row["stopped_by"] for row in now.values()):
                return
        frames = next(blocks)
        beaten = torch.zeros(len(frames.y), dtype=torch.bool)
        for name, decoder in decoders.items():
            new = slice(tally.frames(name) - done, None)
            if len(y := frames.y[new]):
                found = tally.decode({name: decoder}, y, frames.messages[new], noise_var)
                if job.ml_bound:
                    beaten[beats_sent(link, frames, found[name])] = True
        done, ml_errors = done + len(frames.y), ml_errors + int(beaten.sum())
