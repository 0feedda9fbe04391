"""Optima and roots at scales that only a query shows, and among whole numbers that nearly tie."""

import math

import pytest
from programs import estimate, value
from scipy import stats

CUT_OFF = """
model m(mu in Real) { x ~ Normal(mu, sd = 5e6) }
loss l(mu, a in {0, 1}) = a != (mu > 6e7)
rule r(x, c) = x > c
let alarm(c) = risk(fix(r, c = c), mu = 5e7)
"""
SALES = """
model m(d in (0, inf)) { y ~ Normal(d, sd = 1) }
loss l(d, a in {0, 1}) = if a == 1 then Normal(5e6, sd = 5e5).E[min(x, d)] else 0.3 * d
rule one(y) = 1
rule zero(y) = 0
"""


@pytest.mark.parametrize("mean", [5e6, 3e11, 2e-10])
def test_a_newsvendor_in_any_units(mean):
    setup = f"""let cost(q) = Normal({mean}, sd = {mean / 10}).E[3 * max(x - q, 0) + max(q - x, 0)]
    let best = minimize(cost, over = (0, inf))"""
    z = stats.norm.ppf(0.75)
    assert value("best.value", setup) == pytest.approx(0.4 * mean * stats.norm.pdf(z), 1e-9, 0)
    assert value("best.at", setup) == pytest.approx(mean * (1 + z / 10), 1e-5, 0)


def test_a_far_turn_with_no_kink_to_show_it():
    setup = "let cost(a) = Normal(5e8, sd = 1e8).E[a^2 - 2 * a * x]"
    assert value("minimize(cost, -inf, inf).value", setup) == pytest.approx(-2.5e17)


def test_a_far_dip_between_level_stretches():
    setup = f"{CUT_OFF}let cost(c) = alarm(c) + risk(fix(r, c = c), mu = 7e7)"
    assert value("minimize(cost, 0, inf).value", setup) == pytest.approx(2 * stats.norm.sf(2))


def test_a_far_root():
    setup = f"{CUT_OFF}let excess(c) = alarm(c) - 0.05"
    assert value("root(excess, 0, inf)", setup) == pytest.approx(stats.norm.isf(0.05, 5e7, 5e6))


def test_a_loss_with_a_query_in_it_is_followed_past_its_scale():
    assert value("worst_risk(one).value", SALES) == pytest.approx(5e6)
    # Demand is below 0 with a chance of 1e-23, which decides the comparison for the least orders.
    deficit = 5e5 * (stats.norm.pdf(10) - 10 * stats.norm.sf(10))
    crossings = value("compare(zero, one).crossings", SALES)
    assert crossings == pytest.approx([deficit / 0.7, 5e6 / 0.3], rel=1e-6, abs=0)


def test_a_fall_without_end_is_still_one():
    setup = "let cost(q) = Normal(5e6, sd = 5e5).E[max(x - q, 0)] - q / 10"
    assert value("minimize(cost, 0, inf).value", setup) == -math.inf


@pytest.mark.parametrize(
    ("cost", "over", "at"),
    [
        ("1e9 + 5e7 / n + n / 20000", "1..inf", 1_000_000),
        ("18 + 2 / (1 - 0.98^n)", "1..5000", 5000),
        ("18 + 2 / (1 - 0.98^n)", "1..inf", math.inf),
        ("1 / n + 1 - 0.65^n", "2..inf", math.inf),
        ("12 / n + n", "1..inf", 3),
        ("-Hypergeometric(n, 200, 200).density(3)", "400..20000", 200 * 200 // 3),
    ],
)
def test_whole_numbers_that_rounding_ties(cost, over, at):
    assert value(f"minimize(cost, over = {over}).at", f"let cost(n) = {cost}") == at


def test_a_whole_place_that_is_in_doubt_has_an_error():
    setup = """model m(N in 2000..inf) { x ~ Hypergeometric(N, 1000, 1000) }
    loss l(N, a in {0, 1}) = a
    rule r(x) = x == 7"""
    found = estimate("worst_risk(r).at", setup)
    assert abs(found.value - 10**6 // 7) <= found.error < 100


def test_a_shortage_that_cannot_happen():
    assert value("Binomial(10, 0.3).E[max(x - 10, 0)]") == 0


def test_a_value_past_the_floats_is_only_a_high_one():
    run_length = "let excess(limit) = 1 / Normal(0, sd = 1).P[abs(x) > limit] - 370"
    assert value("root(excess, 0, 100)", run_length) == pytest.approx(stats.norm.isf(1 / 740))
    chernoff = "let bound(t) = Normal(0, sd = 1e3).E[exp(t * (x - 3e3))]"
    assert value("minimize(bound, 0, 1).value", chernoff) == pytest.approx(math.exp(-4.5))


@pytest.mark.parametrize("high", ["1", "inf"])
def test_a_function_that_is_finite_only_beside_an_end(high):
    bound = "let bound(t) = Exponential(scale = 1e4).E[exp(t * (x - 3e4))]"
    assert value(f"minimize(bound, 0, {high}).value", bound) == pytest.approx(3 * math.exp(-2))


@pytest.mark.parametrize(
    ("body", "least"),
    [
        ("LogNormal(9, sdlog = 2).E[min(max(x - d, 0), 1e6)]", 0),
        ("LogNormal(9, sdlog = 2).E[x + 0.3 * min(max(x - d, 0), 1e6)]", math.exp(11)),
        ("LogNormal(log(1600), sdlog = 0.98).E[min(max(x - d, 0), 4960)]", 0),
        ("Pareto(2.5, scale = 1e4).E[min(max(x - d, 0), 1e6)]", 0),
    ],
)
def test_a_limit_is_read_only_where_the_values_have_settled(body, least):
    found = estimate("minimize(f, 0, inf).value", f"let f(d) = {body}")
    assert abs(found.value - least) <= found.error < 1e-6


@pytest.mark.parametrize(
    ("body", "low", "high", "root"),
    [
        ("Normal(0, sd = t).E[abs(x)] - 5e6", 0, "inf", 5e6 * math.sqrt(math.pi / 2)),
        ("Normal(t, sd = 1).E[0.8 * x] + 4e9", "-inf", "inf", -5e9),
        ("Gamma(3, rate = t).quantile[x, 0.9] - 1e-7", 1, "inf", 1e7 * stats.gamma(3).ppf(0.9)),
        ("Exponential(scale = 1e5).E[max(x - t, 0)] - 1", 0, "inf", 1e5 * math.log(1e5)),
        ("(Exponential(scale = 1e4).E[exp(t * x)] - 1) / t - 12000", 0, "inf", 1 / 6e4),
        ("(Exponential(scale = 1e9).E[exp(t * x)] - 1) / t - 1.2e9", 0, 1, 1 / 6e9),
        ("Exponential(scale = 1).E[(1 - exp(-t * x)) / t] - 0.8", 0, 1, 0.25),
    ],
)
def test_a_root_far_out_or_beside_an_end_with_no_value(body, low, high, root):
    found = value(f"root(f, {low}, {high})", f"let f(t) = {body}")
    assert found == pytest.approx(root, rel=1e-9, abs=0)


def test_the_cost_of_sampling_bounds_the_search():
    setup = """let least(n) = if Binomial(n, 0.9).P[x >= ceil(0.85 * n)] >= 0.95 then n else inf
    let most(n) = if Binomial(-n, 0.02).P[x == 0] <= 0.5 then -n else inf
    let risk_of(n) = Binomial(n, 0.02).P[x <= floor(n / 100)]
    let cost(n) = n / 2 - 100 * (1 - risk_of(n)) + 400 * Binomial(n, 0.02).P[x == 0]"""
    sizes = range(20, 1000)
    least = next(n for n in sizes if stats.binom(n, 0.9).sf(-(-85 * n // 100) - 1) >= 0.95)
    costs = (n / 2 - 100 * stats.binom(n, 0.02).sf(n // 100) + 400 * 0.98**n for n in sizes)
    assert value("minimize(least, over = 20..inf).value", setup) == least
    assert value("minimize(most, over = -inf..-1).value", setup) == 35
    assert value("minimize(cost, over = 1..inf).value", setup) == pytest.approx(min(costs))
