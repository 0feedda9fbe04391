import math

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import special, stats

LOCATION = """
model location(theta in Real) { x ~ Normal(theta, sd = 1) }
prior flat(theta in Real) = 1
"""
SQUARED = "loss l(theta, a) = (a - theta)^2\n"
SCALE = "prior scale(theta in (0, inf)) = 1 / theta\n"


def covered(found, truth):
    """The promise: a relative 1e-9, and an error that is no smaller than the real one."""
    miss = abs(found.value - np.asarray(truth))
    return np.all(miss <= found.error + 2e-15 * np.abs(truth)) and np.all(
        found.error <= 1e-9 * np.abs(truth)
    )


@pytest.mark.parametrize("seed", range(4))
def test_errors_cover_conjugate_risks_on_any_scale(seed):
    rng = np.random.default_rng(seed)
    sd, shape, rate = 10 ** rng.uniform(-4, 4), rng.uniform(0.5, 5), rng.uniform(0.1, 3)
    tau, mean = sd * rng.uniform(0.3, 3), sd * rng.uniform(-20, 20)
    thetas, keep = mean + sd * rng.uniform(-9, 9, 5), tau**2 / (tau**2 + sd**2)
    normal = f"""{SQUARED}model m(theta in Real) {{ x ~ Normal(theta, sd = {sd}) }}
    prior p(theta) ~ Normal({mean}, sd = {tau})"""
    found = estimate("risk(bayes(p), theta = t)", normal, t=thetas)
    assert covered(found, (keep * sd) ** 2 + ((1 - keep) * (thetas - mean)) ** 2)

    thetas = 10 ** rng.uniform(-2, 3, 5)
    counts = f"""{SQUARED}model m(theta in (0, inf)) {{ x ~ iid(Poisson(theta), 3) }}
    prior p(theta) ~ Gamma({shape}, rate = {rate})"""
    found = estimate("risk(bayes(p), theta = t)", counts, t=thetas)
    assert covered(found, (3 * thetas + (shape - rate * thetas) ** 2) / (3 + rate) ** 2)


def test_a_cauchy_prior_against_faddeevas_function():
    thetas = np.linspace(-30, 30, 41)
    noise, weights = np.polynomial.hermite_e.hermegauss(200)
    z = (thetas[:, None] + noise + 1j) / 2**0.5
    shift = -(2**0.5) * (z * special.wofz(z)).real / special.wofz(z).real
    preamble = f"{LOCATION}{SQUARED}prior heavy(theta in Real) = 1 / (1 + theta^2)"
    found = estimate("risk(bayes(heavy), theta = t)", preamble, t=thetas)
    assert covered(found, (noise + shift) ** 2 @ weights / (2 * math.pi) ** 0.5)


HARD_THRESHOLD = 2 * (stats.norm.pdf(1) + 2 * stats.norm.sf(1))


@pytest.mark.parametrize(
    ("loss", "truth"),
    [
        ("(theta, a) = abs(a - theta)", (2 / math.pi) ** 0.5),
        ("(theta, a) = exp(a - theta) - (a - theta) - 1", 0.5),
        ("(theta, a) = abs(a - theta) > 0.5", 2 * stats.norm.cdf(-0.5)),
        ("(theta, a in [0, inf)) = (a - theta)^2", 0.5),
        ("(theta, a) = (a - theta)^2 + (a != 0)", HARD_THRESHOLD),
        (
            "(theta, a in -inf..inf) = (a - theta)^2",
            sum(2 * (2 * j - 1) * stats.norm.sf(j - 0.5) for j in range(1, 12)),
        ),
    ],
)
def test_computed_rules_with_kinks_and_jumps(loss, truth):
    assert covered(estimate("risk(bayes(flat), theta = 0)", f"{LOCATION}loss l{loss}"), truth)


def test_a_tiny_error_rate_keeps_its_digits():
    preamble = f"{LOCATION}loss l(theta, a in {{-1, 1}}) = a * theta < 0"
    found = estimate("risk(bayes(flat), theta = [1, 10])", preamble)
    assert covered(found, stats.norm.cdf([-1, -10]))


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        ("Uniform(0, theta)", 1 / 4),
        ("iid(Uniform(0, theta), 5)", 1 / 36),
        ("iid(Pareto(3, scale = theta), 4)", 1 / 121),
        ("iid(Normal(0, var = theta), 6)", 1 / 4),
        ("iid(Exponential(rate = theta), 3)", 1 / 2),
    ],
)
def test_best_equivariant_rules_have_constant_risk(law, truth):
    preamble = f"""{SCALE}model m(theta in (0, inf)) {{ x ~ {law} }}
    loss l(theta, a) = (a / theta - 1)^2"""
    assert covered(estimate("risk(bayes(scale), theta = [1e-5, 3])", preamble), [truth, truth])


@pytest.mark.parametrize(("shape", "finite"), [(1, False), (2, False), (2.1, True)])
def test_the_tail_of_a_computed_rule_decides_finiteness(shape, finite):
    preamble = f"{SCALE}{SQUARED}model m(theta in (0, inf)) {{ x ~ Gamma({shape}, rate = theta) }}"
    found = estimate("risk(bayes(scale), theta = 1)", preamble)
    if finite:
        assert found.value == pytest.approx((shape + 2) / (shape - 1) / (shape - 2), rel=1e-9)
    else:
        assert found.value == math.inf and "numerical evidence" in found.reason


def test_a_rule_that_only_seems_to_use_the_statistic_is_not_reduced():
    preamble = f"""{SQUARED}model m(theta in Real) {{ x ~ iid(Normal(theta, sd = 1), 2) }}
    rule first(x) = x[1]
    rule both(x) = (x[2] + x[1]) / 2"""
    found = value("[risk(first, theta = 1), risk(both, theta = 1)]", preamble)
    assert found == pytest.approx([1, 0.5], rel=1e-8)


@pytest.mark.parametrize(
    ("rule", "domain"), [("x", "[0, inf)"), ("sqrt(x)", "Real"), ("0.5", "{0, 1}")]
)
def test_an_action_outside_the_domain_is_an_error(rule, domain):
    program = f"{LOCATION}loss l(theta, a in {domain}) = (a - theta)^2\nrule r(x) = {rule}\n"
    assert "outside the domain" in failure(program + "show risk(r, theta = 3)")
    assert "outside the domain" in failure(program + "show integrated_risk(r, Normal(0, sd = 1))")


def test_a_risk_needs_the_rule_wherever_the_data_may_fall():
    program = f"""{SQUARED}model m(theta in (0, inf)) {{ x ~ Uniform(0, theta) }}
    prior low(theta in (0, 1)) = 1
    show risk(bayes(low), theta = 2)"""
    assert "no Bayes action" in failure(program, 3)


def test_integrated_risks_are_unnormalised_and_may_be_infinite():
    preamble = f"""{LOCATION}{SQUARED}weights box(theta, k) = abs(theta) <= k
    rule hodges(x) = x * (abs(x) > 0.3)
    rule reciprocal(x) = 1 / x"""
    found = value("integrated_risk(hodges, flat, weights = box, k = [20, 1e4])", preamble)
    assert found == pytest.approx([40.018, 20000.018], rel=1e-10)
    assert value("integrated_risk(bayes(flat), flat)", preamble) == math.inf
    assert value("integrated_risk(reciprocal, Normal(9, sd = 1))", preamble) == math.inf


def test_where_only_one_action_has_a_finite_loss():
    preamble = """model m(p in (0, 1)) { x ~ Binomial(10, p) }
    loss l(p, a) = (a - p)^2 / (p * (1 - p))
    prior flat(p in (0, 1)) = 1"""
    assert covered(estimate("integrated_risk(bayes(flat), flat)", preamble), 0.1)


def test_ties_go_to_the_first_action():
    testing = """model m(p in {0, 1}) { x ~ Laplace(p, scale = 1) }
    loss l(p, a in {0, 1}) = a != p
    let odds = table(p = [0, 1], w = [exp(1), 1]).weighted[w]"""
    assert value("risk(bayes(odds), p = [0, 1])", testing) == pytest.approx([0, 1], abs=1e-12)
    median = "model m(p in [0, 1]) { x ~ Binomial(10, p) }\nloss l(p, a) = abs(a - p)"
    found = estimate("risk(bayes(table(p = [0.25, 0.75])), p = 0.25)", median)
    assert covered(found, stats.binom.sf(5, 10, 0.25) / 2)


def test_a_bayes_rule_of_another_loss_must_fit_the_domain_too():
    program = f"""{LOCATION}{SQUARED}loss positive(theta, a in [0, inf)) = (a - theta)^2
    show risk(bayes(flat, loss = l), theta = 1, loss = positive)"""
    assert "outside the domain" in failure(program)


def test_a_rule_with_endless_jumps_is_refused():
    program = """model m(t in Real) { x ~ StudentT(3, t, scale = 1000) }
    loss l(t, a in -inf..inf) = (a - t)^2
    prior flat(t in Real) = 1
    show risk(bayes(flat), t = 0)"""
    assert "too many jumps" in failure(program, 3)


@pytest.mark.parametrize(
    ("loss", "rule", "exact"),
    [("norm(a - t)^2 / s^2", "x", 3), ("(a - sum(t))^2 / s^2", "sum(x)", 3)],
)
def test_the_loss_shows_whether_the_action_is_a_vector(loss, rule, exact):
    program = f"""
        model m(t in Real^3, s in (0, inf)) {{ x ~ Normal(t, sd = s) }}
        loss l(t, s, a) = {loss}
        rule r(x) = {rule}
    """
    assert value("risk(r, t = [1, 2, 3], s = 2)", program) == pytest.approx(exact, rel=1e-9)
