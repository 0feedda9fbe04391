"""Worst risks that lie on a jump of the loss, or on a set where it holds an equality."""

import math

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import optimize, stats

import blythdsl

TWO_COINS = "model m(p in [0, 1], q in [0, 1]) { x ~ Bernoulli(p); y ~ Bernoulli(q) }"


def test_a_risk_over_two_counts_sees_an_equality_that_rounding_breaks():
    preamble = """
    model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(1, p); y ~ Binomial(3, q) }
    loss l(p, q, a in {0, 1}) = a * (p - q == 0.1)
    rule r(x, y) = x > y
    """
    assert value("risk(r, p = 0.3, q = 0.2)", preamble) == pytest.approx(0.3 * 0.8**3)


@pytest.mark.parametrize(
    ("null", "at", "attained"),
    [
        ("p == 1 / 7", 1 / 7, True),
        ("p^2 == 0.5", 0.5**0.5, True),
        ("p + exp(p) == 2", optimize.brentq(lambda p: p + math.exp(p) - 2, 0, 1, xtol=1e-15), True),
        ("p <= 1 / 3", 1 / 3, True),
        ("p < 1 / 3", 1 / 3, False),
        ("1 / (p - 0.3) < -2", 0.3, False),
        ("ceil(7 * p) == 3", 3 / 7, True),
        ("floor(7 * p) == 3", 4 / 7, False),
    ],
)
def test_a_worst_risk_at_a_switch_is_exact(null, at, attained):
    preamble = f"""
    model m(p in [0, 1]) {{ x ~ Bernoulli(p) }}
    loss l(p, a) = 3 * a * ({null})
    rule r(x) = x
    """
    found = estimate("worst_risk(r).value", preamble)
    assert abs(found.value - 3 * at) <= found.error + 1e-14 < 1e-11
    record = value("worst_risk(r)", preamble)
    assert (record.at, record.attained) == (pytest.approx(at, abs=1e-14), attained)
    assert attained or "only approaches" in record.reason


@pytest.mark.parametrize(
    ("null", "greatest", "attained"),
    [
        ("p - q == 0.1", 1.9, True),
        ("p < q / 3", 4 / 3, False),
        ("p == 1 / 3 and q == 1 / 7", 10 / 21, True),
        ("p == q and p + 2 * q == 1", 2 / 3, True),
        ("2 * p + q < 1 and p + 2 * q < 1", 2 / 3, False),
        ("(p - 0.3)^2 + (q - 0.4)^2 == 0.01", 0.7 + 0.02**0.5, True),
    ],
)
def test_curves_and_corners_in_a_plane(null, greatest, attained):
    preamble = f"{TWO_COINS}\nloss l(p, q, a) = a * ({null})\nrule r(x, y) = x + y"
    results = blythdsl.evaluate(f"{preamble}\nlet w = worst_risk(r)\nlet v = w.value")
    found = results.estimate("v")
    assert abs(found.value - greatest) <= found.error + 1e-15 < 1e-10
    assert results["w"].attained == attained


def test_the_size_of_a_t_test_of_any_null_value():
    preamble = """
    model m(mu in Real, sigma in (0, inf)) { x ~ iid(Normal(mu, sd = sigma), 3) }
    loss l(mu, sigma, a in {0, 1}) = a * (mu == 12.1)
    rule r(x) = mean(x) - 12.1 > 2 * sqrt(sum((x - mean(x))^2) / 6)
    """
    assert value("worst_risk(r).value", preamble) == pytest.approx(stats.t.sf(2, 2), abs=1e-8)


def greatest_miss(n, lows, highs, least, most):
    """Beside each end of the intervals, the chance of the outcomes whose interval misses p."""
    p = np.add.outer(np.r_[lows, highs], [-1e-13, 1e-13]).ravel()
    p = np.r_[least, most, p[(p > least) & (p < most)]]
    first, last = np.searchsorted(highs, p), np.searchsorted(lows, p) - 1
    return (stats.binom.cdf(first - 1, n, p) + stats.binom.sf(last, n, p)).max()


def test_thousands_of_teeth_are_all_accounted_for():
    n, x = 6000, np.arange(6001)
    preamble = f"""
    model m(p in [0.2, 0.9]) {{ x ~ Binomial({n}, p) }}
    loss l(p, a) = abs(a - p) > 0.01003
    rule r(x) = x / {n}
    """
    expected = greatest_miss(n, x / n - 0.01003, x / n + 0.01003, 0.2, 0.9)
    assert value("worst_risk(r).value", preamble) == pytest.approx(expected, abs=1e-9)


def test_clopper_and_pearsons_interval():
    x = np.arange(21)
    lows = np.nan_to_num(stats.beta.ppf(0.025, x, 21 - x))
    highs = np.nan_to_num(stats.beta.ppf(0.975, x + 1, 20 - x), nan=1)
    preamble = """
    model m(p in (0, 1)) { x ~ Binomial(20, p) }
    loss l(p, a) = Binomial(20, p).cdf(a) < 0.025 or Binomial(20, p).cdf(a - 1) > 0.975
    rule r(x) = x
    """
    expected = greatest_miss(20, lows, highs, 1e-9, 1 - 1e-9)
    assert value("worst_risk(r).value", preamble) == pytest.approx(expected, abs=1e-9)


def test_the_score_interval_for_a_rate_is_worst_below_its_first_end():
    preamble = """
    model m(t in (0, inf)) { x ~ Poisson(t) }
    loss l(t, a) = abs(a - t) > 2 * sqrt(t)
    rule r(x) = x
    """
    expected = -math.expm1(-((2**0.5 - 1) ** 2))
    assert value("worst_risk(r).value", preamble) == pytest.approx(expected, abs=1e-11)


def test_a_flat_part_of_a_rule_makes_a_jump():
    preamble = """
    model m(t in Real) { x ~ Normal(t, sd = 1) }
    loss l(t, a) = abs(a - t) > 1.96
    rule r(x) = if abs(x) > 1.96 then x else 0
    """
    found = value("worst_risk(r)", preamble)
    assert found.value == pytest.approx(0.5 + stats.norm.sf(1.96), abs=1e-11)
    assert (abs(found.at), found.attained) == (1.96, False)


def test_one_value_among_many_whole_numbers():
    preamble = """
    model m(d in 0..50000) { x ~ Binomial(200, d / 50000) }
    loss l(d, a in {0, 1}) = a * (d == 777)
    rule r(x) = x > 5
    """
    found = value("worst_risk(r)", preamble)
    assert (found.value, found.at) == (pytest.approx(stats.binom.sf(5, 200, 777 / 50000)), 777)


def test_risks_cross_at_an_equality():
    preamble = """
    model m(p in [0, 1]) { x ~ Binomial(9, p) }
    loss l(p, a in {0, 1}) = a != (p != 1 / 3)
    rule always(x) = 1
    rule test(x) = x > 6
    """
    found = value("compare(always, test)", preamble)
    assert (found.verdict, list(found.crossings)) == ("crosses", [1 / 3])


def test_too_many_teeth_are_refused():
    text = """
    model m(p in [0.1, 0.9]) { x ~ Binomial(10^7, p) }
    loss l(p, a) = abs(a - p) > 0.0003
    rule r(x) = x / 10^7
    show worst_risk(r)
    """
    assert "more than 250,000 outcomes" in failure(text, 3)
