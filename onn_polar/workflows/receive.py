"""`receive`: get the file that `send` wrote out of a capture."""

import logging
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from onn_polar.decoders.tree import MAX_LIST
from onn_polar.errors import DamagedFile
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import claiming, replacing
from onn_polar.files.paths import PathLike
from onn_polar.options.captures import CaptureOptions, capture_files, read_receiver, template_for
from onn_polar.options.codes import NamedCode
from onn_polar.sync.recorded import described
from onn_polar.sync.samples import Arriving
from onn_polar.transfer.assembly import Assembly
from onn_polar.transfer.layout import Layout
from onn_polar.transfer.reception import Progress, Reception

log = logging.getLogger(__name__)

_LONGER_LISTS = (32, 128)


@dataclass(frozen=True)
class Received:
    bytes: int
    frames: int


def partial_name(output: PathLike) -> Path:
    """Where a file goes that is not whole. It keeps its suffix, so a viewer may try it."""
    return Path(output).with_stem(f"{Path(output).stem}.partial")


def _nothing_received(name: PathLike, progress: Progress, layout: Layout, ratio: float) -> str:
    if not progress.preambles:
        return (
            f"no signal was found in {name}: it has no preamble of {layout.code.modulation} at "
            f"{ratio:.5g} samples a symbol. If it is more than noise, check its rate, and that "
            "the checkpoint is for this link."
        )
    return (
        f"{name} holds a signal, with {progress.preambles:,} preambles, but no frame decodes. "
        "Check that the checkpoint was trained on this link, and that the file was sent with the "
        f"{layout.code} code."
    )


def _damage(assembly: Assembly, progress: Progress) -> tuple[str, list[range]]:
    if assembly.is_complete:
        text = "all bytes came, but not with the digest that was sent, so any of them may be wrong"
        return text, [range(assembly.length)]
    lost = assembly.lost
    ranges = ", ".join(f"{gap.start}-{gap.stop - 1}" for gap in lost)
    text = f"{sum(map(len, lost)):,} of {assembly.length:,} bytes are lost: {ranges}"
    if not assembly.header:
        text = (
            f"the file's length is lost, with the bytes {ranges} and any from {assembly.length} on"
        )
    if progress.is_open and lost and lost[-1].stop == assembly.length:
        text += ". The capture ends before the transmission does"
    return text, lost


def receive(
    input: PathLike,
    output: PathLike,
    *,
    ckpt_path: PathLike,
    list_size: int | None = None,
    format: str | None = None,
    key: str | None = None,
    columns: int | str | None = None,
    sample_rate: float | None = None,
    samples_per_symbol: float | None = None,
    code: CodeLike | None = None,
    **code_options: Unpack[CodeOptions],
) -> Received:
    """Write the whole file, or else raise `DamagedFile` and write what came under another name.

    It stops reading once it has the file. `-` gets the bytes as they come, up to the first gap.
    Without a `list_size`, the few frames that fail with the code's own list get longer ones.
    """
    checkpoint, named = read_receiver(ckpt_path), NamedCode.of(code, code_options)
    own, template = named.chosen(checkpoint), template_for(checkpoint)
    layout, decoders = Layout(own), [checkpoint.decoder(list_size, code=own)]
    longer = (
        s for s in _LONGER_LISTS if list_size is None and decoders[0].list_size < s <= MAX_LIST
    )
    decoders += [checkpoint.decoder(size, code=own) for size in longer]
    capture = CaptureOptions(input, format, key, columns, sample_rate, samples_per_symbol)
    outputs = [output] if output == "-" else [output, partial_name(output)]
    inputs = [*capture_files(input), ckpt_path, *named.files]
    with claiming(outputs, inputs), tempfile.TemporaryFile() as store:
        samples, assembly, written = (
            Arriving(capture.runs(template.is_complex)),
            Assembly(layout, store),
            0,
        )
        reception = Reception(samples, template, layout, decoders, ratio := capture.ratio(template))
        progress = reception.progress
        for segment in reception.segments(
            lambda: assembly.header and layout.segments(assembly.length) - 1
        ):
            if progress.segments == 1 and progress.fix:
                found = described(progress.fix, template, ratio, capture.sample_rate)
                log.info("Found %s, against those of training.", found)
            assembly.add(segment)
            if output == "-" and assembly.header:
                end = assembly.lost[0].start if assembly.lost else assembly.length
                sys.stdout.buffer.writelines(assembly.pieces(written, end))
                sys.stdout.buffer.flush()
                written = end
            if assembly.is_complete:
                break
        if not progress.frames:
            name = "standard input" if input == "-" else input
            raise DamagedFile(_nothing_received(name, progress, layout, ratio))
        is_whole = assembly.is_complete and assembly.has_its_digest()
        if output != "-":
            with replacing(outputs[not is_whole]) as stream:
                stream.writelines(assembly.pieces(0, assembly.length))
    if is_whole:
        return Received(assembly.length, progress.frames)
    text, lost = _damage(assembly, progress)
    if output == "-":
        raise DamagedFile(f"{text}. Only the first {written:,} were written.", lost)
    raise DamagedFile(f"{text}. What came is in {outputs[1]}, with zeros for lost bytes.", lost)
