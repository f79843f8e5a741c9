"""Polar decoding with wide two-layer ReLU nets, which can learn a channel from a recording.

Names load on first use, so that `--help` is quick and decoding never imports Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onn_polar.channels.base import Channel
    from onn_polar.channels.trellis import Trellis
    from onn_polar.coding.nr import NRCode
    from onn_polar.coding.polar import PolarCode
    from onn_polar.decoders.base import Decoder
    from onn_polar.decoders.ml import MLDecoder
    from onn_polar.decoders.successive import SCDecoder, SCLDecoder
    from onn_polar.decoders.targets import soft_targets
    from onn_polar.errors import InputError
    from onn_polar.evaluation.simulation import simulate
    from onn_polar.files.checkpoints.reader import load_decoder
    from onn_polar.files.results.rows import read_results
    from onn_polar.files.samples.values import read_frames
    from onn_polar.network.features import Features
    from onn_polar.report.plot import plot
    from onn_polar.training.bank import BitwiseONNModule
    from onn_polar.training.data import AWGNPolarDataModule, PolarDataModule
    from onn_polar.training.receiver import ReceiverModule
    from onn_polar.workflows.fit import fit
    from onn_polar.workflows.study import run_study

__version__ = "0.1.0"

__all__ = [
    "AWGNPolarDataModule",
    "BitwiseONNModule",
    "Channel",
    "Decoder",
    "Features",
    "InputError",
    "MLDecoder",
    "NRCode",
    "PolarCode",
    "PolarDataModule",
    "ReceiverModule",
    "SCDecoder",
    "SCLDecoder",
    "Trellis",
    "fit",
    "load_decoder",
    "plot",
    "read_frames",
    "read_results",
    "run_study",
    "simulate",
    "soft_targets",
]

_HOMES = {
    "AWGNPolarDataModule": "training.data",
    "BitwiseONNModule": "training.bank",
    "Channel": "channels.base",
    "Decoder": "decoders.base",
    "Features": "network.features",
    "InputError": "errors",
    "MLDecoder": "decoders.ml",
    "NRCode": "coding.nr",
    "PolarCode": "coding.polar",
    "PolarDataModule": "training.data",
    "ReceiverModule": "training.receiver",
    "SCDecoder": "decoders.successive",
    "SCLDecoder": "decoders.successive",
    "Trellis": "channels.trellis",
    "fit": "workflows.fit",
    "load_decoder": "files.checkpoints.reader",
    "plot": "report.plot",
    "read_frames": "files.samples.values",
    "read_results": "files.results.rows",
    "run_study": "workflows.study",
    "simulate": "evaluation.simulation",
    "soft_targets": "decoders.targets",
}
_PACKAGES = ("callbacks", "theory", "workflows")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"onn_polar.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'onn_polar' has no attribute {name!r}")
    return getattr(import_module(f"onn_polar.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
