"""Many coordinates with known numbers of their own, against closed forms and sums by SciPy."""

import numpy as np
import pytest
from programs import assert_covers, estimate, failure, value
from pytest import approx
from scipy import integrate, stats

J = np.arange(1, 41)
SD, EXPOSURE, SIZE, THETA = 0.5 + J / 20, 0.5 + J / 4, 4 + J, 0.1 + J / 60
AT = "th = [0.1 + j / 60 for j in 1..40]"
KNOWN = """
let s = [0.5 + j / 20 for j in 1..40]
let e = [0.5 + j / 4 for j in 1..40]
let n = [4 + j for j in 1..40]
"""
SQUARED = "loss l(th, a) = sum((a - th)^2)"
LAWS = {
    "Normal(th, sd = s)": stats.norm(THETA, SD),
    "Normal(th, var = s)": stats.norm(THETA, SD**0.5),
    "Normal(th, sd = 2)": stats.norm(THETA, 2),
    "Poisson(e * th)": stats.poisson(EXPOSURE * THETA),
    "Binomial(n, th)": stats.binom(SIZE, THETA),
    "Gamma(e, rate = 1 / th)": stats.gamma(EXPOSURE, scale=THETA),
    "Uniform(th - s, th + e)": stats.uniform(THETA - SD, SD + EXPOSURE),
}


def program(law, rule, loss=SQUARED):
    return f"{KNOWN}model m(th in (0, 1)^40) {{ x ~ {law} }}\n{loss}\nrule r(x, c) = {rule}"


def risk(c, *declarations):
    return estimate(f"risk(fix(r, c = {c}), {AT})", program(*declarations))


def linear_risk(matrix, law):
    return ((matrix @ law.mean() - THETA) ** 2 + matrix**2 @ law.var()).sum()


@pytest.mark.parametrize("law", LAWS)
def test_shrinkage_towards_a_pooled_rate(law):
    matrix = (np.eye(40) + 3 / EXPOSURE.sum()) / (EXPOSURE + 3)[:, None]
    found = risk(3, law, "(x + c * sum(x) / sum(e)) / (e + c)")
    assert_covers(found, linear_risk(matrix, LAWS[law]))
    assert found.method == "exact cubature"


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("c", [0, 0.7, -0.2])
def test_a_multiple_of_each_coordinate(law, c):
    exact = linear_risk(np.diag(1 / (SD + c)), LAWS[law])
    assert_covers(risk(c, law, "x / (s + c)"), exact, 1e-11 * exact)


def test_a_threshold_for_each_variance():
    def moment(low, high, shift):
        z = np.array([low - THETA, high - THETA]) / SD
        mass, density = stats.norm.cdf(z), stats.norm.pdf(z)
        ends = (SD**2 + shift**2) * mass - SD * (SD * np.clip(z, -99, 99) + 2 * shift) * density
        return ends[1] - ends[0]

    cut = 1.3 * SD
    zeroed = stats.norm.cdf(cut, THETA, SD) - stats.norm.cdf(-cut, THETA, SD)
    exact = moment(cut, np.inf, -cut) + moment(-np.inf, -cut, cut) + THETA**2 * zeroed
    found = risk(1.3, "Normal(th, sd = s)", "sign(x) * max(abs(x) - c * s, 0)")
    assert_covers(found, exact.sum())


def test_a_share_that_equals_its_threshold():
    """3 / 10, 6 / 20, ... are not above 0.3, however they round."""
    exact = stats.binom.sf(3 * SIZE // 10, SIZE, THETA).sum()
    assert_covers(risk(0.3, "Binomial(n, th)", "x / n > c", "loss l(th, a) = sum(a)"), exact)


def test_the_best_weight_of_a_prior_guess():
    def exact(c):
        counts = np.arange(200)[:, None]
        losses = abs((counts + 0.4 * c) / (EXPOSURE + c) - THETA)
        return (stats.poisson.pmf(counts, EXPOSURE * THETA) * losses).sum()

    text = program("Poisson(e * th)", "(x + 0.4 * c) / (e + c)", "loss l(th, a) = sum(abs(a - th))")
    text += f"\nlet f(c) = risk(fix(r, c = c), {AT})\nlet best = minimize(f, 0, 40)"
    least, at = value("[best.value, best.at]", text)
    assert least == approx(exact(at), rel=1e-7)
    assert least <= min(map(exact, np.linspace(0, 40, 400))) + 1e-9


def test_james_stein_with_very_many_unequal_variances():
    variances = (0.5 + np.arange(1, 301) / 200) ** 2
    text = """
        let s = [0.5 + j / 200 for j in 1..300]
        model m(th in Real^300) { x ~ Normal(th, sd = s) }
        loss l(th, a) = sum((a - th)^2)
        rule r(x) = x * (1 - 100 / sum(x^2 / s^2))
    """
    # At 0 the length of x / s is independent of its direction.
    share = integrate.quad(lambda q: (1 - 100 / q) ** 2 * q * stats.chi2.pdf(q, 300), 50, 800)[0]
    found = value("risk(r, th = [0 for j in 1..300])", text)
    assert found == approx(variances.mean() * share, rel=1e-9)


def test_an_observation_with_no_variance_gives_an_infinite_risk():
    law = "StudentT(1.5, location = th, scale = s)"
    assert risk(0.5, law, "c * x").value == np.inf
    assert risk(0, law, "c * x + 0 * mean(x)").value == approx((THETA**2).sum())


def test_a_constant_that_makes_an_action_illegal_is_still_refused():
    loss = "loss l(th, a in [0, 1]^40) = sum((a - th)^2)"
    text = program("Binomial(n, th)", "c * x / n", loss)
    queries = "".join(f"\nshow risk(fix(r, c = {c}), {AT})" for c in (0.5, 1, 1.01))
    assert "r(c = 1.01)" in failure(text + queries)


def test_every_jump_in_a_constant_is_visited():
    """The best c keeps the one odd area out of the pool, and no noisier one."""
    truth = np.where(J == 23, 1.0, 0.5)
    rule = "[if s[j] < c then x[j] else mean(x) for j in 1..40]"
    text = program("Normal(th, sd = s / 100)", rule).replace("(0, 1)^40", "Real^40")
    text += f"\nlet f(c) = risk(fix(r, c = c), th = {truth.tolist()})"

    def exact(kept):
        matrix = np.where((kept >= J)[:, None], np.eye(40), 1 / 40)
        return ((matrix @ truth - truth) ** 2 + matrix**2 @ (SD / 100) ** 2).sum()

    risks = [*map(exact, range(41))]
    assert np.argmin(risks) == 23
    assert value("minimize(f, 0, 30).value", text) == approx(min(risks), rel=1e-9)


@pytest.mark.parametrize(
    ("law", "prior", "gain", "level"),
    [
        ("Normal(th, sd = s)", "iid(Normal(0, sd = 2), 40)", 4 / (4 + SD**2), 0),
        ("Normal(th, sd = s)", "Normal(e - 3, var = n)", 1 / (1 + SD**2 / SIZE), None),
        ("Poisson(e * th)", "Gamma(n, rate = 3)", 1 / (EXPOSURE + 3), SIZE / (EXPOSURE + 3)),
        ("Binomial(n, th)", "iid(Beta(2, 3), 40)", 1 / (SIZE + 5), 2 / (SIZE + 5)),
    ],
)
def test_conjugate_bayes_rules(law, prior, gain, level):
    level = (1 - gain) * (EXPOSURE - 3) if level is None else level
    text = program(law, "x", "loss l(th, a) = sum((a - th)^2 / s)")
    axis = {"N": "Real", "P": "(0, inf)", "B": "(0, 1)"}[law[0]]
    found = estimate(f"risk(bayes({prior}), {AT})", text.replace("(0, 1)^", f"{axis}^"))
    exact = (
        ((gain * LAWS[law].mean() + level - THETA) ** 2 + gain**2 * LAWS[law].var()) / SD
    ).sum()
    assert_covers(found, exact, 1e-11 * exact)
    assert "interpolated" not in found.method
