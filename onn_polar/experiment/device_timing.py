"""Which device trains guided nets sooner: their inputs are made on the CPU at every step."""

import copy
import logging
import time

import torch

from onn_polar.link.simulated import Link
from onn_polar.network.bank import Bank
from onn_polar.seeds import Stream, random_source

log = logging.getLogger(__name__)

_STEPS = 6  # the first may compile kernels, so the quickest counts
_MOST_SAMPLES = 2**21


def _step_seconds(bank: Bank, frames: int, device: str) -> float:
    link, rng, times = Link(bank.code), random_source(0, Stream.PROBE), []
    bank = copy.deepcopy(bank).to(device)
    optimizer = torch.optim.AdamW(bank.parameters(), lr=0, fused=True)
    for _ in range(_STEPS):
        start = time.perf_counter()
        y, messages, _ = link.draw(frames, bank.features.training_ebno_db, rng, device)
        (loss := bank(y, messages).sum()).backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for a GPU to finish
        times.append(time.perf_counter() - start)
    return min(times)


def faster_accelerator(bank: object, frames: int) -> str:
    """On a machine with a GPU, for batches of this size. Only guided nets may be better without."""
    if not isinstance(bank, Bank) or not bank.features.runs_sc:
        return "cuda"
    if bank.gpu_precision != "float32":  # a setting that the CPU would ignore
        return "cuda"
    frames = min(frames, _MOST_SAMPLES // bank.code.n)
    seconds = {device: _step_seconds(bank, frames, device) for device in ("cpu", "cuda")}
    log.info(
        f"A guided step takes {1e3 * seconds['cpu']:.3g} ms on the CPU and "
        f"{1e3 * seconds['cuda']:.3g} ms on the GPU. `trainer.accelerator` overrides the faster."
    )
    return min(seconds, key=seconds.__getitem__)
