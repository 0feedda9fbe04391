"""Textbook hierarchies and pairs of Dirichlet laws, against fixed grids and SciPy."""

import mpmath as mp
import numpy as np
import pytest
from hierarchies import (
    BICYCLES,
    BY_MEAN,
    BY_SHAPES,
    SMALL,
    binomials,
    covers,
    grid,
    shapes_and_weights,
)
from programs import estimate, failure, value
from pytest import approx
from scipy import integrate, optimize, special, stats

from blythdsl.analysis.bounds import Bounds
from blythdsl.analysis.rising import LogRising
from blythdsl.formula import apply, exp, var
from blythdsl.integration.integral import Integral
from blythdsl.integration.nested import _doubt_remote_divergences
from blythdsl.objects.domains import interval
from blythdsl.objects.integrals import Integrals, Status


@pytest.mark.parametrize(
    ("prior", "data", "query", "given_shapes"),
    [
        (BY_SHAPES, BICYCLES, "E[log(h[1] + h[2])]", lambda a, b: np.log(a + b)),
        (BY_MEAN, SMALL, "E[t[1]]", lambda a, b: (a + 1) / (a + b + 10)),
        (BY_SHAPES, SMALL, "P[1 - t[1] > 0.9]", lambda a, b: special.betainc(a + 1, b + 9, 0.1)),
    ],
)
def test_beta_binomial(prior, data, query, given_shapes):
    a, b, weights = shapes_and_weights(*data)
    found = estimate(f"post.{query}", binomials(prior, *data))
    assert covers(found, np.sum(weights * given_shapes(a, b)))


def test_beta_binomial_integrals_that_diverge():
    assert value("post.E[h[1]]", binomials(BY_SHAPES, *SMALL)) == np.inf
    assert value("post.proper", binomials(BY_SHAPES, [0, 9, 0, 9], [9] * 4)) is False


def test_gamma_poisson():
    x, hours = np.array([5, 1, 5, 14, 22]), np.array([94.3, 15.7, 62.9, 126, 10.5])
    program = f"""model pumps(t in (0, inf)^5) {{ x ~ Poisson(t * {hours.tolist()}) }}
    prior g {{
      a ~ Exponential(rate = 1); b ~ Gamma(0.1, rate = 1); t ~ iid(Gamma(a, rate = b), 5)
    }}"""
    u, du = grid(np.r_[-90:-6:4, -6:5:0.5])
    a, b = np.exp(u)[:, None], np.exp(u)
    logs = np.log(a * b**0.1 * np.outer(du, du)) - a - b
    for count, time in zip(x, hours, strict=True):
        logs += special.gammaln(a + count) - special.gammaln(a)
        logs += a * np.log(b) - (a + count) * np.log(b + time)
    expected = np.sum(special.softmax(logs) * special.gammaincc(a + 22, 2 * (b + 10.5)))
    assert covers(estimate(f"posterior(g, x = {x.tolist()}).P[t[5] > 2]", program), expected)


@pytest.mark.parametrize("terms", [((2, 3), (5, 1)), ((2.5, 1), (900, 2))])
@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("level", [False, True])
def test_rising_factorials_keep_within_their_errors_and_bounds(terms, order, level):
    def exact(z):
        gamma = (lambda at: mp.psi(order - 1, at)) if order else mp.loggamma
        growth = level * [mp.log(z), 1 / z, -1 / z**2][order]
        return float(sum(w * (gamma(z + k) - gamma(z + 1) - (k - 1) * growth) for k, w in terms))

    z = np.array([1e-9, 0.3, 7.7, 38.9, 39.1, 1e3, 1e9, 1e30])
    with mp.workdps(100):
        expected = np.array([exact(mp.mpf(each)) for each in z])
    function = LogRising(terms, order, level)
    assert (abs(function(z) - expected) <= function.error(function(z), [z], [0.0])).all()
    bounds = function.enclose(Bounds(z[:-2], z[2:]))
    for inside in (expected[:-2], expected[1:-1], expected[2:]):
        assert ((bounds.low <= inside) & (inside <= bounds.high)).all()


POLLS = """model polls(p in Simplex(4), q in Simplex(4)) {
  x ~ Multinomial(639, p); y ~ Multinomial(639, q)
}
prior g { p ~ Dirichlet([0.5, 1, 1, 0.5]); q ~ Dirichlet([0.5, 1, 1, 0.5]) }
let post = posterior(g, x = [38, 294, 307, 0], y = [17, 288, 332, 2])"""


@pytest.mark.parametrize(
    ("event", "before", "after"),
    [
        ("q[3] > p[3]", (308, 334), (333, 309)),
        ("q[4] > p[4]", (0.5, 641.5), (2.5, 639.5)),
        ("q[2] / (q[2] + q[3]) > p[2] / (p[2] + p[3])", (295, 308), (289, 333)),
    ],
)
def test_a_share_rose_between_two_multinomial_samples(event, before, after):
    old, new = stats.beta(*before), stats.beta(*after)
    expected = integrate.quad(lambda u: new.sf(old.ppf(u)), 0, 1, epsabs=1e-11, epsrel=1e-11)[0]
    assert value(f"post.P[{event}]", POLLS) == approx(expected, abs=1e-10)


def test_too_many_shares_are_refused_for_that():
    message = failure(f"{POLLS}\nshow post.P[q[1] > p[1] and q[2] > p[2]]", 3)
    assert "ties 4 coordinates" in message
    assert "spherical" not in message


@pytest.mark.parametrize("errors", [[15, 10, 16, 11], [9, 9, 9, 9]])
def test_a_contrast_of_two_normal_groups(errors):
    y, errors, weights = np.array([28, 8, -3, 7]), np.array(errors), np.array([1, 0, -1, 0])

    def given(tau):
        """The density of tau, and the contrast's mean and sd, by the joint normal law."""
        prior = tau**2 * np.eye(4) + 400
        total = prior + np.diag(errors**2)
        gain = weights @ prior @ np.linalg.inv(total)
        density = stats.multivariate_normal.pdf(y, cov=total) * stats.expon.pdf(tau, scale=10)
        return density, gain @ y, (gain @ (errors**2 * weights)) ** 0.5

    def chance(edge):
        def part(tau):
            density, mean, sd = given(tau)
            return density * np.array([stats.norm.cdf(edge, mean, sd), 1])

        below, mass = integrate.quad_vec(part, 1e-3, 400, epsrel=1e-11, epsabs=0)[0] + 1e-3 * part(
            5e-4
        )
        return below / mass

    program = f"""model m(t in Real^4) {{ y ~ Normal(t, sd = {errors.tolist()}) }}
    prior g {{
      mu ~ Normal(0, sd = 20); tau ~ Exponential(rate = 0.1); t ~ iid(Normal(mu, sd = tau), 4)
    }}
    let post = posterior(g, y = {y.tolist()})"""
    found = value("[post.P[t[1] > t[3]], post.quantile[t[1] - t[3], 0.8]]", program)
    assert [1 - chance(0), chance(found[1])] == approx([found[0], 0.8], abs=1e-8)


@pytest.mark.parametrize(
    ("law", "event", "exact"),
    [
        ("Gamma(2, rate = 3)", "a + b + c > 4", stats.gamma.sf(4, 6, scale=1 / 3)),
        ("Gamma(2, rate = 3)", "a < 2 * (b + c)", stats.beta.cdf(2 / 3, 2, 4)),
        ("LogNormal(0, sdlog = 2)", "a * b * c > 9", stats.norm.sf(np.log(9) / 12**0.5)),
        ("LogNormal(12, sdlog = 0.001)", "a * b < 1.002 * c^2", None),
        ("Beta(1, 1)", "a * b * c < 0.1", stats.gamma.sf(np.log(10), 3)),
        ("Beta(1, 1)", "a + b + c > 2.5", 1 / 48),
        ("Normal(0, sd = 1)", "a * (1 + b^2) < 0 * c", 1 / 2),
    ],
)
def test_an_event_in_three_draws_takes_one_of_them_by_its_tail(law, event, exact):
    exact = exact or stats.norm.cdf(np.log(1.002) / (0.001 * 6**0.5))
    program = f"prior d {{ a ~ {law}; b ~ {law}; c ~ {law} }}"
    assert value(f"d.P[{event}]", program) == approx(exact, rel=1e-9)
    assert value(f"d.E[{event} | {event}]", program) == approx(1)


@pytest.mark.parametrize(
    ("law", "formula", "total"),
    [
        ("Gamma(2, rate = 3)", "a + b + c", stats.gamma(6, scale=1 / 3)),
        ("LogNormal(0, sdlog = 0.5)", "a * b * c", stats.lognorm(0.75**0.5)),
        ("Beta(1, 1)", "a + b + c", stats.irwinhall(3)),
        ("Poisson(1)", "a + b + c", stats.poisson(3)),
    ],
)
def test_the_tail_mean_of_three_draws(law, formula, total):
    level = total.ppf(0.9)
    exact = level + total.expect(lambda x: x - level, lb=level) / 0.1
    program = f"prior d {{ a ~ {law}; b ~ {law}; c ~ {law} }}"
    assert value(f"d.cvar[{formula}, 0.9]", program) == approx(exact, rel=1e-7)


def test_the_positive_part_of_a_line_in_a_normal_draw():
    program = "prior d { a ~ Normal(1, sd = 2); b ~ Uniform(1, 2); c ~ Uniform(2, 6) }"
    exact = 1.5 * 4 * (stats.norm.cdf(0.5) + 2 * stats.norm.pdf(0.5))
    assert value("d.E[max(a * b * c, 0)]", program) == approx(exact, rel=1e-9)


def test_the_tail_of_one_rate_where_both_shapes_of_its_law_move():
    trials, events = np.array([47, 148, 119]), np.array([0, 18, 8])
    program = f"""
        model m(th in (0, 1)^3) {{ y ~ Binomial({trials.tolist()}, th) }}
        prior g {{
            mu ~ Beta(6, 50); k ~ Gamma(8, rate = 0.1); th ~ iid(Beta(mu * k, (1 - mu) * k), 3)
        }}
        let p = posterior(g, y = {events.tolist()})
    """
    nodes, weights = np.polynomial.legendre.leggauss(200)
    mu, k = np.meshgrid(0.35 * (nodes + 1), 300 * (nodes + 1))
    mass = np.outer(weights, weights) * stats.beta.pdf(mu, 6, 50) * stats.gamma.pdf(k, 8, scale=10)
    for n, y in zip(trials, events, strict=True):
        mass *= stats.betabinom.pmf(y, n, mu * k, (1 - mu) * k)
    a, b = mu * k + 18, (1 - mu) * k + 130
    excess = a / (a + b) * stats.beta.sf(0.13, a + 1, b) - 0.13 * stats.beta.sf(0.13, a, b)
    exact = (mass * excess).sum() / mass.sum()
    assert value("p.E[max(th[2] - 0.13, 0)]", program) == approx(exact, rel=1e-9)


def test_a_group_with_no_events_under_a_mean_and_a_shape():
    """At a remote mean, the chance rises as the shape falls, for eighty powers of ten."""
    exposures, events = np.array([1.5, 4, 0.5]), np.array([1, 2, 0])
    program = f"""
        model m(th in (0, inf)^3) {{ y ~ Poisson(th * {exposures.tolist()}) }}
        prior g {{
            mu ~ Exponential(rate = 1); a ~ Exponential(rate = 1)
            th ~ iid(Gamma(a, rate = a / mu), 3)
        }}
        let p = posterior(g, y = {events.tolist()})
    """
    mu, a = np.exp(np.meshgrid(*[np.arange(-16, 4.5, 0.1)] * 2))
    mass = mu * a * np.exp(-mu - a)
    for e, y in zip(exposures, events, strict=True):
        mass *= stats.nbinom.pmf(y, a, a / (a + e * mu))
    exact = (mass * special.gammaincc(a, a / mu + 0.5)).sum() / mass.sum()
    assert value("p.P[th[3] > 1]", program) == approx(exact, rel=1e-9)


def test_a_chance_that_turns_past_the_last_measured_place_does_not_diverge():
    shape, scale = var("a"), 1e-90
    chance = exp(apply("log_gammaincc", shape / scale, shape))
    found = Integral.over(shape, interval(0, 1), 1 / shape**0.5, [chance]).run().estimate()
    # So small a shape leaves the chance a E1(a / scale), and the Mellin transform of E1 is known.
    assert found.value[0] == approx(scale**1.5 * special.gamma(1.5) / 1.5, rel=1e-8, abs=0)


def test_a_divergence_that_is_measured_only_at_remote_outer_nodes_is_not_believed():
    found, known = Integrals.zeros(1, 3), np.zeros((1, 2), np.int8)
    found.status[:], found.measured[:] = Status.PLUS_INFINITY, True
    _doubt_remote_divergences(found, np.array([0, 1, 1]), np.array([1e-79, 1e-79, 0.5]), known)
    assert found.status[0].tolist() == [Status.UNKNOWN, *[Status.PLUS_INFINITY] * 2]


@pytest.mark.parametrize(
    ("level", "law", "likelihood"),
    [
        (
            "th ~ iid(Beta(0.4 * (1 - r) / r, 0.6 * (1 - r) / r), 3)",
            "Binomial([14, 15, 12], th)",
            lambda r: stats.betabinom([14, 15, 12], 0.4 * (1 - r) / r, 0.6 * (1 - r) / r),
        ),
        (
            "th ~ iid(Gamma(1 / r^2, rate = 1 / (1.2 * r^2)), 3)",
            "Poisson([2.5, 4, 6.1] * th)",
            lambda r: stats.nbinom(r**-2, 1 / (1 + 1.2 * r**2 * np.array([2.5, 4, 6.1]))),
        ),
    ],
)
def test_an_end_at_which_a_likelihood_cancels_to_rounding_loses_no_mass(level, law, likelihood):
    axis = "(0, 1)" if "Beta" in level else "(0, inf)"
    program = f"""
        model m(th in {axis}^3) {{ y ~ {law} }}
        prior g {{ r ~ Beta(1, 3); {level} }}
        let p = posterior(g, y = [0, 4, 12])
    """
    below, above = (
        integrate.fixed_quad(
            np.vectorize(lambda r: (1 - r) ** 2 * likelihood(r).pmf([0, 4, 12]).prod()), *ends, n=40
        )[0]
        for ends in ((0, 0.25), (0.25, 1))
    )
    assert value("p.P[r < 0.25]", program) == approx(below / (below + above), rel=1e-8)
    assert value("p.E[r] + p.E[1 - r]", program) == approx(1, rel=1e-10)


def test_a_gamma_law_whose_shape_may_be_as_large_as_a_heavy_tail_allows():
    exposures, events = np.array([2.5, 4, 6.1]), [0, 3, 12]
    program = f"""
        model m(th in (0, inf)^3) {{ y ~ Poisson(th * {exposures.tolist()}) }}
        prior g {{ k ~ Pareto(1, scale = 1); th ~ iid(Gamma(k, rate = k), 3) }}
        let p = posterior(g, y = {events})
    """
    nodes, weights = np.polynomial.legendre.leggauss(60)
    k = 2 / (nodes[:, None] + 1)
    mass = weights * stats.nbinom.pmf(events, k, k / (k + exposures)).prod(axis=1)
    found = estimate("p.E[th[1]]", program)
    assert found.value == approx(mass @ (k / (k + 2.5)).ravel() / mass.sum(), rel=1e-10)
    assert found.error < 1e-11


@pytest.mark.parametrize("query", ["log(th[1])", "log(1 - th[3])", "2 * log(th[2]) - th[2]"])
def test_the_mean_logarithm_of_a_rate_with_no_events_or_no_failures(query):
    trials, events = np.array([14, 15, 12]), np.array([0, 4, 12])
    program = f"""
        model m(th in (0, 1)^3) {{ y ~ Binomial({trials.tolist()}, th) }}
        prior g {{ k ~ Exponential(rate = 0.1); th ~ iid(Beta(0.4 * k, 0.6 * k), 3) }}
        let p = posterior(g, y = {events.tolist()})
    """
    k = np.exp(np.arange(-30, 6.5, 0.1))[:, None]
    mass = (
        k * np.exp(-k / 10) * stats.betabinom.pmf(events, trials, 0.4 * k, 0.6 * k).prod(1)[:, None]
    )
    a, b = 0.4 * k + events, 0.6 * k + (trials - events)
    logs, others = (special.digamma(shape) - special.digamma(a + b) for shape in (a, b))
    means = {"log(th[1])": logs[:, 0], "log(1 - th[3])": others[:, 2]}
    given = means.get(query, (2 * logs - a / (a + b))[:, 1])
    assert value(f"p.E[{query}]", program) == approx(given @ mass[:, 0] / mass.sum(), rel=1e-9)


def test_the_mean_logarithm_of_a_poisson_rate_with_no_events():
    exposures, events = np.array([2.5, 4, 6.1]), [0, 3, 12]
    program = f"""
        model m(th in (0, inf)^3) {{ y ~ Poisson(th * {exposures.tolist()}) }}
        prior g {{ k ~ Exponential(rate = 1); th ~ iid(Gamma(k, rate = k), 3) }}
        let p = posterior(g, y = {events})
    """
    k = np.exp(np.arange(-30, 4.5, 0.1))
    chances = stats.nbinom.pmf(events, k[:, None], 1 / (1 + exposures / k[:, None]))
    mass = k * np.exp(-k) * chances.prod(axis=1)
    exact = mass @ (special.digamma(k) - np.log(k + 2.5)) / mass.sum()
    assert value("p.E[log(th[1])]", program) == approx(exact, rel=1e-9)


EFFECTS = np.array([-0.889, -1.585, -0.218, -0.786, 0.012, -1.371])
VARIANCES, LATITUDES = (
    np.array([0.326, 0.195, 0.051, 0.007, 0.004, 0.073]),
    [44, 55, 13, 44, 13, 42],
)
STUDIES = f"""let y = {EFFECTS.tolist()}; let v = {VARIANCES.tolist()}; let lat = {LATITUDES}"""


def regression_given_spreads(columns, prior_precisions):
    """On a grid of spreads: each one's weight, and the coefficients' mean and covariance."""
    spreads, steps = grid(np.linspace(0, 2, 41))
    logs, means, covariances = [], [], []
    for tau in spreads:
        weights = 1 / (VARIANCES + tau**2)
        covariance = np.linalg.inv(columns * weights @ columns.T + np.diag(prior_precisions))
        mean = covariance @ (pull := columns @ (weights * EFFECTS))
        fit = np.log(weights).sum() + np.linalg.slogdet(covariance)[1]
        logs.append((fit - weights @ EFFECTS**2 + mean @ pull) / 2)
        means.append(mean)
        covariances.append(covariance)
    return spreads, special.softmax(logs + np.log(steps)), np.array(means), np.array(covariances)


@pytest.mark.parametrize(
    ("priors", "precisions"),
    [
        ("a ~ Normal(0, sd = 10); b ~ Normal(0, sd = 1)", [0.01, 1]),
        ("a ~ Lebesgue(Real); b ~ Lebesgue(Real)", [0, 0]),
    ],
)
def test_a_meta_regression(priors, precisions):
    program = f"""{STUDIES}
    model m(theta in Real^6) {{ x ~ Normal(theta, var = v) }}
    prior g {{ {priors}; tau ~ Uniform(0, 2); theta ~ Normal(a + b * lat, sd = tau) }}"""
    _, weights, means, covariances = regression_given_spreads(
        np.array([np.ones(6), LATITUDES]), precisions
    )
    expected = weights @ special.ndtr(-means[:, 1] / covariances[:, 1, 1] ** 0.5)
    assert covers(estimate("posterior(g, x = y).P[b < 0]", program), expected)


def test_a_new_study_and_the_pooled_odds_ratio():
    program = f"""{STUDIES}
    model m(mu in Real, tau in (0, 2)) {{
      x ~ Normal(mu, var = v + tau^2); future z ~ Normal(mu, sd = tau)
    }}
    prior g {{ mu ~ Normal(0, sd = 4); tau ~ Uniform(0, 2) }}"""
    spreads, weights, means, covariances = regression_given_spreads(np.ones((1, 6)), [1 / 16])
    mean, variance = means[:, 0], covariances[:, 0, 0]
    expected = weights @ special.ndtr(mean / (variance + spreads**2) ** 0.5)
    assert covers(estimate("predictive(g, x = y).P[z > 0]", program), expected)
    limit = optimize.brentq(
        lambda c: weights @ special.ndtr((c - mean) / variance**0.5) - 0.975, -3, 3, xtol=1e-14
    )
    assert covers(estimate("posterior(g, x = y).quantile[exp(mu), 0.975]", program), np.exp(limit))


def test_groups_with_one_shape_fixed():
    y, n = np.array([3, 0, 11]), np.array([2000, 1500, 5000])
    prior = "prior g { b ~ Exponential(scale = 1000); t ~ iid(Beta(1, b), 3) }"
    u, du = grid(np.r_[-20:2:2, 2:12:0.5])
    b = np.exp(u)
    falls = (np.log(b + n[i] - j) for i in range(3) for j in range(y[i] + 1))
    weights = special.softmax(np.log(du) + 4 * u - b / 1000 - sum(falls))
    found = estimate("post.E[t[2]]", binomials(prior, y.tolist(), n.tolist()))
    assert covers(found, weights @ (1 / (b + 1501)))
