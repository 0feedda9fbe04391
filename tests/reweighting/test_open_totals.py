"""Bands on counts leave the total weight open, and `feasible` and `bounds` cover each total."""

import cvxpy as cp
import numpy as np
import pytest
from programs import failure, value

import blythdsl

SETUP = """
let t = table(g = ["a", "a", "b", "b", "c", "c"], x = [10, 20, 30, 40, 50, 60]).weighted[100]
set census { count[g] == {"a": 300, "b": 300, "c": 300} within 50 }
set cap(c) { weight <= c }
set even { kl(self, base) <= 0.01 }
"""


@pytest.mark.parametrize(("cap", "is_met"), [(140, True), (125, True), (124.99, False)])
def test_a_cap_may_be_met_at_a_lower_total(cap, is_met):
    assert value(f"feasible(t, census and cap({cap}))", SETUP) is is_met


@pytest.mark.parametrize(
    ("quantity", "lower", "upper"),
    [
        ("total[x]", 250 * 90, 350 * 120),
        ("total[1]", 750, 1050),
        ("E[x]", (3500 + 250 * 80) / 850, (250 * 60 + 350 * 60) / 850),
        ("total[x] / total[1]", (3500 + 250 * 80) / 850, (250 * 60 + 350 * 60) / 850),
        ('E[x | g != "c"]', (3500 + 7500) / 600, (5000 + 14000) / 600),
    ],
)
def test_bounds_cover_every_total(quantity, lower, upper):
    setup = f"{SETUP}let b = bounds(t, census, {quantity})"
    assert value("[b.lower, b.upper]", setup) == pytest.approx([lower, upper], rel=1e-12)


def test_an_extreme_member_has_its_own_total():
    setup = f"{SETUP}let b = bounds(t, census, total[x])"
    assert value("[b.at_lower.total[1], b.at_upper.total[1]]", setup) == pytest.approx([750, 1050])
    either = "set s { total[1] == 2 or total[1] == 5 }\nlet b = bounds(t, s, total[x])"
    assert value("b.at_upper.total[x]", SETUP + either) == pytest.approx(300)


@pytest.mark.parametrize(
    ("cap", "words"), [(140, "totals from 750 to 840 have members"), (120, "no other total")]
)
def test_a_projection_that_fails_at_the_middle_names_the_totals_that_work(cap, words):
    assert words in failure(f"{SETUP}show project(t, onto = census and cap({cap}))", 3)


def test_a_ball_is_met_at_another_total_or_the_total_is_asked_for():
    assert value("feasible(t, census and cap(140) and even)", SETUP)
    assert "total[1] == 900" in failure(f"{SETUP}show bounds(t, census and even, E[x])", 3)
    assert "total[1] == 900" in failure(f"{SETUP}show bounds(t, census, total[x]^2)", 3)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_agree_with_a_program_in_the_weights(seed):
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(12) % 3, np.arange(12) % 2, rng.integers(1, 99, 12) + 1000.0 * (seed % 2)
    base = rng.integers(5, 15, 12).astype(float)
    cap, least = rng.integers(22, 40), round(190 * x.mean())
    setup = f"""let t = table(g = {g.tolist()}, h = {h.tolist()}, x = {x.tolist()},
      n = {base.tolist()}).weighted[n]
    set s {{
      count[g] == {{0: 80, 1: 90, 2: 70}} within 20
      share[h] == {{0: 0.45, 1: 0.55}} within 0.02
      weight <= {cap}; 0.4 <= ratio <= 2.5; total[x] >= {least}; E[x | h == 0] <= {x.max() - 9}
    }}
    let b = bounds(t, s, total[x - 20])"""
    w = cp.Variable(12)
    total, shares = cp.sum(w), base / base.sum()
    lines = [cp.abs(cp.sum(w[g == k]) - n) <= 20 for k, n in enumerate([80, 90, 70])]
    lines += [cp.abs(cp.sum(w[h == 0]) - 0.45 * total) <= 0.02 * total, w <= cap, x @ w >= least]
    lines += [w >= 0.4 * shares * total, w <= 2.5 * shares * total]
    lines += [((x - x.max() + 9) * (h == 0)) @ w <= 0]
    ends = [cp.Problem(way((x - 20) @ w), lines).solve() for way in (cp.Minimize, cp.Maximize)]
    assert value("[b.lower, b.upper]", setup) == pytest.approx(ends, rel=1e-6)


@pytest.mark.parametrize("table", ["t", "t.weighted[1]"])
@pytest.mark.parametrize(
    "lines",
    [
        '[abs(count[g][k] - 200) <= 50 for k in ["a", "b", "c"]]',
        "count[g] >= 150; count[g] <= 250",
        'count[g] >= 150; [total[g == k] <= 250 for k in ["a", "b", "c"]]; total[x > 0] <= 900',
    ],
)
def test_a_band_may_be_written_in_several_lines(table, lines):
    setup = f"{SETUP}set s {{ {lines} }}\nlet b = bounds({table}, s, total[x] / 10 - 5)"
    assert value("[b.lower, b.upper]", setup) == pytest.approx([1345, 2995], rel=1e-12)


def test_a_projection_keeps_the_base_total_between_two_lines():
    setup = f"{SETUP}set s(low) {{ total[1] >= low; total[1] <= 1000 }}"
    totals = value("[project(t, onto = s(low)).total[1] for low in [500, 700]]", setup)
    assert totals == pytest.approx([600, 850])


def test_a_union_drops_no_piece_that_another_total_would_fill():
    other = "set other { total[1] == 900; E[x] >= 55 }"
    program = f"{SETUP}{other}\nshow project(t, onto = (census and cap(140)) or other)"
    assert "totals from 750 to 840" in failure(program, 3)
    setup = f"{SETUP}{other}\nlet fit = project(t, onto = (census and cap(120)) or other)"
    assert value("fit.E[x]", setup) == pytest.approx(55)


def test_bands_that_share_no_total_are_both_named():
    program = f"{SETUP}set s {{ 1100 <= total[1] <= 1200 }}\nshow project(t, onto = census and s)"
    assert "different total weights, 750 to 1050 and 1100 to 1200" in failure(program, 3)


def test_totals_in_large_units():
    lines = "729000000.1 <= total[1] <= 1185000000.3; total[x] >= 1e10"
    setup = f"{SETUP}set s {{ {lines} }}\nlet b = bounds(t, s, total[x])"
    assert value("[b.lower, b.upper]", setup) == pytest.approx([1e10, 60 * 1185000000.3], 1e-13)


SHARES = 'share[g] == {"a": 0.6, "b": 0.3, "c": 0.1}'


@pytest.mark.parametrize(
    ("lines", "lower", "upper"),
    [
        (f'500 <= count[g]["a"] <= 650; {SHARES}', 500 / 0.6, 650 / 0.6),
        (f'count[g]["a"] == 500; {SHARES}', 500 / 0.6, 500 / 0.6),
        (f'count[g]["a"] == 600; {SHARES} within 0.05', 600 / 0.65, 600 / 0.55),
        (f'count[g]["a"] >= 550; count[g]["b"] <= 400; {SHARES}', 550 / 0.6, 400 / 0.3),
        (f"total[x == 10] == 200; 100 <= total[x == 20] <= 400; {SHARES}", 500, 1000),
        (f"count[g] <= 900; total[1] >= 700; {SHARES}", 700, 1500),
        ('count[g]["a"] == 300; P[g == "a"] == 0.25', 1200, 1200),
        ("total[x] == 3.6e9; 30 <= E[x] <= 40", 9e7, 1.2e8),
        (f'total[x | g == "a"] == 9000; E[x | g == "a"] == 12; {SHARES}', 1250, 1250),
        (f"total[x] == 15000; {SHARES}", 600, 600),
    ],
)
def test_counts_beside_shares_imply_a_total(lines, lower, upper):
    setup = f"{SETUP}set s {{ {lines} }}\nlet b = bounds(t, s, total[1])"
    assert value("[b.lower, b.upper]", setup) == pytest.approx([lower, upper], rel=1e-11)
    assert value("feasible(t, s)", setup)
    total = 600 if lower <= 600 <= upper else (lower + upper) / 2
    assert value("project(t, onto = s).total[1]", setup) == pytest.approx(total, rel=1e-11)


def test_one_row_among_many_unties_a_count_from_a_share():
    rows = np.arange(20_000)
    columns = {"sex": rows % 2, "other": np.where(rows == 7, 0, rows % 2)}
    program = """let t = table(g = sex, h = other)
    set s(k) { total[k * h + (1 - k) * g] == 10000; share[g] == {0: 0.4999, 1: 0.5001} }
    let found = [project(t, onto = s(k)).total[1] for k in [0, 1]]"""
    found = blythdsl.evaluate(program, inputs=columns).estimate("found")
    assert found.value == pytest.approx([10000 / 0.5001, 20_000])


@pytest.mark.parametrize("query", ["project", "reverse_project"])
@pytest.mark.parametrize(
    ("lines", "target", "place"),
    [
        ("total[1] == n; total[x] == 40000", 1000, 1),
        ("total[x] == n; total[1] == 1000", 40000, 1),
        ("2 * total[1] + 5 == n; total[x] >= 40000; weight <= 230", 2005, 1),
        ("total[1] == n; E[x] == 40; weight <= 2.3 * base.weights", 1000, 1),
        ('count[g] == {"a": n, "b": 300, "c": 400}; total[x] == 39000', 250, 1),
        ('count[g] == {"a": n, "b": 300, "c": 400}; E[x] == 39', 250, 1),
        ("total[x < 25] == n; total[x > 25] == 700; total[x] == 39000", 250, 1),
        (f'count[g]["a"] == n; {SHARES}; total[x] == 26000', 600, 1),
        ('count[g]["a"] == 600; P[g == "a"] == n; total[x] == 30000', 0.6, 2),
        ("total[x] == 40000; E[x] == n", 40, 2),
        ("total[x] == n; E[x] == 40", 40000, 1),
    ],
)
def test_a_multiplier_counts_the_change_in_the_total(query, lines, target, place):
    setup = f"{SETUP}set s(n) {{ {lines} }}\nlet fit(n) = {query}(t, onto = s(n))"
    step = 1e-5 * target
    slope = value(f"(fit({target + step}).kl - fit({target - step}).kl) / {2 * step}", setup)
    found = value(f"fit({target}).multipliers[{place}]", setup)
    assert found == pytest.approx(slope, rel=1e-5, abs=1e-9 / target)


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        ('count[g]["a"] == 500; count[g]["a"] / total[g != "a"] == 1.25', 900),
        ('count[g]["a"] == 500; count[g]["a"] / total[1] == 0.4', 1250),
        ("total[x] == 9e7; total[x] / total[1] == 45", 2e6),
    ],
)
def test_a_ratio_of_totals_is_a_share(lines, total):
    setup = f"{SETUP}set s {{ {lines} }}"
    assert value("project(t, onto = s).total[1]", setup) == pytest.approx(total, rel=1e-12)


def test_a_band_on_the_total_alone_leaves_any_other_line_its_bounds():
    setup = f"{SETUP}set s {{ 500 <= total[1] <= 800 }}"
    means = value("[b.lower, b.upper]", f"{setup}\nlet b = bounds(t, even, E[x])")
    totals = value("[b.lower, b.upper]", f"{setup}\nlet b = bounds(t, s and even, total[x])")
    assert totals == pytest.approx([500 * means[0], 800 * means[1]], rel=1e-9)


def test_reconcile_finds_no_conflict_that_another_total_would_remove():
    program = f"""{SETUP}set believed {{ P[g == "a"] <= 0.27 }}
    assert feasible(t, census and believed)
    show reconcile(t, sample = census, truth = believed).conflict"""
    assert "total[1] == 900" in failure(program, 3)
