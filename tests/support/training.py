"""A quiet Trainer, small data, and training by plain autograd."""

import itertools

import torch
from lightning.pytorch import Callback, Trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar import PolarDataModule
from onn_polar.network.ops.reference import relu

PAPER = {
    "optimizer": "sgd",
    "schedule": "constant",
    "warmup_steps": 0,
    "init_scale": 1.0,
    "paired_init": False,
}


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    defaults = {"accelerator": "cpu", "limit_val_batches": 0, "enable_model_summary": False}
    return Trainer(**quiet | defaults | options)


def take(loader, count):
    return list(itertools.islice(loader, count))


def small_data(**options):
    small = {"ebno_db": (-2, 5), "batch_size": 32, "val_size": 100, "val_ebno_db": 4}
    return PolarDataModule(**small | options)


class StepSizes(Callback):
    def __init__(self):
        self.used = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.used.append(optimizer.param_groups[0]["lr"])


def series(tag, version=0):
    events = EventAccumulator(f"runs/smoke/version_{version}").Reload()
    return [event.value for event in events.Scalars(tag)]


def by_hand(start, batches, make_optimizer, loss=lambda s, t: 0.5 * (s - t) ** 2):
    """Both layers of a `signed` bank after plain autograd on these (y, messages, targets)."""
    w, a = (part.detach().clone().requires_grad_() for part in (start.weight, start.signs))
    optimizer = make_optimizer(w, a)
    for y, messages, targets in batches:
        inputs = [query.z for query in start.queries(y, messages)]
        hidden = [relu(z @ w[i, :, : z.shape[1]].T) for i, z in enumerate(inputs)]
        scores = torch.stack([h @ a[i] for i, h in enumerate(hidden)], dim=1) / w.shape[1] ** 0.5
        optimizer.zero_grad()
        loss(scores, targets).mean(dim=0).sum().backward()
        optimizer.step()
    return w, a


def first_batches(code, count):
    return [
        (b.y, b.messages, b.targets) for b in take(small_data(code=code).train_dataloader(), count)
    ]
