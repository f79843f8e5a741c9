"""Accept tensors and NumPy arrays alike, and answer in the same kind."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.errors import InputError

Array: TypeAlias = Tensor | NDArray[Any]
SameArray = TypeVar("SameArray", Tensor, NDArray[Any])


def as_tensor(name: str, values: object) -> Tensor:
    """Real numbers as a tensor, sharing memory where torch can."""
    if not isinstance(values, Tensor):
        array = np.asarray(values)
        if array.dtype.kind not in "biufc":
            raise InputError(f"{name} must hold numbers, not {array.dtype}")
        # Torch refuses negative strides and foreign byte orders, and warns of read-only memory.
        values = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    if values.is_complex():
        raise InputError(f"{name} must be real; for BPSK on the real axis pass {name}.real")
    return values.detach()


def same_kind(result: Tensor, given: SameArray) -> SameArray:
    """`result` as a tensor on the device of `given`, or as a NumPy array if that is one."""
    if isinstance(given, Tensor):
        return result.to(given.device)
    return result.cpu().numpy()


def _with_length(name: str, values: object, length: int) -> Tensor:
    tensor = as_tensor(name, values)
    if tensor.shape[-1:] != (length,):
        raise InputError(f"{name} must have shape [..., {length}], not {list(tensor.shape)}")
    return tensor


def as_bits(name: str, values: object, length: int) -> Tensor:
    """Zeros and ones of shape [..., length], as int8."""
    tensor = _with_length(name, values, length)
    # A tensor that is being exported has no values to check.
    if not torch.compiler.is_compiling() and ((tensor != 0) & (tensor != 1)).any():
        raise InputError(f"{name} must hold only zeros and ones")
    return tensor.to(torch.int8)


def _as_floats(name: str, values: object, length: int) -> Tensor:
    floats = _with_length(name, values, length)
    return floats if floats.dtype == torch.float64 else floats.float()


def _checked(name: str, floats: Tensor, kind: str, is_wrong: Callable[[Tensor], Tensor]) -> Tensor:
    # The sum is the quick test, but it can overflow on finite values.
    if not math.isfinite(floats.sum()) and len(wrong := is_wrong(floats).nonzero()):
        place = wrong[0].tolist()
        raise InputError(f"{name} must be {kind}, but {name}{place} is {floats[*place].item()}")
    return floats


def as_samples(values: object, length: int) -> Tensor:
    """Finite received samples of shape [..., length], as float32 unless they are float64."""
    return _checked("y", _as_floats("y", values, length), "finite", lambda y: ~y.isfinite())


def _pairs(array: Any) -> Tensor:
    return torch.stack([as_tensor("y", array.real), as_tensor("y", array.imag)], dim=-1)


def samples_of_qpsk(symbols: Any) -> Tensor:
    """Symbols [..., m] of unit energy as samples [..., 2m]. Their N0 is the `noise_var`."""
    return _pairs(symbols).flatten(-2) * math.sqrt(2)


def as_received(given: object, n: int, values: int | None) -> Tensor:
    """Finite frames [..., n * values], from [..., n, values] or that shape itself.

    A complex number is two values. None stands for the plain samples of `as_samples`. Where a bit
    has one value, complex [..., n / 2] is QPSK of unit energy: a bit on each axis, the real first.
    """
    return as_samples(unchecked_received(given, n, values), n * (values or 1))


def unchecked_received(given: object, n: int, values: int | None) -> Tensor:
    """The same, finite or not."""
    array: Any = given if isinstance(given, Tensor) else np.asarray(given)
    shape = list(array.shape)
    is_complex = array.is_complex() if isinstance(array, Tensor) else array.dtype.kind == "c"
    if is_complex and values in (None, 1) and shape[-1:] == [n / 2]:
        return _as_floats("y", samples_of_qpsk(array), n)
    if values is None:
        return _as_floats("y", array, n)
    if is_complex:
        pairs = _pairs(array)
        frames = pairs.flatten(-2) if values > 2 or shape[-1:] == [1] else pairs
        kind = "complex"
    else:
        frames, kind = as_tensor("y", array), "real"
    if frames.shape[-2:] == (n, values):
        frames = frames.flatten(-2)
    elif frames.shape[-1:] != (n * values,) or (kind == "complex" and values % 2):
        raise InputError(
            f"y must have shape [..., {n}{f', {values}' * (values > 1)}], with a complex number "
            f"counted as two values, but it is {kind} {shape}"
        )
    return _as_floats("y", frames, n * values)


def as_llr(values: object, length: int) -> Tensor:
    """As `as_samples`, but infinities are allowed."""
    return _checked("llr", _as_floats("llr", values, length), "numbers", torch.isnan)


def as_noise_var(values: object, y: Tensor) -> Tensor:
    """A number, or one value per frame of `y` [..., n], as float64 of shape [frames]."""
    noise_var = as_tensor("noise_var", values).to(y.device, torch.float64)
    batch = y.shape[:-1]
    if noise_var.shape == (*batch, 1):
        noise_var = noise_var.squeeze(-1)
    if noise_var.numel() == 1:
        noise_var = noise_var.reshape(())
    elif noise_var.shape != batch:
        raise InputError(
            f"noise_var must be a number or one per frame, {list(batch)}, "
            f"not of shape {list(noise_var.shape)}"
        )
    if noise_var.numel() and not 0 < float(noise_var.min()) <= float(noise_var.max()) < math.inf:
        raise InputError("noise_var must be finite and above 0")
    return noise_var.expand(batch).reshape(-1)
