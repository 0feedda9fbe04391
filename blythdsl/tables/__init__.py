"""Tables: finite distributions whose rows are the outcomes and whose columns are the variables."""

from blythdsl.tables.codes import Coded, Codes, Mask, blocks, looked_up
from blythdsl.tables.columns import read_only
from blythdsl.tables.pictures import bin_edges
from blythdsl.tables.stacking import stacked
from blythdsl.tables.table import Table

__all__ = [
    "Coded",
    "Codes",
    "Mask",
    "Table",
    "bin_edges",
    "blocks",
    "looked_up",
    "read_only",
    "stacked",
]
