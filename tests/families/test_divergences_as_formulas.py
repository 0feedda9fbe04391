"""`kl` and `entropy` of unknown parameters, against SciPy's densities."""

import numpy as np
import pytest
from programs import assert_covers, estimate, failure, value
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


def as_loss(loss, u, v, s, t, domain="(0, 1)"):
    program = f"""model m(u in {domain}, v in {domain}) {{ x ~ Bernoulli(0.5) }}
    let f(u, v, s, t) = {loss}
    loss l(u, v, a in {domain}^2) = f(u, v, a[1], a[2])
    rule r(x) = [{s}, {t}]"""
    return value(f"risk(r, u = {u}, v = {v})", program)


@pytest.mark.parametrize("law", LAWS)
def test_within_a_family(law):
    first, second = LAWS[law](0.4, 0.7), LAWS[law](0.55, 0.3)
    logs = [each.logpmf if hasattr(each, "pmf") else each.logpdf for each in (first, second)]
    ends = {"lb": -30, "ub": 30} if first.support()[0] < -1 else {}
    exact = first.expect(lambda x: logs[0](x) - logs[1](x), **ends)
    own, other = law.format("u", "v"), law.format("s", "t")
    assert as_loss(f"kl({own}, {other})", 0.4, 0.7, 0.55, 0.3) == approx(exact, rel=1e-7)
    assert as_loss(f"entropy({own})", 0.4, 0.7, 0.55, 0.3) == approx(first.entropy(), rel=1e-7)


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
    found = as_loss(divergence, u, 0, s, 0, "[0, 1]")
    assert found == approx(special.rel_entr(u, s) + special.rel_entr(1 - u, 1 - s))


def test_a_moving_support_is_no_exponential_family():
    assert as_loss("kl(Uniform(0, u), Uniform(0, s))", 0.25, 0.5, 0.5, 0.5) == approx(np.log(2))
    loss = "kl(Pareto(3, scale = u), Pareto(3, scale = s))"
    assert as_loss(loss, 0.5, 0.5, 0.25, 0.5) == approx(3 * np.log(2))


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


@pytest.mark.parametrize("loss", ["tv(Bernoulli(p), Bernoulli(a))", "tv([p, 1 - p], [a, 1 - a])"])
def test_the_total_variation_of_two_trials_is_absolute_error(loss):
    program = f"model m(p in [0, 1]) {{ x ~ Binomial(20, p) }}\nloss l(p, a in [0, 1]) = {loss}"
    assert value("bayes(Beta(1, 1))(3)", program) == approx(stats.beta.median(4, 18))


def test_a_column_keeps_the_digits_that_a_formula_would_lose():
    program = "let gap(p) = kl([p, 1 - p], [p + 1e-7, 1 - p - 1e-7])"
    assert value("table(p = [0.5]).column[gap(p)]", program) == approx([2e-14], rel=1e-7, abs=0)


def test_a_sum_over_rows_counts_the_rounding_of_a_special_function():
    found = estimate("table(k = [1e6]).E[log(k) - digamma(k)]")
    assert_covers(found, 1 / 2e6 + 1 / 12e12)


@pytest.mark.parametrize("times", ["", "3 * "])
def test_a_sum_over_rows_counts_the_errors_of_its_queries(times):
    found = estimate(f"table(k = [1e6]).E[{times}kl(Gamma(k, rate = 1), Gamma(k + 1, rate = 1))]")
    assert_covers(found, (3 if times else 1) * (1 / 2e6 + 1 / 12e12), 1e-8)
