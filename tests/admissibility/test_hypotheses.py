"""Closed ends, legal actions and finite risks, and what stands behind a verdict."""

import pytest
from programs import failure, value

import blythdsl
from blythdsl.objects.evidence import Evidence


def program(law, parameters, loss, rule="x", actions="Real"):
    return (
        f"model m(t in {parameters}) {{ x ~ {law} }}\nloss l(t, a in {actions}) = {loss}\n"
        f"rule d(x) = {rule}\n"
    )


@pytest.mark.parametrize(
    ("law", "parameters", "loss", "rule"),
    [
        # Each rule is the only one with no loss at the end, where the data are certain.
        ("Poisson(t)", "[0, inf)", "(a - sign(t))^2", "x > 0"),
        ("Poisson(t)", "[0, inf)", "(a - (t > 0))^2", "min(x, 1)"),
        ("Binomial(4, t)", "[0, 1]", "(a - floor(t))^2", "x == 4"),
        ("Binomial(4, t)", "[0, 1]", "(a - 0^t)^2", "x == 0"),
        # The best constant inside the domain is the worst at its end.
        ("Normal(t, sd = 1)", "[0, 1]", "(a - t)^2 * (2 * sign(t) - 1)", "9"),
    ],
)
def test_a_jump_at_a_closed_end_is_not_forgotten(law, parameters, loss, rule):
    assert value("admissibility(d).verdict", program(law, parameters, loss, rule)) != "inadmissible"


@pytest.mark.parametrize(
    ("loss", "rule", "verdict"),
    [
        ("(a - t)^2", "x / 4", "inadmissible"),
        ("(a - t)^2 / (t * (1 - t))", "x / 5", "admissible"),
        ("(a - t)^2 / (t * (1 - t))", "1 - x / 5", "inadmissible"),
    ],
)
def test_continuous_ends_and_weights_do_no_harm(loss, rule, verdict):
    binomial = program("Binomial(5, t)", "[0, 1]", loss, rule)
    assert value("admissibility(d).verdict", binomial) == verdict


def test_rao_blackwell_needs_a_finite_risk():
    def theorem(law):
        return value("admissibility(d).theorem", program(law, "Real", "(a - t)^2", "x[1]"))

    assert theorem("iid(Laplace(t, scale = 1), 3)") == "Rao-Blackwell"
    assert theorem("iid(Cauchy(t, scale = 1), 3)") == "dominance"


def test_a_bayes_rule_whose_action_is_left_out_has_no_verdict():
    counts = program("Poisson(t)", "(0, inf)", "(a - t)^2", actions="(0, inf)")
    query = "prior g(t in (0, inf)) = 1 / t\nshow admissibility(bayes(g))"
    assert "at x = 0 it gives 0" in failure(counts + query)


@pytest.mark.parametrize(
    ("loss", "rule", "evidence"),
    [("(a - t)^2", "x", Evidence.PROVED), ("abs(a - t)", "x + 1", Evidence.COMPUTED)],
)
def test_a_verdict_that_rests_on_a_number_says_so(loss, rule, evidence):
    text = program("Normal(t, sd = 1)", "Real", loss, rule) + "let found = admissibility(d)"
    assert str(blythdsl.evaluate(text).evidence("found")) == str(evidence)
