"""What each departure from the paper's recipe is worth: undo one at a time, at a small budget."""

import tempfile
from pathlib import Path

from onn_polar import MLDecoder, simulate
from onn_polar.decoders.base import Decoder
from onn_polar.experiment.lightning_output import quiet_lightning
from onn_polar.experiment.run import Experiment
from onn_polar.report.tables import console, rates_table

BUDGET = "data.batch_size=1024 trainer.max_steps=2000 trainer.limit_val_batches=0"
BUDGET += " model.normalize=false"  # the paper's decoder, so that only the training differs
VARIANTS = {
    "tuned": "",
    "binary inputs": "model.features=binary",
    "SGD by rule (64)": "model.optimizer=sgd model.lr=null",
    "constant step": "model.schedule=constant model.warmup_steps=0",
    "start scale 1": "model.init_scale=1",
    "unpaired start": "model.paired_init=false",
    "0 to 10 dB": "data.ebno_db=0:10",
}


def main() -> None:
    runs = {name: ("configs/b1024.yaml", flags) for name, flags in VARIANTS.items()}
    runs["the paper's recipe"] = ("configs/paper/b1024.yaml", "data.list_size=null")
    decoders: dict[str, Decoder] = {}
    for name, (config, flags) in runs.items():
        with tempfile.TemporaryDirectory() as folder, quiet_lightning():
            options = [f"--{flag}" for flag in f"{BUDGET} {flags}".split()]
            run = Experiment([config, "callbacks/minimal.yaml"], options, root=Path(folder))
            run.fit()
        decoders[name] = run.model.decoder()
    code = run.model.code
    decoders["ML"] = MLDecoder(code)
    console().print(
        rates_table(simulate(code, decoders, 4, max_frames=200_000, target_errors=10**6))
    )


if __name__ == "__main__":
    main()
