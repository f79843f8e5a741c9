"""Scaling each frame to one amplitude, so that a bank gives the same bits at any gain.

On AWGN the best decision does not depend on the gain. A ReLU net's does, since it has learned
samples near +1 and -1: the squared loss makes it bend its output back, and far from the training
frames the bend changes the sign.
"""

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.snr import noise_variance
from onn_polar.modulation.bpsk import mean_amplitude
from onn_polar.simd.launch import Buffer, kernel, share

_CLIP = 2.5  # times a frame's median size
_CERTAIN = 1e4  # times that limit, which still leaves float32 digits for the other samples


def training_amplitude(ebno_db: tuple[float, float] | list[float], rate: float) -> float:
    """The mean of |y| on AWGN, three quarters of the way up a training range.

    Errors are rare, and so a good fit matters most, at the clean end of the range.
    """
    low, high = ebno_db
    return mean_amplitude(noise_variance(low + 0.75 * (high - low), rate))


def _sorted(rows: Tensor) -> Tensor:
    if rows.is_cpu and not torch.compiler.is_compiling():
        return torch.from_numpy(np.sort(rows.detach().numpy()))  # many times faster than torch's
    return rows.sort().values


def _limits(y: Tensor) -> Tensor:
    """Zeros are erasures and equal largest sizes are known bits, so the median is of the others."""
    floats, sizes = torch.finfo(y.dtype), y.abs()
    largest = sizes.amax(dim=1, keepdim=True).clamp(floats.tiny, floats.max)
    others = (sizes > 0) & (sizes < largest)
    ordered = _sorted(torch.where(others, sizes, largest))
    return largest.minimum(_CLIP * ordered.gather(1, others.sum(dim=1, keepdim=True) // 2))


def _clipped(y: Tensor, amplitude: float) -> tuple[Tensor, Tensor]:
    """The frames in units of their limits, and the factors that scale them once clipped."""
    y = y / _limits(y)
    return y, amplitude / y.abs().clamp(max=1).mean(dim=1, keepdim=True).clamp(min=1e-9)


def normalized(y: Tensor, amplitude: float) -> Tensor:
    """Frames [frames, n], clipped and then scaled so that the mean of |y| is `amplitude`.

    They may hold infinities. The clipping keeps a spike or a known bit from shrinking the rest.

    >>> normalized(torch.tensor([[30.0, -10.0, 20.0], [0.2, 0.2, -torch.inf]]), 1.5)
    tensor([[ 2.2500, -0.7500,  1.5000],
            [ 1.0000,  1.0000, -2.5000]])
    """
    y, factors = _clipped(y, amplitude)
    return y.clamp(-1, 1) * factors


@kernel
def _scale(y: Buffer, amplitude: float, out: Buffer, odd: Buffer, member: int, team: int) -> None:
    own, n = share(len(y), member, team), y.shape[1]
    for frame in range(own.start, own.stop):
        samples, total, small = y[frame], 0.0, 0
        for i in range(0, n - 1, 2):  # in pairs, which halves the chain of sums
            total += abs(samples[i]) + abs(samples[i + 1])
        mean = (total + n % 2 * abs(samples[-1])) / n
        least, factor = np.float32(mean / 8), np.float32(amplitude / max(mean, 1e-30))
        for i in range(n):
            small += abs(samples[i]) < least
            out[frame, i] = samples[i] * factor
        odd[frame] = 3 * small > n or not 1e-30 < mean < 1e30


def scaled(y: Tensor, amplitude: float) -> Tensor:
    """The same without the clipping, for SC and for distances, which use large samples well.

    A mean is far quicker than a median, so that is taken only where outliers dwarf the rest.

    >>> scaled(torch.tensor([[30.0, -10.0, 20.0], [0.2, 0.2, -200.0]]), 1.5).tolist()
    [[2.25, -0.75, 1.5], [1.0, 1.0, -1000.0]]
    """
    frames = y.detach().cpu().contiguous()
    out, odd = torch.empty_like(frames), torch.empty(len(y), dtype=torch.bool)
    _scale(frames.numpy(), float(amplitude), out.numpy(), odd.numpy())
    if odd.any():
        rest, factors = _clipped(frames[odd], amplitude)
        out[odd] = rest.clamp(-_CERTAIN, _CERTAIN) * factors
    return out.to(y.device)
