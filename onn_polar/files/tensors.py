"""Torch's own file format, read without running anything."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from onn_polar.errors import InputError
from onn_polar.files.samples.formats import check_unpacked


def load_tensors(path: Path, what: str) -> Any:
    """`torch.load` for tensors and plain values only, after the archive's own checksums."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            members = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
            check_unpacked(str(path), sum(member.file_size for member in members), path)
            if members and zipfile.ZipFile(stream).testzip():
                raise ValueError("a checksum is wrong")
            stream.seek(0)
            return torch.load(stream, map_location="cpu", weights_only=True)
        except (InputError, MemoryError):
            raise
        # A damaged pickle can raise nearly anything.
        except Exception as error:
            if "can't allocate memory" in str(error):
                raise MemoryError from error
            if "GLOBAL" in str(error):
                cause = "it holds Python objects, and loading those could run code"
            else:
                cause = "it is damaged, cut short or of another format"
            raise InputError(f"cannot read {path} as {what}: {cause}") from error
