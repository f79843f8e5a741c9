"""A second device, for machines that have none: `with emulated(monkeypatch) as gpu`.

Its tensors hold real values in the CPU's memory, and say that they are on cuda:0. Every torch call
is held to CUDA's rules on mixing devices, and each one that would make the host wait is listed.
"""

import copy
import traceback
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_NO_VALUES = {"view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}
_NO_SCALARS = {"cat", "stack", "hstack", "vstack"}  # elsewhere a CPU's 0-d tensor is a number
_FROM_HOST = {"tensor", "as_tensor", "asarray", "new_tensor"}
_READS = {"tolist", "__repr__", "__format__", "__reduce_ex__"}
_WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class OnGPU(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # `Device` sees every call

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        if isinstance(self, nn.Parameter):
            twin = nn.Parameter(twin.cpu(), self.requires_grad)
        return _mark(twin, True)


class _ParameterOnGPU(OnGPU, nn.Parameter):
    pass


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        made = super().__new__(cls)
        made.is_cuda = _is_cuda(device)
        return made


def _is_cuda(where):
    return isinstance(where, OnGPU) if isinstance(where, Tensor) else "cuda" in str(where)


def _mark(tensor, on_gpu):
    kinds = (nn.Parameter, _ParameterOnGPU) if isinstance(tensor, nn.Parameter) else (Tensor, OnGPU)
    tensor.__class__ = kinds[on_gpu]
    return tensor


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _mixed(name):
    return RuntimeError(f"{name}: expected all tensors on one device, but found cuda:0 and cpu")


class _Watch(TorchDispatchMode):
    """Finds the operations whose value or shape the host needs, inside any call."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        is_indexing = func.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_)
        if is_indexing:
            waits = any(index.dtype == torch.bool for index in _tensors(args[1]))
        else:
            waits = bool(_WAITING_TAGS & set(func.tags))
        if waits:
            self.device.wait(str(func))
        return func(*args, **kwargs or {})


class Device(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.syncs, self.calls = [], 0

    def wait(self, what):
        ours = [f for f in traceback.extract_stack() if "onn_polar" in Path(f.filename).parts]
        self.syncs.append(what + "".join(f" at {f.filename}:{f.lineno}" for f in ours[-1:]))

    def _moved(self, name, tensor, args, kwargs):
        given = [*args, *kwargs.values()]
        places = [each for each in given if isinstance(each, str | torch.device | Tensor)]
        on_gpu = _is_cuda(name if name in ("cpu", "cuda") else [*places, tensor][0])
        kinds = [getattr(each, "dtype", each) for each in given]
        dtype = next((each for each in kinds if isinstance(each, torch.dtype)), tensor.dtype)
        crosses = on_gpu != _is_cuda(tensor)
        if crosses and tensor.numel():
            self.wait("a copy between devices")
        return _mark(tensor.to(dtype, copy=crosses or kwargs.get("copy", False)), on_gpu)

    def _check_index(self, name, tensor, index, *value):
        parts = index if isinstance(index, tuple) else (index,)
        arrays = [p for p in parts if isinstance(p, list | np.ndarray) or getattr(p, "ndim", 0)]
        if not _is_cuda(tensor) and any(isinstance(part, OnGPU) for part in arrays):
            raise _mixed(name)
        if _is_cuda(tensor) and not all(isinstance(part, OnGPU) for part in arrays):
            self.wait("an index from the host")
        for each in _tensors(value):
            if _is_cuda(each) != _is_cuda(tensor) and (each.ndim or _is_cuda(each)):
                if arrays:
                    raise _mixed(name)
                self.wait("a copy between devices")

    def _check(self, name, args, kwargs, given):
        """Of a call that has a tensor on the GPU."""
        on_host = [each for each in given if not _is_cuda(each)]
        is_written = (name.endswith("_") and not name.endswith("__")) or name.startswith("__i")
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__"):
            self._check_index(name, *args)
        elif name in _READS or (name == "copy_" and on_host):
            self.wait(name)
        elif name.startswith(("_foreach", "_fused")) or name in _NO_VALUES:
            if any(each.ndim for each in on_host) and name not in _NO_VALUES:
                raise _mixed(name)
        elif any(each.ndim or name in _NO_SCALARS for each in on_host) or (
            is_written and not _is_cuda(given[0])
        ):
            raise _mixed(name)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name in ("to", "cpu", "cuda") and "meta" not in map(str, args[1:2]):
            return self._moved(name, args[0], args[1:], kwargs)
        given = _tensors(args, kwargs)
        has_gpu = any(map(_is_cuda, given))
        if name == "__get__" and has_gpu and func.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[func.__self__.__name__]
        if name == "__set__" and func.__self__.__name__ == "data":
            _mark(args[0], _is_cuda(args[1]))
            return func(*args)
        if func is torch.autograd.grad:
            found = zip(func(*args, **kwargs), _tensors(args[1]), strict=True)
            return tuple(_mark(gradient.clone(), _is_cuda(of)) for gradient, of in found)
        on_gpu = _is_cuda(args[0]) if name == "__getitem__" else has_gpu
        if kwargs.get("device") is not None and name not in ("device", "_parse_to"):
            on_gpu = _is_cuda(kwargs["device"])
            if name in _FROM_HOST and given:
                return self._moved("to", given[0], (), kwargs)
            kwargs["device"] = "cpu" if on_gpu else kwargs["device"]
        if kwargs.get("generator") and getattr(kwargs["generator"], "is_cuda", False) != on_gpu:
            raise _mixed(name)
        if name in _FROM_HOST and on_gpu and not _tensors(args[-1]):
            self.wait("a copy between devices")
        if has_gpu:
            self._check(name, args, kwargs, given)
        self.calls += on_gpu
        with _Watch(self) if has_gpu and name not in ("__get__", "__set__") else nullcontext():
            result = func(*args, **kwargs)
        for tensor in _tensors(result):
            if on_gpu and not any(tensor is each for each in given):
                _mark(tensor, True)
        return result


@contextmanager
def emulated(monkeypatch):
    """Lightning, too, finds one GPU in this block."""
    device, backward = Device(), torch.autograd.function.BackwardCFunction.apply

    def checked_backward(context, *errors):
        """The engine calls it with the mode off, and with tensors of its own making."""
        if not any(map(_is_cuda, _tensors(context.saved_tensors))):
            return backward(context, *errors)
        with copy.copy(device):
            return backward(context, *(_mark(each.clone(), True) for each in errors))

    answers = {"is_available": True, "device_count": 1, "current_device": 0, "set_device": None}
    answers |= {"get_device_name": "emulated", "get_device_capability": (7, 0), "synchronize": None}
    answers |= {"device_of": nullcontext(), "get_rng_state_all": [], "set_rng_state_all": None}
    answers |= {"is_current_stream_capturing": False}
    with monkeypatch.context() as patch, device:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        # Optimisers ask whether a graph is being captured, which a CUDA build asks the driver.
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch.autograd.function.BackwardCFunction, "apply", checked_backward)
        yield device
