"""Worst risks and comparisons that are decided far out, or close to an open end."""

import math

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import optimize, stats

import blythdsl

SQUARED, ABSOLUTE = "(a - t)^2", "abs(a - t)"
NORMAL = "Normal(t, sd = 0.01)"


def program(domain, law, loss, *rules):
    lines = (f"rule {name}(x) = {rule}" for name, rule in zip("fg", rules, strict=False))
    return f"model m(t in {domain}) {{ x ~ {law} }}\nloss l(t, a) = {loss}\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("parts", "worst"),
    [
        (("Real", NORMAL, SQUARED, "(1 - 1e-14) * x"), math.inf),
        (("Real", NORMAL, ABSOLUTE, "(1 - 1e-12) * x"), math.inf),
        (("Real", NORMAL, SQUARED, "x + 1e-12 * log(1 + x^2)"), math.inf),
        (("Real", NORMAL, "abs(a - t) > 0.02", "(1 - 1e-8) * x"), 1),
        (("(0, 1)", "Binomial(10, t)", "(a - t)^2 / t", "(x + 1e-9) / 10"), math.inf),
        (("(0, 1]", "Poisson(t)", "abs(a - t) / t", "x + 1e-12"), math.inf),
        (("(0, inf)", "Gamma(shape = 3, scale = t)", "(a / t - 1)^2", "x / 4"), 0.25),
        (("(0, inf)", "Poisson(t)", "(a - t)^2 / (t + 1e9)", "x"), 1),
        (("Real", "Normal(t, sd = 0.1)", SQUARED, "floor(x + 0.5)"), 0.25),
    ],
)
def test_worst_risks(parts, worst):
    assert value("worst_risk(f).value", program(*parts)) == pytest.approx(worst, rel=1e-9)


def test_a_vague_prior_still_biases_its_rule():
    preamble = program("Real", NORMAL, SQUARED) + "prior vague(t) ~ Normal(0, sd = 10000)"
    assert value("worst_risk(bayes(vague)).value", preamble) == math.inf


@pytest.mark.parametrize(
    ("domain", "law", "last"),
    [
        ("(0, inf)", "Poisson(t)", lambda c: (1 + c) / (1 - c)),
        ("Real", "Normal(t, sd = 1)", lambda c: math.sqrt((1 + c) / (1 - c))),
        ("(0, inf)", "iid(Poisson(t), 1)", lambda c: (1 + c) / (1 - c)),
    ],
)
def test_a_slight_shrinkage_crosses_far_out(domain, law, last):
    x = "sum(x)" if "iid" in law else "x"
    found = value("compare(f, g)", program(domain, law, SQUARED, f"(1 - 2^-40) * {x}", x))
    assert found.verdict == "crosses"
    assert found.crossings[-1] == pytest.approx(last(1 - 2**-40), rel=1e-12)


def test_a_crossing_with_no_formula_is_found_past_the_first_ladder():
    preamble = program("Real", "Normal(t, sd = 1)", ABSOLUTE, "(1 - 1e-7) * x", "x")
    found = value("compare(f, g)", preamble)
    # To second order the bias b adds a share b^2 / 2 to the mean absolute error.
    assert found.crossings[-1] == pytest.approx(math.sqrt(2e7), rel=1e-3)


def test_a_scale_that_cannot_be_reached_is_not_passed_over():
    parts = "Real", "Normal(t, sd = 1)", "abs(a - t) > 2"
    text = program(*parts, "x + 1e-40 * x^2 / (1 + x^2)^0.5", "x + 1")
    assert "go on changing" in failure(f"{text}\nshow worst_risk(f)", 3)
    assert value("compare(f, g).verdict", text) == "unresolved"


def test_packs_of_two_sizes_cross_for_ever():
    parts = "(0, inf)", "Normal(t, sd = 2)", "max(a - t, 0) + 5 * max(t - a, 0)"
    text = program(*parts, "24 * ceil(x / 24)", "10 * ceil(x / 10)")
    assert value("compare(f, g).crossings", text)[0] % 120 == pytest.approx(19.683, abs=0.003)
    assert not len(value("compare(f, g).tails", text))
    text = program(*parts, "24 * ceil(x / 24)", "pi^2 * ceil(x / pi^2)")
    assert "is better" not in value("compare(f, g).tails", text)[-1]


def test_a_corner_beside_a_sample_does_not_blur_the_worst_risk():
    found = estimate(
        "worst_risk(d).value",
        """model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(10, p); y ~ Binomial(10, q) }
        loss miss(p, q, a) = abs(a - (p - q)) > 0.2
        rule d(x, y) = x / 10 - y / 10""",
    )
    # Beside p = q = 1/2, x - y + 10 is binomial, and a miss by just 0.2 counts on one side.
    law = stats.binom(20, 0.5)
    assert abs(found.value - law.sf(11) - law.cdf(7)) <= found.error < 1e-10


@pytest.mark.parametrize("rule", ["floor(x + 0.5)", "round(x)", "round(x / 10, 1) * 10"])
def test_a_rounded_measurement_is_searched_over_one_period(rule):
    preamble = program("Real", "Normal(t, sd = 0.3)", "abs(a - t) > 0.7", rule)
    found = estimate("worst_risk(f).value", preamble)
    expected = stats.norm.sf(0.2 / 0.3) + stats.norm.cdf(-0.8 / 0.3)
    assert abs(found.value - expected) <= found.error < 1e-10


def test_an_exact_upper_bound_for_a_rate_misses_as_often_as_it_may():
    bound = "Gamma(shape = x + 1, rate = 1).inverse_cdf(0.95)"
    found = value("worst_risk(f).value", program("(0, inf)", "Poisson(t)", "t > a", bound))
    assert found == pytest.approx(0.05, abs=1e-10)


def test_evidence():
    text = program("Real", NORMAL, SQUARED, "x - 1", "x + 1") + "\nrule h(x) = max(x, 0)"
    results = blythdsl.evaluate(
        f"{text}\nlet same = compare(f, g)\nlet other = compare(f, h)\nlet worst = worst_risk(f)"
    )
    assert results["same"].verdict == "equal"
    searched = [str(results.evidence(name)) == "searched" for name in ("same", "other", "worst")]
    assert searched == [False, True, True]


def test_a_rule_that_is_better_by_a_chance_below_any_float():
    # At 0 the constant rule is better, by a chance of 1e-545.
    text = program("[0, 100]", "Normal(t, sd = 1)", SQUARED, "50 * (x > 50)", "0")
    assert value("compare(f, g).verdict", text) == "crosses"


def test_dominance_over_an_admissible_rule_is_refused():
    # Here even the logarithm of that chance has too few digits.
    text = program("[0, 1e6]", "Normal(t, sd = 1)", SQUARED, "5e5 * (x > 5e5)", "0")
    assert "is admissible" in failure(f"{text}\nshow compare(f, g)", 3)


def test_minimax_regret_in_any_units():
    program = """model m(d in Real) { x ~ Normal(d, sd = 40) }
    loss regret(d, a in {0, 1}) = max(d, 0) - a * d"""
    worst = optimize.minimize_scalar(lambda t: -t * stats.norm.sf(t), (0.5, 1), tol=1e-12).fun
    assert value("minimax().value", program) == pytest.approx(-40 * worst, rel=1e-9)


def test_a_root_that_is_zero_at_the_last_count():
    program = """model m(p in (0, 1)) { x ~ Binomial(25, p) }
    loss l(p, a) = (a - (1 - (1 - p)^(1 / 10)))^2
    rule pooled(x) = 1 - (1 - x / 25)^(1 / 10)"""
    losses = [(0.5**0.1 - (k / 25) ** 0.1) ** 2 * math.comb(25, k) / 2**25 for k in range(26)]
    assert value("risk(pooled, p = 0.5)", program) == pytest.approx(sum(losses), rel=1e-12)


@pytest.mark.parametrize("domain", ["0, inf", "0, 3000", "over = 0..inf"])
def test_the_least_cost_of_whole_cases(domain):
    program = "let cost(q) = 30 * ceil(q / 24) + 5 * Normal(1000, sd = 150).E[max(x - q, 0)]"
    z = (np.arange(0, 3000, 24) - 1000) / 150
    costs = 1.25 * (1000 + 150 * z) + 750 * (stats.norm.pdf(z) - z * stats.norm.sf(z))
    assert value(f"minimize(cost, {domain}).value", program) == pytest.approx(costs.min(), 1e-11)


BOUNDS = """model m(t in (0, inf)) { x ~ Poisson(t) }
loss miss(t, a) = t > a
rule wide(x) = x + 1.65 * sqrt(x) + 2
rule shifted(x) = x + 1.645 * sqrt(x) + 3
rule dozens(x) = 12 * ceil((x + 1.645 * sqrt(x) + 1) / 12)"""


def test_jumps_that_hide_a_tail_name_no_winner():
    # In the limit `wide` misses less often, though `shifted` does where the sign last shows.
    assert "`shifted` is better" not in value("compare(wide, shifted).tails", BOUNDS)[-1]


def test_a_sum_of_zeros_whose_terms_jump_on():
    found = estimate("risk(dozens, t = 0.5)", BOUNDS)
    assert (found.value, found.error < 1e-100) == (0, True)


def test_the_most_powerful_test_where_the_likelihood_ratio_is_level():
    program = """model m(t in (0, inf)) { x ~ iid(Uniform(0, t), 4) }
    loss wrong(t, a in {0, 1}) = a != (t > 10)
    let test = bayes(Point(12), max_risk = 0.05, over = restrict(m, t = (0, 10]))"""
    assert value("risk(test, t = 12)", program) == pytest.approx(0.95 * (10 / 12) ** 4)


def test_a_peak_that_shows_only_once_more_jumps_are_listed():
    program = """model m(t in [100, inf)) { x ~ Poisson(t) }
    loss miss(t, a in Intervals) = t < a[1] or t > a[2]
    rule wald(x) = [x - 1.96 * sqrt(x), x + 1.96 * sqrt(x)]"""
    counts = np.arange(2500)
    low, high = counts + np.outer([-1.96, 1.96], np.sqrt(counts))
    ends = np.r_[low, high]
    rates = np.outer(ends[(ends > 100) & (ends < 2000)], [1 - 1e-13, 1 + 1e-13]).ravel()
    first, last = np.searchsorted(high, rates), np.searchsorted(low, rates) - 1
    misses = stats.poisson.cdf(first - 1, rates) + stats.poisson.sf(last, rates)
    assert value("worst_risk(wald).value", program) == pytest.approx(misses.max(), rel=1e-9)


def test_the_worst_miss_of_a_score_interval():
    setup = """model m(p in [0, 1]) { x ~ Binomial(100, p) }
    loss miss(p, a) = abs(a - p) > 1.96 * sqrt(p * (1 - p) / 100)
    rule share(x) = x / 100"""
    # Just below the lower limit for one success, any success is a miss.
    limit = optimize.brentq(lambda p: (0.01 - p) ** 2 - 1.96**2 * p * (1 - p) / 100, 0, 0.01)
    assert value("worst_risk(share).value", setup) == pytest.approx(1 - (1 - limit) ** 100)
