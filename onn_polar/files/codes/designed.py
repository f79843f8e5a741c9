"""What the file of a designed code holds besides the code's options."""

import os
from collections.abc import Mapping
from typing import Any

import yaml

from onn_polar.coding.base import Code
from onn_polar.coding.polar import PolarCode
from onn_polar.decoders.tree import MAX_LIST
from onn_polar.errors import InputError, check_integer
from onn_polar.files.config import load_yaml, read_config
from onn_polar.files.outputs import write_text
from onn_polar.files.paths import PathLike, existing_file

FORMAT_VERSION = 1
RECORD = (
    "designed_for",
    "command",
    "detector",
    "esno_db",
    "ebno_db",
    "snr_db",
    "information_rate",
    "information_rate_low",
    "information_rate_high",
    "predicted_bler",
    "predicted_by",
    "counted_errors",
    "counted_frames",
    "list_size",
)


def _integer(path: PathLike, name: str, value: object, most: int | None = None) -> int:
    unquoted = load_yaml(value) if isinstance(value, str) else value
    return check_integer(f"the {name} of {path}", unquoted, 1, most)


def without_record(path: PathLike, contents: dict[str, Any]) -> dict[str, Any]:
    """A file's code options, once this release has shown that it can obey the rest."""
    options = dict(contents)
    version = _integer(path, "format_version", options.pop("format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade onn-polar."
        )
    if options.keys().isdisjoint({"designed_for", "predicted_bler"}):
        return options  # in which a key such as ebno_db is a setting gone astray
    if "info_set" not in options:
        raise InputError(f"{path} is of a designed code, but has no info_set. Was it cut short?")
    return {name: value for name, value in options.items() if name not in RECORD}


def designed_list(code: Code | PathLike | None) -> int | None:
    """The list size that a code, or its file, was designed for."""
    if code is None or isinstance(code, Code):
        return code.designed_list if code else None
    size = read_config(os.fspath(existing_file("code file", code))).get("list_size")
    return None if size is None else _integer(code, "list_size", size, MAX_LIST)


def write_code(path: PathLike, code: PolarCode, record: Mapping[str, Any]) -> None:
    """A file for `read_code`, with those keys of `RECORD` that are not None."""
    contents = {"format_version": FORMAT_VERSION, "modulation": code.modulation.name}
    contents |= {name: record[name] for name in RECORD if record.get(name) is not None}
    contents |= {"n": code.n, "k": code.k, "stages": code.stages} | code.parameters
    contents["info_set"] = contents.pop("info_set")  # last, so that no cut goes unseen
    write_text(path, yaml.safe_dump(contents, sort_keys=False, default_flow_style=None, width=96))
