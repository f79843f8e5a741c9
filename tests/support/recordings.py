"""Recordings through a channel with an echo."""

import numpy as np
from scipy.signal import lfilter

from onn_polar import PolarCode
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.inspection.findings import inspected
from onn_polar.link.frames import TrainingRecord

CODE = PolarCode.construct(64, 32, "5g")


def through(bits, taps=(0.5, 0.8, 0.3), deviation=0.5, seed=0):
    """One continuous stream, so that each frame hears the end of the one before."""
    signal = lfilter(taps, 1, 1.0 - 2 * bits.ravel())
    noise = np.random.default_rng(seed).normal(0, deviation, bits.size)
    return (signal + noise).astype(np.float32).reshape(bits.shape)


def coded(frames=300, code=CODE, seed=1, **channel):
    messages = np.random.default_rng(seed).integers(2, size=(frames, code.k), dtype=np.int8)
    return through(code.encode(messages), seed=seed, **channel), messages


def read(code=CODE, trained=(), **files):
    """A recording, inspected as a command would."""
    recording = read_recording(code, RecordingFiles.of(files))
    return inspected(recording, TrainingRecord(signature=trained))
