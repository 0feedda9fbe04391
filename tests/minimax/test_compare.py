import math

import numpy as np
import pytest
from programs import estimate, value

NORMAL = "Normal(t, sd = 1)"
SQUARED = "loss l(t, a) = (a - t)^2"
VECTOR = "loss l(t, a) = norm(a - t)^2"


def program(domain, law, first, second, loss=SQUARED):
    return (
        f"model m(t in {domain}) {{ x ~ {law} }}\n{loss}\nrule f(x) = {first}\nrule g(x) = {second}"
    )


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [
        (("Real", NORMAL, "x", "x + 0.5"), "dominates"),
        (("Real", NORMAL, "x", "x + 1e-4"), "dominates"),
        (("Real", NORMAL, "x", "x + 1e-9"), "dominates"),
        (("Real", NORMAL, "x", "x + 1e-9", "loss l(t, a) = abs(a - t)"), "unresolved"),
        (("Real", NORMAL, "x", "(2 * x + 2) / 2 - 1"), "equal"),
        (("Real", NORMAL, "x - 1", "x + 1"), "equal"),
        (("Real", NORMAL, "x", "0.999999 * x"), "crosses"),
        (("[0, inf)", NORMAL, "x", "max(x, 0)"), "dominated"),
        (("Real", "Cauchy(t, scale = 1)", "x", "0"), "dominated"),
        (("Real", "Cauchy(t, scale = 1)", "x", "x + 1"), "equal"),
        (("(0, inf)", "iid(Exponential(scale = t), 5)", "sum(x) / 6", "mean(x)"), "dominates"),
        (("{0, 1}", NORMAL, "x > 0", "x > 1", "loss l(t, a in {0, 1}) = a != t"), "crosses"),
        (
            ("Real^3", NORMAL, "max(0, 1 - 1 / norm(x)^2) * x", "(1 - 1 / norm(x)^2) * x", VECTOR),
            "dominates",
        ),
    ],
)
def test_verdicts(parts, verdict):
    assert value("compare(f, g).verdict", program(*parts)) == verdict


@pytest.mark.parametrize(
    ("parts", "crossings"),
    [
        (
            ("[0, 1]", "Binomial(9, t)", "x / 9", "(x + 1.5) / 12"),
            0.5 + np.array([-1, 1]) * 7**0.5 / 8,
        ),
        (("(0, inf)", "Poisson(t)", "x", "x / 2"), [3]),
        (("Real^3", NORMAL, "x / 2", "x", VECTOR), [3]),
        (("Real", "Normal(t, sd = 1e-6)", "x", "5"), [5 - 1e-6, 5 + 1e-6]),
        (("1..inf", "Poisson(t)", "x", "0.999 * x"), [2000]),
    ],
)
def test_crossings(parts, crossings):
    assert list(value("compare(f, g).crossings", program(*parts))) == pytest.approx(
        crossings, abs=1e-9
    )


def test_random_linear_rules_cross_where_their_quadratics_do():
    for slope, shift in np.random.default_rng(3).uniform([0.1, -20], [0.95, 20], (6, 2)).round(2):
        preamble = program("Real", NORMAL, f"{slope} * x + {shift}", "x")
        found = estimate("compare(f, g).crossings", preamble)
        expected = (shift + np.array([-1, 1]) * math.sqrt(1 - slope**2)) / (1 - slope)
        assert (np.abs(found.value - expected) <= found.error + 1e-13).all()
        assert np.max(found.error) < 1e-8


def test_the_tails_and_the_range_are_reported():
    found = value("compare(f, g)", program("Real", NORMAL, "x", "x + 0.5"))
    assert all("`f` is better by 0.25 in the limit" in tail for tail in found.tails)
    assert found.range[0] < -1e5 < 1e5 < found.range[1]


def test_a_written_rule_equals_the_bayes_rule_that_it_is():
    preamble = program("Real", NORMAL, "x / 2", "x") + "\nprior p(t) ~ Normal(0, sd = 1)"
    assert value("compare(f, bayes(p)).verdict", preamble) == "equal"


def test_two_parameters():
    preamble = """
    model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(10, p); y ~ Binomial(10, q) }
    loss l(p, q, a) = (a - q + p)^2
    rule plain(x, y) = (y - x) / 10
    rule shrunk(x, y) = (y - x) / 12
    rule biased(x, y) = (y - x) / 10 + 0.001
    """
    verdicts = value("[compare(plain, r).verdict for r in [shrunk, biased]]", preamble)
    assert list(verdicts) == ["crosses", "dominates"]
