"""Minimax under a loss with a pole at an open end of the parameter."""

import math

import numpy as np
import pytest
from programs import value
from scipy import optimize, stats

RELATIVE = "loss l(t, a) = (a - t)^2 / t"


def solved(domain, law):
    return value("minimax()", f"model m(t in {domain}) {{ x ~ {law} }}\n{RELATIVE}")


@pytest.mark.parametrize("bound", [0.001, 0.5])
def test_a_small_poisson_mean_has_all_mass_at_its_bound(bound):
    found = solved(f"(0, {bound}]", "Poisson(t)")
    assert found.value == pytest.approx(bound * math.exp(-bound), rel=1e-9)
    assert [found.rule(0), found.rule(1)] == [0, pytest.approx(bound)]


def test_two_atoms_make_the_risks_at_the_ends_equal():
    # The rule is 0, d, 1, 1, ...; its risk tends to d^2 at 0.
    d = optimize.brentq(lambda d: d**2 - (1 + (d - 1) ** 2) / math.e, 0, 1, xtol=1e-14)
    found = solved("(0, 1]", "Poisson(t)")
    assert found.value == pytest.approx(d**2, abs=1e-9)
    assert found.rule(1) == pytest.approx(d, abs=1e-7)


@pytest.mark.parametrize(
    ("bound", "law", "outcomes", "pmf"),
    [
        (10, "Poisson(t)", 60, stats.poisson.pmf),
        (0.4, "Binomial(8, t)", 9, lambda x, t: stats.binom.pmf(x, 8, t)),
    ],
)
def test_the_rule_attains_the_value(bound, law, outcomes, pmf):
    found = solved(f"(0, {bound}]", law)
    x, t = np.arange(outcomes), np.linspace(1e-9, bound, 2001)[:, None]
    risks = (pmf(x, t) * (np.array(found.rule(x)) - t) ** 2 / t).sum(axis=1)
    assert risks.max() == pytest.approx(found.value, abs=1e-7)
