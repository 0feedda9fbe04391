"""What is computed from a measure: mixtures, expectations, tails and posteriors."""

from blythdsl.measures.closed_forms import tails
from blythdsl.measures.gamma import GAMMA_BY_RATE
from blythdsl.measures.gaussian import GAUSSIAN, as_normal, normal_law
from blythdsl.measures.likelihoods import likelihood, posterior_components
from blythdsl.measures.mixtures import Renamed, shape_text
from blythdsl.measures.multinomial import MULTINOMIAL
from blythdsl.measures.multinormal import (
    MULTINORMAL,
    Gaussian,
    innovations,
    quadratic_form,
    triangular,
)
from blythdsl.measures.pictures import overlaid

__all__ = [
    "GAMMA_BY_RATE",
    "GAUSSIAN",
    "MULTINOMIAL",
    "MULTINORMAL",
    "Gaussian",
    "Renamed",
    "as_normal",
    "innovations",
    "likelihood",
    "normal_law",
    "overlaid",
    "posterior_components",
    "quadratic_form",
    "shape_text",
    "tails",
    "triangular",
]
