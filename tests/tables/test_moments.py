"""Moments and quantiles of tables, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from programs import estimate, failure, value

DIE = "let die = table(face = 1..6)"


def exact_mean(values, weights):
    return sum(v * w for v, w in zip(values, weights, strict=True)) / sum(weights)


def exact_central(values, weights, order):
    mean = exact_mean(values, weights)
    return exact_mean([(v - mean) ** order for v in values], weights)


def sample(seed, offset=0.0, rows=60):
    random = np.random.default_rng(seed)
    columns = {
        "x": offset + random.gamma(2, size=rows),
        "y": random.normal(size=rows) - offset,
        "w": random.gamma(1, size=rows),
    }
    return columns, *([Fraction(cell) for cell in cells] for cells in columns.values())


@pytest.mark.parametrize("offset", [0.0, 1e6, 1e12])
@pytest.mark.parametrize("seed", range(2))
def test_errors_cover_the_truth_whatever_the_offset(seed, offset):
    columns, x, y, w = sample(seed, offset)
    variance = exact_central(x, w, 2)
    products = [a * b for a, b in zip(x, y, strict=True)]
    covariance = exact_mean(products, w) - exact_mean(x, w) * exact_mean(y, w)
    truths = {
        "E[x]": exact_mean(x, w),
        "var[x]": variance,
        "sd[x]": math.sqrt(variance),
        "skew[x]": exact_central(x, w, 3) / variance**1.5,
        "kurtosis[x]": exact_central(x, w, 4) / variance**2,
        "cov[x, y]": covariance,
        "corr[x, y]": covariance / math.sqrt(variance * exact_central(y, w, 2)),
    }
    for functional, truth in truths.items():
        found = estimate(f"t.weighted[w].{functional}", t=columns)
        assert abs(found.value - truth) <= found.error <= 1e-12 * max(1, abs(truth)), functional


def test_a_long_sum_keeps_its_digits():
    found = estimate("t.E[x]", t={"x": np.full(1_000_000, 0.1)})
    assert abs(found.value - 0.1) <= found.error < 1e-15


def test_errors_cover_cancellation_inside_a_row():
    columns, x, _, _ = sample(0)
    found = estimate("t.E[(x + 1e8)^2 - 1e16 - 2e8 * x]", t=columns)
    assert abs(found.value - sum(v * v for v in x) / len(x)) <= found.error
    found = estimate("t.var[3 * (x + 1e9)]", t=columns)
    assert abs(found.value - 9 * exact_central(x, [1] * len(x), 2)) <= found.error < 1e-4


def test_lists_flatten():
    assert list(value("die.E[face, [face^2, [1]]]", DIE)) == [3.5, 91 / 6, 1]
    assert list(value("die.E[[face]]", DIE)) == [3.5]
    assert value("die.cov[face, [face, -face]]", DIE) == pytest.approx([35 / 12, -35 / 12])


def test_conditional_forms():
    assert value("die.E[face | face > 3]", DIE) == 5
    assert value("die.P[face == 6 | face > 3]", DIE) == pytest.approx(1 / 3)
    assert value("die.var[face | face > 3]", DIE) == pytest.approx(2 / 3)
    assert value("die.quantile[face, 0.5 | face > 3]", DIE) == 5
    assert "probability 0" in failure(f"{DIE}\nshow die.E[face | face > 6]", 3)


def test_a_constant_has_no_spread_and_no_shape():
    table = "let t = table(x = [0.1, 0.1, 0.1], y = 1..3, w = [0.3, 0.7, 1.1]).weighted[w]"
    assert list(value("[t.var[x], t.sd[x]]", table)) == [0, 0]
    assert np.isnan(value("[t.skew[x], t.kurtosis[x], t.corr[x, y]]", table)).all()


def test_infinite_values():
    table = "let t = table(x = [0, 1, 2], w = [0, 1, 1])"
    assert value("t.E[log(x)]", table) == -math.inf
    assert value("t.var[1 / x]", table) == math.inf
    assert math.isnan(value("t.E[if x == 0 then -inf else inf]", table))
    assert value("t.weighted[w].E[log(x)]", table) == pytest.approx(math.log(2) / 2)
    assert value("t.weighted[w].E[sqrt(x - 1)]", table) == 0.5


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1000])
def test_the_scale_of_the_weights_does_not_matter(scale):
    columns = {"x": np.array([1e10, 2e10]) / 3, "w": np.array([scale, 3 * scale])}
    assert value("t.weighted[w].E[x]", t=columns) == pytest.approx(7e10 / 12, rel=1e-15)


def test_overflow_is_not_taken_for_infinity():
    assert "too large" in failure("show table(x = [900, 1000]).total[x * 1e305]", 3)
    assert value("table(x = [900, 1000]).sd[x * 1e200]") == pytest.approx(5e201, rel=1e-12)


def test_quantiles_at_the_edges_of_atoms():
    table = "let t = table(x = 1..4, w = [0.1, 0.7, 0.2, 0]).weighted[w]"
    levels = "[0, 0.1, 0.1000001, 0.8, 0.8000001, 1]"
    assert list(value(f"t.quantile[x, {levels}]", table)) == [1, 1, 2, 2, 3, 3]
    hundredths = "table(x = 1..100).weighted[0.01].quantile[x, (1..100) / 100]"
    assert list(value(hundredths)) == list(range(1, 101))


@pytest.mark.parametrize("level", ["0", "0.3", "0.8", "0.83", "0.95", "0.99"])
def test_cvar_splits_the_atom_at_its_threshold(level):
    losses, counts = [0, 1, 2, 6, 7, 20], [40, 20, 5, 15, 15, 5]
    worst = np.repeat(losses, counts)[int(100 * Fraction(level)) :]
    found = value(f"t.weighted[n].cvar[x, {level}]", t={"x": losses, "n": counts})
    assert found == pytest.approx(worst.mean(), abs=1e-13)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("die.quantile[face, 95]", "write 0.95"),
        ("die.quantile[0.5, face]", "the level comes second"),
        ("die.cov[face]", "takes two expressions"),
        ("die.P[face]", "needs an event"),
    ],
)
def test_misuse(expression, message):
    assert message in failure(f"{DIE}\nshow {expression}")
