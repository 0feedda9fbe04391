"""Searches among endless teeth, over two counts, and below the range of floats."""

import math

import pytest
from programs import estimate, failure, value
from scipy import special, stats

GEOMETRIC = "model m(p in (0, 1)) { x ~ Geometric(p) }\n"


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (GEOMETRIC + "loss l(p, a) = p > a\nrule d(x) = min(1, 3 / (x + 1))", math.exp(-3)),
        (GEOMETRIC + "loss l(p, a) = p < a\nrule d(x) = 0.05 / (x + 1)", 0.05),
        (
            "model m(t in (0, inf)) { x ~ iid(Exponential(scale = t), 6) }\n"
            "loss l(t, a) = t < a\nrule d(x) = 2 * sum(x) / 21.03",
            stats.chi2.sf(21.03, 12),
        ),
    ],
)
def test_the_level_of_a_one_sided_bound(program, expected):
    found = estimate("worst_risk(d).value", program)
    assert abs(found.value - expected) <= found.error + 1e-15 < 1e-10


def test_risks_below_the_range_of_floats():
    program = (
        "model m(t in Real) { x ~ Normal(t, sd = 1) }\nloss l(t, a in {0, 1}) = a * (t <= 0)\n"
        "rule d(x) = x > 44\nrule e(x) = x > 45"
    )
    size, verdict = value("[log(worst_risk(d).value), compare(e, d).verdict]", program)
    assert size == pytest.approx(stats.norm.logsf(44), abs=1e-8)
    assert verdict == "dominates"


@pytest.mark.parametrize("n", [101, 105])
def test_power_curves_that_cross_where_both_underflow(n):
    program = f"""
        model m(mu in [0, inf)) {{ x ~ Normal(mu, sd = 0.1); y ~ Normal(mu, sd = 1 / sqrt({n})) }}
        loss miss(mu, a in {{0, 1}}) = 1 - a
        rule lax(x, y) = x > 0.1645
        rule strict(x, y) = y > 2.326 / sqrt({n})
    """
    found = estimate("compare(lax, strict).crossings", program)
    assert found.value == pytest.approx([0.681 / (math.sqrt(n) - 10)], rel=1e-8)


def test_sampling_plans_that_cross_where_both_underflow():
    program = """
        model m(p in [0, 1]) { x ~ Binomial(2000, p); y ~ Binomial(50, p) }
        loss accepted(p, a in {0, 1}) = a
        rule small(x, y) = x <= 5
        rule large(x, y) = x + y <= 14
    """
    size, verdict = value("[log(risk(large, p = 0.7)), compare(small, large).verdict]", program)
    assert size == pytest.approx(special.logsumexp(stats.binom.logpmf(range(15), 2050, 0.7)))
    assert verdict == "crosses"


def test_a_crossing_among_unlisted_kinks():
    program = (
        "model m(t in (0, inf)) { x ~ Poisson(t) }\nloss l(t, a) = abs(a - t)\n"
        "rule d(x) = x * (1 - 1e-7)\nrule e(x) = x"
    )
    assert value("compare(d, e).verdict", program) == "crosses"


def test_a_jagged_double_sum_on_an_endless_plane_says_why_it_stops():
    program = (
        "model m(u in (0, inf), v in (0, inf)) { x ~ Poisson(u); y ~ Poisson(v) }\n"
        "loss l(u, v, a in {0, 1}) = a * (u == v)\n"
        "rule d(x, y) = x - y > 1.645 * sqrt(x + y)\nshow worst_risk(d)"
    )
    assert "double sum" in failure(program, 3)
