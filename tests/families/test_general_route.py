"""Distributions with no fast forms, and fast forms inside integrals."""

import math
import types

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import stats

import blythdsl
from blythdsl.hookspecs import hookimpl
from blythdsl.objects.domains import POSITIVE, REAL, integers
from blythdsl.objects.families import Family, Parameter
from blythdsl.objects.python_families import from_arrays, scipy_family
from blythdsl.testing import check_family

DECAY = "family Decay(rate in (0, inf)) on x in (0, inf) = rate * exp(-rate * x)"
LOCATION = "model m(theta in Real) { x ~ Normal(theta, sd = 1) }\nprior flat(theta in Real) = 1"


def exactly(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("law", "preamble", "peer"),
    [
        ("Decay(2)", DECAY, stats.expon(scale=0.5)),
        ("posterior(flat, x = 1.3)", LOCATION, stats.norm(1.3)),
        ("(3 * Normal(1, sd = 2))", "", stats.norm(1, 2)),
        ("(0.5 * Uniform(0, 1) + 0.5 * Uniform(1, 2))", "", stats.uniform(0, 2)),
    ],
)
def test_methods_by_the_general_route(law, preamble, peer):
    points, levels = [-1, 0.5, 1.5, 4], [0.01, 0.6]
    assert value(f"{law}.density({points})", preamble) == exactly(peer.pdf(points))
    assert value(f"{law}.cdf({points})", preamble) == exactly(peer.cdf(points))
    assert value(f"{law}.inverse_cdf({levels})", preamble) == exactly(peer.ppf(levels))
    for method, expected in (("density", peer.pdf(points)), ("cdf", peer.cdf(points))):
        assert value(f"table(t = {points}).column[{law}.{method}(t)]", preamble) == exactly(
            expected
        )


def test_a_mixture_of_large_counts_keeps_its_digits():
    found = value("(0.5 * Poisson(1e8) + 0.5 * Point(0)).density([0, 1e8])")
    assert found == exactly([0.5, 0.5 * math.exp(-1 / 12e8) / math.sqrt(2 * math.pi * 1e8)])


@pytest.mark.parametrize(
    ("program", "exit_code", "words"),
    [
        ("show (0.5 * Point(0) + 0.5 * Normal(0, sd = 1)).density(0)", 3, "has no density"),
        (f"{LOCATION}\nshow flat.density(0)", 3, "mass inf"),
        ("show Normal([0, 0], sd = 1).cdf(0)", 2, "one number"),
    ],
)
def test_methods_that_have_no_answer(program, exit_code, words):
    assert words in failure(program, exit_code)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Normal(1, sd = 1).E[Normal(0, sd = 1).cdf(x)]", stats.norm.cdf(0.5**0.5)),
        ("Uniform(0, 10).E[Normal(7, sd = 1e-6).cdf(x)]", 0.3),
        ("Uniform(0, 2).E[Binomial(2, 0.5).cdf(x)]", 0.5),
        ("Uniform(0, 1).E[Binomial(10, x).density(3)]", 1 / 11),
        ("Exponential(rate = 1).E[Poisson(x).density(2)]", 1 / 8),
        ("Exponential(rate = 1).E[Poisson(x).cdf(1)]", 3 / 4),
        ("Uniform(0, 1).E[Exponential(rate = 2).inverse_cdf(x)]", 0.5),
        ("Uniform(0, 1).E[Binomial(3, 0.3).inverse_cdf(x)]", 0.9),
        ("Normal([1, 2], sd = [3, 4]).E[x[1]^2 + x[2]^2]", 30),
        ("Dirichlet([1, 2, 3]).E[x]", [1 / 6, 2 / 6, 3 / 6]),
        ("Dirichlet([1, 2, 3]).E[x[1] * x[2] * x[3]]", 6 / (6 * 7 * 8)),
        ("Dirichlet([0.5, 2, 3, 4, 5.5]).cov[x[1], x[5]]", -2.75 / (15**2 * 16)),
        ("Dirichlet([1, 1, 1]).P[x[1] > x[3]]", 0.5),
        ("Dirichlet([1, 1, 1]).E[x[1] | x[2] > 0.5]", 1 / 6),
        ("Dirichlet([1, 2, 3]).quantile[x[3], 0.3]", stats.beta(3, 3).ppf(0.3)),
        ("Dirichlet([1, 2, 3]).E[1 / x[1]]", math.inf),
    ],
)
def test_expectations(expression, expected):
    assert value(expression) == exactly(expected)


def test_a_dirichlet_prior_gives_a_dirichlet_posterior():
    preamble = "model m(p in [0, 1]^3) { x ~ Bernoulli(p[1]) }\nprior d(p) ~ Dirichlet([1, 2, 3])"
    assert value("posterior(d, x = 1).E[p]", preamble) == exactly([2 / 7, 2 / 7, 3 / 7])


@pytest.mark.parametrize(
    ("law", "action", "risk"),
    [
        ("Uniform(0, theta)", "max(x)", 2 / (6 * 7)),
        ("Uniform(-theta, theta)", "max(abs(x))", 2 / (6 * 7)),
        ("Exponential(scale = theta)", "mean(x)", 1 / 5),
        ("Laplace(0, scale = theta)", "mean(abs(x))", 1 / 5),
    ],
)
def test_a_sample_is_reduced_to_its_statistic(law, action, risk):
    preamble = (
        f"model m(theta in (0, inf)) {{ x ~ iid({law}, 5) }}\n"
        f"loss relative(theta, a) = (a / theta - 1)^2\nrule r(x) = {action}"
    )
    assert value("risk(r, theta = 3)", preamble) == exactly(risk)


def test_the_error_of_a_computed_parameter_reaches_an_expectation():
    results = blythdsl.evaluate("let e = (1e8 + sqrt(2)) - 1e8\nlet m = Normal(e, sd = 1).E[x]")
    assert results.estimate("m").error >= 0.99 * results.estimate("e").error > 1e-9


def rayleigh_log_density(x, scale):
    return np.log(x / scale**2) - (x / scale) ** 2 / 2


def positive(scale):
    return POSITIVE


SCALE = Parameter("scale", POSITIVE, named=True)
RAYLEIGH = Family("Rayleigh", (SCALE,), positive, from_arrays(rayleigh_log_density), help="Speeds.")
GUMBEL = scipy_family("Gumbel", "gumbel_r", Parameter("loc"), SCALE, support=REAL)
COUNTS = scipy_family("Counts", stats.poisson, Parameter("mu"), support=integers(0, math.inf))


@pytest.mark.parametrize(
    ("family", "parameters", "mean", "variance"),
    [
        (RAYLEIGH, {"scale": 2}, math.sqrt(2 * math.pi), 8 - 2 * math.pi),
        (GUMBEL, {"loc": 1000, "scale": 2}, 1000 + 2 * np.euler_gamma, 4 * math.pi**2 / 6),
        (COUNTS, {"mu": 3}, 3, 3),
    ],
)
def test_python_families_conform(family, parameters, mean, variance):
    check_family(family, parameters, mean=mean, variance=variance)


def test_a_scipy_family_serves_in_a_model():
    plugin = types.ModuleType("extremes")
    plugin.blythdsl_families = hookimpl(lambda: [GUMBEL])
    results = blythdsl.evaluate(
        "model m(theta in Real) { x ~ Gumbel(theta, scale = 1) }\nprior flat(theta in Real) = 1\n"
        "loss squared(theta, a) = (a - theta)^2\nlet best = bayes(flat)\n"
        "let action = best(2)\nlet r = risk(best, theta = 1)",
        plugins=[plugin],
    )
    assert results["action"] == exactly(2 - np.euler_gamma)
    assert results["r"] == exactly(math.pi**2 / 6)
    assert str(results.evidence("r")) == "searched"


def test_a_list_of_quantiles_keeps_the_evidence_of_its_ends():
    found = estimate("Decay(2).inverse_cdf([0.5, 1])", DECAY)
    assert found.value == exactly([math.log(2) / 2, math.inf])
    assert str(found.evidence) == "searched"
