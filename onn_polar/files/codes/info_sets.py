"""Information sets as people give them: a list on the command line, or a file."""

import logging
import os
import re
from collections.abc import Iterable

import numpy as np

from onn_polar.coding.polar import PolarCode, bit_reversal
from onn_polar.errors import InputError, check_choice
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
        likely = [plain] if (plain := plain_matrix(values, n)) else likely
        if not plain and found["parity_check"] != found["generator"]:
            counts = {len(found[name]) for name in likely}
            raise InputError(
                f"{path} could be the generator of one polar code, or the parity checks of "
                f"another. Give {'`k`, or ' if len(counts) > 1 else ''}`info_set_format=generator` "
                "or `info_set_format=parity_check`."
            )
    if len({tuple(found[name]) for name in likely}) != 1:
        choices = ", ".join(sized)
        raise InputError(f"cannot tell how to read {path}; set info_set_format to one of {choices}")
    log.info("%s: read as %s", path, DESCRIPTIONS[likely[0]][0])
    return likely[0]


def _mirrored(n: int, positions: Iterable[int]) -> list[int]:
    return sorted(bit_reversal(n)[i] for i in positions)


def _looks_reversed(n: int, positions: list[int]) -> bool:
    return reliability(_mirrored(n, positions)) > reliability(positions) + 1e-9


def warn_if_unusual(code: PolarCode, is_text: bool) -> None:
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


def plain_code(
    n: int, k: int | None, info_set: object, name: str | None, bit_reversed: bool | None
) -> PolarCode:
    """The code whose k positions are `info_set`: a list or a file, in the format `name`."""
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
            log.info("the matrix is of a bit-reversed code, so bit_reversed is taken as true")
        positions = _mirrored(n, positions) if bit_reversed else positions
    return PolarCode(n, positions, bit_reversed or False)
