import math
import operator
import pickle
import subprocess
import sys

import blythdsl_families as bundled
import mpmath as mp
import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import stats

LAWS = {
    "Normal(1, sd = 2)": stats.norm(1, 2),
    "Normal(1, var = 4)": stats.norm(1, 2),
    "Exponential(rate = 2)": stats.expon(scale=0.5),
    "Exponential(scale = 2)": stats.expon(scale=2),
    "Gamma(2.5, rate = 2)": stats.gamma(2.5, scale=0.5),
    "Gamma(1, scale = 2)": stats.gamma(1, scale=2),
    "InverseGamma(3, scale = 2)": stats.invgamma(3, scale=2),
    "Beta(2, 0.5)": stats.beta(2, 0.5),
    "Beta(1, 3)": stats.beta(1, 3),
    "Uniform(-1, 3)": stats.uniform(-1, 4),
    "Cauchy(1, scale = 2)": stats.cauchy(1, 2),
    "Laplace(1, scale = 2)": stats.laplace(1, 2),
    "Logistic(1, scale = 2)": stats.logistic(1, 2),
    "StudentT(3, 1, scale = 2)": stats.t(3, 1, 2),
    "LogNormal(1, sdlog = 0.5)": stats.lognorm(0.5, scale=math.e),
    "ChiSquared(3)": stats.chi2(3),
    "Pareto(3, scale = 2)": stats.pareto(3, scale=2),
    "Bernoulli(0.25)": stats.bernoulli(0.25),
    "Binomial(7, 0.3)": stats.binom(7, 0.3),
    "Poisson(2.5)": stats.poisson(2.5),
    "Geometric(0.25)": stats.nbinom(1, 0.25),
    "NegativeBinomial(2.5, 0.4)": stats.nbinom(2.5, 0.4),
}
POINTS = [-3, 0, 0.25, 1, 2, 2.5, 3, 7, 40]
LEVELS = [1e-6, 0.1, 0.5, 0.8, 0.999]


def covers(found, expected, most=1e-9):
    assert abs(found.value - expected) <= found.error <= most * abs(expected)


@pytest.mark.parametrize("law", LAWS)
def test_methods_agree_with_scipy_stats(law):
    peer = LAWS[law]
    density = peer.pmf if hasattr(peer, "pmf") else peer.pdf
    assert value(f"{law}.density({POINTS})") == pytest.approx(density(POINTS), rel=1e-12, abs=0)
    assert value(f"{law}.cdf({POINTS})") == pytest.approx(peer.cdf(POINTS), rel=1e-12, abs=0)
    assert value(f"{law}.inverse_cdf({LEVELS})") == pytest.approx(peer.ppf(LEVELS), rel=1e-9)
    assert list(value(f"[{law}.cdf(-inf), {law}.cdf(inf), {law}.density(inf)]")) == [0, 1, 0]


@pytest.mark.parametrize("law", LAWS)
def test_methods_on_columns_equal_methods_on_numbers(law):
    for method, points in (("density", POINTS), ("cdf", POINTS), ("inverse_cdf", LEVELS)):
        in_brackets = value(f"table(t = {points}).column[{law}.{method}(t)]")
        assert in_brackets == pytest.approx(value(f"{law}.{method}({points})"), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Binomial(3, 0).density(0..3)", [1, 0, 0, 0]),
        ("Binomial(3, 1).density(0..3)", [0, 0, 0, 1]),
        ("Binomial(3, 1).cdf(0..3)", [0, 0, 0, 1]),
        ("Binomial(0, 0.5).density(0..1)", [1, 0]),
        ("Binomial(1000, 1).density([0, 999, 1000])", [0, 0, 1]),
        ("Poisson(0).density([0, 1, 100])", [1, 0, 0]),
        ("Poisson(0).inverse_cdf([0, 0.5, 1])", [0, 0, 0]),
        ("Geometric(1).cdf([-1, 0, 1])", [0, 1, 1]),
        ("NegativeBinomial(2, 1).density(0..1)", [1, 0]),
        ("table(p = [0, 1]).column[Binomial(3, p).density(3)]", [0, 1]),
        ("table(i = 0..2).weighted[Binomial(2, 0).density(i)].probs", [1, 0, 0]),
        ("Binomial(2, 0.5).inverse_cdf([0, 0.25, 0.26, 0.75, 0.76, 1])", [0, 0, 1, 1, 2, 2]),
        ("Poisson(3).inverse_cdf(Poisson(3).cdf(0..15))", list(range(16))),
        ("Poisson(3).inverse_cdf([0, 1])", [0, math.inf]),
        ("Normal(0, sd = 1).inverse_cdf([0, 1])", [-math.inf, math.inf]),
        ("Uniform(2, 4).inverse_cdf([0, 1])", [2, 4]),
        ("[Binomial(sqrt(2)^2, 0.5).cdf(1)]", [0.75]),
        ("[Binomial(3, 1).quantile[x, 0]]", [3]),
        ("[Dirichlet([1, 2, 1]).density(p) for p in [[0.1, 0.7, 0.2], [0.5, 0.5, 0.5]]]", [4.2, 0]),
        ("[Normal([1, 2], sd = [1, 2]).density([1, 2])]", [1 / (4 * math.pi)]),
        ('Point("N").density(["N", "S"])', [1, 0]),
        ("Point(2).cdf([1, 2, 3])", [0, 1, 1]),
        ("Point(2).inverse_cdf([0.1, 0.9])", [2, 2]),
    ],
)
def test_ends_and_steps(expression, expected):
    assert list(value(expression)) == pytest.approx(expected, rel=1e-13, abs=0)


def log_gamma_density(x, shape):
    return (shape - 1) * mp.log(x) - x - mp.loggamma(shape)


@mp.workdps(40)
def test_large_parameters_keep_their_digits():
    for z in (-7, -0.5, 4):
        k = round(1e6 + 1e3 * z)
        covers(estimate(f"Poisson(1e6).density({k})"), mp.exp(log_gamma_density(10**6, k + 1)))
        k, p = round(3e5 + 450 * z), mp.mpf(3) / 10
        exact = mp.binomial(10**6, k) * p**k * (1 - p) ** (10**6 - k)
        covers(estimate(f"Binomial(1e6, 0.3).density({k})"), exact)
        x = round(1e8 + 1e4 * z)
        covers(estimate(f"Gamma(1e8, rate = 1).density({x})"), mp.exp(log_gamma_density(x, 10**8)))


@mp.workdps(30)
def test_the_lower_tail_of_a_gamma_with_a_large_shape():
    x = 10**8 - 50_000
    exact = mp.quad(lambda t: mp.exp(log_gamma_density(t, 10**8)), mp.linspace(x - 10**5, x, 21))
    covers(estimate(f"Gamma(1e8, rate = 1).cdf({x})"), exact)
    covers(estimate("Gamma(1e8, rate = 1).inverse_cdf(p)", p=float(exact)), x)


@mp.workdps(40)
def test_a_level_near_one_is_not_rounded():
    covers(
        estimate("Normal(0, sd = 1).inverse_cdf(1 - 1e-20)"),
        mp.sqrt(2) * mp.erfinv(1 - 2 * mp.mpf(10) ** -20),
    )


def test_tails_where_squares_overflow():
    covers(estimate("StudentT(1, 0, scale = 1).cdf(-1e200)"), 1e-200 / math.pi)
    covers(estimate("StudentT(1, 0, scale = 1).inverse_cdf(1e-200)"), -1e200 / math.pi)
    assert "beyond" in failure("show StudentT(0.01, 0, scale = 1).inverse_cdf(1e-9)", 3)


def test_an_underflow_is_not_called_exact():
    assert estimate("Normal(0, sd = 1).cdf(-40)").error > 0


def test_the_density_at_an_end_of_the_support():
    covers(estimate("Beta(1, 1e9).density(0)"), 1e9)


def test_errors_of_arguments_and_parameters_are_passed_on():
    noisy = "let e = (1e8 + sqrt(2)) - 1e8"
    doubt = estimate("e", noisy).error
    for expression in ("Normal(0, sd = 1).cdf(e)", "Normal(-e, sd = 1).cdf(0)"):
        assert estimate(expression, noisy).error >= 0.99 * doubt * stats.norm.pdf(2**0.5) > 1e-10


def test_quantiles_invert_the_cdf_for_random_members():
    random = np.random.default_rng(3)
    for a, b in np.exp(random.uniform(-1, 12, (6, 2))):
        levels = 10 ** random.uniform(-12, 0, 5)
        for law in ("Beta(a, b)", "Gamma(a, rate = b)", "StudentT(a, 0, scale = b)"):
            found = value("d.cdf(d.inverse_cdf(p))", f"let d = {law}", a=a, b=b, p=levels)
            assert found == pytest.approx(levels, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("Uniform(2, 2)", "needs low < high"),
        ("Binomial(2.5, 0.5)", "must lie in 0..inf, but it is 2.5"),
        ("Binomial(3, 1.5)", "must lie in [0, 1]"),
        ("Geometric(0)", "must lie in (0, 1]"),
        ("Normal(0, var = -1)", "`var` of Normal must lie in (0, inf)"),
        ("Normal(inf, sd = 1)", "must be a finite number"),
        ("Normal(undefined, sd = 1)", "must be a finite number"),
        ('Normal("a", sd = 1)', "must be a number, not text"),
        ("Normal([1, 2], sd = [1, 2, 3])", "equal lengths"),
        ("Normal([], sd = 1)", "must not be empty"),
        ("Poisson([[1, 2]])", "must be a number, not a list"),
        ("Dirichlet([1])", "at least two"),
        ("Dirichlet([1, 0])", "must lie in (0, inf)"),
        ("Dirichlet(2)", "must be a list"),
        ("Poisson(1).inverse_cdf(1.5)", "must lie in [0, 1], not 1.5"),
        ("Poisson(1).cdf(undefined)", "not `undefined`"),
        ('Poisson(1).cdf("a")', "must be a number"),
    ],
)
def test_bad_arguments_are_refused(expression, message):
    assert message in failure(f"show {expression}")


def test_families_survive_pickling():
    for family in bundled.FAMILIES:
        assert str(pickle.loads(pickle.dumps(family)).signature) == str(family.signature)


def test_loading_the_families_imports_no_special_functions():
    code = "import sys, blythdsl_families; print({'scipy.special', 'scipy.stats'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("op", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("cut", [-1, 0, 20, 20.5, 90])
def test_the_chance_that_a_long_count_passes_a_number(op, cut):
    holds = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}[op]
    with mp.workdps(40):
        chance = mp.mpf("0.002")
        terms = (
            mp.binomial(12000, k) * chance**k * (1 - chance) ** (12000 - k) for k in range(300)
        )
        truth = mp.fsum(term for k, term in enumerate(terms) if holds(k, cut))
    found = estimate(f"Binomial(12000, 0.002).P[x {op} {cut}]")
    assert abs(found.value - float(truth)) <= found.error <= 1e-10 * truth + 1e-300


@pytest.mark.parametrize("law", ["NegativeBinomial(1e6, 0.999999)", "Binomial(1e6, 0.999999)"])
def test_the_rounding_of_a_chance_near_one_is_in_the_error(law):
    found = estimate(f"{law}.P[x == 0 or x == 1e6]")
    assert abs(found.value - math.exp(1e6 * math.log1p(-1e-6))) <= found.error < 1e-8
