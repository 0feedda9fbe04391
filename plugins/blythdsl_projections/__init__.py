"""Relative-entropy projections and large deviations."""

from collections.abc import Iterable

from blythdsl.hookspecs import hookimpl
from blythdsl.objects.context import Backend
from blythdsl.objects.functions import Function
from blythdsl_projections import backends, queries


@hookimpl
def blythdsl_functions() -> Iterable[Function]:
    return queries.FUNCTIONS


@hookimpl
def blythdsl_projection_backends() -> Iterable[Backend]:
    return backends.BACKENDS
