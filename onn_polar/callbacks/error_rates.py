"""The plot of the validation error rates."""

from typing import Any

from lightning.pytorch import Callback, Trainer

from onn_polar.training.logs import writers


class ErrorRates(Callback):
    """Plots BER and BLER against Eb/N0 in TensorBoard, beside the baseline's on the same frames."""

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        curve = [row for row in pl_module.results if row["ebno_db"] is not None]
        for writer in writers(trainer) if curve else []:
            from onn_polar.report.plot import error_figure

            title = f"{pl_module.code} after {trainer.global_step:,} steps"
            writer.add_figure(
                "val/error_rates", error_figure(curve, title), trainer.global_step, close=False
            )
