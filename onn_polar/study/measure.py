"""What a study measures. All banks and baselines meet the same frames."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar import theory
from onn_polar.coding.base import Code
from onn_polar.decoders.adapters import OracleAided
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.codebook import MAX_K, message_bits
from onn_polar.decoders.ml import MLDecoder
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.evaluation.rare.estimates import reason_to_count
from onn_polar.evaluation.simulation import simulate
from onn_polar.evaluation.tally import Row
from onn_polar.link.frames import Frames
from onn_polar.link.simulated import Link
from onn_polar.modulation.bpsk import BPSK
from onn_polar.network.decoding import BankDecoder, oracle_scores
from onn_polar.seeds import Stream, random_source
from onn_polar.theory.decomposition import decompose, exact_targets
from onn_polar.theory.descent import descend, small_problem
from onn_polar.theory.prediction import FEWEST_FRAMES, measured_excess, near_boundary

_MARGIN_THRESHOLDS = (0.2, 0.6, 0.9)
_NOISELESS_WORDS = 2**14
_PREDICTED_UP_TO_DB = 6.0  # beyond it, too few frames are near the boundary


def _curves(code: Code, decoders: dict[str, Decoder], settings: Mapping[str, Any]) -> list[Row]:
    """Counts or, for a decoder with too few errors at a level, estimates."""
    frames, rare, seed = settings["frames"], settings["rare"], settings["seed"]
    counts = simulate(
        code, decoders, settings["ebno_db"], max_frames=frames, target_errors=frames + 1, seed=seed
    )

    def best(row: Row) -> Row:
        if not rare["frames"] or row["block_errors"] >= rare["min_errors"]:
            return row
        one = {row["decoder"]: decoders[row["decoder"]]}
        limits = {"max_frames": rare["frames"], "precision": rare["precision"]}
        [found] = simulate(code, one, row["ebno_db"], method="rare", seed=seed, **limits)
        if found["method"] == "rare":
            # The study's own count may be longer than the one that checked the estimate.
            return row if reason_to_count(found, row) else found
        return found if found["frames"] > frames else row

    return list(map(best, counts))


def _frames(code: Code, level: float, settings: Mapping[str, Any], stream: Stream) -> Frames:
    blocks = Link(code).blocks(settings["frames"], level, settings["seed"], stream)
    return Frames(*(torch.cat(part) for part in zip(*blocks, strict=True)))


def _analysis_frames(code: Code, settings: Mapping[str, Any]) -> Frames:
    return _frames(code, settings["analysis"]["ebno_db"], settings, Stream.TEST)


def _prediction(decoder: BankDecoder, level: float, settings: Mapping[str, Any]) -> Row:
    """The excess over ML's BLER: predicted from some frames, and measured on others."""
    code = decoder.code
    seen = _frames(code, level, settings, Stream.TEST)
    log_odds = posterior_log_odds(code, *seen, None)
    near = near_boundary(log_odds).any(dim=1)
    sent = seen.messages[near]
    scores = oracle_scores(decoder.bank, seen.y[near], sent)
    frames = _frames(code, level, settings, Stream.SIMULATION)
    best = MLDecoder(code)(frames.y)
    excess, error = measured_excess(code, frames, decoder.verdicts(frames.y).bits, best)
    return {
        "ebno_db": level,
        "predicted": theory.predicted_excess(code, level, scores, log_odds[near], sent).value,
        "measured": excess,
        "standard_error": error,
    }


def _history(folders: list[Path], bit: int) -> list[Row]:
    """What the callbacks logged for one bit, by step, over all the parts of a resumed run."""
    tags = {
        "train_mse_db": f"mse_db_train/bit_{bit}",
        "val_mse_db": f"mse_db_val/bit_{bit}",
        "drift": f"drift_max/bit_{bit}",
        "seconds": "train/seconds",
    }
    rows: dict[int, Row] = {}
    for folder in folders:
        events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
        for name, tag in tags.items():
            for event in events.Scalars(tag) if tag in events.Tags()["scalars"] else []:
                if math.isfinite(event.value):
                    rows.setdefault(event.step, {"step": event.step})[name] = event.value
    return [rows[step] for step in sorted(rows)]


def _noiseless(decoder: Decoder, seed: int = 0) -> Row:
    """Every codeword, as it is sent, or a sample of a large code's."""
    k = decoder.code.k
    if 2**k <= _NOISELESS_WORDS:
        messages = message_bits(torch.arange(2**k), k)
    else:
        drawn = random_source(seed, Stream.PROBE).integers(2, size=(_NOISELESS_WORDS, k))
        messages = torch.from_numpy(drawn).to(torch.int8)
    found = decoder.verdicts(BPSK.symbols(decoder.code.encode(messages))).bits
    return {"words": len(messages), "block_errors": int((found != messages).any(dim=1).sum())}


def has_all_theory(code: Code) -> bool:
    """The Gaussian approximation is for plain codes, and exact posteriors need enumeration."""
    return code.is_plain and code.k <= MAX_K


def _terms(decoder: BankDecoder, settings: Mapping[str, Any]) -> list[Row]:
    """Of (48), for each bit."""
    code = decoder.code
    frames = _analysis_frames(code, settings)
    estimates = decoder.estimates(frames.y, frames.messages)
    terms = decompose(estimates, exact_targets(code, frames), settings["analysis"]["rho"])
    return [
        {"bit": bit} | {name: float(value) for name, value in row.items()}
        for bit, row in zip(code.positions, terms, strict=True)
    ]


def _certificate(decoder: Decoder, settings: Mapping[str, Any]) -> Row:
    [point] = theory.certify(decoder, **settings["advice"], seed=settings["seed"])["points"]
    return point


def bank(decoder: BankDecoder, folders: list[Path], settings: Mapping[str, Any]) -> Row:
    """Its training history, error curves and certificate, and the theory that its code allows."""
    code = decoder.code
    is_predicted = has_all_theory(code) and settings["frames"] >= FEWEST_FRAMES
    levels = [at for at in settings["ebno_db"] if is_predicted and at <= _PREDICTED_UP_TO_DB]
    return {
        "history": _history(folders, max(code.positions)),
        "curves": _curves(code, {"oracle": OracleAided(decoder), "sequential": decoder}, settings),
        "terms": _terms(decoder, settings) if code.k <= MAX_K else [],
        "certificate": _certificate(decoder, settings),
        "noiseless": _noiseless(decoder, settings["seed"]),
        "excess": [_prediction(decoder, level, settings) for level in levels],
    }


def baseline(label: str, decoder: Decoder, settings: Mapping[str, Any]) -> Row:
    """Its error curve, and its count on the frames of the certificates."""
    point = _certificate(decoder, settings)
    return {
        "curve": _curves(decoder.code, {label: decoder}, settings),
        "count": {"decoder": label} | {name: point[name] for name in ("frames", "block_errors")},
    }


def _margins(code: Code, settings: Mapping[str, Any]) -> list[Row]:
    targets = exact_targets(code, _analysis_frames(code, settings))
    means = theory.ga_means(code, settings["analysis"]["ebno_db"], phi="paper")
    return [
        {
            "bit": bit,
            "rho": rho,
            "frames": len(column),
            "count": int((column.abs() <= rho).sum()),
            "measured": theory.MeasuredMargins(column).low_margin(rho).value,
            "ga": theory.GaussianMargins(mean).low_margin(rho).value,
        }
        for rho in _MARGIN_THRESHOLDS
        for bit, column, mean in zip(code.info_set, targets.T, means, strict=True)
    ]


def _theorem(code: Code, settings: Mapping[str, Any]) -> list[Row]:
    samples, steps = settings["theorem"]["samples"], settings["theorem"]["steps"]
    z, targets = small_problem(code, samples, settings["analysis"]["ebno_db"], settings["seed"])
    smallest, limit = theory.lambda0(z), theory.stable_step(z).value
    sizes = {
        "the step of (29)": smallest / samples,
        "half the stable limit": limit / 2,
        "1.1 x the stable limit": 1.1 * limit,
    }
    about = {"lambda0": smallest, "required_width": theory.required_width(samples, smallest).value}
    return [
        {"step_rule": rule, "step_size": size, "width": width, **row, **about}
        for rule, size in sizes.items()
        for width in settings["widths"]
        # Past the limit the first steps tell all, and the linear prediction would overflow.
        for row in descend(
            code,
            z,
            targets,
            width,
            size,
            min(steps, 60) if size > limit else steps,
            settings["seed"],
        )
    ]


def without_training(code: Code, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The margins, and the check of Theorem 3.1."""
    if not has_all_theory(code):
        return {"margins": [], "theorem": []}
    return {"margins": _margins(code, settings), "theorem": _theorem(code, settings)}
