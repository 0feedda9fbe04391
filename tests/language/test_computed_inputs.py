"""A computed input's error reaches whatever is computed from it."""

import json
import math
import pickle

import mpmath
import pytest
from programs import estimate, failure, value
from scipy.stats import norm, poisson

import blythdsl
from blythdsl.cli import main
from blythdsl.evaluator.place import Place
from blythdsl.objects.estimates import Estimate
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.integrals import Integration

TEST = """
model m(mu in Real) { x ~ Normal(mu, sd = 1) }
loss wrong(mu, a in {0, 1}) = a != (mu > 0)
rule cut(x, k) = x > k
"""
SQUARES = "model m(mu in Real) { x ~ Normal(mu, sd = 1) }\nloss sq(mu, a) = (a - mu)^2\n"


def near(truth, error=1e-6, **labels):
    return Estimate(truth + 0.9 * error, error, "search", **labels)


CASES = [
    ("", "Normal(0, sd = 1).P[x > c]", norm.sf),
    ("", "Normal(0, sd = 1).P[x in [0, c]]", lambda c: norm.cdf(c) - 0.5),
    ("", "Normal(0, sd = c).P[x > 1]", lambda c: norm.sf(1 / c)),
    ("", "Normal(c, sd = 1).cdf(0)", lambda c: norm.sf(c)),
    ("", "Normal(0, sd = 1).E[c]", lambda c: c),
    ("", "Normal(0, sd = 1).quantile[x, c / 2]", lambda c: norm.ppf(c / 2)),
    ("", "table(y = [c, 1]).E[y]", lambda c: (c + 1) / 2),
    ("let d = [Normal(c, sd = 1)]", "d[1].E[x]", lambda c: c),
    ("let d = c / 2 * Point(1) + (1 - c / 2) * Point(0)", "d.E[x]", lambda c: c / 2),
    ("let f(k) = Normal(0, sd = 1).P[x > 2 * k]", "f(c)", lambda c: norm.sf(2 * c)),
    ("let f(t) = t^2 - c", "root(f, 0, 2)", math.sqrt),
    ("prior p(u in (0, c)) = u", "mass(p)", lambda c: c**2 / 2),
    (TEST, "risk(fix(cut, k = c), mu = 0)", norm.sf),
    (TEST + "rule r(x) = x > c\nlet first = risk(r, mu = 0)", "risk(r, mu = 0)", norm.sf),
    (TEST + "rule r(x) = x > 0", "risk(r, mu = c)", norm.sf),
    (SQUARES + "prior p(mu) ~ Normal(c, sd = 1)", "posterior(p, x = 0).E[mu]", lambda c: c / 2),
    (SQUARES + "prior p(mu) ~ Normal(c, sd = 1)\nlet b = bayes(p)", "b(0)", lambda c: c / 2),
    (
        "model m(mu in Real) { x ~ Normal(mu, sd = c) }\nloss l(mu, a) = c * (a - mu)^2\n"
        "rule r(x) = x",
        "risk(r, mu = 0)",
        lambda c: c**3,
    ),
    ("set s { E[y] == c }", "project(table(y = [0, 2]), onto = s).P[y > 1]", lambda c: c / 2),
    (
        "let g(t) = Normal(t, sd = c).quantile[x^3, 0.5] + c",
        "table(y = [1, 2]).E[g(y)]",
        lambda c: 4.5 + c,
    ),
]


@pytest.mark.parametrize(("preamble", "expression", "truth"), CASES, ids=[c[1] for c in CASES])
def test_the_error_covers_and_is_tight(preamble, expression, truth):
    found = estimate(expression, preamble, c=near(1.2345))
    missed = abs(found.value - truth(1.2345))
    assert missed <= found.error <= 2.5 * missed


def test_an_accurate_input_with_a_steep_effect():
    c = near(1000.00012345, 1e-8)
    found = estimate("Normal(1000, sd = 0.001).P[x > c]", c=c)
    assert abs(found.value - norm.sf(0.12345)) <= found.error < 1e-5


def test_opposite_effects_do_not_cancel():
    low, high = Estimate(-1 - 1e-6, 1e-6, "search"), Estimate(1 + 1e-6, 1e-6, "search")
    found = estimate("Normal(0, sd = 1).P[low < x < high]", low=low, high=high)
    assert abs(found.value - (1 - 2 * norm.sf(1))) <= found.error + 1e-12


@pytest.mark.parametrize("event", ["x < c", "x == c"])
@pytest.mark.parametrize("c", [Estimate(2 - 2e-12, 1e-11, "search"), near(2, 1e-11), near(2)])
def test_a_jump_is_covered(event, c):
    found = estimate(f"Poisson(3).P[{event}]", c=c)
    truth = poisson.cdf(1, 3) if "<" in event else poisson.pmf(2, 3)
    assert abs(found.value - truth) <= found.error + 1e-15


def test_a_computed_count_passes_for_a_whole_number():
    assert value("Binomial(5 * c, 0.5).P[x == 0]", c=near(2)) == pytest.approx(2**-10)


def test_a_jump_within_a_large_error_is_covered():
    found = estimate("Poisson(3).P[x < c]", c=near(2))
    assert found.error == pytest.approx(poisson.pmf(2, 3))


@pytest.mark.parametrize(
    ("preamble", "expression", "truth"),
    [
        ("let d = Poisson(3)", "d.P[x <= d.quantile[x, 0.9]]", poisson.cdf(5, 3)),
        ("let d = Poisson(3)", "d.P[sqrt(x) <= d.quantile[sqrt(x), 0.9]]", poisson.cdf(5, 3)),
        ("let t = table(y = [0.1, 0.2, 0.7])", "t.P[3 * y <= t.quantile[3 * y, 0.5]]", 2 / 3),
        ("", "table(y = [c, 5]).P[y <= c]", 0.5),
        ("let n = ceil(c) + 1", "Binomial(n, 0.5).P[x == n]", 1 / 8),
    ],
)
def test_a_tie_by_construction_stays_tight(preamble, expression, truth):
    found = estimate(expression, f"let used = c\n{preamble}", c=near(1.2345))
    assert found.value == pytest.approx(truth, abs=1e-12)
    assert found.error < 1e-11


def test_a_convergence_that_turns_on_an_input_is_refused():
    program = "prior p(u in (0, 1)) = u^-c\nshow mass(p)"
    assert "turns on a computed number" in failure(program, 3, c=near(1))


@pytest.mark.parametrize(("error", "runs"), [(1e-15, 1), (1e-12, 2), (1e-6, 3)])
def test_the_cost_follows_the_error(monkeypatch, error, runs):
    solve, solved = Place.solve, []
    monkeypatch.setattr(Place, "solve", lambda *given: solved.append(given[1]) or solve(*given))
    value("Normal(0, sd = 1).E[exp(c * x)]", c=near(1.2345678, error))
    assert sum(isinstance(problem, Integration) for problem in solved) == runs


def test_a_shown_record_has_the_error(tmp_path, capsys):
    program = tmp_path / "p.bdt"
    program.write_text(
        "model m(p in [0, 1]) { x ~ Bernoulli(p) }\nloss sq(p, a) = (a - p)^2\n"
        "let f(t) = cos(t) + 1e6\nlet c = minimize(f, 2, 4).at\n"
        "rule r(x) = c\nshow worst_risk(r)"
    )
    main(["run", "--json", str(program)])
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert abs(result["value"]["value"] - math.pi**2) <= result["error"]["value"]


def test_an_object_with_inputs_pickles():
    results = blythdsl.evaluate("prior p(u) ~ Normal(c, sd = 1)", inputs={"c": near(1)})
    assert pickle.loads(pickle.dumps(results["p"]._value)).made_from


@pytest.mark.parametrize(
    "expression",
    ["2 * c", "[1, c][2]", "c > 0", "if ok then 1 else 2", "Normal(c, sd = 1).E[x]", "f(1)"],
)
def test_evidence_is_the_weakest_used(expression):
    program = f"let ok = c > 0\nlet f(t) = t < c\nlet a = {expression}\nlet b = pi\nlet e = 1 / 3"
    results = blythdsl.evaluate(program, inputs={"c": near(1, evidence=Evidence.SAMPLED)})
    assert [str(results.evidence(name)) for name in "abe"] == ["sampled", "computed", "proved"]


def test_a_steep_query_magnifies_the_last_digits_of_a_root():
    preamble = "let Z = Normal(0, sd = 1)\nlet g(c) = Z.cdf(c) - 0.975\nlet c = root(g, 0, 9)"
    found = estimate("log(Z.P[x > 25 * c])", preamble)
    with mpmath.workdps(30):
        truth = mpmath.log(mpmath.ncdf(-25 * mpmath.sqrt(2) * mpmath.erfinv(mpmath.mpf("0.95"))))
    assert abs(found.value - truth) <= found.error < 1e-9


def test_an_error_that_spans_whole_numbers_reaches_the_query():
    program = """
model m(mu in {2.5e9, 2.557e9}) { x ~ Normal(mu, sd = 3e7) }
loss wrong(mu, a in {0, 1}) = a != (mu == 2.557e9)
rule above(x, c) = x > c
let size(c) = risk(fix(above, c = c), mu = 2.5e9)
let errors(c) = 0.8 * size(c) + 0.2 * risk(fix(above, c = c), mu = 2.557e9)
"""
    found = estimate("size(minimize(errors, 2.38e9, 2.71e9).at)", program)
    exact = math.erfc((1.9 / 2 + math.log(4) / 1.9) / math.sqrt(2)) / 2
    assert abs(found.value - exact) <= found.error < 1e-5
