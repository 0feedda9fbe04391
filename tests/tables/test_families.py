"""Moments, entropies and distances of families, against closed forms."""

import math

import pytest
from programs import estimate, failure, value
from scipy.special import digamma, ndtr, ndtri

MEASURES = """
prior spike(x) ~ 0.25 * Point(0) + 0.75 * Normal(0, sd = 1)
prior other(x) ~ 0.5 * Point(0) + 0.5 * Normal(1, sd = 1)
prior unscaled(theta in (0, inf)) = 7 * exp(-2 * theta)
prior flat(theta in Real) = 1
prior faint(theta in Real) = exp(-2000 - theta^2 / 2)
model m(theta in Real) { x ~ Normal(theta, sd = 1) }
"""
Z = ndtri(0.95)
NORMAL_ENTROPY = math.log(2 * math.pi * math.e) / 2

FINITE = {
    "Gamma(4, rate = 2).var[x]": 1,
    "Gamma(4, rate = 2).skew[x]": 1,
    "Gamma(4, rate = 2).kurtosis[x]": 4.5,
    "Normal(1e6, sd = 2).sd[x]": 2,
    "Poisson(9).skew[x]": 1 / 3,
    "StudentT(5, 0, scale = 1).kurtosis[x]": 9,
    "Uniform(0, 1).corr[x, x^2]": math.sqrt(15) / 4,
    "Normal(0, sd = 1).var[x | x > 0]": 1 - 2 / math.pi,
    "Normal(0, sd = 1).cvar[x, 0.95]": math.exp(-Z * Z / 2) / math.sqrt(2 * math.pi) / 0.05,
    "Binomial(2, 0.5).cvar[x, 0.6]": (0.25 * 2 + 0.15) / 0.4,
    "Point(3).var[x]": 0,
    "posterior(flat, x = 2).var[theta]": 1,
    "kl(Normal(0, sd = 1), Normal(1, sd = 2))": math.log(2) + 0.25 - 0.5,
    "kl(Normal(0, sd = 1), Normal(100, sd = 1))": 5000,
    "kl(Poisson(2), Poisson(3))": 2 * math.log(2 / 3) + 1,
    "kl(Bernoulli(0.5), Binomial(2, 0.5))": math.log(2) / 2,
    "kl(Uniform(0, 1), Uniform(0, 4))": math.log(4),
    "kl(Normal([0, 0, 0, 0], sd = 1), Normal([1, 2, 0, 1], sd = 1))": 3,
    "kl(unscaled, Exponential(rate = 1))": math.log(2) - 0.5,
    "kl(posterior(flat, x = 2), Normal(0, sd = 1))": 2,
    "kl(spike, other)": 0.25 * math.log(0.5) + 0.75 * (math.log(1.5) + 0.5),
    "kl(Point(0), spike)": math.log(4),
    "kl(Uniform(0, 1), 0.5 * Uniform(0, 1) + 0.5 * Uniform(0, 2))": -math.log(0.75),
    "entropy(Normal(5, sd = 1))": NORMAL_ENTROPY,
    "entropy(posterior(flat, x = 2))": NORMAL_ENTROPY,
    "entropy(faint)": NORMAL_ENTROPY,
    "entropy(Gamma(3, rate = 1))": 3 + math.log(2) - 2 * digamma(3),
    "entropy(Binomial(2, 0.5))": 1.5 * math.log(2),
    "entropy(Bernoulli(1))": 0,
    "tv(Normal(0, sd = 1), Normal(1, sd = 1))": 2 * ndtr(0.5) - 1,
    "tv(Uniform(0, 2), Uniform(1, 3))": 0.5,
    "tv(Poisson(1), Normal(0, sd = 1))": 1,
}


@pytest.mark.parametrize(("expression", "expected"), FINITE.items())
def test_closed_forms(expression, expected):
    found = estimate(expression, MEASURES)
    assert abs(found.value - expected) <= found.error + 1e-15
    assert found.error < 1e-8 * max(1, expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Cauchy(0, scale = 1).var[x]", math.nan),
        ("StudentT(2, 0, scale = 1).sd[x]", math.inf),
        ("StudentT(2, 0, scale = 1).skew[x]", math.nan),
        ("StudentT(3, 0, scale = 1).skew[x]", math.nan),
        ("StudentT(3, 0, scale = 1).kurtosis[x]", math.inf),
        ("Pareto(2.5, scale = 1).skew[x]", math.inf),
        ("Pareto(0.5, scale = 1).var[x]", math.inf),
        ("Cauchy(0, scale = 1).cvar[x, 0.9]", math.inf),
        ("kl(Uniform(0, 2), Uniform(0, 1))", math.inf),
        ("kl(Normal(0, sd = 1), Uniform(-50, 50))", math.inf),
        ("kl(Poisson(1), Binomial(500, 0.5))", math.inf),
        ("kl(Poisson(1), Normal(0, sd = 1))", math.inf),
        ("kl(Cauchy(0, scale = 1), Normal(0, sd = 1))", math.inf),
    ],
)
def test_infinite_and_undefined(expression, expected):
    assert value(expression) == pytest.approx(expected, nan_ok=True)


def test_refusals():
    assert "not a distribution" in failure(f"{MEASURES}\nshow entropy(flat)", 3)
    assert "atoms and a density" in failure(f"{MEASURES}\nshow entropy(spike)", 3)
    assert "with a table" in failure("show kl(Poisson(1), table(x = 0..3))")
