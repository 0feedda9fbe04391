"""The jumps, slivers and remote scales of a Bayes rule, wherever the rule is used."""

import math

import numpy as np
import pytest
from programs import estimate, value
from scipy import optimize, stats

FLAT = "model m(t in Real) { x ~ Normal(t, sd = 1) }\nprior p(t in Real) = 1\n"


def test_a_bracket_sees_where_a_test_accepts():
    def inside(x):
        return stats.norm.cdf(12 - x) - stats.norm.cdf(10 - x) - 0.5

    ends = [optimize.brentq(inside, 11, end, xtol=1e-15) for end in (9, 13)]
    loss = "loss l(t, a in {0, 1}) = a != (abs(t - 11) < 1)"
    found = value("Normal(-900, sd = 5000).E[bayes(p)(x)]", FLAT + loss)
    assert found == pytest.approx(np.ptp(stats.norm.cdf(ends, -900, 5000)), rel=1e-9)


def test_a_window_on_the_value_of_a_rule_with_two_branches():
    # The rule is x^2 + 1.
    found = value(
        "Normal(300, sd = 1000).P[(bayes(p)(x) - 50)^2 < 1e-6]", f"{FLAT}loss l(t, a) = (a - t^2)^2"
    )
    roots = np.sqrt([48.999, 49.001])
    expected = sum(np.ptp(stats.norm.cdf(side * roots, 300, 1000)) for side in (-1, 1))
    assert found == pytest.approx(expected, rel=1e-8)


def test_a_rule_that_stays_at_one_action_on_a_sliver():
    # A change from 0.4 costs 1e-4, so it is made only if x is more than 0.01 away.
    loss = "loss l(t, a) = (a - t)^2 + 1e-4 * (a != 0.4)"
    saved = stats.norm.expect(lambda x: x**2 + 1e-4 - 0.16, lb=0.39, ub=0.41)
    assert value("risk(bayes(p), t = 0)", FLAT + loss) == pytest.approx(1.0001 - saved, abs=1e-10)


def test_a_rule_with_hundreds_of_whole_actions():
    preamble = FLAT.replace("sd = 1", "sd = 20") + "loss l(t, a in -inf..inf) = (a - t)^2"
    found = estimate("risk(bayes(p), t = 0.3)", preamble)
    # Sheppard's correction is exact here, to far below rounding.
    assert abs(found.value - (400 + 1 / 12)) <= found.error < 1e-6


def test_a_whole_action_that_wins_only_where_the_rule_turns():
    # The rule rounds (x - 0.3)^2 + 0.4999, which gives 0 only within 0.01 of 0.3.
    loss = "loss l(t, a in -inf..inf) = (a - (t - 0.3)^2 + 0.5001)^2"
    actions = np.arange(200)
    radii = np.sqrt(actions + 0.0001)
    chances = np.diff(stats.norm.cdf(0.3 + radii) - stats.norm.cdf(0.3 - radii), prepend=0)
    expected = chances @ (actions + 0.4101) ** 2
    assert value("risk(bayes(p), t = 0)", FLAT + loss) == pytest.approx(expected, rel=1e-9)


def test_a_tail_is_measured_past_a_vague_prior():
    # The rule is 2 / (x + 1e-20): bounded, though it grows like 1 / x over twenty decades.
    preamble = """model m(t in (0, inf)) { x ~ Exponential(rate = t) }
    prior p(t) ~ Exponential(rate = 1e-20)
    loss l(t, a) = (a - t)^2"""
    assert value("risk(bayes(p), t = 1)", preamble) == pytest.approx(4e20, rel=1e-6)


def test_an_integrated_risk_over_atoms_that_lie_far_apart():
    preamble = """model m(t in 0..inf) { x ~ Normal(t, sd = 1e-4) }
    prior p(t) ~ Poisson(50)
    loss l(t, a) = abs(a - t)
    rule r(x) = x"""
    expected = 1e-4 * math.sqrt(2 / math.pi)
    assert value("integrated_risk(r, p)", preamble) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("mean", [24.7, 24.8, 24.89, 25.15])
def test_the_chance_of_accepting_a_part_that_is_far_out(mean):
    setup = """model m(mu in Real) { x ~ Normal(mu, sd = 0.01) }
    loss l(mu, a in {0, 1}) = if abs(mu - 25) > 0.05 then 1000 * a else 5 * (1 - a)"""

    def regret(x):
        posterior = stats.norm(0.8 * x, 0.02 / 5**0.5)
        return 1005 * (posterior.sf(0.05) + posterior.cdf(-0.05)) - 5

    edge, off = optimize.brentq(regret, 0, 0.1, xtol=1e-16), stats.norm(-abs(mean - 25), 0.01)
    found = value(f"risk(bayes(Normal(25, sd = 0.02)), mu = {mean})", setup)
    assert found == pytest.approx(1000 * (off.sf(-edge) - off.sf(edge)), rel=1e-7, abs=0)


@pytest.mark.parametrize("trials", [2, 20, 50])
def test_a_tie_between_a_gain_and_a_loss_goes_to_the_first(trials):
    setup = f"""model m(p in [0, 1]) {{ x ~ Binomial({trials}, p) }}
    loss l(p, a in {{0, 1}}) = a * (1 - 2 * p)"""
    assert value(f"bayes(Beta(1, 1))({trials // 2})", setup) == 0


@pytest.mark.parametrize(
    ("law", "loss", "at"),
    [
        ("Normal(t, sd = 1)", "a * (0.3 - t)", 0.3),
        ("Poisson(5 * t)", "a * (1000 - 50 * t)", 20),
        ("Exponential(rate = t)", "a * 1e6 * (t - 0.002)", 0.002),
    ],
)
def test_the_risk_at_the_break_even_point_is_zero(law, loss, at):
    setup = f"model m(t in (0, inf)) {{ x ~ {law} }}\nloss l(t, a in {{0, 1}}) = {loss}"
    found = estimate(f"risk(bayes(Gamma(2, scale = {at})), t = {at})", setup)
    assert abs(found.value) <= found.error < 1e-11


def test_a_cheap_retest_is_not_blurred_by_a_dear_failure():
    setup = """model m(t in Real) { x ~ Normal(t, sd = 0.001) }
    loss l(t, a in {1, 2, 3}) = if a == 2 then 0.001 else (a == 1) == (t > 10.02)"""
    edges = 10 + 17 / 16 * (0.02 + stats.norm.ppf([0.001, 0.999]) * 0.004 / 17**0.5)
    retested, failed = stats.norm(10.019, 0.001).sf(edges)
    found = value("risk(bayes(Normal(10, sd = 0.004)), t = 10.019)", setup)
    assert found == pytest.approx(0.001 * (retested - failed) + failed, rel=1e-8)


def test_the_worst_regret_of_a_fine_gauge():
    setup = """model m(t in Real) { x ~ Normal(t, sd = 0.002) }
    loss l(t, a in {0, 1}) = if a == 1 then max(25.02 - t, 0) else max(t - 25.02, 0)"""
    # The rule turns 0.4 sd above the limit, so the greater regret is that of passing a large part.
    worst = optimize.minimize_scalar(lambda z: -z * stats.norm.cdf(0.4 - z), (0.5, 1.5))
    found = value("worst_risk(bayes(Normal(25, sd = 0.01))).value", setup)
    assert found == pytest.approx(-0.002 * worst.fun, rel=1e-8)


@pytest.mark.parametrize("at", [-1, -8, 3])
def test_a_heavy_tail_counts_up_to_where_the_actions_tie(at):
    setup = """model m(t in Real) { x ~ Cauchy(t, scale = 1) }
    loss l(t, a in {0, 1}) = a != (t > 0)"""
    found = value(f"risk(bayes(Normal(0, sd = 2)), t = {at})", setup)
    assert found == pytest.approx(stats.cauchy.sf(abs(at)), rel=1e-9)


def test_a_cutoff_far_out_in_a_power_tail():
    setup = """model m(k in (0, inf)) { x ~ Pareto(k, scale = 1) }
    loss l(k, a in {0, 1}) = a != (k < 0.5)
    let b = bayes(Gamma(4, rate = 1))"""
    cutoff = math.exp(2 * stats.gamma(5).median() - 1)
    assert value("b.cutoffs", setup) == pytest.approx([cutoff], rel=1e-8)
    assert value("risk(b, k = 0.4)", setup) == pytest.approx(1 - cutoff**-0.4, rel=1e-8)


def test_a_switch_past_the_last_node_of_a_power_tail():
    setup = """model m(k in (0, inf)) { x ~ Pareto(k, scale = 1000) }
    loss l(k, a in {0, 1}) = if a == 1 then 99 * (k >= 1) else k < 1"""
    found = value("risk(bayes(Gamma(4, rate = 2)), k = 0.9)", setup)
    assert found == pytest.approx(1 - math.exp(-0.9 * (stats.gamma(5).ppf(0.99) - 2)), rel=1e-9)


def test_the_error_at_a_chance_of_zero_covers_the_factorials():
    setup = """model m(p in [0, 1]) { x ~ Binomial(125, p) }
    loss l(p, a in {0, 1}) = a * 10000 * (p - 0.02)
    rule r(x) = x <= 2"""
    found = estimate("risk(r, p = 0)", setup)
    assert abs(found.value + 200) <= found.error < 1e-8


def test_a_whole_action_that_leaps_under_a_convex_loss():
    preamble = """model m(t in {0, 500}) { x ~ Normal(t, sd = 200) }
    loss l(t, a in -inf..inf) = abs(a - t)"""
    found = value("risk(bayes(table(t = [0, 500])), t = 0)", preamble)
    assert found == pytest.approx(500 * stats.norm.sf(1.25), rel=1e-9)
