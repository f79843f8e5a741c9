"""Raw captures, resampled by FFT so that they owe nothing to the package's own interpolator."""

from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter, resample

from onn_polar.modulation.registry import MODULATIONS

BRIEF = ["-c", "configs/receiver.yaml", "--model.width=8", "--trainer.max_steps=2"]
BRIEF += ["--trainer.limit_val_batches=0", "--config=callbacks/minimal.yaml"]


def random_symbols(name, count, seed=0):
    import torch

    modulation = MODULATIONS[name]
    bits = np.random.default_rng(seed).integers(2, size=count * modulation.bits, dtype=np.int8)
    return bits, modulation.symbols(torch.from_numpy(bits)).numpy()


def captured(x, factor=1.0, delay=0, taps=(1, 0.3), noise=0.1, gain=1.0, turn=0.0, seed=0):
    """An echo, another rate, silence at both ends, noise, a gain and a carrier offset.

    The factor is rounded to make 200,000 samples into a whole number.
    """
    size = -(-(len(x) + 2000) // 200_000) * 200_000
    y = resample(np.pad(lfilter(taps, 1, x), (0, size - len(x))), round(size * factor))
    y = np.pad(y[: round((len(x) + 1000) * factor)], (delay, 0))
    normals = np.random.default_rng(seed).normal(0, noise, (2, len(y)))
    if not np.iscomplexobj(x):
        return (gain * (y + normals[0])).astype(np.float32)
    y = y + (normals[0] + 1j * normals[1]) / 2**0.5
    return (gain * y * np.exp(1j * turn * np.arange(len(y)))).astype(np.complex64)


def over_audio(source, target, ppm=0, gain=1.0, **changes):
    """From a .wav at 8 kHz to one at 48 kHz, after half a second."""
    x = soundfile.read(source)[0]
    y = captured(x, 6 * (1 + ppm * 1e-6), 24_000, noise=0.08, gain=gain, **changes)
    soundfile.write(target, y, 48_000, "PCM_16")


def over_radio(source, target, ppm=0, gain=1j, turn=2e-4, **changes):
    """Raw complex samples at two a symbol."""
    x = np.fromfile(source, np.complex64)
    taps = (1, 0, 0, 0.2j)
    captured(x, 1 + ppm * 1e-6, 3001, taps, gain=gain, turn=turn, **changes).tofile(target)


def a_file(size, name="file.bin"):
    """A third of it is zeros."""
    data = bytearray(np.random.default_rng(size).bytes(size))
    data[size // 3 : 2 * size // 3] = bytes(2 * size // 3 - size // 3)
    Path(name).write_bytes(data)
    return bytes(data)
