"""`fit`: train a decoder."""

import sys
from pathlib import Path

from onn_polar.cli.arguments import command_line
from onn_polar.cli.lightning_options import lightning_options
from onn_polar.stopping import Stopped


def _resume_command(args: list[str], path: Path | None) -> str:
    dropped = [arg == "--ckpt_path" for arg in args]
    kept = [
        arg
        for arg, is_option, is_value in zip(args, dropped, [False, *dropped], strict=False)
        if not (is_option or is_value or arg.startswith("--ckpt_path="))
    ]
    return command_line("fit", [*kept, "--ckpt_path", path])


def main(args: list[str]) -> None:
    with lightning_options("fit", args) as options:
        from onn_polar.report.tables import console, information_table, rates_table
        from onn_polar.workflows.fit import prepare

        run = prepare(options["config"], options["ckpt_path"], options["arguments"])
        trainer, model = run.trainer, run.model
        try:
            run.fit()
        except Stopped:
            if trainer.is_global_zero and (step := run.keeper.saved_step) is not None:
                stopped = f"Stopped and saved at step {step:,}. Resume with:"
                print(stopped, _resume_command(args, run.path), sep="\n", file=sys.stderr)
            raise
    if not trainer.is_global_zero:
        return
    data = run.datamodule
    # A learned channel is at its best on frames like the training ones, so those are shown too.
    if rows := [row for row in model.results if row["ebno_db"] is not None or not data.is_awgn]:
        where = " on the held-out frames" if data.is_recorded else ""
        heading = f"\nValidation{where}, {model.code} code:"
        console().print(heading, rates_table(rows), "")
        if data.is_recorded and (rated := [row for row in rows if "gmi" in row]):
            console().print(information_table(rated), "")
    if run.path:
        named = [part for key, name in run.own_classes.items() for part in (f"--{key}", name)]
        if data.is_recorded:
            sent = ["--data.sent", "OTHER_X"] if data.files.sent else ["--data.messages", "OTHER_M"]
            named += ["--data.received", "OTHER_Y", *sent]
        print(f"Checkpoint: {run.path}")
        print(f"Next: {command_line('test', ['--ckpt_path', run.path, *named])}")
