"""Lightning's checkpoint input and output, made atomic and safe."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import CheckpointIO

from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.outputs import replacing


class AtomicCheckpointIO(CheckpointIO):
    """A failed or killed save leaves the previous file whole, and a failure is never swallowed."""

    def __init__(self) -> None:
        super().__init__()
        self._saved: set[str] = set()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # Torch reports a full disk as an internal assertion, so it writes to memory.
        contents = io.BytesIO()
        torch.save(checkpoint, contents)
        with replacing(path, own=str(path) in self._saved) as stream:
            stream.write(contents.getbuffer())
        self._saved.add(str(path))

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return read_checkpoint(path).contents

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
