"""`receive`: get the file that `send` wrote out of a capture."""

import logging
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from onn_polar.errors import DamagedFile
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import claiming, replacing
from onn_polar.files.paths import PathLike
from onn_polar.options.captures import CaptureOptions, capture_files, read_receiver, template_for
from onn_polar.options.codes import NamedCode
from onn_polar.stopping import INTERRUPTIONS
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
        swapped = " that I and Q are not swapped," if layout.code.modulation.is_complex else ""
        return (
            f"no signal was found in {name}: it has no preamble of {layout.code.modulation} at "
            f"{ratio:.5g} samples a symbol. If it is more than noise, check its rate "
            f"(`sample_rate` or `samples_per_symbol`),{swapped} and that the checkpoint is for "
            "this link."
        )
    return (
        f"{name} holds a signal, but no frame decodes. "
        "Check that the checkpoint was trained on this link, and that the file was sent with the "
        f"{layout.code} code."
    )


def _write(assembly: Assembly, path: PathLike) -> None:
    with replacing(path) as stream:
        stream.writelines(assembly.pieces(0, assembly.length))


def _keep_damaged(assembly: Assembly, progress: Progress, output: PathLike) -> DamagedFile:
    """Write what came, and say what did not."""
    lost, length = assembly.lost, assembly.length
    ranges = [f"{gap.start}-{gap.stop - 1}" for gap in lost]
    if assembly.is_complete:
        text = "all bytes came, but not with the digest that was sent, so any of them may be wrong"
        lost = [range(length)]
    elif not assembly.header:
        text = f"the file's length is lost, and these bytes: {', '.join([*ranges, f'{length} on'])}"
    else:
        text = f"{sum(map(len, lost)):,} of {length:,} bytes are lost: {', '.join(ranges)}"
        if progress.is_open and lost[-1].stop == length:
            text += ". The capture ends before the transmission does"
    if output == "-":
        return DamagedFile(f"{text}. Only the first {assembly.handed_on:,} were written.", lost)
    _write(assembly, path := partial_name(output))
    return DamagedFile(f"{text}. What came is in {path}, with zeros for lost bytes.", lost)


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
    if list_size is None:
        longer = (size for size in _LONGER_LISTS if size > decoders[0].list_size)
        decoders += [checkpoint.decoder(size, code=own) for size in longer]
    capture = CaptureOptions(input, format, key, columns, sample_rate, samples_per_symbol)
    outputs = [output] if output == "-" else [output, partial_name(output)]
    inputs = [*capture_files(input), checkpoint.path, *named.files]
    with claiming(outputs, inputs), tempfile.TemporaryFile() as store:
        samples, assembly = Arriving(capture.runs(template.is_complex)), Assembly(layout, store)
        reception = Reception(samples, template, layout, decoders, ratio := capture.ratio(template))
        progress, stated = reception.progress, None if ratio == template.ratio else ratio
        try:
            for segment in reception.segments(assembly.last_segment):
                if progress.segments == 1 and progress.fix:
                    found = described(progress.fix, template, stated, capture.sample_rate)
                    log.info("Found %s.", found)
                assembly.add(segment)
                if output == "-":
                    sys.stdout.buffer.writelines(assembly.next_in_order())
                    sys.stdout.buffer.flush()
                if assembly.is_complete:
                    break
        except INTERRUPTIONS:  # which is how listening ends if a gap is never filled
            if progress.frames:
                log.warning("%s", _keep_damaged(assembly, progress, output))
            raise
        if not progress.frames:
            name = "standard input" if input == "-" else input
            raise DamagedFile(_nothing_received(name, progress, layout, ratio))
        if not (assembly.is_complete and assembly.has_its_digest()):
            raise _keep_damaged(assembly, progress, output)
        if output != "-":
            _write(assembly, output)
    return Received(assembly.length, progress.frames)
