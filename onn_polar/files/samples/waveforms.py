"""Writing a waveform for a sound card, a radio or a generator."""

import io
import json
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError, check_choice, check_integer
from onn_polar.files.outputs import replacing, together
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.formats import RAW, format_by_name
from onn_polar.files.samples.raw import is_complex, raw_bytes
from onn_polar.files.samples.writers import SUFFIXES, row_writer

# The RMS in a format of integers, as a share of full scale. It leaves 15 dB for peaks.
LEVEL = 6000 / 2**15
_MAX_WAV_BYTES = 2**32 - 2**10

Runs = Iterable[NDArray[Any]]


def _write_wav(stream: IO[bytes], runs: Runs, rate: int, channels: int) -> None:
    import soundfile

    with soundfile.SoundFile(stream, "w", rate, channels, "PCM_16", format="WAV") as sound:
        for run in runs:
            if 2 * channels * (sound.frames + len(run)) > _MAX_WAV_BYTES:
                raise InputError("a .wav is limited to 4 GB; write raw values")
            sound.write(
                (LEVEL * 2**15 * run.view(np.float32))
                .round()
                .astype(np.int16)
                .reshape(-1, channels)
            )


def _sigmf_metadata(has_two_parts: bool, rate: float | None) -> bytes:
    about = {"core:datatype": "cf32_le" if has_two_parts else "rf32_le", "core:version": "1.2.0"}
    stated = {"core:sample_rate": rate} if rate else {}
    parts = {"global": about | stated, "captures": [{"core:sample_start": 0}], "annotations": []}
    return json.dumps(parts, indent=1).encode()


def _write_sigmf(path: Path, runs: Runs, metadata: bytes) -> None:
    data, meta = (path.with_suffix(f".sigmf-{part}") for part in ("data", "meta"))
    if path.suffix.lower() != ".sigmf":
        with together(), replacing(data) as samples, replacing(meta) as about:
            samples.writelines(run.tobytes() for run in runs)
            about.write(metadata)
        return
    with tempfile.TemporaryFile() as spool, replacing(path) as stream:
        spool.writelines(run.tobytes() for run in runs)
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for name, source in ((data.name, spool), (meta.name, io.BytesIO(metadata))):
                member = tarfile.TarInfo(f"{path.stem}/{name}")
                member.size = source.seek(0, io.SEEK_END)
                source.seek(0)
                archive.addfile(member, source)


def write_waveform(
    path: PathLike, runs: Runs, has_two_parts: bool, rate: float | None, format: str | None = None
) -> None:
    """Float32 or complex64 values of unit power, to a file or to `-`."""
    own = "complex64" if has_two_parts else "float32"
    kind = own if path == "-" else format_by_name(Path(path))
    kind = check_choice("`format`", format, ["wav", *RAW]) if format else kind
    if not format and Path(path).suffix.lower() in SUFFIXES:
        with row_writer(path, "x", (), own) as append:
            for run in runs:
                append(run)
    elif kind == "sigmf":
        _write_sigmf(Path(path), runs, _sigmf_metadata(has_two_parts, rate))
    elif kind in RAW or (kind == "wav" and Path(path).suffix.lower() not in (".flac", ".w64")):
        if kind == "wav" and rate is None:
            raise InputError("a .wav needs its `sample_rate`")
        if kind != "wav" and has_two_parts and not is_complex(kind):
            raise InputError(f"these symbols are complex, and {kind} is real; write .cf32 or .cs16")
        with tempfile.TemporaryFile() if path == "-" else replacing(path) as stream:
            if kind == "wav":
                rate = check_integer("the `sample_rate` of a .wav", rate, 1, 2**31 - 1)
                _write_wav(stream, runs, rate, 1 + has_two_parts)
            else:
                stream.writelines(raw_bytes(run, kind, LEVEL) for run in runs)
            if path == "-":
                stream.seek(0)
                shutil.copyfileobj(stream, sys.stdout.buffer)
                sys.stdout.buffer.flush()
    else:
        raise InputError(
            f"{path} must end in .wav, {', '.join(SUFFIXES)}, .sigmf-meta, or a raw type such as "
            ".f32, .cf32 or .cs16. For another name, give `format`."
        )
