"""What is proved of a loss, and the search for an action where convexity is not."""

import math

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import optimize, stats

from blythdsl.analysis.convexity import Along
from blythdsl.formula import apply, compare, exp, log, var, where

A, T = var("a"), var("t")
D = A - T
LINE = Along(A, {"a": (-math.inf, math.inf), "t": (-math.inf, math.inf)})
DEMAND = "model m(t in Real) { x ~ Normal(t, sd = 100) }\nprior flat(t in Real) = 1\n"
# At x = 2 the posterior is Normal(1.6, var = 0.8).
WIDE = "model m(t in Real) { x ~ Normal(t, sd = 1) }\nprior p(t) ~ Normal(0, sd = 2)\n"


@pytest.mark.parametrize(
    ("loss", "convex", "strictly"),
    [
        (D**4, True, True),
        (abs(D) ** 1.5, True, True),
        ((1 + D**2) ** 0.5, True, True),
        (log(1 + exp(D)), True, True),
        (D**2 * where(compare("gt", A, T), 3, 1), True, True),
        (-D * (0.9 - compare("lt", T, A)), True, False),
        (where(compare("le", abs(D), 1), D**2 / 2, abs(D) - 0.5), True, False),
        (apply("max", D, 0) ** 2, True, False),
        (where(compare("le", abs(D), 1), D**2 / 2, abs(D) - 0.499), False, False),
        (D**2 - exp(-(10**8) * (A - 7) ** 2), False, False),
        (abs(D) - apply("max", 0, 1e-7 - abs(A - 5)), False, False),
        (-((D**2) ** 0.5), False, False),
        (T * D**2, False, False),
    ],
)
def test_convexity_is_proved_only_where_it_holds(loss, convex, strictly):
    assert (LINE.is_convex(loss), LINE.is_strictly_convex(loss)) == (convex, strictly)


def shortage(orders, mean, sd=100):
    z = (mean - orders) / sd
    return sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))


@pytest.mark.parametrize("actions", ["0..inf", "[0, inf)"])
def test_orders_in_packs(actions):
    loss = f"loss l(t, a in {actions}) = 45 * ceil(a / 7) + 20 * max(t - a, 0)"
    seen, orders = np.array([40, 911.5, 70_002]), np.arange(80_000)
    costs = 45 * np.ceil(orders / 7) + 20 * shortage(orders, seen[:, None])
    found = value("bayes(flat)(seen)", DEMAND + loss, seen=seen)
    assert list(found) == pytest.approx(costs.argmin(axis=1), abs=1e-9)


def test_a_fee_at_a_closed_end_is_a_jump():
    loss = "loss l(t, a in [0, inf)) = 19000 * (a > 0) + 4 * a + 10 * max(t - a, 0)"
    found = value("bayes(flat)([3000, 4000])", DEMAND + loss)
    assert found == pytest.approx([0, stats.norm.ppf(0.6, 4000, 100)], abs=1e-8)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("(a - t)^2 + 5 * (a >= 1)", 1),
        ("(a - t)^2 - 100 * exp(-1e8 * (a - 7)^2)", 7 - 5.4e-10),
        ("1 - cos(a - t)", 1.6),
        (
            "(a - t)^2 + sin(500 * a)",
            optimize.brentq(lambda a: a - 1.6 + 250 * math.cos(500 * a), 1.603, 1.607),
        ),
    ],
)
def test_dips_that_the_posterior_does_not_show(loss, expected):
    assert value("bayes(p)(2)", f"{WIDE}loss l(t, a) = {loss}") == pytest.approx(
        expected, abs=1e-11
    )


def test_a_window_on_a_count_jumps_at_every_count():
    preamble = """model m(n in 1..inf) { x ~ Binomial(n, 0.1) }
    prior p(n in 1..inf) = 1 / n
    loss l(n, a in 1..inf) = abs(a - n) > 0.13 * n"""
    n = np.arange(1, 1500)
    hits = (abs(n[:, None] - n) * 100 <= 13 * n) @ (stats.binom.pmf(20, n, 0.1) / n)
    assert value("bayes(p)(20)", preamble) == n[hits.argmax()]


@pytest.mark.parametrize(
    ("loss", "evidence"), [("abs(a - t)", "computed"), ("min(1, abs(a - t))", "searched")]
)
def test_only_a_convex_loss_gives_a_computed_action(loss, evidence):
    assert str(estimate("bayes(p)(2)", f"{WIDE}loss l(t, a) = {loss}").evidence) == evidence


@pytest.mark.parametrize("loss", ["tanh(a - t)", "tanh(a - t) + (a > 3)", "abs(a - t) < 1"])
def test_a_loss_that_only_levels_off_has_no_best_action(loss):
    assert "end of the actions" in failure(f"{WIDE}loss l(t, a) = {loss}\nshow bayes(p)(2)", 3)


def test_a_search_that_meets_its_limit_has_no_answer():
    loss = "loss l(t, a) = ceil(1e9 * a) / 1e9 + 2 * max(t - a, 0)"
    assert "stretches of actions" in failure(f"{WIDE}{loss}\nshow bayes(p)(2)", 3)
