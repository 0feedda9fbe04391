"""What can be derived from a formula: bounds, proofs, derivatives, series, zeros and jumps."""

from blythdsl.analysis.algebra import Algebra, Polynomial, TooLarge
from blythdsl.analysis.asymptotics import Asymptotics
from blythdsl.analysis.bounds import Bounds
from blythdsl.analysis.breakpoints import Change, Switch, SwitchSearch
from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.convexity import Along
from blythdsl.analysis.features import features_of
from blythdsl.analysis.growth import growth_table
from blythdsl.analysis.intervals import enclose, enclosures, has_bounds
from blythdsl.analysis.like_terms import by_shape
from blythdsl.analysis.limits import leading_term
from blythdsl.analysis.minima import minimum_of
from blythdsl.analysis.proofs import Box, Finding
from blythdsl.analysis.solving import coefficients, line_of, solutions
from blythdsl.analysis.turning_places import bump_edges, scales, seeds_in, zero_places

__all__ = [
    "Algebra",
    "Along",
    "Asymptotics",
    "Bounds",
    "Box",
    "Change",
    "Finding",
    "Polynomial",
    "Switch",
    "SwitchSearch",
    "TooLarge",
    "bump_edges",
    "by_shape",
    "coefficients",
    "derivative",
    "enclose",
    "enclosures",
    "features_of",
    "growth_table",
    "has_bounds",
    "leading_term",
    "line_of",
    "minimum_of",
    "scales",
    "seeds_in",
    "solutions",
    "zero_places",
]
