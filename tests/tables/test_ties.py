"""Cells are the decimals that were written: answers against exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from programs import value

RANDOM = np.random.default_rng(5)
A, B = (
    [Fraction(int(k), 10) + offset for k in RANDOM.integers(-12, 13, 400)] for offset in (0, 100)
)
CELLS = {"a": np.array(A, float), "b": np.array(B, float)}
F = Fraction


def sign(x):
    return (x > 0) - (x < 0)


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("abs(a - 0.5) >= 0.2", lambda a, b: abs(a - F(1, 2)) >= F(1, 5)),
        ("b - a <= 100.3", lambda a, b: b - a <= F(1003, 10)),
        ("100.3 == b - a", lambda a, b: b - a == F(1003, 10)),
        ("b - 100 != a", lambda a, b: b - 100 != a),
        ("b - 100 < a", lambda a, b: b - 100 < a),
        ("a * (b - 100) >= -0.02", lambda a, b: a * (b - 100) >= F(-1, 50)),
        ("(b - 100) / (a + 2) > 1 / 3", lambda a, b: (b - 100) / (a + 2) > F(1, 3)),
        ("b - 100 in {0.1, 0.7}", lambda a, b: b - 100 in (F(1, 10), F(7, 10))),
        ("(if a > 0 then b - 100 else a) <= 0.4", lambda a, b: (b - 100 if a > 0 else a) * 5 <= 2),
        ("floor((b - 100) / 0.1)", lambda a, b: math.floor((b - 100) * 10)),
        ("ceil(10 * (b - a))", lambda a, b: math.ceil(10 * (b - a))),
        ("sign(b - 100 - a)", lambda a, b: sign(b - 100 - a)),
        ("floor(floor(10 * b) * 0.1 + a)", lambda a, b: math.floor(a + b)),
        ("median([a + 0.2, -5, b]) <= 0.3", lambda a, b: a <= F(1, 10)),
        (
            "sort([a + 0.2, -b, -2 * b, b, 2 * b, 3 * b])[3] <= 0.3",
            lambda a, b: a <= F(1, 10),
        ),
        # A range that depends on the row has no formula, so these are run point by point.
        (
            "sum([a for j in 1..(2 + (b > 100))]) <= 0.3",
            lambda a, b: a * (2 + (b > 100)) <= F(3, 10),
        ),
        (
            "floor(sum([(b - 100) / 0.1 for j in 1..(1 + (a > 0))]))",
            lambda a, b: 10 * (b - 100) * (1 + (a > 0)),
        ),
        ("b - 100 + a", lambda a, b: b - 100 + a),
        ("a^2 * (b - 100)", lambda a, b: a * a * (b - 100)),
    ],
)
def test_rows_agree_with_rational_arithmetic(text, exact):
    expected = [float(exact(a, b)) for a, b in zip(A, B, strict=True)]
    assert list(value(f"t.column[{text}]", t=CELLS)) == expected


def test_a_computed_column_ties_like_its_formula():
    gaps = [b - a for a, b in zip(A, B, strict=True)]
    made = "let u = t.with[gap = b - a]"
    assert value("u.where[gap <= 100.3].rows", made, t=CELLS) == sum(
        gap <= F(1003, 10) for gap in gaps
    )
    assert len(value("t.share[b - a]", t=CELLS)) == len(set(gaps))
    assert value("t.quantile[b - a, 0.5]", t=CELLS) == float(sorted(gaps)[199])


def test_a_set_sees_the_same_ties():
    preamble = "let t = table(a = [0.1, 0.5, 0], b = [0.2, 0.5, 0])"
    for line in ("P[a + b <= 0.3] == 0.8", "quantile[a + b, 0.8] == 0.3"):
        found = value("project(t, onto = s).probs", f"{preamble}\nset s {{ {line} }}")
        assert found == pytest.approx([0.4, 0.2, 0.4], abs=1e-8)


def test_a_cell_ties_with_a_computed_mean():
    assert value("t.where[x >= t.E[x]].rows", "let t = table(x = [0.1, 0.2, 0.3])") == 2


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("b - a > 0", 0.999999999999998, 0.999999999999999),
        ("b - a > 0", 1700000000.000001, 1700000000.000002),
        ("a + 1 + a - b < b", 4.4e15, 4.4e15 + 1),
        ("floor(a / 1000) < floor(b / 1000)", 9e15 - 1, 9e15),
        ("a < b and b - a == 1", 2**62 - 2**61 + 1, 2**62 - 2**61 + 2),
        ("a < 9007199254740993 and b >= 9007199254740993", 2**53, 2**53 + 1),
    ],
)
def test_close_numbers_that_differ_stay_apart(text, first, second):
    assert value(f"t.P[{text}]", t={"a": np.array([first] * 2), "b": np.array([second] * 2)}) == 1


@pytest.mark.parametrize("weight", [0.1, 0.7, 1 / 3])
def test_a_weighted_median_of_many_rows(weight):
    rows = {"y": np.arange(400_000.0), "w": np.full(400_000, weight)}
    found = value("t.weighted[w].quantile[y, [0.25, 0.5, 0.9]]", t=rows)
    assert list(found) == [99_999, 199_999, 359_999]
