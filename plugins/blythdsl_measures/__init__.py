"""Measures and tables: masses, posteriors and functionals."""

from collections.abc import Iterable

from blythdsl.hookspecs import hookimpl
from blythdsl.objects.context import Backend
from blythdsl.objects.functions import Function, Functional
from blythdsl_measures import finite, integrals, moments, optima, special


@hookimpl
def blythdsl_functions() -> Iterable[Function]:
    return finite.FUNCTIONS + integrals.FUNCTIONS + optima.FUNCTIONS + special.FUNCTIONS


@hookimpl
def blythdsl_measure_backends() -> Iterable[Backend]:
    return integrals.BACKENDS


@hookimpl
def blythdsl_functionals() -> Iterable[Functional]:
    return moments.FUNCTIONALS + finite.FUNCTIONALS
