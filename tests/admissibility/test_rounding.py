"""A constant that rounds onto a borderline does not lie on it."""

import pickle

import pytest
from programs import value

MODEL = "model m(t in Real) { x ~ Normal(t, sd = 1) }\n"
LOSS = "loss l(t, a) = (a - t)^2\n"
PLAIN = "rule d(x) = x\n"
NEAR_ONE = "let c = 1 + exp(-50)\n"


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("x * (1 + exp(-50))", "unknown"),
        ("x * cos(1e-10) + 1", "unknown"),
        ("x + exp(-50) * x", "unknown"),
        ("sum([x, exp(-50) * x])", "unknown"),
        ("x + exp(-800)", "unknown"),
        ("x + 1 + exp(-50) - 1", "unknown"),
        ("x * exp(1e-5) / exp(1e-5 - 1e-30)", "unknown"),
        ("x * c", "unknown"),
        ("x / sqrt(2 * pi)", "admissible"),
        ("x * sqrt(2 * pi)", "inadmissible"),
        ("x + exp(-5)", "inadmissible"),
        ("x * cos(0) * sqrt(4) / 2", "admissible"),
    ],
)
def test_in_a_rule(rule, verdict):
    found = value("admissibility(d)", f"{MODEL}{LOSS}{NEAR_ONE}rule d(x) = {rule}")
    assert found.verdict == verdict, found.reason


@pytest.mark.parametrize(
    ("program", "rule", "holder"),
    [
        ("model m(t in Real) { x ~ Normal(c * t, sd = 1) }\n" + LOSS + PLAIN, "d", "The model"),
        (
            "let s = [c, 1]\nmodel m(t in Real^2) { x ~ Normal(t, sd = s) }\n"
            "loss l(t, a) = sum((a - t)^2)\n" + PLAIN,
            "d",
            "The model",
        ),
        ("model m(t in [0, c]) { x ~ Normal(t, sd = 1) }\n" + LOSS + PLAIN, "d", "The model"),
        (MODEL + "loss l(t, a) = (a - t / c)^2\n" + PLAIN, "d", "the loss"),
        (MODEL + LOSS + "prior g(t in Real) = (1 + t^2)^(c / 2)\n", "bayes(g)", "The prior"),
        (MODEL + LOSS + "let n = Normal(0, sd = c)\nprior g(t) ~ n\n", "bayes(g)", "The prior"),
        (MODEL + LOSS + "rule d(x, k) = k * x\n", "fix(d, k = c)", "The rule"),
    ],
)
def test_the_reason_names_what_holds_it(program, rule, holder):
    found = value(f"admissibility({rule})", NEAR_ONE + program)
    assert found.verdict == "unknown"
    assert holder in found.reason


def test_it_does_not_spread_to_other_questions():
    program = f"{NEAR_ONE}{MODEL}{LOSS}{PLAIN}rule e(x) = c * x\nlet r = d(c)\n"
    verdicts = value("[admissibility(r).verdict for r in [e, d, e]]", program)
    assert list(verdicts) == ["unknown", "admissible", "unknown"]


def test_the_mark_travels_to_a_worker():
    prior = value("g", NEAR_ONE + "prior g(t in Real) = (1 + t^2)^(c / 2)")._value
    assert pickle.loads(pickle.dumps(prior)).rounded
