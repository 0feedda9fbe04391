"""Jumps, bumps and waves that only the queries inside a searched function show."""

import math

import numpy as np
import pytest
from programs import estimate, value
from scipy import optimize, stats


def test_the_least_exposure_with_enough_power():
    setup = "let lack(t) = Poisson(1.5 * t).P[x > t + 1.645 * sqrt(t)] - 0.8"
    # On the first tooth that reaches 0.8, the test rejects from 36 events on.
    least = stats.gamma.ppf(0.8, 36) / 1.5
    earlier = np.linspace(1, least - 1e-6, 200_000)
    assert stats.poisson.sf(earlier + 1.645 * earlier**0.5, 1.5 * earlier).max() < 0.8
    assert value("root(lack, 1, 200)", setup) == pytest.approx(least, rel=1e-10)


def test_the_least_sample_with_enough_exact_power():
    power = "Binomial(n, 0.6).P[x > n / 2 + 0.8224 * sqrt(n)]"
    setup = f"let size(n) = if {power} >= 0.8 then n else inf"
    n = np.arange(1, 1000)
    least = n[stats.binom.sf(n / 2 + 0.8224 * n**0.5, n, 0.6) >= 0.8][0]
    assert value("minimize(size, over = 1..inf).at", setup) == least


@pytest.mark.parametrize(
    ("condition", "over", "least"),
    [
        ("Pareto(2, scale = 1e6).E[max(x - n, 0)] <= 1e5", "[0, inf)", 1e7),
        ("Binomial(n, 1e-6).P[x == 0] <= 0.05", "1..inf", math.ceil(math.log(0.05, 1 - 1e-6))),
    ],
)
def test_a_condition_that_holds_only_far_out(condition, over, least):
    setup = f"let f(n) = if {condition} then n else inf"
    found = estimate(f"minimize(f, over = {over}).value", setup)
    assert abs(found.value - least) <= found.error < 1e-8 * least


def test_a_narrow_window_between_two_conditions():
    setup = """model m(mu in Real) { x ~ Normal(mu, sd = 1) }
    loss rejects(mu, a in {0, 1}) = a
    rule t(x, c) = x > c
    let power(c, mean) = risk(fix(t, c = c), mu = mean)
    let f(c) = c + 1000 * (power(c, 0) > 0.001 or power(c, 6.2) < 0.999)
    let best = minimize(f, 0, 10)"""
    for field in ("value", "at"):
        found = estimate(f"best.{field}", setup)
        assert abs(found.value - stats.norm.isf(0.001)) <= found.error < 1e-8


def test_the_steps_of_a_quantile():
    setup = "let cost(r) = 10 * r + 100 * Poisson(200 / r).quantile[x, 0.95]"
    spares = np.arange(1, 200)
    least = (10 * 200 / stats.gamma.ppf(0.05, spares + 1) + 100 * spares).min()
    assert value("minimize(cost, 1, 500).value", setup) == pytest.approx(least, rel=1e-9)


def test_a_query_that_is_rounded_up():
    setup = "let cost(q) = q + 100 * ceil(Normal(1000, sd = 200).E[max(x - q, 0)] / 20)"

    def excess(z, lots):
        return 200 * (stats.norm.pdf(z) - z * stats.norm.sf(z)) - 20 * lots

    least = min(1000 + 200 * optimize.brentq(excess, -5, 5, k) + 100 * k for k in range(1, 49))
    assert value("minimize(cost, 0, 2000).value", setup) == pytest.approx(least, rel=1e-9)


def test_a_bump_in_scaled_units():
    setup = """let t = table(y = [0, 0, 1013.1, 1013.2, 1013.3])
    let f(m) = t.E[1 - exp(-((y - m) / 0.5)^2)]"""
    assert value("minimize(f, 0, 2000).at", setup) == pytest.approx(1013.2)


def test_a_narrow_line_in_a_long_spectrum():
    setup = """let t = table(nm = linspace(400, 700, 601))
    let s = t.with[y = exp(-((nm - 589.3) / 0.6)^2) + exp(-((nm - 434) / 3)^2) / 2]
    let f(c) = s.E[(y - exp(-((nm - c) / 0.6)^2))^2]"""
    assert value("minimize(f, 400, 700).at", setup) == pytest.approx(589.3)


def test_a_frequency():
    setup = """let t = table(k = 0..199).with[y = sin(0.731 * k + 0.3)]
    let f(w) = t.E[(y - sin(w * k + 0.3))^2]"""
    assert value("minimize(f, 0, 3).at", setup) == pytest.approx(0.731)


def test_a_sampling_plan_whose_acceptance_number_is_a_quantile():
    passes = "Poisson(n * 0.001).cdf(Poisson(n * 0.0005).inverse_cdf(0.95))"
    n = np.arange(1, 30_000)
    least = n[stats.poisson.cdf(stats.poisson.ppf(0.95, n * 0.0005), n * 0.001) <= 0.1][0]
    setup = f"let size(n) = if {passes} <= 0.1 then n else inf"
    assert value("minimize(size, over = 1..inf).at", setup) == least


def test_a_step_in_the_parameter_of_a_law():
    bound = "Beta(1 + floor(n / 100), n - floor(n / 100)).quantile[x, 0.95]"
    n = np.arange(10, 10_000)
    least = n[stats.beta.ppf(0.95, 1 + n // 100, n - n // 100) <= 0.012][0]
    setup = f"let size(n) = if {bound} <= 0.012 then n else inf"
    assert value("minimize(size, over = 10..1000000).at", setup) == least


@pytest.mark.parametrize(
    ("gap", "least"),
    [("p * t.P[v >= p] - 4500", 4500 / 0.4), ("t.E[v - p | v > p] - 60000", 218_000 / 3 - 60_000)],
)
def test_the_least_root_between_the_rows_of_a_table(gap, least):
    setup = f"""let t = table(v = [1200, 1900, 2500, 4100, 5200, 8800, 12000, 21000, 47000, 150000])
    let gap(p) = {gap}"""
    assert value("root(gap, 0, 140000)", setup) == pytest.approx(least)


def test_the_least_root_among_the_steps_of_a_quantile():
    k = np.arange(12, 240)
    least = k[stats.poisson.ppf(0.95, k / 1.2) == k][0] / 1.2
    setup = "let gap(m) = Poisson(m).quantile[x, 0.95] - 1.2 * m"
    assert value("root(gap, 10, 200)", setup) == pytest.approx(least)


def test_a_root_of_a_function_of_whole_numbers():
    setup = "let gap(q) = Binomial(q, 0.95).quantile[x, 0.01] - 1000"
    assert stats.binom.ppf(0.01, value("root(gap, 1000, 2000)", setup), 0.95) == 1000


@pytest.mark.parametrize(
    ("law", "least"),
    [("Normal(0, sd = 1)", math.sqrt(2 * math.log(2))), ("table(x = [-2, 2])", math.pi / 6)],
)
def test_a_root_of_a_characteristic_function(law, least):
    setup = f"let gap(t) = {law}.E[cos(t * x)] - 0.5"
    assert value("root(gap, 0, inf)", setup) == pytest.approx(least)


def test_the_least_coverage_of_walds_interval():
    setup = "let cover(p) = Binomial(30, p).P[abs(x / 30 - p) <= 1.96 * sqrt(x * (30 - x) / 30^3)]"
    counts = np.arange(31)
    reach = 1.96 * np.sqrt(counts * (30 - counts) / 30**3)
    ends = np.r_[counts / 30 - reach, counts / 30 + reach]
    beside = np.add.outer(ends[(ends > 0.3) & (ends < 0.5)], [-1e-12, 1e-12]).reshape(-1, 1)
    covered = stats.binom.pmf(counts, 30, beside) * (abs(counts / 30 - beside) <= reach)
    assert value("minimize(cover, 0.3, 0.5).value", setup) == pytest.approx(covered.sum(1).min())


def test_a_written_step_is_no_hidden_tooth():
    setup = "let cost(q) = 900 * ceil(q / 500) + 6 * Poisson(2300).E[max(x - q, 0)]"
    short = stats.poisson(2300).sf(np.arange(2500, 4000)).sum()
    assert value("minimize(cost, over = 0..inf).value", setup) == pytest.approx(4500 + 6 * short)
