"""Decoders from the names that `simulate` takes: baselines, and checkpoints' paths."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from onn_polar.errors import InputError
from onn_polar.evaluation.counting import ML_BOUND
from onn_polar.evaluation.tally import AnyDecoder
from onn_polar.files.checkpoints.reader import Checkpoint, read_checkpoint
from onn_polar.link.simulated import Link
from onn_polar.network.decoding import BankDecoder, OracleAided
from onn_polar.options.codes import BASELINE, BASELINE_NAMES, baseline
from onn_polar.receiver.baselines import FITTED, KNOWN, channel_baseline
from onn_polar.receiver.search import Receiver
from onn_polar.theory.references import REFERENCES

CURVES = (ML_BOUND, *REFERENCES)  # names that stand among the decoders, and decode nothing

_CHECKPOINT = re.compile(
    r"(?P<path>.*?)(?:@(?:(?P<mode>list|scl)(?P<size>\d+)|(?P<oracle>oracle)))?", re.DOTALL
)
_KINDS = (*FITTED, *KNOWN)
_ON_CHANNEL = re.compile(rf"(?P<kind>{'|'.join(_KINDS)})(?P<size>\d+)", re.IGNORECASE)


def _parts(name: str) -> re.Match[str]:
    parts = _CHECKPOINT.fullmatch(name)
    assert parts
    return parts


def is_checkpoint(name: str) -> bool:
    return not (name in CURVES or BASELINE.fullmatch(name) or _ON_CHANNEL.fullmatch(name))


def named_checkpoint(name: str) -> Checkpoint:
    path = _parts(name)["path"]
    if not Path(path).expanduser().exists():
        raise InputError(
            f"the decoder {name!r} is no existing checkpoint (which may end in @list<L>, @scl<L> "
            f"or @oracle), nor one of {BASELINE_NAMES}, {', '.join(CURVES)}, "
            f"{'<L>, '.join(_KINDS)}<L>"
        )
    return read_checkpoint(path)


def trained_decoder(name: str, load: Callable[[int | None], BankDecoder | Receiver]) -> AnyDecoder:
    parts = _parts(name)
    decoder = load(None if parts["size"] is None else int(parts["size"]))
    if isinstance(decoder, BankDecoder) and parts["mode"] != "scl":
        return OracleAided(decoder.bank) if parts["oracle"] else decoder
    if isinstance(decoder, Receiver) and not parts["oracle"]:
        return Receiver(decoder.code, decoder.model, decoder.list_size, parts["mode"] != "scl")
    raise InputError(f"{name}: @oracle is for a bank, and @scl<L> for a receiver")


def baseline_decoder(name: str, link: Link, seed: int) -> AnyDecoder:
    if match := _ON_CHANNEL.fullmatch(name):
        return channel_baseline(match["kind"].lower(), link, int(match["size"]), seed)
    return baseline(name, link.code)


def identity(name: str, checkpoint: Checkpoint | None, decoder: AnyDecoder | None) -> str:
    """Text that is the same only for the same decoder, wherever its checkpoint lies."""
    if checkpoint is None:
        return name.lower()
    parts, digest = _parts(name), hashlib.sha256(checkpoint.path.read_bytes()).hexdigest()
    mode = parts["oracle"] or f"{parts['mode'] or 'list'}{getattr(decoder, 'list_size', 1)}"
    return f"sha256:{digest[:16]}@{mode}"
