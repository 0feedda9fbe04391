"""Every query refuses a rule that leaves the actions with positive chance, and no other rule."""

import numpy as np
import pytest
from programs import failure, value
from scipy import stats

NORMAL = "x ~ Normal(t, sd = 1)"


def program(lines, actions, rule, parameters="(0, inf)", loss="(a - t)^2"):
    names = "x, y" if "y ~" in lines else "x"
    return (
        f"model m(t in {parameters}) {{ {lines} }}\nloss l(t, a in {actions}) = {loss}\n"
        f"rule d({names}) = {rule}\n"
    )


@pytest.mark.parametrize(
    "query",
    [
        "risk(d, t = 30)",
        "integrated_risk(d, Gamma(shape = 2, rate = 1))",
        "worst_risk(d)",
        "compare(d, d)",
        "blyth(d, Gamma(shape = 2, rate = 1), k = [2, 4])",
        "admissibility(d)",
    ],
)
def test_every_query_checks(query):
    text = failure(program("x ~ Poisson(t)", "(0, inf)", "x") + f"show {query}")
    assert "at x = 0 it gives 0" in text


@pytest.mark.parametrize(
    ("lines", "actions", "rule"),
    [
        (
            f"{NORMAL}; y ~ Normal(t, sd = 1)",
            "[0, inf)",
            "if abs(y - 2.71) < 1e-6 then -1 else x^2",
        ),
        ("x ~ iid(Bernoulli(t / 2), 80)", "(0, 1]", "mean(x)"),
        ("x ~ iid(Poisson(t), 30)", "0..100", "sum(x)"),
        ("x ~ iid(Normal(t, sd = 1), 12)", "[0, inf)", "abs(stdev(x) - 1.3) - 1e-7"),
        ("x ~ iid(Laplace(t, scale = 1), 8)", "[0, inf)", "mean(x) + 9"),
        ("x ~ Binomial(9, t / 2)", "0..9", "x / 2"),
        (NORMAL, "(0, inf)", "max(0, x)"),
        (NORMAL, "{0, 1}", "(x > 0) + (x > 5)"),
        (NORMAL, "Real", "sqrt(x)"),
    ],
)
def test_illegal_rules(lines, actions, rule):
    text = failure(program(lines, actions, rule, "(0, 2)", "a > t") + "show risk(d, t = 1)")
    assert "outside the domain" in text


@pytest.mark.parametrize(
    ("lines", "actions", "rule", "mean"),
    [
        (NORMAL, "(0, inf)", "x^2", 2),
        (NORMAL, "{-1, 1}", "sign(x)", 2 * stats.norm.cdf(1) - 1),
        (NORMAL, "{0, 12, 24}", "12 * min(2, max(0, ceil(x)))", 12 * stats.norm.cdf(1) + 6),
        ("x ~ iid(Poisson(t), 30)", "0..inf", "sum(x)", 30),
        ("x ~ iid(Exponential(rate = t), 8)", "[0, 1]", "x[1] / sum(x)", 1 / 8),
        ("x ~ iid(Uniform(0, t), 9)", "(0, inf)", "max(x) - min(x)", 0.8),
        ("x ~ Normal(500 * t, sd = 2)", "(0, inf)", "x", 500),
    ],
)
def test_legal_rules(lines, actions, rule, mean):
    assert value("risk(d, t = 1)", program(lines, actions, rule, loss="a")) == pytest.approx(mean)


def test_only_the_parameters_in_question_count():
    def doubled(parameters):
        return program("x ~ Uniform(0, t)", "[0, 10]", "2 * x", parameters)

    assert value("risk(d, t = 5)", doubled("(0, inf)")) == pytest.approx(25 / 3)
    assert value("integrated_risk(d, Uniform(0, 5))", doubled("(0, inf)")) == pytest.approx(25 / 9)
    assert value("worst_risk(d).value", doubled("(0, 5]")) == pytest.approx(25 / 3)
    for query in (
        "risk(d, t = [1, 5.001])",
        "integrated_risk(d, Uniform(0, 5.001))",
        "worst_risk(d)",
    ):
        assert "outside the domain" in failure(doubled("(0, 5.001]") + f"show {query}")


def test_what_is_neither_proved_nor_refuted_has_no_answer():
    spread = program("x ~ iid(Laplace(t, scale = 1), 8)", "[0, inf)", "sqrt(mean(x^2)) - mean(x)")
    assert "could not be proved to stay" in failure(spread + "show risk(d, t = 1)", 3)


def test_a_vector_rule_is_checked_in_each_coordinate():
    model = "model m(t in Real^6) { x ~ Normal(t, sd = 1) }\nloss l(t, a in [0, inf)^6) = sum(a)\n"
    query = "risk(d, t = [0, 0, 0, 0, 0, 0])"
    assert value(query, f"{model}rule d(x) = abs(x)") == pytest.approx(6 * (2 / np.pi) ** 0.5)
    rule = "rule d(x) = abs(x) - [0, 0, 0, 0, 1e-9, 0]"
    assert "outside the domain" in failure(f"{model}{rule}\nshow {query}")


def spread_program(law, actions, rule):
    model = f"model m(t in (0, inf)) {{ x ~ iid({law}, 5) }}"
    return f"{model}\nloss l(t, a in {actions}) = a\nrule d(x) = {rule}\n"


def test_a_mean_lies_between_the_extremes():
    program = spread_program("Exponential(scale = t)", "(0, inf)", "mean(x) - min(x)")
    assert value("risk(d, t = 100)", program) == pytest.approx(80, rel=1e-3)


@pytest.mark.parametrize(
    ("law", "actions", "rule", "cause"),
    [
        ("Poisson(t)", "(0, inf)", "mean(x) - min(x)", "outside the domain"),
        ("Normal(t, sd = 0.02)", "[0, inf)", "min(x) - mean(x)", "outside the domain"),
        ("Poisson(t)", "Real", "x[1] / (x[1] + x[2])", "no value"),
    ],
)
def test_an_illegal_spread_or_share_is_named(law, actions, rule, cause):
    assert cause in failure(spread_program(law, actions, rule) + "show risk(d, t = 74)")


def test_an_illegal_action_in_small_units_is_found():
    program = """
model m(t in Real) { x ~ Normal(t, sd = 4e-7); y ~ Normal(t, sd = 4e-7) }
loss l(t, a in [0, inf)) = (a - t)^2
rule r(x, y) = if abs(x - 2.536e-6) < 3e-9 then -1 else abs(x + y) / 2
show worst_risk(r).value
"""
    assert "outside the domain" in failure(program)
