"""The code and the channel of a command, from its options and its checkpoints."""

from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

from onn_polar.channels.base import Channel
from onn_polar.channels.registry import ChannelLike, as_channel
from onn_polar.coding.base import Code
from onn_polar.coding.polynomials import convolution_name, crc_name, is_none
from onn_polar.coding.saved import EXTRAS
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.codes.description import (
    OPTION_NAMES,
    CodeLike,
    CodeOptions,
    build_code,
    code_files,
    given_options,
)
from onn_polar.files.codes.designed import designed_list
from onn_polar.files.paths import PathLike
from onn_polar.modulation.bpsk import BPSK
from onn_polar.modulation.registry import as_modulation

# A saved code setting, and the settings that take its place when the user gives them.
_DESIGN = {"construction", "design_ebno_db", "info_set"}
_REPLACED_BY = {
    "info_set": {"n", "k", "construction", "design_ebno_db", "crc", "nr"},
    "k": {"n", "info_set"},
    **{name: {"nr"} for name in ("construction", "design_ebno_db", "bit_reversed")},
    **{name: {"nr"} for name in ("crc", "convolution", "stages", "scrambled")},
    "nr": {*_DESIGN, "crc", "convolution"},
    "rnti": {*_DESIGN, "crc", "convolution", "nr"},
}
_SPELLINGS: dict[str, Callable[[Any], object]] = {
    "crc": crc_name,
    "convolution": convolution_name,
    "stages": lambda stages: None if stages == 1 else stages,
    "scrambled": lambda scrambled: scrambled or None,
    "modulation": lambda name: None if as_modulation(name) == BPSK else as_modulation(name).name,
    "nr": lambda kind: None if is_none(kind) else str(kind).lower(),
}


def code_to_keep(saved: dict[str, Any], given: Set[str]) -> dict[str, Any]:
    """A receiver's saved settings, without those that another code from the user replaces."""
    # 5G's rate matching sends the same payload at any length.
    given = given - {"n"} if saved.get("nr") else given
    return {name: v for name, v in saved.items() if not given & _REPLACED_BY.get(name, set())}


def _changed(checkpoint: Checkpoint, given: dict[str, Any]) -> Code:
    own = {name: v for name, v in checkpoint.model.items() if name in OPTION_NAMES}
    left_out = {"construction"} if "nr" in own else set()
    left_out |= {"n", "k"} if given.get("nr") == "bch" else set()  # which has sizes of its own
    same = {name for name in EXTRAS if given.get(name) == own.get(name)}
    kept = code_to_keep(own, given.keys() - same)
    options = {name: value for name, value in kept.items() if name not in left_out} | given
    return build_code({name: value for name, value in options.items() if value is not None})


def _confirmed(checkpoint: Checkpoint, given: dict[str, Any], is_whole: bool) -> Code:
    saved = checkpoint.code
    own = {"k": saved.k, "bit_reversed": saved.bit_reversed} | saved.parameters
    own.pop("info_set", None)
    if is_whole or given.keys() & _DESIGN:
        options = given if is_whole else own | given
        agrees = build_code({name: v for name, v in options.items() if v is not None}) == saved
    else:
        agrees = all(own.get(name) == value for name, value in given.items())
    if not agrees:
        raise InputError(f"the code options contradict {checkpoint.path}, which is for {saved!r}")
    return saved


class NamedCode(NamedTuple):
    """What a command was told of its code."""

    options: dict[str, Any]
    is_whole: bool  # so that no checkpoint fills in the options that it leaves out
    files: list[PathLike]  # that are read for it
    list_size: int | None = None  # that it was designed for

    @classmethod
    def of(cls, code: CodeLike | None, options: CodeOptions) -> "NamedCode":
        given = given_options(code, options)
        return cls(given, code is not None, code_files(code, given), designed_list(code))

    def chosen(self, checkpoint: Checkpoint | None) -> Code:
        """The options' code. They must agree with a bank's, and they change a receiver's."""
        learned = {"modulation": checkpoint.code.modulation.name} if checkpoint else {}
        if checkpoint and (stated := self.options.get("modulation")):
            checkpoint.check_modulation(as_modulation(stated))
        if checkpoint is None or (checkpoint.takes_any_code and self.is_whole):
            code = build_code(self.options | learned)
            code.designed_list = self.list_size
            return code
        given = dict(self.options)
        given |= {name: spell(given[name]) for name, spell in _SPELLINGS.items() if name in given}
        if checkpoint.takes_any_code:
            return _changed(checkpoint, given)
        return _confirmed(checkpoint, given, self.is_whole)

    def chosen_in_any_order(self, checkpoint: Checkpoint | None) -> tuple[Code, bool]:
        """The code, and whether its frames are bit-reversed.

        On AWGN, frames in the other order need no other bank, only a permutation.
        """
        if not checkpoint or any(
            map(checkpoint.model.get, ("values", "nr", "stages", "scrambled"))
        ):
            code = self.chosen(checkpoint)
            return code, code.bit_reversed
        own = checkpoint.code.bit_reversed
        code = self._replace(options=self.options | {"bit_reversed": own}).chosen(checkpoint)
        return code, self.options.get("bit_reversed", False if self.is_whole else own)


def chosen_channel(given: ChannelLike | None, checkpoints: Sequence[Checkpoint]) -> Channel:
    """The user's channel, or else the one that all the checkpoints were trained on."""
    if given is not None:
        return as_channel(given)
    names = list(dict.fromkeys(each.channel("`channel`") for each in checkpoints)) or ["awgn"]
    if len(names) > 1:
        raise InputError(f"the checkpoints are for {' and '.join(names)}; choose with `channel`")
    return as_channel(names[0])
