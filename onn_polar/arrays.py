"""Accept tensors and NumPy arrays alike, and answer in the same kind."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.errors import InputError

Array: TypeAlias = Tensor | NDArray[Any]
SameArray = TypeVar("SameArray", Tensor, NDArray[Any])
_Function = TypeVar("_Function", bound=Callable[..., Any])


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


def as_floats(name: str, values: object, length: int) -> Tensor:
    """Numbers of shape [..., length], as float32 unless they are float64."""
    floats = _with_length(name, values, length)
    return floats if floats.dtype == torch.float64 else floats.float()


def _checked(name: str, floats: Tensor, kind: str, is_wrong: Callable[[Tensor], Tensor]) -> Tensor:
    # The sum is the quick test, but it can overflow on finite values.
    if not math.isfinite(floats.sum()) and len(wrong := is_wrong(floats).nonzero()):
        place = wrong[0].tolist()
        raise InputError(f"{name} must be {kind}, but {name}{place} is {floats[*place].item()}")
    return floats


def as_samples(values: object, length: int) -> Tensor:
    """The same for received samples, which must be finite."""
    return _checked("y", as_floats("y", values, length), "finite", lambda y: ~y.isfinite())


def as_llr(values: object, length: int) -> Tensor:
    """As `as_samples`, but infinities are allowed."""
    return _checked("llr", as_floats("llr", values, length), "numbers", torch.isnan)


def as_noise_var(values: object, y: Tensor) -> Tensor:
    """A number, or one value per frame of `y` [..., n], as float64 of shape [frames]."""
    batch = y.shape[:-1]
    if isinstance(values, float) and 0 < values < math.inf:  # as for each block of a simulation
        return y.new_full((batch.numel(),), values, dtype=torch.float64)
    noise_var = as_tensor("noise_var", values).to(y.device, torch.float64)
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


def without_autocast(function: _Function) -> _Function:
    """For arithmetic on the CPU that a caller's autocast must not round."""

    @wraps(function)
    def exact(*args: Any, **options: Any) -> Any:
        with torch.autocast("cpu", enabled=False):
            return function(*args, **options)

    return cast(_Function, exact)
