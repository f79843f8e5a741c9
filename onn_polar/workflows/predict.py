"""`predict`: read, decode, inspect and write, a block at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, starmap
from typing import Any, TypeAlias, Unpack

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.snr import check_db, noise_variance
from onn_polar.coding.base import Code
from onn_polar.coding.polar import bit_reversal
from onn_polar.coding.systematic import check_systematic, systematic_data, systematic_messages
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.errors import InputError, check_choice, check_integer, check_number
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import check_outputs
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.frames import FrameReader
from onn_polar.files.samples.values import INPUT_TYPES, read_messages, read_samples, values_in_file
from onn_polar.files.samples.writers import row_writer
from onn_polar.inspection.corrections import Corrections
from onn_polar.inspection.evidence import Declared, Evidence
from onn_polar.inspection.findings import findings, report
from onn_polar.inspection.recordings import novel_part
from onn_polar.link.fingerprints import Search
from onn_polar.link.frames import as_received
from onn_polar.link.margins import frames_in_turn
from onn_polar.options.captures import capture_files
from onn_polar.options.codes import NamedCode
from onn_polar.options.decoders import (
    checkpoint_exists,
    classical_decoder,
    is_checkpoint,
    move_decoders,
)
from onn_polar.parallel.devices import own_device
from onn_polar.parallel.launch import launched
from onn_polar.parallel.sharing import by_rows

log = logging.getLogger(__name__)

_Blocks: TypeAlias = Iterator[tuple[Tensor, Tensor | None]]  # frames, and the messages sent
_Decoded: TypeAlias = dict[str, Tensor]  # by the name of an output
_Part: TypeAlias = tuple[Tensor, Tensor, Tensor | None, _Decoded]  # as read, corrected, and sent

_BLOCK_SAMPLES = 2**19


@dataclass(frozen=True)
class Prediction:
    code: Code
    frames: int
    rates: Row | None  # against the reference, if there was one
    passed: int | None = None  # the frames whose CRC passed, if the decoder says


@dataclass(frozen=True)
class _Job:
    decoder: Decoder
    declared: Declared
    outputs: dict[str, PathLike]  # those that are wanted, of `bits`, `soft`, `llr` and `crc`

    def check(self, name: str | None) -> None:
        """Refuse what the decoder cannot do. `name` is the one that the user gave it."""
        decoder, declared, code = self.decoder, self.declared, self.decoder.code
        if "soft" in self.outputs and not decoder.gives_estimates:
            raise InputError("`soft_output` is for a bank; a receiver writes LLRs to `llr_output`")
        if "soft" in self.outputs and declared.systematic:
            raise InputError("`soft_output` is about the bits of u, so it excludes `systematic`")
        if "llr" in self.outputs and not decoder.gives_llr:
            raise InputError("`llr_output` is for a receiver's checkpoint")
        if "crc" in self.outputs and not code.crc:
            raise InputError(f"`crc_output` needs a code with a CRC, and the {code} has none")
        if "crc" in self.outputs and not decoder.reports_crc:
            raise InputError("a bank that learned a channel tests no CRC; use a receiver")
        if "crc" in self.outputs and decoder.always_passes_crc:
            log.warning("%s chooses among words whose CRC is right, so every frame passes", name)
        if decoder.values and (declared.is_llr or declared.noise_var):
            raise InputError(
                "a learned channel takes frames as they were recorded, and neither `input_type` "
                "nor `ebno_db`. To decode LLRs, name a `decoder` such as scl8."
            )
        if declared.input_type == "qpsk" and code.modulation.bits > 1:
            raise InputError(f"the code's symbols are {code.modulation}, so drop `input_type`")
        if declared.input_type == "qpsk" and decoder.values not in (None, 1):
            raise InputError(f"qpsk has one value for each bit; the decoder takes {decoder.values}")
        if not declared.noise_var and not declared.is_llr and decoder.needs_noise_var:
            other = f"{name}-minsum" if "sc" in str(name).lower() else "scl8-minsum"
            raise InputError(
                f"`decoder={name}` needs the noise level: give `ebno_db`, "
                f"or use {other}, which needs none"
            )
        check_systematic(code, declared.systematic)

    @property
    def is_complex(self) -> bool:
        """Whether the decoder takes complex numbers, where it has a say in that."""
        decoder, modulation = self.decoder, self.decoder.code.modulation
        is_recorded = decoder.values and not decoder.trained_on.ebno_db
        is_plain = (
            modulation.is_complex and decoder.values in (None, 2) and not self.declared.is_llr
        )
        return decoder.trained_on.is_complex if is_recorded else is_plain

    @property
    def values(self) -> int | None:
        """The real ones for each symbol, unless the frames are samples of BPSK, or LLRs."""
        modulation = self.decoder.code.modulation
        has_symbols = modulation.bits > 1 and not self.declared.is_llr
        return self.decoder.values or (modulation.axes if has_symbols else None)

    @property
    def numbers_per_symbol(self) -> int:
        """In the file, where a complex number is one."""
        return (self.values or 1) // (2 if self.is_complex else 1)

    def arranged(self, block: Tensor) -> Tensor:
        """A file's frames in the shape and bit order that the decoder takes."""
        code, values = self.decoder.code, self.values
        if values and block.is_complex() != self.is_complex:
            kinds = ("real", "complex") if block.is_complex() else ("complex", "real")
            raise InputError(
                f"the decoder {'was trained on' if self.decoder.values else 'takes'} {kinds[0]} "
                f"values, and these are {kinds[1]}"
            )
        if values:
            block = as_received(block.view(len(block), code.symbols, -1), code.symbols, values)
        if self.declared.bit_reversed == code.bit_reversed:
            return block
        return block[:, list(bit_reversal(code.n))]

    def without_margins(self, y: Tensor) -> Tensor:
        spare = self.decoder.margin * (self.values or 1)
        return y[:, spare : y.shape[1] - spare].contiguous()

    def decode(self, y: Tensor) -> _Decoded:
        bits, passed = self.declared.decode(self.decoder, y)
        found = {"bits": bits} if passed is None else {"bits": bits, "crc": passed}
        if "soft" in self.outputs:
            found["soft"] = self.decoder.estimates(y.real, bits).clamp(-1, 1)
        if "llr" in self.outputs:
            found["llr"] = self.decoder.soft_bits(y)
        return found


def _frames(job: _Job, reader: FrameReader, size: int, may_be_qpsk: bool) -> Iterator[Tensor]:
    kind, n = job.declared.input_type, job.decoder.code.n
    if may_be_qpsk and n % 2 == 0 and replace(reader, length=n // 2).is_complex():
        log.info("complex values are taken as QPSK symbols, with two bits in each")
        kind = "qpsk"
    reader = replace(reader, length=values_in_file(reader.length, kind))
    blocks = read_samples(reader, size, kind, job.declared.scale or 1.0, not job.decoder.values)
    frames = (job.arranged(torch.as_tensor(block)) for block in blocks)
    if not (margin := job.decoder.margin):
        return frames
    runs = (block.view(-1, job.values or 1) for block in frames)
    return (block.flatten(1) for block in frames_in_turn(runs, job.decoder.code.symbols, margin))


def _with_reference(samples: Iterator[Tensor], reference: FrameReader, size: int) -> _Blocks:
    messages, frames = read_messages(reference, size), 0
    held = np.empty((0, reference.length), np.int8)
    for y in samples:
        while len(held) < len(y) and (more := next(messages, None)) is not None:
            held = np.concatenate([held, more])
        bits, held = np.split(held, [len(y)])
        if len(bits) < len(y):
            frames, sent = frames + len(y) + sum(map(len, samples)), frames + len(bits)
            break
        frames += len(y)
        yield y, torch.as_tensor(bits)
    else:
        sent = frames + len(held) + sum(map(len, messages))
    # The zeros that fill up the last of some packed bytes may look like more frames.
    if not frames <= sent <= frames + reference.spare:
        raise InputError(f"the input has {frames:,} frames, but the reference has {sent:,}")


def _run(
    job: _Job, blocks: _Blocks, decode: Callable[[Tensor], list[_Decoded]], is_pipe: bool
) -> Prediction:
    decoder, declared, code = job.decoder, job.declared, job.decoder.code
    corrections, tally = Corrections(decoder, declared), Tally(code, declared.systematic, first=0)
    training_frames, said = Search(decoder.trained_on.fingerprints), set[str | None]()
    shapes = {"bits": (code.k,), "soft": (code.k,), "llr": (code.n,), "crc": ()}
    types = {"bits": "int8", "soft": "float32", "llr": "float32", "crc": "int8"}
    frames, passes = 0, None

    def decoded(block: Tensor, sent: Tensor | None, may_turn: bool = True) -> Iterator[_Part]:
        """A block in which the sign changes is decoded again, as two."""
        parts = decode(y := corrections(block))
        found = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        verdicts = Verdicts(found["bits"], found.get("crc"))
        if not may_turn or (cut := corrections.sign_change(block, verdicts, sent)) is None:
            yield block, y, sent, found
            return
        before, after = (None, None) if sent is None else (sent[:cut], sent[cut:])
        if cut:
            yield block[:cut], y[:cut], before, {name: found[name][:cut] for name in found}
        corrections.change_sign(frames, sent is not None)
        yield from decoded(block[cut:], after, may_turn=cut > 0)

    def inspect(y: Tensor, **known: Any) -> None:
        found = findings(Evidence(code, y, frames, declared, said=said, decoder=decoder, **known))
        said.update(finding.topic for finding in found)
        report(found)

    with ExitStack() as files:
        writers = {
            name: files.enter_context(row_writer(path, name, shapes[name], types[name], is_pipe))
            for name, path in job.outputs.items()
        }
        for *both, sent, found in chain.from_iterable(starmap(decoded, blocks)):
            block, y = map(job.without_margins, both)
            bits, passed = found["bits"], found.get("crc")
            inspect(y, as_read=block, sent=sent, decoded=bits)
            if declared.systematic:
                found["bits"] = systematic_data(code, bits)
                sent = sent if sent is None else systematic_messages(code, sent)
            for name, write in writers.items():
                write(found[name].numpy().astype(types[name], copy=False))
            if sent is not None:
                tally.add("", sent, bits, passed)
            if sent is not None and decoder.trained_on.fingerprints:
                samples = corrections.sign * block.view(len(block), code.symbols, -1)
                training_frames.add(samples, code.words(sent)[:, :: code.modulation.bits])
            if passed is not None:
                passes = (passes or 0) + int(passed.sum())
            frames += len(y)
        if training_frames.found:
            tally = tally.part(novel_part(training_frames, code.symbols, "the input"))
    corrections.summarise()
    inspect(y[:0], passed=passes)
    return Prediction(code, frames, tally.rates("") if tally.names else None, passes)


def _input_files(source: PathLike, reference: PathLike | None) -> list[PathLike]:
    if source == reference == "-":
        raise InputError("standard input can be read only once")
    return [file for path in (source, reference) if path for file in capture_files(path)]


def predict(
    input: PathLike,
    output: PathLike = "-",
    *,
    ckpt_path: PathLike | None = None,
    list_size: int | None = None,
    features: type | str | None = None,
    model: type | str | None = None,
    decoder: str | None = None,
    soft_output: PathLike | None = None,
    llr_output: PathLike | None = None,
    crc_output: PathLike | None = None,
    reference: PathLike | None = None,
    input_type: str | None = None,
    ebno_db: float | None = None,
    scale: float | None = None,
    offset: int = 0,
    format: str | None = None,
    key: str | None = None,
    layout: str | None = None,
    columns: int | str | None = None,
    reference_format: str | None = None,
    reference_key: str | None = None,
    reference_layout: str | None = None,
    reference_columns: int | str | None = None,
    systematic: bool = False,
    trainer: Mapping[str, Any] | None = None,
    code: CodeLike | None = None,
    **code_options: Unpack[CodeOptions],
) -> Prediction:
    """Decode a file of frames into a file of bits, with a checkpoint or a baseline's name.

    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the work.
    `input_type` is `symbols` by default, or `qpsk` for complex frames of a 5G code.
    Without `scale`, the sign is changed if the CRC or the reference shows that it is wrong.
    """
    if not ckpt_path and not decoder:
        raise InputError("give `ckpt_path`, or `decoder` with a code (`n`, `k`)")
    if decoder and is_checkpoint(decoder) and checkpoint_exists(decoder):
        raise InputError(f"{decoder} is a checkpoint: give it as `ckpt_path`, not as `decoder`")
    if decoder and (soft_output or list_size not in (None, 1)):
        raise InputError("`soft_output` and `list_size` are for a trained bank, not `decoder`")
    where = reference_format, reference_key, reference_layout
    if not reference and (any(where) or reference_columns is not None):
        raise InputError("the reference's format, key, layout and columns need a `reference`")
    if scale is not None and not check_number("scale", scale):
        raise InputError("`scale` must not be 0")
    offset = check_integer("offset", offset, 0)
    kind = check_choice("input_type", input_type or "symbols", INPUT_TYPES)
    outputs = {"bits": output, "soft": soft_output, "llr": llr_output, "crc": crc_output}

    def load() -> _Job:
        named = NamedCode.of(code, code_options)
        checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
        own, bit_reversed = named.chosen_in_any_order(checkpoint)
        if checkpoint and not decoder:
            chosen: Decoder = checkpoint.decoder(list_size, features, model, own, normalize=True)
        else:
            chosen = classical_decoder(str(decoder), own)
        level = (
            None
            if ebno_db is None
            else noise_variance(check_db("ebno_db", ebno_db), own.rate_per_axis)
        )
        declared = Declared(kind, level, scale, bit_reversed, systematic)
        job = _Job(chosen, declared, {name: to for name, to in outputs.items() if to})
        job.check(decoder)
        inputs = [
            *_input_files(input, reference),
            checkpoint.path if checkpoint else None,
            *named.files,
        ]
        check_outputs(outputs.values(), inputs)
        return job

    def read_and_decode(decode: Callable[[Tensor], list[_Decoded]]) -> Prediction:
        own, each = job.decoder.code, job.numbers_per_symbol
        length = (own.symbols if job.values else own.n) * each
        size = _BLOCK_SAMPLES // length
        reader = FrameReader(
            str(input),
            length,
            format,
            key,
            layout,
            offset,
            values=each,
            columns=columns,
            pairs=job.is_complex and own.modulation.is_complex,
        )
        may_be_qpsk = (
            not input_type
            and own.is_sent_as_qpsk
            and job.values in (None, 1)
            and own.modulation.bits == 1
        )
        samples = _frames(job, reader, size, may_be_qpsk)
        if not reference:
            return _run(job, ((y, None) for y in samples), decode, reader.is_pipe)
        sent = FrameReader(
            str(reference), own.k, *where, bits=True, prefix="reference_", columns=reference_columns
        )
        return _run(job, _with_reference(samples, sent, size), decode, reader.is_pipe)

    with launched(trainer) as ranks:
        job = ranks.on_first(load)
        move_decoders([job.decoder], own_device(trainer))
        return by_rows(job.decode, read_and_decode)
