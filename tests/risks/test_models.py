"""Vectors, dependence, hierarchies, prediction, intervals and bounds on risk."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from programs import estimate, failure, value
from pytest import approx
from scipy import integrate, optimize, stats

SQUARED = "loss l(t, a) = sum((a - t)^2)\n"
COV = np.array([[1, 0.5, 0.25], [0.5, 2, 0.5], [0.25, 0.5, 1]])
CELLS = "model m(t in Simplex(3)) { x ~ Multinomial(10, t) }\nrule shares(x) = x / 10\n"
COIN = "model m(p in [0, 1]) { x ~ Binomial(10, p) }\n"
NORMAL = "model m(t in Real) { x ~ Normal(t, sd = 1) }\n"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Cauchy(0, scale = 1).E[atan(x)^2]", math.pi**2 / 12),
        ("Lebesgue((0, 1)).E[atan(x) / x]", float(mp.catalan)),
        ("Normal(1, sd = 1).E[Phi(x)]", stats.norm.cdf(2**-0.5)),
        ("log(Phi(-50))", stats.norm.logcdf(-50)),
        ("digamma([1, 0.5])", [-np.euler_gamma, -np.euler_gamma - 2 * math.log(2)]),
        ("Uniform(1, 5).E[digamma(x)]", math.log(24) / 4),
        ("dot(dot([1, 2], [[0, 1], [3, 0]]), [1, 10])", 16),
        ("dot([[1, 2], [3, 4]], [[0, 1], [1, 0]])[2]", [4, 3]),
        ("Hypergeometric(2000, 700, 50).cdf(12)", stats.hypergeom.cdf(12, 2000, 700, 50)),
        ("Multinomial(5, [0.2, 0.3, 0.5]).cov[x[1], x[2]]", -0.3),
        ("Gamma([2, 3], rate = 2).E[x]", [1, 1.5]),
        ("iid(Poisson([1, 2]), 3).E[sum(x)]", [3, 6]),
        ("iid(Exponential(rate = 1), 5).E[max(x)]", 137 / 60),
        ("Exponential(rate = [1, 2, 3, 4]).P[x[2] == min(x)]", 0.2),
    ],
)
def test_functions_and_families(expression, expected):
    assert value(expression) == approx(expected, rel=1e-9)


def test_a_sample_of_correlated_vectors_is_its_mean():
    program = f"""model m(t in Real^3) {{ x ~ iid(Normal(t, cov = {COV.tolist()}), 2) }}
    {SQUARED}rule average(x) = mean(x)
    prior g(t) ~ Normal([0, 0, 0], sd = 1)"""
    rows = [[1, 2, 0], [3, 1, 1]]
    mean = np.linalg.solve(np.eye(3) + COV / 2, np.mean(rows, axis=0))
    assert value("risk(average, t = [1, 2, 3])", program) == approx(np.trace(COV) / 2)
    assert value(f"bayes(g)({rows})", program) == approx(mean)
    assert value(f"posterior(g, x = {rows}).E[t]", program) == approx(mean)


def test_shrinkage_under_a_covariance_has_steins_risk():
    program = f"""model m(t in Real^3) {{ x ~ Normal(t, cov = {COV.tolist()}) }}
    {SQUARED}rule stein(x) = (1 - 1 / sum(x^2)) * x"""
    sizes = np.linalg.eigvalsh(COV)

    def term(s):
        tilted = sizes / (1 + 2 * s * sizes)
        return (1 - 2 * sizes.sum() + 4 * s * sizes @ tilted) / np.prod(1 + 2 * s * sizes) ** 0.5

    expected = sizes.sum() + integrate.quad(term, 0, np.inf, epsabs=1e-11)[0]
    assert value("risk(stein, t = [0, 0, 0])", program) == approx(expected, rel=1e-8)


def test_an_unknown_correlation():
    program = """model m(r in (-1, 1)) { x ~ Normal([0, 0], cov = [[1, r], [r, 1]]) }
    loss l(r, a) = (a - r)^2
    rule product(x) = x[1] * x[2]"""
    assert value("risk(product, r = [0, 0.5])", program) == approx([1, 1.25])


@pytest.mark.parametrize(
    ("size", "rule", "verdict"),
    [(2, "bayes(Lebesgue(Real^2))", "admissible"), (3, "bayes(Lebesgue(Real^3))", "inadmissible")],
)
def test_least_squares_is_admissible_for_two_coefficients_only(size, rule, verdict):
    design = np.vander([0, 1, 2, 4], size).tolist()
    program = f"""model m(t in Real^{size}) {{
      y ~ Normal(dot({design}, t), cov = [[0.5^abs(i - j) for j in 1..4] for i in 1..4])
    }}
    loss l(t, a) = sum((a - t)^2) + (a[1] - t[1]) * (a[2] - t[2])"""
    assert value(f"admissibility({rule}).verdict", program) == verdict


def test_halving_one_of_two_correlated_means_is_inadmissible():
    program = f"""model m(t in Real^2) {{ x ~ Normal(t, cov = [[1, c], [c, 1]]) }}
    {SQUARED}rule r(x) = [x[1], x[2] / 2]"""
    found = [value("admissibility(r).verdict", f"let c = {c}\n{program}") for c in (0, 0.5)]
    assert found == ["admissible", "inadmissible"]


def test_cross_terms_that_move_with_the_parameters():
    program = """model m(t in (0, inf)^2) { x ~ Poisson(t) }
    loss l(t, a) = sum((a - t)^2) + t[1] * (sum(a) - sum(t))^2"""
    first, second = stats.gamma(4, scale=0.5), stats.gamma(2, scale=0.5)
    pull = first.moment(2) + first.mean() * second.mean()
    expected = np.linalg.solve(
        np.eye(2) + first.mean(), [first.mean() + pull, second.mean() + pull]
    )
    assert value("bayes(iid(Exponential(rate = 1), 2))([3, 1])", program) == approx(expected)


def test_multinomial_rules():
    program = CELLS + SQUARED + "prior g(t) ~ Dirichlet([1, 2, 3])"
    assert value("bayes(g)([2, 3, 5])", program) == approx(np.array([3, 5, 8]) / 16)
    assert value("integrated_risk(bayes(g), g)", program) == approx(22 / (6 * 7 * 16))
    assert value("worst_risk(shares).at", program) == approx([1 / 3] * 3, abs=1e-6)
    assert value("admissibility(bayes(g)).verdict", program) == "admissible"
    assert value("minimax().value", program) == approx(2 / 3 / (1 + 10**0.5) ** 2, abs=1e-8)


def test_a_multinomial_risk_that_is_no_polynomial():
    p, law = np.array([0.2, 0.3, 0.5]), stats.multinomial(10, [0.2, 0.3, 0.5])
    counts = [np.array(x) for x in itertools.product(range(11), repeat=3) if sum(x) == 10]
    expected = sum(law.pmf(x) * abs(x / 10 - p).max() for x in counts)
    program = CELLS + "loss l(t, a) = max(abs(a - t))"
    assert value("risk(shares, t = [0.2, 0.3, 0.5])", program) == approx(expected)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("-sum(t * log(a))", np.array([3, 4, 6]) / 13), ("-dot(t, a)", [0, 0, 1])],
)
def test_actions_on_a_simplex(loss, expected):
    program = CELLS + f"loss l(t, a in Simplex(3)) = {loss}"
    assert value("bayes(Dirichlet([1, 1, 1]))([2, 3, 5])", program) == approx(expected)


def test_poisson_counts_given_their_total():
    program = """model m(t in (0, inf)^5) { x ~ Poisson(t) }
    loss l(t, a) = sum((a - t)^2 / t)
    rule shrunk(x) = (1 - 5 / (sum(x) + 5)) * x
    rule usual(x) = x"""

    def risk(whole):
        s = np.arange(600)
        gain = s / (s + 5)
        return stats.poisson.pmf(s, whole) @ (gain**2 * s * (s + 4) / whole - 2 * gain * s + whole)

    mean = integrate.quad(lambda whole: risk(whole) * stats.gamma.pdf(whole, 10), 0, 100)[0]
    assert value("risk(shrunk, t = [1, 2, 3, 4, 5])", program) == approx(risk(15))
    assert value("integrated_risk(shrunk, iid(Gamma(2, rate = 1), 5))", program) == approx(mean)
    assert "Clevenson" in value("admissibility(usual).theorem", program)


def test_two_poisson_means_under_squared_error_are_not_called_inadmissible():
    program = f"model m(t in (0, inf)^2) {{ x ~ Poisson(t) }}\n{SQUARED}rule usual(x) = x"
    assert value("admissibility(usual).verdict", program) != "inadmissible"


def test_a_normal_hierarchy_with_an_unknown_spread():
    y, se = np.array([28, 8, -3, 7, 12]), np.array([15, 10, 16, 11, 9])
    program = f"""model m(t in Real^5) {{ y ~ Normal(t, sd = {se.tolist()}) }}
    prior h {{
      mu ~ Lebesgue(Real)
      tau ~ Exponential(rate = 0.1)
      t ~ iid(Normal(mu, sd = tau), 5)
    }}"""

    def terms(tau):
        w = 1 / (se**2 + tau**2)
        mu = w @ y / w.sum()
        weight = (w.prod() / w.sum()) ** 0.5 * np.exp(-w @ (y - mu) ** 2 / 2 - tau / 10)
        return 1e6 * weight * np.array([1, mu + tau**2 * w[0] * (y[0] - mu), tau])

    mass, *sums = integrate.quad_vec(terms, 0, np.inf, epsrel=1e-12)[0]
    assert value(f"posterior(h, y = {y.tolist()}).E[t[1], tau]", program) == approx(sums / mass)


def test_groups_with_no_closed_form_are_integrated_apart():
    program = """model m(t in Real^4) { x ~ Binomial(10, 1 / (1 + exp(-t))) }
    prior h { mu ~ Normal(0, sd = 1); t ~ iid(Normal(mu, sd = 1), 4) }"""
    z, w = np.polynomial.hermite_e.hermegauss(120)
    chances = 1 / (1 + np.exp(-np.add.outer(z, z)))
    weights = w * np.prod([stats.binom.pmf(x, 10, chances) @ w for x in (1, 4, 6, 5)], axis=0)
    assert value("posterior(h, x = [1, 4, 6, 5]).E[mu]", program) == approx(
        weights @ z / weights.sum()
    )


def test_a_hierarchy_on_one_parameter_is_its_margin():
    program = f"""{NORMAL}loss l(t, a) = abs(a - t)
    prior h {{ v ~ InverseGamma(2, scale = 2); t ~ Normal(0, var = v) }}
    prior heavy(t in Real) = (1 + t^2 / 4)^-2.5"""
    for query in ("bayes({})(2)", "risk(bayes({}), t = 1)"):
        assert value(query.format("h"), program) == approx(value(query.format("heavy"), program))


def test_the_bayes_risk_of_a_hierarchy():
    program = f"""model m(t in Real^5) {{ x ~ Normal(t, sd = 1) }}
    {SQUARED}prior h {{ mu ~ Normal(0, sd = 1); t ~ iid(Normal(mu, sd = 1), 5) }}"""
    assert value("integrated_risk(bayes(h), h)", program) == approx(4 / 2 + 6 / 7)


def test_a_predictive_law_with_no_formula():
    program = "model m(t in Real) { x ~ Normal(t, sd = 1); future y ~ Normal(t, sd = 2) }"

    def mean(f):
        return integrate.quad(lambda t: f(t) * stats.norm.pdf(2 - t) / (1 + t * t), -12, 14)[0]

    found = value(
        "[d.density(1), d.cdf(1)]", program + "\nlet d = predictive(Cauchy(0, scale = 1), x = 2)"
    )
    expected = [
        mean(lambda t, f=f: f(1, t, 2)) / mean(np.ones_like)
        for f in (stats.norm.pdf, stats.norm.cdf)
    ]
    assert found == approx(expected)


@pytest.mark.parametrize(
    ("loss", "risk"), [("(a - y)^2", 1.25), ("abs(a - y)", (2.5 / math.pi) ** 0.5)]
)
def test_a_loss_of_a_future_value(loss, risk):
    program = f"""model m(t in Real) {{ x ~ Normal(t, sd = 1); future y ~ Normal(t, sd = 1) }}
    loss l(y, a) = {loss}
    let best = bayes(Normal(0, sd = 1))"""
    assert value("[best(2), risk(best, t = 0)]", program) == approx([1, risk])


def test_the_worst_risk_of_a_prediction_interval():
    program = """model m(mu in Real, s in (0, inf)) {
        x ~ iid(Normal(mu, sd = s), 10); future y ~ Normal(mu, sd = s)
    }
    loss miss(y, a in Intervals) = y < a[1] or y > a[2]
    rule r(x) = [mean(x) - 2 * stdev(x), mean(x) + 2 * stdev(x)]"""
    assert value("worst_risk(r).value", program) == approx(2 * stats.t.sf(2 / 1.1**0.5, 9))


def test_a_future_that_does_not_move_with_the_data():
    # The chance of a miss is (1 + 0.6 (t + 1) / t)^-5, which only nears its supremum.
    program = """model m(t in (0, inf)) {
        x ~ iid(Exponential(rate = t), 5); future y ~ Exponential(rate = t + 1)
    }
    loss miss(y, a) = y > a
    rule r(x) = 3 * mean(x)"""
    assert value("worst_risk(r).value", program) == pytest.approx(1.6**-5, rel=1e-7)


def test_a_future_event():
    program = """model m(p in [0, 1]) { x ~ Binomial(10, p); future y ~ Bernoulli(p) }
    loss l(y, a in {0, 1}) = a != y"""
    assert value("bayes(Beta(1, 3)).expected_loss(8)", program) == approx(5 / 14)


def test_future_is_still_a_name():
    assert value(
        "sampling(t = 2).E[future]", "model m(t in Real) { future ~ Normal(t, sd = 1) }"
    ) == approx(2)


def test_a_bound_sample_size_may_be_named_by_the_loss_and_the_rule():
    program = """model m(t in Real, n in 1..100) { x ~ iid(Normal(t, sd = 2), n) }
    loss l(t, n, a) = (a - t)^2 + n / 100
    rule r(x, n) = sum(x) / n"""
    assert value("risk(r, t = 3, model = fix(m, n = 8))", program) == approx(0.58)


def test_the_highest_density_interval_and_its_coverage():
    program = f"""{COIN}loss short(p, a in Intervals) = a[2] - a[1] - (a[1] <= p <= a[2])
    loss missed(p, a in Intervals) = p < a[1] or p > a[2]
    let best = bayes(Uniform(0, 1), loss = short)"""
    ends = [optimize.brentq(lambda p: stats.beta.pdf(p, 4, 8) - 1, 0.3, end) for end in (0, 1)]
    x = np.arange(11)
    missed = stats.binom.pmf(x, 10, 0.3) @ (stats.beta.pdf(0.3, x + 1, 11 - x) < 1)
    assert value("best(3)", program) == approx(ends)
    assert value("best(0)", program) == approx([0, 1 - 11**-0.1])
    assert value("risk(best, p = 0.3, loss = missed)", program) == approx(missed)


@pytest.mark.parametrize(("cost", "spans_both"), [(0.01, True), (0.1, False)])
def test_an_interval_spans_two_modes_only_if_the_gap_is_cheap(cost, spans_both):
    program = f"""model m(t in Real) {{ x ~ Normal(t^2, sd = 1) }}
    loss l(t, a in Intervals) = {cost} * (a[2] - a[1]) - (a[1] <= t <= a[2])"""
    low, high = value("bayes(Normal(0.2, sd = 2))(9)", program)
    assert (low < -3, high > 3) == (spans_both, True)


def test_the_interval_score_gives_quantiles():
    program = f"""{NORMAL}
    loss score(t, a in Intervals) = a[2] - a[1] + 40 * max(a[1] - t, 0) + 40 * max(t - a[2], 0)
    loss missed(t, a in Intervals) = not (a[1] <= t <= a[2])
    let flat = bayes(Lebesgue(Real), loss = score)"""
    assert value("flat(0)", program) == approx(stats.norm.ppf([0.025, 0.975]))
    assert value("risk(flat, t = 1, loss = missed)", program) == approx(0.05)


@pytest.mark.parametrize(
    ("model", "null", "prior", "cutoffs"),
    [
        ("iid(Normal(t, sd = 1), 9)", "(-inf, 0]", "Point(1)", [stats.norm.ppf(0.95) / 3]),
        ("Normal(t, sd = 1)", "{0}", "Normal(0, sd = 2)", stats.norm.ppf([0.025, 0.975])),
    ],
)
def test_most_powerful_tests(model, null, prior, cutoffs):
    program = f"""model m(t in Real) {{ x ~ {model} }}
    loss l(t, a in {{0, 1}}) = a != (not (t in {null}))
    let test = bayes({prior}, max_risk = 0.05, over = restrict(m, t = {null}))"""
    assert value("test.cutoffs", program) == approx(cutoffs, abs=1e-8)


def test_a_test_of_a_count_draws_lots():
    program = f"""{COIN}loss l(p, a in {{0, 1}}) = a != (p > 0.5)
    let test = bayes(Point(0.8), max_risk = 0.05, over = restrict(m, p = [0, 0.5]))"""
    lot = (0.05 * 1024 - 11) / 45
    missed = stats.binom.cdf(8, 10, 0.8) - lot * stats.binom.pmf(8, 10, 0.8)
    assert value("test(8)", program)[1] == approx(lot)
    assert value("[test.lower, test.upper, test.prior.E[p]]", program) == approx(
        [missed, missed, 0.5]
    )


def test_a_restricted_bayes_rule():
    x, grid = np.arange(11), np.linspace(0, 1, 401)[:, None]
    marginal, mean = stats.betabinom.pmf(x, 10, 4, 4), (x + 4) / 18
    chances = stats.binom.pmf(x, 10, grid)
    direct = optimize.minimize(
        lambda a: 100 * marginal @ ((a - mean) ** 2 + mean * (1 - mean) / 19),
        mean,
        constraints={
            "type": "ineq",
            "fun": lambda a: 0.03 - (chances * (a - grid) ** 2).sum(axis=1),
        },
        tol=1e-13,
    )
    program = f"{COIN}loss l(p, a) = (a - p)^2"
    assert value("bayes(Beta(4, 4), max_risk = 0.03).upper", program) == approx(
        direct.fun / 100, rel=1e-5
    )
    assert value("bayes(Beta(4, 4), max_risk = 1)(3)", program) == approx(7 / 18)
    assert "least worst risk there is 0.0144" in failure(
        f"{program}\nshow bayes(Beta(4, 4), max_risk = 0.01)", 3
    )


def test_the_cutoffs_of_a_bayes_rule():
    found = estimate(
        "bayes(Normal(0, sd = 1)).cutoffs", NORMAL + "loss l(t, a in {0, 1}) = a != (t > 1)"
    )
    assert found.value == approx([2])


@pytest.mark.parametrize(
    ("size", "law", "rule"),
    [
        (2, "Point([0, 0])", "x / 2"),
        (2, "Laplace([0, 1], scale = 1)", "x / 2 + [x[2], 0]"),
        (2, "Laplace([0, 1], scale = 1)", "max(x, 0)"),
        (5, "iid(Laplace(0, scale = 1), 5)", "x / 2 + mean(x)"),
        (5, "iid(Normal(0, sd = 2), 5)", "x * (1 - 3 / sum(x^2))"),
    ],
)
def test_a_constant_in_the_loss_moves_the_integrated_risk(size, law, rule):
    program = f"""model m(t in Real^{size}) {{ x ~ Normal(t, sd = 1) }}
    loss l(t, a) = sum((a - t)^2)
    loss less(t, a) = sum((a - t)^2) - 9
    rule r(x) = {rule}"""
    plain, moved = (
        value(f"integrated_risk(r, {law}, loss = {name})", program) for name in ("l", "less")
    )
    assert moved == approx(plain - 9)


def test_the_integrated_risk_of_an_interval_is_negative():
    program = (
        NORMAL
        + """loss l(t, a in Intervals) = 0.1 * (a[2] - a[1]) - (a[1] <= t <= a[2])
    let g = Normal(0, sd = 2)"""
    )
    z = np.log(1 / (2 * np.pi * 0.8 * 0.01)) ** 0.5
    expected = 0.2 * z * 0.8**0.5 - (2 * stats.norm.cdf(z) - 1)
    assert value("integrated_risk(bayes(g), g)", program) == approx(expected, rel=1e-9)


def test_observed_shares_lie_on_the_simplex():
    program = CELLS + "loss l(t, a in Simplex(3)) = sum((a - t)^2)"
    assert value("worst_risk(shares).value", program) == approx(2 / 30)


def test_a_most_powerful_test_of_a_power_law():
    program = """model m(t in {1, 2}) { x ~ iid(Beta(t, 1), 2) }
    loss l(t, a in {0, 1}) = a != (t == 2)"""
    found = value("bayes(Point(2), max_risk = 0.05, over = restrict(m, t = {1})).upper", program)
    assert found == approx(stats.gamma.sf(2 * stats.gamma.ppf(0.05, 2), 2))


THREE = """model m(p in [0, 1], q in [0, 1], r in [0, 1]) {
  x ~ Binomial(4, p); y ~ Binomial(5, q); z ~ Binomial(8, r)
}
rule shares(x, y, z) = [x / 4, y / 5, z / 8]
"""


def test_a_worst_risk_inside_a_box_of_three():
    program = THREE + "loss l(p, q, r, a in Real^3) = sum([p, 1, 1] * (a - [p, q, r])^2)"
    found = value("[w.value, w.at[1], w.at[2]]", program + "\nlet w = worst_risk(shares)")
    assert found == approx([1 / 27 + 1 / 20 + 1 / 32, 2 / 3, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("program", "code", "message"),
    [
        (
            THREE + "loss l(p, q, r, a in Real^3) = a[1] * (p < q + r)\nshow worst_risk(shares)",
            3,
            "jumps or ridges",
        ),
        (CELLS + SQUARED + "show risk(shares, t = [0.5, 0.5, 0.5])", 2, "where t in Simplex(3)"),
        (CELLS + SQUARED + "show bayes(iid(Beta(1, 1), 3))", 2, "mass outside t in Simplex(3)"),
        (CELLS + SQUARED + "show bayes(Dirichlet([1, 1, 1]))([1, 1, 1])", 2, "cannot occur"),
        ("model m(t in [0, 1]^2) { x ~ Multinomial(4, t) }", 2, "outside its domain"),
        (
            CELLS
            + "loss l(t, a in Simplex(3)) = a[1]\nrule r(x) = x / 11\nshow risk(r, t = [0, 0, 1])",
            2,
            "actions lie in Simplex(3)",
        ),
        (
            NORMAL + "loss l(t, a in Intervals) = a[1]\nrule r(x) = [-x, x]\nshow risk(r, t = 0)",
            2,
            "actions lie in Intervals",
        ),
        ("prior h { mu ~ Normal(0, sd = 1); t ~ Normal(0, sd = mu) }", 2, "outside its domain"),
        ("prior h { t ~ Normal(mu, sd = 1); mu ~ Normal(0, sd = 1) }", 2, "`mu`"),
        (NORMAL + "show predictive(Normal(0, sd = 1), x = 1)", 2, "no future observation"),
        (
            "model m(t in Real, n in 1..9) { x ~ iid(Normal(t, sd = 1), n) }\nloss l(t, a) = "
            "a\nshow minimax()",
            2,
            "fix(m, n = 10)",
        ),
        (NORMAL + "loss l(t, a) = a\nshow bayes(Point(1), over = m)", 2, "no `max_risk`"),
        ("show dot([1, 2], [1, 2, 3])", 2, "lengths that match"),
    ],
)
def test_refusals(program, code, message):
    assert message in failure(program, code)
