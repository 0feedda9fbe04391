"""The small numerical and symbolic tools that many solvers share."""

import math
from fractions import Fraction

import numpy as np
import pytest

from blythdsl.analysis.limits import LeadingTerm, leading_term
from blythdsl.formula import apply, exp, log, var
from blythdsl.formula.build import transform
from blythdsl.formula.signs import plain_powers
from blythdsl.numerics.extrapolation import Limit
from blythdsl.numerics.log_integrals import log_integrals
from blythdsl.numerics.roots import bisect
from blythdsl.numerics.rules import gauss_legendre
from blythdsl.numerics.section_search import section_search

X, Y, HALF = var("x"), var("y"), Fraction(1, 2)


@pytest.mark.parametrize("trials", [1, 2, 15])
def test_bisection_ends_at_neighbouring_floats_in_either_order(trials):
    edges = np.array([0.3, -1e-9, 7.0])
    inside, outside = bisect(lambda x: x >= edges, edges + 5, edges - 3, trials=trials)
    assert (inside == edges).all()
    assert (outside == np.nextafter(edges, -np.inf)).all()
    assert bisect(lambda x: x <= 0.3, 0, 1, trials=trials)[0] == 0.3


def test_section_search_finds_kinks():
    places, _ = section_search(lambda x: abs(x - [0.1, 0.77]), np.zeros(2), np.ones(2))
    assert places == pytest.approx([0.1, 0.77], abs=1e-12)


def test_gauss_legendre_on_panels():
    nodes, weights = gauss_legendre(3, np.array([0.0, 1.0]), np.array([1.0, 3.0]))
    assert (nodes**5 * weights).sum(axis=1) == pytest.approx([1 / 6, 728 / 6])


def test_aitken_is_exact_on_a_geometric_sequence():
    assert Limit.aitken(3 + 0.7 ** np.arange(4)) == pytest.approx([3, 3])


@pytest.mark.parametrize("peers", [None, -np.inf])
def test_log_integrals_of_peaks_far_below_the_floats(peers):
    centres = np.array([0.3, 2.0, 0.0])

    def peak(item, x):
        return -2000 - (x - centres[item, None]) ** 2 / 2e-4, x[..., None]

    panels = np.array([0, 1]), np.full(2, -5.0), np.full(2, 5.0)
    logs, means = log_integrals(peak, panels, 3, 1, 1e-10, peers)
    each = -2000 + math.log(2e-4 * math.pi) / 2
    assert means[:, -1].max() <= 1e-10
    assert logs == pytest.approx([each, each, -np.inf], abs=1e-9)
    assert means[:, 0] == pytest.approx(centres)


def test_transform_rewrites_innermost_first():
    def step(node):
        return node.args[0].args[0] if node.op == "log" and node.args[0].op == "exp" else None

    assert transform([log(Y) + 1, Y], step, {Y: exp(X)}) == (X + 1, exp(X))


def test_plain_powers_keeps_every_value():
    assert plain_powers(abs(X) ** 2 + ((X**2 + Y**2) ** HALF) ** 2) is 2 * X**2 + Y**2
    for kept in ((X**HALF) ** 2, (X**2) ** HALF, abs(X) ** 3):
        assert plain_powers(kept) is kept
    assert plain_powers((X**HALF) ** 2, defined=True) is X


def test_leading_terms():
    assert leading_term(3 * log(X) / X, X, 0) == LeadingTerm(-3, (1, 1, 0))
    assert leading_term(exp(-(X**2)), X, -math.inf) == LeadingTerm(1, (0, 0, 0), -1, True)
    assert isinstance(leading_term(apply("sin", X), X, math.inf), str)
