"""Posteriors, proper priors and sampling distributions against conjugate closed forms."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import integrate, special, stats

import blythdsl
from blythdsl.formula import var
from blythdsl.integration import Integral
from blythdsl.objects.domains import POSITIVE

LOCATION = """
model location(theta in Real) { x ~ Normal(theta, sd = 1) }
prior flat(theta in Real) = 1
weights box(theta, k) = abs(theta) <= k
"""
SAMPLE = """
model sample(mu in Real, sigma in (0, inf)) { x ~ iid(Normal(mu, sd = sigma), length(data)) }
prior reference(mu in Real, sigma in (0, inf)) = 1 / sigma
let post = posterior(reference, x = data)
"""


def close(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


def test_normalizers_rise_to_their_limit():
    found = value(
        "[p.normalizer for p in posterior(flat, x = 1, weights = box, k = [1, 2, 40])]", LOCATION
    )
    ks = np.array([1, 2, 40])
    assert found == close(stats.norm.cdf(ks - 1) - stats.norm.cdf(-ks - 1))


@pytest.mark.parametrize("x", [0.5, 40, -1e4])
def test_prior_and_data_may_be_far_apart(x):
    program = LOCATION + f"let p = posterior(Normal(0, sd = 1), x = {x})"
    assert value("[p.E[theta], p.var[theta]]", program) == close([x / 2, 0.5], 1e-7)
    assert value("p.log_normalizer", program) == close(stats.norm.logpdf(x, scale=2**0.5))


def test_a_narrow_prior_with_heavy_tails_keeps_both_modes():
    program = LOCATION + "let p = posterior(Cauchy(0, scale = 1e-8), x = 6)"
    with mpmath.workdps(18):
        edges = [-mpmath.inf, *(s * mpmath.mpf(10) ** k for s in (-1, 1) for k in range(-8, 2))]
        edges = [*sorted([*edges, 3, 6]), mpmath.inf]
        moments = [
            mpmath.quad(lambda t, k=k: t**k * mpmath.npdf(t, 6) / (1e-16 + t * t), edges)
            for k in (0, 1)
        ]
    assert value("p.E[theta]", program) == close(float(moments[1] / moments[0]))


def test_atoms_far_from_the_data_keep_their_odds():
    program = LOCATION + "prior two(theta) ~ Point(0) + Point(0.001)"
    found = value("posterior(two, x = 1000).P[theta == 0]", program)
    assert found == close(1 / (1 + math.exp(1 - 5e-7)), 1e-8)


def test_a_posterior_serves_as_a_prior():
    twice = "posterior(posterior(flat, x = 1), x = 3)"
    found = value(f"[{twice}.E[theta], {twice}.normalizer, mass({twice})]", LOCATION)
    assert found == close([2, stats.norm.pdf(2, scale=2**0.5), 1])


@pytest.mark.parametrize("n", [4, 2000])
def test_a_normal_sample_gives_students_posterior(n):
    data = np.random.default_rng(n).normal(1000, 3, n)
    mean, squares = data.mean(), data.var() * n
    found = value("[post.E[mu], post.var[mu], post.E[sigma^2]]", SAMPLE, data=data)
    assert found == close([mean, squares / (n - 3) / n, squares / (n - 3)], 1e-8)


def test_a_quantile_of_one_of_two_parameters():
    data = np.array([1.0, 2, 5, 3, 4.5])
    expected = stats.t.ppf(0.975, 4, data.mean(), stats.sem(data))
    assert value("post.quantile[mu, 0.975]", SAMPLE, data=data) == close(expected, 1e-8)


def test_too_small_a_sample_has_no_posterior_mean():
    assert math.isnan(value("post.E[mu]", SAMPLE, data=np.array([1.0, 2])))
    assert not value("post.proper", SAMPLE, data=np.array([1.0]))
    assert not value("post.proper", SAMPLE, data=np.array([1.0, 1, 1]))


@pytest.mark.parametrize(
    ("model", "prior", "observed", "mean"),
    [
        (
            "(t in (0, inf)) { x ~ iid(Uniform(0, t), 3) }",
            "(t in (0, inf)) = 1 / t",
            "x = [1, 4, 2]",
            6,
        ),
        ("(t in (0, inf)) { x ~ Poisson(t) }", "(t in (0, inf)) = t^-0.5", "x = 1e9", 1e9 + 0.5),
        (
            "(t in (0, inf)) { x ~ iid(Poisson(t), 5) }",
            "(t) ~ Gamma(2, rate = 1)",
            "x = [0, 3, 3, 1, 0]",
            1.5,
        ),
        ("(t in [0, 1]) { x ~ Binomial(1e9, t) }", "(t) ~ Beta(1, 1)", "x = 3", 4 / (1e9 + 2)),
        (
            "(t in [0, 1]) { x ~ Binomial(10, t) }",
            "(t) ~ Point(0) + Point(1) + Point(0.5)",
            "x = 10",
            1024.5 / 1025,
        ),
        (
            "(t in [0, 1]) { x ~ Bernoulli(t); y ~ Geometric(t / 2 + 0.5) }",
            "(t) ~ Uniform(0, 1)",
            "x = 1, y = 0",
            0.7,
        ),
        ("(t in 1..inf) { x ~ Binomial(t, 0.1) }", "(t in 1..inf) = 1 / t", "x = 30", 300),
        ("(t in 0..inf) { x ~ Point(t) }", "(t in 0..inf) = 1", "x = 7", 7),
        ("(t in Real) { x ~ Point(2 * t + 1) }", "(t in Real) = 1", "x = 7", 3),
        (
            "(t in Real) { x ~ iid(Laplace(t, scale = 1), 4) }",
            "(t in Real) = 1",
            "x = [1, 2, 8, 9]",
            5,
        ),
        (
            "(t in Real) { x ~ iid(Cauchy(t, scale = 1e-3), 2) }",
            "(t in Real) = 1",
            "x = [-500, 700]",
            100,
        ),
        ("(t in Real) { x ~ Poisson(exp(t)) }", "(t in Real) = 1", "x = 1", -0.5772156649015329),
        ("(t in Real) { x ~ Binomial(3, 1 / (1 + exp(-t))) }", "(t in Real) = 1", "x = 2", 1),
        (
            "(t in (0, 1)) { x ~ t * Point(0) + (1 - t) * Normal(0, sd = 1) }",
            "(t) ~ Uniform(0, 1)",
            "x = 0",
            2 / 3,
        ),
        (
            "(t in (0, 1)) { x ~ t * Point(0) + (1 - t) * Normal(0, sd = 1) }",
            "(t) ~ Uniform(0, 1)",
            "x = 1",
            1 / 3,
        ),
        (
            "(t in [0, 1]) { x ~ Bernoulli(t) }",
            "(t) ~ table(t = [0.2, 0.6], w = [3, 1]).weighted[w]",
            "x = 1",
            0.4,
        ),
    ],
)
def test_a_posterior_mean(model, prior, observed, mean):
    found = estimate(f"posterior(p, {observed}).E[t]", f"model m{model}\nprior p{prior}")
    assert abs(found.value - mean) <= found.error + 4e-16 * abs(mean) <= 1e-8 * abs(mean)


def test_states_and_observations_may_be_labels():
    program = """
    let rate(state) = if state == "ill" then 0.9 else 0.2
    model screen(state in {"ill", "well"}) {
      result ~ rate(state) * Point("+") + (1 - rate(state)) * Point("-")
    }
    let rates = table(state = ["ill", "well"], n = [1, 99]).weighted[n]
    """
    found = value('posterior(rates, result = "+").P[state == "ill"]', program)
    assert found == close(0.9 / (0.9 + 0.2 * 99))


def test_a_sample_from_a_mixture():
    program = """model m(t in (0, 1)) {
        x ~ iid(t * Normal(0, sd = 1) + (1 - t) * Normal(90, sd = 1), 50)
    }"""
    data = np.r_[np.zeros(10), np.full(40, 90.0)]
    assert value("posterior(Beta(1, 1), x = data).E[t]", program, data=data) == close(11 / 52)


def test_atoms_with_large_counts_keep_their_digits():
    program = "model m(t in (0, inf)) { x ~ Poisson(t) }\nprior u(t) ~ Point(1e8) + Point(1.0001e8)"
    with mpmath.workdps(40):
        terms = [mpmath.mpf(t) ** 10**8 / mpmath.exp(t) for t in (10**8, 10**8 + 10**4)]
        expected = float(sum(terms) / mpmath.factorial(10**8))
    assert value("posterior(u, x = 1e8).normalizer", program) == close(expected)


def test_an_inner_integral_may_be_infinite():
    program = """
    model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(10, p); y ~ Binomial(10, q) }
    prior u(p in [0, 1], q in [0, 1]) = p + q
    model n(a in Real, b in (0, inf)) { x ~ Normal(a, sd = 0.01); y ~ Exponential(rate = b) }
    prior v(a in Real, b in (0, inf)) = 1
    """
    assert value("posterior(u, model = m, x = 3, y = 0).E[p / q]", program) == math.inf
    assert value("posterior(v, model = n, x = 0, y = 1).E[exp(a * b)]", program) == math.inf


def test_a_dirichlet_prior():
    program = "model m(p in [0, 1]^3) { x ~ Bernoulli(p[1]) }\nprior d(p) ~ Dirichlet([1, 2, 3])"
    assert value("posterior(d, x = 1).E[p]", program) == close(np.array([2, 2, 3]) / 7)


def test_a_prior_may_list_the_parameters_in_another_order():
    program = """
    model m(a in Real, b in {1, 2}) { x ~ Normal(a, sd = b) }
    prior p(b in {1, 2}, a in Real) = b
    """
    assert value("posterior(p, x = 3).E[a, b, (a - 3)^2]", program) == close([3, 5 / 3, 3])


def test_a_normalizer_may_be_zero_or_infinite():
    program = """
    model m(t in (0, inf)) { x ~ Uniform(0, t) }
    let none = posterior(Uniform(1, 2), x = 3)
    let all_ = posterior(Lebesgue((0, inf)), x = 3)
    """
    assert list(value("[none.normalizer, all_.normalizer]", program)) == [0, math.inf]
    assert not value("none.proper or all_.proper", program)
    assert "no chance" in failure(program + "show none.E[t]", 3)
    assert "like 1/t as t -> inf" in failure(program + "show all_.quantile[t, 0.5]", 3)


@pytest.mark.parametrize(
    ("prior", "k", "normalizer"),
    [
        ("(t in Real) = 1", 4, 8),
        ("(t in (0, inf)) = 1 / t", 10, 2 * math.log(10)),
        ("(t in 1..inf) = 1", 7, 7),
        ("(t in (0, 1)) = 1 / (t * (1 - t))", 10, 2 * math.log(9)),
        ("(t in Real^2) = 1", 3, 36),
        ("(t) ~ Lebesgue(Real) + 2 * Point(0)", 1, 4),
    ],
)
def test_a_prior_is_made_proper_by_restriction(prior, k, normalizer):
    found = value(f"[proper(p, k = {k}).normalizer, mass(proper(p, k = {k}))]", f"prior p{prior}")
    assert found == close([normalizer, 1])


def test_a_prior_is_made_proper_by_weights():
    program = LOCATION + "weights bell(theta, n) = exp(-theta^2 / (2 * n^2))"
    found = value("[p.var[theta] for p in proper(flat, bell, n = [1, 1000])]", program)
    assert found == close([1, 1e6])


def test_the_sampling_distribution():
    program = """model m(t in (0, inf)) {
        n ~ Poisson(t)
        y ~ 0.5 * Point(0) + 0.5 * Exponential(rate = t)
    }"""
    assert value("sampling(t = 2).E[n * y, y]", program) == close([0.5, 0.25])
    assert value("[d.E[x] for d in sampling(theta = [1, 2])]", LOCATION) == close([1, 2])


def test_a_prepared_integral_pickles():
    x, t = var("x"), var("t")
    integral = Integral.over(x, POSITIVE, x ** (t - 1) / (1 + x))
    integral.run({"t": 0.3})
    found = pickle.loads(pickle.dumps(integral)).run({"t": [0.25, 0.5]}).estimate()
    assert found.value == close([math.pi * 2**0.5, math.pi])


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("show posterior(flat)", 2, "needs a value for `x`"),
        ("show posterior(flat, y = 1)", 2, "no use for `y`"),
        ("show posterior(flat, x = inf)", 2, "must be finite"),
        ('show posterior(flat, x = "a")', 2, "not a number"),
        ("show posterior(3, x = 1)", 2, "must be a prior"),
        ("show posterior(flat, x = 1, weights = box)", 2, "needs a value for `k`"),
        ("show posterior(table(mu = [1]), x = 1)", 2, "no column `theta`"),
        ("prior q(mu in Real) = 1\nshow posterior(q, x = 1)", 2, "is on `mu`"),
        ("weights w(theta, k) = 2 * (abs(theta) < k)\nshow proper(flat, w, k = 1)", 2, "[0, 1]"),
        ("weights w(theta, k) = theta < k\nshow proper(flat, w, k = 1)", 3, "still improper"),
        ("show proper(flat, box, k = -1)", 3, "no mass"),
        ("show proper(flat, k = 0)", 2, "positive"),
        ("model m(t in [0, 1]) { x ~ Bernoulli(t) }\nshow sampling(model = m, t = 2)", 2, "t is 2"),
        (
            "model m(t in [0, 1]) { x ~ Bernoulli(t) }\n"
            "show posterior(Normal(0.5, sd = 0.001), model = m, x = 1)",
            2,
            "mass outside",
        ),
    ],
)
def test_a_bad_query_is_explained(line, code, message):
    assert message in failure(LOCATION + line, code)


def test_written_data_keep_their_digits_under_a_student_likelihood():
    program = """
model fine(t in Real) { x ~ iid(StudentT(3, t, scale = 2e-12), 3) }
prior flat(t in Real) = 1
let found = posterior(flat, x = [6.327979e-7, 6.32800792e-7, 6.32799578e-7])
"""
    found = estimate("found.E[t - 6.328e-7] / 2e-12", program)

    def likelihood(t):
        return mpmath.fprod((1 + (mpmath.mpf(x) - t) ** 2 / 3) ** -2 for x in data)

    with mpmath.workdps(30):
        data, line = ["-1.05", "0.396", "-0.211"], [-mpmath.inf, -2, 0, 2, mpmath.inf]
        exact = mpmath.quad(lambda t: t * likelihood(t), line) / mpmath.quad(likelihood, line)
    assert abs(found.value - exact) <= found.error < 1e-12


def test_the_eight_schools_against_one_integral_by_hand():
    y, se = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    program = f"""let se = {se.tolist()}
    model m(mu in Real, tau in (0, inf)) {{ y ~ Normal([mu for s in se], sd = sqrt(se^2 + tau^2)) }}
    prior flat(mu in Real, tau in (0, inf)) = 1
    let post = posterior(flat, y = {y.tolist()})
    let top = post.quantile[mu, 0.975]
    let mean = post.E[mu]
    let harm = post.P[mu < 0]"""
    results = blythdsl.evaluate(program)
    top = results.estimate("top")

    def terms(tau):
        """Given tau, mu is normal."""
        w = 1 / (se**2 + tau**2)
        mu = w @ y / w.sum()
        weight = 1e9 * (w.prod() / w.sum()) ** 0.5 * np.exp(-w @ (y - mu) ** 2 / 2)
        ends = np.array([0, top.value - top.error - 1e-10, top.value + top.error + 1e-10])
        return weight * np.r_[1, mu, special.ndtr((ends - mu) * w.sum() ** 0.5)]

    sums = integrate.quad_vec(terms, 0, np.inf, epsrel=1e-14)[0]
    mean, harm, below, above = sums[1:] / sums[0]
    assert below < 0.975 < above and top.error < 1e-7
    assert [results["mean"], results["harm"]] == pytest.approx([mean, harm], rel=1e-10)


DECAY = """let times = [1, 2, 4, 8]
model m(h in (0, inf), k in (0, inf)) { y ~ Normal(h * exp(-k * times), sd = 0.5) }
prior g { h ~ Lebesgue((0, inf)); k ~ LAW }
let p = posterior(g, y = [8.1, 6.6, 4.5, 2.0])"""


def test_a_far_ridge_makes_a_posterior_improper():
    # Along h = 8.1 exp(k) the first reading fits, so the integral over h grows like exp(k).
    assert not value("p.proper", DECAY.replace("LAW", "Exponential(rate = 0.1)"))
    assert value("p.proper", DECAY.replace("LAW", "Exponential(rate = 2)"))


def test_a_ridge_that_ends_past_every_measured_distance_is_no_divergence():
    failure(DECAY.replace("LAW", "Uniform(0, 200)") + "\nshow p.proper", 3)
