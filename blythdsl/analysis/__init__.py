"""What can be derived from a formula: bounds, proofs, derivatives, series, zeros and jumps."""

from blythdsl.analysis.algebra import (
    Algebra,
    Polynomial,
    TooLarge,
    number_in,
    proportion,
    scaled,
    total,
)
from blythdsl.analysis.bounds import Bounds
from blythdsl.analysis.breakpoints import Change, Switch, SwitchSearch, switches, switches_of
from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.convexity import Along
from blythdsl.analysis.expansion import Expansion
from blythdsl.analysis.features import features_of
from blythdsl.analysis.growth import growth_table
from blythdsl.analysis.intervals import Boxes, enclose, enclosures, has_bounds
from blythdsl.analysis.limits import leading_term
from blythdsl.analysis.minima import minimum_of
from blythdsl.analysis.proofs import LINE, Box, Finding, Range, is_positive, is_regular, range_of
from blythdsl.analysis.series_terms import Undecided
from blythdsl.analysis.solving import coefficients, depends, line_of, solutions
from blythdsl.analysis.steepness import bump_centres, is_steep
from blythdsl.analysis.turning_places import scales, seeds_in, turning_gaps, zero_places

__all__ = [
    "LINE",
    "Algebra",
    "Along",
    "Bounds",
    "Box",
    "Boxes",
    "Change",
    "Expansion",
    "Finding",
    "Polynomial",
    "Range",
    "Switch",
    "SwitchSearch",
    "TooLarge",
    "Undecided",
    "bump_centres",
    "coefficients",
    "depends",
    "derivative",
    "enclose",
    "enclosures",
    "features_of",
    "growth_table",
    "has_bounds",
    "is_positive",
    "is_regular",
    "is_steep",
    "leading_term",
    "line_of",
    "minimum_of",
    "number_in",
    "proportion",
    "range_of",
    "scaled",
    "scales",
    "seeds_in",
    "solutions",
    "switches",
    "switches_of",
    "total",
    "turning_gaps",
    "zero_places",
]
