"""Simulated frames, and their errors."""

import numpy as np
import torch

from onn_polar.link.simulated import Link


def frames(code, count, ebno_db, seed=0):
    return Link(code).draw(count, ebno_db, np.random.default_rng(seed))


def block_errors(bits, sent):
    return int((torch.as_tensor(bits) != sent).any(dim=1).sum())


def save_frames(code, count=200, ebno_db=6.0):
    y, sent, noise_var = frames(code, count, ebno_db)
    np.save("y.npy", y)
    np.save("sent.npy", sent)
    return y, sent, noise_var


def errors_by_decoder(rows):
    return {row["decoder"]: row["block_errors"] for row in rows}
