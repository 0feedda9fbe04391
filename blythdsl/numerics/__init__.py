"""Numerical methods: arrays in, arrays out."""

from blythdsl.numerics.arrays import Flags, Indices
from blythdsl.numerics.extrapolation import Limit
from blythdsl.numerics.log_integrals import log_integrals
from blythdsl.numerics.poisson_terms import LOG_ROOT_TWO_PI, log_binomial, log_poisson, log_student
from blythdsl.numerics.roots import bisect, find_roots
from blythdsl.numerics.rules import gauss_legendre
from blythdsl.numerics.section_search import section_search
from blythdsl.numerics.stacks import Shifted, Stack
from blythdsl.numerics.subdivision import simplest_between, thinned
from blythdsl.numerics.threads import inner, on_each, product
from blythdsl.numerics.wide import Wide

__all__ = [
    "LOG_ROOT_TWO_PI",
    "Flags",
    "Indices",
    "Limit",
    "Shifted",
    "Stack",
    "Wide",
    "bisect",
    "find_roots",
    "gauss_legendre",
    "inner",
    "log_binomial",
    "log_integrals",
    "log_poisson",
    "log_student",
    "on_each",
    "product",
    "section_search",
    "simplest_between",
    "thinned",
]
