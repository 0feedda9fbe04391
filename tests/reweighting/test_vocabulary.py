"""Each kind of line, against a closed form or cvxpy."""

import math

import numpy as np
import pytest
from programs import failure, value
from scipy.optimize import brentq

PEOPLE = {
    "sex": np.array(list("fmfmfmfm")),
    "area": np.array(list("nnnsssee")),
    "age": np.array([23.0, 35, 47, 52, 61, 29, 38, 70]),
    "pay": np.array([2.0, 3, 5, 4, 6, 1, 3, 2]),
    "w": np.array([1.0, 2, 3, 1, 2, 3, 1, 3]),
}
BASE = PEOPLE["w"] / 16
AGE, PAY = PEOPLE["age"], PEOPLE["pay"]
WOMEN, NORTH, SOUTH = PEOPLE["sex"] == "f", PEOPLE["area"] == "n", PEOPLE["area"] == "s"
EAST = ~(NORTH | SOUTH)


def preamble(lines):
    return f"let people = t.weighted[w]\nset s {{ {lines} }}"


def fit(lines, field=""):
    return value(f"project(people, onto = s){field}", preamble(lines), t=PEOPLE)


def by_cvxpy(constraints):
    import cvxpy

    p = cvxpy.Variable(len(BASE))
    cost = cvxpy.Minimize(cvxpy.sum(cvxpy.rel_entr(p, BASE)))
    cvxpy.Problem(cost, [cvxpy.sum(p) == 1, *constraints(p)]).solve("CLARABEL")
    return p.value


LINES = {
    "E[age] == 40 within 2": lambda p: [AGE @ p <= 42],
    "50 <= E[age] <= 55": lambda p: [AGE @ p >= 50],
    "abs(E[age] - 40) <= 2": lambda p: [AGE @ p <= 42],
    "max(E[age], 12 * E[pay]) <= 36": lambda p: [AGE @ p <= 36, PAY @ p <= 3],
    "E[age] == 10 * E[pay] + 3": lambda p: [AGE @ p == 10 * PAY @ p + 3],
    "E[age, pay] == [50, 4] within 0.1": lambda p: [
        AGE @ p <= 50.1,
        AGE @ p >= 49.9,
        PAY @ p >= 3.9,
    ],
    'E[pay | sex == "f"] == 3': lambda p: [WOMEN * (PAY - 3) @ p == 0],
    'E[pay | sex == "f"] >= E[age | sex == "f"] / 11': lambda p: [
        WOMEN * (PAY - AGE / 11) @ p >= 0
    ],
    "E[pay] / E[age] == 0.09": lambda p: [PAY @ p == 0.09 * AGE @ p],
    'share[sex]["f"] >= 0.7': lambda p: [WOMEN @ p >= 0.7],
    "share[area] <= 0.34": lambda p: [each @ p <= 0.34 for each in (NORTH, SOUTH, EAST)],
    'share[sex] == {"m": 0.3, "f": 0.7} within 0.05': lambda p: [WOMEN @ p >= 0.65],
    '{"m": 0.3, "f": 0.7} == share[sex] within 0.05': lambda p: [WOMEN @ p >= 0.65],
    '100 * share[sex] == {"m": 30, "f": 70}': lambda p: [WOMEN @ p == 0.7],
    "share[area] >= 0.9 * base.share[area]; E[age] == 35": lambda p: [
        AGE @ p == 35,
        *(each @ p >= 0.9 * each @ BASE for each in (NORTH, SOUTH, EAST)),
    ],
    'share[sex | area == "n"] == {"f": 0.5, "m": 0.5}': lambda p: [NORTH * (WOMEN - 0.5) @ p == 0],
    'share[sex, age > 40] == {"f": {0: 0.1, 1: 0.2}, "m": {0: 0.3, 1: 0.4}}': lambda p: [
        WOMEN @ p == 0.3,
        (WOMEN & (AGE > 40)) @ p == 0.2,
        (~WOMEN & (AGE > 40)) @ p == 0.4,
    ],
    "total[pay] == 64": lambda p: [PAY @ p == 4],
    "total[1] == 20; total[pay] == 80": lambda p: [PAY @ p == 4],
    "E[age] == 51; 0.6 <= ratio <= 1.5": lambda p: [
        AGE @ p == 51,
        p >= 0.6 * BASE,
        p <= 1.5 * BASE,
    ],
    "E[age] == 52; prob <= 0.2": lambda p: [AGE @ p == 52, p <= 0.2],
    "total[1] == 100; weight >= 10": lambda p: [p >= 0.1],
    "E[age] == 51; prob <= 1.5 * base.probs": lambda p: [AGE @ p == 51, p <= 1.5 * BASE],
    "E[age] == 51; prob / base.probs <= 1.5": lambda p: [AGE @ p == 51, p <= 1.5 * BASE],
    "ratio == 1 within 0.5; E[age] == 51": lambda p: [
        AGE @ p == 51,
        p >= BASE / 2,
        p <= 1.5 * BASE,
    ],
    "prob[1] >= prob[2]": lambda p: [p[0] >= p[1]],
    "[P[pay == k] <= 0.19 for k in 1..6]": lambda p: [(k == PAY) @ p <= 0.19 for k in range(1, 7)],
    "E[age] <= 30 or E[age] >= 50": lambda p: [AGE @ p >= 50],
    "E[age] == 50; kl(self, base) <= 1": lambda p: [AGE @ p == 50],
    "1 < 2": lambda p: [],
}


@pytest.mark.parametrize("lines", LINES)
def test_a_line_means_what_it_says(lines):
    assert fit(lines, ".probs") == pytest.approx(by_cvxpy(LINES[lines]), abs=1e-4)


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        ("E[age] == 50", 16),
        ('count[sex] == {"f": 60, "m": 40}', 100),
        ('count[sex] == {"f": 60, "m": 40} within 2', 100),
        ('count[sex]["f"] == 60; count[sex]["m"] == 40', 100),
        ('count[sex]["f"] == 10', 16),
        ("total[1] == 7", 7),
        ("total[pay] == 64", 16),
    ],
)
def test_counts_and_totals_set_the_total_weight(lines, total):
    assert fit(lines, ".weights").sum() == pytest.approx(total, rel=1e-13)


@pytest.mark.parametrize(
    ("lines", "targets"),
    [
        ("E[3 * age + 7] == {}; E[pay] <= {}; P[pay > 5] <= {}", [160, 2.9, 0.9]),
        ('E[pay | sex == "f"] == {}; total[age] >= {}', [3, 800]),
        ("E[age] == {}; ratio <= {}; ratio >= {}", [51, 1.4, 0.6]),
        ("total[1] == 100; E[age] == 52; weight <= {}", [20]),
        ("sd[age] == {}; E[pay] == {}", [20, 3]),
        ("E[age] == {}; sd[age] == {}; skew[age] == {}", [45, 15, 0.5]),
        ("cvar[age, 0.7] <= {}", [58]),
    ],
)
def test_a_multiplier_is_the_slope_of_the_divergence(lines, targets):
    def kl(moved):
        return fit(lines.format(*moved), ".kl")

    steps = 1e-5 * np.diag(targets)
    slopes = [(kl(targets + step) - kl(targets - step)) / (2 * step.sum()) for step in steps]
    found = fit(lines.format(*targets), ".multipliers")[-len(targets) :]
    assert found == pytest.approx(slopes, rel=1e-5, abs=1e-9)


def test_the_multipliers_of_a_margin_differ_by_the_slope_of_a_transfer():
    women, men = fit('count[sex] == {"f": 60, "m": 40}', ".multipliers")
    assert women - men == pytest.approx(math.log(60 / 40 * 9 / 7) / 100)


def test_a_target_at_the_edge_has_an_infinite_multiplier():
    assert fit("E[age] == 70", ".multipliers").tolist() == [math.inf]


def test_a_bound_on_a_spread_within_a_group_has_its_closed_form():
    # In the group, x is 0 or 1, so the bound fixes the chance of 1, which was 1 / 4.
    chance = 0.5 - math.sqrt(0.25 - 0.4**2)
    within = chance * math.log(4 * chance) + (1 - chance) * math.log((1 - chance) / 0.75)
    found = value(
        "project(table(x = [0, 0, 0, 1, 7], g = [1, 1, 1, 1, 0]), onto = s).kl",
        "set s { sd[x | g == 1] <= 0.4 }",
    )
    assert found == pytest.approx(-math.log(0.2 + 0.8 * math.exp(-within)), abs=1e-9)


@pytest.mark.parametrize("mean", [1e-3, 1e-9, 1e-15, 1e-40])
def test_a_target_near_the_edge_keeps_its_relative_accuracy(mean):
    found = value("project(table(i = 0..2), onto = s)", f"set s {{ E[i] == {mean} }}")
    tilt = brentq(lambda q: q * (1 + 2 * q * mean) / (1 + q * mean + (q * mean) ** 2) - 1, 0.5, 2)
    assert found.probs[2] / found.probs[1] == pytest.approx(tilt * mean, rel=1e-7, abs=0)
    assert found.status == "interior"


def test_rows_of_tiny_weight_can_take_the_mass():
    program = "let t = table(i = 0..2, w = [1, 1e-150, 1e-300]).weighted[w]\nset s { E[i] == 1 }"
    assert value("project(t, onto = s).probs", program) == pytest.approx([1 / 3] * 3, rel=1e-10)


def test_an_outlier_does_not_loosen_the_tolerance():
    program = "let t = table(x = [1, 2, 3, 4, 1e15])\nset s { E[x] == 2 }"
    probs = value("project(t, onto = s).probs", program)
    assert probs[:4] @ [1, 2, 3, 4] == pytest.approx(2, abs=1e-12)


def test_a_single_distribution_is_its_own_projection():
    found = fit("self == t")
    assert found.probs == pytest.approx(np.full(8, 1 / 8), abs=1e-14)
    assert found.kl == pytest.approx(np.mean(np.log(1 / 8 / BASE)), abs=1e-13)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("E[age] < 40", ["closed", "`<=`"]),
        ("ratio > 0.2", ["closed", "`<=`"]),
        ("E[age] != 40", ["closed"]),
        ("E[age]", ["must be a comparison"]),
        ("share[sex] == [0.5, 0.5]", ["never by position"]),
        ('share[sex] == {"f": 0.5, "m": 0.49}', ["0.99", "normalize"]),
        ('share[area] == {"n": 0.5, "s": 0.5}', ['leave out "e"']),
        ('share[sex] == {"f ": 0.5, "m": 0.5}', ['"f"', '"f "']),
        ('share[sex] == {"f": 1.5, "m": -0.5}', ["cannot be -0.5"]),
        ('share[sex]["x"] == 0.5', ['no label "x"']),
        ("prob <= [0.5, 0.5]", ["8 rows"]),
        ("P[age] == 0.5", ["needs an event"]),
        ("E[log(pay - 1)] == 1", ["infinite", "row 6"]),
        ("E[age] == undefined", ["undefined"]),
        ("E[sex] == 1", ["sex"]),
        ("quantile[age, 95] <= 50", ["from 0 to 1"]),
        ("cov[age] == 1", ["two expressions"]),
        ("ratio <= E[age]", ["only be compared with numbers"]),
    ],
)
def test_a_wrong_line_is_refused_with_its_place(lines, words):
    message = failure(f"{preamble(lines)}\nshow project(people, onto = s)", t=PEOPLE)
    assert all(word in message for word in [*words, "line 2"]), message
