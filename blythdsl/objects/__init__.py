"""The values of the language: immutable descriptions that do no solving."""

from blythdsl.objects.approximations import stand_in
from blythdsl.objects.boxes import Product
from blythdsl.objects.compounds import Hierarchy, Rows, sample_of
from blythdsl.objects.digits import cell_text, label_text
from blythdsl.objects.domains import RowSize, symbol_of
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.pictures import Layer, Picture
from blythdsl.objects.points import Points
from blythdsl.objects.probes import probe_points, scattered
from blythdsl.objects.replays import Expression, Observer
from blythdsl.objects.signatures import Signature
from blythdsl.objects.sizes import check_cells
from blythdsl.objects.summaries import Block, Facts, Grid, Verdict
from blythdsl.objects.values import Deferred, NeedsNumbers, Record, Value

__all__ = [
    "Block",
    "Deferred",
    "Evidence",
    "Expression",
    "Facts",
    "Grid",
    "Hierarchy",
    "Layer",
    "NeedsNumbers",
    "Observer",
    "Picture",
    "Points",
    "Product",
    "Record",
    "RowSize",
    "Rows",
    "Signature",
    "Value",
    "Verdict",
    "cell_text",
    "check_cells",
    "label_text",
    "probe_points",
    "sample_of",
    "scattered",
    "stand_in",
    "symbol_of",
]
