"""`receive`: get the file that `send` wrote out of a capture."""

from onn_polar.cli.arguments import Parser, count, say_written

_STATUS = """The status is 0 only with the whole file. Otherwise it is 3, the lost byte ranges
are named, and what came is written beside --output, with .partial before its suffix."""


def main(args: list[str]) -> None:
    parser = Parser("receive", _STATUS)
    parser.add_argument("--output", required=True, help="the file, or - for standard output")
    parser.add_argument("--list_size", type=count, help="default: the code's, then up to 128")
    parser.add_capture()
    parser.add_code(systematic=False)
    with parser.reading(args) as options:
        from onn_polar.workflows.receive import receive

        found = receive(**options)
    what = f"Received all {found.bytes:,} bytes, with the digest that was sent,"
    say_written(what, options["output"])
