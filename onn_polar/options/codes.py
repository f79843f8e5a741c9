"""From options to a code and decoders."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any, TypedDict, cast

from onn_polar.channels.base import Channel
from onn_polar.channels.registry import ChannelLike, as_channel
from onn_polar.coding.base import Code
from onn_polar.coding.polynomials import convolution_name, crc_name, is_none
from onn_polar.coding.saved import EXTRAS
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.ml import MLDecoder
from onn_polar.decoders.successive import SCDecoder, SCLDecoder
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.header import RECEIVER
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.codes.info_sets import code_from_settings, is_file_name
from onn_polar.files.paths import PathLike

BASELINE = re.compile(
    r"ml|(?:sc|(?P<adaptive>a)?scl(?P<size>\d+))(?P<min_sum>-minsum)?", re.IGNORECASE
)
BASELINE_NAMES = "sc, scl<L> or ascl<L> (each may end in -minsum), ml"
# A saved code setting, and the settings that take its place when the user gives them.
_DESIGN = {"construction", "design_ebno_db", "info_set"}
_REPLACED_BY = {
    "info_set": {"n", "k", "construction", "design_ebno_db", "crc", "nr"},
    "k": {"n", "info_set"},
    **{name: {"nr"} for name in ("construction", "design_ebno_db", "bit_reversed")},
    **{name: {"nr"} for name in ("crc", "convolution")},
    "nr": {*_DESIGN, "crc", "convolution"},
    "rnti": {*_DESIGN, "crc", "convolution", "nr"},
}
_SPELLINGS: dict[str, Callable[[Any], str | None]] = {
    "crc": crc_name,
    "convolution": convolution_name,
    "nr": lambda kind: None if is_none(kind) else str(kind).lower(),
}


class CodeOptions(TypedDict, total=False):
    """The arguments of `code_from_settings`. None stands for one that is not given."""

    n: int | None
    k: int | None
    construction: str | None
    design_ebno_db: float | None
    info_set: Iterable[int] | PathLike | None
    info_set_format: str | None
    bit_reversed: bool | None
    crc: str | None
    convolution: str | None
    nr: str | None
    rnti: int | None


def code_files(options: CodeOptions) -> list[PathLike]:
    given = options.get("info_set")
    return [cast(PathLike, given)] if is_file_name(given) else []


def code_to_keep(saved: dict[str, Any], given: Set[str]) -> dict[str, Any]:
    """A receiver's saved settings, without those that another code from the user replaces."""
    # 5G's rate matching sends the same payload at any length.
    given = given - {"n"} if saved.get("nr") else given
    return {name: v for name, v in saved.items() if not given & _REPLACED_BY.get(name, set())}


def chosen_channel(given: ChannelLike | None, checkpoints: Sequence[Checkpoint]) -> Channel:
    """The user's channel, or else the one that all the checkpoints were trained on."""
    if given is not None:
        return as_channel(given)
    names = list(dict.fromkeys(each.channel("`channel`") for each in checkpoints)) or ["awgn"]
    if len(names) > 1:
        raise InputError(f"the checkpoints are for {' and '.join(names)}; choose with `channel`")
    return as_channel(names[0])


def chosen_code(options: CodeOptions, checkpoint: Checkpoint | None) -> Code:
    """The checkpoint's code, which any code options must agree with, or else the options'.

    A receiver decodes any code, so for one the options change the code that it was trained with.
    """
    if unknown := options.keys() - CodeOptions.__annotations__.keys():
        raise InputError(f"unknown setting {min(unknown)!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given |= {name: spell(given[name]) for name, spell in _SPELLINGS.items() if name in given}
    if checkpoint is None:
        if "n" not in given and not given.get("nr"):
            raise InputError("name the code with `n` and `k`, or give a checkpoint")
        return code_from_settings(**given)
    if checkpoint.kind == RECEIVER:
        own = {
            name: v for name, v in checkpoint.model.items() if name in CodeOptions.__annotations__
        }
        own["construction"] = None if "nr" in own else own.get("construction")
        if given.get("nr") == "bch":  # which has sizes of its own
            own["n"] = own["k"] = None
        same = {name for name in EXTRAS if given.get(name) == own.get(name)}
        return code_from_settings(**code_to_keep(own, given.keys() - same) | given)
    saved = checkpoint.code
    described: dict[str, Any] = {
        "k": saved.k,
        "bit_reversed": saved.bit_reversed,
    } | saved.parameters
    described.pop("info_set", None)
    if not given.keys() & _DESIGN:
        agrees = all(described.get(name) == value for name, value in given.items())
    else:
        agrees = code_from_settings(**(described | given)) == saved
    if not agrees:
        raise InputError(f"the code options contradict {checkpoint.path}, which is for {saved!r}")
    return saved


def baseline(name: str, code: Code) -> Decoder:
    match = BASELINE.fullmatch(name)
    if not match:
        raise InputError(f"unknown decoder {name!r}; choose from {BASELINE_NAMES}")
    if name.lower() == "ml":
        return MLDecoder(code)
    min_sum = bool(match["min_sum"])
    if not match["size"]:
        return SCDecoder(code, min_sum)
    return SCLDecoder(code, int(match["size"]), min_sum, bool(match["adaptive"]))
