"""`certify`: bound a checkpoint's error rates at a stated confidence."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, Unpack

from onn_polar.channels.base import Channel, warn_if_noiseless
from onn_polar.channels.registry import ChannelLike
from onn_polar.decoders.base import Decoder
from onn_polar.errors import InputError
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import check_outputs, claiming
from onn_polar.files.paths import PathLike, check_suffix
from onn_polar.files.results.rows import provenance, write_json
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.inspection.findings import inspected
from onn_polar.inspection.recordings import novel_frames
from onn_polar.link.recording import Recording
from onn_polar.options.codes import NamedCode, chosen_channel
from onn_polar.options.decoders import move_decoders
from onn_polar.parallel.devices import own_device
from onn_polar.parallel.launch import launched
from onn_polar.stopping import INTERRUPTIONS
from onn_polar.theory import certificate
from onn_polar.theory.certificate import Certificate

_DEFAULT_FRAMES = 1_000_000


class _Subject(NamedTuple):
    decoder: Decoder
    sha256: str  # of its checkpoint
    channel: Channel | None  # None for a recording


def _novel_recording(decoder: Decoder, files: RecordingFiles) -> tuple[Recording, range]:
    recording = inspected(
        read_recording(decoder.code, files, decoder.code.modulation), decoder.trained_on
    )
    if not decoder.takes_scrambler:
        recording.check_coded()
    return recording, novel_frames(recording, range(len(recording)), decoder.trained_on)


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
    on_stop: Callable[[Certificate], None] = lambda _: None,
    code: CodeLike | None = None,
    **code_options: Unpack[CodeOptions],
) -> Certificate:
    """`theory.certify` for a checkpoint. The .json `output` also says which one it was.

    `data` names a recording as in `fit`, in place of `ebno_db` and `channel`. The output is
    rewritten after each level, and a signal gives the finished ones to `on_stop`.
    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the work.
    """
    files = RecordingFiles.of(data or {})
    if files.received is None and ebno_db is None:
        raise InputError("give `ebno_db`, or a recording with `data.received`")
    if files.received is not None and (ebno_db, channel, frames) != (None, None, None):
        raise InputError(
            "`ebno_db`, `channel` and `frames` are for simulated frames, and `data.received` "
            "is a recording; `data.frames` shortens it"
        )
    if output:
        check_suffix(output, (".json",))

    def load() -> _Subject:
        named = NamedCode.of(code, code_options)
        checkpoint = read_checkpoint(ckpt_path)
        check_outputs([output], [checkpoint.path, *files.paths, *named.files])
        decoder = checkpoint.decoder(list_size, features, model, named.chosen(checkpoint))
        simulated = chosen_channel(channel, [checkpoint]) if files.received is None else None
        if simulated:
            warn_if_noiseless(simulated)
        return _Subject(decoder, checkpoint.sha256, simulated)

    so_far: Certificate | None = None
    with launched(trainer) as ranks, claiming([output]):
        subject = ranks.on_first(load)
        decoder = subject.decoder
        recording = cache(partial(_novel_recording, decoder, files))
        move_decoders([decoder], own_device(trainer))

        def save(found: Certificate) -> None:
            nonlocal so_far
            if output and ranks.is_first:
                about = provenance(decoder.code, seed, command, subject.channel or recording()[0])
                write_json(output, {**about, "checkpoint_sha256": subject.sha256, **found})
            so_far = found

        if not subject.channel:
            save(found := certificate.certify_recorded(decoder, recording, confidence))
            return found
        count = _DEFAULT_FRAMES if frames is None else frames
        try:
            return certificate.certify(
                decoder, ebno_db, count, confidence, seed, subject.channel, save
            )
        except INTERRUPTIONS:
            if so_far:
                on_stop(so_far)
            raise
