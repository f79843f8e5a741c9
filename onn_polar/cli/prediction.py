"""The work of `predict`: read, decode, check and write, a block at a time."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

import torch
from torch import Tensor

from onn_polar.cli.choices import baseline, chosen_code
from onn_polar.cli.ranks import Ranks
from onn_polar.coding.code import bit_reversal
from onn_polar.coding.snr import check_db, noise_variance
from onn_polar.coding.systematic import systematic_data, systematic_messages
from onn_polar.decoders.base import Decoder
from onn_polar.errors import InputError, check_integer, check_number
from onn_polar.evaluation.counts import count_errors, error_rates, no_errors
from onn_polar.evaluation.diagnosis import mix_up, signal_warnings
from onn_polar.files.checkpoint import read_checkpoint
from onn_polar.files.frames import FrameReader
from onn_polar.files.paths import check_outputs, existing_file
from onn_polar.files.samples import read_messages, read_samples
from onn_polar.files.writers import row_writer
from onn_polar.network.decoding import BankDecoder
from onn_polar.report.tables import bler_text, console

log = logging.getLogger(__name__)

_BLOCK_SAMPLES = 2**19
_DIAGNOSED_FRAMES = 2000


class Prediction:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        if not options.ckpt_path and not options.decoder:
            raise InputError("give --ckpt_path, or --decoder with a code (--n, --k)")
        checkpoint = read_checkpoint(options.ckpt_path) if options.ckpt_path else None
        # Frames in the other bit order need no other checkpoint, only a permutation.
        declared = options.bit_reversed
        if checkpoint:
            options.bit_reversed = None
        self.code = chosen_code(options, checkpoint)
        self.bit_reversed = self.code.bit_reversed if declared is None else declared
        self.trained_db = None
        self.decoder: Decoder
        if checkpoint and not options.decoder:
            bank = checkpoint.bank(options.features, "--features")
            self.decoder = BankDecoder(bank, options.list_size)
            self.trained_db = checkpoint.training_ebno_db
        else:
            self.decoder = baseline(options.decoder, self.code)
        self.noise_var = None
        if options.ebno_db is not None:
            self.noise_var = noise_variance(check_db("ebno_db", options.ebno_db), self.code.rate)
        self._check_options()
        names = ("accelerator", "devices", "num_nodes", "strategy")
        self.ranks = Ranks(**{name: getattr(options, name) for name in names})
        if isinstance(self.decoder, BankDecoder):
            self.decoder.to(self.ranks.device)

    def _check_options(self) -> None:
        options = self.options
        check_integer("offset", options.offset, 0)
        if not check_number("scale", options.scale):
            raise InputError("--scale must not be 0")
        if options.decoder and (options.soft_output or options.list_size != 1):
            raise InputError("--soft_output and --list_size are for a trained bank, not --decoder")
        if options.soft_output and options.systematic:
            raise InputError("--soft_output is about the bits of u, so it excludes --systematic")
        if self.decoder.needs_noise_var and self.noise_var is None:
            raise InputError(
                f"--decoder {options.decoder} needs the noise level: give --ebno_db, "
                f"or use {options.decoder}-minsum, which needs none"
            )
        piped = [options.input, options.reference].count("-")
        if piped > 1 or (piped and (options.devices or 1) * (options.num_nodes or 1) > 1):
            raise InputError("standard input can be read only once, by one process")
        inputs = [options.input, options.reference, options.ckpt_path, options.info_set]
        for path in {options.input, options.reference} - {None, "-"}:
            existing_file("input", path)
        if options.input != "-":
            inputs.append(Path(options.input).with_suffix(".sigmf-data"))
        check_outputs([options.output, options.soft_output], inputs)

    def _blocks(self) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Samples in the code's bit order, and the reference's rows for them."""
        options, n, k = self.options, self.code.n, self.code.k
        size = _BLOCK_SAMPLES // n
        source = FrameReader(
            options.input, n, options.format, options.key, options.layout, options.offset
        )
        samples = read_samples(source, size, options.input_type, options.scale, self.noise_var)
        reference = FrameReader(
            options.reference or "",
            k,
            key=options.reference_key,
            layout=options.reference_layout,
            bits=True,
            option="--reference_",
        )
        messages = read_messages(reference, size) if options.reference else iter(())
        frames = sent = 0
        for y, bits in zip_longest(samples, messages, fillvalue=()):
            frames, sent = frames + len(y), sent + len(bits)
            if options.reference and frames != sent:
                frames, sent = frames + sum(map(len, samples)), sent + sum(map(len, messages))
                raise InputError(f"the input has {frames:,} frames, but the reference has {sent:,}")
            block = torch.as_tensor(y)
            if self.bit_reversed != self.code.bit_reversed:
                block = block[:, list(bit_reversal(n))]
            yield block, torch.as_tensor(bits) if options.reference else None

    def _decode(self, y: Tensor) -> Tensor:
        return self.decoder(y.real, self.noise_var)

    def _diagnose(self, y: Tensor, decoded: Tensor, sent: Tensor | None) -> None:
        for warning in signal_warnings(self.code, y, decoded, self.trained_db):
            log.warning(warning)
        if sent is not None:
            first = y[:_DIAGNOSED_FRAMES], sent[:_DIAGNOSED_FRAMES]
            if cause := mix_up(
                self.code, self._decode, *first, self.options.systematic, self.bit_reversed
            ):
                log.warning(cause)

    def run(self) -> None:
        options, code = self.options, self.code
        counts, frames = no_errors(code), 0
        with ExitStack() as files:
            outputs = {"bits": (options.output, "int8"), "soft": (options.soft_output, "float32")}
            writers = {
                name: files.enter_context(row_writer(path, name, code.k, dtype))
                for name, (path, dtype) in outputs.items()
                if path and self.ranks.rank == 0
            }
            for y, sent in self._blocks():
                decoded = self.ranks.map(self._decode, y)
                results = {
                    "bits": systematic_data(code, decoded) if options.systematic else decoded
                }
                if options.soft_output and isinstance(self.decoder, BankDecoder):
                    results["soft"] = self.ranks.map(self.decoder.soft, y.real, decoded)
                for name, write in writers.items():
                    write(results[name].numpy())
                if not frames:
                    self._diagnose(y, decoded, sent)
                if sent is not None:
                    messages = systematic_messages(code, sent) if options.systematic else sent
                    counts += count_errors(code, messages, decoded, options.systematic)
                frames += len(y)
        if self.ranks.rank == 0:
            self._summarise(frames, counts)

    def _summarise(self, frames: int, counts: Tensor) -> None:
        options = self.options
        say = console(stderr="-" in (options.output, options.soft_output)).print
        where = "standard output" if options.output == "-" else options.output
        say(f"Decoded {frames:,} frames of the {self.code} code to {where}", soft_wrap=True)
        if options.reference:
            row = error_rates(self.code, counts)
            say(f"Block errors: {row['block_errors']:,} of {frames:,}, BLER {bler_text(row)}")
            errors, bits = row["bit_errors"], frames * self.code.k
            say(f"Bit errors: {errors:,} of {bits:,}, BER {row['ber']:.3e}")
