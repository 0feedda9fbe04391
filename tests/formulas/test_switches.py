"""The places of a formula's kinks, jumps and equality sets."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binomtest

from blythdsl.analysis.breakpoints import Change, Switch, SwitchSearch
from blythdsl.formula import apply, compare, exp, opaque, var

A, P = var("a"), var("p")


def places(formula, x, low, high, values=None):
    return SwitchSearch(Switch.all_in(formula, along=x), x).run(low, high, values)


def test_an_equality_is_placed_at_the_written_fraction():
    size = A * compare("eq", P, Fraction(1, 6))
    assert [switch.change for switch in Switch.all_in(size)] == [Change.EQUALITY]
    assert places(size, P, 0, 1).at.tolist() == [1 / 6]


def test_every_step_of_a_staircase_is_placed():
    found = places(apply("ceil", A / 12), A, 0, 5000)
    assert found.complete.all() and found.at.tolist() == list(range(0, 5001, 12))
    found = places(apply("floor", A + exp(A)), A, 0.1, 5)
    assert found.at + np.exp(found.at) == pytest.approx(np.arange(2, 154), rel=1e-14)
    assert not places(apply("floor", A), A, 0, np.inf).complete.any()


def test_the_ends_of_wilsons_intervals():
    counts = np.arange(1, 200)
    z = 1.959963984540054
    misses = compare("gt", abs(A - P), z * (P * (1 - P) / 200) ** Fraction(1, 2))
    jumps = [switch for switch in Switch.all_in(misses) if switch.change is Change.JUMP]
    found = SwitchSearch(jumps, P).run(0, 1, {"a": counts / 200})
    ends = [binomtest(k, 200).proportion_ci(method="wilson") for k in counts]
    assert found.complete.all() and found.at == pytest.approx(np.ravel(ends), rel=1e-12)


def test_a_switch_with_no_formula_is_not_taken_for_none():
    assert not places(compare("lt", opaque(np.cos, A), 0), A, 0, 9).complete.any()
