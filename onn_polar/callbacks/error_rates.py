"""Validation error rates, and their plot."""

from typing import Any

from lightning.pytorch import Callback, Trainer

from onn_polar.callbacks.board import log_scalars, per_bit, writers


class ErrorRates(Callback):
    """Logs BER and BLER in both modes, beside the baseline's on the same frames, and plots them.

    `val/` and the per-bit rates are for the training distribution. The baseline is ML up to
    K = 16, and SCL-8 beyond.
    """

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        scalars: dict[str, float] = {}
        for row in pl_module.results:
            name, level = row["decoder"], row["ebno_db"]
            group = "val" if level is None else f"val_{level:g}dB"
            scalars |= {f"{group}/{rate}_{name}": row[rate] for rate in ("bler", "ber")}
            if level is None and name in ("oracle", "sequential"):
                rates = [errors / row["frames"] for errors in row["errors_per_bit"]]
                scalars |= per_bit(f"errors_{name}", pl_module.bank.bits, rates)
        log_scalars(trainer, scalars)
        curve = [row for row in pl_module.results if row["ebno_db"] is not None]
        for writer in writers(trainer) if curve else []:
            from onn_polar.report.curves import error_figure

            title = f"{pl_module.code} after {trainer.global_step:,} steps"
            writer.add_figure(
                "val/error_rates", error_figure(curve, title), trainer.global_step, close=False
            )
