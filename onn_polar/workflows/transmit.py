"""`transmit`: write noisy frames and their messages."""

import logging
from contextlib import ExitStack
from typing import Unpack

import torch

from onn_polar.channels.base import warn_if_noiseless
from onn_polar.channels.registry import ChannelLike
from onn_polar.channels.snr import check_db
from onn_polar.coding.systematic import check_systematic, systematic_data
from onn_polar.errors import check_integer
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.codes.description import CodeLike, CodeOptions
from onn_polar.files.outputs import check_outputs
from onn_polar.files.paths import PathLike
from onn_polar.files.samples.writers import row_writer
from onn_polar.link.simulated import Link
from onn_polar.options.codes import NamedCode, chosen_channel
from onn_polar.seeds import Stream

log = logging.getLogger(__name__)


def transmit(
    output: PathLike,
    *,
    ebno_db: float,
    frames: int = 1000,
    messages: PathLike | None = None,
    seed: int = 0,
    ckpt_path: PathLike | None = None,
    systematic: bool = False,
    channel: ChannelLike | None = None,
    code: CodeLike | None = None,
    **code_options: Unpack[CodeOptions],
) -> None:
    """Send random messages with the code and channel of a checkpoint, or of the options."""
    checkpoint = read_checkpoint(ckpt_path) if ckpt_path else None
    named = NamedCode.of(code, code_options)
    code = named.chosen(checkpoint)
    check_systematic(code, systematic)
    link = Link(code, chosen_channel(channel, [checkpoint] if checkpoint else []))
    warn_if_noiseless(link.channel)
    total, level = check_integer("frames", frames, 1), check_db("ebno_db", ebno_db)
    check_outputs([output, messages], [checkpoint.path if checkpoint else None, *named.files])
    with ExitStack() as files:
        shape = (code.symbols, link.values)[: 1 + (link.values > 1)]
        is_complex = code.modulation.is_complex and link.values == 2
        shape, kind = (shape[:1], "complex64") if is_complex else (shape, "float32")
        write_y = files.enter_context(row_writer(output, "y", shape, kind))
        if messages:
            write_bits = files.enter_context(row_writer(messages, "messages", (code.k,), "int8"))
        for y, sent, _ in link.blocks(total, level, seed, Stream.TRANSMIT):
            write_y((torch.view_as_complex(y) if is_complex else y).numpy())
            if messages:
                write_bits((systematic_data(code, sent) if systematic else sent).numpy())
    where = "" if link.channel.name == "awgn" else f" through {link.channel}"
    log.info(
        f"Wrote {total:,} frames of the {code} code at Eb/N0 = {level:g} dB%s to %s", where, output
    )
