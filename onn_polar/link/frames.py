"""Received frames: with what was sent, and in the shapes in which users give them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.arrays import as_floats, as_samples, as_tensor
from onn_polar.errors import InputError
from onn_polar.modulation.bpsk import samples_of_qpsk
from onn_polar.sync.template import Template

MAX_VALUES = 32  # real numbers received for each symbol


class Frames(NamedTuple):
    """Simulated frames, whose noise level is known."""

    y: Tensor  # float32 [frames, symbols], or [frames, symbols, d] with several values for each
    messages: Tensor  # int8 [frames, k]
    noise_var: Tensor  # float32 [frames]


class RecordedFrames(NamedTuple):
    """The bits sent are the codewords of `messages` plus `scrambler`."""

    y: Tensor
    messages: Tensor
    scrambler: Tensor | None  # int8 [frames, n]; None if the bits sent are codewords


class TrainingRecord(NamedTuple):
    """What is kept of the frames that a decoder was trained on, to hold later ones against."""

    ebno_db: list[float] | None = None  # the range, if they were simulated
    is_complex: bool = False
    fingerprints: tuple[str, ...] = ()  # of some recorded frames
    signature: tuple[float, ...] = ()  # how the latest recording's samples followed its bits
    channel: str | None = None  # the one that was simulated, if it is built in
    template: Template | None = None  # of the latest recording


def real_pairs(array: Any) -> Tensor:
    """Complex numbers [...] as their two parts [..., 2]."""
    return torch.stack([as_tensor("y", array.real), as_tensor("y", array.imag)], dim=-1)


def as_received(given: object, n: int, values: int | None) -> Tensor:
    """Finite frames [..., n * values], from [..., n, values] or that shape itself.

    A complex number is two values. None stands for the plain samples of `as_samples`. With one
    value each, complex [..., n / 2] is QPSK of unit energy: a bit on each axis, the real first.
    """
    return as_samples(unchecked_received(given, n, values), n * (values or 1))


def unchecked_received(given: object, n: int, values: int | None) -> Tensor:
    """The same, finite or not."""
    array: Any = given if isinstance(given, Tensor) else np.asarray(given)
    shape = list(array.shape)
    is_complex = array.is_complex() if isinstance(array, Tensor) else array.dtype.kind == "c"
    if is_complex and values in (None, 1) and shape[-1:] == [n / 2]:
        return as_floats("y", samples_of_qpsk(real_pairs(array)), n)
    if values is None:
        return as_floats("y", array, n)
    if is_complex:
        pairs = real_pairs(array)
        frames = pairs.flatten(-2) if values > 2 or shape[-1:] == [1] else pairs
        kind = "complex"
    else:
        frames, kind = as_tensor("y", array), "real"
    if frames.shape[-2:] == (n, values):
        frames = frames.flatten(-2)
    elif frames.shape[-1:] != (n * values,) or (kind == "complex" and values % 2):
        wanted = n if values == 1 else f"{n}, {values}"
        raise InputError(
            f"y must have shape [..., {wanted}], with a complex number counted as two values, "
            f"but it is {kind} {shape}"
        )
    return as_floats("y", frames, n * values)
