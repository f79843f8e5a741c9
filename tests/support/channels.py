"""Frames through a channel, and their likelihood by scipy's densities and brute force."""

import itertools
import math

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from onn_polar import PolarCode
from onn_polar.channels.registry import as_channel
from onn_polar.link.simulated import Link

MIXES = ["nonlinear+correlated+rayleigh", "dicode+bursty+student_t+correlated(correlation=-0.5)"]


def draw(name, count, n=8, k=None, ebno_db=2.0):
    link = Link(PolarCode.construct(n, k or n), as_channel(name))
    return link, link.draw(count, ebno_db, np.random.default_rng(1))


def noiseless(channel, words):
    symbols = 1.0 - 2 * np.asarray(words)
    taps = getattr(channel, "taps", [1.0])
    runs = [np.convolve([1] * len(taps) + list(s), taps)[len(taps) :][: len(s)] for s in symbols]
    return np.polyval([*getattr(channel, "polynomial", [1.0])[::-1], 0], np.array(runs))


def channel_log_likelihoods(channel, y, noise_var, words):
    """Of one frame, for each word, by summing over every run of the burst state."""
    y, gain = y.double().numpy().T if y.ndim == 2 else (y.double().numpy(), 1)
    errors, r = y - gain * noiseless(channel, words), getattr(channel, "correlation", 0)
    errors[:, 1:] = (errors[:, 1:] - r * errors[:, :-1]) / math.sqrt(1 - r**2)
    burst, freedom = (
        getattr(channel, "burst_variance", 1),
        getattr(channel, "degrees_of_freedom", 0),
    )
    density = stats.t(freedom, scale=(1 - 2 / freedom) ** 0.5) if freedom else stats.norm()
    runs = np.array(list(itertools.product([0, 1][: 1 + (burst != 1)], repeat=len(y))))
    moves = np.array([[0.99, 0.01], [0.1, 0.9]])
    chance = np.array([10 / 11, 1 / 11])[runs[:, 0]] * moves[runs[:, :-1], runs[:, 1:]].prod(axis=1)
    scale = np.sqrt(noise_var * np.where(runs, burst, 1))
    logs = (density.logpdf(errors[:, None] / scale) - np.log(scale)).sum(axis=2)
    return logsumexp(logs + np.log(chance), axis=1)


def through_channel(code, count, channel="nonlinear", ebno_db=6.0):
    return Link(code, as_channel(channel)).draw(count, ebno_db, np.random.default_rng(5))
