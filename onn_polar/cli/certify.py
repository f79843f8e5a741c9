"""`certify`: bound a checkpoint's error rates at a stated confidence."""

from onn_polar.cli.arguments import Parser, command_line, count

_RECORDING = {
    "received": "the received values",
    "messages": "the messages sent",
    "sent": "or the bits on the channel",
    "frames": "how many frames to use (default: all)",
    "skip_frames": "frames to leave out at the start",
    "delay": "bit periods by which the samples lag the bits",
    "offset": "samples by which they lag further",
    "format": "of the received values, as in predict",
    "key": "which array of the received file",
    "layout": "rows or columns",
    "columns": "of a table, a matrix or a .wav, counted from 1",
    "bits_format": "of the file of bits, such as packed",
    "bits_key": "which array of the file of bits",
    "bits_layout": "rows or columns",
    "bits_columns": "of the file of bits, counted from 1",
}


def main(args: list[str]) -> None:
    parser = Parser("certify")
    add = parser.add_argument
    add("--ckpt_path", required=True)
    add("--ebno_db", help="levels of Eb/N0: numbers, or start:stop:step")
    add("--frames", type=count, help="at each level (default: 1000000)")
    add("--confidence", type=float, default=0.95, help="of all bounds together (default: 0.95)")
    add("--list_size", type=count, help="default: 1 for a bank, and a receiver's own")
    add("--seed", type=count, default=0)
    add("--output", help="the certificate, as .json")
    parser.add_classes()
    parser.add_channel()
    add = parser.add_argument_group("a recording, in place of --ebno_db").add_argument
    for name, purpose in _RECORDING.items():
        kind = count if name in ("delay", "offset", "skip_frames", "frames") else str
        add(f"--data.{name}", metavar=name.upper(), type=kind, help=purpose)
    parser.add_devices()
    parser.add_code(systematic=False)
    with parser.reading(args) as options:
        from onn_polar.report.certificates import print_certificate
        from onn_polar.workflows.certify import certify

        data = {name: options.pop(f"data.{name}") for name in _RECORDING}
        command = command_line("certify", args)
        print_certificate(certify(**options, data=data, command=command, on_stop=print_certificate))
        if options["output"]:
            print(f"Wrote {options['output']}")
