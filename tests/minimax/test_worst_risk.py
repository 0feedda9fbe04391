import math

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import optimize, special, stats

NORMAL = "Normal(t, sd = 1)"
SQUARED = "loss l(t, a) = (a - t)^2"


def program(domain, law, rule, loss=SQUARED):
    return f"model m(t in {domain}) {{ x ~ {law} }}\n{loss}\nrule r(x) = {rule}"


def hard_threshold_risk(theta, cut):
    low, high = -cut - theta, cut - theta
    inside = special.ndtr(high) - special.ndtr(low)
    return 1 + (theta**2 - 1) * inside + high * stats.norm.pdf(high) - low * stats.norm.pdf(low)


@pytest.mark.parametrize(("centre", "sd", "cut"), [(0, 1, 2), (3, 1e-5, 300), (-700, 0.01, 12)])
def test_the_spike_of_a_threshold_rule_is_found(centre, sd, cut):
    rule = f"if abs(x - {centre}) > {cut} * {sd} then x else {centre}"
    preamble = program("Real", f"Normal(t, sd = {sd})", rule)
    top = optimize.minimize_scalar(
        lambda t: -hard_threshold_risk(t, cut),
        bounds=(max(0, cut - 6), cut + 2),
        options={"xatol": 1e-9},
    )
    found = value("worst_risk(r)", preamble)
    assert found.value == pytest.approx(-top.fun * sd**2, rel=1e-9)
    assert abs(found.at - centre) / sd == pytest.approx(top.x, abs=1e-4)


def test_a_smooth_bump_far_from_the_origin_is_found():
    near, far = (
        value("worst_risk(r).value", program("Real", NORMAL, f"x + 3 * exp(-(x - {c})^2)"))
        for c in (0, 500)
    )
    assert far == pytest.approx(near, rel=1e-9)
    assert far > 5


@pytest.mark.parametrize(
    ("domain", "law", "rule", "supremum", "at"),
    [
        ("Real", NORMAL, "x / 2", math.inf, math.inf),
        ("Real", NORMAL, "x + sqrt(log(1 + x^2))", math.inf, math.inf),
        ("Real", NORMAL, "sign(x) * max(abs(x) - 2, 0)", 5, math.inf),
        ("Real", NORMAL, "x - x / (1 + abs(x))", 2, math.inf),
        ("(-inf, 0]", NORMAL, "min(x, 0)", 1, -math.inf),
        ("(0, 1)", "Binomial(10, t)", "(x + 5) / 20", 1 / 16, 1),
        ("1..inf", "Poisson(t)", "x", math.inf, math.inf),
    ],
)
def test_a_supremum_that_is_only_approached(domain, law, rule, supremum, at):
    found = value("worst_risk(r)", program(domain, law, rule))
    assert found.value == pytest.approx(supremum, abs=1e-8)
    assert (found.at, found.attained) == (at, False)


def test_a_constant_risk_is_attained():
    found = value("worst_risk(r)", program("Real", NORMAL, "x"))
    assert found.value == pytest.approx(1, abs=1e-12)
    assert found.attained
    assert "constant" in found.reason


def test_an_infinite_risk():
    found = value("worst_risk(r)", program("Real", "Cauchy(t, scale = 1)", "x"))
    assert (found.value, found.attained) == (math.inf, True)


def test_the_size_of_a_test_at_a_jump_of_the_loss():
    preamble = program("Real", NORMAL, "x > 1.645", "loss l(t, a in {0, 1}) = a != (t > 0)")
    found = estimate("worst_risk(r).value", preamble)
    assert abs(found.value - special.ndtr(1.645)) <= found.error < 1e-9


def test_the_saw_teeth_of_a_coverage_probability():
    n, x = 60, np.arange(61)
    loss = f"loss l(t, a) = abs(a - t) > 1.96 * sqrt(a * (1 - a) / {n})"
    half = 1.96 * np.sqrt(x / n * (1 - x / n) / n)
    ends = np.add.outer(np.r_[x / n - half, x / n + half], [-1e-12, 1e-12]).ravel()
    p = ends[(ends > 0.15) & (ends < 0.6), None]
    expected = (stats.binom.pmf(x, n, p) * (np.abs(x / n - p) > half)).sum(axis=1).max()
    preamble = program("[0.15, 0.6]", f"Binomial({n}, t)", f"x / {n}", loss)
    assert value("worst_risk(r).value", preamble) == pytest.approx(expected, abs=1e-9)


def test_labels():
    preamble = program(
        '{"N", "S"}',
        'Bernoulli(if t == "N" then 0.2 else 0.7)',
        'if x == 1 then "S" else "N"',
        'loss l(t, a in {"N", "S"}) = a != t',
    )
    found = value("worst_risk(r)", preamble)
    assert (found.value, found.at) == (pytest.approx(0.3), "S")


def test_two_parameters_with_a_peak_on_an_edge():
    preamble = """
    model m(p in [0, 0.3], q in [0, 1]) { x ~ Binomial(4, p); y ~ Binomial(7, q) }
    loss l(p, q, a) = (a - q + p)^2
    rule r(x, y) = y / 7 - x / 4
    """
    found = value("worst_risk(r)", preamble)
    assert found.value == pytest.approx(0.21 / 4 + 0.25 / 7, abs=1e-12)
    assert list(found.at) == pytest.approx([0.3, 0.5], abs=1e-6)


def test_james_stein_approaches_the_dimension():
    rule, loss = "(1 - 3 / norm(x)^2) * x", "loss l(t, a) = norm(a - t)^2"
    found = value("worst_risk(r)", program("Real^5", NORMAL, rule, loss))
    assert (found.value, found.attained) == (pytest.approx(5, abs=1e-8), False)


def test_three_free_parameters_are_refused_unless_closed_and_bounded():
    text = """
    model m(p in [0, 1], q in [0, 1], s in (0, 1)) { x ~ Bernoulli(p * q * s) }
    loss l(p, a) = (a - p)^2
    rule r(x) = x
    show worst_risk(r)
    """
    assert "at most two parameters" in failure(text, 3)
    assert value("worst_risk(r).value", text.replace("(0, 1)", "[0, 1]")) == pytest.approx(1)


def test_fix_binds_one_name_at_a_time():
    preamble = "rule r(b, x, c) = b * x + c"
    assert value("fix(fix(r, c = 1), b = 2)(5)", preamble) == 11
    assert "has no parameter `d`" in failure(f"{preamble}\nshow fix(r, d = 1)")


@pytest.mark.parametrize(
    ("domain", "worst"),
    [("[-2, 1]", 1.25), ("{0, 1}", 0.5), ("1..3", 2.5), ("(0, 2)", 1.25), ("{3}", 2.5)],
)
def test_restrict_takes_any_domain(domain, worst):
    query = f"worst_risk(r, model = restrict(m, t = {domain})).value"
    assert value(query, program("Real", NORMAL, "x / 2")) == pytest.approx(worst, abs=1e-9)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("t = [0, 2]", "does not lie inside"),
        ("t = [1, 0]", "empty"),
        ("t = [0, 0.5, 1]", "not a domain"),
        ("s = [0, 1]", "no parameter `s`"),
    ],
)
def test_restrict_refuses(argument, words):
    text = program("[0, 1]", "Bernoulli(t)", "x")
    assert words in failure(f"{text}\nshow restrict(m, {argument})")
