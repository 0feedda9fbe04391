"""Rules in partial sums, counts, spreads and extremes of a sample, against SciPy."""

import numpy as np
import pytest
from programs import estimate, failure
from scipy import integrate, stats

from blythdsl.objects.evidence import Evidence

PHI, TAIL = stats.norm.cdf, stats.norm.sf
NORMAL, COIN, COUNT = "Normal(t, sd = 2)", "Bernoulli(t)", "Poisson(t)"


def program(law, size, rule):
    model = f"model m(t in (0, {1 if law == COIN else 'inf'})) {{ x ~ iid({law}, {size}) }}"
    return f"{model}\nloss l(t, a) = a\nrule d(x) = {rule}\n"


def two_stages(law, first, second):
    """The chance that the first count is at most `first`, and both are at most `second`."""
    return sum(law.pmf(k) * law.cdf(second - k) for k in range(first + 1))


def two_looks(limit):
    def goes_on(z):
        return stats.norm.pdf(z) * PHI(limit * 2**0.5 - z)

    return 1 - integrate.quad(goes_on, -12, limit, epsabs=1e-14)[0]


def in_control(size, limit, spread):
    return (1 - 2 * TAIL(limit * size**0.5 / 2)) * spread


EXACT = [
    (COIN, 64, "sum(x[1..32]) <= 2 and sum(x) <= 3", 0.05, two_stages(stats.binom(32, 0.05), 2, 3)),
    (COUNT, 40, "sum(x[1..20]) <= 9 and sum(x) <= 20", 0.4, two_stages(stats.poisson(8), 9, 20)),
    (NORMAL, 50, "mean(x[1..25]) > 1.8 or mean(x) > 1 + 0.8 / sqrt(2)", 1, two_looks(2)),
    ("Gamma(shape = t, rate = 3)", 8, "sum(x[1..4]) > 2 * sum(x[5..8])", 2, stats.f.sf(2, 16, 16)),
    ("Cauchy(t, scale = 1)", 30, "mean(x) > 2", 1, 0.25),
    (
        NORMAL,
        30,
        "sum([0.8^k * (x[k] - 1) for k in 1..30]) > 2",
        1,
        TAIL(sum(0.64**k for k in range(1, 31)) ** -0.5),
    ),
    (
        NORMAL,
        12,
        "any([abs(mean(x[4 * k - 3..4 * k]) - 74) > 3 or stdev(x[4 * k - 3..4 * k]) > 4 "
        "for k in 1..3])",
        74,
        1 - in_control(4, 3, stats.chi2.cdf(12, 3)) ** 3,
    ),
    (
        NORMAL,
        5,
        "abs(mean(x) - 500) > 2.7 or max(x) - min(x) > 9.8",
        500,
        1 - in_control(5, 2.7, stats.studentized_range.cdf(4.9, 5, np.inf)),
    ),
    (NORMAL, 16, "(510 - mean(x)) / stdev(x) >= 1.8", 505, stats.nct.sf(7.2, 15, 10)),
    (
        "LogNormal(t, sdlog = 2)",
        16,
        "mean(log(x)) + 2.4 * stdev(log(x)) < 6",
        1,
        stats.nct.sf(9.6, 15, 10),
    ),
    (NORMAL, 12, "stdev(x[1..6]) > 1.5 * stdev(x[7..12])", 1, stats.f.sf(2.25, 5, 5)),
    (NORMAL, 25, "sum(x > 0) >= 18", 1, stats.binom.sf(17, 25, PHI(0.5))),
    (NORMAL, 50, "max(abs(x - 1)) > 14", 1, -np.expm1(50 * np.log1p(-2 * TAIL(7)))),
    (NORMAL, 50, "sum(x < 15) < 50", 1, -np.expm1(50 * np.log1p(-TAIL(7)))),
    (
        "Binomial(8, 1 / (1 + t))",
        11,
        "max(x)",
        3,
        sum(1 - stats.binom.cdf(range(8), 8, 0.25) ** 11),
    ),
    ("Geometric(1 / (1 + t))", 6, "min(x)", 8, 1 / ((9 / 8) ** 6 - 1)),
    (COUNT, 40, "all(x == 0)", 0.1, np.exp(-4)),
    (COIN, 40, "stdev(x)^2", 0.1, 0.09),
    (COIN, 6, "x[1] * x[2] * (1 - x[6])", 0.1, 0.009),
    ("Uniform(0, t)", 40, "any(x > 1)", 1.1, 1 - 1.1**-40),
    ("Uniform(0, t)", 6, "max(2 * abs(x) + 1)", 1, 19 / 7),
    ("Uniform(0, t)", 6, "min(1 / x)", 2, 3 / 5),
    ("Pareto(shape = t, scale = 2)", 10, "mean(log(x))", 2, 0.5 + np.log(2)),
    (NORMAL, 9, "sum((x - 4)^2) < sum(x^2)", 1, TAIL(1.5)),
    (NORMAL, 9, "exp(-sum((x - 4)^2) / 8) / exp(-sum(x^2) / 8) > 1", 1, TAIL(1.5)),
]


@pytest.mark.parametrize(("law", "size", "rule", "at", "risk"), EXACT, ids=[c[2] for c in EXACT])
def test_statistics_of_a_sample(law, size, rule, at, risk):
    found = estimate(f"risk(d, t = {at})", program(law, size, rule))
    assert found.evidence > Evidence.SAMPLED
    assert abs(found.value - risk) <= found.error + 1e-11 * risk < 1e-7 * risk


@pytest.mark.parametrize(
    ("law", "size", "rule", "log"),
    [
        (
            COIN,
            400,
            "sum(x[1..200]) == 200 and sum(x) >= 399",
            399 * np.log(0.001) + np.log(199.801),
        ),
        (NORMAL, 20, "sum(x > 80.001) > 1", np.log(190) + 2 * stats.norm.logsf(40)),
        (
            NORMAL,
            30,
            "mean(x) > 16.001 and stdev(x) > 6",
            stats.norm.logsf(8 * 30**0.5) + stats.chi2.logsf(29 * 9, 29),
        ),
    ],
)
def test_a_tiny_chance_keeps_its_logarithm(law, size, rule, log):
    found = estimate("log(risk(d, t = 0.001))", program(law, size, rule))
    assert found.value == pytest.approx(log, rel=1e-11)


def test_separate_lines_are_pooled_like_a_sample():
    lines = "\n".join(f"x{j} ~ Normal(t, sd = {j})" for j in range(1, 6))
    rule = "rule d(x1, x2, x3, x4, x5) = x1 + x2 + x3 > x4 + x5 + 3"
    model = f"model m(t in Real) {{\n{lines}\n}}\nloss l(t, a) = a\n{rule}"
    assert estimate("risk(d, t = 1)", model).value == pytest.approx(TAIL(2 / 55**0.5), rel=1e-10)


def test_a_trial_of_five_looks_is_sampled_in_five_dimensions():
    """The chance of going on is carried from look to look on Gauss nodes."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    places, masses = np.zeros(1), np.ones(1)
    for reach in 2.413 * np.arange(1, 6) ** 0.5:
        density = stats.norm.pdf(reach * nodes[:, None] - places) @ masses
        places, masses = reach * nodes, reach * weights * density
    rule = "any([abs(sum(x[1..50 * k] - 1)) > 2.413 * 2 * sqrt(50 * k) for k in 1..5])"
    found = estimate("risk(d, t = 1)", program(NORMAL, 250, rule))
    assert abs(found.value - (1 - masses.sum())) <= found.error < 1e-3


@pytest.mark.parametrize(
    "rule",
    [
        "mean(x) > 5",
        "abs(mean(x)) + 1e9 * (mean(x) > 5)",
        "abs(mean(x)) + 1e9 * max(0, mean(x) - 5)",
    ],
)
def test_an_event_that_no_draw_meets_is_not_taken_for_impossible(rule):
    text = failure(program("Laplace(t, scale = 1)", 10, rule) + "show risk(d, t = 1)", 3)
    assert "too few of the outcomes" in text
