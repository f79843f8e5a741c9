"""`export`: write a trained decoder for use without this package."""

from onn_polar.errors import InputError
from onn_polar.files.checkpoints import weights
from onn_polar.files.checkpoints.onnx import write_onnx
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.paths import PathLike, check_outputs
from onn_polar.files.results.rows import check_suffix
from onn_polar.network.decoding import BankDecoder


def export(
    ckpt_path: PathLike,
    output: PathLike,
    *,
    features: type | str | None = None,
    model: type | str | None = None,
) -> None:
    """The sequential decoder as .onnx, or its weights as .npz or .mat."""
    suffix = check_suffix(output, (".onnx", *weights.SUFFIXES))
    check_outputs([output], [ckpt_path])
    decoder = read_checkpoint(ckpt_path).decoder(None, features, model)
    if not isinstance(decoder, BankDecoder):
        raise InputError(
            "a receiver cannot be exported: the steps of its search depend on the frame. "
            "`predict` writes its LLRs for another decoder."
        )
    if suffix == ".onnx":
        write_onnx(output, decoder)
    else:
        weights.write_weights(output, decoder.bank)
