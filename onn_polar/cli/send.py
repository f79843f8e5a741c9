"""`send`: write any file as a waveform."""

from onn_polar.cli.arguments import Parser


def main(args: list[str]) -> None:
    parser = Parser("send")
    parser.add_argument("--input", required=True, help="any file, or - for standard input")
    parser.add_waveform()
    parser.add_code(systematic=False)
    with parser.reading(args) as options:
        from onn_polar.workflows.send import send

        send(**options)
