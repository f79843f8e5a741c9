"""Decoders from the names that commands take: baselines, and checkpoints' paths."""

import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from onn_polar.coding.base import Code
from onn_polar.decoders.adapters import OracleAided
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.belief_propagation import DEFAULT_ITERATIONS, BPDecoder
from onn_polar.decoders.ml import MLDecoder
from onn_polar.decoders.ordered_statistics import OSDDecoder
from onn_polar.decoders.successive import SCDecoder, SCLDecoder
from onn_polar.errors import InputError
from onn_polar.evaluation.counting import ML_BOUND
from onn_polar.files.checkpoints.names import is_alias
from onn_polar.files.checkpoints.reader import Checkpoint, read_checkpoint
from onn_polar.link.simulated import Link
from onn_polar.receiver.baselines import FITTED, KNOWN, channel_baseline
from onn_polar.theory.references import REFERENCES

log = logging.getLogger(__name__)

CURVES = (ML_BOUND, *REFERENCES)  # names that stand among the decoders, and decode nothing
NORMALIZED = "+normalized"  # ends the identity of a bank that scales its frames

_CLASSICAL = re.compile(
    r"ml|osd(?P<order>\d+)|bp(?P<iterations>\d*)"
    r"|(?:sc|(?P<adaptive>a)?scl(?P<size>\d+))(?P<min_sum>-minsum)?",
    re.IGNORECASE,
)
_CLASSICAL_NAMES = (
    "sc, scl<L> or ascl<L> (each may end in -minsum), bp<iterations> (as in bp20), "
    "osd<order> (as in osd2), ml"
)
_KINDS = (*FITTED, *KNOWN)
_ON_CHANNEL = re.compile(rf"(?P<kind>{'|'.join(_KINDS)})(?P<size>\d+)", re.IGNORECASE)
_CHECKPOINT = re.compile(
    r"(?P<path>.*?)(?:@(?:(?P<mode>list|scl)(?P<size>\d+)|(?P<oracle>oracle)))?", re.DOTALL
)


def classical_decoder(name: str, code: Code) -> Decoder:
    match = _CLASSICAL.fullmatch(name)
    if not match:
        raise InputError(f"unknown decoder {name!r}; choose from {_CLASSICAL_NAMES}")
    if name.lower() == "ml":
        return MLDecoder(code)
    if match["order"]:
        return OSDDecoder(code, int(match["order"]))
    if match["iterations"] is not None:
        return BPDecoder(code, int(match["iterations"] or DEFAULT_ITERATIONS))
    min_sum = bool(match["min_sum"])
    if not match["size"]:
        return SCDecoder(code, min_sum)
    return SCLDecoder(code, int(match["size"]), min_sum, bool(match["adaptive"]))


def baseline_decoder(name: str, link: Link, seed: int) -> Decoder:
    if match := _ON_CHANNEL.fullmatch(name):
        return channel_baseline(match["kind"].lower(), link, int(match["size"]), seed)
    return classical_decoder(name, link.code)


def _parts(name: str) -> re.Match[str]:
    parts = _CHECKPOINT.fullmatch(name)
    assert parts
    return parts


def is_checkpoint(name: str) -> bool:
    return not (name in CURVES or _CLASSICAL.fullmatch(name) or _ON_CHANNEL.fullmatch(name))


def checkpoint_exists(name: str) -> bool:
    path = _parts(name)["path"]
    return is_alias(path) or Path(path).expanduser().exists()


def named_checkpoint(name: str) -> Checkpoint:
    if not checkpoint_exists(name):
        raise InputError(
            f"the decoder {name!r} is no existing checkpoint (which may end in @list<L>, @scl<L> "
            f"or @oracle), nor one of {_CLASSICAL_NAMES}, {', '.join(CURVES)}, "
            f"{'<L>, '.join(_KINDS)}<L>"
        )
    return read_checkpoint(_parts(name)["path"])


def trained_decoder(name: str, load: Callable[[int | None], Decoder]) -> Decoder:
    """`load` makes the checkpoint's decoder, with the list size that its name gives, if any."""
    parts = _parts(name)
    decoder = load(None if parts["size"] is None else int(parts["size"]))
    if parts["oracle"]:
        return OracleAided(decoder)
    return decoder.without_rescoring() if parts["mode"] == "scl" else decoder


def identity(name: str, checkpoint: Checkpoint | None, decoder: Decoder | None) -> str:
    """Text that is the same only for the same decoder, wherever its checkpoint lies."""
    if checkpoint is None or decoder is None:
        return name.lower()
    parts = _parts(name)
    mode = parts["oracle"] or f"{parts['mode'] or 'list'}{decoder.list_size}"
    return f"sha256:{checkpoint.sha256[:16]}@{mode}{NORMALIZED if decoder.normalizes else ''}"


def move_decoders(decoders: Iterable[Decoder], device: torch.device) -> None:
    moved = [decoder.to(device) for decoder in decoders if decoder.uses_device]
    if device.type != "cpu" and not moved:
        log.warning("only a bank's nets use `trainer.accelerator`, so this runs on the CPU")
