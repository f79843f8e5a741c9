"""`example`: send frames or a picture through a speech codec, learn it, and decode them."""

from pathlib import Path
from typing import Any

from onn_polar.cli.arguments import Parser, command_line, count


def main(args: list[str]) -> None:
    parser = Parser("example")
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    either("--picture", nargs="?", const="", metavar="FILE", help="send a picture, or this file")
    add("--output", help="a folder (default: runs/example, or runs/picture)")
    add("--codec", help="gsm (default), opus or mp3")
    add("--frames", type=count, help="of 128 bits, to learn from (default: 8000)")
    either("--test_frames", type=count, help="to decode (default: 10000)")
    add("--max_steps", type=count, help="of training (default: as in configs/receiver.yaml)")
    add("--seed", type=count)
    with parser.reading(args) as options:
        given = {name: value for name, value in options.items() if value is not None}
        written = _picture(given) if "picture" in given else _frames(given, args)
    print(*(f"Wrote {path}" for path in written), sep="\n")


def _picture(options: dict[str, Any]) -> list[Path]:
    from onn_polar.workflows.picture_example import picture_example

    found = picture_example(**options)
    print(f"\nThe file arrived whole, at {found.bits_per_second:,.0f} bit/s with all overheads.")
    return found.written


def _frames(options: dict[str, Any], args: list[str]) -> list[Path]:
    from onn_polar.report.tables import console, rates_table
    from onn_polar.workflows.example import example

    found = example(**options, command=command_line("example", args))
    heading = "\nWith the 5G order, on frames that training never saw:"
    console().print(heading, rates_table(found.rows))
    if found.designed:
        console().print("\nWith a code designed for each decoder:", rates_table(found.designed))
    return found.written
