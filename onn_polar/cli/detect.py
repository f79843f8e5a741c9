"""`detect`: write an LLR for each bit of a stream."""

from onn_polar.cli.arguments import Parser, count, say_written


def main(args: list[str]) -> None:
    parser = Parser("detect")
    add = parser.add_argument
    add("--output", default="-", help="log P(0)/P(1) of each bit: .npy, .csv, .txt, .mat or -")
    add("--offset", type=count, default=0, help="samples to skip at the start")
    parser.add_switch(
        "--sync", "find a preamble and follow the clock (default: as in training)", None
    )
    add("--plot", nargs="+", help="the eye or constellation, as .png, .pdf or .svg")
    parser.add_capture()
    with parser.reading(args) as options:
        from onn_polar.workflows.detect import detect

        bits = detect(**options)
    say_written(f"Wrote {bits:,} LLRs", options["output"])
