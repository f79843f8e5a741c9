"""`predict`: read, decode, check and write, a block at a time."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import torch
from torch import Tensor

from onn_polar.channels.awgn import samples_of_llr
from onn_polar.channels.snr import check_db, noise_variance
from onn_polar.coding.arrays import as_received
from onn_polar.coding.code import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_data, systematic_messages
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.gain import Gain, gain_of_llr, measure_gain
from onn_polar.errors import InputError, check_choice, check_integer, check_number
from onn_polar.evaluation.diagnosis import (
    gain_warnings,
    learned_scaling,
    mix_up,
    warn_of_gain,
    warn_of_signal,
)
from onn_polar.evaluation.tally import Row, Tally
from onn_polar.files.checkpoint import read_checkpoint
from onn_polar.files.frames import FrameReader
from onn_polar.files.paths import PathLike, check_outputs, existing_file
from onn_polar.files.samples import INPUT_TYPES, read_messages, read_samples
from onn_polar.files.writers import row_writer
from onn_polar.network.decoding import BankDecoder
from onn_polar.receiver.search import Receiver
from onn_polar.workflows.choices import CodeOptions, baseline, chosen_code, code_files
from onn_polar.workflows.ranks import Ranks

log = logging.getLogger(__name__)

_Blocks: TypeAlias = Iterator[tuple[Tensor, Tensor | None]]  # frames, and the messages sent

_BLOCK_SAMPLES = 2**19
_DIAGNOSED_FRAMES = 2000


@dataclass(frozen=True)
class Prediction:
    code: PolarCode
    frames: int
    rates: Row | None  # against the reference, if there was one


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
        return self.input_type != "symbols"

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

    def decode(self, block: Tensor) -> Tensor:
        decoder = self.decoder
        if self.is_llr:
            return decoder.decode_llr(block, self.noise_var)
        decode = decoder.decode_samples if isinstance(decoder, BankDecoder) else decoder
        return decode(block.real, self.noise_var)

    def samples(self, block: Tensor) -> Tensor:
        if not self.is_llr:
            return block
        return samples_of_llr(block, torch.tensor([self.noise_var], dtype=torch.float64))

    def _measure(self, block: Tensor) -> Gain | None:
        if self.is_llr and self.noise_var:
            return gain_of_llr(self.decoder.code, block, self.noise_var)
        return measure_gain(self.decoder.code, block.real)

    def checked(self, blocks: _Blocks) -> _Blocks:
        """Warn of what the frames show. For a bank, follow their gain unless `scale` is given."""
        decoder, divisor, start, known = self.decoder, 1.0, 0, None
        is_bank = isinstance(decoder, BankDecoder) and decoder.takes_unit_gain
        is_baseline = not self.values and not isinstance(decoder, BankDecoder)
        follows, is_scaled = is_bank and self.scale is None, self.scale is not None
        for block, sent in blocks:
            if self.values and not start:
                warn_of_gain(learned_scaling(decoder), block)
            is_judged = is_bank or (is_baseline and not start)
            if is_judged and (gain := self._measure(block / divisor)):
                as_given, where = (
                    gain.times(divisor),
                    f"from about frame {start + 1:,}, " * (start > 0),
                )
                if known != gain.troubles:
                    for warning in gain_warnings(as_given, self.is_llr, is_scaled, follows):
                        log.warning(where + warning)
                if not start:
                    warn_of_signal(decoder.code, self.samples(block), gain, self.trained_db)
                divisor = as_given.value if follows and gain.is_off else divisor
                known = gain.is_off and not follows, *gain.troubles[1:]
            start += len(block)
            yield block / divisor, sent

    def warn_of_mix_up(self, block: Tensor, sent: Tensor) -> None:
        other = {"llr": "logits", "logits": "llr"}.get(self.input_type)
        remedy = "change the sign of the scale" if self.scale else "use `scale=-1`"
        first = block[:_DIAGNOSED_FRAMES], sent[:_DIAGNOSED_FRAMES]
        if cause := mix_up(
            self.decoder.code,
            self.decode,
            *first,
            self.systematic,
            self.bit_reversed,
            f"they are not {self.input_type} but {other}" if other else remedy,
        ):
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
    tally, frames = Tally(code, job.systematic), 0
    with ExitStack() as files:
        writers = {
            name: files.enter_context(
                row_writer(
                    path,
                    name,
                    (code.n if name == "llr" else code.k,),
                    "int8" if name == "bits" else "float32",
                )
            )
            for name, path in outputs.items()
            if path and ranks.rank == 0
        }
        for block, sent in blocks:
            decoded = ranks.map(job.decode, block)
            results = {"bits": systematic_data(code, decoded) if job.systematic else decoded}
            if outputs["soft"] and isinstance(decoder, BankDecoder):
                results["soft"] = ranks.map(decoder.soft, job.samples(block).real, decoded)
            if outputs["llr"] and isinstance(decoder, Receiver):
                results["llr"] = ranks.map(decoder.llr, block)
            for name, write in writers.items():
                write(results[name].numpy())
            if not frames and sent is not None:
                job.warn_of_mix_up(block, sent)
            if sent is not None:
                tally.add("", systematic_messages(code, sent) if job.systematic else sent, decoded)
            frames += len(block)
    return Prediction(code, frames, tally.rates("") if tally.names else None)


def _check_inputs(source: PathLike, reference: PathLike | None, processes: int) -> list[PathLike]:
    """The files that will be read."""
    piped = [source, reference].count("-")
    if piped > 1 or (piped and processes > 1):
        raise InputError("standard input can be read only once, by one process")
    files = [existing_file("input", path) for path in (source, reference) if path and path != "-"]
    return [*files, *[Path(source).with_suffix(".sigmf-data")] * (source != "-")]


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
    reference: PathLike | None = None,
    input_type: str = "symbols",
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
    Without `scale`, frames that are clearly not at a bank's unit gain are brought to it.
    """
    if not ckpt_path and not decoder:
        raise InputError("give `ckpt_path`, or `decoder` with a code (`n`, `k`)")
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    # On AWGN, frames in the other bit order need no other checkpoint, only a permutation.
    on_awgn = checkpoint and not checkpoint.model.get("values")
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
        check_choice("input_type", input_type, INPUT_TYPES),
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
    check_integer("offset", offset, 0)
    if not reference and (reference_format or reference_key or reference_layout):
        raise InputError("the reference's format, key and layout need a `reference`")
    if scale is not None and not check_number("scale", scale):
        raise InputError("`scale` must not be 0")
    if soft_output and systematic:
        raise InputError("`soft_output` is about the bits of u, so it excludes `systematic`")
    if job.noise_var is None and job.is_llr:
        raise InputError(f"`input_type={input_type}` needs the noise level: give `ebno_db`")
    if job.noise_var is None and chosen.needs_noise_var:
        raise InputError(
            f"`decoder={decoder}` needs the noise level: give `ebno_db`, "
            f"or use {decoder}-minsum, which needs none"
        )
    devices = dict(trainer or {})
    processes = (devices.get("devices") or 1) * (devices.get("num_nodes") or 1)
    inputs = [*_check_inputs(input, reference, processes), ckpt_path, *code_files(code_options)]
    check_outputs([output, soft_output, llr_output], inputs)
    ranks = Ranks(**devices)
    if isinstance(chosen, BankDecoder):
        chosen.to(ranks.device)
    values = job.values or 1
    size = _BLOCK_SAMPLES // (code.n * values)
    source = FrameReader(
        str(input), code.n * values, format, key, layout, offset, values=values, columns=columns
    )
    messages = None
    if reference:
        where = reference_format, reference_key, reference_layout
        sent = FrameReader(str(reference), code.k, *where, bits=True, prefix="reference_")
        messages = read_messages(sent, size)
    samples = map(
        torch.as_tensor, read_samples(source, size, input_type, scale or 1.0, not job.values)
    )
    blocks = job.checked(_side_by_side(map(job.in_order, samples), messages))
    return _run(job, blocks, {"bits": output, "soft": soft_output, "llr": llr_output}, ranks)
