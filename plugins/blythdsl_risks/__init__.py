"""Decision theory: Bayes rules, risk, Blyth's method, admissibility and minimax."""

from collections.abc import Iterable

from blythdsl.hookspecs import hookimpl
from blythdsl.objects.context import Backend
from blythdsl.objects.functions import Function
from blythdsl_risks import backends, queries


@hookimpl
def blythdsl_functions() -> Iterable[Function]:
    return queries.FUNCTIONS


@hookimpl
def blythdsl_risk_backends() -> Iterable[Backend]:
    return backends.BACKENDS


@hookimpl
def blythdsl_measure_backends() -> Iterable[Backend]:
    return backends.MEASURE_BACKENDS
