"""Interval bounds against mpmath, and the proofs and zeros that rest on them."""

import math
from fractions import Fraction
from functools import reduce

import mpmath
import numpy as np
import pytest

from blythdsl.analysis.bounds import FINITE, UNDEFINED
from blythdsl.analysis.intervals import CentredForm, enclose
from blythdsl.analysis.proofs import decide
from blythdsl.analysis.zeros import ZeroSearch
from blythdsl.formula import apply, compare, const, evaluate_formula, exp, log, var, where
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import Finite, integers, interval

X, Y = var("x"), var("y")
UNARY = {
    "abs": abs,
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "log": mpmath.log,
    "log1p": mpmath.log1p,
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    "tanh": mpmath.tanh,
    "erf": mpmath.erf,
    "lgamma": mpmath.loggamma,
    "floor": mpmath.floor,
    "ceil": mpmath.ceil,
    "sign": mpmath.sign,
}
OTHERS = {
    "add": lambda *terms: mpmath.fsum(terms),
    "mul": lambda *factors: reduce(lambda a, b: a * b, factors),
    "pow": mpmath.power,
    "min": min,
    "max": max,
    "lt": lambda a, b: mpmath.mpf(a < b),
    "if": lambda test, a, b: a if test else b,
}


def random_formula(rng, depth):
    if depth == 0:
        return (X, Y, X, Y + 3, X - Fraction(1, 4), 3 * X)[rng.integers(6)]
    op = rng.choice([*UNARY, *["add", "mul", "pow"] * 4, "min", "max", "if", "raise"])
    first, second = random_formula(rng, depth - 1), random_formula(rng, rng.integers(depth))
    if op == "pow":
        return first ** (-2, -1, 2, 3, Fraction(1, 2), Fraction(-3, 2))[rng.integers(6)]
    if op == "raise":
        return abs(first) ** second
    if op == "if":
        return where(compare("lt", first, second), first + 1, second)
    return apply(op, first) if op in UNARY else apply(op, first, second)


def exactly(node, point):
    """Raises ArithmeticError where the value is not a modest real number."""
    if node.op == "var":
        return mpmath.mpf(point[node.value])
    if node.is_constant:
        return mpmath.mpf(float(node.value))
    try:
        value = (UNARY | OTHERS)[node.op](*(exactly(arg, point) for arg in node.args))
    except ValueError:
        raise ArithmeticError from None
    if not isinstance(value, mpmath.mpf) or not abs(value) < 1e6:
        raise ArithmeticError
    return value


@pytest.mark.parametrize("seed", range(3))
def test_bounds_hold_the_exact_value_in_boxes_of_any_width(seed):
    rng = np.random.default_rng(seed)
    checked = 0
    for _ in range(120):
        formula = random_formula(rng, 3)
        points = {name: rng.normal(0, 2, 6) for name in "xy"}
        widths = np.array([0, 0, 1e-9, 1e-2, 1, np.inf])
        boxes = {n: (p - widths * rng.random(6), p + widths) for n, p in points.items()}
        for found in (enclose(formula, boxes), CentredForm(formula, [X, Y]).over(boxes)[0]):
            low, high, regularity, nonzero, _ = np.broadcast_arrays(
                found.low, found.high, found.regularity, found.nonzero, widths
            )
            for row in range(6):
                try:
                    with mpmath.workdps(60):
                        value = exactly(formula, {n: p[row] for n, p in points.items()})
                except ArithmeticError:
                    continue
                checked += 1
                # The reference divides by multiplying, so it is a hair off at whole numbers.
                hair = abs(value) * mpmath.mpf(10) ** -50
                with mpmath.workdps(60):
                    assert low[row] - hair <= value <= high[row] + hair, formula
                assert regularity[row] > UNDEFINED and not (nonzero[row] and value == 0), formula
            undefined = np.isnan(1.0 * evaluate_formula(formula, points))
            huge = np.isinf(low) | np.isinf(high)
            assert not (undefined & (regularity >= FINITE) & ~huge).any(), formula
    assert checked > 500


def test_exact_ends_are_not_widened():
    unit = {"x": (0.0, 1.0)}
    assert enclose(1 - X, unit).ends == (0, 1)
    assert enclose((1 - X**2) ** Fraction(1, 2), unit).ends == (0, 1)
    assert enclose(X / 10, {"x": (0.0, 10.0)}).ends == (0, 1)
    assert enclose(exp(-X), {"x": (0.0, math.inf)}).ends == (0, 1)


def test_underflow_and_overflow_do_not_hide_a_sign():
    positive = {"x": (5e-324, math.inf)}
    assert enclose(exp(-(X**2)) / X**3, positive).is_positive
    assert enclose(log(X**2 + exp(-X)), positive).is_regular
    assert not enclose(X**2, {"x": (0.0, 1.0)}).is_positive
    assert not enclose(log(X), {"x": (0.0, 1.0)}).is_regular


@pytest.mark.parametrize(
    ("claim", "box"),
    [
        (compare("ge", X - apply("log1p", X), 0), {"x": (0, math.inf)}),
        (compare("ge", exp(X) - X - 1, 0), {"x": (-50, 50)}),
        (compare("le", X * (1 - X), 0.25), {"x": (0, 1)}),
        (compare("gt", X**2 - X * Y + Y**2 + 0.1, 0), {"x": (-3, 3), "y": (-3, 3)}),
        (compare("le", apply("max", 0, 1 - abs(X) / Y) ** 2, 1), {"y": (1, math.inf)}),
    ],
)
def test_true_claims_are_proved(claim, box):
    assert decide(claim, box).proved


@pytest.mark.parametrize(
    ("claim", "low", "high"),
    [
        (compare("gt", abs(X - 1.37), 1e-9), 1.37 - 1e-9, 1.37 + 1e-9),
        (compare("lt", exp(-(((X - 5e6) / 1e-3) ** 2)), 0.5), 5e6 - 1e-3, 5e6 + 1e-3),
        (compare("ne", X, Fraction(1, 6)), 1 / 6, 1 / 6),
    ],
)
def test_a_narrow_exception_is_found(claim, low, high):
    found = decide(claim, {})
    assert not found.proved and low <= found.counterexample["x"] <= high


def test_a_claim_is_decided_on_the_domain_itself():
    positive = compare("gt", X, 0)
    assert Product([(X, interval(0, 1, "(]"))]).decide(positive).proved
    assert Product([(X, interval(0, 1, "[]"))]).decide(positive).counterexample == {"x": 0}
    off_centre = compare("gt", abs(X - 2.5), 0.4)
    assert Product([(X, integers(0, math.inf))]).decide(off_centre).proved
    assert Product([(X, Finite((const(1), const(4))))]).decide(off_centre).proved


def test_zeros_of_a_batch_on_the_whole_line():
    sizes = np.array([1e-6, 1.0, 3e7])
    found = ZeroSearch(X * exp(X / Y) - Y, X).run(-np.inf, np.inf, {"y": sizes})
    crossing = found.before * found.after < 0
    assert found.item[crossing].tolist() == [0, 1, 2] and found.continuous[crossing].all()
    omega = float(mpmath.lambertw(1).real)
    assert found.at[crossing] == pytest.approx(omega * sizes, rel=1e-14)


def test_every_zero_of_a_wave_is_found():
    found = ZeroSearch(apply("sin", math.pi * X), X).run(0.5, 1000.5)
    assert found.at == pytest.approx(np.arange(1, 1001), abs=1e-11) and not found.capped.any()


def test_touches_jumps_and_poles_are_told_apart():
    formula = (X - 1) ** 2 * (apply("floor", X / 3) - 0.5) / (X - 5)
    found = ZeroSearch(formula, X).run(0.5, 5.5)
    assert found.at.tolist() == [1, 3, 5]
    assert (found.before * found.after).tolist() == [1, -1, -1]
    assert found.continuous.tolist() == [True, False, False]


def test_rounding_noise_makes_no_change_of_sign():
    found = ZeroSearch(X / (1 - exp(-X)) - 1.05, X).run(0, 10)
    (root,) = found.at[found.before * found.after < 0]
    assert root == pytest.approx(1.05 + float(mpmath.lambertw(-1.05 * math.exp(-1.05)).real))
    assert (found.high[:-1] < 1e-12).all()
