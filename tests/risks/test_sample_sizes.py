"""The least cost over sample sizes, where the floor of a risk rules most of them out."""

from unittest import mock

import numpy as np
import pytest
from blythdsl_risks import queries
from programs import value
from scipy import stats

NORMAL = """
model m(t in Real, n in 1..300) { x ~ Normal(t, sd = 4 / sqrt(n)) }
loss l(LOSS
let g = Normal(0, sd = 1)
let least(n) = integrated_risk(bayes(g, model = fix(m, n = n)), g, model = fix(m, n = n))
rule same(x) = x
rule go(x) = x > 0
"""
SIZES = np.arange(1, 301)
# The mean of the positive part of the posterior mean.
GAIN = np.sqrt(SIZES / (SIZES + 16)) * stats.norm.pdf(0)
WRONG = 50 * stats.norm.sf(np.sqrt(SIZES) / 4)


@pytest.mark.parametrize(
    ("loss", "cost", "exact"),
    [
        ("a in {0, 1}) = max(t, 0) - a * t", "200 * least(n)", 200 * (stats.norm.pdf(0) - GAIN)),
        ("a in {0, 1}) = -a * t", "200 * least(n)", -200 * GAIN),
        ("a in {0, 1}) = max(t, 0) - a * t", "50 * risk(go, t = 1, model = fix(m, n = n))", WRONG),
        ("a) = (a - t)^2", "50 * least(n)", 50 * 16 / (SIZES + 16)),
        ("a) = (a - t)^2", "9 * risk(same, t = 1, model = fix(m, n = n))", 9 * 16 / SIZES),
        ("a) = (a - t)^2", "9 * worst_risk(same, model = fix(m, n = n)).value", 9 * 16 / SIZES),
    ],
)
def test_sizes_that_cost_more_than_knowing_the_parameter_are_not_tried(loss, cost, exact):
    program = NORMAL.replace("LOSS", f"t, {loss}") + f"let cost(n) = n + {cost}"
    with mock.patch.object(queries, "_legal", wraps=queries._legal) as asked:
        found = value("[[b.at, b.value] for b in [minimize(cost, over = 1..300)]][1]", program)
    assert found == pytest.approx([SIZES[(SIZES + exact).argmin()], (SIZES + exact).min()])
    assert asked.call_count < 60


@pytest.mark.parametrize(
    ("loss", "cost", "exact"),
    [
        ("t, a) = (a - t)^2 - 1", "200 * least(n)", lambda n: -200 * n / (n + 16)),
        ("t, n, a) = (a - t)^2 - 2 * n", "least(n)", lambda n: 16 / (n + 16) - 2 * n),
        ("t, a) = (a - t)^2", "0 - 900 * least(31 - n)", lambda n: -900 * 16 / (47 - n)),
    ],
)
def test_a_cost_with_no_floor_is_searched_to_the_end(loss, cost, exact):
    program = NORMAL.replace("LOSS", loss) + f"let cost(n) = n + {cost}"
    found = value("minimize(cost, over = 1..30).value", program)
    assert found == pytest.approx(30 + exact(30))


def test_a_loss_that_is_negative_only_at_a_closed_end_has_no_floor():
    program = """
    model m(p in [0, 1], n in 1..20) { x ~ Binomial(n, p) }
    loss l(p, a) = a^2 - 50 * (p == 1) * (a > 0)
    rule late(x) = x == 20
    let cost(n) = n + risk(late, p = 1, model = fix(m, n = n))
    """
    assert value("minimize(cost, over = 1..20).value", program) == pytest.approx(20 + 1 - 50)


def test_a_long_range_that_floors_leave_is_searched():
    program = NORMAL.replace("LOSS", "t, a) = (a - t)^2").replace("1..300", "1..inf")
    program += "let cost(n) = n + 40000 * risk(same, t = 1, model = fix(m, n = n))"
    with mock.patch.object(queries, "_legal", wraps=queries._legal) as asked:
        assert value("minimize(cost, over = 1..inf).at", program) == 800
    assert asked.call_count < 200


def test_a_prior_may_move_with_the_argument():
    program = NORMAL.replace("LOSS", "t, a in {0, 1}) = max(t, 0) - a * t")
    program += "let one = fix(m, n = 16)\n"
    program += "let cost(s) = s + 30 * integrated_risk(go, Normal(0, sd = s), model = one)"
    exact = 1 + 30 * stats.norm.pdf(0) * (1 - 0.5**0.5)
    assert value("minimize(cost, over = 1..5).value", program) == pytest.approx(exact)
