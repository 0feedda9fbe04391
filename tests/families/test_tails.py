import math

import mpmath as mp
import numpy as np
import pytest
from programs import estimate, failure
from scipy import stats

from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.intervals import enclose
from blythdsl.formula import apply, evaluate_formula, var
from blythdsl.numerics.log_tails import LOG_TAILS
from blythdsl.objects.evidence import Evidence

Z = "let z = Normal(0, sd = 1)\n"


def covers(found, expected, most=1e-9):
    assert abs(found.value - expected) <= found.error <= most * abs(expected)


def gamma_tail(x, a, upper):
    return mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True)


def beta_tail(x, a, b):
    """By the series of positive terms, DLMF 8.17.8."""
    x, a, b = map(mp.mpf, (x, a, b))
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x)


def student_tail(z, df):
    return beta_tail(df / (df + mp.mpf(z) ** 2), mp.mpf(df) / 2, 0.5) / 2


@mp.workdps(40)
def test_log_tails_are_within_their_errors():
    def check(op, args, tail):
        found = LOG_TAILS[op](*args)
        error = LOG_TAILS[op].error(found, list(args), [0.0] * len(args))
        assert abs(float(found) - mp.log(tail)) <= error <= 1e-11 * max(1, abs(found)), (op, args)

    random = np.random.default_rng(5)
    for a, b in 10 ** random.uniform(-2, 3.5, (25, 2)):
        z = -abs(random.normal()) * random.choice([1, 10, 60])
        check("log_ndtr", (z,), mp.ncdf(z))
        check("log_expit", (z,), 1 / (1 + mp.exp(-z)))
        check("log_stdtr", (z - 3, a), student_tail(z - 3, a))
        for op, side in (("log_gammainc", 1), ("log_gammaincc", -1)):
            x = a * math.exp(side * max(z / math.sqrt(a), -9))
            check(op, (x, a), gamma_tail(x, a, side < 0))
        x = 1 / (1 + b / a * math.exp(min(-z * math.sqrt(1 / a + 1 / b), 30)))
        check("log_betainc", (x, a, b), beta_tail(x, a, b))
        if (y := 1 - x) < 0.99:
            check("log_betaincc", (y, b, a), beta_tail(1 - y, a, b))


@mp.workdps(40)
def test_rare_events_in_very_many_trials():
    n, p = 700_000_000, mp.mpf(3) / 10**8
    exact = mp.fsum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(21))
    covers(estimate(f"Binomial({n}, 3e-8).cdf(20)"), exact, 1e-12)


@pytest.mark.parametrize(
    ("x", "a", "b"),
    [
        (1.661163123956427e-4, 11, 114553),
        (6.328396885667845e-05, 10, 301607.5),
        (0.0408, 3, 233),
        (3.3e-8, 2.5, 2e8),
        (0.14, 31.1, 4320.5),
    ],
)
@mp.workdps(400)
def test_upper_beta_tails_of_rare_events(x, a, b):
    tail, exact = LOG_TAILS["log_betaincc"], mp.log(1 - beta_tail(x, a, b))
    found = tail(x, a, b)
    assert abs(float(found) - exact) <= tail.error(found, [x, a, b], [0.0] * 3) <= 2e-12


@pytest.mark.parametrize("op", LOG_TAILS)
def test_bounds_and_slopes_of_log_tails(op):
    random = np.random.default_rng(6)
    names = ["x", "a", "b"][: {"ndtr": 1, "expit": 1, "betainc": 3, "betaincc": 3}.get(op[4:], 2)]
    ends = {name: np.sort(random.uniform(0.1, 30, (2, 200)), axis=0) for name in names}
    ends["x"] = np.sort(
        random.uniform(*np.clip([-40, 40], LOG_TAILS[op].low, LOG_TAILS[op].high), (2, 200)), axis=0
    )
    formula = apply(op, *map(var, names))
    bounds = enclose(formula, ends)
    inside = {name: random.uniform(*pair) for name, pair in ends.items()}
    values = evaluate_formula(formula, inside)
    assert ((bounds.low <= values) & (values <= bounds.high) & (bounds.low > -np.inf)).all()
    up, down = (evaluate_formula(formula, inside | {"x": inside["x"] + h}) for h in (1e-7, -1e-7))
    slope = evaluate_formula(derivative(formula, var("x")), inside)
    assert slope == pytest.approx((up - down) / 2e-7, rel=1e-4, abs=1e-6)


@mp.workdps(40)
def test_chances_and_densities_keep_their_range():
    for expression, exact in {
        "Poisson(1000).cdf(5)": gamma_tail(1000, 6, True),
        "Binomial(5000, 0.5).cdf(1)": 5001 / mp.mpf(2) ** 5000,
        "Binomial(5000, 0.5).density(3)": mp.binomial(5000, 3) / mp.mpf(2) ** 5000,
        "Binomial(3, 1 - 1e-20).P[x == 0]": mp.mpf(10) ** -60,
        "NegativeBinomial(2000, 0.5).cdf(0)": mp.mpf(2) ** -2000,
        "StudentT(30, 0, scale = 1).cdf(-1e20)": student_tail(1e20, 30),
        "InverseGamma(3, scale = 2).cdf(0.001)": gamma_tail(2000, 3, True),
        "Laplace(0, scale = 1).cdf(-900)": mp.exp(-900) / 2,
        "Pareto(100, scale = 1).P[x > 1e9]": mp.mpf(10) ** -900,
        "z.cdf(-40)": mp.ncdf(-40),
        "z.P[x > 40]": mp.ncdf(-40),
        "z.density(50)": mp.npdf(50),
        "z.E[exp(50 * x)]": mp.exp(1250),
        "z.E[1 - (z.cdf(x + 60) - z.cdf(x - 60))]": 2 * mp.ncdf(-60 / mp.sqrt(2)),
        "(0.5 * z + 0.5 * Normal(1, sd = 1)).cdf(-50)": (mp.ncdf(-50) + mp.ncdf(-51)) / 2,
    }.items():
        covers(estimate(f"log({expression})", Z), mp.log(exact))
    huge = "prior p(u in (0, inf)) = u^500 * exp(-u)"
    covers(estimate("p.density(500)", huge), mp.mpf(500) ** 500 / mp.exp(500) / mp.factorial(500))
    covers(estimate("StudentT(1, 0, scale = 1).cdf(1e-8)"), 0.5 + mp.atan(1e-8) / mp.pi, 1e-12)
    for law, chance in (("Binomial(3, 1 - 1e-20)", 1e-60), ("Bernoulli(1 - 1e-20)", 1e-20)):
        assert estimate(f"{law}.cdf([0, 1])[1]").error >= chance
        covers(estimate(f"{law}.cdf(0)"), chance)
    covers(estimate("log(Exponential(rate = 1e-200).cdf(1e-200))"), -400 * mp.log(10))
    assert "level" in failure(f"{Z}show z.inverse_cdf(1e-400)", 3)


@pytest.mark.parametrize(
    "law",
    [
        "Normal(1, sd = 2)",
        "Gamma(2.5, rate = 3)",
        "ChiSquared(500)",
        "InverseGamma(3, scale = 2)",
        "Beta(2, 0.7)",
        "StudentT(3, 1, scale = 2)",
        "Cauchy(1, scale = 2)",
        "Exponential(rate = 2)",
        "Laplace(1, scale = 2)",
        "Logistic(1, scale = 2)",
        "LogNormal(0, sdlog = 2)",
        "Pareto(2, scale = 3)",
        "Uniform(1, 3)",
    ],
)
def test_the_cdf_of_a_draw_is_uniform(law):
    for integrand, expected in {
        "log(d.cdf(x)) + log(1 - d.cdf(x))": -2,
        "d.cdf(x)^-0.5 + (1 - d.cdf(x))^-0.5": 4,
    }.items():
        found = estimate(f"d.E[{integrand}]", f"let d = {law}")
        covers(found, expected)
        assert found.evidence is Evidence.COMPUTED
    assert estimate("d.E[1 / (1 - d.cdf(x))]", f"let d = {law}").value == math.inf


@pytest.mark.parametrize(
    ("domain", "density", "mass"),
    [
        ("(0, inf)", "Poisson(t).cdf(1000)", 1001),
        ("(0, inf)", "Poisson(t).density(1000)", 1),
        ("[0, 1]", "Binomial(1e6, t).cdf(300000)", 300001 / 1000001),
        ("0..inf", "1 - Poisson(30).cdf(t)", 30),
        ("0..inf", "1 - NegativeBinomial(2, 0.4).cdf(t)", 3),
        ("Real", "z.cdf(t + 1) - z.cdf(t)", 1),
        ("Real", "z.density(t) * z.cdf(t - 30)", stats.norm.cdf(-30 / 2**0.5)),
        ("(0, inf)", "1 - Exponential(rate = 1).cdf(t)^3", 11 / 6),
        ("[0, 10]", "z.density(t) / (1 - z.cdf(t))", math.log(0.5) - stats.norm.logsf(10)),
        ("[0, 10]", "t * Logistic(7, scale = 1e-5).cdf(t)", 25.5 - math.pi**2 / 6e10),
    ],
)
def test_tails_as_weights(domain, density, mass):
    found = estimate("mass(p)", f"{Z}prior p(t in {domain}) = {density}")
    covers(found, mass)
    assert found.evidence is Evidence.COMPUTED


def test_a_probit_likelihood_far_in_its_tail():
    model = f"{Z}model m(b in Real) {{ y ~ Bernoulli(z.cdf(b)) }}"
    found = estimate("posterior(Normal(50, sd = 0.1), y = 0).log_normalizer", model)
    covers(found, stats.norm.logcdf(-50 / 1.01**0.5))


def test_roots_of_tails():
    found = estimate("root(f, 0, 100)", f"{Z}let f(c) = log(1 - z.cdf(c)) + 1000")
    assert stats.norm.logsf(found.value) == pytest.approx(-1000, rel=1e-12)


@mp.workdps(60)
@pytest.mark.parametrize("size", [450, 10**8, 10**12, 10**20])
def test_large_gamma_functions_cancel(size):
    n = mp.mpf(size)
    entropy = mp.log(mp.beta(2, n)) - mp.psi(0, 2) - (n - 1) * mp.psi(0, n) + n * mp.psi(0, n + 2)
    covers(estimate(f"entropy(Beta(2, {size}))"), entropy, 1e-8)
    covers(
        estimate(f"kl(Beta(2, {size}), Beta(3, {size}))"),
        mp.log(2 / (n + 2)) - mp.psi(0, 2) + mp.psi(0, n + 2),
        1e-7,
    )
    if size < 2**53:
        density = "exp(lgamma(b + 2) - lgamma(b)) * x * exp((b - 1) * log1p(-x))"
        declared = f"family B(b in (0, inf)) on x in (0, 1) = {density}"
        covers(estimate(f"entropy(B({size}))", declared), entropy, 1e-8)
        model = f"model m(p in [0, 1]) {{ x ~ iid(Binomial({size}, p), 4) }}"
        exact = mp.fprod(mp.binomial(n, k) for k in (3, 4, 5, 6)) * mp.beta(19, 4 * n - 17)
        found = estimate("posterior(Beta(1, 1), x = [3, 4, 5, 6]).log_normalizer", model)
        covers(found, mp.log(exact))
