"""Information sets as people give them: a list on the command line, or a file."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from onn_polar.coding.code import PolarCode, bit_reversal, check_length
from onn_polar.coding.construction import METHODS
from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.paths import PathLike, existing_file, read_text
from onn_polar.files.table import read_table

log = logging.getLogger(__name__)

FORMATS = {
    "indices": "0-based information positions",
    "indices1": "1-based information positions",
    "info_mask": "a mask with 1 = information",
    "frozen_mask": "a mask with 1 = frozen",
    "aff3ct": "AFF3CT's order, most reliable first",
}
_MAX_BYTES = 2**20
_AFF3CT_HEADER = re.compile(r"\s*(\d+)\s+(?:awgn|bec|bsc)\s+\S+\s+([\d\s]+)", re.IGNORECASE)


def _reading(name: str, values: list[int], n: int, k: int | None) -> list[int] | None:
    """The positions that `values` mean in one format, or None if they do not fit it."""
    if name.endswith("mask"):
        fits = len(values) == n and set(values) <= {0, 1}
        return [i for i, v in enumerate(values) if v == (name == "info_mask")] if fits else None
    if name == "aff3ct":
        return values[:k] if k and sorted(values) == list(range(n)) else None
    positions = [value - (name == "indices1") for value in values]
    fits = len(set(positions)) == len(positions) and all(0 <= i < n for i in positions)
    return positions if fits else None


def _numbers(path: Path, n: int) -> tuple[list[int], bool]:
    """The whole numbers in the file, and whether it has AFF3CT's header."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large for an information set")
    if header := _AFF3CT_HEADER.fullmatch(read_text(path)):
        if int(header[1]) != n:
            raise InputError(f"{path} ranks the bits of N = {header[1]}, but n is {n}")
        return [int(word) for word in header[2].split()], True
    values = read_table(path)
    if any(not value.is_integer() for value in values):
        raise InputError(f"{path} must hold whole numbers: positions, or a mask of 0 and 1")
    return [int(value) for value in values], False


def read_info_set(path: PathLike, n: int, k: int | None, declared: str | None) -> list[int]:
    """0-based positions from a file in one of `FORMATS`.

    Every construction makes the last position a message bit. Unless the format is declared,
    exactly one reading of the file must do so too.
    """
    values, is_aff3ct = _numbers(existing_file("information set", path), n)
    declared = declared or ("aff3ct" if is_aff3ct else None)
    if k is None and (declared == "aff3ct" or (not declared and sorted(values) == list(range(n)))):
        raise InputError(f"{path} ranks all {n} positions; give k to say how many to use")
    if declared:
        positions = _reading(check_choice("info_set_format", declared, FORMATS), values, n, k)
        if positions is None:
            raise InputError(f"{path} does not hold {FORMATS[declared]} for n = {n}")
        return positions
    readings = {name: _reading(name, values, n, k) for name in FORMATS}
    if not any(readings.values()):
        raise InputError(f"{path} holds neither distinct positions nor a mask for n = {n}")
    likely = {name: found for name, found in readings.items() if found and n - 1 in found}
    if len(likely) > 1:
        likely = {name: found for name, found in likely.items() if len(found) == k}
    if len(likely) != 1:
        choices = ", ".join(name for name, found in readings.items() if found)
        raise InputError(f"cannot tell how to read {path}; set info_set_format to one of {choices}")
    [(name, positions)] = likely.items()
    log.info(
        "%s: read as %s, since the last position must carry a message bit", path, FORMATS[name]
    )
    return positions


def _warn_if_reversed(code: PolarCode) -> None:
    def reliability(positions: Iterable[int]) -> float:
        """The sum of polarisation weights, a ranking that needs no noise level."""
        return sum(
            2 ** (bit / 4) for i in positions for bit in range(code.n.bit_length()) if i >> bit & 1
        )

    mirrored = sorted(bit_reversal(code.n)[i] for i in code.info_set)
    if reliability(mirrored) > reliability(code.info_set) + 1e-6:
        log.warning(
            "this information set looks bit-reversed: with each index reversed it is %s, which is "
            "more reliable. Positions count in decoding order, whatever bit_reversed is.",
            mirrored,
        )


def code_from_settings(
    n: int,
    k: int | None = None,
    construction: str = "ga",
    design_ebno_db: float = 2.0,
    info_set: Iterable[int] | PathLike | None = None,
    info_set_format: str | None = None,
    bit_reversed: bool = False,
) -> PolarCode:
    """The code that a config or a command line describes. Without k or a set, the rate is 1/2."""
    n = check_length(n)
    k = None if k is None else check_integer("k", k, 1, n)
    check_choice("construction", construction, METHODS)
    if info_set is None:
        return PolarCode.construct(n, k or n // 2, construction, design_ebno_db, bit_reversed)
    positions: Iterable[int] | None
    if isinstance(info_set, str) and re.fullmatch(r"[-\d\s,\[\]]*", info_set):
        info_set = [int(word) for word in re.findall(r"-?\d+", info_set)]
    if isinstance(info_set, str) or not isinstance(info_set, Iterable):
        positions = read_info_set(info_set, n, k, info_set_format)
    elif info_set_format is None:
        positions = info_set
    else:
        name = check_choice("info_set_format", info_set_format, FORMATS)
        if (positions := _reading(name, list(info_set), n, k)) is None:
            raise InputError(f"info_set does not hold {FORMATS[name]} for n = {n}")
    code = PolarCode(n, positions, bit_reversed)
    if k not in (None, code.k):
        raise InputError(f"k is {k}, but info_set has {code.k} positions")
    _warn_if_reversed(code)
    return code
