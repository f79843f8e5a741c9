"""Estimates of error rates that are too low to count, each checked against a count."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.channels.snr import noise_variance
from onn_polar.coding.gf2 import multiply_mod2
from onn_polar.coding.systematic import systematic_data
from onn_polar.decoders.base import Decoder, Trial
from onn_polar.evaluation.counting import Job, count
from onn_polar.evaluation.intervals import lower_limit, upper_limit
from onn_polar.evaluation.rare.annealing import Annealer, Repeats
from onn_polar.evaluation.rare.latent_frames import GaussianLink
from onn_polar.evaluation.rare.repeats import agree, interval
from onn_polar.evaluation.tally import TOTALS, Row
from onn_polar.link.simulated import level_key
from onn_polar.parallel.sharing import by_rows, each
from onn_polar.seeds import Stream, random_source

_CHECK_SHARE = 0.25  # of the budget, for the plain count and the cleaner frames
_CLEANER_SHARE = 0.01
_CHECK_MISS = 1e-4
_FIRST_REPEATS, _MORE_REPEATS = 20, 5
_SMALLEST, _USUAL = 32, 256  # the frames of a population
_GROWTH = 4  # of populations that disagree
_SAMPLES_AT_ONCE, _MOST_SAMPLES = 2**20, 2**24  # of populations side by side, and of one
_RATES = ("bler", "ber", "codeword_ber")


class EstimateWarning(UserWarning):
    """A count stands in the place of a rare-event estimate that could not be trusted."""


def _rates(job: Job, found: Repeats) -> NDArray[np.float64]:
    """Each repeat's estimates [repeats, 3] of `_RATES`."""
    code, wrong = job.link.code, found.wrong.flatten(0, 1)
    bits = systematic_data(code, wrong) if job.systematic else wrong
    in_codeword = multiply_mod2(wrong, code.generator())
    shares = [part.double().mean(dim=1) for part in (wrong.amax(1, True), bits, in_codeword)]
    by_frame = np.stack(shares, axis=1).reshape(*found.weights.shape, -1)
    return np.asarray(np.einsum("rf,rfx->rx", found.weights, by_frame))


def _repeated(job: Job, annealer: Annealer, repeats: int, size: int) -> NDArray[np.float64]:
    together = max(_SAMPLES_AT_ONCE // (size * job.link.code.n), 1)
    groups = [min(together, repeats - done) for done in range(0, repeats, together)]
    return np.vstack([_rates(job, annealer.run(group, size)) for group in groups])


def _is_precise(blers: NDArray[np.float64], precision: float) -> bool:
    mean, _, high = interval(blers)
    return high <= mean * (1 + precision)


def _agreeing_rates(
    job: Job, annealer: Annealer, budget: int, precision: float
) -> NDArray[np.float64] | str:
    """The `_rates` of repeats that agree, or why there are none."""

    def affordable() -> int:
        return (budget - annealer.frames) // annealer.cost

    def size_near(wanted: int) -> int:
        return min(wanted, affordable() // _FIRST_REPEATS, _MOST_SAMPLES // job.link.code.n)

    # Each step adds to the repeats' spread, so a longer descent needs a larger population.
    smallest = max(len(annealer.variances), _SMALLEST)
    if (size := size_near(max(2 * annealer.cost, _USUAL))) < smallest:
        needed = (annealer.frames + _FIRST_REPEATS * smallest * annealer.cost) / (1 - _CHECK_SHARE)
        return f"an estimate needs max_frames of at least {math.ceil(needed / 1000 + 1) * 1000}"
    while True:
        rates = _repeated(job, annealer, _FIRST_REPEATS, size)
        if rates[:, 0].mean() < 1e-300:
            return "its error rate is too low for floating point"
        while agree(rates[:, 0]):
            more = min(_MORE_REPEATS, affordable() // size)
            if not more or _is_precise(rates[:, 0], precision):
                return rates
            rates = np.vstack([rates, _repeated(job, annealer, more, size)])
        # More repeats of this size would be just as far apart.
        if (larger := size_near(_GROWTH * size)) <= size:
            return "the repeats of its estimate disagree, and need several times the max_frames"
        size = larger


def _estimate(
    job: Job, annealer: Annealer, budget: int, cleaner: int, precision: float
) -> Row | str:
    """A row, or why there is none. It decodes `cleaner` frames beyond the budget."""
    if not annealer.find_start(budget):
        return "max_frames is too few to find a level at which its errors are common"
    if isinstance(rates := _agreeing_rates(job, annealer, budget, precision), str):
        return rates
    row: Row = {}
    for name, column in zip(_RATES, rates.T, strict=True):
        row |= zip((name, f"{name}_low", f"{name}_high"), interval(column), strict=True)
    # A net that was trained on noisy frames may fail on clean ones, which no step holds.
    errors = annealer.errors_when_cleaner(cleaner)
    if lower_limit(errors, cleaner, _CHECK_MISS) > row["bler_high"]:
        return f"{errors:,} of {cleaner:,} frames with less noise fail, which an estimate misses"
    return row | {
        "method": "rare",
        "stopped_by": "precision" if _is_precise(rates[:, 0], precision) else "frames",
        "repeats": len(rates),
        "warning": None,
    }


def reason_to_count(estimate: Row, counted: Row) -> str | None:
    """An estimate cannot see a way of failing that was too rare at its noisiest level."""
    errors, frames = counted["block_errors"], counted["frames"]
    # Twice the interval's width, since the interval misses once in 20.
    low, high = (estimate[e] * (estimate[e] / estimate["bler"]) for e in ("bler_low", "bler_high"))
    least, most = (limit(errors, frames, _CHECK_MISS) for limit in (lower_limit, upper_limit))
    if low > most or high < least:
        return f"{errors:,} errors in {frames:,} frames contradict the estimate"
    return None


def _counted(job: Job, name: str, decoder: Decoder, ebno_db: float, *earlier: Row) -> Row:
    *_, last = count(job, {name: decoder}, ebno_db, dict(zip([name], earlier, strict=False)))
    return last[name]


def _decoded(decoder: Decoder, variance: float, y: Tensor, sent: Tensor) -> Tensor:
    return decoder.trial(Trial(y, sent, variance)).bits.cpu()


def _row(job: Job, name: str, decoder: Decoder, ebno_db: float, precision: float) -> Row:
    link, variance = GaussianLink(job.link), noise_variance(ebno_db, job.link.code.rate)
    cleaner = int(_CLEANER_SHARE * job.max_frames)
    check = replace(job, max_frames=math.ceil(_CHECK_SHARE * job.max_frames) - cleaner)
    counted = _counted(check, name, decoder, ebno_db)
    budget = job.max_frames - counted["frames"] - cleaner

    def anneal(decode: Callable[..., list[Tensor]]) -> tuple[Row | str, int]:
        rng = random_source(job.seed, Stream.RARE, level_key(ebno_db))
        annealer = Annealer(link, lambda *frames: torch.cat(decode(*frames)), variance, rng)
        return _estimate(job, annealer, budget, cleaner, precision), annealer.frames

    found, spent = by_rows(partial(_decoded, decoder, variance), anneal)
    if not isinstance(found, str) and not (reason := reason_to_count(found, counted)):
        frames = counted["frames"] + spent
        counts = [*TOTALS, *(column for column in counted if column.startswith("undetected"))]
        return counted | dict.fromkeys(counts) | {"frames": frames} | found
    reason = found if isinstance(found, str) else reason
    rest = replace(job, max_frames=job.max_frames - spent)
    counted = _counted(rest, name, decoder, ebno_db, counted)
    return counted | {"repeats": None, "warning": f"{reason}, so this row is a plain count"}


class _Task(NamedTuple):
    ebno_db: float
    name: str
    precision: float
    max_frames: int


def _carried_out(job: Job, decoders: Mapping[str, Decoder], task: _Task) -> Row:
    ebno_db, name, precision, most = task
    row = _row(replace(job, max_frames=most), name, decoders[name], ebno_db, precision)
    return row | {"precision": precision, "max_frames": most}


def estimates(
    job: Job,
    decoders: Mapping[str, Decoder],
    earlier: Mapping[float, Mapping[str, Row]],
    precision: float,
) -> Iterator[tuple[float, dict[str, Row]]]:
    """Each Eb/N0 with its rows so far, after each decoder. None asks less than its earlier one."""
    kept: dict[_Task, Row | None] = {}
    for ebno_db, name in product(earlier, decoders):
        old = earlier[ebno_db].get(name, {})
        asked = old.get("precision", precision), old.get("max_frames", 0)
        task = _Task(ebno_db, name, min(precision, asked[0]), max(job.max_frames, asked[1]))
        is_in_doubt = old.get("method") == "rare" and old.get("warning")
        is_enough = asked == (task.precision, task.max_frames)
        kept[task] = old if is_enough and not is_in_doubt else None
    new = each(partial(_carried_out, job, decoders), [task for task in kept if not kept[task]])
    rows: dict[float, dict[str, Row]] = defaultdict(dict)
    for task, known in kept.items():
        row = rows[task.ebno_db][task.name] = known or next(new)
        if row["warning"]:
            text = f"{task.name} at Eb/N0 = {task.ebno_db:.4g} dB: {row['warning']}"
            warnings.warn(text, EstimateWarning, stacklevel=3)
        yield task.ebno_db, rows[task.ebno_db]
