"""What `validate` and `test` share: score a checkpoint, and print the table."""

from onn_polar.cli.arguments import command_line
from onn_polar.cli.lightning_options import read_options


def score(command: str, args: list[str]) -> None:
    options, flags = read_options(command, args)

    from onn_polar.cli.experiment import Experiment, quiet_lightning
    from onn_polar.files.checkpoint import read_checkpoint
    from onn_polar.files.paths import check_outputs
    from onn_polar.files.results import check_suffix, provenance, write_rows
    from onn_polar.report.tables import console, rates_table

    if options.output:
        check_suffix(options.output, (".csv", ".json"))
    check_outputs([options.output], [options.ckpt_path, *options.config])
    checkpoint = read_checkpoint(options.ckpt_path) if options.ckpt_path else None
    with quiet_lightning():
        run = Experiment(options.config, flags, checkpoint)
        [metrics] = getattr(run.trainer, command)(
            run.model, datamodule=run.datamodule, verbose=False
        )
    if not run.trainer.is_global_zero:
        return
    model, screen = run.model, console()
    screen.print(
        f"{model.code} code, width {model.bank.width:,}, {model.settings['features']} inputs"
    )
    if not model.bank.complete:
        screen.print(f"Errors are counted on bits {model.bank.bits} only.")
    screen.print(rates_table(model.results))
    if "val/mse_db" in metrics:
        screen.print(f"Validation MSE: {metrics['val/mse_db']:.2f} dB")
    if options.output:
        about = provenance(model.code, run.datamodule.seed, command_line(command, args))
        write_rows(options.output, model.results, about)
        print(f"Wrote {options.output}")
