"""A plugin's functionals, on tables and in sets, against a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import brentq
from set_guide import BASE, GUIDE, X, Y, answer, divergence, least, plugin, refusal, results

import blythdsl
from blythdsl.sets import table_functional


def concentration(p, x):
    """Herfindahl's index."""
    return p @ p


def concentration_gradient(p, x):
    return 2 * p


def mean_gap(p, x):
    """Gini's mean difference."""
    return p @ abs(x[:, None] - x) @ p


def mean_gap_gradient(p, x):
    return 2 * abs(x[:, None] - x) @ p


def slope(p, x, y):
    """Of the least-squares line."""
    return p @ ((x - p @ x) * y) / (p @ (x - p @ x) ** 2)


def slope_gradient(p, x, y):
    a, b = x - p @ x, y - p @ y
    return a * (b - slope(p, x, y) * a) / (p @ a**2)


MINE = plugin(
    functionals=[
        table_functional(
            "hhi", concentration, concentration_gradient, curvature="convex", limits=(0, 1)
        ),
        table_functional("gap", mean_gap, mean_gap_gradient, curvature="concave"),
        table_functional("slope", slope, slope_gradient, expressions=2),
    ]
)
CONVEX = {
    "hhi[x] <= 0.16; E[x] >= 60": [lambda p: p @ p - 0.16, lambda p: 60 - p @ X],
    "gap[x] >= 55": [lambda p: 55 - mean_gap(p, X)],
}
QUERIES = {
    "project(t, onto = s)": ("kl", lambda p: divergence(p, BASE)),
    "reverse_project(t, onto = s)": ("kl", lambda p: divergence(BASE, p)),
    "bounds(t, s, E[log(x)])": ("lower", lambda p: p @ np.log(X)),
}


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("lines", CONVEX)
def test_a_convex_line_has_a_global_optimum(lines, query):
    field, objective = QUERIES[query]
    found, optimum = answer(lines, f"[{query}.{field}, {query}.optimum]", using=MINE)
    assert found == pytest.approx(least(objective, *CONVEX[lines]), rel=1e-6)
    assert optimum == "global"


def test_a_mean_over_a_sphere_is_within_its_error():
    # The sphere about the uniform law lies inside the simplex.
    found = results("hhi[x] <= 0.15", "bounds(t, s, E[x]).upper", using=MINE).estimate("r")
    exact = X.mean() + np.sqrt(0.15 - 1 / 7) * np.linalg.norm(X - X.mean())
    assert abs(found.value - exact) <= found.error < 1e-6


def test_a_line_that_is_not_convex_has_a_local_optimum():
    expression = "[project(t, onto = s).kl, project(t, onto = s).optimum]"
    found, optimum = answer("gini[x] <= 0.3", expression)
    best = least(lambda p: divergence(p, BASE), lambda p: GUIDE.gini(p, X) - 0.3, starts=8)
    assert (found, optimum) == (pytest.approx(best, rel=1e-6), "local")


def test_two_expressions():
    found = answer("slope[x, y] >= 0.005", "project(t, onto = s).kl", using=MINE)
    best = least(lambda p: divergence(p, BASE), lambda p: 0.005 - slope(p, X, Y), starts=8)
    assert found == pytest.approx(best, rel=1e-5)


def test_a_condition():
    kept = Y == 1
    exact = mean_gap(BASE[kept] / BASE[kept].sum(), X[kept])
    assert answer("E[x] >= 0", "t.gap[x | y == 1]", using=MINE) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("lines", "is_feasible"),
    [("hhi[x] <= 0.14", False), ("gap[x] >= 77", False), ("gap[x] >= 75.9", True)],
)
def test_an_empty_convex_set_is_proved_empty(lines, is_feasible):
    assert answer(lines, "feasible(t, s)", using=MINE) == is_feasible


@pytest.mark.parametrize(
    ("gradient", "options", "message"),
    [
        (concentration_gradient, {}, "disagrees with its `value`"),
        (mean_gap_gradient, {"curvature": "convex"}, "declared convex"),
        (mean_gap_gradient, {"limits": (0, 1)}, "outside its `limits`"),
    ],
)
def test_a_wrong_definition_is_refused(gradient, options, message):
    wrong = plugin(functionals=[table_functional("gap", mean_gap, gradient, **options)])
    assert message in refusal(2, "gap[x] <= 0.5", "project(t, onto = s)", using=wrong)


def largest(p, x):
    """The largest part that one row adds to the mean."""
    return (p * x).max()


def largest_gradient(p, x):
    return x * (np.arange(len(x)) == np.argmax(p * x))


def with_conic(form, name="hhi", parts=(concentration, concentration_gradient)):
    return plugin(functionals=[table_functional(name, *parts, curvature="convex", conic=form)])


SQUARES = with_conic(lambda cp, p, x: cp.sum_squares(p))
KINKED = with_conic(lambda cp, p, x: cp.max(cp.multiply(p, x)), "top", (largest, largest_gradient))


def test_a_conic_form_sends_the_line_to_cvxpy():
    lines = "hhi[x] <= 0.16; E[x] >= 60"
    found = results(lines, "project(t, onto = s).kl", using=SQUARES).estimate("r")
    assert found.method.startswith("cvxpy")
    assert found.value == pytest.approx(least(lambda p: divergence(p, BASE), *CONVEX[lines]), 1e-6)


def test_an_extreme_that_leaves_most_rows_at_zero():
    x = np.random.default_rng(1).lognormal(size=500)
    program = "set s { hhi[x] <= 0.02 }\nlet r = bounds(t, s, E[x]).upper"
    found = blythdsl.evaluate(program, {"t": {"x": x}}, plugins=[SQUARES]).estimate("r")

    def best(level):
        # By Lagrange, the weights are in proportion to the excess over one level.
        return (excess := np.maximum(x - level, 0)) / excess.sum()

    exact = best(brentq(lambda level: best(level) @ best(level) - 0.02, 0, 10, xtol=1e-14)) @ x
    assert abs(found.value - exact) <= found.error < 1e-6 * np.ptp(x)


def test_an_optimum_at_a_kink():
    # The line is the same as a cap on each row, which another solver takes.
    for query in ("project(t, onto = s).kl", "bounds(t, s, E[x]).upper"):
        found = results("top[x] <= 6", query, using=KINKED).estimate("r")
        capped = answer("prob <= 6 / base.column[x]", query)
        assert abs(found.value - capped) <= found.error + 1e-10


def test_a_conic_form_of_another_function_is_refused():
    wrong = with_conic(lambda cp, p, x: cp.norm(p))
    assert "its `conic` gives" in refusal(2, "hhi[x] <= 0.15", "project(t, onto = s)", using=wrong)


def test_a_functional_that_is_undefined_on_the_rows_says_so():
    logs = table_functional("logs", lambda p, x: p @ (x * np.log(x)), lambda p, x: x * np.log(x))
    text = refusal(2, "logs[y] <= 0.2", "project(t, onto = s)", using=plugin(functionals=[logs]))
    assert "`logs` is undefined on these rows" in text
