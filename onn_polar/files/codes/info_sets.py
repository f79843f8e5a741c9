"""Information sets as people give them: a list on the command line, or a file."""

import logging
import os
import re
from collections.abc import Iterable

import numpy as np

from onn_polar.coding.base import Code
from onn_polar.coding.construction import METHODS
from onn_polar.coding.nr import NRCode
from onn_polar.coding.polar import PolarCode, bit_reversal, check_length
from onn_polar.coding.polynomials import crc_length, is_none
from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.codes.notations import (
    DESCRIPTIONS,
    MATRICES,
    Integers,
    inversion,
    is_ranking,
    plain_matrix,
    reliability,
)
from onn_polar.files.codes.numbers import read_numbers
from onn_polar.files.paths import PathLike, existing_file

log = logging.getLogger(__name__)

DEFAULT_DESIGN = ("ga", 2.0)


def is_file_name(info_set: object) -> bool:
    is_list = isinstance(info_set, str) and re.fullmatch(r"[-\d\s,\[\]]*", info_set)
    return isinstance(info_set, str | os.PathLike) and not is_list


def _declared(source: object, values: Integers, n: int, k: int | None, name: str) -> list[int]:
    meaning, reading = DESCRIPTIONS[check_choice("info_set_format", name, DESCRIPTIONS)]
    if k is None and name in ("aff3ct", "ranking"):
        raise InputError(f"{source} ranks all the positions; give k to say how many to use")
    if not (positions := reading(values, n, k)):
        raise InputError(f"{source} does not hold {meaning} of a polar code with n = {n}")
    return positions


def _likeliest(path: PathLike, values: Integers, n: int, k: int | None) -> str:
    """The one format under which the message has the more reliable positions, and the last one."""
    if is_ranking(values, n) and k is None:
        return "ranking"
    names = [name for name in DESCRIPTIONS if values.size > n or name not in MATRICES]
    found = {name: at for name in names if (at := DESCRIPTIONS[name][1](values, n, k))}
    if not found:
        raise InputError(
            f"{path} holds neither distinct positions, a mask, a ranking nor the matrix of a polar "
            f"code with n = {n}"
        )
    if not (sized := [name for name in found if k in (None, len(found[name]))]):
        sizes = ", ".join(f"{len(positions)} as {name}" for name, positions in found.items())
        raise InputError(f"k is {k}, but the information positions of {path} number {sizes}")
    likely = [name for name in sized if n - 1 in found[name]]
    if len(sized) > 1 or k is None:
        average = reliability(range(n)) - 1e-9
        likely = [name for name in likely if reliability(found[name]) >= average]
    if len(likely) > 1:
        likely = [name for name in likely if 0 not in found[name] or len(found[name]) == n]
    if likely == ["parity_check", "generator"]:  # a code's generator checks its dual
        likely = [(plain := plain_matrix(values, n)) or "parity_check"]
        if not plain and found["parity_check"] != found["generator"]:
            log.warning("%s could also be a generator: if so, set info_set_format to that", path)
    if len({tuple(found[name]) for name in likely}) != 1:
        choices = ", ".join(sized)
        raise InputError(f"cannot tell how to read {path}; set info_set_format to one of {choices}")
    log.info("%s: read as %s", path, DESCRIPTIONS[likely[0]][0])
    return likely[0]


def _mirrored(n: int, positions: Iterable[int]) -> list[int]:
    return sorted(bit_reversal(n)[i] for i in positions)


def _looks_reversed(n: int, positions: list[int]) -> bool:
    return reliability(_mirrored(n, positions)) > reliability(positions) + 1e-9


def _warn_if_unusual(code: PolarCode, is_text: bool) -> None:
    if code.n - 1 not in code.info_set:
        log.warning(
            "this information set freezes the last position, the most reliable one. If it lists "
            "the frozen positions, or counts from 1, its format must say so."
        )
    elif is_text and (pair := inversion(code.n, code.info_set)):
        log.warning(
            "this information set has a message bit at %d but freezes %d, which is more reliable "
            "on any channel. Check how it was read.",
            *pair,
        )
    if _looks_reversed(code.n, code.info_set):
        log.warning(
            "this information set looks bit-reversed: with each index reversed it is %s, which is "
            "more reliable. Positions count in decoding order, whatever bit_reversed is.",
            _mirrored(code.n, code.info_set),
        )


def _described(
    n: int, k: int | None, info_set: object, name: str | None, bit_reversed: bool | None
) -> PolarCode:
    if isinstance(info_set, str | os.PathLike) and is_file_name(info_set):
        path = existing_file("information set", info_set)
        values, is_aff3ct = read_numbers(path, n, k is not None)
        name = name or ("aff3ct" if is_aff3ct else _likeliest(info_set, values, n, k))
        positions = _declared(info_set, values, n, k, name)
    else:
        is_text = isinstance(info_set, str)
        given = list(map(int, re.findall(r"-?\d+", str(info_set)))) if is_text else info_set
        if name is None or not isinstance(given, Iterable):
            return PolarCode(n, given, bit_reversed or False)  # type: ignore[arg-type]
        positions = _declared("info_set", np.array(list(given)), n, k, name)
    if name in MATRICES:
        # A matrix gives the codewords, which are those of the mirrored set in the other order.
        if bit_reversed is None and (bit_reversed := _looks_reversed(n, positions)):
            log.warning("the matrix is of a bit-reversed code, so bit_reversed is taken as true")
        positions = _mirrored(n, positions) if bit_reversed else positions
    return PolarCode(n, positions, bit_reversed or False)


def _standard_code(
    kind: str, k: int | None, n: int | None, rnti: int | None, **others: object
) -> NRCode:
    if given := [name for name, value in others.items() if not is_none(value)]:
        raise InputError(
            f"`nr` is the standard's whole chain, which leaves no `{given[0]}` to choose"
        )
    return NRCode(kind, k, n, rnti)


def code_from_settings(
    n: int | None = None,
    k: int | None = None,
    construction: str | None = None,
    design_ebno_db: float = 2.0,
    info_set: Iterable[int] | PathLike | None = None,
    info_set_format: str | None = None,
    bit_reversed: bool | None = None,
    crc: str | None = None,
    convolution: str | None = None,
    nr: str | None = None,
    rnti: int | None = None,
) -> Code:
    """The code that a config or a command line describes. Without k or a set, the rate is 1/2.

    `construction` is `ga` by default. `bit_reversed` is false unless it is given, or `info_set` is
    a matrix that shows otherwise.
    """
    if nr is not None and not is_none(nr):
        return _standard_code(
            *(nr, k, n, rnti),
            construction=None if construction == "5g" else construction,
            design_ebno_db=None if design_ebno_db == DEFAULT_DESIGN[1] else design_ebno_db,
            info_set=info_set,
            info_set_format=info_set_format,
            bit_reversed=bit_reversed or None,
            crc=crc,
            convolution=convolution,
        )
    if rnti is not None:
        raise InputError("`rnti` masks the CRC of 5G's DCI, so it needs `nr=dci`")
    n = check_length(n)
    k = None if k is None else check_integer("k", k, 1, n)
    method = DEFAULT_DESIGN[0] if construction is None else construction
    design = check_choice("construction", method, METHODS), design_ebno_db
    if construction == "5g" and design_ebno_db != DEFAULT_DESIGN[1]:
        log.warning("the 5g order is fixed, so design_ebno_db changes nothing")
    if info_set is None:
        if info_set_format is not None:
            raise InputError("info_set_format says how to read info_set, which is not given")
        return PolarCode.construct(n, k or n // 2, *design, bit_reversed or False, crc, convolution)
    used = k and k + crc_length(crc)
    plain = _described(n, used, info_set, info_set_format, bit_reversed)
    if used not in (None, plain.k):
        with_crc = f" and the CRC has {crc_length(crc)} bits" * (used != k)
        raise InputError(f"k is {k}{with_crc}, but info_set has {plain.k} positions")
    code = PolarCode(n, plain.info_set, plain.bit_reversed, crc, convolution)
    if (
        design != DEFAULT_DESIGN
        and PolarCode.construct(n, code.k, *design, crc=crc).info_set != code.info_set
    ):
        log.warning("info_set takes the place of the construction, which gives another code")
    _warn_if_unusual(code, isinstance(info_set, str | os.PathLike))
    return code
