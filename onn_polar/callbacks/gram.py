"""The spectrum of each net's Gram matrix on a fixed probe set."""

import logging
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from onn_polar.errors import InputError, check_integer
from onn_polar.seeds import Stream
from onn_polar.theory.gram import MAX_SAMPLES, empirical_gram, h_infinity, spectral_distance
from onn_polar.training.batches import as_batch
from onn_polar.training.logs import log_scalars, writers

log = logging.getLogger(__name__)

_SPARE_FRAMES = 16  # guided features ask a net about few frames


class GramSpectrum(Callback):
    """Logs, for H(k) of (74), its extreme eigenvalues, their histogram and |H(k) - H-infinity|_2.

    Args:
        probe_size: Inputs per net, from the training distribution or from the first batch of
            a recording or your own loader. The smallest eigenvalue falls as this grows, so quote
            the two together.
        max_nets: At most this many nets, evenly spread, are probed.
    """

    def __init__(self, probe_size: int = 128, max_nets: int = 16) -> None:
        self.probe_size = check_integer("probe_size", probe_size, 2)
        if probe_size > MAX_SAMPLES:
            raise InputError(f"probe_size is limited to {MAX_SAMPLES:,}; use a smaller probe")
        self.max_nets = check_integer("max_nets", max_nets, 1)
        self.probes: dict[int, Tensor] = {}

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.probes, settings = {}, pl_module.settings
        self._waiting = pl_module.first_layer is not None and not settings.get("train_second_layer")
        if not self._waiting:
            log.info("No Gram matrix is logged: it is for the net (2) with a fixed second layer.")

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, *_: Any) -> None:
        if not self._waiting:
            return
        self._waiting = False
        if pl_module.data and not pl_module.data.is_recorded:
            frames = pl_module.data.source.draw(_SPARE_FRAMES * self.probe_size, Stream.PROBE, 0)
        else:
            frames = as_batch(batch, pl_module.code, 1, pl_module.settings["values"])
        inputs = pl_module.net_inputs(frames.y, frames.messages)
        nets = [net for net, z in enumerate(inputs) if len(z) >= 2]
        nets = nets[:: max(1, -(-len(nets) // self.max_nets))]
        self.probes = {net: inputs[net][: self.probe_size].clone() for net in nets}
        self.on_validation_epoch_end(trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        for net, z in self.probes.items():
            bit = pl_module.net_names[net]
            gram = empirical_gram(z, pl_module.first_layer[net, :, : z.shape[1]])
            spectrum = torch.linalg.eigvalsh(gram).cpu()
            scalars = {
                f"gram_smallest/bit_{bit}": float(spectrum[0]),
                f"gram_largest/bit_{bit}": float(spectrum[-1]),
                f"gram_distance/bit_{bit}": spectral_distance(gram, h_infinity(z)),
            }
            log_scalars(trainer, scalars)
            for writer in writers(trainer):
                levels = spectrum.clamp(min=1e-12).log10()
                tag = f"gram_log10_eigenvalues/bit_{bit}"
                writer.add_histogram(tag, levels, trainer.global_step, bins=30)
