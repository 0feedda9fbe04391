"""Risks of Bayes rules whose posteriors have no closed form."""

import numpy as np
import pytest
from programs import estimate, failure
from scipy import integrate, special

SAMPLE = """model m(mu in Real, s in (0, inf)) { x ~ iid(Normal(mu, sd = s), 5) }
loss l(mu, a) = (a - mu)^2
prior g(mu in Real, s in (0, inf)) = """


def test_a_flat_prior_on_the_mean_gives_the_sample_mean():
    found = estimate("risk(bayes(g), mu = [1, -4], s = [1, 3])", SAMPLE + "1 / (1 + s^2)")
    assert (abs(found.value - [1 / 5, 9 / 5]) <= found.error).all()
    assert found.error.max() < 1e-7


def test_a_cauchy_prior_on_the_mean_against_gauss_rules():
    z, across = special.roots_hermitenorm(40)
    half_squares, along = special.roots_genlaguerre(150, 1)
    mean, squares = 1 + z[:, None, None] / 5**0.5, 2 * half_squares[:, None]
    angle, weight = special.roots_legendre(300)
    angle = angle * np.pi / 2
    mu = mean + np.sqrt(squares / 5) * np.tan(angle)
    posterior = weight * np.cos(angle) ** 3 / (1 + mu**2)
    rule = (posterior * mu).sum(axis=2) / posterior.sum(axis=2)
    expected = across @ (rule - 1) ** 2 @ along / (across.sum() * along.sum())
    found = estimate("risk(bayes(g), mu = 1, s = 1)", SAMPLE + "1 / (1 + mu^2) / s")
    assert found.value == pytest.approx(expected, abs=1e-7)


def test_too_many_posteriors_are_refused():
    program = SAMPLE + "1 / (1 + mu^2) / (1 + s^2)\nshow risk(bayes(g), mu = 1, s = 1)"
    assert "too many posteriors" in failure(program, 3)
    trial = """model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(99, p); y ~ Binomial(99, q) }
    loss l(p, q, a) = (a - p + q)^2
    prior g(p in [0, 1], q in [0, 1]) = exp(-5 * (p - q)^2)
    show integrated_risk(bayes(g), g)"""
    assert "10,000 posteriors" in failure(trial, 3)


@pytest.mark.parametrize("spike", ["0", "exp(-1e5 * (p - q)^2)"])
def test_two_binomials_under_a_prior_that_ties_them(spike):
    size = 200 if spike == "0" else 1
    program = f"""model m(p in [0, 1], q in [0, 1]) {{
      x ~ Binomial({size}, p); y ~ Binomial({size}, q)
    }}
    loss l(p, q, a) = (a - p + q)^2
    prior g(p in [0, 1], q in [0, 1]) = exp(-5 * (p - q)^2) + {spike}
    rule d(x, y) = (x - y) / {size}"""

    def weighted(gap):
        # Twice the integral of p (1 - p) + q (1 - q) along the line p - q = gap.
        density = np.exp(-5 * gap**2) + (spike != "0") * np.exp(-1e5 * gap**2)
        return density * 2 * (1 - gap) ** 2 * (1 + 2 * gap) / (3 * size)

    expected = integrate.quad(weighted, 0, 1, points=[0.01, 0.03], epsrel=1e-13, epsabs=0)[0]
    found = estimate("integrated_risk(d, g)", program)
    assert abs(found.value - expected) <= found.error < 1e-9


def test_a_wide_dip_in_the_loss_is_integrated_and_a_narrow_one_refused():
    """The rule is the sample mean, of variance 1 / 5."""
    program = SAMPLE + "1 / (1 + s^2)\nloss dip(mu, a) = 1 - exp(-((a - mu - shift) / width)^2)\n"
    query = "risk(bayes(g, loss = l), loss = dip, mu = 0, s = 1)"
    found = estimate(query, f"let shift = 0\nlet width = 1\n{program}")
    assert abs(found.value - (1 - 1.4**-0.5)) <= found.error < 1e-7
    narrow = f"let shift = 0.2137\nlet width = 1e-5\n{program}show {query}"
    assert "narrow dip" in failure(narrow, 3)
