"""The columns of the table of functions agree with each other, and with mpmath."""

import mpmath
import numpy as np
import pytest

from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.limits import leading_term
from blythdsl.formula import apply, const, evaluate_formula, var
from blythdsl.formula.elementary import ELEMENTARY

X = var("x")


@pytest.mark.parametrize("at", [0.3, 2.6])
@pytest.mark.parametrize("name", ELEMENTARY)
def test_a_row_is_consistent(name, at):
    row, formula = ELEMENTARY[name], apply(name, X)
    truth = getattr(mpmath, {"abs": "fabs", "lgamma": "loggamma"}.get(name, name))
    value, slope = float(truth(at)), float(mpmath.diff(truth, at))
    assert row.values(at) == pytest.approx(value, rel=1e-14)
    assert row.limits[0] <= value <= row.limits[1]
    assert evaluate_formula(derivative(formula, X), {"x": at}) == pytest.approx(slope)
    assert all(truth(point) == exact for point, exact in row.exact.items())
    assert slope > 0 or not row.rises
    bounds = enclose(formula, {"x": (at - 0.01, at + 0.01)})
    assert bounds.low <= value <= bounds.high
    if value:
        assert leading_term(formula, X, at).coefficient == pytest.approx(value)
    if row.sensitivity:
        assert abs(row.sensitivity(at, value)) >= abs(slope) * (1 - 1e-12)
    if row.inverse and slope:
        places = [float(place.value) for place in row.inverse(const(value), apply)]
        assert np.isclose(places, at).any()
