"""Integrals and sums of formulas against measures, in batches, with a verdict on each."""

from blythdsl.integration.integral import Integral
from blythdsl.integration.planning import TooManyCoordinates
from blythdsl.integration.splitting import connected, independent_parts, summands

__all__ = ["Integral", "TooManyCoordinates", "connected", "independent_parts", "summands"]
