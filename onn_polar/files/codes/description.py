"""The one description of a code: its options, whether from flags, a config or a file."""

import logging
import os
import re
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, cast

from onn_polar.coding.base import Code
from onn_polar.coding.construction import METHODS
from onn_polar.coding.nr import NRCode
from onn_polar.coding.polar import PolarCode, check_length
from onn_polar.coding.polynomials import crc_length, is_none
from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.codes.designed import designed_list, without_record
from onn_polar.files.codes.info_sets import is_file_name, plain_code, warn_if_unusual
from onn_polar.files.config import load_yaml, read_config
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.modulation.registry import as_modulation

log = logging.getLogger(__name__)

CodeLike: TypeAlias = Code | PathLike  # a code, or the file that describes it
DEFAULTS: dict[str, Any] = {
    "construction": "ga",
    "design_ebno_db": 2.0,
    "bit_reversed": False,
    "stages": 1,
    "scrambled": False,
}


class CodeOptions(TypedDict, total=False):
    """What describes a code. None stands for an option that is not given.

    Attributes:
        n: The number of bits sent: a power of two up to 1024, unless `nr` is given.
        k: The number of message bits, without a CRC; n/2 unless it or `info_set` is given.
        construction: How the information set is chosen: `ga` (the default), `5g` or `rm`.
        design_ebno_db: The Eb/N0 for which `ga` designs the code, by default 2 dB.
        info_set: The information positions, or a file of them, in place of a construction.
        info_set_format: How to read `info_set`: `indices`, `frozen`, `ranking` and others.
        bit_reversed: Whether x = u B_N F rather than x = u F. By default it is not, unless
            `info_set` is a matrix that shows it.
        crc: A CRC after the message: `crc6`, `crc11`, `crc16`, `crc24a`, `crc24b`, `crc24c`, or a
            polynomial such as `x^8+x^2+x+1`.
        convolution: The octal polynomial of a PAC code, such as `133`.
        stages: In how many stages a receiver decodes the code: 1 (the default), 2, 4, 8 or 16.
        scrambled: Whether a fixed pseudo-random sequence is added to every frame.
        nr: 5G's whole chain for `uci`, `dci` or `bch`, from k payload bits to n sent.
        rnti: The mask of a DCI's CRC.
        modulation: `bpsk` (the default), `pam4`, `pam8`, `qpsk`, `16qam` or `64qam`.
    """

    n: int | None
    k: int | None
    construction: str | None
    design_ebno_db: float | None
    info_set: list[int] | str | None
    info_set_format: str | None
    bit_reversed: bool | None
    crc: str | None
    convolution: str | None
    stages: int | None
    scrambled: bool | None
    nr: str | None
    rnti: int | None
    modulation: str | None


OPTION_NAMES = tuple(CodeOptions.__annotations__)


def _standard_code(options: dict[str, Any]) -> NRCode:
    """The options that only repeat what the standard does are let pass."""
    passing = DEFAULTS | {"construction": "5g"}
    for name, value in options.items():
        is_idle = is_none(value) or (name in passing and value == passing[name])
        if name not in ("nr", "n", "k", "rnti", "modulation") and not is_idle:
            raise InputError(
                f"`nr` is the standard's whole chain, which leaves no `{name}` to choose"
            )
    return NRCode(options["nr"], options.get("k"), options.get("n"), options.get("rnti"))


def build_code(options: dict[str, Any]) -> Code:
    """The code of `given_options`."""
    modulation = as_modulation(options.get("modulation", "bpsk"))
    build = _polar_code if is_none(options.get("nr")) else _standard_code
    return build(options).sent_as(modulation)


def _polar_code(options: dict[str, Any]) -> PolarCode:
    if "rnti" in options:
        raise InputError("`rnti` masks the CRC of 5G's DCI, so it needs `nr=dci`")
    if "n" not in options:
        raise InputError("name the code with `n` and `k`, or with a file as `code`")
    n, crc, convolution = check_length(options["n"]), options.get("crc"), options.get("convolution")
    k = check_integer("k", options["k"], 1, n) if "k" in options else None
    settled = DEFAULTS | options
    extras = crc, convolution, settled["stages"], settled["scrambled"]
    design = (
        check_choice("construction", settled["construction"], METHODS),
        settled["design_ebno_db"],
    )
    if design[0] == "5g" and design[1] != DEFAULTS["design_ebno_db"]:
        log.warning("the 5g order is fixed, so design_ebno_db changes nothing")
    if (info_set := options.get("info_set")) is None:
        if "info_set_format" in options:
            raise InputError("info_set_format says how to read info_set, which is not given")
        order = settled["bit_reversed"]
        return PolarCode.construct(n, k or n // 2, design[0], design[1], order, *extras)
    used = k and k + crc_length(crc)
    plain = plain_code(
        n, used, info_set, options.get("info_set_format"), options.get("bit_reversed")
    )
    if used not in (None, plain.k):
        with_crc = f" and the CRC has {crc_length(crc)} bits" if used != k else ""
        raise InputError(f"k is {k}{with_crc}, but info_set has {plain.k} positions")
    code = PolarCode(n, plain.info_set, plain.bit_reversed, *extras)
    is_designed = design != (DEFAULTS["construction"], DEFAULTS["design_ebno_db"])
    if is_designed and PolarCode.construct(n, code.k, *design, crc=crc).info_set != code.info_set:
        log.warning("info_set is used, and not the construction, which would give another code")
    if code.stages == 1 and not code.scrambled:  # others are for channels with orders of their own
        warn_if_unusual(code, isinstance(info_set, str | os.PathLike))
    elif code.info_set[-1] < n // 2:
        raise InputError(
            f"info_set ends at position {code.info_set[-1]}, so it is for a shorter code than "
            f"n = {n}. Design a code of that length."
        )
    return code


def _read_options(path: PathLike) -> dict[str, Any]:
    file = existing_file("code file", path)
    options = {name: v for name, v in read_config(os.fspath(file)).items() if v is not None}
    options = without_record(path, options)
    if unknown := [name for name in options if name not in OPTION_NAMES]:
        raise InputError(
            f"{path} has the key {unknown[0]!r}, and a code's are {', '.join(OPTION_NAMES)}"
        )
    if "n" not in options and str(options.get("nr")).lower() != "bch":
        raise InputError(f"{path} must give the code's length, as in `n: 64`")
    if is_file_name(options.get("info_set")):
        options["info_set"] = os.fspath(file.parent / Path(options["info_set"]).expanduser())
    for name in ("n", "k", "design_ebno_db", "stages", "rnti"):
        if isinstance(text := options.get(name), str) and re.fullmatch(r"[-+]?[\d.]+", text):
            options[name] = load_yaml(text)  # a number in quotes
    if re.fullmatch(r"0[xX][\da-fA-F]+", rnti := str(options.get("rnti"))):
        options["rnti"] = int(rnti, 16)
    return options


def given_options(code: CodeLike | None, options: CodeOptions) -> dict[str, Any]:
    """The options that describe `code`, if there is one, and over them those that are not None."""
    if unknown := options.keys() - set(OPTION_NAMES):
        raise InputError(f"unknown setting {min(unknown)!r}")
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(code, str | os.PathLike):
        return _read_options(code) | given
    if not isinstance(code, Code | None):
        raise InputError(f"code must be a PolarCode, an NRCode or the path of a file, not {code!r}")
    return code.parameters | given if code else given


def code_files(code: CodeLike | None, options: dict[str, Any]) -> list[PathLike]:
    """The files that `code` and its `given_options` are read from."""
    named = (code, options.get("info_set"))
    return [cast(PathLike, each) for each in named if is_file_name(each)]


def read_code(path: PathLike) -> Code:
    """The code in a YAML file, whose keys are the code options, such as `n: 64` and `crc: crc6`.

    A file that it names as `info_set` is looked for beside it.
    """
    options = _read_options(path)
    try:
        code = build_code(options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    code.designed_list = designed_list(path)
    return code
