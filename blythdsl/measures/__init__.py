"""What is computed from a measure: mixtures, expectations, tails and posteriors."""

from blythdsl.measures.closed_forms import stable_density, tails
from blythdsl.measures.gaussian import as_normal, normal_law
from blythdsl.measures.likelihoods import likelihood, posterior_components
from blythdsl.measures.mixtures import shape_text

__all__ = [
    "as_normal",
    "likelihood",
    "normal_law",
    "posterior_components",
    "shape_text",
    "stable_density",
    "tails",
]
