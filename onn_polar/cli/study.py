"""`study`: train a sweep of widths and draw the paper's figures."""

from functools import partial
from pathlib import Path

from onn_polar.cli.arguments import Parser, command_line
from onn_polar.files.config import check_configs


def main(args: list[str]) -> None:
    parser = Parser("study")
    add = parser.add_argument
    add("-c", "--config", default="configs/study.yaml", help="default: configs/study.yaml")
    add("--output", required=True, help="a folder; work that it holds already is not redone")
    add("--seeds", help="train each width with these seeds, in place of the config's")
    add("--widths", help="in place of the config's")
    add("--tolerance", type=float, help="of the advice: 0.1 accepts 1.1 times ML's BLER")
    add("--checkpoints", nargs="+", help="trained banks to measure beside the recipes' own")
    parser.add_switch("--dry_run", "only state the runs and the expected time")
    parser.add_devices("one process, on the config's device")
    with parser.reading(args) as options:
        check_configs([options["config"]])
        from onn_polar.report.study.summary import advice, verdicts
        from onn_polar.workflows.study import run_study

        command = command_line("study", args)
        study = run_study(**options, command=command, announce=partial(print, flush=True))
        if study:
            report = f"Report: {Path(options['output'], 'report.html')}"
            print(*verdicts(study), *advice(study), report, sep="\n")
