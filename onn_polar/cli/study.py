"""`study`: train a sweep of widths and draw the paper's figures."""

from onn_polar.cli.arguments import Parser, command_line


def main(args: list[str]) -> None:
    parser = Parser("study")
    add = parser.add_argument
    add("-c", "--config", default="configs/study.yaml", help="default: configs/study.yaml")
    add("--output", required=True, help="a folder; work that it holds already is not redone")
    add("--seeds", help="train each width with these seeds, in place of the config's")
    add("--widths", help="in place of the config's")
    add("--tolerance", type=float, help="of the advice: 0.1 accepts 1.1 times ML's BLER")
    add("--checkpoints", nargs="+", help="trained banks to use; see docs/study.md")
    parser.add_switch("--dry_run", "only state the runs and the expected time")
    options = parser.read(args)

    from onn_polar.cli.sweep.plan import read_plan
    from onn_polar.cli.sweep.work import run_study

    run_study(read_plan(options), command_line("study", args), options.dry_run)
