"""Observations of one parameter whose laws differ, and which have one sufficient statistic."""

import numpy as np
import pytest
from blythdsl_risks.analysis.observations import observations_in
from programs import estimate, value
from scipy import integrate, stats

from blythdsl.decisions import Setting
from blythdsl.formula import ZERO, evaluate_formula
from blythdsl.objects.domains import REAL, Variable

ABSOLUTE = "loss l(t, a) = abs(a - t)\n"
SQUARED = "loss l(t, a) = (a - t)^2\n"
FLAT = "prior g(t in Real) = 1\n"
GAMMA = "let g = Gamma(shape = 2, rate = 1)\n"
GAUGES = "model m(t in Real) { x ~ Normal(t, sd = 1); y ~ Normal(t, sd = 2) }\n"
LINE = "model m(t in Real) { x ~ Normal(2 + t * [0, 1, 2.5, -3], sd = [1, 2, 1, 3]) }\n"
EXPOSURES = """
model m(t in (0, inf)) { x ~ Poisson(1.5 * t); y ~ Poisson(4 * t); z ~ iid(Poisson(t / 2), 3) }
"""
TRIALS = "model m(t in [0, 1]) { x ~ Binomial(3, t); y ~ Binomial(7, t); z ~ Bernoulli(t) }\n"
WAITS = """model m(t in (0, inf)) {
  x ~ Exponential(rate = t); y ~ Exponential(rate = 3 * t); z ~ Gamma(shape = 2.5, rate = t / 2)
}
"""
SPREADS = "model m(t in (0, inf)) { x ~ Normal(0, sd = t); y ~ Normal(1, sd = 2 * t) }\n"


def statistic_of(model):
    setting = Setting(value("m", model)._value, "", Variable("a", REAL), ZERO)
    return observations_in(setting).statistic


def assert_covers(found, truth):
    assert abs(found.value - truth) <= found.error + 1e-12 and found.error < 1e-8


@pytest.mark.parametrize(("model", "precision"), [(GAUGES, 1.25), (LINE, 7.5)])
def test_normals_pool_by_least_squares(model, precision):
    found = estimate("risk(bayes(g), t = 0)", model + FLAT + ABSOLUTE)
    assert_covers(found, np.sqrt(2 / np.pi / precision))


def test_the_rule_is_called_with_the_observations():
    program = GAUGES + FLAT + ABSOLUTE + "rule half(x, y) = bayes(g)(x, y) / 2\n"
    assert value("[bayes(g)(1, 2), half(1, 2)]", program) == pytest.approx([1.2, 0.6])
    assert_covers(estimate("risk(half, t = 0)", program), np.sqrt(0.4 / np.pi))


def test_counts_with_exposures():
    counts = np.arange(80)
    medians = stats.gamma.median(2 + counts, scale=1 / 8)
    truth = stats.poisson.pmf(counts, 7) @ abs(medians - 1)
    assert_covers(estimate("risk(bayes(g), t = 1)", EXPOSURES + GAMMA + ABSOLUTE), truth)


def test_trials_of_different_sizes():
    counts = np.arange(12)
    truth = stats.binom.pmf(counts, 11, 0.3) @ abs(stats.beta.median(1 + counts, 12 - counts) - 0.3)
    assert_covers(estimate("risk(bayes(Beta(1, 1)), t = 0.3)", TRIALS + ABSOLUTE), truth)


def test_waiting_times_in_different_units():
    median = stats.gamma.median(6.5)

    def term(total):
        return abs(median / (1 + total) - 1) * stats.gamma.pdf(total, 4.5)

    ends = [(0, median - 1), (median - 1, 100)]
    truth = sum(integrate.quad(term, *each, epsabs=1e-13)[0] for each in ends)
    program = WAITS + GAMMA + ABSOLUTE
    assert_covers(estimate("risk(bayes(g), t = 1)", program), truth)
    assert value("bayes(g)(1, 2, 3)", program) == pytest.approx(median / 9.5)


def test_minimax_is_that_of_the_total():
    root = np.sqrt(11)
    found = value("[minimax().value, minimax().rule(1, 2, 0)]", TRIALS + SQUARED)
    assert found == pytest.approx([0.25 / (1 + root) ** 2, (3 + root / 2) / (11 + root)])


def test_a_rule_that_needs_more_keeps_all_its_observations():
    program = GAUGES + SQUARED + "rule plain(x, y) = (x + y) / 2\n"
    assert_covers(estimate("risk(plain, t = 1)", program), 1.25)


def test_a_bayes_rule_of_other_weights_is_not_reduced():
    program = GAUGES + GAUGES.replace("model m", "model alike").replace("sd = 2", "sd = 1")
    found = estimate("risk(bayes(g, model = alike), t = 1, model = m)", program + FLAT + SQUARED)
    assert_covers(found, 1.25)


@pytest.mark.parametrize("model", [GAUGES, LINE, EXPOSURES, TRIALS, WAITS, SPREADS])
def test_the_likelihood_is_that_of_the_statistic(model):
    statistic = statistic_of(model)
    ((name, law),) = statistic.laws.items()
    at = {name.value: 6.0, "t": np.array([0.2, 0.5, 0.9])}
    at |= {x.value: evaluate_formula(f, at) for x, f in statistic.representative.items()}
    assert evaluate_formula(statistic.formulas[name], at) == pytest.approx(6)
    whole = sum(evaluate_formula(own.log_density(x), at) for x, own in statistic.sample.items())
    assert np.ptp(whole - evaluate_formula(law.log_density(name), at)) < 1e-12


@pytest.mark.parametrize(
    "lines",
    [
        "x ~ Normal(t, sd = 1); y ~ Normal(t^2, sd = 1)",
        "x ~ Normal(t, sd = t); y ~ Normal(t, sd = 2 * t)",
        "x ~ Normal(t, sd = 1); y ~ Poisson(t)",
        "x ~ Poisson(t); y ~ Poisson(t + 1)",
        "x ~ Binomial(3, t); y ~ Binomial(3, t / 2)",
        "x ~ Exponential(rate = t); y ~ Exponential(rate = 1 / t)",
        "x ~ Gamma(shape = t, rate = 1); y ~ Gamma(shape = 2 * t, rate = 1)",
        "x ~ Cauchy(t, scale = 1); y ~ Cauchy(t, scale = 2)",
        "x ~ Uniform(0, t); y ~ Uniform(0, 2 * t)",
    ],
)
def test_laws_that_do_not_pool(lines):
    assert statistic_of(f"model m(t in (0, 1)) {{ {lines} }}") is None
