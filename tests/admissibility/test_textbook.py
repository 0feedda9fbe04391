"""Textbook verdicts, on both sides of each borderline."""

import pytest
from programs import value

YES, NO, OPEN = "admissible", "inadmissible", "unknown"


def problem(parameters, law, loss="(a - t)^2", names="t", action="a"):
    return f"model m({parameters}) {{ {law} }}\nloss l({names}, {action}) = {loss}\n"


def means(p, spread="sd = 1", loss="norm(a - t)^2"):
    return problem(f"t in Real^{p}", f"x ~ Normal(t, {spread})", loss)


POSITIVE = "t in (0, inf)"
SAMPLE = "x ~ iid(Normal(mu, sd = s), 5)"
BOTH = "mu in Real, s in (0, inf)"
PROBLEMS = {
    "normal": problem("t in Real", "x ~ Normal(t, sd = 1)"),
    "wide normal": problem("t in Real", "x ~ Normal(t, var = 7)"),
    "normal sample": problem("t in Real", "x ~ iid(Normal(t, sd = 2), 5)"),
    "two normals": problem("t in Real", "x ~ Normal(t, sd = 1); y ~ Normal(t, sd = 2)"),
    "positive mean": problem("t in [0, inf)", "x ~ Normal(t, sd = 1)"),
    "bounded mean": problem("t in [-1, 1]", "x ~ Normal(t, sd = 1)"),
    "linex": problem("t in Real", "x ~ Normal(t, sd = 1)", "exp(a - t) - (a - t) - 1"),
    "absolute": problem("t in Real", "x ~ Normal(t, sd = 1)", "abs(a - t)"),
    "poisson": problem(POSITIVE, "x ~ Poisson(t)"),
    "poisson, weighted": problem(
        POSITIVE, "x ~ Poisson(t)", "(a - t)^2 / t", action="a in [0, inf)"
    ),
    "poisson sample": problem(POSITIVE, "x ~ iid(Poisson(t), 4)"),
    "log poisson": problem("t in Real", "x ~ Poisson(exp(t))", "(a - exp(t))^2"),
    "binomial": problem("t in [0, 1]", "x ~ Binomial(10, t)"),
    "bernoulli": problem("t in (0, 1)", "x ~ iid(Bernoulli(t), 6)", "(a - t)^2 / (t * (1 - t))"),
    "gamma": problem(POSITIVE, "x ~ Gamma(3, scale = t)"),
    "lifetimes": problem(POSITIVE, "x ~ iid(Exponential(rate = t), 4)", "(a - 1 / t)^2"),
    "rate": problem(POSITIVE, "x ~ iid(Exponential(rate = t), 4)"),
    "negative binomial": problem(
        "t in (0, 1)", "x ~ NegativeBinomial(3, t)", "(a - 3 * (1 - t) / t)^2"
    ),
    "variance": problem(POSITIVE, "x ~ iid(Normal(0, var = t), 4)"),
    "uniform": problem(POSITIVE, "x ~ iid(Uniform(0, t), 4)"),
    "laplace": problem("t in Real", "x ~ Laplace(t, scale = 1)"),
    "student": problem("t in Real", "x ~ StudentT(3, t, scale = 1)"),
    "laplace scale": problem(POSITIVE, "x ~ Laplace(0, scale = t)"),
    "mean, sd unknown": problem(BOTH, SAMPLE, "(a - mu)^2", "mu"),
    "variance, mean unknown": problem(BOTH, SAMPLE, "(a / s^2 - 1)^2", "s", "a in (0, inf)"),
    "entropy": problem(BOTH, SAMPLE, "a / s^2 - log(a / s^2) - 1", "s", "a in (0, inf)"),
    "two points": problem("t in {0, 1}", "x ~ Normal(t, sd = 1)", "a != t", action="a in {0, 1}"),
    "two rates": problem(
        "p in [0, 1], q in [0, 1]",
        "x ~ Binomial(5, p); y ~ Binomial(7, q)",
        "(a - (p - q))^2",
        "p, q",
    ),
    "2 means": means(2),
    "3 means": means(3),
    "5 means": means(5, "var = 2", "sum((a - t)^2)"),
    "unequal": means(3, "sd = [1, 2, 3]"),
    "100 means": means(100),
    "2 weighted": means(2, loss="sum([1, 5] * (a - t)^2)"),
    "3 weighted": means(3, loss="sum([1, 2, 9] * (a - t)^2)"),
    "3 relative": means(3, loss="sum((a - t)^2 / (1 + t^2))"),
}
S = "sum((x - mean(x))^2)"

WRITTEN = [
    ("normal", "x", YES),
    ("normal", "x / 2 + 3", YES),
    ("normal", "0.999 * x - 50", YES),
    ("normal", "17", YES),
    ("normal", "1.0001 * x", NO),
    ("normal", "x + 0.0005", NO),
    ("normal", "-x / 10", NO),
    ("normal", "sign(x) * max(abs(x) - 1, 0)", NO),
    ("normal", "if abs(x) > 2 then x else 0", NO),
    ("normal", "x + 1.1 * x / (1 + x^2)", NO),
    ("normal", "x^3", NO),
    ("normal", "sin(x)", NO),
    ("normal", "tanh(x)", OPEN),
    ("normal", "x + 2 * x / (2 + x^2)", NO),
    ("normal", "sqrt(2) * sqrt(2) / 2 * x", OPEN),
    ("wide normal", "x", YES),
    ("wide normal", "x + 8 * x / (100 + x^2)", NO),
    ("wide normal", "x + 6 * x / (100 + x^2)", OPEN),
    ("normal sample", "mean(x)", YES),
    ("normal sample", "sum(x) / 6", YES),
    ("normal sample", "sum(x) / 4", NO),
    ("normal sample", "x[1]", NO),
    ("normal sample", "(min(x) + max(x)) / 2", NO),
    ("normal sample", "if abs(mean(x)) < 5^-0.25 then 0 else mean(x)", NO),
    ("two normals", "(4 * x + y) / 5", YES),
    ("two normals", "(x + y) / 2", NO),
    ("positive mean", "x", NO),
    ("positive mean", "max(x, 0)", NO),
    ("positive mean", "0", YES),
    ("positive mean", "x + exp(-x^2 / 2) * sqrt(2 / pi) / (1 + erf(x / sqrt(2)))", OPEN),
    ("bounded mean", "x / 2", NO),
    ("bounded mean", "max(-1, min(1, x))", NO),
    ("bounded mean", "1", YES),
    ("bounded mean", "1.01", NO),
    ("linex", "x", NO),
    ("absolute", "x + 1", NO),
    ("poisson", "x", YES),
    ("poisson", "x / 2", YES),
    ("poisson", "0.9 * x + 1", YES),
    ("poisson", "0", YES),
    ("poisson", "x + 0.5", NO),
    ("poisson", "1.01 * x", NO),
    ("poisson", "0.9 * x - 0.01", NO),
    ("poisson, weighted", "x", YES),
    ("poisson, weighted", "x + 1", NO),
    ("poisson sample", "mean(x)", YES),
    ("poisson sample", "stdev(x)^2", NO),
    ("log poisson", "x", YES),
    ("binomial", "x / 10", YES),
    ("binomial", "(x + sqrt(10) / 2) / (10 + sqrt(10))", YES),
    ("binomial", "(x + 1) / 11", YES),
    ("binomial", "x / 11", YES),
    ("binomial", "1", YES),
    ("binomial", "(x + 1.01) / 11", NO),
    ("binomial", "x / 9", NO),
    ("binomial", "1 - x / 10", NO),
    ("bernoulli", "mean(x)", YES),
    ("bernoulli", "x[1]", NO),
    ("gamma", "x / 4", YES),
    ("gamma", "x / 4 + 1", YES),
    ("gamma", "x / 5 + 1", YES),
    ("gamma", "x / 3", NO),
    ("gamma", "x / 4.01", NO),
    ("gamma", "x / 3.99 + 1", NO),
    ("gamma", "0", NO),
    ("lifetimes", "sum(x) / 5", YES),
    ("lifetimes", "mean(x)", NO),
    ("rate", "1 / mean(x)", NO),
    ("rate", "3 / sum(x)", NO),
    ("rate", "2 / sum(x)", YES),
    ("rate", "1.99 / sum(x)", NO),
    ("laplace", "x", YES),
    ("student", "x", OPEN),
    ("negative binomial", "3 * x / 4", YES),
    ("negative binomial", "x / 2 + 1", YES),
    ("negative binomial", "x", NO),
    ("negative binomial", "0.76 * x", NO),
    ("variance", "sum(x^2) / 6", YES),
    ("variance", "mean(x^2)", NO),
    ("variance", f"{S} / 5", NO),
    ("uniform", "max(x)", NO),
    ("uniform", "5 / 4 * max(x)", NO),
    ("laplace", "x - 0.01", NO),
    ("laplace scale", "abs(x) / 2", YES),
    ("laplace scale", "abs(x)", NO),
    ("mean, sd unknown", "mean(x)", YES),
    ("mean, sd unknown", "mean(x) + 1", NO),
    ("variance, mean unknown", f"{S} / 4", NO),
    ("variance, mean unknown", f"{S} / 6", NO),
    ("entropy", "stdev(x)^2", NO),
    ("2 means", "x", YES),
    ("2 means", "x + [0, 1]", NO),
    ("2 means", "[x[1], x[2] / 2 + 1]", YES),
    ("2 means", "[x[1] / 2 + x[2] / 10, x[2] / 2]", NO),
    ("3 means", "x", NO),
    ("3 means", "0.99 * x", YES),
    ("3 means", "[x[1], x[2], 0]", YES),
    ("3 means", "(x + mean(x)) / 2", YES),
    ("3 means", "(1 - 1 / norm(x)^2) * x", NO),
    ("3 means", "max(0, 1 - 1 / norm(x)^2) * x", NO),
    ("5 means", "(1 - 5.9 / (50 + sum(x^2))) * x", NO),
    ("5 means", "(1 - 6 / (50 + sum(x^2))) * x", OPEN),
    ("5 means", "mean(x) + (1 - 4 / sum((x - mean(x))^2)) * (x - mean(x))", NO),
    ("unequal", "x", NO),
    ("unequal", "x * [1, 1, 0.5]", YES),
    ("2 weighted", "x", YES),
    ("3 weighted", "x", NO),
    ("3 relative", "x", OPEN),
    ("100 means", "x", NO),
    ("100 means", "max(0, 1 - 98 / norm(x)^2) * x", NO),
]

BAYES = [
    ("normal", "(t in Real) = 1", YES),
    ("normal", "(t in Real) = (1 + t^2)^0.5", YES),
    ("normal", "(t in Real) = (1 + t^2)^0.501", NO),
    ("normal", "(t in Real) = abs(t) * log(3 + t^2)", YES),
    ("normal", "(t in Real) = abs(t) * log(3 + t^2)^1.1", NO),
    ("normal", "(t in Real) = exp(t / 2)", NO),
    ("normal", "(t in Real) = exp(t^2 / 4)", NO),
    ("normal", "(t in Real) = 1 + max(t, 0)^2", NO),
    ("normal", "(t in Real) = 1 / (1 + exp(t))", YES),
    ("normal", "(t in Real) = 1 / abs(t) + t^2", OPEN),
    ("normal", "(t) ~ Cauchy(0, scale = 1)", YES),
    ("normal", "(t) ~ Point(0) + Lebesgue(Real)", YES),
    ("normal", "(t) ~ 0.5 * Point(-1) + 0.5 * Point(1)", YES),
    ("normal sample", "(t in Real) = 1 + abs(t)", YES),
    ("normal sample", "(t in Real) = 1 + t^2", NO),
    ("positive mean", "(t in [0, inf)) = 1", YES),
    ("positive mean", "(t in [0, inf)) = t^2", NO),
    ("bounded mean", "(t) ~ 0.5 * Point(-1) + 0.5 * Point(1)", YES),
    ("linex", "(t) ~ Normal(0, sd = 1)", YES),
    ("absolute", "(t) ~ Normal(0, sd = 1)", YES),
    ("poisson", f"({POSITIVE}) = 1 / t", YES),
    ("poisson", f"({POSITIVE}) = t^-0.5", NO),
    ("poisson", "(t) ~ LogNormal(0, sdlog = 1)", YES),
    ("poisson, weighted", f"({POSITIVE}) = 1", YES),
    ("binomial", "(t in (0, 1)) = 1 / (t * (1 - t))", YES),
    ("binomial", "(t) ~ Beta(0.5, 0.5)", YES),
    ("binomial", "(t) ~ 0.5 * Point(0) + 0.5 * Point(1)", OPEN),
    ("gamma", f"({POSITIVE}) = t^-3", YES),
    ("gamma", f"({POSITIVE}) = 1 / t", NO),
    ("uniform", "(t) ~ Gamma(2, rate = 1)", YES),
    ("laplace", "(t in Real) = 1", YES),
    ("rate", f"({POSITIVE}) = t^-3", YES),
    ("rate", f"({POSITIVE}) = 1 / t", NO),
    ("laplace", "(t) ~ Cauchy(0, scale = 1)", YES),
    ("mean, sd unknown", f"({BOTH}) = 1 / s", YES),
    ("variance, mean unknown", f"({BOTH}) = 1 / s", NO),
    ("two points", "(t in {0, 1}) = 1 + t", YES),
    ("two rates", "(p in [0, 1], q in [0, 1]) = 1", YES),
    ("2 means", "(t in Real^2) = 1", YES),
    ("2 means", "(t in Real^2) = (1 + sum(t^2))^0.01", NO),
    ("3 means", "(t in Real^3) = 1", NO),
    ("3 means", "(t in Real^3) = 1 / norm(t)", YES),
    ("3 means", "(t in Real^3) = norm(t)^-0.99", NO),
    ("3 means", "(t) ~ Normal([1, 2, 3], sd = 2)", YES),
    ("5 means", "(t in Real^5) = (1 + sum(t * t))^-1.5", YES),
    ("5 means", "(t in Real^5) = (1 + sum((t - 1)^2))^-1.4", NO),
    ("unequal", "(t in Real^3) = 1", NO),
    ("3 weighted", "(t in Real^3) = 1 / norm(t)", YES),
    ("3 weighted", "(t in Real^3) = norm(t)^-0.9", NO),
    ("100 means", "(t in Real^100) = norm(t)^-98", YES),
    ("100 means", "(t in Real^100) = norm(t)^-97", NO),
]


@pytest.mark.parametrize(("name", "rule", "verdict"), WRITTEN)
def test_written_rule(name, rule, verdict):
    arguments = "x, y" if name == "two normals" else "x"
    found = value("admissibility(d)", f"{PROBLEMS[name]}rule d({arguments}) = {rule}")
    assert found.verdict == verdict, found.reason
    assert bool(found.theorem) == (verdict != OPEN)


@pytest.mark.parametrize(("name", "prior", "verdict"), BAYES)
def test_bayes_rule(name, prior, verdict):
    found = value("admissibility(bayes(g))", f"{PROBLEMS[name]}prior g{prior}")
    assert found.verdict == verdict, found.reason


@pytest.mark.parametrize(
    ("parameters", "law", "loss", "rule"),
    [
        (POSITIVE, "x ~ iid(Normal(0, sd = sqrt(2) * t), 2)", "(a - 2 * t^2)^2", "sum(x^2) / 4"),
        (POSITIVE, "x ~ Gamma(sqrt(2)^2, scale = t)", "(a - 2 * t)^2", "2 * x / 3"),
        ("t in Real", "x ~ Normal(t / sqrt(3), sd = 1)", "(a - t * sqrt(3) / 3)^2", "x"),
        ("t in Real", "x ~ Normal(t + 1e6 * sqrt(2)^2, sd = 1)", "(a - t)^2", "x - 2e6"),
    ],
)
def test_rounding_in_the_model_or_loss_condemns_no_admissible_rule(parameters, law, loss, rule):
    found = value("admissibility(d)", f"{problem(parameters, law, loss)}rule d(x) = {rule}")
    assert found.verdict != NO, found.reason


@pytest.mark.parametrize("a", [-0.25, 0, 0.5, 1, 1.25])
@pytest.mark.parametrize("b", [-0.25, 0, 0.5, 0.75])
def test_linear_rules_for_a_proportion_are_admissible_exactly_in_a_triangle(a, b):
    found = value("admissibility(d)", f"{PROBLEMS['binomial']}rule d(x) = {a} * x / 10 + {b}")
    assert found.verdict == (YES if a >= 0 and b >= 0 and a + b <= 1 else NO), found.reason
