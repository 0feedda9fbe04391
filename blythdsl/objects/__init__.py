"""The values of the language: immutable descriptions that do no solving."""

from blythdsl.objects.approximations import stand_in
from blythdsl.objects.boxes import Product
from blythdsl.objects.compounds import Hierarchy, Rows, sample_of
from blythdsl.objects.digits import cell_text, label_text
from blythdsl.objects.domains import RowSize, symbol_of
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.pictures import Layer, Picture
from blythdsl.objects.points import Points, constants_at, count_of, point_text, rows_of, values_at
from blythdsl.objects.probes import cells_of, plainest, probe_points, scattered
from blythdsl.objects.replays import Expression, Observer
from blythdsl.objects.signatures import Signature
from blythdsl.objects.sizes import check_cells
from blythdsl.objects.summaries import Block, Facts, Grid, Sentence, Verdict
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
    "Sentence",
    "Signature",
    "Value",
    "Verdict",
    "cell_text",
    "cells_of",
    "check_cells",
    "constants_at",
    "count_of",
    "label_text",
    "plainest",
    "point_text",
    "probe_points",
    "rows_of",
    "sample_of",
    "scattered",
    "stand_in",
    "symbol_of",
    "values_at",
]
