"""Brackets on an iid sample, which go through its statistics."""

import math
from fractions import Fraction

import mpmath
import pytest
from programs import assert_covers, estimate, failure, value

NORMALS = "iid(Normal(0, sd = 1), {})"
WAITS = "iid(Exponential(rate = 2), 10)"
PAIR = "prior g { a ~ Normal(0, sd = 1); b ~ Exponential(rate = 2) }\n"


def range_at_most(n, width):
    def least_at(u):
        return n * mpmath.npdf(u) * (mpmath.ncdf(u + width) - mpmath.ncdf(u)) ** (n - 1)

    return mpmath.quad(least_at, [-12, -4, -2, 0, 2, 9])


def test_the_tail_of_a_normal_range():
    found = estimate(f"{NORMALS.format(5)}.P[max(x) - min(x) > 3.86]")
    assert_covers(found, 1 - range_at_most(5, mpmath.mpf("3.86")))


@pytest.mark.parametrize("n", [3, 10])
def test_a_quantile_of_a_normal_range(n):
    exact = mpmath.findroot(lambda w: range_at_most(n, w) - mpmath.mpf("0.95"), 4)
    assert_covers(estimate(f"{NORMALS.format(n)}.quantile[max(x) - min(x), 0.95]"), exact, 1e-9)


def gamma_above(shape, t):
    return mpmath.gammainc(shape, t, regularized=True)


def test_the_tail_mean_of_a_total():
    cut = mpmath.findroot(lambda t: gamma_above(10, t) - mpmath.mpf("0.05"), 15)
    assert_covers(estimate(f"{WAITS}.quantile[mean(x), 0.95]"), cut / 20)
    assert_covers(estimate(f"{WAITS}.cvar[sum(x), 0.95]"), 100 * gamma_above(11, cut))


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        (f"{WAITS}.E[max(x)]", sum(Fraction(1, 2 * k) for k in range(1, 11))),
        (f"{WAITS}.E[max(x) | min(x) > 3]", 3 + sum(Fraction(1, 2 * k) for k in range(1, 11))),
        (f"{WAITS}.E[x[1] | sum(x) > 8]", gamma_above(11, 16) / gamma_above(10, 16) / 2),
        (f"{WAITS}.E[log(sum(x) - 8) > 0 | sum(x) > 8]", gamma_above(10, 18) / gamma_above(10, 16)),
        ("iid(Poisson(3), 20).P[sum(x) <= 70]", gamma_above(71, 60)),
        ("iid(Poisson(3), 20).quantile[mean(x), 0.9]", 3.5),
        # Given their total, the counts are binomial, with mean 3 and variance 2.7.
        ("iid(Poisson(3), 10).E[sum(x^2) | sum(x) == 30]", 117),
        ("iid(Uniform(0, 1), 9).var[median(x)]", Fraction(1, 44)),
        (
            "iid(Bernoulli(1 / 2), 40).P[mean(x) >= 0.6]",
            Fraction(sum(math.comb(40, k) for k in range(24, 41)), 2**40),
        ),
        ("iid(Uniform(0, 1), 20).P[sum(x > 0.9) >= 1]", 1 - Fraction(9, 10) ** 20),
    ],
)
def test_a_bracket_on_statistics(expression, exact):
    assert_covers(estimate(expression), exact)


def test_a_heavy_tail_is_kept():
    assert value("iid(Cauchy(0, scale = 1), 5).E[max(x)]") == math.inf


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        (f"{WAITS}.quantile[max(x), 1]", math.inf),
        (f"{NORMALS.format(10)}.quantile[min(x), 0]", -math.inf),
        ("g.quantile[max(a, b), 1]", math.inf),
        ("g.quantile[min(a, b), 0]", -math.inf),
        ("g.quantile[2 * max(a, b) + 1, 1]", math.inf),
    ],
)
def test_an_extreme_with_no_end(expression, exact):
    assert value(expression, PAIR) == exact


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        ("log(g.P[max(a, b) > 500])", -1000),
        ("log(g.P[min(a, b) < -50])", mpmath.log(mpmath.ncdf(-50))),
        ("g.E[b | max(a, b) > 500]", 500.5),
    ],
)
def test_a_remote_extreme_of_unlike_draws(expression, exact):
    assert_covers(estimate(expression, PAIR), exact, 1e-8)


def test_a_tail_that_underflows_is_no_end():
    formula = "if b > 1 then a else 0"
    assert "too far out to locate" in failure(f"{PAIR}show g.quantile[{formula}, 1]", 3)
