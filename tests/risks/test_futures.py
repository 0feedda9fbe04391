"""Losses whose mean over a future value has no formula."""

import numpy as np
import pytest
from programs import assert_covers, estimate
from scipy import stats

NORMAL = "model m(t in Real) { x ~ iid(Normal(t, sd = 2), 5); future y ~ Normal(t, sd = 2) }\n"
STOCK = "3 * max(y - a, 0) + max(a - y, 0)"
PER_SD = 4 * stats.norm.pdf(stats.norm.ppf(0.75))


@pytest.mark.parametrize(
    ("loss", "exact"),
    [
        ("abs(y - a)", 4.8**0.5 * 2 * stats.norm.pdf(0)),
        (STOCK, 4.8**0.5 * PER_SD),
        ("abs(y - a) > 3", 2 * stats.norm.sf(3 / 4.8**0.5)),
    ],
)
def test_the_minimax_prediction_of_a_normal_value(loss, exact):
    assert_covers(estimate("minimax().value", f"{NORMAL}loss l(y, a) = {loss}"), exact)


def test_the_minimax_prediction_of_a_waiting_time():
    program = """model m(t in (0, inf)) {
        x ~ iid(Exponential(rate = 1 / t), 5); future y ~ Exponential(rate = 1 / t)
    }
    loss l(t, y, a in (0, inf)) = abs(y - a) / t"""
    # The risk of c sum(x) is 5 c - 1 + 2 (1 + c)^-5, which is least where (1 + c)^6 = 2.
    assert_covers(estimate("minimax().value", program), 6 * (2 ** (1 / 6) - 1))


def test_the_bayes_risk_of_a_stock_order():
    program = f"{NORMAL}loss l(y, a) = {STOCK}\nlet g = Normal(100, sd = 2)"
    assert_covers(estimate("integrated_risk(bayes(g), g)", program), (4 + 4 / 6) ** 0.5 * PER_SD)


def test_a_written_order_of_counts_under_a_conjugate_prior():
    program = f"""model m(t in (0, inf)) {{ x ~ Poisson(2 * t); future y ~ Poisson(t) }}
    loss l(y, a) = {STOCK}
    rule half(x) = x / 2 + 1"""
    x, y = np.ix_(np.arange(400), np.arange(400))
    chances = stats.nbinom.pmf(x, 4, 1 / 3) * stats.nbinom.pmf(y, 4 + x, 3 / 4)
    exact = (chances * np.maximum(3 * (y - x / 2 - 1), x / 2 + 1 - y)).sum()
    assert_covers(estimate("integrated_risk(half, Gamma(4, rate = 1))", program), exact, 1e-8)
