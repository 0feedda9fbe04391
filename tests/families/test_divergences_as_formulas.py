"""`kl` and `entropy` of unknown parameters, against SciPy's densities."""

import numpy as np
import pytest
from programs import estimate, failure, value
from pytest import approx
from scipy import special, stats

# Each has two numbers in (0, 1), which it may leave unused.
LAWS = {
    "Bernoulli({})": lambda u, v: stats.bernoulli(u),
    "Binomial(9, {})": lambda u, v: stats.binom(9, u),
    "Poisson(5 * {})": lambda u, v: stats.poisson(5 * u),
    "Geometric({})": lambda u, v: stats.geom(u, loc=-1),
    "NegativeBinomial(3, {})": lambda u, v: stats.nbinom(3, u),
    "Exponential(scale = {})": lambda u, v: stats.expon(scale=u),
    "Gamma(4 * {}, rate = {})": lambda u, v: stats.gamma(4 * u, scale=1 / v),
    "InverseGamma(4 * {}, scale = {})": lambda u, v: stats.invgamma(4 * u, scale=v),
    "Beta(5 * {}, 7 * {})": lambda u, v: stats.beta(5 * u, 7 * v),
    "LogNormal({}, sdlog = {})": lambda u, v: stats.lognorm(v, scale=np.exp(u)),
    "Pareto(8 * {}, scale = 2)": lambda u, v: stats.pareto(8 * u, scale=2),
    "Laplace(1, scale = {})": lambda u, v: stats.laplace(1, u),
}
ROW = "table(u = [0.4], v = [0.7], s = [0.55], t = [0.3])"


@pytest.mark.parametrize("law", LAWS)
def test_within_a_family(law):
    first, second = LAWS[law](0.4, 0.7), LAWS[law](0.55, 0.3)
    logs = [each.logpmf if hasattr(each, "pmf") else each.logpdf for each in (first, second)]
    ends = {"lb": -30, "ub": 30} if first.support()[0] < -1 else {}
    exact = first.expect(lambda x: logs[0](x) - logs[1](x), **ends)
    own, other = law.format("u", "v"), law.format("s", "t")
    assert value(f"{ROW}.E[kl({own}, {other})]") == approx(exact, rel=1e-7)
    assert value(f"{ROW}.E[entropy({own})]") == approx(first.entropy(), rel=1e-7)


@pytest.mark.parametrize(
    "divergence",
    [
        "kl(Bernoulli(u), Bernoulli(s))",
        "kl([u, 1 - u], [s, 1 - s])",
        "kl(Binomial(3, u), Binomial(3, s)) / 3",
    ],
)
@pytest.mark.parametrize(("u", "s"), [(0, 0), (1, 1), (0, 0.3), (1, 0.3), (0.3, 0), (0, 1)])
def test_at_the_ends_of_a_chance(divergence, u, s):
    found = value(f"table(u = [{u}], s = [{s}]).E[{divergence}]")
    assert found == approx(special.rel_entr(u, s) + special.rel_entr(1 - u, 1 - s))


def test_a_moving_support_is_no_exponential_family():
    rows = "table(u = [1], s = [2])"
    assert value(f"{rows}.E[kl(Uniform(0, u), Uniform(0, s))]") == approx(np.log(2))
    assert value(f"{rows}.E[kl(Pareto(3, scale = u), Pareto(3, scale = s))]") == np.inf


@pytest.mark.parametrize(
    ("model", "loss", "query", "exact"),
    [
        (
            "p in [0, 1]) { x ~ Binomial(20, p)",
            "a in [0, 1]) = kl(Bernoulli(p), Bernoulli(a))",
            "bayes(Beta(0.5, 0.5))(3)",
            1 / 6,
        ),
        (
            "p in (0, inf)^2) { x ~ Poisson(5 * p)",
            "a in (0, inf)^2) = kl(Poisson(p), Poisson(a))",
            "bayes(iid(Gamma(2, rate = 1), 2))([7, 1])",
            [1.5, 0.5],
        ),
        (
            "p in Simplex(3)) { x ~ Multinomial(30, p)",
            "a in Simplex(3)) = kl(p, a)",
            "bayes(Dirichlet([1, 1, 1]))([12, 10, 8])",
            np.array([13, 11, 9]) / 33,
        ),
        (
            "p in (0, inf)) { x ~ iid(Exponential(scale = p), 6)",
            "a in (0, inf)) = kl(Exponential(scale = p), Exponential(scale = a))",
            "minimax().value",
            special.digamma(6) - np.log(5),
        ),
    ],
)
def test_as_a_loss_it_is_a_formula(model, loss, query, exact):
    found = estimate(query, f"model m({model} }}\nloss l(p, {loss}")
    assert found.value == approx(exact, rel=1e-9)
    assert "global search" not in found.method


def test_the_total_variation_of_two_normals():
    program = """model m(mu in Real) { x ~ Normal(mu, sd = 2) }
    loss l(mu, a) = tv(Normal(mu, sd = 5), Normal(a, sd = 5))
    rule same(x) = x"""
    found = value("[risk(same, mu = 100), bayes(Normal(100, sd = 4))(105)]", program)
    assert found == approx([2 / np.pi * np.arctan(2 / 10), 104])


def test_a_list_that_does_not_total_one_is_refused():
    assert "add up to 0.9" in failure("show table(u = [0.4]).E[entropy([u, 0.5])]")


def test_laws_that_all_but_coincide():
    found = estimate("tv(Normal(100, sd = 5), Normal(100.00000000000003, sd = 5))")
    assert abs(found.value - 6e-15 * stats.norm.pdf(0)) <= found.error < 1e-10
