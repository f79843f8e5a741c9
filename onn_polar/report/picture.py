"""The picture that the link example sends, and the figure of its arrival."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread, imsave
from torch import Tensor

from onn_polar.detectors.net import ChannelNet
from onn_polar.report.eyes import draw_eyes

_SYMBOLS = 4096


def sample_picture() -> bytes:
    """A Julia set, as a JPEG of some 15 kB."""
    real, imaginary = np.meshgrid(np.linspace(-1.5, 1.5, 300), np.linspace(-1, 1, 200))
    z, steps = real + 1j * imaginary, np.zeros(real.shape)
    for _ in range(120):
        is_near = np.abs(z) < 2
        z, steps = np.where(is_near, z * z + (-0.8 + 0.156j), z), steps + is_near
    imsave(data := io.BytesIO(), np.sqrt(steps), cmap="magma", format="jpg")
    return data.getvalue()


def arrival_figure(net: ChannelNet, frames: Tensor, llr: Tensor, file: Path, title: str) -> Figure:
    """The eye before and after the receiver, and the file if it is a picture."""
    figure = Figure(figsize=(11, 3.7), layout="constrained")
    *eyes, arrived = figure.subplots(1, 3, width_ratios=(1, 1, 1.25))
    draw_eyes(eyes, net, frames, llr, _SYMBOLS)
    try:
        arrived.imshow(imread(file))
    except (OSError, SyntaxError):  # which is how Pillow refuses a .png
        arrived.text(0.5, 0.5, "(no picture)", ha="center")
    arrived.set_axis_off()
    arrived.set_title(f"On arrival:\n{file.stat().st_size:,} bytes", fontsize="medium")
    figure.suptitle(title, fontsize=11)
    return figure
