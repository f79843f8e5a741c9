"""`detect`: write an LLR for each bit of a stream."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from onn_polar.detectors.net import ChannelNet
from onn_polar.errors import InputError, check_integer
from onn_polar.files.checkpoints.reader import Checkpoint
from onn_polar.files.outputs import check_outputs, together
from onn_polar.files.paths import PathLike, check_suffix
from onn_polar.files.samples.pipes import is_pipe
from onn_polar.files.samples.shapes import regroup
from onn_polar.files.samples.writers import row_writer
from onn_polar.options.captures import CaptureOptions, capture_files, read_receiver, template_for
from onn_polar.sync.samples import Arriving
from onn_polar.transfer import uncoded
from onn_polar.transfer.uncoded import Detected

log = logging.getLogger(__name__)

_BLOCK_VALUES = 2**18
_DRAWN_SYMBOLS = 4096


def _aligned_pieces(
    checkpoint: Checkpoint, net: ChannelNet, capture: CaptureOptions, offset: int
) -> Iterator[Detected]:
    trained, leveller = checkpoint.trained_on, uncoded.Leveller(net)
    is_complex = trained.is_complex or (
        bool(trained.ebno_db) and net.modulation.is_complex and net.values == 2
    )
    runs, per_symbol = capture.runs(is_complex, offset), net.values // (1 + is_complex)
    if capture.samples_per_symbol or (capture.sample_rate and trained.template):
        ratio = capture.ratio(template_for(checkpoint))
        if abs(ratio / per_symbol - 1) > 1e-3:
            raise InputError(
                f"the input has {ratio:.5g} samples a symbol, and the receiver takes {per_symbol}. "
                "With `sync`, a capture that starts with a preamble is resampled."
            )

    if trained.template and trained.template.is_resampled:
        log.info("The input is taken to be aligned, at %d samples a symbol.", per_symbol)

    def whole_symbols() -> Iterator[Tensor]:
        values = (run.view(np.float32) for run in runs)
        for block in regroup(values, _BLOCK_VALUES * net.values, net.values):
            if extra := len(block) % net.values:
                log.warning("the last %d values make no whole symbol, and are left out", extra)
            else:
                yield torch.from_numpy(block).view(-1, net.values)

    length = uncoded.STREAM_SYMBOLS if net.shape.stream else checkpoint.code.symbols
    yield from uncoded.aligned_llr(net, whole_symbols(), length, leveller)
    if leveller.gains:
        log.info("Corrected a gain of %.3g to %.3g times that of training.", *leveller.gains)


def followed_pieces(
    checkpoint: Checkpoint, net: ChannelNet, capture: CaptureOptions, offset: int
) -> Iterator[Detected]:
    template = template_for(checkpoint)
    samples, ratio = Arriving(capture.runs(template.is_complex, offset)), capture.ratio(template)
    if not (start := uncoded.first_preamble(samples, template, net, ratio)):
        raise InputError(
            f"the input has no preamble of {net.modulation} at {ratio:.5g} samples a symbol, so "
            "nothing says where its symbols are. Start it as `probe` and `send` do or, for "
            f"samples that are aligned at {template.per_symbol} a symbol, give `sync=false`."
        )
    log.info("The LLRs start with the preamble at sample %s.", f"{offset + start.time:,.0f}")
    return uncoded.followed_llr(samples, template, net, start)


def detect(
    input: PathLike,
    output: PathLike = "-",
    *,
    ckpt_path: PathLike,
    sync: bool | None = None,
    offset: int = 0,
    format: str | None = None,
    key: str | None = None,
    columns: int | str | None = None,
    sample_rate: float | None = None,
    samples_per_symbol: float | None = None,
    plot: Sequence[PathLike] | None = None,
) -> int:
    """Write log P(0)/P(1) of each bit, and return how many there are.

    With `sync` they start at the first preamble, and the clock is followed from there. Without it
    the samples keep step with the symbols from the first on. By default it is as in training.
    `plot` gets the eye or the constellation, before and after the receiver.
    """
    checkpoint = read_receiver(ckpt_path)
    net, template = checkpoint.decoder().learned_channel, checkpoint.trained_on.template
    assert net
    if plot:  # which alone needs Matplotlib
        from onn_polar.report import curves, eyes

        for path in plot:
            check_suffix(path, curves.SUFFIXES)
    check_outputs([output, *(plot or ())], [*capture_files(input), checkpoint.path])
    capture = CaptureOptions(input, format, key, columns, sample_rate, samples_per_symbol)
    is_raw = bool(template and template.is_resampled) if sync is None else sync
    pieces = (followed_pieces if is_raw else _aligned_pieces)(
        checkpoint, net, capture, check_integer("`offset`", offset, 0)
    )
    count, drawn = 0, []
    with together():
        with row_writer(output, "llr", (), "float32", as_they_come=is_pipe(input)) as write:
            for piece in pieces:
                write(piece.llr.numpy())
                drawn += [piece] if plot and count < _DRAWN_SYMBOLS * net.modulation.bits else []
                count += len(piece.llr)
        if not count:
            raise InputError("the input holds no whole symbol")
        for path in plot or ():
            values, llr = map(torch.cat, zip(*drawn, strict=True))
            curves.save_figure(eyes.eye_figure(net, values, llr, _DRAWN_SYMBOLS), path)
    return count
