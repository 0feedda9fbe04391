"""A choice between two arms, under each way of writing its regret."""

import numpy as np
import pytest
from programs import assert_covers, estimate, value
from scipy import integrate, stats

ARMS = """
model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(8, p); y ~ Binomial(28, q) }
prior g { p ~ Beta(1, 1); q ~ Beta(1, 1) }
prior other { p ~ Beta(2, 5); q ~ Beta(3, 1) }
"""
MEANS = """
model m(p in Real, q in Real) { x ~ Normal(p, sd = 1); y ~ Normal(q, sd = 2) }
prior g { p ~ Normal(0, sd = 1); q ~ Normal(0.3, sd = 1) }
"""
REGRETS = [
    "max(p, q) - (if a == 1 then q else p)",
    "if a == 1 then max(p - q, 0) else max(q - p, 0)",
    "a * (p - min(p, q)) + (1 - a) * (q - min(q, p))",
]
X, Y = np.ix_(np.arange(9), np.arange(29))
TAKES_SECOND = 3 * (X + 1) < Y + 1


def declared(problem, loss):
    return f"{problem}loss l(p, q, a in {{0, 1}}) = {loss}"


@pytest.mark.parametrize("loss", [*REGRETS, "a * (p - q)"])
def test_equal_posterior_means_go_to_the_first_arm(loss):
    actions = value("[bayes(g)(x, 3 * x + 2) for x in 0..8]", declared(ARMS, loss))
    assert list(actions) == [0] * 9


@pytest.mark.parametrize("loss", REGRETS)
def test_the_regret_of_counts_under_another_prior(loss):
    chances = stats.betabinom.pmf(X, 8, 2, 5) * stats.betabinom.pmf(Y, 28, 3, 1)
    taken = (chances * np.where(TAKES_SECOND, (Y + 3) / 32, (X + 2) / 15)).sum()
    best = integrate.quad(lambda t: 1 - stats.beta.cdf(t, 2, 5) * t**3, 0, 1)[0]
    found = estimate("integrated_risk(bayes(g), other)", declared(ARMS, loss))
    assert_covers(found, best - taken)
    assert "closed form" in found.method


@pytest.mark.parametrize("loss", REGRETS[:2])
def test_the_bayes_regret_of_two_normal_arms(loss):
    def gain(sd):
        return 0.3 * stats.norm.cdf(0.3 / sd) + sd * stats.norm.pdf(0.3 / sd)

    program = declared(MEANS, loss)
    assert_covers(estimate("integrated_risk(bayes(g), g)", program), gain(2**0.5) - gain(0.7**0.5))
    wrong = stats.norm.cdf(0, 0.24 + 0.5 / 5 - 0.4 / 2, np.hypot(2 / 5, 1 / 2))
    assert_covers(estimate("risk(bayes(g), p = 0.4, q = 0.5)", program), 0.1 * wrong)


def test_a_kink_of_one_action_alone_is_kept():
    program = declared(MEANS, "if a == 1 then max(p - q, 0) else 0.4")
    sd, gaps = 1.3**0.5, np.array([0.28, 0.22]) / 2 - 0.24
    losses = sd * stats.norm.pdf(gaps / sd) + gaps * stats.norm.cdf(gaps / sd)
    actions = value("[bayes(g)(x, 0) for x in [0.28, 0.22]]", program)
    assert list(actions) == list(losses < 0.4) == [0, 1]


def test_two_poisson_arms_under_another_prior_keep_their_ties():
    program = """
    model m(p in (0, inf), q in (0, inf)) { x ~ Poisson(9 * p); y ~ Poisson(29 * q) }
    prior g { p ~ Gamma(1, rate = 1); q ~ Gamma(1, rate = 1) }
    prior other { p ~ Gamma(2, rate = 3); q ~ Gamma(3, rate = 9) }
    loss l(p, q, a in {0, 1}) = if a == 1 then q else p"""
    x, y = np.ix_(np.arange(300), np.arange(300))
    chances = stats.nbinom.pmf(x, 2, 3 / 12) * stats.nbinom.pmf(y, 3, 9 / 38)
    exact = (chances * np.where(y + 1 < 3 * (x + 1), (y + 3) / 38, (x + 2) / 12)).sum()
    assert_covers(estimate("integrated_risk(bayes(g), other)", program), exact)
