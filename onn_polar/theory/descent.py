"""Real full-batch descent on one net, in the setting of Theorem 3.1, beside its predictions."""

import torch
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.decoders.targets import soft_targets
from onn_polar.evaluation.tally import Row
from onn_polar.link.simulated import Link
from onn_polar.network.bank import Bank
from onn_polar.network.features import Binary, Query
from onn_polar.seeds import Stream, random_source
from onn_polar.theory.dynamics import Linearisation, drift_radius, mse_bound
from onn_polar.theory.gram import h_infinity


def small_problem(code: Code, samples: int, ebno_db: float, seed: int) -> tuple[Tensor, Tensor]:
    """The inputs (1) of the last bit, over one divisor that brings norms to at most 1; targets."""
    frames = Link(code).draw(samples, ebno_db, random_source(seed, Stream.PROBE))
    [query] = Bank(Binary(code), 1, [max(code.positions)]).queries(frames.y, frames.messages)
    return query.z / query.z.norm(dim=1).max(), soft_targets(code, *frames)[:, -1]


def descend(
    code: Code, z: Tensor, targets: Tensor, width: int, step_size: float, steps: int, seed: int
) -> list[Row]:
    """Train the last bit's net from N(0, I). One row per step: what happened, and the theory."""
    bank = Bank(Binary(code), width, [max(code.positions)])
    bank.initialize(seed, scale=1.0, paired=False)
    start = bank.weight.detach().clone()
    rows: list[Row] = []
    for step in range(steps + 1):
        errors = bank.score(0, Query(z)) - targets
        mse = errors.square().mean()
        if not step:
            linear = Linearisation.of(h_infinity(z), errors)
            first, smallest = mse.item(), float(linear.eigenvalues[0])
        moved = (bank.weight.detach() - start).norm(dim=2)
        rows.append(
            {
                "step": step,
                "mse": mse.item(),
                "mse_bound": mse_bound(first, step, step_size, smallest, len(z)).value,
                "mse_linearised": linear.mse(step, step_size).value,
                "drift": moved.max().item(),
                "drift_radius": drift_radius(first, smallest, len(z), width).value,
                "frobenius_drift": moved.norm().item(),
            }
        )
        [gradient] = torch.autograd.grad(mse / 2, bank.weight)
        bank.weight.data -= step_size * gradient
    return rows
