"""Global search on arrays: peaks, sign changes and limits of functions known up to an error."""

from blythdsl.search.axes import Axes, Axis, Fineness, Ladder
from blythdsl.search.breaks import Edge
from blythdsl.search.far_scales import past_far_scales
from blythdsl.search.least_roots import least_root
from blythdsl.search.lines import Curve, along
from blythdsl.search.local_maxima import peaks
from blythdsl.search.minimum import least_value
from blythdsl.search.planes import grid_of
from blythdsl.search.regions import supremum
from blythdsl.search.signs import Ending, SignPattern
from blythdsl.search.suprema import Supremum

__all__ = [
    "Axes",
    "Axis",
    "Curve",
    "Edge",
    "Ending",
    "Fineness",
    "Ladder",
    "SignPattern",
    "Supremum",
    "along",
    "grid_of",
    "least_root",
    "least_value",
    "past_far_scales",
    "peaks",
    "supremum",
]
