"""Whether a run that names no device should take the GPU: it has to work, and to be faster."""

import copy
import logging
import time
from typing import Any

import torch

from onn_polar.link.simulated import Link
from onn_polar.network.bank import Bank
from onn_polar.seeds import Stream, random_source
from onn_polar.training.base import DecoderModule
from onn_polar.training.receiver import ReceiverModule

log = logging.getLogger(__name__)

_STEPS = 6  # the first may compile kernels, so the quickest counts
_MOST_SAMPLES = 2**21


def gpu_works() -> bool:
    """Torch calls a GPU available even if it is taken, or its build has no kernels for it."""
    try:
        ones = torch.ones(2, 2, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        log.warning("the GPU cannot be used (%s), so this runs on the CPU", cause)
        return False
    return True


def _step_seconds(model: DecoderModule, frames: int, device: str) -> float:
    link, rng, times = Link(model.code), random_source(0, Stream.PROBE), []
    is_receiver = isinstance(model, ReceiverModule)
    net: Any = copy.deepcopy(model.get_submodule("net" if is_receiver else "bank")).to(device)
    optimizer = torch.optim.AdamW(net.parameters(), lr=0, fused=True)
    for _ in range(_STEPS):
        start = time.perf_counter()
        y, messages, _ = link.draw(frames, model.training_ebno_db, rng, device)
        if is_receiver:
            scores = net(y.view(frames, model.code.symbols, -1)[..., :1].expand(-1, -1, net.values))
        else:
            scores = net(y, messages)
        (loss := scores.sum()).backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for a GPU to finish
        times.append(time.perf_counter() - start)
    return min(times)


def _may_prefer_the_cpu(model: DecoderModule) -> bool:
    """A receiver has kernels for the CPU alone, and guided inputs are made there at every step."""
    if isinstance(bank := getattr(model, "bank", None), Bank):
        # The CPU would ignore another precision.
        return bank.features.runs_sc and bank.gpu_precision == "float32"
    return isinstance(model, ReceiverModule)


def faster_accelerator(model: DecoderModule, frames: int) -> str:
    """On a machine with a GPU, for batches of this size."""
    if not _may_prefer_the_cpu(model):
        return "cuda"
    frames = min(frames, _MOST_SAMPLES // model.code.n)
    seconds = {device: _step_seconds(model, frames, device) for device in ("cpu", "cuda")}
    log.info(
        f"A step takes {1e3 * seconds['cpu']:.3g} ms on the CPU and "
        f"{1e3 * seconds['cuda']:.3g} ms on the GPU. `trainer.accelerator` overrides the faster."
    )
    return min(seconds, key=seconds.__getitem__)
