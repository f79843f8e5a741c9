"""`plot`: draw result files and published curves in one figure."""

from onn_polar.cli.arguments import Parser


def main(args: list[str]) -> None:
    parser = Parser("plot")
    parser.usage = "%(prog)s FILE [FILE ...] --output FIGURE [options]"
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="results, or a table of levels in dB and rates")
    add("--output", required=True, help=".pdf, .svg or .png")
    add("--rate", help="bler, ber or both (default: bler, and ber if a curve has only that)")
    add("--axis", default="ebno", help="ebno (default), esno or snr")
    add("--only", nargs="+", metavar="NAME", help="the curves to draw, in this order")
    add("--labels", nargs="+", help="a name for each curve that is drawn")
    add("--references", nargs="+", default=[], help="union-bound, normal-approximation or both")
    add("--width", type=float, default=3.5, help="in inches (3.5, one column)")
    add("--title")
    with parser.reading(args) as options:
        from onn_polar.workflows.plot import plot

        plot(**options)
    print(f"Wrote {options['output']}")
