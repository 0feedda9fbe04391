import math
import pickle

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import optimize, stats

import blythdsl

LOCATION = """
model location(theta in Real) { x ~ Normal(theta, sd = 1) }
prior flat(theta in Real) = 1
prior wide(theta) ~ Normal(0, sd = 2)
prior spike(theta) ~ 0.5 * Point(0) + 0.5 * Normal(0, sd = 3)
"""
SQUARED = "loss l(theta, a) = (a - theta)^2\n"
COIN = """
model coin(p in [0, 1]) { x ~ Binomial(10, p) }
prior haldane(p in (0, 1)) = 1 / (p * (1 - p))
loss squared(p, a) = (a - p)^2
"""


# At x = 2 the posterior under `wide` is Normal(1.6, var = 0.8).
@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("(theta, a) = (a - theta)^2", 1.6),
        ("(theta, a) = abs(a - theta)^2 * exp(theta)", 2.4),
        ("(theta, a) = (a - exp(theta))^2", math.exp(2)),
        ("(theta, a) = abs(a - theta)", 1.6),
        ("(theta, a) = (theta - a) * (0.9 - (theta < a))", stats.norm.ppf(0.9, 1.6, 0.8**0.5)),
        ("(theta, a) = exp(3 * (a - theta)) - 3 * (a - theta) - 1", 0.4),
        ("(theta, a) = min(1, (a - theta - 1)^2)", 2.6),
        ("(theta, a) = theta < a - 1 or theta > a + 0.5", 1.85),
        ("(theta, a) = (a - theta)^2 + 3 * (a != 0)", 0),
        ("(theta, a in [-1, 1]) = (a - theta)^2", 1),
        ("(theta, a in [2, 5]) = abs(a - theta)", 2),
        ("(theta, a in 0..inf) = abs(a - 10 * theta)", 16),
        ("(theta, a in [0, 1]) = max(theta, 0) - a * theta", 1),
        ("(theta, x) = (x - theta)^2", 1.6),
    ],
)
def test_a_bayes_action_lies_within_its_error(loss, expected):
    found = value("bayes(wide)(2)", f"{LOCATION}loss l{loss}")
    assert found == pytest.approx(expected, abs=1e-10)


def test_the_search_is_global():
    preamble = f"""{LOCATION}
    prior two(theta) ~ 0.5 * Normal(-5, sd = 0.5) + 0.5 * Normal(5, sd = 1)
    loss l(theta, a) = 1 - exp(-(a - theta)^2)"""

    def gain(a, x):
        total = 0
        for mean, var in ((-5, 0.25), (5, 1)):
            centre, spread = (mean + var * x) / (1 + var), var / (1 + var)
            marginal = stats.norm.pdf(x, mean, (1 + var) ** 0.5)
            total += marginal * stats.norm.pdf(a, centre, (spread + 0.5) ** 0.5)
        return total

    grid = np.linspace(-6, 6, 1201)
    for x, found in zip((-0.6, -0.5), value("bayes(two)([-0.6, -0.5])", preamble), strict=True):
        near = grid[gain(grid, x).argmax()]
        best = optimize.minimize_scalar(lambda a, x=x: -gain(a, x), (near - 0.1, near + 0.1)).x
        assert found == pytest.approx(best, abs=1e-6)


def test_an_atom_is_hit_exactly():
    assert value("bayes(spike)(0.5)", f"{LOCATION}loss l(theta, a) = abs(a - theta)") == 0
    assert value("bayes(spike)(6)", f"{LOCATION}loss l(theta, a) = a != theta") == 0


@pytest.mark.parametrize("trials", [5, 14, 15, 16, 20, 30])
def test_log_regret_stops_short_of_an_atom_at_a_closed_end(trials):
    program = f"""model m(p in [0, 1]) {{ x ~ Binomial({trials}, p) }}
    loss l(p, a in [0, 1]) = p * log(p / a) + (1 - p) * log((1 - p) / (1 - a))
    let g = table(p = [0, 0.11, 0.5, 0.89, 1], w = [1, 2, 2, 2, 1]).weighted[w]"""
    atoms = {0.11: 2, 0.5: 2, 0.89: 2, 1: 1}
    above, below = (sum(w * p**k for p, w in atoms.items()) for k in (trials + 1, trials))
    found = value(f"bayes(g)([0, {trials}])", program)
    assert found == pytest.approx([1 - above / below, above / below], rel=1e-10)


def test_an_improper_posterior_may_still_have_a_minimiser():
    assert value("bayes(haldane)([0, 3, 10])", COIN) == pytest.approx([0, 0.3, 1], abs=1e-12)
    assert "improper" in failure(f"{COIN}show bayes(haldane).expected_loss(0)", 3)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        ("(theta, a) = exp(-a)", "no finite minimiser"),
        ("(theta, a) = a * theta", "no finite minimiser"),
        ("(theta, a in (5, inf)) = (a - theta)^2", "no finite minimiser"),
        ("(theta, a) = exp(theta^4) * (a - theta)^2", "infinite posterior loss"),
        ("(theta, a) = a != theta", "same posterior loss"),
    ],
)
def test_no_minimiser_is_an_error_that_says_so(loss, cause):
    assert cause in failure(f"{LOCATION}loss l{loss}\nshow bayes(flat)(2)", 3)


def test_labels_as_parameters_and_actions_with_a_table_prior():
    preamble = """
    model test(s in {"well", "ill"}) { x ~ Normal(if s == "ill" then 2 else 0, sd = 1) }
    loss wrong(s, a in {"well", "ill"}) = a != s
    let screen = bayes(table(s = ["well", "ill"], w = [9, 1]).weighted[w])"""
    cut = 1 + math.log(9) / 2
    assert list(value("screen([2.09, 2.1])", preamble)) == ["well", "ill"]
    expected = [stats.norm.sf(cut), stats.norm.cdf(cut - 2)]
    assert value('risk(screen, s = ["well", "ill"])', preamble) == pytest.approx(expected, rel=1e-9)


def test_a_mass_outranks_a_density():
    preamble = """
    model m(rate in (0, inf)) { x ~ 0.3 * Point(0) + 0.7 * Exponential(rate = rate) }
    prior p(rate) ~ Gamma(3, rate = 2)
    loss l(rate, a) = (a - rate)^2"""
    assert value("bayes(p)([0, 1])", preamble) == pytest.approx([3 / 2, 4 / 3], rel=1e-10)
    assert value("integrated_risk(bayes(p), p)", preamble) == pytest.approx(0.645, rel=1e-9)


def test_an_action_at_given_data_needs_no_sufficient_statistic():
    preamble = f"""
    model m(theta in Real) {{ x ~ iid(Cauchy(theta, scale = 1), 3) }}
    prior flat(theta in Real) = 1
    {SQUARED}"""
    assert value("bayes(flat)([4, 5, 6])", preamble) == pytest.approx(5, rel=1e-10)


def test_the_least_posterior_loss():
    found = estimate("bayes(wide).expected_loss([1, 50])", LOCATION + SQUARED)
    assert (abs(found.value - 0.8) <= found.error).all()


def test_a_bayes_rule_serves_inside_a_written_one():
    preamble = f"{LOCATION}{SQUARED}let b = bayes(wide)\nrule clipped(x) = max(0, b(x))"
    assert value("risk(clipped, theta = 0)", preamble) == pytest.approx(0.32, rel=1e-9)


def test_a_failure_travels_between_processes():
    with pytest.raises(blythdsl.BlythError) as caught:
        blythdsl.evaluate(f"{COIN}show bayes(haldane)(11)")
    assert "cannot occur" in str(pickle.loads(pickle.dumps(caught.value)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("show bayes(Normal(0, sd = 1))", "mass outside"),
        ("show bayes(table(p = [0.5, 2]))", "lies outside"),
        ("prior q(t in (0, 1)) = 1\nshow bayes(q)", "matched to the parameters by name"),
        ("loss l(q, a) = a - q\nshow bayes(haldane, loss = l)", "no parameter `q`"),
        ("rule r(y) = y\nshow risk(r, p = 0.5)", "no observation `y`"),
        ("show risk(bayes(haldane), p = 2)", "lies outside"),
        ("show risk(bayes(haldane), theta = 0.5)", "no parameter `theta`"),
        ("weights w(p, x) = 1\nshow blyth(bayes(haldane), haldane, w, x = 1)", "also a name"),
    ],
)
def test_names_and_domains_that_do_not_fit(line, cause):
    assert cause in failure(COIN + line)


@pytest.mark.parametrize("loss", ["abs(a - t) > 0.5", "if abs(a - t) <= 0.5 then 0 else 1"])
def test_the_worst_coverage_of_a_shrunken_mean(loss):
    program = f"""
        model m(t in Real) {{ x ~ iid(Normal(t, sd = 1), 10) }}
        prior tight(t) ~ Normal(1, sd = 0.01)
        loss miss(t, a) = {loss}
    """
    assert value("worst_risk(bayes(tight)).value", program) == pytest.approx(1, abs=1e-10)


def test_a_lopsided_window_far_from_the_prior():
    # The rule is 0.9999 x + 0.5, and its tail is sought where posteriors have no digits.
    program = """
        model m(t in Real) { x ~ Normal(t, sd = 1) }
        loss outside(t, a) = a < t - 1 or a > t + 2
    """
    exact = 1 - np.diff(stats.norm.cdf([-1.5, 1.5], -1, 0.9999))[0]
    found = value("risk(bayes(Normal(0, sd = sqrt(9999))), t = 1e4)", program)
    assert found == pytest.approx(exact, abs=1e-7)


def test_a_loss_that_is_no_bowl_does_not_take_the_posterior_mean():
    program = """
        model m(t in Real) { x ~ Normal(t, sd = 1) }
        loss outside(t, a) = abs(a - t - 1) > 0.5
    """
    found = value("risk(bayes(Lebesgue(Real)), t = 0)", program)
    assert found == pytest.approx(math.erfc(0.5 / math.sqrt(2)), abs=1e-9)


WHOLE_COUNTS = "model m(t in (0, inf)) {{ x ~ Poisson(t) }}\nloss l(t, a in 0..{}) = (a - t)^2\n"


@pytest.mark.parametrize("most", ["inf", 60])
def test_a_tie_between_whole_actions_goes_to_the_first(most):
    counts = np.arange(100)
    exact = stats.poisson.pmf(counts, 10) @ ((counts + 2) // 2 - 10) ** 2
    found = value("risk(bayes(Gamma(2, rate = 1)), t = 10)", WHOLE_COUNTS.format(most))
    assert found == pytest.approx(exact, rel=1e-11)


@pytest.mark.parametrize("query", ["d(30)", "risk(d, t = 30)"])
@pytest.mark.parametrize("most", ["inf", 40])
def test_a_tie_that_may_only_be_near_is_refused(most, query):
    # The posterior mean is x - 2.5 and a little, which at 30 is below 1e-26.
    program = WHOLE_COUNTS.format(most) + f"let d = bayes(Pareto(2.5, scale = 1))\nshow {query}"
    assert "tie within rounding" in failure(program, 3)


@pytest.mark.parametrize("count", [10**5 + 1, 10**8 + 1, 10**10, 10**13])
def test_a_whole_posterior_mean_is_exact_at_a_large_count(count):
    found = value(f"bayes(Gamma(2, rate = 1))({count})", WHOLE_COUNTS.format("inf"))
    assert found == (count + 2) // 2


@pytest.mark.parametrize("loss", ["abs(a - t)", "max(3 * (t - a), a - t)"])
@pytest.mark.parametrize("count", [1e11, 1e13])
def test_a_whole_action_that_rounding_hides_is_refused(loss, count):
    program = WHOLE_COUNTS.format("inf").replace("(a - t)^2", loss)
    assert "tie within rounding" in failure(f"{program}show bayes(Gamma(2, rate = 1))({count})", 3)


@pytest.mark.parametrize(
    "loss",
    [
        "a in [0, inf)) = abs(a - t)",
        "a in [0, inf)) = (a - t)^2",
        "a in {0, 1}) = if a == 1 then t < 4.99999e14 else t >= 4.99999e14",
    ],
)
def test_a_posterior_that_rounding_leaves_no_digits_has_no_action(loss):
    program = f"model m(t in (0, inf)) {{ x ~ Poisson(t) }}\nloss l(t, {loss}\n"
    assert "too few digits" in failure(f"{program}show bayes(Gamma(2, rate = 1))(1e15)", 3)


@pytest.mark.parametrize("trials", [4, 10, 16, 30])
def test_a_tie_between_whole_medians_goes_to_the_first(trials):
    model = f"model m(p in (0, 1)) {{ x ~ Binomial({trials}, p) }}"
    program = f"{model}\nloss l(p, a in 0..1001) = abs(a - 1001 * p)"
    assert value(f"bayes(Beta(2, 2))({trials // 2})", program) == 500


@pytest.mark.parametrize(
    ("weights", "costs", "first"),
    [("0.1, 0.2, 0.4, 0.3", (0.7, 0.3), 300), ("0.1, 0.7, 0.1, 0.1", (4, 1), 200)],
)
def test_a_level_stretch_of_whole_orders_gives_the_first(weights, costs, first):
    program = f"""
        model m(t in [0, 1000]) {{ x ~ Bernoulli(0.5) }}
        loss l(t, a in 0..inf) = {costs[0]} * max(t - a, 0) + {costs[1]} * max(a - t, 0)
        let demand = table(t = [100, 200, 300, 400], w = [{weights}]).weighted[w]
    """
    assert value("bayes(demand)(1)", program) == first


@pytest.mark.parametrize(
    ("loss", "best"),
    [
        ("exp((a - t) / 1000) - (a - t) / 1000 - 1", 1000002e3 * math.log1p(0.0005)),
        # With u = a - mean, u^3 + 3 u var equals the third cumulant, which is var here.
        ("(a - t)^4", 500001 + 1 / 3),
    ],
)
def test_a_narrow_posterior_that_lies_where_the_loss_vanishes(loss, best):
    program = f"model m(t in (0, inf)) {{ x ~ Poisson(t) }}\nloss l(t, a) = {loss}"
    assert value("bayes(Gamma(2, rate = 1))(1e6)", program) == pytest.approx(best, abs=1e-4)


CAPPED = """
    model m(t in (0, inf)) {{ x ~ Gamma(5, scale = t) }}
    prior flat(t in (0, inf)) = 1 / t
    loss l(t, a in {}) = {}
"""


def test_no_worst_risk_where_an_open_cap_leaves_the_rule_no_action():
    program = CAPPED.format("(0, 1000)", "(a / t - 1)^2") + "show worst_risk(bayes(flat))"
    assert "there is no Bayes action" in failure(program, 3)


def test_the_worst_risk_lies_past_a_remote_cap_on_the_action():
    program = CAPPED.format("(0, 1e12]", "abs(a / t - 1)")
    assert value("worst_risk(bayes(flat)).value", program) == pytest.approx(1, abs=1e-8)
