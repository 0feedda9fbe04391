"""Tables: finite distributions whose rows are the outcomes and whose columns are the variables."""

from blythdsl.tables.codes import Coded, Codes, blocks, looked_up
from blythdsl.tables.columns import read_only
from blythdsl.tables.pictures import bin_edges
from blythdsl.tables.spelling import ByLabel
from blythdsl.tables.stacking import stacked
from blythdsl.tables.table import Table
from blythdsl.tables.tabulation import Listing

__all__ = [
    "ByLabel",
    "Coded",
    "Codes",
    "Listing",
    "Table",
    "bin_edges",
    "blocks",
    "looked_up",
    "read_only",
    "stacked",
]
