"""Integrands whose mass lies where round sampling points, or all floats, would miss it."""

from math import asin, e, exp, inf, isnan, pi

import mpmath as mp
import numpy as np
import pytest
from programs import estimate, failure, value
from scipy.special import voigt_profile

from blythdsl.analysis.steepness import has_one_mode
from blythdsl.formula import apply, evaluate_formula, opaque, var
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.integration.integral import Integral
from blythdsl.measures.quantiles import _steered
from blythdsl.objects.domains import interval
from blythdsl.objects.integrals import Status


def assert_covers(found, exact, digits=9):
    assert abs(found.value - float(exact)) <= found.error + 1e-15 * abs(exact)
    assert found.error <= 10**-digits * abs(exact)


@pytest.mark.parametrize(
    ("domain", "density", "exact"),
    [
        ("1..inf", "(2 + (-1)^t) / t^2", pi**2 / 4),
        ("1..inf", "(1 + (-1)^t) / 2^t", 2 / 3),
        ("1..inf", "(floor(t / 2) == t / 2) / t^2", pi**2 / 24),
        ("1..inf", "sin(pi * t / 2)^2 / t^2", pi**2 / 8),
        ("1..inf", "1 / ceil(t / 3)^2", pi**2 / 2),
        ("-7..10", "2 + (-1)^t + floor(t / 3)^2", 36 + sum((t // 3) ** 2 for t in range(-7, 11))),
        ("1..inf", "(floor(t / 100) == t / 100) / 1.01^t", 1 / (mp.mpf("1.01") ** 100 - 1)),
        ("(0, inf)", "sin(pi * t)^2 * exp(-t)", 2 * pi**2 / (1 + 4 * pi**2)),
        ("(0, inf)", "(t - floor(t)) * exp(-t)", 1 - 1 / (e - 1)),
        (
            "(0, inf)",
            "(sin(t) > 0.999) * exp(-t / 10)",
            10 * (exp(-asin(0.999) / 10) - exp((asin(0.999) - pi) / 10)) / (1 - exp(-pi / 5)),
        ),
        ("Real", "exp(-abs(t - 1e18) / 1e17)", 2e17),
    ],
)
def test_mass_between_round_points(domain, density, exact):
    assert_covers(estimate("mass(p)", f"prior p(t in {domain}) = {density}"), exact)


@pytest.mark.parametrize(
    ("domain", "density", "exact"),
    [
        ("(0, inf)", "exp(-t) + exp(1e4 * log(t) - t - lgamma(10001))", 2),
        ("(0, inf)", "exp(-t) + (if t > 1 then exp(1e4 * log(t) - t - lgamma(10001)) else 0)", 2),
        (
            "Real",
            "exp(-t^2) + (1 + exp(t)) / (1 + (t + exp(t) - 1e4)^2)^6",
            pi**0.5 + 63 * pi / 256,
        ),
        ("0..inf", "2^-t + exp(t * log(1e4) - 1e4 - lgamma(t + 1))", 3),
        ("(0, 1)", "1 + 1e3 * (4 * t * (1 - t))^1e6", 1 + 500 * mp.beta(0.5, 10**6 + 1)),
        ("Real", "exp(-t^2) + exp(t - 1e4) / (1 + exp(t - 1e4))^2", pi**0.5 + 1),
        (
            "(1, 100)",
            "1 + 1e3 * exp(-1e6 * sin(t)^2)",
            99 + 31e3 * pi * mp.besseli(0, 5e5) * mp.exp(-5e5),
        ),
    ],
)
def test_one_term_does_not_hide_the_peak_of_another(domain, density, exact):
    assert_covers(estimate("mass(p)", f"prior p(t in {domain}) = {density}"), exact, digits=8)


def test_a_mixed_likelihood_has_a_peak_for_each_part():
    program = """
        model counts(theta in (0, inf)) { x ~ 0.5 * Poisson(theta) + 0.5 * Poisson(100 * theta) }
        prior scale(theta in (0, inf)) = 1 / theta
    """
    assert_covers(estimate("posterior(scale, x = 1e5).E[theta]", program), 50500, digits=8)


@pytest.mark.parametrize(
    ("outer", "density", "exact"),
    [
        ("1..inf", "(1 + (-1)^a) * 2^-a", 2 / 3),
        ("(0, inf)", "sin(pi * a)^2 * exp(-a)", 2 * pi**2 / (1 + 4 * pi**2)),
        ("(0, inf)", "(a - floor(a)) * exp(-a)", 1 - 1 / (e - 1)),
    ],
)
def test_an_outer_coordinate_may_oscillate(outer, density, exact):
    prior = f"prior p(a in {outer}, b in (0, inf)) = {density} * a * exp(-a * b)"
    assert_covers(estimate("mass(p)", prior), exact)


@pytest.mark.parametrize(
    "bump",
    [
        "exp(1e4 * log(a) - a - lgamma(10001)) * 2 * exp(-2 * b)",
        "2 * exp(1e4 * log(a) - a - lgamma(10001) - 2 * b)",
        "exp(-(a + log(a) - 1e4)^2 - b) * (1 + 1 / a) / sqrt(pi)",
        "exp(2e3 * a - a * a - 1e6 - b) / sqrt(pi)",
    ],
)
def test_a_term_of_a_mixture_in_two_coordinates_may_peak_far_out(bump):
    prior = f"prior p(a in (0, inf), b in (0, inf)) = (1 + a * b) * exp(-a - b) + {bump}"
    assert_covers(estimate("mass(p)", prior), 3, digits=7)


def test_each_remainder_has_its_own_verdict():
    for density in ("(1 + (-1)^j) / j", "(1 - (-1)^j) / j"):
        assert value("mass(p)", f"prior p(j in 1..inf) = {density}") == inf
    assert isnan(value("Geometric(0.5).E[(-2)^x]"))


def test_a_staircase_is_not_taken_for_the_curve_through_its_corners():
    assert_covers(estimate("mass(p)", "prior p(t in (1, inf)) = 1 / floor(t)^5"), mp.zeta(5))
    assert_covers(estimate("Pareto(3, scale = 1).E[floor(x)]"), mp.zeta(3))


@pytest.mark.parametrize(
    ("domain", "density"),
    [
        ("Real", "abs(t - 1e18) <= 1"),
        ("Real", "1e18 < t < 1e18 + 1"),
        ("(1e18, 1e18 + 1)", "1"),
        ("Real", "exp(-t^2) + exp(-(t - 1e18)^2)"),
        ("Real", "exp(-t^2) + exp(-abs(t - 1e18))"),
        ("Real", "exp(-t^2) + 1e20 * exp(-1e40 * (t - 1)^2)"),
        ("1..inf", "t == 1e18"),
    ],
)
def test_mass_between_two_floats_is_refused(domain, density):
    assert "narrower than" in failure(f"prior p(t in {domain}) = {density}\nshow mass(p)", 3)


class NoisyConstant(Opaque):
    """Flat, so its integral diverges; far out its values are lost in their errors."""

    def __call__(self, x):
        return np.where(x < 1e6, 1.0, 0.0)

    def with_error(self, x):
        return self(x), np.where(x < 1e12, 20.0, 0.0)


def test_a_weight_that_is_all_noise_gives_no_number():
    x = var("x")
    found = Integral.over(x, interval(1, inf), opaque(NoisyConstant(), x)).run()
    assert found.status[0, 0] == Status.UNKNOWN


def test_atoms_use_the_stable_form_of_a_likelihood():
    program = """
        model counts(theta in (0, inf)) { x ~ Poisson(theta) }
        loss wrong(theta, a in {0, 1}) = a != (theta > 1e12)
        let two = table(theta = [1e12, 1e12 + 1e6])
    """
    with mp.workdps(40):
        odds = mp.exp(10**12 * mp.log1p(mp.mpf(10) ** -6) - 10**6)
    found = estimate("bayes(two).expected_loss(1e12)", program)
    assert_covers(found, odds / (1 + odds), digits=7)


def by_fine_grid(log_density, low, high, points=400_001):
    """The mean, by the trapezoid rule on a grid that resolves every mode."""
    grid = np.linspace(low, high, points)
    logs = log_density(grid)
    weights = np.exp(logs - logs.max())
    return np.trapezoid(weights * grid) / np.trapezoid(weights)


@pytest.mark.parametrize("seed", range(3))
def test_the_main_mode_of_a_frequency_is_found_among_its_side_modes(seed):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 40, 12).round(1)
    seen = (np.sin(rng.uniform(0.5, 5.5) * times) + rng.normal(0, 0.04, 12)).round(2)
    program = """
        model m(w in (0, 6)) { y ~ Normal(sin(w * times), sd = 0.04) }
        prior flat(w in (0, 6)) = 1
    """
    found = estimate("posterior(flat, y = seen).E[w]", program, times=times, seen=seen)
    exact = by_fine_grid(
        lambda w: -((np.sin(np.outer(w, times)) - seen) ** 2).sum(axis=1) / (2 * 0.04**2), 0, 6
    )
    assert found.value == pytest.approx(exact, abs=1e-9)


def test_a_low_bump_with_no_closed_form_is_not_lost_in_its_sum():
    density = "1 + exp(-1e10 * (t + exp(t) - 7)^2) * (1 + exp(t))"
    assert_covers(estimate("mass(p)", f"prior p(t in (0, 5)) = {density}"), 5 + pi**0.5 / 1e5)


@pytest.mark.parametrize(("hidden", "ends"), [(0, pytest.approx((0.25, 0.25))), (1e-9, None)])
def test_a_quantile_from_trials_stands_only_if_the_full_integrals_agree(hidden, ends):
    def excess(thresholds, _=None, is_trial=False):
        return thresholds - 0.25 + hidden * (not is_trial), np.full(len(thresholds), 1e-14)

    assert _steered(excess, 0.0, 1.0, 0.25) == ends


@pytest.mark.parametrize(
    ("event", "chance"),
    [
        ("2 * x - 2 * x^2 - 0.5 >= 0", 0),
        ("x * (1 - x) >= 0.25", 0),
        ("x * (1 - x) < 0.25", 1),
        ("x * (1 - x) >= 0.2499999999", 3e-5 - 4e-15),
    ],
)
def test_a_quadratic_that_touches_its_threshold(event, chance):
    assert value(f"Beta(2, 2).P[{event}]") == pytest.approx(chance, rel=1e-10, abs=0)


def test_a_curve_that_touches_its_threshold_gives_no_chance_made_of_rounding():
    assert "rounding" in failure("show LogNormal(0, sdlog = 0.2).P[log(x) - x + 1 >= 0]", 3)


def test_a_quantile_counts_a_low_bump():
    density = "1 + exp(-1e10 * (t + exp(t) - 7)^2) * (1 + exp(t))"
    found = estimate("p.quantile[t, 0.4]", f"prior p(t in (0, 5)) = {density}")
    assert_covers(found, 2 - 0.6 * pi**0.5 / 1e5)


def test_a_narrow_line_is_found_in_the_outer_coordinate():
    program = """
        model m(c in (0, 9), a in Real) {
            y ~ Normal(a * exp(-(c + log(c) - [5, 5.001, 4.999])^2 / 2e-6), sd = 0.1)
        }
        prior p(c in (0, 9), a in Real) = exp(-a^2 / 8)
    """

    def log_marginal(c):
        shapes = np.exp(-(np.subtract.outer(c + np.log(c), [5, 5.001, 4.999]) ** 2) / 2e-6)
        precision = 100 * (shapes**2).sum(axis=1) + 1 / 4
        return (100 * shapes @ [3, 1.8, 1.8]) ** 2 / (2 * precision) - np.log(precision) / 2

    found = value("posterior(p, y = [3, 1.8, 1.8]).E[c]", program)
    assert found == pytest.approx(by_fine_grid(log_marginal, 3.68, 3.71), abs=1e-9)


def test_every_bump_of_a_long_sum_is_cut():
    density = "1 + sum([1 / (1 + (1e9 * (t - k / 7))^2)^2 for k in 1..69])"
    assert_covers(estimate("mass(p)", f"prior p(t in (0, 10)) = {density}"), 10 + 69 * pi / 2e9)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("prior p(t in (0, 10)) = 1 - 1.5 * exp(-1e6 * (t^3 + t - 7)^2)", "is negative at t = 1.7"),
        ("model m(t in Real) { y ~ Bernoulli(exp(t) / 1e6) }", "outside its domain"),
        (
            "let d = [if k == 25 then 1.5 else k / 100 for k in 1..30]\n"
            "model m(t in (0, 1)) { y ~ Normal(0, sd = 1 - t * d) }",
            "outside its domain",
        ),
    ],
)
def test_a_declaration_that_fails_between_round_points_is_refused(program, words):
    assert words in failure(program)


@pytest.mark.parametrize(
    ("expression", "integrand", "cuts"),
    [
        (
            "Cauchy(1, scale = 1).E[exp(x) / (1 + exp(x))]",
            lambda x: 1 / (1 + mp.exp(-x)) / (pi * (1 + (x - 1) ** 2)),
            [-inf, -30, 0, 30, inf],
        ),
        (
            "Normal(0, sd = 1e4).E[Normal(0, sd = 1).density(x) / Normal(0, sd = 1).cdf(x)]",
            lambda x: mp.npdf(x) / mp.ncdf(x) * mp.npdf(x, 0, 1e4),
            [-1e5, -3e4, -1e4, -1e3, -100, -10, 0, 10],
        ),
    ],
)
def test_terms_that_cancel_do_not_defeat_the_bounds(expression, integrand, cuts):
    with mp.workdps(25):
        assert_covers(estimate(expression), mp.quad(integrand, cuts), digits=5)


@pytest.mark.parametrize("far", ["1e6", "1e8"])
def test_a_vanishing_expectation_is_zero_within_a_bound(far):
    found = estimate(f"Normal(0, sd = 1).E[max(x - {far}, 0)]")
    assert found.value == 0
    assert 0 < found.error < 1e-300


@pytest.mark.parametrize("far", ["1e18", "1e30", "1e90"])
def test_a_remote_limit_does_not_hide_the_mass_at_the_other_edge(far):
    assert_covers(estimate(f"Normal(0, sd = 1).P[max(x, -{far}) <= -10]"), mp.ncdf(-10))
    assert_covers(estimate(f"Normal(0, sd = 1).E[min(x^2, {far})]"), 1)
    assert_covers(estimate("mass(p)", f"prior p(t in (-{far}, {far})) = exp(-abs(t))"), 2)


def test_the_rounding_of_a_constant_factor_counts_in_full():
    x, b = var("x"), var("b")
    logs = apply("lgamma", b + 2) - apply("lgamma", b) + (b - 1) * apply("log1p", -x)
    found = Integral.over(x, interval(0, 1), x * apply("exp", logs)).run({"b": [1e11, 1e12]})
    assert (abs(found.estimate().value - 1) <= found.estimate().error).all()


def test_an_inner_chance_that_underflows_does_not_stop_the_outer_integral():
    program = """
        model m(mu in Real, s in (0, inf)) { x ~ iid(Normal(mu, sd = s), 5) }
        loss l(mu, s, a in {0, 1}) = a
        rule z(x) = (mean(x) - 3) / sqrt(sum((x - mean(x))^2) / 20) > 2.131846786326649
    """
    found = estimate("risk(z, mu = -13.938867325716075, s = 1)", program)
    assert found.value + found.error < 1e-300


def test_the_rounding_of_a_large_offset_counts():
    with mp.workdps(30):
        spread, width = mp.mpf("4.2e-4"), mp.mpf("4.6e-5")
        overlap = width * mp.sqrt(2 * mp.pi) * mp.npdf(mp.mpf("0.0059"), 0, mp.hypot(spread, width))
    shaft = "Normal(25.3941, sd = 4.2e-4)"
    assert_covers(estimate(f"{shaft}.E[exp(-((x - 25.4) / 4.6e-5)^2 / 2)]"), overlap, digits=8)
    assert_covers(estimate(f"{shaft}.E[exp((x - 25.394) / 1e-4)]"), exp(1 + 4.2**2 / 2))
    sharp = "Laplace(25.3941, scale = 1e-4).E[exp((x - 25.394) / 2e-4)]"
    assert_covers(estimate(sharp), exp(0.5) / 0.75)


def test_a_costly_factor_is_followed_where_the_weight_underflows():
    found = estimate("log(Gamma(4, rate = 2).E[Poisson(x).density(3000)])")
    assert_covers(found, mp.log(mp.binomial(3003, 3) * 16) - 3004 * mp.log(3))
    program = """
        model m(t in Real) { x ~ Normal(t, sd = 1) }
        loss l(t, a) = abs(a - t)
        prior flat(t in Real) = 1
        let centre = bayes(flat)
    """
    assert_covers(estimate("log(Normal(0, sd = 1).E[exp(45 * centre(x))])", program), 45**2 / 2)


def test_the_rounding_of_a_parameter_value_counts():
    program = """
        model m(t in Real) { x ~ Normal(t, sd = 4.2e-4) }
        loss l(t, a) = a
        rule wear(x) = exp((x - 25.394) / 1e-4)
    """
    assert_covers(estimate("risk(wear, t = 25.3941)", program), exp(1 + 4.2**2 / 2))


def test_the_zeros_of_a_likelihood_are_no_poles():
    program = """
        model m(h in (0, 1.5)) { x ~ Binomial(40, sin(h)^2); y ~ Binomial(40, sin(81 * h)^2) }
        prior flat(h in (0, 1.5)) = 1
    """
    exact = by_fine_grid(
        lambda h: (
            np.log(np.sin(h) ** 38 * np.cos(h) ** 42 * np.sin(81 * h) ** 14 + 1e-300)
            + 66 * np.log(abs(np.cos(81 * h)))
        ),
        0,
        1.5,
    )
    assert value("posterior(flat, x = 19, y = 7).E[h]", program) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(
    ("log_factor", "concave"),
    [
        (lambda t: -apply("log1p", t**2), True),
        (lambda t: -2.9 * apply("log", 3 + (2 * t - 7) ** 2), True),
        (lambda t: -3.1 * apply("log", 3 + (2 * t - 7) ** 2), False),
        (lambda t: -apply("log", 3 - (2 * t - 7) ** 2), False),
        (lambda t: -apply("log1p", (t / var("s")) ** 2), False),
        (lambda t: 3 * apply("log1p", t**2), False),
        (lambda t: -30 * abs(t - 40), True),
        (lambda t: 3 * abs(t), False),
        (lambda t: 5 * apply("log_expit", 9 * t), True),
        (lambda t: -5 * apply("log_expit", 9 * t), False),
    ],
)
def test_only_a_concave_logarithm_is_spared_the_bounds(log_factor, concave):
    t = var("t")
    terms = (-((t - 1) ** 2) / 2, log_factor(t))
    assert has_one_mode(terms, t) == concave
    logs = evaluate_formula(terms[0] + terms[1], {"t": np.linspace(-50, 50, 10_001), "s": 0.1})
    assert (np.diff(logs, 2) < 0).all() == concave


def test_a_narrow_prior_far_out_in_a_normal_likelihood_is_found():
    # Too narrow for the product to be log-concave. Its mass is a Voigt profile.
    found = estimate("mass(p)", "prior p(t in Real) = exp(-t^2 / 2) / (1e-12 + (t - 5)^2)")
    assert_covers(found, pi * 1e6 * (2 * pi) ** 0.5 * voigt_profile(5, 1, 1e-6), digits=8)


@pytest.mark.parametrize("level", [-1000, 0, 1000])
def test_rounding_at_an_edge_does_not_set_the_scale_of_its_panel(level):
    x = var("x")
    shape = 1 / x**2
    # The logarithm of Gamma(s + 2) / (s^2 Gamma(s)), which is 1 + x^2.
    logs = apply("lgamma", shape + 2) - apply("lgamma", shape) - 2 * apply("log", shape)
    found = Integral.over(x, interval(0, 2), apply("exp", logs + level)).run()
    assert found.values[0, 0] * exp(found.log_scale[0] - level) == pytest.approx(14 / 3, rel=1e-9)
