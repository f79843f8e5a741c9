"""`certify`: bound a checkpoint's error rates at a stated confidence."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from onn_polar.channels.base import Channel
from onn_polar.channels.registry import ChannelLike
from onn_polar.cli.failures import INTERRUPTIONS
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.paths import PathLike, check_outputs, keep_earlier
from onn_polar.files.results.rows import check_suffix, provenance, write_json
from onn_polar.files.samples.recording import Recording, RecordingFiles
from onn_polar.inspection.levels import learned_scaling, warn_of_gain
from onn_polar.network.decoding import BankDecoder
from onn_polar.options.codes import CodeOptions, chosen_channel, chosen_code, code_files
from onn_polar.parallel.devices import move_banks, own_device
from onn_polar.parallel.launch import shared
from onn_polar.theory import certificate

_DEFAULT_FRAMES = 1_000_000


@shared
def certify(
    ckpt_path: PathLike,
    *,
    ebno_db: Any = None,
    frames: int | None = None,
    confidence: float = 0.95,
    list_size: int | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    features: type | str | None = None,
    model: type | str | None = None,
    channel: ChannelLike | None = None,
    data: dict[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    command: str = "",
    on_stop: Callable[[certificate.Certificate], None] = lambda _: None,
    **code_options: Unpack[CodeOptions],
) -> certificate.Certificate:
    """`theory.certify` for a checkpoint. The .json `output` also says which one it was.

    `data` names a recording as in `fit`, in place of `ebno_db` and `channel`. The output is
    rewritten after each level, and a signal gives the finished ones to `on_stop`.
    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the work.
    """
    if output:
        check_suffix(output, (".json",))
    files = RecordingFiles.of(data or {}, "data.")
    check_outputs([output], [ckpt_path, *files.paths, *code_files(code_options)])
    checkpoint = read_checkpoint(ckpt_path)
    digest = hashlib.sha256(checkpoint.path.read_bytes()).hexdigest()
    code = chosen_code(code_options, checkpoint)
    decoder = checkpoint.decoder(list_size, features, model, code)
    move_banks([decoder], own_device(trainer))
    source: Channel | Recording
    so_far: certificate.Certificate | None = None

    def save(found: certificate.Certificate) -> None:
        nonlocal so_far
        if output:
            if so_far is None:
                keep_earlier(output)
            about = provenance(code, seed, command, source)
            write_json(output, {**about, "checkpoint_sha256": digest, **found})
        so_far = found

    if files.received is None:
        source = chosen_channel(channel, [checkpoint])
        if ebno_db is None:
            raise InputError("give `ebno_db`, or a recording with `data.received`")
        count = _DEFAULT_FRAMES if frames is None else frames
        try:
            found = certificate.certify(decoder, ebno_db, count, confidence, seed, source, save)
        except INTERRUPTIONS:
            if so_far:
                on_stop(so_far)
            raise
    else:
        if (ebno_db, channel, frames) != (None, None, None):
            raise InputError(
                "`ebno_db`, `channel` and `frames` are for simulated frames, and `data.received` "
                "is a recording; `data.frames` shortens it"
            )
        source = Recording(code, files, "data.", checkpoint.signature)
        if isinstance(decoder, BankDecoder):
            source.check_coded()
        blocks = source.blocks(range(len(source)))
        found = certificate.certify_recorded(decoder, blocks, source.values, confidence)
        source.warn_if_seen(checkpoint.fingerprints)
        warn_of_gain(learned_scaling(decoder), source.first_frames())
        save(found)
    return found
