"""A decoder as an ONNX model, written only after ONNX Runtime has decoded as the library does."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from onn_polar import __version__
from onn_polar.decoders.base import Decoder
from onn_polar.detectors.net import ChannelNet
from onn_polar.errors import InputError
from onn_polar.files.outputs import replacing
from onn_polar.files.paths import PathLike
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream, random_source

_OPSET = 18
_CHECKED_FRAMES, _CHECKED_TRELLISES = 1000, 5
_TIE = 1e-4  # of the scores' typical size: a decision this close may round either way


def _first_line(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def _traced(module: torch.nn.Module, example: Tensor, shapes: Any) -> Any:
    try:
        return torch.export.export(module, (example,), dynamic_shapes=shapes, strict=False)
    except RuntimeError:
        # len(y) fixes the batch size, except under the slower tracer, which reads the bytecode.
        return torch.export.export(module, (example,), dynamic_shapes=shapes, strict=True)


def _model(decoder: Decoder, example: Tensor, output: str) -> bytes:
    module, shapes = decoder.as_module(), ({0: torch.export.Dim("frames")},)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the packages that it lacks
    try:
        # A tracer that fails prints its graph so far.
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program: Any = torch.onnx.export(
                _traced(module, example, shapes),
                input_names=["y"],
                output_names=[output],
                dynamic_shapes=shapes,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    # The tracer and the converter each have a family of errors.
    except Exception as error:
        raise InputError(
            f"this decoder cannot be exported ({_first_line(error)}). Your own features and nets "
            "must be torch operations that do not depend on values."
        ) from error
    about = decoder.code.parameters | {"margin": decoder.margin, "onn_polar_version": __version__}
    program.model.metadata_props.update({name: str(value) for name, value in about.items()})
    # Each node would otherwise carry a stack trace, with the paths of this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return bytes(program.model_proto.SerializeToString())


def _run(model: bytes, y: Tensor) -> Tensor:
    from onnxruntime import InferenceSession

    try:
        session = InferenceSession(model, providers=["CPUExecutionProvider"])
        parts = [session.run(None, {"y": part.numpy()})[0] for part in (y[:1], y[1:])]
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot run this decoder ({_first_line(error)})") from error
    return torch.cat([torch.from_numpy(part) for part in parts])


def _checked_detector(decoder: Decoder, net: ChannelNet) -> bytes:
    shape = _CHECKED_TRELLISES, decoder.code.symbols + 2 * net.margin, net.values
    normals = torch.from_numpy(random_source(0, Stream.PROBE).standard_normal(shape)).float()
    y = normals * net.scaling.deviation + net.scaling.mean
    model, expected = _model(decoder, y, "weights"), net.trellis(y, None, decoder.code.n).weights
    if (_run(model, y) - expected[..., 0]).abs().max() > _TIE * expected.abs().max():
        raise InputError(
            "ONNX Runtime gives other weights than this receiver, so nothing was written"
        )
    return model


def _checked_bank(decoder: Decoder) -> bytes:
    model = _model(decoder, torch.ones(3, decoder.code.n), "bits")
    y = Link(decoder.code).draw(_CHECKED_FRAMES, (0.0, 6.0), random_source(0, Stream.PROBE)).y
    expected = decoder.verdicts(y).bits
    differs = _run(model, y) != expected
    sizes = decoder.estimates(y, expected).abs()
    first = differs & (differs.cumsum(dim=1) == 1)
    if wrong := int((first & (sizes > _TIE * sizes.mean())).sum()):
        raise InputError(
            f"ONNX Runtime decodes {wrong:,} of {len(y):,} frames differently from this decoder, "
            "so nothing was written. Your own features and nets must not be random, keep state, "
            "or mix frames."
        )
    return model


def write_onnx(path: PathLike, decoder: Decoder) -> None:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise InputError(
            f"writing ONNX needs {', '.join(missing)}: in a clone, pip install -e '.[onnx]'"
        )
    net = decoder.learned_channel if decoder.gives_llr else None
    model = _checked_detector(decoder, net) if net else _checked_bank(decoder)
    with replacing(path) as stream:
        stream.write(model)
