"""The arrays inside binary files, each format read by its own library."""

import math
import mmap
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.formats import check_unpacked
from onn_polar.files.tensors import load_tensors

_NUMERIC = "biufc"
_PIECE = 2**20


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known before its values are read.

    `scan` gives the values in any order, where that takes less memory than `load`.
    """

    shape: tuple[int, ...]
    load: Callable[[], NDArray[Any]]
    scan: Callable[[], Iterator[NDArray[Any]]] | None = None

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Stored":
        return cls(array.shape, lambda: array)

    def is_binary(self) -> bool:
        if self.scan:
            pieces = self.scan()
        else:
            values = self.load().ravel("K")
            pieces = (values[start : start + _PIECE] for start in range(0, values.size, _PIECE))
        return all(((piece == 0) | (piece == 1)).all() for piece in pieces)


Named: TypeAlias = dict[str, Stored]


def _stacked(cells: NDArray[Any]) -> NDArray[Any] | list[Any]:
    """A MATLAB cell array of numbers, or of vectors of one length, as one array."""
    items = [np.asarray(item).squeeze() for item in cells.flat]
    if not items or any(item.ndim > 1 or item.dtype.kind not in _NUMERIC for item in items):
        return list(cells.ravel("F"))
    if len({item.shape for item in items}) > 1:
        return []
    return np.stack(items).reshape(*cells.shape, *items[0].shape)


def flatten(value: Any, name: str = "") -> Iterator[tuple[str, Stored]]:
    """The numeric arrays in nested dicts, lists and cell arrays, under dotted names."""
    if isinstance(value, torch.Tensor):
        value = value.detach().resolve_conj()
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = _stacked(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC:
        value = Stored.of(value)
    if isinstance(value, Stored):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{name}.{key}" if name else str(key))


def _limited(
    path: Path, name: str, shape: tuple[int, ...], size: int, load: Any, scan: Any = None
) -> Stored:
    """An array of values of `size` bytes, which is unpacked only if it is within the limit."""

    def checked(read: Callable[[], Any]) -> Any:
        check_unpacked(f"the array {name!r} of {path}", math.prod(shape) * size, path)
        return read()

    return Stored(shape, partial(checked, load), scan and partial(checked, scan))


def _npy(path: Path, _: ExitStack) -> Any:
    array = np.load(path, mmap_mode="r")
    if getattr(array, "offset", 0) + array.nbytes < path.stat().st_size and array.size:
        raise ValueError("more follows its array, as after repeated np.save; save one array")
    return array


def _npz(path: Path, files: ExitStack) -> Any:
    archive, layout = files.enter_context(zipfile.ZipFile(path)), np.lib.format

    def header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        is_first = layout.read_magic(stream) == (1, 0)
        return (layout.read_array_header_1_0 if is_first else layout.read_array_header_2_0)(stream)

    def load(member: str) -> NDArray[Any]:
        with archive.open(member) as stream:
            return np.asarray(layout.read_array(stream))

    def scan(member: str) -> Iterator[NDArray[Any]]:
        with archive.open(member) as stream:
            dtype = header(stream)[2]
            while data := stream.read(_PIECE * dtype.itemsize):
                yield np.frombuffer(data, dtype)

    arrays = {}
    for member in (name for name in archive.namelist() if name.endswith(".npy")):
        with archive.open(member) as stream:
            shape, _, dtype = header(stream)
        if dtype.kind in _NUMERIC:  # so a pickled entry, such as a dict, is never loaded
            name, readers = member[:-4], (partial(load, member), partial(scan, member))
            arrays[name] = _limited(path, name, shape, dtype.itemsize, *readers)
    return arrays


def _hdf5(path: Path, files: ExitStack, matlab: bool = False) -> Any:
    """MATLAB's version 7.3 stores the axes reversed, and a cell as a reference."""
    import h5py

    file, arrays = files.enter_context(h5py.File(path, "r")), {}

    def load(item: Any) -> NDArray[Any]:
        values = np.asarray(item[()])
        if values.dtype.names:
            values = values["real"] + 1j * values["imag"]
        return values.T if matlab else values

    def stored(name: str, item: Any) -> Stored | None:
        is_text = item.attrs.get("MATLAB_class") in (b"char", "char")
        if not isinstance(item, h5py.Dataset) or is_text or item.external or not item.shape:
            return None
        if item.dtype.kind not in _NUMERIC and item.dtype.names != ("real", "imag"):
            return None
        shape = item.shape[::-1] if matlab else item.shape
        return _limited(path, name, shape, item.dtype.itemsize, partial(load, item))

    def cell(name: str, reference: Any) -> NDArray[Any] | None:
        return found.load() if (found := stored(name, file[reference])) else None

    def visit(name: str, item: Any) -> None:
        if not name.startswith("#"):
            is_cell = item.attrs.get("MATLAB_class") in (b"cell", "cell")
            is_cell = is_cell and item.dtype == h5py.ref_dtype
            cells = np.vectorize(partial(cell, name), [object])
            arrays[name.replace("/", ".")] = cells(load(item)) if is_cell else stored(name, item)

    file.visititems(visit)
    return arrays


def _mat(path: Path, files: ExitStack) -> Any:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.sparse import issparse

    if h5py.is_hdf5(path):
        return _hdf5(path, files, matlab=True)

    def load(name: str) -> Any:
        return loadmat(path, simplify_cells=True, variable_names=[name])[name]

    def dense(name: str) -> NDArray[Any]:
        return np.asarray(values.toarray() if issparse(values := load(name)) else values)

    arrays = {}
    for name, shape, kind in whosmat(path):
        if kind in ("struct", "cell"):
            arrays[name] = load(name)
        elif kind == "sparse":
            arrays[name] = _limited(path, name, shape, 8, partial(dense, name))
        elif kind in ("double", "single", "logical") or "int" in kind:
            size = np.dtype("bool" if kind == "logical" else kind).itemsize
            arrays[name] = _limited(path, name, shape, size, partial(dense, name))
    return arrays


READERS: dict[str, Callable[[Path, ExitStack], Any]] = {
    "npy": _npy,
    "npz": _npz,
    "mat": _mat,
    "hdf5": _hdf5,
    "pt": lambda path, _: load_tensors(path, "a file of tensors"),
}


@contextmanager
def reading_as(name: str, kind: str) -> Iterator[None]:
    """Each library has its own family of errors for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = "it is truncated" if "mmap length" in str(error) else str(error)
        raise InputError(f"cannot read {name} as {kind}: {cause}") from error


@contextmanager
def open_arrays(name: str, path: Path, kind: str) -> Iterator[Named]:
    """Every numeric array of a file in one of `READERS`. A bare array has the name ''."""
    with reading_as(name, kind), ExitStack() as files:
        yield dict(flatten(READERS[kind](path, files)))


def as_array(name: str, given: object) -> NDArray[Any]:
    """An array or a tensor that a user gave in place of a file."""
    array = dict(flatten(given.cpu() if isinstance(given, torch.Tensor) else np.asarray(given)))
    if "" not in array:
        raise InputError(f"{name} must hold numbers")
    return array[""].load()


def release_pages(array: NDArray[Any]) -> None:
    """Give back the pages of a memory-mapped array that have been read."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        base.madvise(mmap.MADV_DONTNEED)
