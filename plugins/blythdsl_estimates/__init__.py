"""Estimates from samples, with their standard errors, through any projection."""

from collections.abc import Iterable

from blythdsl.hookspecs import hookimpl
from blythdsl.objects.functions import Function, Functional
from blythdsl_estimates import queries


@hookimpl
def blythdsl_functions() -> Iterable[Function]:
    return queries.FUNCTIONS


@hookimpl
def blythdsl_functionals() -> Iterable[Functional]:
    return queries.FUNCTIONALS
