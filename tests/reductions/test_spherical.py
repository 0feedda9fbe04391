"""Risks under spherical symmetry, against Poisson mixtures of chi-squared laws."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest
from blythdsl_risks.analysis.bessel import MeanVersine, SphereAverage
from programs import estimate, failure, value
from scipy import integrate, optimize, stats


def means(p, spread="sd = 1", loss="norm(a - t)^2"):
    return f"model m(t in Real^{p}) {{ x ~ Normal(t, {spread}) }}\nloss l(t, a) = {loss}\n"


def along(p, length):
    return f"[{length} * (j == 2) for j in 1..{p}]"


def inverse_moment(p, length):
    """E[1 / |x|^2]."""
    return float(mpmath.hyp1f1(1, mpmath.mpf(p) / 2, -(mpmath.mpf(length) ** 2) / 2) / (p - 2))


def radial_risk(gain, p, length, breaks=()):
    def part(function, df):
        law = stats.ncx2(df, length**2) if length else stats.chi2(df)
        edges = sorted([0, *breaks, law.mean(), law.mean() + 40 * law.std()])
        return sum(
            integrate.quad(lambda s: function(s) * law.pdf(s), a, b, epsabs=1e-12, epsrel=1e-12)[0]
            for a, b in pairwise(edges)
        )

    return part(lambda s: gain(s) ** 2 * s, p) + length**2 * (1 - 2 * part(gain, p + 2))


@pytest.mark.parametrize("p", [3, 4, 10, 100])
@pytest.mark.parametrize("length", [0, 1e-3, 2, 30, 1e5])
def test_james_stein(p, length):
    rule = f"rule d(x) = (1 - {p - 2} / norm(x)^2) * x"
    found = estimate(f"risk(d, t = {along(p, length)})", means(p) + rule)
    exact = p - (p - 2) ** 2 * inverse_moment(p, length)
    assert abs(found.value - exact) <= found.error + 1e-15 * p <= 1e-8
    assert "spherical symmetry" in found.method


@pytest.mark.parametrize(
    "rule",
    [
        "x - x / sum(x^2)",
        "x * (sum(x * x) - 1) / sum(x * x)",
        "(1 - 1 / (x[3]^2 + x[1] * x[1] + abs(x[2])^2)) * x",
        "[x[j] * (1 - 1 / (3 * mean(x^2))) for j in 1..3]",
        "(1 - 4 / norm(2 * x)^2) * x",
    ],
)
@pytest.mark.parametrize("loss", ["sum((t - a)^2)", "sum(a^2) - 2 * sum(a * t) + norm(t)^2"])
def test_however_it_is_written(rule, loss):
    found = estimate("risk(d, t = [1, 2, 2])", f"{means(3, loss=loss)}rule d(x) = {rule}")
    assert found.value == pytest.approx(3 - inverse_moment(3, 3), abs=1e-10)
    assert "spherical symmetry" in found.method


def test_two_dimensions_have_infinite_risk():
    found = estimate("risk(d, t = [1, 2])", means(2) + "rule d(x) = (1 - 0.1 / sum(x^2)) * x")
    assert found.value == np.inf
    assert "-> 0" in found.reason


@pytest.mark.parametrize(("p", "length"), [(3, 1.5), (100, 0), (100, 6)])
def test_positive_part(p, length):
    rule = f"rule d(x) = max(0, 1 - {p - 2} / norm(x)^2) * x"
    exact = radial_risk(lambda s: max(0, 1 - (p - 2) / s), p, length, [p - 2])
    assert value(f"risk(d, t = {along(p, length)})", means(p) + rule) == pytest.approx(
        exact, abs=1e-8
    )


def test_another_variance_and_centre():
    rule = "let c = [1, -2, 3, 0.5]\nrule d(x) = c + (1 - 2 * 5 / sum((x - c)^2)) * (x - c)"
    found = value("risk(d, t = c + [3, 0, 4, 0])", means(4, "var = 5") + rule)
    assert found == pytest.approx(5 * (4 - 4 * inverse_moment(4, 5**0.5)), abs=1e-9)


@pytest.mark.parametrize("p", [5, 60])
def test_towards_the_grand_mean(p):
    rule = f"rule d(x) = mean(x) + (1 - {p - 3} / sum((x - mean(x))^2)) * (x - mean(x))"
    theta = np.arange(1, p + 1) / 4
    exact = p - (p - 3) ** 2 * inverse_moment(p - 1, np.linalg.norm(theta - theta.mean()))
    assert value("risk(d, t = at)", means(p) + rule, at=theta) == pytest.approx(exact, abs=1e-8)


def test_an_estimated_variance():
    program = """
    model m(t in Real^5, s in (0, inf)) { x ~ Normal(t, sd = s); v ~ Gamma(4, scale = 2 * s^2) }
    loss l(t, s, a in Real^5) = norm(a - t)^2 / s^2
    rule d(x, v) = (1 - 3 / 10 * v / norm(x)^2) * x
    """
    exact = 5 - 9 * 8 / 10 * inverse_moment(5, 1.5)
    assert value("risk(d, t = [0, 0, 3, 0, 0], s = 2)", program) == pytest.approx(exact, abs=1e-8)


def test_a_loss_that_needs_the_angle():
    found = value("risk(d, t = [0, 2, 0, 0])", means(4, loss="norm(a - t)") + "rule d(x) = 0.8 * x")
    exact = 0.8 * stats.ncx2(4, 0.25).expect(np.sqrt, epsabs=1e-12, epsrel=1e-12)
    assert found == pytest.approx(exact, abs=1e-8)


def test_coverage_of_a_ball():
    program = means(6, loss="norm(a - t)^2 > 12") + "rule d(x) = x"
    assert value(f"risk(d, t = {along(6, 3)})", program) == pytest.approx(
        stats.chi2.sf(12, 6), abs=1e-9
    )


def test_estimating_the_squared_length():
    program = means(7, loss="(a - sum(t^2))^2").replace("l(t, a)", "l(t, a in Real)")
    assert value(
        f"risk(d, t = {along(7, 3)})", program + "rule d(x) = sum(x^2) - 7"
    ) == pytest.approx(50, abs=1e-8)


def harmonic_gain(p):
    """The posterior mean's factor for the prior |t|^(2 - p)."""
    return lambda s: 1 - (p - 2) / s * stats.chi2.cdf(s, p) / stats.chi2.cdf(s, p - 2)


@pytest.mark.parametrize(("p", "length"), [(3, 0), (3, 2), (10, 4), (100, 9)])
def test_the_harmonic_prior(p, length):
    program = f"{means(p)}prior g(t in Real^{p}) = norm(t)^{2 - p}"
    found = estimate(f"risk(bayes(g), t = {along(p, length)})", program)
    assert found.value == pytest.approx(radial_risk(harmonic_gain(p), p, length), abs=1e-8)
    assert found.error <= 1e-8
    action = value(f"bayes(g)({along(p, 5)})", program)
    assert action[1] == pytest.approx(5 * harmonic_gain(p)(25), abs=1e-10)
    assert action[0] == 0


def test_a_normal_prior():
    program = means(4, "sd = 2") + "prior g(t) ~ Normal([1, 1, 1, 1], sd = 3)"
    assert value("bayes(g)([14, 1, 1, 1])", program) == pytest.approx([10, 1, 1, 1])
    assert value("bayes(g).expected_loss([14, 1, 1, 1])", program) == pytest.approx(4 * 36 / 13)
    assert value("integrated_risk(bayes(g), g)", program) == pytest.approx(4 * 36 / 13, abs=1e-8)


def test_a_spike_and_a_slab():
    prior = "prior g(t) ~ 0.7 * Point([0, 0, 0]) + 0.3 * Normal([0, 0, 0], sd = 2)"
    x = np.array([1.0, 2, 0.5])
    spike, slab = 0.7 * stats.norm.pdf(x).prod(), 0.3 * stats.norm.pdf(x, scale=5**0.5).prod()
    found = value("bayes(g)(at)", means(3) + prior, at=x)
    assert found == pytest.approx(0.8 * x * slab / (spike + slab), abs=1e-10)


def test_james_stein_against_a_normal_prior():
    program = (
        means(8)
        + "rule d(x) = (1 - 6 / sum(x^2)) * x\nprior g(t) ~ Normal([0 for j in 1..8], var = 3)"
    )
    assert value("integrated_risk(d, g)", program) == pytest.approx(8 - 6 / 4, abs=1e-8)


@pytest.mark.parametrize("p", [2, 7])
def test_the_gap_of_a_bell(p):
    program = f"""{means(p, "sd = 2")}prior flat(t in Real^{p}) = 1
    weights bell(t, k) = exp(-sum(t^2) / (2 * k^2))
    rule d(x) = x"""
    k = np.array([1, 10, 300])
    found = value("blyth(d, flat, bell, k = [1, 10, 300])", program)
    assert pytest.approx((2 * np.pi * k**2) ** (p / 2), rel=1e-9) == found.Z
    assert pytest.approx(p * 16 / (4 + k**2), rel=1e-8) == found.D


def test_unequal_variances():
    """Berger's rule is James-Stein's in x / variance, so Stein's identity gives its risk."""
    program = (
        means(4, "sd = [1, 1, 2, 2]")
        + """let v = [1, 1, 4, 4]
    rule d(x) = x - 2 * x / v / sum((x / v)^2)"""
    )
    # For U and V chi-squared with two degrees of freedom, E[1 / (U + V / 4)] = log(4) * 2 / 3.
    found = estimate("risk(d, t = [0, 0, 0, 0])", program)
    assert found.value == pytest.approx(10 - 4 * np.log(4) * 2 / 3, abs=1e-10)
    assert "Laplace transform" in found.method
    assert (
        value("risk(d, t = [1, 0])", means(2, "sd = [1, 2]") + "rule d(x) = x - x / sum(x^2)")
        == np.inf
    )


def test_the_risks_of_single_coordinates_add_up():
    program = means(6, loss="(a[1] - t[1])^2") + "rule d(x) = max(0, 1 - 4 / sum(x^2)) * x"
    first, other = value("risk(d, t = [[3, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 0]])", program)
    assert first + 5 * other == pytest.approx(radial_risk(lambda s: max(0, 1 - 4 / s), 6, 3, [4]))
    assert first > 1


def test_a_flat_prior_has_infinite_integrated_risk():
    program = means(3) + "prior flat(t in Real^3) = 1\nrule d(x) = (1 - 1 / sum(x^2)) * x"
    assert value("integrated_risk(d, flat)", program) == np.inf


@pytest.mark.parametrize("length", ["1e12", "1e18"])
def test_a_mean_too_far_out_is_refused(length):
    program = means(3) + f"rule d(x) = (1 - 1 / sum(x^2)) * x\nshow risk(d, t = [{length}, 0, 0])"
    assert "could not be verified" in failure(program, 3)


def test_radial_measures():
    program = (
        means(5) + "prior c(t in Real^5) = (1 + sum(t^2))^-3\nprior h(t in Real^5) = norm(t)^-3"
    )
    assert value("mass(c)", program) == pytest.approx(np.pi**3 / 2)
    assert value("posterior(h, x = [1, 2, 0, 0, 0]).E[t[2]]", program) == pytest.approx(
        2 * harmonic_gain(5)(5)
    )
    assert value("sampling(t = [3, 4, 0, 0, 0]).E[1 / sum(x^2)]", program) == pytest.approx(
        inverse_moment(5, 5)
    )


@pytest.mark.parametrize("p", [2, 3, 40, 83, 2000])
def test_bessel_functions(p):
    ks, order = [1e-6, 3, 39.9, 40.1, 1e3], mpmath.mpf(p) / 2 - 1
    with mpmath.workdps(30):
        logs = [float(mpmath.log(mpmath.hyp0f1(order + 1, k**2 / 4)) - k) for k in ks]
        drops = [float(1 - mpmath.besseli(order + 1, k) / mpmath.besseli(order, k)) for k in ks]
    assert SphereAverage(p).log(ks) == pytest.approx(logs, abs=1e-11)
    assert MeanVersine(p)(ks) == pytest.approx(drops, rel=1e-12)


def test_a_rule_written_with_if_is_spherical():
    program = """model m(t in Real^4) { x ~ Normal(t, sd = 1) }
    loss l(t, a) = norm(a - t)^2
    rule d(x) = if norm(x) > 2 then x else 0 * x"""
    # E[V; V > 4] for a chi-squared V with 4 degrees of freedom is 4 P(chi-squared(6) > 4).
    assert value("risk(d, t = [0, 0, 0, 0])", program) == pytest.approx(20 / np.e**2, abs=1e-9)


def test_the_best_constant_of_a_positive_part_rule():
    program = """model m(t in Real^40) { x ~ Normal(t, sd = 1) }
    loss l(t, a) = sum((a - t)^2)
    rule r(x, c) = max(0, 1 - c / sum(x^2)) * x
    let total(c) = risk(fix(r, c = c), t = [0.5 for j in 1..40])"""

    def by_stein(c):
        law = stats.ncx2(40, 10)
        kept = law.expect(lambda s: 40 + c * (c - 76) / s, lb=c)
        return kept + law.expect(lambda s: s - 40, ub=c)

    exact = optimize.minimize_scalar(by_stein, bounds=(30, 60)).fun
    assert value("minimize(total, 0, 120).value", program) == pytest.approx(exact, rel=1e-7)
