"""Sets of distributions: as written, as constraints on a table, and the check of an answer."""

from blythdsl.sets.claims import Claim, EntropyBall
from blythdsl.sets.constraints import (
    Ball,
    Constraint,
    Linear,
    Margin,
    Never,
    Origin,
    Piece,
    RowBound,
    Single,
    View,
)
from blythdsl.sets.derivatives import Response, Reweighting, statistic_of, with_numbers
from blythdsl.sets.distances import divergence_function, probabilities_of
from blythdsl.sets.divergences import EUCLIDEAN, RELATIVE_ENTROPY, TOTAL_VARIATION, Divergence
from blythdsl.sets.duality import Multipliers, Tilt, fullest
from blythdsl.sets.forward import (
    GAP,
    Empty,
    Extreme,
    ForwardProblem,
    GreatestMean,
    Solution,
    relative_entropy,
)
from blythdsl.sets.functionals import define_functional
from blythdsl.sets.fusion import Fusion
from blythdsl.sets.lowering import lower, lower_at, lower_on, lower_quantity, lower_quantity_on
from blythdsl.sets.margins import labels_text
from blythdsl.sets.ranges import Range, affine
from blythdsl.sets.scales import extent, spread
from blythdsl.sets.simplify import simplified
from blythdsl.sets.statistics import Central, Distance, Mean, Quantile, Statistic, TailMean, Term
from blythdsl.sets.system import LinearSystem
from blythdsl.sets.table_functionals import table_functional
from blythdsl.sets.tilted import Tilted
from blythdsl.sets.verification import TOLERANCE, read, residual, verify
from blythdsl.sets.written import OverSelf, Set, Unknown

__all__ = [
    "EUCLIDEAN",
    "GAP",
    "RELATIVE_ENTROPY",
    "TOLERANCE",
    "TOTAL_VARIATION",
    "Ball",
    "Central",
    "Claim",
    "Constraint",
    "Distance",
    "Divergence",
    "Empty",
    "EntropyBall",
    "Extreme",
    "ForwardProblem",
    "Fusion",
    "GreatestMean",
    "Linear",
    "LinearSystem",
    "Margin",
    "Mean",
    "Multipliers",
    "Never",
    "Origin",
    "OverSelf",
    "Piece",
    "Quantile",
    "Range",
    "Response",
    "Reweighting",
    "RowBound",
    "Set",
    "Single",
    "Solution",
    "Statistic",
    "TailMean",
    "Term",
    "Tilt",
    "Tilted",
    "Unknown",
    "View",
    "affine",
    "define_functional",
    "divergence_function",
    "extent",
    "fullest",
    "labels_text",
    "lower",
    "lower_at",
    "lower_on",
    "lower_quantity",
    "lower_quantity_on",
    "probabilities_of",
    "read",
    "relative_entropy",
    "residual",
    "simplified",
    "spread",
    "statistic_of",
    "table_functional",
    "verify",
    "with_numbers",
]
