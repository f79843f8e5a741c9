"""`export`: write a trained decoder for use without this package."""

from onn_polar.detectors.exportable import detector_arrays
from onn_polar.files.checkpoints import weights
from onn_polar.files.checkpoints.onnx import write_onnx
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.outputs import check_outputs
from onn_polar.files.paths import PathLike, check_suffix


def export(
    ckpt_path: PathLike,
    output: PathLike,
    *,
    features: type | str | None = None,
    model: type | str | None = None,
) -> None:
    """A bank's decoder or a receiver's detector as .onnx, or its weights as .npz or .mat.

    A .ckpt is the checkpoint without the optimiser's and the callbacks' state, for sharing.
    """
    suffix = check_suffix(output, (".onnx", *weights.SUFFIXES, ".ckpt"))
    checkpoint = read_checkpoint(ckpt_path)
    check_outputs([output], [checkpoint.path])
    if suffix == ".ckpt":
        weights.write_lean_checkpoint(output, checkpoint.contents)
    elif suffix == ".onnx":
        write_onnx(output, checkpoint.decoder(None, features, model, normalize=True))
    elif checkpoint.takes_any_code and (net := checkpoint.decoder().learned_channel):
        weights.write_weights(output, detector_arrays(net))
    else:
        weights.write_weights(output, weights.bank_arrays(checkpoint.bank(features, model)))
