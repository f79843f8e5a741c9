"""`predict`: decode received frames from a file."""

from onn_polar.cli.arguments import Parser, count
from onn_polar.notices import is_first_rank

_LAYOUTS = ("rows", "columns")


def main(args: list[str]) -> None:
    parser = Parser("predict")
    add = parser.add_argument
    add("--ckpt_path", help="a trained bank or receiver: a path, last, or pretrained:b4096")
    add("--list_size", type=count, help="default: 1 for a bank, and a receiver's own")
    parser.add_classes()
    add("--decoder", help="a baseline, such as sc, scl8, scl8-minsum, ascl32, bp20, osd2 or ml")
    add("--input", required=True, help="the received frames, or - for standard input")
    add("--output", default="-", help="the bits: .npy, .csv, .txt, .mat, .hex, .bin (packed) or -")
    add("--soft_output", help="also write the bank's estimates of 2 P(bit = 1) - 1")
    add("--llr_output", help="also write a receiver's log P(0)/P(1) of each code bit")
    add("--crc_output", help="also write, for each frame, 1 if its CRC passed and else 0")
    add("--reference", help="the messages that were sent, to count errors")

    add = parser.add_argument_group("reading the input").add_argument
    add(
        "--input_type",
        choices=("symbols", "qpsk", "llr", "logits"),
        help="y itself (default), complex with two bits each, log P(0)/P(1), or log P(1)/P(0)",
    )
    add("--ebno_db", type=float, help="the noise level, which exact sc, scl and bp need")
    add("--scale", type=float, help="multiply the input by this (its sign is then taken as right)")
    add("--offset", type=count, default=0, help="samples to skip before the first frame")
    add("--format", help="such as cu8, float32 or text, where the name and contents do not tell")
    add("--key", help="which array or sheet, of a file with several")
    add("--layout", choices=_LAYOUTS, help="whether frames are rows or columns")
    add("--columns", help="of a table, a matrix or a .wav, counted from 1: as in 5, 2:17 or 2,4")
    add("--reference_format", help="--format, for the reference, such as hex or packed")
    add("--reference_key", help="--key, for the reference")
    add("--reference_layout", choices=_LAYOUTS, help="--layout, for the reference")
    add("--reference_columns", help="--columns, for the reference")

    parser.add_devices()
    parser.add_code()
    with parser.reading(args) as options:
        from onn_polar.report.tables import BUNCHED, bler_text, console
        from onn_polar.workflows.predict import predict

        found = predict(**options)
    if not is_first_rank():
        return
    say = console(stderr=any(v == "-" for n, v in options.items() if n.endswith("output"))).print
    where = "standard output" if options["output"] == "-" else options["output"]
    frames = "1 frame" if found.frames == 1 else f"{found.frames:,} frames"
    say(f"Decoded {frames} of the {found.code} code to {where}", soft_wrap=True)
    if found.passed is not None:
        say(f"CRC passed: {found.passed:,} of {found.frames:,}")
    if row := found.rates:
        say(f"Block errors: {row['block_errors']:,} of {row['frames']:,}, BLER {bler_text(row)}")
        if row.get("design_effect", 1) > 1:
            say(BUNCHED, soft_wrap=True)
        if found.passed is not None:
            say(f"Undetected, with the CRC passing: {row['undetected_errors']:,}")
        bits = row["frames"] * found.code.k
        say(f"Bit errors: {row['bit_errors']:,} of {bits:,}, BER {row['ber']:.3e}")
