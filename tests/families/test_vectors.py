"""A third party's families of vectors, and families whose parameters are lists."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
from blythdsl_families.dirichlet import DIRICHLET
from scipy import stats

import blythdsl
from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import add, compare, lgamma, log
from blythdsl.hookspecs import hookimpl
from blythdsl.objects.domains import POSITIVE, REAL, Space, compositions, integers, interval
from blythdsl.objects.families import Family, Parameter
from blythdsl.testing import check_family


def plane(mean, cov):
    return Space(REAL, 2)


def normal_pair(x, mean, cov):
    u, v = x[0] - mean[0], x[1] - mean[1]
    (a, b), (_, c) = cov
    det = a * c - b**2
    return -(c * u**2 - 2 * b * u * v + a * v**2) / (2 * det) - log(2 * math.pi * det**0.5)


def counts(n, p):
    return compositions(n, len(p))


def multinomial(x, n, p):
    terms = (k * log(q / add(*p)) - lgamma(k + 1) for k, q in zip(x, p, strict=True))
    return add(lgamma(n + 1), *terms)


def places(p):
    return integers(1, len(p))


def categorical(x, p):
    return log(add(*(compare("eq", x, i + 1) * q for i, q in enumerate(p))))


def half_plane(a):
    return [POSITIVE, REAL]


def normal_gamma(x, a):
    precision, z = x
    gamma = (a - 1) * log(precision) - precision - lgamma(a)
    return gamma + (log(precision / (2 * math.pi)) - precision * z**2) / 2


def too_heavy(x, mean, cov):
    return normal_pair(x, mean, cov) + 0.1


SHARES = Parameter("p", interval(0, math.inf, "[)"), ndim=1)
MEAN, COV = Parameter("mean", ndim=1, length=2), Parameter("cov", named=True, ndim=2, length=2)
PAIR = Family("Pair", (MEAN, COV), plane, normal_pair, help="Two correlated normals.")
HEAVY = replace(PAIR, name="Heavy", log_density=too_heavy)
TRIALS = Parameter("n", integers(1, math.inf))
MULTINOMIAL = Family("Multinomial", (TRIALS, SHARES), counts, multinomial, help="Counts.")
CATEGORICAL = Family("Categorical", (SHARES,), places, categorical, help="One place.")
NORMAL_GAMMA = Family("NormalGamma", (Parameter("a", POSITIVE),), half_plane, normal_gamma)


@hookimpl
def blythdsl_families():
    return [PAIR, HEAVY, MULTINOMIAL, CATEGORICAL, NORMAL_GAMMA]


def value_of(expression, preamble=""):
    text = f"let c = [[1, 0.5], [0.5, 1]]\n{preamble}\nlet answer = {expression}"
    return blythdsl.evaluate(text, plugins=[sys.modules[__name__]])["answer"]


CONTROL = """
model m(t in Real) { x ~ Pair([t, 0], cov = c) }
loss l(t, a in Real) = (a - t)^2
rule d(x) = x[1] - x[2] / 2
"""
GENOTYPES = """
model m(t in [0, 1]) { x ~ Multinomial(10, [t^2, 2 * t * (1 - t), (1 - t)^2]) }
loss l(t, a in [0, 1]) = (a - t)^2
rule d(x) = (2 * x[1] + x[2]) / 20
"""
SHARES_MODEL = """
model m(p in (0, 1)^3) { x ~ Multinomial(5, p) }
loss l(p, a in Real^3) = sum((a - p)^2)
rule d(x) = x / 5
"""
TWO_MEANS = """
model m(t in Real^2) { x ~ Normal(t, sd = 1) }
loss l(t, a in Real^2) = sum((a - t)^2)
prior tied(t) ~ Pair([0, 0], cov = c)
"""


@pytest.mark.parametrize(
    ("preamble", "expression", "expected"),
    [
        ("", "Pair([1, 2], cov = c).cov[x[1], x[2]]", 0.5),
        ("", "Pair([1, 2], cov = c).P[x[1] > 1 and x[2] > 2]", 1 / 3),
        ("", "Pair([1, 2], cov = c).density([1, 2])", 1 / (math.pi * math.sqrt(3))),
        ("", "Multinomial(10, [0.2, 0.3, 0.5]).cov[x[1], x[3]]", -1),
        ("", "Multinomial(10, [0, 1, 1]).E[x]", [0, 5, 5]),
        ("", "Multinomial(4, [1, 3]).density([1, 3])", stats.binom.pmf(1, 4, 0.25)),
        ("", "Multinomial(4, [1, 3]).density([1, 2])", 0),
        ("", "Categorical([0.2, 0.3, 0.5]).cdf(2)", 0.5),
        ("", "NormalGamma(3).E[x[2]^2]", 0.5),
        (CONTROL, "risk(d, t = 1)", 0.75),
        (CONTROL, "bayes(Normal(0, sd = 1))([1, 1])", 0.5 / 1.75),
        (GENOTYPES, "risk(d, t = 0.3)", 0.21 / 20),
        (GENOTYPES, "risk(bayes(Beta(1, 1)), t = 0.3)", (20 * 0.21 + 0.4**2) / 22**2),
        (GENOTYPES, "sampling(t = 0.5).E[x[2]]", 5),
        (SHARES_MODEL, "risk(d, p = [0.2, 0.3, 0.5])", 0.62 / 5),
        (SHARES_MODEL, "bayes(Dirichlet([1, 1, 1]))([1, 1, 3])", [0.25, 0.25, 0.5]),
        (TWO_MEANS, "bayes(tied)([1, 0])", [7 / 15, 2 / 15]),
        (TWO_MEANS, "posterior(tied, x = [1, 0]).E[t]", [7 / 15, 2 / 15]),
    ],
)
def test_answers(preamble, expression, expected):
    assert np.asarray(value_of(expression, preamble)) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("preamble", "expression", "message"),
    [
        ("", "Pair([1], cov = c)", "`mean` of Pair must be a list of 2, not of 1"),
        ("", "Pair([1, 2], cov = [1, 2])", r"`cov\[1\]` of Pair must be a list"),
        ("", "Multinomial(3, [1, -1])", r"`p\[2\]` of Multinomial must lie in"),
        ("", "Categorical([0.5, 0.6])", r"Categorical\(\[0.5, 0.6\]\) must total 1"),
        ("", "Heavy([0, 0], cov = c)", "must total 1, but it totals 1.10517"),
        (CONTROL.replace("Pair", "Heavy"), "1", "must total 1"),
        (GENOTYPES.replace("[0, 1]) {", "Real) {"), "1", "outside its domain"),
    ],
)
def test_faults(preamble, expression, message):
    with pytest.raises(ProgramError, match=message):
        value_of(expression, preamble)


def test_a_total_in_too_many_dimensions_must_be_declared():
    with pytest.raises(Unverified, match="totals_one=True"):
        value_of("Multinomial(6, [1, 1, 1, 1, 1, 1])")


def test_the_conformance_suite_takes_vectors():
    given = {"mean": [1, 2], "cov": [[4, 1], [1, 9]]}
    check_family(PAIR, given, mean=[1, 2], variance=[4, 9])
    check_family(MULTINOMIAL, {"n": 8, "p": [1, 1, 2]}, mean=[2, 2, 4], variance=[1.5, 1.5, 2])
    with pytest.raises(AssertionError, match="the variance"):
        check_family(PAIR, given, variance=[4, 4])
    with pytest.raises(AssertionError, match="the total mass"):
        check_family(HEAVY, given)


def swapped(draws, used, alpha):
    return DIRICHLET.representation(draws, used, alpha[::-1])


def far_off(x, mean, cov):
    return [(50, 1), (0, 1)]


def test_the_conformance_suite_checks_a_vector_familys_fast_forms():
    with pytest.raises(AssertionError, match="the representation"):
        check_family(replace(DIRICHLET, representation=swapped), {"alpha": [1, 2]})
    with pytest.raises(AssertionError, match="miss the bulk"):
        check_family(replace(PAIR, location_scale=far_off), {"mean": [0, 0], "cov": np.eye(2)})
