"""The samples of a SigMF recording."""

import shutil
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

from numpy.typing import NDArray

from onn_polar.files.samples import shapes
from onn_polar.files.samples.containers import reading_as
from onn_polar.files.samples.formats import check_unpacked
from onn_polar.files.samples.shapes import Framing


def _unpack(path: Path, folder: Path, files: ExitStack) -> Path:
    """The metadata of an archive's recording. The library would hold a zipped one in memory."""
    members: list[tuple[str, int, Any]]
    if zipfile.is_zipfile(path) and not tarfile.is_tarfile(path):
        zipped = files.enter_context(zipfile.ZipFile(path))
        members = [
            (m.filename, m.file_size, zipped.open) for m in zipped.infolist() if not m.is_dir()
        ]
    else:
        tar = files.enter_context(tarfile.open(path, "r:"))  # noqa: SIM115
        members = [(m.name, m.size, tar.extractfile) for m in tar if m.isfile()]
    check_unpacked(str(path), sum(size for _, size, _ in members), path)
    members = [member for member in members if not PurePosixPath(member[0]).name.startswith("._")]
    metas = [name for name, *_ in members if name.endswith(".sigmf-meta")]
    if len(metas) != 1:
        found = f"several recordings ({', '.join(metas)})" if metas else "no recording"
        raise ValueError(f"it holds {found}. Unpack it, and name a .sigmf-meta file")
    for name, _, read in members:
        with read(name) as source, (folder / Path(name).name).open("wb") as target:
            shutil.copyfileobj(source, target)
    return folder / Path(metas[0]).name


def _check_continuous(captures: list[Any], starts: list[int], length: int) -> None:
    for start, pair in zip(starts[1:], pairwise(captures), strict=True):
        if all("core:global_index" in capture for capture in pair):
            before, after = (each["core:global_index"] - each["core:sample_start"] for each in pair)
            if after != before and start % length:
                raise ValueError(f"{after - before:,} samples are lost before sample {start:,}")


def _parts(path: Path, framing: Framing) -> list[Any]:
    """Recordings with no bytes between their samples, which together make up this one."""
    import sigmf

    with warnings.catch_warnings(record=True, action="always") as caught:
        recording = sigmf.fromfile(str(path))
    if any("integer number of samples" in str(warning.message) for warning in caught or []):
        raise ValueError("it is truncated in the middle of a sample")
    if not recording.data_file or not recording.sample_count:
        raise ValueError("its .sigmf-data file is missing or empty")
    captures, count = recording.get_captures() or [{"core:sample_start": 0}], recording.sample_count
    # Indices count from the start of a longer recording, of which this may be a part.
    offset = recording.get_global_field("core:offset", 0)
    for kind, marks in (("captures", captures), ("annotations", recording.get_annotations())):
        if any(
            m["core:sample_start"] + m.get("core:sample_count", 0) > offset + count for m in marks
        ):
            raise ValueError(f"it is truncated: its {kind} go on past its samples")
    offset = offset if captures[0]["core:sample_start"] >= offset else 0  # some count from the file
    starts = [0, *(capture["core:sample_start"] - offset for capture in captures[1:])]
    _check_continuous(captures, starts, framing.length)
    framing.sample_rate = recording.get_global_field("core:sample_rate")
    # The library would take a later capture's header for samples, and overlook the offset.
    fields = {
        key: recording.get_global_field(key) for key in ("core:datatype", "core:num_channels")
    }
    size, place, parts = recording.get_sample_size() * recording.num_channels, 0, []
    for capture, (start, end) in zip(captures, pairwise([*starts, count]), strict=True):
        place += capture.get("core:header_bytes", 0)
        if end > start:
            parts.append(part := sigmf.SigMFFile(global_info=fields))
            part.set_data_file(recording.data_file, None, True, place, (end - start) * size)
        place += (end - start) * size
    return parts


def sigmf_channels(framing: Framing, path: Path) -> Iterator[NDArray[Any]]:
    """Blocks [samples, channels]. Integers are scaled to [-1, 1)."""
    piece = shapes.PIECE
    with ExitStack() as files, reading_as(framing.name, "SigMF"):
        if path.suffix.lower() not in (".sigmf-meta", ".sigmf-data"):
            path = _unpack(path, Path(files.enter_context(tempfile.TemporaryDirectory())), files)
        for part in _parts(path, framing):
            for start in range(0, part.sample_count, piece):
                size = min(piece, part.sample_count - start)
                yield part.read_samples(start, size).reshape(size, -1)
