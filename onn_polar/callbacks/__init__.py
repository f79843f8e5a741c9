"""Lightning callbacks. The presets in the top-level callbacks/ folder attach them."""

from onn_polar.callbacks.checkpoint import SafeCheckpoint
from onn_polar.callbacks.dashboard import Dashboard
from onn_polar.callbacks.drift import NeuronDrift
from onn_polar.callbacks.error_rates import ErrorRates
from onn_polar.callbacks.gram import GramSpectrum
from onn_polar.callbacks.mse import MeanSquaredError
from onn_polar.callbacks.progress import StepProgress
from onn_polar.callbacks.theory import TheoryPredictions

__all__ = [
    "Dashboard",
    "ErrorRates",
    "GramSpectrum",
    "MeanSquaredError",
    "NeuronDrift",
    "SafeCheckpoint",
    "StepProgress",
    "TheoryPredictions",
]
