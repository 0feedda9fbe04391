"""Expectations and masses against closed forms: right, accurate, and within the stated error."""

import math
from math import e, erf, erfc, exp, gamma, inf, log, pi, sqrt

import mpmath
import pytest
from programs import estimate, failure

Z = "Normal(0, sd = 1)"
EULER = 0.5772156649015329
with mpmath.workdps(30):
    WINDOW = float(1000 * (mpmath.lambertw("-0.367") - mpmath.lambertw("-0.367", -1)))


def phi(z):
    return erfc(-z / sqrt(2)) / 2


def covers(found, expected, accuracy=1e-9):
    if not math.isfinite(expected):
        return repr(found.value) == repr(expected) and bool(found.reason)
    slack = 4e-16 * abs(expected)
    return abs(found.value - expected) <= found.error + slack <= accuracy * (abs(expected) or 1)


EXPECTATIONS = [
    (f"{Z}.E[x^8]", 105),
    (f"{Z}.E[exp(50 * x - 1250)]", 1),
    (f"{Z}.E[1 + exp(100 * x - 5000)]", 2),
    (f"{Z}.E[exp(x^2 / 4)]", sqrt(2)),
    (f"{Z}.E[exp(0.4999 * x^2)]", 1 / sqrt(0.0002)),
    (f"{Z}.E[exp(x^2 / 2)]", inf),
    (f"{Z}.E[exp(x^2 / 2) / (1 + x^2)]", sqrt(pi / 2)),
    (f"{Z}.E[exp(1e-9 * x^3)]", inf),
    (f"{Z}.E[x * exp(x^2 / 2)]", math.nan),
    (f"{Z}.E[1 / x]", math.nan),
    (f"{Z}.E[log(abs(x))]", -(EULER + log(2)) / 2),
    (f"{Z}.E[abs(x)^-0.999]", 2**-0.4995 * gamma(0.0005) / sqrt(pi)),
    (f"{Z}.E[cos(20 * x) + 1]", 1),
    (f"{Z}.E[sin(x) / x]", sqrt(pi / 2) * erf(1 / sqrt(2))),
    (f"{Z}.E[floor(x)]", -0.5),
    (f"{Z}.E[exp(-1e12 * (x - 3)^2)]", exp(-9e12 / (1 + 2e12)) / sqrt(1 + 2e12)),
    (f"{Z}.E[(1 + erf(x / sqrt(2)))^2]", 4 / 3),
    (f"{Z}.E[1 / (1 + exp(-1e6 * x))]", 0.5),
    (f"{Z}.P[x > 30]", float(mpmath.ncdf(-30))),
    (f"{Z}.P[x^3 - x > 0]", 0.5),
    (f"{Z}.P[sin(50 * x) > 0]", 0.5),
    (f"{Z}.P[x == 0]", 0),
    (
        f"{Z}.P[2 < x + exp(x) - exp(x) / 2 - exp(x) / 2 < 3]",
        float(mpmath.ncdf(3) - mpmath.ncdf(2)),
    ),
    (f"{Z}.P[0 < x^3 + x < 1e-6]", erf((1e-6 - 1e-18) / sqrt(2)) / 2),
    (f"{Z}.E[x | x > 100]", float(mpmath.npdf(100) / mpmath.ncdf(-100))),
    (f"{Z}.E[max(x, 0, 2 * x - 1)]", (1 + exp(-0.5)) / sqrt(2 * pi) - phi(-1)),
    (f"{Z}.cvar[x, 0.975]", exp(-(1.959963984540054**2) / 2) / sqrt(2 * pi) / 0.025),
    ("Normal(50, sd = 1).E[1 / (exp(x) - 1 - x)]", inf),
    ("Normal(50, sd = 1).E[1 / (x^3 + x - 1)^2]", inf),
    ("Normal(1e9, sd = 1e-3).var[x]", 1e-6),
    ("Normal(0, sd = 1e-100).E[abs(x)]", 1e-100 * sqrt(2 / pi)),
    ("Normal(0, sd = 1e100).E[abs(x)]", 1e100 * sqrt(2 / pi)),
    ("Exponential(rate = 1e-30).E[x^2]", 2e60),
    ("Exponential(rate = 1).E[exp(0.999 * x)]", 1000),
    ("Exponential(rate = 1).E[exp(x)]", inf),
    ("Exponential(rate = 1).E[log(x)]", -EULER),
    ("Exponential(rate = 1).E[1 / (1 - exp(-x)) - 1 / x]", EULER),
    ("Exponential(rate = 1).E[floor(x)]", 1 / (e - 1)),
    ("Exponential(rate = 1).E[if x > 50 then inf else 0]", inf),
    ("Exponential(rate = 1).E[-log(max(x - 1, 0))]", inf),
    ("Gamma(0.001, rate = 1).E[log(x)]", float(mpmath.digamma("0.001"))),
    ("Gamma(1e8, rate = 1).var[x]", 1e8),
    ("Gamma(2, rate = 3).E[1 / x^2]", inf),
    ("InverseGamma(2.01, scale = 1e-12).E[x^2]", 1e-24 / (1.01 * 0.01)),
    ("Beta(0.001, 0.001).E[log(1 - x)]", float(mpmath.psi(0, "0.001") - mpmath.psi(0, "0.002"))),
    ("Beta(1e6, 2).E[1 - x]", 2 / (1e6 + 2)),
    ("Beta(2, 1).E[1 / (1 - x)]", inf),
    ("Uniform(0, 1).E[1 / sqrt(1 - x^2)]", pi / 2),
    ("Uniform(0, 1).E[log(x) / (1 - x)]", -(pi**2) / 6),
    ("Uniform(0, 1).E[1 / sqrt(-log(x))]", sqrt(pi)),
    ("Uniform(0, 1).E[x^-x]", 1.2912859970626636),
    ("Uniform(0, 1).E[lgamma(x)]", log(2 * pi) / 2),
    ("Uniform(0, 1).E[abs(x - 1 / 3)^-0.9]", 10 * ((1 / 3) ** 0.1 + (2 / 3) ** 0.1)),
    ("Uniform(0, 1).E[(3 * x^2 + 1) / sqrt(abs(x^3 + x - 1))]", 4),
    ("Uniform(0, 40 * pi).E[sqrt(abs(sin(x)))]", gamma(0.75) / gamma(1.25) / sqrt(pi)),
    ("Uniform(0, pi).E[log(sin(x))]", -log(2)),
    ("Uniform(0, pi).E[1 / sin(x)]", inf),
    ("Cauchy(0, scale = 1).E[abs(x)^0.99]", 1 / math.sin(0.005 * pi)),
    ("Cauchy(0, scale = 1).E[log(1 + x^2)]", log(4)),
    ("Cauchy(0, scale = 1).E[max(x, 0)]", inf),
    ("Cauchy(0, scale = 1).E[min(x, 0)]", -inf),
    ("Cauchy(1e8, scale = 1e-3).P[x < 0]", 1e-11 / pi),
    ("Cauchy(0, scale = 1).E[sqrt(x^2 + 1) - abs(x)]", 2 / pi * log(2)),
    ("StudentT(0.1, 0, scale = 1).P[x > 0]", 0.5),
    ("StudentT(4.5, 3, scale = 2).kurtosis[x]", 15),
    ("StudentT(1e6, 0, scale = 1).var[x]", 1e6 / (1e6 - 2)),
    ("LogNormal(0, sdlog = 3).E[x^4]", exp(72)),
    ("LogNormal(0, sdlog = 10).E[1 / x]", exp(50)),
    ("LogNormal(30, sdlog = 0.01).E[log(x)]", 30),
    ("LogNormal(0, sdlog = 1).E[exp(1e-6 * x)]", inf),
    ("Logistic(1000, scale = 0.01).var[x]", 1e-4 * pi**2 / 3),
    ("Logistic(0, scale = 1).E[exp(x / 2)]", pi / 2),
    ("Laplace(5, scale = 2).E[abs(x - 5)^3]", 48),
    ("Pareto(1.0001, scale = 1).E[x]", 10001),
    ("Pareto(1, scale = 1).E[x]", inf),
    ("Poisson(1e6).var[x]", 1e6),
    ("Poisson(1e10).E[x]", 1e10),
    ("Poisson(3).E[1 / x]", inf),
    ("Poisson(3).E[1 / x | x > 0]", float((mpmath.ei(3) - EULER - log(3)) / mpmath.expm1(3))),
    ("Poisson(3).E[exp(lgamma(x + 1))]", inf),
    ("Poisson(0.5).E[exp(lgamma(x + 1))]", 2 * exp(-0.5)),
    ("Poisson(2).E[(-1)^x]", exp(-4)),
    ("Poisson(5000).P[floor(x / 1000) == x / 1000]", 0.005641801804664023),
    ("Poisson(3).E[10^x]", exp(27)),
    (
        "Poisson(1e4).P[x == 10050]",
        float(mpmath.mpf(10) ** 40200 / mpmath.fac(10050) / mpmath.exp(10**4)),
    ),
    ("Binomial(1e6, 0.3).var[x]", 210000),
    ("Binomial(10, 0).E[x + 1]", 1),
    ("Binomial(10, 1).E[x]", 10),
    ("Geometric(1e-9).E[x]", 1e9 - 1),
    ("Geometric(0.5).E[2^x]", inf),
    ("Geometric(0.5).E[2^x / (x + 1)^2]", pi**2 / 12),
    ("NegativeBinomial(0.5, 0.001).var[x]", 0.5 * 0.999e6),
    ("(0.3 * Point(1) + 0.7 * Exponential(rate = 1)).P[x <= 1]", 1 - 0.7 / e),
    ("(2 * Point(1) + Point(4) / 2).E[x]", 1.6),
    ('(Point("a") + 3 * Point("b")).P[x == "b"]', 0.75),
    ("Uniform(0, 10).E[Normal(7, sd = 1e-6).cdf(x)]", 0.3),
    ("(2 * StudentT(1e9, 0, scale = 1) + 2 * Point(0)).P[x == 0]", 0.5),
    ("Lebesgue((0, 2)).E[x]", 1),
    (f"iid({Z}, 2).E[max(x[1], x[2])]", 1 / sqrt(pi)),
    (f"iid({Z}, 2).P[norm(x) < 1]", 1 - exp(-0.5)),
    (f"iid({Z}, 2).E[1 / norm(x)]", sqrt(pi / 2)),
    (f"iid({Z}, 2).E[1 / norm(x)^2]", inf),
    (f"iid({Z}, 30).E[sum(x^2) + x[1] * x[2]]", 30),
    ("iid(Exponential(rate = 1), 2).P[x[1] < 2 * x[2]]", 2 / 3),
    ("iid(Uniform(0, 1), 3).P[sum(x) < 1]", 1 / 6),
    ("iid(Poisson(2), 2).P[x[1] + x[2] == 3]", exp(-4) * 64 / 6),
    ("Dirichlet([2, 3, 5]).E[x[1] * x[3]]", 10 / 110),
    ("Dirichlet([0.5, 0.5, 0.5]).E[x[2]^2]", 0.2),
]


@pytest.mark.parametrize(("expression", "expected"), EXPECTATIONS)
def test_an_expectation(expression, expected):
    found = estimate(expression)
    assert covers(found, expected, 1e-8), found


def test_the_error_covers_the_rounding_of_a_narrow_window():
    found = estimate(f"{Z}.P[abs(x - 0.7) <= 1e-10]")
    assert covers(found, 2e-10 * exp(-0.245) / sqrt(2 * pi), 1e-5)


MASSES = [
    ("(0, inf)", "t^3 / expm1(t)", pi**4 / 15),
    ("(0, inf)", "exp(-t) + 1e-60 * exp(-t / 1e60)", 2),
    ("(0, inf)", "1 / (sqrt(t) * (1 + t))", pi),
    ("(0, inf)", "t^-0.999 / (1 + t)", pi / math.sin(0.001 * pi)),
    ("(0, inf)", "1 / (t * (1 + log(t)^2))", pi),
    ("(0, inf)", "exp(-log(t)^2 / 2e3) / t", sqrt(2e3 * pi)),
    ("(0, inf)", "2 + sin(t)", inf),
    ("(1, inf)", "t^-1.001 + t^-1.002", 1500),
    ("(1, inf)", "t^0.9 * (1 / t - 1 / (t + 1))", float(mpmath.lerchphi(-1, 1, "0.1").real)),
    ("(1, inf)", "1 / (t * (1 + log(t))^1.01)", 100),
    ("(1, inf)", "t^-2 + exp(-(t - 1e9)^2)", 1 + sqrt(pi)),
    ("(1, inf)", "t^-2 + 1e-50 / t", inf),
    ("(1, inf)", "t^-1.1 / (1 + t / 1e30)", 10 - 1e-3 * pi / math.sin(0.1 * pi)),
    ("(3, inf)", "1 / (t * log(t))", inf),
    ("(3, inf)", "1 / (t * log(t) * log(log(t))^2)", 1 / log(log(3))),
    ("(3, inf)", "1 / (t * log(t) * log(log(t)))", inf),
    ("(0, 0.5)", "1 / (t * log(t)^2)", 1 / log(2)),
    ("(0, 1)", "1e-40 / (t + 1e-40)^2 + 1", 2),
    ("(0, 1)", "exp(1 / t)", inf),
    ("Real", "exp(t - exp(t))", 1),
    ("Real", "exp(-t^2) + exp(-(t - 1e4)^2 * 100)", 1.1 * sqrt(pi)),
    ("Real", "exp(-t^2) + exp(-t^2 + 400 * t - 40000)", 2 * sqrt(pi)),
    ("Real", "exp(-1e4 * (t^4 - 4 * t^2 + 4)) * abs(t)", sqrt(pi) / 100),
    ("Real", "exp(t) / (1 + exp(t))^2", 1),
    ("Real", "1 - tanh(t)^2", 2),
    ("Real", "exp(-t^2 / 2) * (1 + erf(50 * t))", sqrt(2 * pi)),
    ("(0, inf)", "1 - erf(t)", 1 / sqrt(pi)),
    ("Real", "t * exp(-t / 1000) > 367", WINDOW),
    ("Real", "max(0, 1 - abs(t) / 1e9)^2", 2e9 / 3),
    ("1..inf", "t^-1.0001", 1e4 + EULER + 0.0728158454836767e-4 - 0.00969036319e-8 / 2),
    ("1..inf", "log(t) / t^2", -float(mpmath.zeta(2, derivative=1))),
    ("2..inf", "1 / (t * log(t)^2)", 2.109742801236892),
    ("1..inf", "1 / t - log(1 + 1 / t)", EULER),
    ("0..inf", "exp(lgamma(t + 0.5) - lgamma(t + 2))", 2 * sqrt(pi)),
    ("0..inf", "1 / t^2", inf),
    ("-inf..inf", "1 / (1 + t^2)", pi / math.tanh(pi)),
    ("1..1e12", "1 / t", log(1e12) + EULER + 5e-13),
    ("1..inf", "t <= 1e9", 1e9),
    ("1..inf", "1 / (t * (t + 1)) + (t == 123456789)", 2),
    ('{"a", "b", "c"}', 'if t == "a" then 2 else 1', 4),
    ("Real^2", "exp(-norm(t))", 2 * pi),
    ("Real^2", "1 / (1 + norm(t)^2)", inf),
    ("Real^2", "(1 + norm(t)^2)^-1.5", 2 * pi),
    ("Real^5", "exp(-norm(t)^2)", pi**2.5),
    ("Real^5", "1", inf),
]


@pytest.mark.parametrize(("domain", "density", "expected"), MASSES)
def test_a_mass(domain, density, expected):
    found = estimate("mass(p)", f"prior p(t in {domain}) = {density}")
    assert covers(found, expected, 1e-8), found


QUANTILES = [
    (f"{Z}.quantile[x^2, 0.95]", 1.959963984540054**2),
    (f"{Z}.quantile[x^3, 0.5]", 0),
    (f"{Z}.quantile[-x, 1e-20]", -9.262340089798408),
    (f"{Z}.quantile[x, 0.5 | x > 0]", 0.6744897501960817),
    (f"{Z}.quantile[max(x, 0), 0.3]", 0),
    (f"{Z}.quantile[-x, 1]", inf),
    ("Uniform(0, 1).quantile[2 * x + 1, 0]", 1),
    ("Uniform(0, 1).quantile[2 * x + 1, 1]", 3),
    ("Cauchy(0, scale = 1).quantile[2 * x, 0.999999]", 2 / math.tan(pi * 1e-6)),
    ("Binomial(1, 0.5).quantile[x + 1, 0.5]", 1),
    ("Poisson(4).quantile[x / 10, 0.5]", 0.4),
    ("(Uniform(0, 1) + Uniform(5, 6)).quantile[x, 0.5]", 1),
    ("Gamma(0.01, rate = 1).quantile[2 * x, 0.1]", 2 * (0.1 * gamma(1.01)) ** 100),
    ("(Normal(1e6, sd = 1e-3) * 2).quantile[x, 0.975]", 1e6 + 1.959963984540054e-3),
]


@pytest.mark.parametrize(("expression", "expected"), QUANTILES)
def test_a_quantile(expression, expected):
    found = estimate(expression)
    assert covers(found, expected, 1e-8), found


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("Normal(10, sd = 1).E[1 / x^2]", "like 1/x^2 as x -> 0"),
        ("Normal(0, sd = 1).E[1 / abs(x - 1.5)]", "like 1/(x - 1.5) as x -> 1.5"),
        ("Pareto(0.5, scale = 1).E[x]", "like 1/x^0.5 as x -> inf"),
        ("StudentT(30, 0, scale = 1).E[exp(x / 10)]", "faster than any power as x -> inf"),
        ("Poisson(1).E[1 / x]", "infinite at x = 0"),
    ],
)
def test_an_infinity_says_where_and_how(expression, reason):
    assert reason in estimate(expression).reason


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("show Cauchy(0, scale = 1).E[x * sin(x)]", "oscillates"),
        ("prior p(t in (1, inf)) = abs(sin(t)) / t\nshow mass(p)", "oscillates"),
        (f"show {Z}.E[log(x)]", "undefined"),
        ("show Normal(100, sd = 1).E[sqrt(x)]", "undefined"),
        (f"show {Z}.E[x | x == 1]", "probability 0"),
        ("show Lebesgue(Real).E[x]", "improper"),
        ("show Lebesgue(Real).E[x | abs(x) < 1]", "improper"),
        ("show Lebesgue(Real).quantile[x, 0.5]", "improper"),
    ],
)
def test_what_has_no_verified_answer_is_refused(program, reason):
    assert reason in failure(program, exit_code=3)


@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("Exponential(rate = 1).quantile[min(x, 50), 1]", 50),
        ("Normal(0, sd = 1).quantile[max(x, -1000), 0]", -1000),
        ("(0.99 * Normal(0, sd = 1) + 0.01 * Point(1e9)).quantile[x, 0.999]", 1e9),
    ],
)
def test_quantiles_beyond_a_thin_tail(expression, truth):
    assert estimate(expression).value == truth


@pytest.mark.parametrize("offset", [2020, 1_700_000_000])
@pytest.mark.parametrize(
    ("written", "of_z"),
    [
        ("exp(0.08 * (x - c) + log(2))", lambda z: 2 * mpmath.exp(z * 2 / 25)),
        ("(x - c + pi)^2", lambda z: (z + mpmath.pi) ** 2),
        ("((x - c) / sqrt(2) + 1)^2", lambda z: (z / mpmath.sqrt(2) + 1) ** 2),
        ("sin(pi * (x - c) / 7 + 1)", lambda z: mpmath.sin(mpmath.pi * z / 7 + 1)),
        ("abs(x - c - sqrt(2))", lambda z: abs(z - mpmath.sqrt(2))),
    ],
)
def test_an_irrational_constant_beside_a_large_offset_keeps_its_digits(offset, written, of_z):
    with mpmath.workdps(30):
        expected = mpmath.quad(lambda z: mpmath.npdf(z) * of_z(z), [-14, 0, mpmath.sqrt(2), 14])
    found = estimate(f"Normal(c, sd = 1).E[{written}]", f"let c = {offset}")
    assert abs(found.value - expected) <= found.error < 1e-11


@pytest.mark.parametrize("law", ["Normal(0, sd = 1)", "Beta(2, 2)"])
@pytest.mark.parametrize("bracket", ['E["a"]', 'var[if x > 0.5 then "a" else 1]'])
def test_text_has_no_mean(law, bracket):
    assert 'the text "a" is not a number' in failure(f"show {law}.{bracket}", 2)


@pytest.mark.parametrize(
    ("count", "bracket", "exact"),
    [
        (3, "P[max(x) > 500]", 3 * math.exp(-500)),
        (3, "E[sum(x) | min(x) < 0.1]", (3 - 3.3 * math.exp(-0.3)) / -math.expm1(-0.3)),
        (3, "quantile[max(x), 0.99]", -math.log(-math.expm1(math.log(0.99) / 3))),
        (20, "quantile[max(x), 0.3]", -math.log(-math.expm1(math.log(0.3) / 20))),
        (20, "quantile[min(x), 0.1]", -math.log(0.9) / 20),
    ],
)
def test_the_extremes_of_independent_draws(count, bracket, exact):
    found = estimate(f"iid(Exponential(rate = 1), {count}).{bracket}")
    assert abs(found.value - exact) <= found.error <= 1e-9 * exact
