"""`validate` and `test`: score a checkpoint, and print the table."""

from onn_polar.cli.arguments import command_line
from onn_polar.cli.lightning_options import lightning_options
from onn_polar.notices import is_first_rank


def main(stage: str, args: list[str]) -> None:
    with lightning_options(stage, args) as options:
        from onn_polar.report.tables import console, rates_table
        from onn_polar.workflows.score import Scores, score

        def show(scores: Scores) -> None:
            if not is_first_rank():
                return
            table = rates_table(scores.rows, recorded=scores.is_recorded)
            console().print(scores.description, table)
            if "val/mse_db" in scores.metrics:
                print(f"Validation MSE: {scores.metrics['val/mse_db']:.2f} dB")
            if options["output"]:
                print(f"Wrote {options['output']}")

        show(score(**options, stage=stage, command=command_line(stage, args), on_stop=show))
