"""`design`: design a code for a channel, and print what it will do there."""

from onn_polar.cli.arguments import Parser, command_line, count


def main(args: list[str]) -> None:
    parser = Parser("design")
    add = parser.add_argument
    add("--ckpt_path", help="a receiver (default: the true likelihood of --data.channel)")
    add("--n", type=count, help="block length (default: that of the receiver's code)")
    add("--k", type=count, help="message bits, without a CRC")
    add("--bler", type=float, help="in place of --k: find the largest k that meets this BLER")
    add("--crc", help="crc6, crc11, crc16, crc24a, crc24b, crc24c, or as in x^8+x^2+x+1")
    add("--convolution", help="of a PAC code, in octal, such as 133")
    add("--stages", type=count, help="1, 2, 4, 8 or 16 (default: chosen by information rate)")
    add("--list_size", type=count, help="that will decode the code (default: the receiver's, or 8)")
    add("--detector", help="net (default), or a baseline: awgn, equaliser, linear or true")
    add("--max_frames", type=count, help="of each count (default: as many as take some seconds)")
    add("--seed", type=count, default=0)
    add("--output", required=True, help="the code file, as .yaml")
    add("--plot", nargs="*", help=".png, .pdf or .svg files (default: a .png beside --output)")
    parser.add_channel("--data.channel")
    parser.add_modulation("--data.modulation")
    add("--data.esno_db", metavar="DB", type=float, help="its noise (default: that of training)")
    add("--data.ebno_db", metavar="DB", type=float, help="or, with --k, that of the designed code")
    parser.add_recording("a recording, in place of a channel, in frames of the receiver's code")
    with parser.reading(args) as options:
        from onn_polar.report.design import summary
        from onn_polar.report.tables import console, information_table
        from onn_polar.workflows.design import design

        found = design(**options, command=command_line("design", args))
    console().print(information_table(found.rates), "")
    print(summary(found), *(f"Wrote {path}" for path in found.written), sep="\n")
