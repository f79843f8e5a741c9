"""The arrays inside binary files, each format read by its own library."""

import mmap
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.checkpoint import load_tensors

Named: TypeAlias = dict[str, NDArray[Any]]


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """The numeric arrays in nested dicts and lists, under dotted names."""
    if isinstance(value, torch.Tensor):
        value = value.detach().resolve_conj()
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(item, f"{name}.{key}" if name else str(key))


def _npy(path: Path) -> Any:
    return np.load(path, mmap_mode="r")


def _npz(path: Path) -> Any:
    arrays = {}
    with np.load(path) as archive:
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                # Pickled entries, such as a dict of settings, are never loaded.
                if "allow_pickle" not in str(error):
                    raise
    return arrays


def _mat(path: Path) -> Any:
    import h5py
    from scipy.io import loadmat

    if not h5py.is_hdf5(path):
        return loadmat(path, simplify_cells=True)
    arrays = {}

    def visit(name: str, item: Any) -> None:
        is_text = item.attrs.get("MATLAB_class") in (b"char", "char")
        if isinstance(item, h5py.Dataset) and not is_text and not name.startswith("#"):
            values = np.asarray(item[()])
            if values.dtype.names == ("real", "imag"):
                values = values["real"] + 1j * values["imag"]
            arrays[name.replace("/", ".")] = values.T  # version 7.3 stores the axes reversed

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return arrays


READERS: dict[str, Callable[[Path], Any]] = {
    "npy": _npy,
    "npz": _npz,
    "mat": _mat,
    "pt": lambda path: load_tensors(path, "a file of tensors"),
}


def read_arrays(path: Path, kind: str) -> Named:
    """Every numeric array of a file in one of `READERS`. A bare array has the name ''."""
    try:
        arrays = dict(_flatten(READERS[kind](path)))
    except InputError:
        raise
    # Each library has its own family of errors for a damaged file.
    except Exception as error:
        cause = "it is truncated" if "mmap length" in str(error) else str(error)
        raise InputError(f"cannot read {path} as .{kind}: {cause}") from error
    if not arrays:
        raise InputError(f"{path} holds no array of numbers")
    return arrays


def as_array(name: str, given: object) -> NDArray[Any]:
    """An array or a tensor that a user gave in place of a file."""
    array = dict(_flatten(given.cpu() if isinstance(given, torch.Tensor) else np.asarray(given)))
    if "" not in array:
        raise InputError(f"{name} must hold numbers")
    return array[""]


def release_pages(array: NDArray[Any]) -> None:
    """Give back the pages of a memory-mapped array that have been read."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        base.madvise(mmap.MADV_DONTNEED)


def sigmf_samples(path: Path, piece: int) -> Iterator[NDArray[Any]]:
    """The samples of a one-channel SigMF recording. Integers are scaled to [-1, 1)."""
    import sigmf

    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            recording = sigmf.fromfile(str(path))
        if any("integer number of samples" in str(warning.message) for warning in caught):
            raise ValueError("it is truncated in the middle of a sample")
        if recording.get_global_field("core:num_channels", 1) != 1:
            raise ValueError("it has several channels; save one of them on its own")
        if not recording.sample_count:
            raise ValueError("its .sigmf-data file is missing or empty")
    except Exception as error:
        raise InputError(f"cannot read {path} as SigMF: {error}") from error
    for start in range(0, recording.sample_count, piece):
        yield recording.read_samples(start, min(piece, recording.sample_count - start))
        release_pages(getattr(recording, "_memmap", np.empty(0)))
