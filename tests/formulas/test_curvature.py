"""Bounds from below on the second derivative of a sum of logarithms, against mpmath's."""

import mpmath as mp
import numpy as np
import pytest

from blythdsl.analysis.magnitudes import SumOfLogs
from blythdsl.formula import apply, exp, log, var

X = var("x")
TAILS = {
    "log_ndtr": mp.ncdf,
    "log_expit": mp.sigmoid,
    "log_gammainc": lambda x, a: mp.gammainc(a, 0, x, regularized=True),
    "log_gammaincc": lambda x, a: mp.gammainc(a, x, regularized=True),
    "log_betainc": lambda x, a, b: mp.betainc(a, b, 0, x, regularized=True),
    "log_betaincc": lambda x, a, b: mp.betainc(b, a, 0, 1 - x, regularized=True),
}


def least(terms, low, high):
    box = {"x": (np.array([low]), np.array([high]))}
    with np.errstate(all="ignore"):
        return np.ravel(SumOfLogs(terms, [X]).least_curvature(box))[0]


def curves(op, rng):
    """A tail's arguments, as parabolas about x = 1."""
    count = {"log_ndtr": 1, "log_expit": 1, "log_gammainc": 2, "log_gammaincc": 2}.get(op, 3)
    levels = 10 ** rng.uniform(-1.5, 2, count)
    if count == 1:
        levels = rng.normal(0, 6, 1)
    # A large bend with no slope tries the limits on a tail's slopes, and the reverse its curvature.
    slopes, bends = levels * rng.normal(size=(2, count)) * (rng.random((2, count)) < 0.6)
    if count == 3:
        levels[0], slopes[0], bends[0] = rng.uniform(0.01, 0.99), 0, 0
    rows = np.c_[levels, slopes, bends].tolist()
    return lambda x: [level + slope * (x - 1) + bend * (x - 1) ** 2 for level, slope, bend in rows]


@pytest.mark.parametrize("op", TAILS)
def test_a_tail_bends_down_no_more_than_its_bound(op):
    rng = np.random.default_rng(5)
    for _ in range(40):
        args = curves(op, rng)
        with mp.workdps(40):
            exact = mp.diff(lambda x, args=args: mp.log(TAILS[op](*args(x))), 1, 2, h=1e-10)
        assert -np.inf < least([apply(op, *args(X))], 1.0, 1.0) <= exact + 1e-12


def test_a_mixture_bends_down_no_more_than_its_sharpest_part():
    mixture = log(exp(-8 * (X - 40) ** 2) + 3 * exp(-2 * X**2))
    assert least([mixture], -100.0, 100.0) == pytest.approx(-16)


def test_like_terms_add_their_curvatures():
    assert least([-k * (X - k) ** 2 for k in range(1, 21)], 0.0, 9.0) == pytest.approx(-420)


@pytest.mark.parametrize("term", [-abs(X), apply("min", X, 0), apply("floor", X), log(abs(X))])
def test_a_kink_a_jump_or_a_pole_has_no_bound(term):
    assert least([term, -(X**2)], -0.5, 0.5) == -np.inf
    assert least([term, -(X**2)], 0.25, 0.5) > -np.inf


def test_a_beta_tail_has_no_bound_in_its_point():
    assert least([apply("log_betainc", X, 2 + X, 3)], 0.25, 0.5) == -np.inf
