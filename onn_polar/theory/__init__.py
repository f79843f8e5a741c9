"""The paper's analysis as functions, and bounds that improve on it.

Numbers in brackets are the paper's equations.
"""

from onn_polar.theory.certificate import certify
from onn_polar.theory.dynamics import (
    Linearisation,
    drift_radius,
    gain_db,
    mse_bound,
    mse_bound_db,
    stable_step,
)
from onn_polar.theory.error_bounds import (
    bit_error_bound,
    bler_bound,
    disagreement_bound,
    oracle_ber_bound,
    sequential_ber_bound,
    sharp_bit_error_bound,
)
from onn_polar.theory.generalization import generalization_gap, population_bound
from onn_polar.theory.gram import (
    allowed_step,
    concentration_width,
    empirical_gram,
    gram_conditions,
    h_infinity,
    lambda0,
    required_width,
    stability_radius,
)
from onn_polar.theory.margins import (
    GaussianMargins,
    MeasuredMargins,
    ga_error_rate,
    ga_means,
    llr_threshold,
)
from onn_polar.theory.prediction import predicted_excess
from onn_polar.theory.references import (
    normal_approximation,
    reference_rows,
    union_bound,
    weight_enumerator,
)
from onn_polar.theory.result import Result

__all__ = [
    "GaussianMargins",
    "Linearisation",
    "MeasuredMargins",
    "Result",
    "allowed_step",
    "bit_error_bound",
    "bler_bound",
    "certify",
    "concentration_width",
    "disagreement_bound",
    "drift_radius",
    "empirical_gram",
    "ga_error_rate",
    "ga_means",
    "gain_db",
    "generalization_gap",
    "gram_conditions",
    "h_infinity",
    "lambda0",
    "llr_threshold",
    "mse_bound",
    "mse_bound_db",
    "normal_approximation",
    "oracle_ber_bound",
    "population_bound",
    "predicted_excess",
    "reference_rows",
    "required_width",
    "sequential_ber_bound",
    "sharp_bit_error_bound",
    "stability_radius",
    "stable_step",
    "union_bound",
    "weight_enumerator",
]
