"""A decoder's weights alone: as named arrays, for MATLAB or NumPy, or as a checkpoint."""

from typing import Any

import numpy as np
import torch

from onn_polar.errors import InputError
from onn_polar.files.outputs import replacing
from onn_polar.files.paths import PathLike, check_suffix
from onn_polar.network.bank import Bank, BaseBank
from onn_polar.network.exportable import check_exportable
from onn_polar.network.registry import features_name

SUFFIXES = (".npz", ".mat")
FORMAT_VERSION = 1


def bank_arrays(bank: BaseBank) -> dict[str, Any]:
    check_exportable(bank)
    if not isinstance(bank, Bank):
        raise InputError(
            "weights are exported for the two-layer net (2), and not for nets of your own or "
            "one MLP; write .onnx, which holds any net"
        )
    nets = zip(bank.bits, bank.sizes, strict=True)
    return {
        "first_layer": bank.weight.detach().numpy(),
        "second_layer": bank.signs.detach().numpy() * np.float32(bank.width**-0.5),
        "sizes": np.array(bank.sizes),
        "inputs": np.array([" ".join(bank.features.input_names(*net)) for net in nets]),
        "amplitude": bank.amplitude or 0.0,
        "features": features_name(type(bank.features)),
        "loss": bank.features.loss_name,
        "info_set": np.array(bank.bits),
        "generator": bank.code.generator().numpy(),
        "offset": bank.code.offset().float().numpy(),
    }


def write_weights(path: PathLike, arrays: dict[str, Any]) -> None:
    from scipy.io import savemat

    arrays = {"format_version": FORMAT_VERSION} | arrays
    with replacing(path) as stream:
        if check_suffix(path, SUFFIXES) == ".npz":
            np.savez(stream, **arrays)
        else:
            # MATLAB rounds whatever meets an integer type, so whole numbers go as doubles too.
            whole = (name for name, each in arrays.items() if np.asarray(each).dtype.kind == "i")
            savemat(stream, arrays | {name: np.float64(arrays[name]) for name in whole})


def write_lean_checkpoint(path: PathLike, contents: dict[str, Any]) -> None:
    """Training can go on from it, with an optimiser that starts afresh."""
    fresh = [each | {"state": {}} for each in contents.get("optimizer_states", [])]
    with replacing(path) as stream:
        torch.save(contents | {"optimizer_states": fresh, "callbacks": {}}, stream)
