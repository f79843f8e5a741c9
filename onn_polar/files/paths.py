"""Checks of the paths that users give."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from onn_polar.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def existing_file(what: str, path: PathLike) -> Path:
    """A local path that exists and is no folder."""
    if "://" in str(path):
        raise InputError(f"the {what} must be a local file, not {path}; download it first")
    found = Path(path).expanduser()
    if found.is_dir():
        raise InputError(f"the {what} {path} is a folder, not a file")
    if not found.exists():
        raise InputError(f"the {what} {path} does not exist")
    return found


def check_suffix(path: PathLike, suffixes: Sequence[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"the name of {path} must end in one of {', '.join(suffixes)}")
    return suffix
