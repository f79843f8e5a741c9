"""`probe`: write the waveform from whose recording a receiver learns a link."""

from onn_polar.cli.arguments import Parser, count


def main(args: list[str]) -> None:
    parser = Parser("probe")
    parser.add_argument("--symbols", type=count, default=1_000_000, help="default: 1000000")
    parser.add_argument(
        "--modulation", default="bpsk", help="bpsk, pam4, pam8, qpsk, 16qam or 64qam"
    )
    parser.add_argument("--seed", type=count, default=0)
    parser.add_waveform()
    with parser.reading(args) as options:
        from onn_polar.workflows.probe import probe

        probe(**options)
