"""The samples of a SigMF recording."""

import tarfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from onn_polar.files.samples.containers import reading_as

_UNPACK = "Unpack it with `tar xf`, and name a .sigmf-meta file"


def _parts(path: Path) -> list[Any]:
    """Recordings with no bytes between their samples, which together make up this one."""
    import sigmf

    if is_archive := path.suffix.lower() == ".sigmf":
        with tarfile.open(path, "r:") as archive:
            names = [name for name in archive.getnames() if name.endswith(".sigmf-meta")]
        if len(names) > 1:
            raise ValueError(f"it holds several recordings ({', '.join(names)}). {_UNPACK}")
    with warnings.catch_warnings(record=True, action="always") as caught:
        recording = sigmf.fromfile(str(path))
    if any("integer number of samples" in str(warning.message) for warning in caught or []):
        raise ValueError("it is truncated in the middle of a sample")
    if recording.get_global_field("core:num_channels", 1) != 1:
        raise ValueError("it has several channels; save one of them on its own")
    if not recording.data_file or not recording.sample_count:
        raise ValueError("its .sigmf-data file is missing or empty")
    captures = recording.get_captures()
    # Indices count from the start of a longer recording, of which this may be a part.
    length = recording.get_global_field("core:offset", 0) + recording.sample_count
    for kind, marks in (("captures", captures), ("annotations", recording.get_annotations())):
        if any(m["core:sample_start"] + m.get("core:sample_count", 0) > length for m in marks):
            raise ValueError(f"it is truncated: its {kind} go on past its samples")
    if not any(capture.get("core:header_bytes") for capture in captures[is_archive:]):
        return [recording]
    if is_archive:
        raise ValueError(f"its captures have headers of their own. {_UNPACK}")
    # The library's `read_samples` would take a later capture's header for samples.
    parts = []
    for start, end in map(recording.get_capture_byte_boundaries, range(len(captures))):
        if end > start:
            datatype = recording.get_global_field("core:datatype")
            parts.append(part := sigmf.SigMFFile(global_info={"core:datatype": datatype}))
            part.set_data_file(recording.data_file, None, True, start, end - start)
    return parts


def sigmf_samples(name: str, path: Path, piece: int) -> Iterator[NDArray[Any]]:
    """Of one channel, `piece` at a time. Integers are scaled to [-1, 1)."""
    with reading_as(name, "SigMF"):
        parts = _parts(path)
    for part in parts:
        for start in range(0, part.sample_count, piece):
            yield part.read_samples(start, min(piece, part.sample_count - start))
