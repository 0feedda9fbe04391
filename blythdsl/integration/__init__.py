"""Integrals and sums of formulas against measures, in batches, with a verdict on each."""

from blythdsl.integration.conditionals import normal_moment
from blythdsl.integration.conjugacy import Kernel, log_of_positive
from blythdsl.integration.integral import Integral
from blythdsl.integration.planning import TooManyCoordinates
from blythdsl.integration.splitting import connected, independent_parts, summands

__all__ = [
    "Integral",
    "Kernel",
    "TooManyCoordinates",
    "connected",
    "independent_parts",
    "log_of_positive",
    "normal_moment",
    "summands",
]
