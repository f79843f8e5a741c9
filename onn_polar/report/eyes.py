"""The eye or the constellation, before and after a receiver."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import resample_poly
from torch import Tensor

from onn_polar.detectors.front_end import in_margins
from onn_polar.detectors.net import ChannelNet
from onn_polar.link.margins import centre
from onn_polar.modulation.base import labels, parts
from onn_polar.report.curves import COLOURS

_POINTS = 16  # drawn for each symbol
_TRACES = 1200


def _draw_eye(axes: Axes, samples: Any, phase: int) -> None:
    """Of samples [symbols, some], with the symbols at that one of them."""
    dense = resample_poly(samples.ravel()[phase:], _POINTS, samples.shape[1])
    traces = sliding_window_view(dense, 2 * _POINTS + 1)[8 * _POINTS :: _POINTS][:_TRACES]
    times = np.broadcast_to(np.linspace(-1, 1, traces.shape[1]), traces.shape)
    lines = np.stack([times, traces], axis=2)
    axes.add_collection(LineCollection([*lines], color=COLOURS[0], alpha=0.07, linewidth=0.7))
    axes.autoscale()
    axes.set(xlim=(-1, 1), xticks=(-1, 0, 1), xlabel="time (symbols)")


def _draw_constellation(axes: Axes, points: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=2, color=COLOURS[0], alpha=0.35, linewidths=0)
    axes.set(aspect="equal", xlabel="I", ylabel="Q")


def _estimates(net: ChannelNet, frames: Tensor, llr: Tensor) -> tuple[Tensor, str]:
    """Of the symbols, [symbols, axes]."""
    modulation, length = net.modulation, frames.shape[1] - 2 * net.margin
    if net.front_end and modulation.bits > 1:
        scaled = in_margins(net.scaled(frames, length), length, net.shape.reach)
        return net.front_end(scaled).flatten(0, 1), "the front end's estimates"
    shares = (llr.view(-1, modulation.bits) @ (0.5 - labels(modulation.bits).T)).softmax(dim=1)
    return shares @ parts(modulation.points), "each symbol's expected value"


@torch.no_grad()
def draw_eyes(pair: Any, net: ChannelNet, frames: Tensor, llr: Tensor, most: int) -> None:
    """On two axes, for up to `most` symbols of frames with their margins, and their LLRs."""
    count, axes = min(most, len(llr) // net.modulation.bits), net.modulation.axes
    estimates, what = _estimates(net, frames, llr)
    after = estimates[:count].numpy()
    before = centre(frames, frames.shape[1] - 2 * net.margin).flatten(0, 1)[:count].numpy()
    likeness = np.abs((before - before.mean(axis=0)).T @ after).sum(axis=1)
    phase = int(likeness.argmax()) // axes
    if axes == 2:
        _draw_constellation(pair[0], before[:, 2 * phase :][:, :2])
        _draw_constellation(pair[1], after)
    else:
        _draw_eye(pair[0], before, phase)
        _draw_eye(pair[1], after, 0)
    pair[0].set_title("Before the receiver:\nthe samples, once they are timed", fontsize="medium")
    pair[1].set_title(f"After the receiver:\n{what}", fontsize="medium")


def eye_figure(net: ChannelNet, frames: Tensor, llr: Tensor, most: int) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    draw_eyes(figure.subplots(1, 2), net, frames, llr, most)
    return figure
