"""`transmit`: write noisy frames and their messages."""

from argparse import Namespace
from contextlib import ExitStack

from onn_polar.cli.arguments import Parser, count


def main(args: list[str]) -> None:
    parser = Parser("transmit")
    parser.add_argument("--ebno_db", type=float, required=True, help="the noise level")
    parser.add_argument("--frames", type=count, default=1000, help="how many (default: 1000)")
    parser.add_argument("--output", required=True, help="the samples: .npy, .csv, .txt, .mat or -")
    parser.add_argument("--messages", help="where to write the messages")
    parser.add_argument("--seed", type=count, default=0)
    parser.add_argument("--ckpt_path", help="a checkpoint whose code to use")
    parser.add_code()
    _run(parser.read(args))


def _run(options: Namespace) -> None:
    import logging

    from onn_polar.cli.choices import chosen_code
    from onn_polar.coding.channel import Stream, frame_blocks
    from onn_polar.coding.snr import check_db
    from onn_polar.coding.systematic import systematic_data
    from onn_polar.errors import check_integer
    from onn_polar.files.checkpoint import read_checkpoint
    from onn_polar.files.paths import check_outputs
    from onn_polar.files.writers import row_writer

    code = chosen_code(options, read_checkpoint(options.ckpt_path) if options.ckpt_path else None)
    total, ebno_db = (
        check_integer("frames", options.frames, 1),
        check_db("ebno_db", options.ebno_db),
    )
    check_outputs([options.output, options.messages], [options.ckpt_path, options.info_set])
    with ExitStack() as files:
        write_y = files.enter_context(row_writer(options.output, "y", code.n, "float32"))
        if options.messages:
            write_bits = files.enter_context(
                row_writer(options.messages, "messages", code.k, "int8")
            )
        for y, messages, _ in frame_blocks(code, total, ebno_db, options.seed, Stream.TRANSMIT):
            write_y(y.numpy())
            if options.messages:
                write_bits(
                    (systematic_data(code, messages) if options.systematic else messages).numpy()
                )
    log = logging.getLogger(__name__)
    log.info(
        f"Wrote {total:,} frames of the {code} code at Eb/N0 = {ebno_db:g} dB to %s", options.output
    )
