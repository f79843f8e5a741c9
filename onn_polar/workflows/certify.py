"""`certify`: bound a checkpoint's error rates at a stated confidence."""

import hashlib
from typing import Any

from onn_polar.files.checkpoint import read_checkpoint
from onn_polar.files.paths import PathLike, check_outputs
from onn_polar.files.results import check_suffix, provenance, write_json
from onn_polar.network.decoding import BankDecoder
from onn_polar.theory import certificate


def certify(
    ckpt_path: PathLike,
    *,
    ebno_db: Any,
    frames: int = 1_000_000,
    confidence: float = 0.95,
    list_size: int = 1,
    seed: int = 0,
    output: PathLike | None = None,
    features: type | str | None = None,
    model: type | str | None = None,
    command: str = "",
) -> certificate.Certificate:
    """`theory.certify` for a checkpoint. The .json `output` also says which one it was."""
    if output:
        check_suffix(output, (".json",))
    check_outputs([output], [ckpt_path])
    checkpoint = read_checkpoint(ckpt_path)
    digest = hashlib.sha256(checkpoint.path.read_bytes()).hexdigest()
    decoder = BankDecoder(checkpoint.bank(features, model), list_size)
    found = certificate.certify(decoder, ebno_db, frames, confidence, seed)
    if output:
        about = provenance(decoder.code, seed, command)
        write_json(output, {**about, "checkpoint_sha256": digest, **found})
    return found
