"""`predict`: read, decode, check and write, a block at a time."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import torch
from torch import Tensor

from onn_polar.arrays import as_received
from onn_polar.channels.awgn import samples_of_llr
from onn_polar.channels.snr import check_db, noise_variance
from onn_polar.coding.base import Code
from onn_polar.coding.nr import NRCode
from onn_polar.coding.polar import bit_reversal
from onn_polar.coding.systematic import check_systematic, systematic_data, systematic_messages
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.gain import Gain, gain_of_llr, measure_gain
from onn_polar.decoders.ml import MLDecoder
from onn_polar.errors import InputError, check_choice, check_integer, check_number
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.paths import PathLike, check_outputs, existing_file
from onn_polar.files.samples.frames import FrameReader
from onn_polar.files.samples.values import (
    INPUT_TYPES,
    LLR_TYPES,
    read_messages,
    read_samples,
    values_in_file,
)
from onn_polar.files.samples.writers import row_writer
from onn_polar.inspection.levels import (
    gain_warnings,
    learned_scaling,
    mix_up,
    warn_of_failed_crcs,
    warn_of_gain,
    warn_of_signal,
)
from onn_polar.inspection.other_codes import masked_crc, other_code
from onn_polar.network.decoding import BankDecoder
from onn_polar.options.codes import CodeOptions, baseline, chosen_code, code_files
from onn_polar.parallel.devices import Ranks, move_banks
from onn_polar.receiver.search import Receiver

log = logging.getLogger(__name__)

_Blocks: TypeAlias = Iterator[tuple[Tensor, Tensor | None]]  # frames, and the messages sent

_BLOCK_SAMPLES = 2**19
_DIAGNOSED_FRAMES = 2000
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Prediction:
    code: Code
    frames: int
    rates: Row | None  # against the reference, if there was one
    passed: int | None = None  # the frames whose CRC passed, if the decoder says


@dataclass(frozen=True)
class _Decoding:
    """A decoder, and what the user declared about the frames."""

    decoder: Decoder
    input_type: str
    scale: float | None
    noise_var: float | None
    bit_reversed: bool
    systematic: bool
    trained_db: list[float] | None
    is_complex: bool  # whether a learned channel's frames were

    @property
    def is_llr(self) -> bool:
        return self.input_type in LLR_TYPES

    @property
    def values(self) -> int | None:
        """A file's numbers for each bit, if the frames go through a learned channel."""
        values = self.decoder.values
        return values and values // (1 + self.is_complex)

    def in_order(self, block: Tensor) -> Tensor:
        code = self.decoder.code
        if self.values and block.is_complex() != self.is_complex:
            kinds = ("real", "complex")[:: -1 if self.is_complex else 1]
            raise InputError(
                "the decoder was trained on {} values, and these are {}".format(*kinds)
            )
        if self.values:
            block = as_received(block.view(len(block), code.n, -1), code.n, self.decoder.values)
        if self.bit_reversed == code.bit_reversed:
            return block
        return block[:, list(bit_reversal(code.n))]

    def judge(self, block: Tensor) -> Tensor:
        """The bits and, if the decoder tests a CRC, one more column that says whether it passed."""
        decode = self.decoder.verdicts_of_llr if self.is_llr else self.decoder.verdicts
        bits, passed = decode(block.real, self.noise_var)
        return bits if passed is None else torch.cat([bits, passed[:, None].to(bits)], dim=1)

    def decode(self, block: Tensor) -> Tensor:
        return self.judge(block)[:, : self.decoder.code.k]

    def samples(self, block: Tensor) -> Tensor:
        if not self.is_llr:
            return block
        level = torch.tensor([self.noise_var], dtype=torch.float64) if self.noise_var else None
        return samples_of_llr(block, level)

    def _soft_bits(self, block: Tensor) -> Tensor:
        """Of the first frames: a value for each bit sent, whose sign gives it."""
        y = block[:_DIAGNOSED_FRAMES]
        return self.decoder.llr(y) if isinstance(self.decoder, Receiver) else self.samples(y).real

    def _measure(self, block: Tensor) -> Gain | None:
        if self.is_llr and self.noise_var:
            return gain_of_llr(self.decoder.code, block, self.noise_var)
        return measure_gain(self.decoder.code, self.samples(block).real)

    def checked(self, blocks: _Blocks) -> _Blocks:
        """Warn of what the frames show. For a bank, follow their gain unless `scale` is given."""
        decoder, divisor, start, known = self.decoder, 1.0, 0, None
        is_bank = isinstance(decoder, BankDecoder) and decoder.takes_unit_gain
        is_baseline = not self.values and not isinstance(decoder, BankDecoder)
        follows, is_scaled = is_bank and self.scale is None, self.scale is not None
        for block, sent in blocks:
            if self.values and not start:
                warn_of_gain(learned_scaling(decoder), block)
                has_llr = decoder.code.crc and isinstance(decoder, Receiver)
                if has_llr and (cause := masked_crc(decoder.code, self._soft_bits(block))):
                    log.warning(cause)
            is_judged = is_bank or (is_baseline and not start)
            if is_judged and (gain := self._measure(block / divisor)):
                as_given, where = (
                    gain.times(divisor),
                    f"from about frame {start + 1:,}, " * (start > 0),
                )
                if known != gain.troubles and (self.noise_var or not self.is_llr):
                    for warning in gain_warnings(as_given, self.is_llr, is_scaled, follows):
                        log.warning(where + warning)
                if not start:
                    warn_of_signal(decoder.code, self.samples(block), gain, self.trained_db)
                divisor = as_given.value if follows and gain.is_off else divisor
                known = gain.is_off and not follows, *gain.troubles[1:]
            start += len(block)
            yield block / divisor, sent

    def warn_of_mix_up(self, block: Tensor, sent: Tensor, bler: float) -> None:
        code, other = self.decoder.code, {"llr": "logits", "logits": "llr"}.get(self.input_type)
        remedy = "change the sign of the scale" if self.scale else "use `scale=-1`"
        remedy = f"they are not {self.input_type} but {other}" if other else remedy
        y, sent = block[:_DIAGNOSED_FRAMES], sent[:_DIAGNOSED_FRAMES]
        cause = mix_up(code, self.decode, y, sent, self.systematic, self.bit_reversed, remedy)
        has_soft_bits = not self.values or isinstance(self.decoder, Receiver)
        if not cause and bler >= _NEARLY_ALL and has_soft_bits and not self.systematic:
            cause = other_code(code, self._soft_bits(y), sent, remedy)
        if cause:
            log.warning(cause)


def _side_by_side(samples: Iterator[Tensor], messages: Iterator[Any] | None) -> _Blocks:
    if messages is None:
        yield from ((y, None) for y in samples)
        return
    frames = sent = 0
    for y, bits in zip_longest(samples, messages, fillvalue=()):
        frames, sent = frames + len(y), sent + len(bits)
        if frames != sent:
            frames, sent = frames + sum(map(len, samples)), sent + sum(map(len, messages))
            raise InputError(f"the input has {frames:,} frames, but the reference has {sent:,}")
        yield torch.as_tensor(y), torch.as_tensor(bits)


def _run(
    job: _Decoding,
    blocks: _Blocks,
    outputs: Mapping[str, PathLike | None],
    ranks: Ranks,
) -> Prediction:
    decoder, code = job.decoder, job.decoder.code
    tally, frames, passes = Tally(code, job.systematic), 0, None
    shapes = {"bits": (code.k,), "soft": (code.k,), "llr": (code.n,), "crc": ()}
    types = {"bits": "int8", "soft": "float32", "llr": "float32", "crc": "int8"}
    with ExitStack() as files:
        writers = {
            name: files.enter_context(row_writer(path, name, shapes[name], types[name]))
            for name, path in outputs.items()
            if path and ranks.rank == 0
        }
        for block, sent in blocks:
            judged = ranks.map(job.judge, block)
            decoded, passed = judged[:, : code.k], None
            results = {"bits": systematic_data(code, decoded) if job.systematic else decoded}
            if judged.shape[1] > code.k:
                results["crc"], passed = judged[:, -1], judged[:, -1].bool()
                passes = (passes or 0) + int(passed.sum())
            if outputs["soft"] and isinstance(decoder, BankDecoder):
                results["soft"] = ranks.map(decoder.soft, job.samples(block).real, decoded)
            if outputs["llr"] and isinstance(decoder, Receiver):
                results["llr"] = ranks.map(decoder.llr, block)
            for name, write in writers.items():
                write(results[name].numpy())
            if sent is not None:
                messages = systematic_messages(code, sent) if job.systematic else sent
                tally.add("", messages, decoded, passed)
                if not frames:
                    job.warn_of_mix_up(block, sent, tally.rates("")["bler"])
            frames += len(block)
    if passes is not None:
        warn_of_failed_crcs(frames, passes)
    return Prediction(code, frames, tally.rates("") if tally.names else None, passes)


def _check_inputs(source: PathLike, reference: PathLike | None, processes: int) -> list[PathLike]:
    """The files that will be read."""
    piped = [source, reference].count("-")
    if piped > 1 or (piped and processes > 1):
        raise InputError("standard input can be read only once, by one process")
    files = [existing_file("input", path) for path in (source, reference) if path and path != "-"]
    return [*files, *[Path(source).with_suffix(".sigmf-data")] * (source != "-")]


def _check_crc_output(decoder: Decoder) -> None:
    if not decoder.code.crc:
        raise InputError(f"`crc_output` needs a code with a CRC, and the {decoder.code} has none")
    if isinstance(decoder, BankDecoder) and decoder.values:
        raise InputError("a bank that learned a channel tests no CRC; for `crc_output`, a receiver")
    if isinstance(decoder, MLDecoder):
        log.warning("ML chooses among the words whose CRC is right, so every frame passes")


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
    columns: str | None = None,
    reference_format: str | None = None,
    reference_key: str | None = None,
    reference_layout: str | None = None,
    systematic: bool = False,
    trainer: Mapping[str, Any] | None = None,
    **code_options: Unpack[CodeOptions],
) -> Prediction:
    """Decode a file of frames into a file of bits, with a checkpoint or a baseline's name.

    `trainer` holds the `accelerator`, `devices`, `num_nodes` and `strategy` that share the work.
    `input_type` is `symbols` by default, or `qpsk` for complex frames of a 5G code.
    Without `scale`, frames that are clearly not at a bank's unit gain are brought to it.
    """
    if not ckpt_path and not decoder:
        raise InputError("give `ckpt_path`, or `decoder` with a code (`n`, `k`)")
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    # On AWGN, frames in the other bit order need no other checkpoint, only a permutation.
    on_awgn = checkpoint and not (checkpoint.model.get("values") or checkpoint.model.get("nr"))
    declared = code_options.pop("bit_reversed", None) if on_awgn else None
    code = chosen_code(code_options, checkpoint)
    chosen: Decoder
    if checkpoint and not decoder:
        chosen = checkpoint.decoder(list_size, features, model, code)
    elif soft_output or list_size not in (None, 1):
        raise InputError("`soft_output` and `list_size` are for a trained bank, not `decoder`")
    else:
        chosen = baseline(str(decoder), code)
    job = _Decoding(
        chosen,
        check_choice("input_type", input_type or "symbols", INPUT_TYPES),
        scale,
        None if ebno_db is None else noise_variance(check_db("ebno_db", ebno_db), code.rate),
        code.bit_reversed if declared is None else declared,
        systematic,
        checkpoint.header["training_ebno_db"] if checkpoint and not decoder else None,
        bool(checkpoint and checkpoint.takes_complex),
    )
    if isinstance(chosen, Receiver) and soft_output:
        raise InputError("`soft_output` is for a bank; a receiver writes LLRs with `llr_output`")
    if llr_output and not isinstance(chosen, Receiver):
        raise InputError("`llr_output` is for a receiver's checkpoint")
    if chosen.values and (job.is_llr or job.noise_var is not None):
        raise InputError(
            "a learned channel takes frames as they were recorded, and neither `input_type` nor "
            "`ebno_db`. To decode LLRs, name a `decoder` such as scl8."
        )
    if input_type == "qpsk" and chosen.values not in (None, 1):
        raise InputError(f"qpsk has one value for each bit, and the decoder takes {chosen.values}")
    if crc_output:
        _check_crc_output(chosen)
    check_systematic(code, systematic)
    check_integer("offset", offset, 0)
    if not reference and (reference_format or reference_key or reference_layout):
        raise InputError("the reference's format, key and layout need a `reference`")
    if scale is not None and not check_number("scale", scale):
        raise InputError("`scale` must not be 0")
    if soft_output and systematic:
        raise InputError("`soft_output` is about the bits of u, so it excludes `systematic`")
    if job.noise_var is None and job.is_llr and isinstance(chosen, BankDecoder):
        raise InputError(f"`input_type={input_type}` needs the noise level: give `ebno_db`")
    if job.noise_var is None and not job.is_llr and chosen.needs_noise_var:
        raise InputError(
            f"`decoder={decoder}` needs the noise level: give `ebno_db`, "
            f"or use {decoder}-minsum, which needs none"
        )
    devices = dict(trainer or {})
    processes = (devices.get("devices") or 1) * (devices.get("num_nodes") or 1)
    inputs = [*_check_inputs(input, reference, processes), ckpt_path, *code_files(code_options)]
    outputs = {"bits": output, "soft": soft_output, "llr": llr_output, "crc": crc_output}
    check_outputs(list(outputs.values()), inputs)
    ranks = Ranks(**devices)
    move_banks([chosen], ranks.device)
    values = job.values or 1
    size = _BLOCK_SAMPLES // (code.n * values)
    source = FrameReader(
        str(input), code.n * values, format, key, layout, offset, values=values, columns=columns
    )
    may_be_qpsk = isinstance(code, NRCode) and code.n % 2 == 0 and chosen.values in (None, 1)
    if not input_type and may_be_qpsk and replace(source, length=code.n // 2).is_complex():
        log.info("complex values are taken as QPSK symbols, with two bits in each")
        input_type = "qpsk"
    input_type = input_type or "symbols"
    source = replace(source, length=values_in_file(source.length, input_type))
    messages = None
    if reference:
        where = reference_format, reference_key, reference_layout
        sent = FrameReader(str(reference), code.k, *where, bits=True, prefix="reference_")
        messages = read_messages(sent, size)
    samples = map(
        torch.as_tensor, read_samples(source, size, input_type, scale or 1.0, not job.values)
    )
    blocks = job.checked(_side_by_side(map(job.in_order, samples), messages))
    return _run(job, blocks, outputs, ranks)
