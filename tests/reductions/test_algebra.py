"""The exact algebra and the interval bounds, against plain evaluation of random formulas."""

from fractions import Fraction

import numpy as np
import pytest
from blythdsl_risks.analysis.equivariance import degree_of
from blythdsl_risks.analysis.invariants import radial_form

from blythdsl.analysis.algebra import Algebra
from blythdsl.analysis.intervals import enclose
from blythdsl.formula import apply, const, evaluate_formula, var

X, Y = var("x"), var("y")
BOX = {"x": (0.2, 3.0), "y": (-2.0, 2.0)}
EXPONENTS = (-2, -1, 2, 3, Fraction(1, 2), Fraction(-3, 2))


def random_formula(rng, depth):
    if depth == 0:
        return (X, Y, X, Y, const(2), const(Fraction(-1, 3)))[rng.integers(6)]
    op = rng.choice(["add", "add", "mul", "mul", "pow", "pow", "abs", "exp", "log", "max"])
    first = random_formula(rng, depth - 1)
    if op == "pow":
        return first ** EXPONENTS[rng.integers(len(EXPONENTS))]
    if op in ("abs", "exp", "log"):
        return apply(op, first)
    return apply(op, first, random_formula(rng, depth - 1))


@pytest.mark.parametrize("seed", range(4))
def test_rewriting_and_bounds_agree_with_evaluation(seed):
    rng = np.random.default_rng(seed)
    points = {name: rng.uniform(*ends, 40) for name, ends in BOX.items()}
    for _ in range(150):
        formula = random_formula(rng, 3)
        values = np.broadcast_to(evaluate_formula(formula, points), 40)
        usable = abs(values) < 1e6
        if not (formula.variables and usable.any()):
            continue
        simple = np.broadcast_to(evaluate_formula(Algebra(BOX).simplified(formula), points), 40)
        assert simple[usable] == pytest.approx(values[usable], rel=1e-6, abs=1e-7), formula
        low, high = enclose(formula, BOX).ends
        assert ((low - 1e-9 <= values) & (values <= high + 1e-9))[usable].all(), formula
        assert not enclose(formula, BOX).is_positive or (values >= 0).all(), formula
        degree = degree_of(formula, {"x": Fraction(1), "y": Fraction(1)})
        if degree is not None:
            doubled = evaluate_formula(formula, {name: 2 * v for name, v in points.items()})
            assert doubled[usable] == pytest.approx(2 ** float(degree) * values[usable]), formula


@pytest.mark.parametrize(
    "formula",
    [X**2 + 2 * Y**2, X**2 + Y**2 + X * Y, abs(X) + abs(Y), X**4 + Y**4, X**2 + Y**2 + X + Y],
)
def test_what_is_not_radial_is_not_reduced(formula):
    assert radial_form(formula, (X, Y), (const(0), const(0)), var("r")) is None
