"""Samples whose density shows a statistic with a gamma law, against that law's moments."""

import math

import mpmath
import pytest
from programs import assert_covers, estimate, failure, value
from pytest import approx

WEIBULL = """
family F(k in (0, inf), s in (0, inf)) on x in (0, inf) = k / s * (x / s)^(k - 1) * exp(-(x / s)^k)
"""
RELATIVE = "loss l(s, a) = (a / s - 1)^2\n"


def model(law, size=5):
    return f"\nmodel m(s in (0, inf)) {{ x ~ iid({law}, {size}) }}\n{RELATIVE}"


def declared(density, support="(0, inf)"):
    return f"family F(s in (0, inf)) on x in {support} = {density}"


def risk_of_a_power(shape, power, factor=None):
    """E[(c G^p - 1)^2] for a standard gamma G; by default c G^p is (G / shape)^p."""
    factor = factor or shape**-power
    first, second = (math.exp(math.lgamma(shape + k * power) - math.lgamma(shape)) for k in (1, 2))
    return factor**2 * second - 2 * factor * first + 1


@pytest.mark.parametrize(
    ("family", "law", "rule", "shape", "power"),
    [
        (declared("x / s^2 * exp(-x^2 / (2 * s^2))"), "F(s)", "sqrt(mean(x^2) / 2)", 5, 1 / 2),
        (declared("exp(-x / s) / s"), "F(s)", "mean(x)", 5, 1),
        (declared("exp(x / s) / s", "(-inf, 0)"), "F(s)", "-mean(x)", 5, 1),
        (declared("exp(-(x - 2) / s) / s", "(2, inf)"), "F(s)", "mean(x) - 2", 5, 1),
        (
            declared("sqrt(2 / pi) * x^2 / s^3 * exp(-x^2 / (2 * s^2))"),
            *("F(s)", "sqrt(mean(x^2) / 3)", 7.5, 1 / 2),
        ),
        (declared("s / x^2 * exp(-s / x)"), "F(s)", "1 / mean(1 / x)", 5, -1),
        (declared("s / 200 * (1 + x / 200)^(-s - 1)"), "F(s)", "1 / mean(log(1 + x / 200))", 5, -1),
        (declared("s * 3^s / x^(s + 1)", "[3, inf)"), "F(s)", "1 / mean(log(x / 3))", 5, -1),
        (declared("s * x^(s - 1)", "(0, 1)"), "F(s)", "-1 / mean(log(x))", 5, -1),
        (declared("s * exp(x - s * (exp(x) - 1))"), "F(s)", "1 / mean(exp(x) - 1)", 5, -1),
        (WEIBULL, "F(2, s)", "sqrt(mean(x^2))", 5, 1 / 2),
        (WEIBULL, "F(1.5, s)", "mean(x^1.5)^(2 / 3)", 5, 2 / 3),
        ("", "Beta(s, 1)", "-1 / mean(log(x))", 5, -1),
    ],
)
def test_maximum_likelihood(family, law, rule, shape, power):
    found = estimate("risk(r, s = 3)", f"{family}{model(law)}rule r(x) = {rule}")
    assert_covers(found, risk_of_a_power(shape, power), 1e-9)


@pytest.mark.parametrize(("k", "size"), [(2, 5), (2, 60), (10, 5)])
def test_a_bayes_rule(k, size):
    """Under 1 / s the action is T^(1 / k) Gamma(n + 1 / k) / Gamma(n + 2 / k)."""
    text = WEIBULL + model(f"F({k}, s)", size) + "prior p(s in (0, inf)) = 1 / s"
    factor = math.exp(math.lgamma(size + 1 / k) - math.lgamma(size + 2 / k))
    exact = risk_of_a_power(size, 1 / k, factor)
    assert value("risk(bayes(p), s = 3000)", text) == approx(exact, rel=1e-8)


@pytest.mark.parametrize("k", [2, 12, 100])
def test_an_action_at_data_whose_powers_are_huge(k):
    text = WEIBULL + model(f"F({k}, s)", 3) + "prior p(s in (0, inf)) = 1 / s"
    factor = math.exp(math.lgamma(3 + 1 / k) - math.lgamma(3 + 2 / k))
    exact = 3000 * factor * (0.99**k + 1 + 1.01**k) ** (1 / k)
    assert value("bayes(p)([2970, 3000, 3030])", text) == approx(exact, rel=1e-9)


def test_samples_in_different_units_are_pooled():
    text = f"""{WEIBULL}
        model m(s in (0, inf)) {{ x ~ F(2, s * [1, 2, 3, 4, 5]) }}
        {RELATIVE}rule r(x) = sqrt(mean((x / [1, 2, 3, 4, 5])^2))"""
    assert_covers(estimate("risk(r, s = 3)", text), risk_of_a_power(5, 1 / 2), 1e-9)


def test_a_rule_that_is_no_function_of_the_statistic():
    text = WEIBULL + model("F(2, s)") + "rule r(x) = mean(x)"
    mean = math.gamma(1.5)
    assert_covers(estimate("risk(r, s = 3)", text), (mean - 1) ** 2 + (1 - mean**2) / 5, 1e-9)


@pytest.mark.parametrize(
    "family",
    [
        declared("s * exp(-s * x) / (1 - exp(-s))", "(0, 1)"),
        declared("s * exp(-s * x) * (1 + (x > 1)) / (1 + exp(-s))"),
        declared("s^2 / (1 + s) * (1 + x) * exp(-s * x)"),
    ],
)
def test_densities_that_only_resemble_a_gamma(family):
    text = family + model("F(s)") + "rule r(x) = 1 / mean(x)\nshow risk(r, s = 3)"
    assert "no sufficient statistic with a known law" in failure(text, 3)


def test_a_long_sample():
    text = WEIBULL + model("F(2, s)", 1000) + "rule r(x) = sqrt(mean(x^2))"
    with mpmath.workdps(30):
        exact = 2 - 2 * mpmath.rf(1000, 0.5) / mpmath.sqrt(1000)
    assert_covers(estimate("risk(r, s = 3)", text), exact, 1e-12)
