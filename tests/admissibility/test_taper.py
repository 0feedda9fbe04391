"""The weights that `blyth` builds for itself."""

import pytest
from programs import value

NORMAL = "model m(t in Real) { x ~ Normal(t, sd = 1) }\nloss l(t, a) = (a - t)^2\n"


def test_a_flat_prior_gets_the_linear_taper():
    program = NORMAL + "prior g(t in Real) = 1\nweights w(t, k) = max(0, 1 - abs(t) / k)^2"
    built, written = value(
        "[blyth(bayes(g), g, k = [16]).G, blyth(bayes(g), g, w, k = [16]).G]", program
    )
    assert built == pytest.approx(written)
    assert built[0] <= 8 / 16


def test_a_poisson_mean_gets_the_logarithmic_taper():
    program = """model m(t in (0, inf)) { x ~ Poisson(t) }
    loss l(t, a in [0, inf)) = (a - t)^2
    prior g(t in (0, inf)) = 1 / t
    weights w(t, k) = max(0, 1 - abs(log(t)) / log(k))^2"""
    built, written = value(
        "[blyth(bayes(g), g, k = [63]).G, blyth(bayes(g), g, w, k = [64]).G]", program
    )
    assert built == pytest.approx(written)


def test_the_taper_stays_valid_where_no_taper_can_work():
    program = NORMAL + "prior g(t in Real) = 1 + t^2"
    assert value("blyth(bayes(g), g, k = [4, 16]).verdict", program) == "inconclusive"
