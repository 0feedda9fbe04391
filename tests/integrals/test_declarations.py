"""What `prior`, `family` and `model` accept and refuse."""

import pytest
from programs import failure, value


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("prior p(t in Real) = t", "negative at t = -"),
        ("prior p(t in Real) = -1", "negative"),
        ("prior p(t in Real) = (t - 3)^2 - 1e-6", "negative at t = 2.999"),
        ("prior p(t in Real) = (1 - t / 1e5) * exp(-t^2)", "negative"),
        ("prior p(t in 1..inf) = if t == 77 then -1 else 1", "negative at t = 77"),
        ("prior p(t in Real^3) = t[1] * t[2]", "negative"),
        ("prior p(t in Real) = sqrt(t)", "undefined at t = -"),
        ('prior p(t in Real) = "a"', "text"),
        ("prior p(t in (0, inf)) ~ Normal(100, sd = 1)", "mass outside t in (0, inf)"),
        ("prior p(t in 0..10) ~ Uniform(0, 1)", "mass outside"),
        ("prior p(t in 1..inf) ~ Poisson(3)", "mass outside"),
        ("prior p(t in (0, 1)) ~ Point(0) + Beta(1, 2)", "mass outside"),
        ("prior p(t in Real^2) ~ Normal(0, sd = 1)", "iid"),
        ("prior p(a, b) ~ Normal(0, sd = 1)", "its law is on"),
        ("prior p(t) ~ 3", "must be a prior"),
        ("prior p(t) ~ -1 * Point(0)", "at least 0"),
        ("prior p(t) ~ Point(0) - Point(1)", "subtracted"),
        ("prior p(t) ~ Point(0) + 1", "Point(c)"),
        ("prior p(t) ~ Point(0) + iid(Point(1), 2)", "same variables"),
        ("family F(r in (0, inf)) on x in (0, inf) = exp(-r * x)", "at r = 2 it totals 0.5"),
        ("family F(r in (0, inf)) on x in (0, inf) = r", "totals inf"),
        ("family F(r in Real) on x in (0, 1) = 1 + r * (x - 0.5)", "negative"),
        ("model m(t in Real) { x ~ Poisson(t) }", "outside its domain at t = -"),
        (
            # The coordinate that goes wrong has neither the least nor the greatest of any number.
            "let a = [0.1, 0.5, 5, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6]\n"
            "let b = [0.05, 0.8, 2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]\n"
            "model m(t in [0, 1]) { x ~ Normal(a, sd = a - b * t) }",
            "outside its domain",
        ),
        ("model m(t in (0, 2)) { x ~ iid(Bernoulli(t), 3) }", "outside its domain"),
        ("model m(t in Real) { x ~ 2 * Normal(t, sd = 1) }", "totals 2"),
        ("model m(t in Real) { x ~ t * Point(0) + (1 - t) * Point(1) }", "negative"),
        ("model m(t in Real) { x ~ Lebesgue(Real) }", "totals inf"),
        ("model m(t in Real) { x ~ t }", "must be a prior"),
    ],
)
def test_a_bad_declaration_is_explained(program, message):
    assert message in failure(program)


def test_whole_masses_add_up_exactly():
    assert value("mass(p)", 'prior p(s in {"a", "b"}) = 1 + (s == "a")') == 3


@pytest.mark.parametrize(
    ("declaration", "expression", "expected"),
    [
        ("family F(b in (0, inf)) on x in (0, b) = 2 * x / b^2", "F(3).E[x]", 2),
        ("family F(a in Real, b in Real) on x in (a, b) = 1 / (b - a)", "F(1, 4).var[x]", 0.75),
        ("family F(n in 1..inf) on j in 1..n = 1 / n", "F(1e6).E[x]", 500000.5),
        ("family F(p in [0, 1]) on x in {0, 1} = p^x * (1 - p)^(1 - x)", "F(1).E[x]", 1),
        (
            "family F(p in (0, 1)) on x in 1..inf = -p^x / (x * log(1 - p))",
            "F(0.5).P[x == 1]",
            0.7213475204444817,
        ),
        (
            "family F(m in Real) on x in Real = exp(m - x - exp(m - x))",
            "F(1e4).E[x]",
            1e4 + 0.5772156649015329,
        ),
        (
            "family F(k in (0, inf), s in (0, inf)) on x in (0, inf) = "
            "k / s * (x / s)^(k - 1) * exp(-(x / s)^k)",
            "F(0.5, 3).E[x]",
            6,
        ),
        (
            "family F(r in (0, inf)) on x in (-r, r) = 2 * sqrt(r^2 - x^2) / (pi * r^2)",
            "F(2).var[x]",
            1,
        ),
        (
            'family F(p in (0, 1)) on x in {"H", "T"} = if x == "H" then p else 1 - p',
            'F(0.3).P[x == "T"]',
            0.7,
        ),
        (
            "prior p(t in Real) = sin(t)^2 / t^2 * exp(-abs(t))",
            "mass(p)",
            2 * 1.1071487177940904 - 0.8047189562170501,
        ),
        ("prior p(t in (0, 1)) = 1 - t^2", "mass(p)", 2 / 3),
        ("prior p(t in [0, inf)) ~ 2 * Point(0) + Exponential(rate = 1)", "mass(p)", 3),
        ("prior p(a, b) ~ Normal([1, 2], sd = 1)", "p.E[a * b]", 2),
        ("prior p(b, a) ~ table(a = [1, 2, 2], b = [3, 4, 5], c = 1..3)", "p.E[a * b]", 7),
        ("prior p(t in {1, 2}) ~ Point(1) + 0 * Point(3)", "mass(p)", 1),
    ],
)
def test_a_declaration(declaration, expression, expected):
    assert value(expression, declaration) == pytest.approx(expected, rel=1e-9)
