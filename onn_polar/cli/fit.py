"""`fit`: train a bank of nets."""

import sys
from argparse import Namespace
from pathlib import Path

from onn_polar.cli.arguments import command_line
from onn_polar.cli.lightning_options import read_options


def main(args: list[str]) -> None:
    _run(*read_options("fit", args), args)


def _default_root(options: Namespace) -> Path:
    """runs/<config name>, keeping a preset's subfolder; a resumed run stays beside its start."""
    if options.ckpt_path and Path(options.ckpt_path).parent.name.startswith("version_"):
        return Path(options.ckpt_path).parent.parent
    for config in map(Path, options.config):
        if config.parts[0] == "configs":
            return Path("runs", *config.with_suffix("").parts[1:])
        if config.parent.name != "callbacks":
            return Path("runs", config.stem)
    return Path("runs", "default")


def _resume_command(args: list[str], path: Path) -> str:
    dropped = [arg == "--ckpt_path" for arg in args]
    kept = [
        arg
        for arg, is_option, is_value in zip(args, dropped, [False, *dropped], strict=False)
        if not (is_option or is_value or arg.startswith("--ckpt_path="))
    ]
    return command_line("fit", [*kept, "--ckpt_path", path])


def _run(options: Namespace, flags: list[str], args: list[str]) -> None:
    from onn_polar.callbacks.checkpoint import Stopped
    from onn_polar.cli.experiment import Experiment, quiet_lightning
    from onn_polar.files.checkpoint import read_checkpoint
    from onn_polar.network.registry import BUILT_IN
    from onn_polar.report.tables import console, rates_table

    checkpoint = read_checkpoint(options.ckpt_path) if options.ckpt_path else None
    with quiet_lightning():
        run = Experiment(options.config, flags, checkpoint, _default_root(options))
        trainer, model = run.trainer, run.model
        try:
            run.fit()
        except Stopped:
            if not trainer.is_global_zero:
                # Lightning kills the first rank, perhaps mid-message, if another one fails.
                return
            assert run.keeper.path
            print(
                f"Stopped and saved at step {trainer.global_step:,}. Resume with:", file=sys.stderr
            )
            print(_resume_command(args, run.keeper.path), file=sys.stderr)
            raise
    if not trainer.is_global_zero:
        return
    if rows := [row for row in model.results if row["ebno_db"] is not None]:
        console().print(f"\nValidation, {model.code} code:", rates_table(rows), "")
    if path := run.keeper.path or (checkpoint and checkpoint.path):
        features = model.settings["features"]
        named = [] if features in BUILT_IN else ["--model.features", features]
        print(f"Checkpoint: {path}")
        print(f"Next: {command_line('test', ['--ckpt_path', path, *named])}")
