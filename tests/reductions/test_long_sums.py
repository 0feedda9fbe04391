"""Sequential plans, pairs of counts, and losses with a narrow dip."""

import math

import numpy as np
import pytest
from programs import estimate
from scipy import integrate, optimize, special, stats


def assert_close(found, expected, digits=11):
    assert abs(found.value - expected) <= found.error + 1e-14 * abs(expected)
    assert found.error <= 10.0**-digits * abs(expected)


def test_a_sequential_plan_is_summed_exactly():
    going = np.eye(31)[0]
    for k in range(1, 31):
        going = (0.9 * going + 0.1 * np.roll(going, 1)) * (np.arange(31) < 2.105 + 0.15 * k)
    plan = (
        "model m(p in [0, 1]) { x ~ iid(Bernoulli(p), 30) }\nloss l(p, a) = a\n"
        "rule d(x) = any([sum(x[1..k]) >= 2.105 + 0.15 * k for k in 1..30])"
    )
    assert_close(estimate("risk(d, p = 0.1)", plan), 1 - going.sum())


def test_a_run_of_defectives_is_summed_exactly():
    runs = np.array([1.0, 0, 0])
    for _ in range(28):
        runs = np.array([0.7 * runs.sum(), 0.3 * runs[0], 0.3 * runs[1]])
    plan = (
        "model m(p in [0, 1]) { x ~ iid(Bernoulli(p), 28) }\nloss l(p, a) = a * p\n"
        "rule d(x) = any([x[k] + x[k + 1] + x[k + 2] == 3 for k in 1..26])"
    )
    assert_close(estimate("risk(d, p = 0.3)", plan), 0.3 * (1 - runs.sum()))


COUNTS = "model m(u in [0, inf), v in [0, inf)) { x ~ Poisson(u); y ~ Poisson(v) }\n"


@pytest.mark.parametrize(("u", "v"), [(0.01, 3), (40, 25), (3, 200), (900, 1000)])
def test_a_jump_in_two_counts(u, v):
    program = COUNTS + "loss l(u, v, a) = a\nrule d(x, y) = x - y > 2"
    k = np.arange(3000)
    expected = stats.poisson.pmf(k, v) @ stats.poisson.sf(k + 2, u)
    found = estimate(f"risk(d, u = {u}, v = {v})", program)
    assert found.value == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(("u", "v"), [(0, 2), (2, 5), (30, 4000), (1e6, 3e7)])
def test_a_smooth_function_of_two_counts(u, v):
    program = COUNTS + "loss l(u, v, a) = a\nrule d(x, y) = x / (x + y + 1) + 1"
    # Given the total n, x has the mean n u / (u + v), and E 1 / (n + 1) has a closed form.
    expected = 1 + u / (u + v) * (1 + math.expm1(-u - v) / (u + v))
    assert_close(estimate(f"risk(d, u = {u}, v = {v})", program), expected, 10)


def test_a_narrow_dip_beside_a_kink_over_a_computed_posterior_mean():
    atoms = np.array([-1.0, 0.2, 1.0])

    def action(x):
        return special.softmax(-((x - atoms) ** 2) / 2) @ atoms

    def term(x):
        a = action(x)
        return stats.norm.pdf(x) * (abs(a) - 50 * math.exp(-(((a - 0.37) / 0.0005) ** 2)))

    places = [optimize.brentq(lambda x, a=a: action(x) - a, -9, 9) for a in (0, 0.365, 0.375)]
    expected = integrate.quad(term, -12, 12, points=places, epsabs=1e-12, limit=200)[0]
    program = (
        "model m(t in Real, u in Real) { x ~ Normal(t, sd = 1); y ~ Normal(u, sd = 2) }\n"
        "loss squared(t, u, a) = (a - t)^2\n"
        "loss l(t, a) = abs(a - t) - 50 * exp(-((a - 0.37) / 0.0005)^2)\n"
        "let d = bayes(table(t = [-1, 0.2, 1], u = [0, 0, 0]), loss = squared)"
    )
    found = estimate("risk(d, loss = l, t = 0, u = 0)", program)
    assert found.value == pytest.approx(expected, rel=1e-7)
