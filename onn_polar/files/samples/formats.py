"""Which format a file has, and the limit on what a packed one may unpack to."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from onn_polar.errors import InputError

# Little-endian values with no header, by NumPy's name for them or else by the radios'.
RAW = {
    "float32": ".f32 .float32 .rf32 .float",
    "float64": ".f64 .float64 .rf64 .double",
    "complex64": ".cf32 .fc32 .c64 .complex64 .cfile .32fc",
    "int8": ".i8 .s8 .int8 .ri8",
    "int16": ".i16 .s16 .int16 .ri16",
    "int32": ".i32 .s32 .int32 .ri32",
    "uint8": ".u8 .uint8 .ru8",
    "complex128": ".cf64 .fc64 .c128 .complex128",
    "cu8": ".cu8",
    "cs8": ".cs8 .sc8 .ci8",
    "cs16": ".cs16 .sc16 .ci16",
}
_SUFFIXES = RAW | {
    "sigmf": ".sigmf .sigmf-meta .sigmf-data",
    "npy": ".npy",
    "npz": ".npz",
    "pt": ".pt .pth",
    "mat": ".mat",
    "hdf5": ".h5 .hdf5",
    "xlsx": ".xlsx",
    "wav": ".wav .wave .w64 .flac",
    "hex": ".hex",
}
FORMATS = ("text", "aff3ct", "packed", *_SUFFIXES)

_SIGNATURES = {b"\x93NUMPY": "npy", b"MATLAB ": "mat", b"\x89HDF\r\n": "hdf5", b"fLaC": "wav"}
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_PACKED = (".gz", ".bz2", ".xz")
_FREE_BYTES, _MAX_RATIO = 2**30, 100
_PIECE_BYTES = 2**22


def check_unpacked(what: str, size: int, packed: Path) -> None:
    """Noise hardly compresses, so no capture comes near this limit, whatever its size."""
    if size > (limit := max(_FREE_BYTES, _MAX_RATIO * packed.stat().st_size)):
        raise InputError(
            f"{what} unpacks to over {limit:,} bytes. The limit is 1 GiB or {_MAX_RATIO} times "
            "the file's size, whichever is more; save it without compression."
        )


def _start(path: Path) -> bytes:
    """The first bytes, except of a pipe, which could not give them again."""
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(512)


@contextmanager
def unpacked(path: Path, kind: str | None = None) -> Iterator[Path]:
    """The file itself or, for gzip, bzip2 and xz, a temporary copy without the last suffix."""
    start = _start(path)
    unpack = next((each for mark, each in _UNPACKERS.items() if start.startswith(mark)), None)
    # Raw values can begin with anything.
    is_raw = (kind or format_by_name(path)) in (
        *RAW,
        "packed",
    ) and path.suffix.lower() not in _PACKED
    if unpack is None or is_raw:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.stem)
        with unpack(path) as source, copy.open("wb") as target:
            while piece := _read_packed(path, source):
                check_unpacked(str(path), target.tell() + len(piece), path)
                target.write(piece)
        yield copy


def _read_packed(path: Path, source: Any) -> bytes:
    try:
        return bytes(source.read(_PIECE_BYTES))
    # Each unpacker has its own errors for a damaged file.
    except Exception as error:
        raise InputError(f"cannot unpack {path}: it is truncated or damaged ({error})") from error


def format_by_name(path: Path) -> str | None:
    suffix = path.suffix.lower()
    return next((kind for kind, ends in _SUFFIXES.items() if suffix in ends.split()), None)


def _of_archive(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "xlsx"
    if any(name.endswith("data.pkl") for name in names):
        return "pt"
    if any(name.endswith(".sigmf-meta") for name in names):
        return "sigmf"
    if any(name.endswith(".npy") for name in names):
        return "npz"
    raise InputError(f"{path} is a zip archive of another kind; unpack it, or save it as CSV")


def aff3ct_header(path: Path) -> tuple[int, int, str | None]:
    """The frames and the length that a binary dump declares, and the type that then fills it."""
    frames, length = np.frombuffer(_start(path)[:8].ljust(8, b"\0"), "<u4").tolist()
    size = (path.stat().st_size - 8) / (frames * length or np.inf)
    types: dict[float, str] = {1: "int8", 2: "int16", 4: "float32", 8: "float64"}
    return frames, length, types.get(size)


def format_of(path: Path, length: int | None = None, bits: bool = False) -> str:
    """By the first bytes where a format has a signature, and else by the name."""
    start, named = _start(path), format_by_name(path)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature) and (b"MAT-file" in start or kind != "mat"):
            return kind
    if start[8:12] == b"WAVE" and start[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64"):
        return "wav"
    if start.startswith(b"PK\3\4") and zipfile.is_zipfile(path):
        return _of_archive(path)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is in Excel's old format; save it as .xlsx or CSV")
    if start[257:262] == b"ustar" and named != "sigmf":
        raise InputError(f"{path.name} is a tar archive; unpack it, and name one of its files")
    if start.startswith(b"%%MatrixMarket"):
        raise InputError(f"{path} is a Matrix Market file; save it as CSV, .npy or .mat")
    _, declared, filled_by = aff3ct_header(path)
    # Wider integers would have zeros in all their odd bytes.
    if bits and not named and set(start) == set(start[1::2]) == {0, 1} and not filled_by:
        return "uint8"
    if (filled_by and named in (None, "float32")) or (not named and declared == length):
        return "aff3ct"
    # Octave, and MATLAB with -ascii, save text under this name.
    return "text" if not named or (named == "mat" and b"\0" not in start) else named
