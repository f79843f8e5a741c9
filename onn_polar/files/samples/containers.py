"""The arrays inside binary files, each format read by its own library."""

import math
import mmap
import re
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
_COMPLEX_FIELDS = [("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q")]
_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")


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


def _parts(dtype: np.dtype[Any]) -> tuple[str, str] | None:
    """The fields of a compound type that are a complex number's. Unsigned ones have no sign."""
    names = {name.lower(): name for name in dtype.names or () if dtype[name].kind in "if"}
    pair = next((pair for pair in _COMPLEX_FIELDS if {*pair} <= names.keys()), None)
    return pair and (names[pair[0]], names[pair[1]])


def _joined(values: NDArray[Any]) -> NDArray[Any]:
    parts = _parts(values.dtype)
    return values[parts[0]] + 1j * values[parts[1]] if parts else values


def flatten(value: Any, name: str = "") -> Iterator[tuple[str, Stored]]:
    """The numeric arrays in nested dicts, lists and cell arrays, under dotted names."""
    if isinstance(value, torch.Tensor):
        value = value.detach().resolve_conj()
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = _stacked(value)
    if isinstance(value, np.ndarray) and (value.dtype.kind in _NUMERIC or _parts(value.dtype)):
        value = Stored.of(_joined(value))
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

    def matlab_class(item: Any) -> str:
        name = item.attrs.get("MATLAB_class", "double")
        return name.decode() if isinstance(name, bytes) else str(name)

    def load(item: Any) -> NDArray[Any]:
        values = _joined(np.asarray(item[()]))
        return values.T if matlab else values

    def stored(name: str, item: Any) -> Stored | None:
        if not isinstance(item, h5py.Dataset) or item.external or not item.shape:
            return None
        # A string, a table or a date is stored as integers that point to it.
        is_numeric = _MATLAB_NUMBERS.fullmatch(matlab_class(item))
        if not is_numeric or not (item.dtype.kind in _NUMERIC or _parts(item.dtype)):
            return None
        shape = item.shape[::-1] if matlab else item.shape
        return _limited(path, name, shape, item.dtype.itemsize, partial(load, item))

    def cell(name: str, reference: Any) -> NDArray[Any] | None:
        return found.load() if (found := stored(name, file[reference])) else None

    def visit(name: str, item: Any) -> None:
        if not name.startswith("#"):
            is_cell = matlab_class(item) == "cell" and item.dtype == h5py.ref_dtype
            cells = np.vectorize(partial(cell, name), [object])
            arrays[name.replace("/", ".")] = cells(load(item)) if is_cell else stored(name, item)

    file.visititems(visit)
    return arrays


def _mat(path: Path, files: ExitStack) -> Any:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import matfile_version, varmats_from_mat
    from scipy.sparse import issparse

    if h5py.is_hdf5(path):
        return _hdf5(path, files, matlab=True)

    def load(name: str) -> Any:
        return loadmat(path, simplify_cells=True, variable_names=[name])[name]

    def dense(name: str) -> NDArray[Any]:
        return np.asarray(values.toarray() if issparse(values := load(name)) else values)

    def listed(source: Any) -> list[Any]:
        try:
            return list(whosmat(source))
        except TypeError:  # an object, such as a string, a table or a date, has no shape
            return []

    with path.open("rb") as stream:  # so each variable is listed on its own
        sources = varmats_from_mat(stream) if matfile_version(stream)[0] else [("", path)]
    arrays = {}
    for name, shape, kind in [each for _, source in sources for each in listed(source)]:
        if name.startswith("__"):  # the contents of those objects
            continue
        if kind in ("struct", "cell"):
            arrays[name] = load(name)
        elif kind == "sparse":
            arrays[name] = _limited(path, name, shape, 8, partial(dense, name))
        elif _MATLAB_NUMBERS.fullmatch(kind):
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
