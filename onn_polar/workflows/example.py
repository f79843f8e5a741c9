"""`example`: polar frames through an audio codec, recorded, learned and decoded."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onn_polar.coding.polar import PolarCode
from onn_polar.errors import check_integer
from onn_polar.evaluation.tally import Row
from onn_polar.files.outputs import claiming, remove, together
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.codecs import CODECS, through_codec
from onn_polar.files.samples.writers import row_writer
from onn_polar.modulation.bpsk import BPSK
from onn_polar.report.curves import save_figure
from onn_polar.report.example import example_figure
from onn_polar.seeds import Stream, random_source
from onn_polar.workflows.fit import fit
from onn_polar.workflows.score import score

log = logging.getLogger(__name__)

_N, _K = 128, 48
_AMPLITUDE = 6000
_MAX_FRAMES = 200_000


@dataclass(frozen=True)
class Example:
    rows: list[Row]
    written: list[Path]


def example(
    output: PathLike = "runs/example",
    *,
    codec: str = "gsm",
    frames: int = 8000,
    test_frames: int = 10_000,
    max_steps: int | None = None,
    seed: int = 0,
    command: str = "",
) -> Example:
    """Send one sample for each bit of a (128,48) code. Train on `frames`, and test on the rest."""
    frames = check_integer("`frames`", frames, 10, _MAX_FRAMES)
    total = frames + check_integer("`test_frames`", test_frames, 1, _MAX_FRAMES)
    folder = Path(output).expanduser()
    paths = [folder / name for name in ("y.npy", "messages.npy", "results.csv", "results.png")]
    with claiming(paths):
        return _run(paths, codec, frames, total, max_steps, seed, command)


def _run(
    paths: list[Path],
    codec: str,
    frames: int,
    total: int,
    max_steps: int | None,
    seed: int,
    command: str,
) -> Example:
    code = PolarCode.construct(_N, _K, "5g")
    messages = random_source(seed, Stream.TRANSMIT).integers(2, size=(total, _K), dtype=np.int8)
    sent = _AMPLITUDE * BPSK.symbols(code.encode(torch.from_numpy(messages))).short().numpy()
    y = through_codec(sent.ravel(), codec).reshape(total, _N).astype(np.float32)
    arrays: list[NDArray[Any]] = [y, messages]
    with together():
        for path, values in zip(paths, arrays, strict=False):
            with row_writer(path, path.stem, values.shape[1:], values.dtype) as write:
                write(values)
        # An earlier run's results go with its recording.
        for path in paths[2:]:
            remove(path)
    about = f"{code} polar frames through {CODECS[codec][0]}"
    wrong = f"{np.mean(y * sent <= 0):.0%} of the samples come out with the wrong sign"
    log.info("Recorded %s %s: %s.", f"{total:,}", about, wrong)

    recording = {"received": paths[0], "messages": paths[1]}
    checkpoint = fit(
        "configs/receiver.yaml",
        model={"n": _N, "k": _K, "construction": "5g"},
        data=recording | {"frames": frames},
        trainer={"default_root_dir": paths[0].parent}
        | ({} if max_steps is None else {"max_steps": max_steps}),
        seed_everything=seed,
    )
    assert checkpoint
    rest = recording | {"skip_frames": frames}
    rows = score(checkpoint, output=paths[2], command=command, data=rest).rows
    figure = example_figure(sent[-1] / _AMPLITUDE, y[-1] / _AMPLITUDE, rows, about)
    save_figure(figure, paths[3])
    return Example(rows, [*paths, checkpoint])
