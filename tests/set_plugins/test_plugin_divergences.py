"""A plugin's divergence, against closed forms, the bundled ones and a general optimiser."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from set_guide import BASE, GUIDE, PAGE, X, Y, answer, divergence, least, plugin, refusal, results

import blythdsl
from blythdsl.sets import RELATIVE_ENTROPY, Divergence, divergence_function

NEAR = "hellinger(self, base) <= 0.1"
RICH = BASE * X / (BASE @ X)


def hellinger(p, q):
    return np.sqrt(1 - np.sqrt(np.abs(p * q)).sum())


def changed(**parts):
    return plugin(divergence_function(replace(GUIDE.HELLINGER, **parts)))


def named(name, terms, slopes, **options):
    return plugin(divergence_function(Divergence(name, terms, slopes, **options)))


@pytest.mark.parametrize("program", re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL))
def test_the_programs_of_the_guide(program):
    assert "assert" in program
    blythdsl.evaluate(program, plugins=[GUIDE])


def test_a_function_of_two_tables_has_an_error_that_covers_the_truth():
    found = results("true", "hellinger(t, t.weighted[w * x])").estimate("r")
    assert abs(found.value - hellinger(BASE, RICH)) <= found.error < 1e-12
    assert answer("true", 'hellinger({"a": 1}, {"b": 1})') == pytest.approx(1)


@pytest.mark.parametrize(
    ("parts", "backend"),
    [
        ({}, "cvxpy"),
        ({"curvatures": lambda p, q: np.sqrt(q / p) / p / 4}, "interior point"),
        ({"conic": None}, "interior point with differences"),
    ],
)
def test_every_route_gives_one_projection(parts, backend):
    lines = "hellinger(t.weighted[w * x], self) <= 0.1; P[y == 1] <= 0.6"
    fields = "[f.kl, f.backend, f.optimum, f.gap]"
    kl, used, optimum, gap = answer(
        lines, f"[{fields} for f in [project(t, onto = s)]][1]", changed(**parts)
    )
    rules = (lambda p: hellinger(p, RICH) - 0.1, lambda p: p @ Y - 0.6)
    assert kl == pytest.approx(least(lambda p: divergence(p, BASE), *rules), abs=1e-8)
    assert (used, optimum) == (backend, "global")
    assert gap < 1e-11


def test_the_multiplier_is_the_slope_in_the_radius():
    def field(radius, name):
        return answer(f"2 * hellinger(self, t.weighted[x]) <= {radius}", f"project(t, s).{name}")

    slope = (field(0.20001, "kl") - field(0.19999, "kl")) / 2e-5
    assert field(0.2, "multipliers[1]") == pytest.approx(slope, rel=1e-6)


def test_mass_moves_to_an_outcome_that_the_centre_lacks():
    found = answer(NEAR, "bounds(t.weighted[y], s, P[y == 0]).upper")
    assert found == pytest.approx(1 - 0.99**2, abs=1e-11)


def test_a_reverse_projection_and_a_reconciliation():
    lines = "hellinger(self, t.weighted[w * x]) <= 0.1"
    wanted = least(lambda p: divergence(BASE, p), lambda p: hellinger(p, RICH) - 0.1)
    assert answer(lines, "reverse_project(t, onto = s).kl") == pytest.approx(wanted, abs=1e-8)
    rules = (lambda z: 1 - z[:7] @ X / 90, lambda z: hellinger(z[7:], BASE) - 0.1)
    wanted = least(lambda z: divergence(z[:7], z[7:]), *rules, size=14)
    query, seen = "reconcile(t, sample = seen, truth = s).kl", "set seen { E[x] >= 90 }"
    assert answer(NEAR, query, preamble=seen) == pytest.approx(wanted, abs=1e-8)


def test_an_empty_set_is_explained_by_the_radius_that_it_needs():
    lines, chance = f"{NEAR}\nP[y == 1] >= 0.9", BASE @ Y
    assert answer(lines, "feasible(t, s)") is False
    needed = hellinger(np.array([0.9, 0.1]), np.array([chance, 1 - chance]))
    text = refusal(3, lines, "project(t, onto = s)")
    assert float(re.search(r"no lower than about ([\d.]+)", text)[1]) == pytest.approx(
        needed, abs=1e-3
    )


def test_a_set_of_priors():
    """On two points the ball is an interval of chances, and the worst is the end nearer 1/2."""
    model = """model m(p in [0, 1]) { k ~ Binomial(3, p) }
    loss squared(p, a) = (a - p)^2
    let guess = table(p = [0.2, 0.8], w = [9, 1]).weighted[w]"""
    end = np.sin(np.arcsin(np.sqrt(0.1)) + np.arccos(0.99)) ** 2
    ball, fixed = (
        answer(lines, "minimax(priors = s, on = guess).value", preamble=model)
        for lines in (NEAR, f"P[p > 0.5] == {end:.17g}")
    )
    assert ball == pytest.approx(fixed, abs=1e-8)


def test_a_chi_square_ball_on_many_rows_has_its_closed_form():
    using = named("chi2", lambda p, q: (p - q) ** 2 / q, lambda p, q: 2 * (p - q) / q)
    x = np.random.default_rng(0).random(5000)
    found = answer("chi2(self, base) <= 0.01", "bounds(u, s, E[x]).upper", using, u={"x": x})
    assert found == pytest.approx(x.mean() + 0.1 * x.std(), abs=1e-11)


def test_relative_entropy_has_no_privilege_by_name():
    query = "bounds(t.weighted[y], s, E[x]).upper"
    bundled = results("kl(self, base) <= 0.1", query).estimate("r")
    renamed = plugin(divergence_function(replace(RELATIVE_ENTROPY, name="mine")))
    assert results("mine(self, base) <= 0.1", query, renamed).estimate("r").method == bundled.method
    by_hand = named("mine", lambda p, q: p * np.log(p / q), lambda p, q: 1 + np.log(p / q))
    assert answer("mine(self, base) <= 0.1", query, by_hand) == pytest.approx(
        bundled.value, abs=1e-9
    )


def test_a_divergence_pickles():
    function = pickle.loads(pickle.dumps(divergence_function(GUIDE.HELLINGER)))
    assert function.help.startswith("Hellinger's distance")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"slopes": lambda p, q: 1 - np.sqrt(q / p)}, "but the derivative of its `terms`"),
        ({"slopes": lambda p, q: GUIDE.slopes(p, q) * 1.001}, "but the derivative"),
        ({"slopes": lambda p, q: {}["slope"]}, "its `slopes` raised KeyError"),
        ({"slopes": lambda p, q: None}, "not None"),
        ({"slopes": lambda p, q: p * np.nan}, "is not a number at p ="),
        ({"terms": lambda p, q: GUIDE.terms(p, q).sum()}, "one number for each row"),
        ({"terms": lambda p, q: np.subtract(p, q, out=p)}, "read-only"),
        ({"terms": lambda p, q: GUIDE.terms(p, q) + 1}, "must sum to 0"),
        ({"conic": lambda cp, p, q: cp.sum_squares(p - q)}, "its `conic` gives"),
        ({"conic": lambda cp, p, q: cp.sum(cp.sqrt(p))}, "convex to cvxpy"),
        (
            {
                "terms": lambda p, q: np.log1p((p / q - 1) ** 2),
                "slopes": lambda p, q: 2 * (p - q) / (q**2 + (p - q) ** 2),
            },
            "strictly convex",
        ),
    ],
)
def test_a_wrong_definition_is_named(parts, words):
    lines = "hellinger(self, t.weighted[x]) <= 0.1"
    text = refusal(2, lines, "project(t, onto = s)", changed(**parts))
    assert "`hellinger` is wrongly defined" in text
    assert words in text


def test_the_order_of_the_arguments_needs_a_true_claim():
    parts = "chi2", lambda p, q: (p - q) ** 2 / q, lambda p, q: 2 * (p - q) / q
    asked = "chi2(base, self) <= 0.1", "project(t, onto = s)"
    assert "must be the first argument" in refusal(2, *asked, named(*parts))
    assert "declared `symmetric`" in refusal(2, *asked, named(*parts, symmetric=True))


def test_a_missing_part_is_refused_at_once():
    with pytest.raises(TypeError, match="needs a function for `slopes`"):
        Divergence("mine", GUIDE.terms, None)
