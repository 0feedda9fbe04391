"""Future counts in hierarchies, and means that are like further data, against fixed grids."""

import mpmath as mp
import numpy as np
import pytest
from hierarchies import BY_SHAPES, SMALL, covers, grid, shapes_and_weights
from programs import estimate, failure, value
from scipy import special, stats

from blythdsl.analysis.beta_binomial import LogBetaBinomialTail
from blythdsl.analysis.bounds import Bounds

TIMES, FAILURES = np.array([94.32, 15.72, 5.24, 1.05]), np.array([5, 1, 3, 4])
PUMPS = f"""model m(rate in (0, inf)^4) {{
  x ~ Poisson(rate * {TIMES.tolist()}); future z ~ Poisson(10 * rate[3])
}}
prior g {{
  a ~ Exponential(rate = 1); b ~ Gamma(2, rate = 1); rate ~ iid(Gamma(a, rate = b), 4)
}}
let q = predictive(g, x = {FAILURES.tolist()})
let post = posterior(g, x = {FAILURES.tolist()})"""
TRIALS = f"""let J = 5
model m(t in (0, 1)^J) {{ y ~ Binomial({SMALL[1]}, t); future z ~ Binomial(30, t[1]) }}
{BY_SHAPES}
let q = predictive(g, y = {SMALL[0]})
let post = posterior(g, y = {SMALL[0]})"""


def gamma_hyperparameters(counts, exposures):
    u, du = grid(np.r_[-24:-4:2, -4:5:0.5])
    a, b = np.meshgrid(np.exp(u), np.exp(u))
    logs = np.log(np.outer(du, du) * a * b * b) - a - b
    for x, t in zip(counts, exposures, strict=True):
        logs += stats.nbinom.logpmf(x, a, b / (b + t))
    weights = special.softmax(logs)
    return [each[weights > 1e-40] for each in (a, b, weights)]


def pump_chances():
    a, b, weights = gamma_hyperparameters(FAILURES, TIMES)
    return stats.nbinom.pmf(np.arange(250)[:, None], a + 3, (b + 5.24) / (b + 15.24)) @ weights


def trial_chances():
    a, b, weights = shapes_and_weights(*SMALL)
    chances = []
    for k in range(31):
        logs = sum(np.log(a + 1 + j) for j in range(k))
        logs += sum(np.log(b + 9 + j) for j in range(30 - k))
        logs -= sum(np.log(a + b + 10 + j) for j in range(30))
        chances.append(special.comb(30, k) * (weights * np.exp(logs)).sum())
    return np.array(chances)


@pytest.mark.parametrize(("program", "table"), [(PUMPS, pump_chances), (TRIALS, trial_chances)])
def test_a_future_count(program, table):
    chances = table()
    z = np.arange(len(chances))
    query = "q.E[z == 0, z >= 10, 2 * z < 7, 2 <= z and z <= 3, z, (z - 2)^3]"
    found = estimate(query, program)
    wanted = [z == 0, z >= 10, 2 * z < 7, (z >= 2) & (z <= 3), z, (z - 2) ** 3]
    for j, each in enumerate(wanted):
        assert abs(found.value[j] - chances @ each) <= found.error[j] + 1e-12 * abs(chances @ each)
        assert found.error[j] < 1e-8 * abs(found.value[j])


@pytest.mark.parametrize("level", [0.01, 0.99])
def test_a_prediction_limit(level):
    expected = np.searchsorted(trial_chances().cumsum(), level)
    assert value(f"q.quantile[z, {level}]", TRIALS) == expected


def test_a_high_power_of_a_group_s_chance():
    assert covers(estimate("post.E[(1 - t[1])^30]", TRIALS), trial_chances()[0])


def test_an_exponential_of_a_group_s_rate():
    assert covers(estimate("post.E[exp(-10 * rate[3])]", PUMPS), pump_chances()[0])


def test_the_mean_logarithm_of_a_group_s_chance():
    a, b, weights = shapes_and_weights(*SMALL)
    expected = (weights * (special.digamma(a + 1) - special.digamma(a + b + 10))).sum()
    assert covers(estimate("post.E[log(t[1])]", TRIALS), expected)


def test_a_pooled_odds_ratio_has_no_mean_under_a_heavy_tailed_spread():
    program = """model m(theta in Real^3) { x ~ Normal(theta, sd = [0.12, 0.2, 0.15]) }
    prior half(tau in (0, inf)) = 1 / (1 + tau^2)
    prior g { mu ~ Lebesgue(Real); tau ~ half; theta ~ iid(Normal(mu, sd = tau), 3) }"""
    assert value("posterior(g, x = [-0.31, -0.05, -0.52]).E[exp(mu)]", program) == np.inf


def test_a_future_law_that_is_not_one_at_some_parameters_has_no_mean():
    program = """model m(theta in Real) { x ~ Normal(theta, sd = 1); future z ~ Poisson(theta) }
    prior g(theta) ~ Cauchy(0, scale = 1)"""
    assert failure(f"{program}\nshow predictive(g, x = 1).E[z]")


def test_the_beta_binomial_tail_is_within_its_error_and_its_bounds():
    random = np.random.default_rng(5)
    for _ in range(60):
        n = int(random.choice([1, 2, 7, 60, 400]))
        tail, (a, b) = (
            LogBetaBinomialTail(n, int(random.integers(n))),
            10 ** random.uniform(-9, 25, 2),
        )
        with mp.workdps(80):
            a_, b_ = mp.mpf(a), mp.mpf(b)
            terms = (
                mp.binomial(n, k) * mp.rf(a_, k) * mp.rf(b_, n - k) for k in range(tail.count + 1)
            )
            expected = float(mp.log(mp.fsum(terms) / mp.rf(a_ + b_, n)))
        found, error = tail.with_error(np.array([a]), np.array([b]))
        assert abs(found - expected) <= error < 1e-8
        bounds = tail.enclose(Bounds(a / 2, a), Bounds(b, 2 * b))
        assert bounds.low <= expected <= bounds.high


def test_growing_exponentials_and_those_of_two_groups():
    program = """model m(rate in (0, inf)^3) { x ~ Poisson(rate * [2, 3, 1]) }
    prior g {
      a ~ Exponential(rate = 1); b ~ Gamma(2, rate = 1); rate ~ iid(Gamma(a, rate = b), 3)
    }
    let post = posterior(g, x = [5, 1, 3])"""
    a, b, weights = gamma_hyperparameters([5, 1, 3], [2, 3, 1])
    growing = ((b + 2) / (b + 1)) ** (a + 5)
    assert covers(estimate("post.E[exp(rate[1])]", program), weights @ growing)
    both = ((b + 2) / (b + 3)) ** (a + 5) - ((b + 3) / (b + 5)) ** (a + 1)
    assert covers(estimate("post.E[exp(-rate[1]) - exp(-2 * rate[2])]", program), weights @ both)


def test_a_future_count_that_may_be_negative():
    program = """family Steps(p in (0, 1)) on x in -3..3 =
        720 / exp(lgamma(x + 4) + lgamma(4 - x)) * p^(x + 3) * (1 - p)^(3 - x)
    model m(p in (0, 1)) { x ~ Binomial(5, p); future z ~ Steps(p) }
    prior g(p in (0, 1)) = exp(p)"""
    p, dp = grid(np.linspace(0, 1, 3))
    weights = special.softmax(np.log(dp) + p + stats.binom.logpmf(2, 5, p))
    found = estimate("predictive(g, x = 2).P[z > 0]", program)
    assert covers(found, weights @ stats.binom.sf(3, 6, p))
