"""Several means on many rows, which are solved on a sample and a rough copy first."""

import numpy as np
import pytest
from programs import estimate, failure, value

ROWS = 120_000
LINES = "E[a] == 0.1; E[b] == -0.1; E[c] >= 0.15; E[d] <= 1"


@pytest.fixture
def data():
    return dict(zip("abcd", np.random.default_rng(0).normal(size=(4, ROWS)), strict=True))


def by_newton(rows, targets, base):
    """The tilt that meets equalities, with every row in double precision."""
    moved, slopes = np.array(rows) - np.array(targets)[:, None], np.zeros(len(rows))
    for _ in range(30):
        probs = base * np.exp(slopes @ moved)
        slopes -= np.linalg.solve(moved * probs @ moved.T, moved @ probs)
    return probs / probs.sum()


def check(lines, data, rows, targets, base=None):
    base = np.ones(ROWS) if base is None else base
    setup = f"set s {{ {lines} }}"
    found = value("project(t.weighted[w], onto = s).probs", setup, t={**data, "w": base})
    assert found == pytest.approx(by_newton(rows, targets, base), rel=1e-8, abs=0)


@pytest.mark.parametrize("zeros", [0, ROWS // 3])
def test_a_slack_line_is_left_out(data, zeros):
    base = np.r_[np.zeros(zeros), np.random.default_rng(1).gamma(4, size=ROWS - zeros)]
    check(LINES, data, [data[k] for k in "abc"], [0.1, -0.1, 0.15], base)


def test_a_line_that_only_the_sample_finds_slack(data):
    data["d"][np.arange(ROWS) % (128 * 73) >= 128] += 1.2
    check(LINES, data, [*data.values()], [0.1, -0.1, 0.15, 1])


def test_offsets_and_conditions(data):
    data["a"] += 15
    rows = [data["a"], data["b"], data["c"], (data["d"] - 0.2) * (data["b"] > 0)]
    lines = "E[a] == 15.1; E[b] == -0.1; E[c] >= 0.15; E[d | b > 0] == 0.2"
    check(lines, data, rows, [15.1, -0.1, 0.15, 0])


@pytest.mark.parametrize("row", [0, 77_777])
@pytest.mark.parametrize("column", ["a", "d"])
@pytest.mark.parametrize(("cell", "words"), [(np.nan, "is missing"), (-np.inf, "is infinite")])
def test_a_cell_with_no_value_is_named(data, row, column, cell, words):
    data[column][row] = cell
    message = failure(f"set s {{ {LINES} }}\nshow project(t, onto = s)", t=data)
    assert f"`{column}` {words} in row {row + 1}" in message
    assert message.startswith("line 1,")


def test_a_cell_past_single_precision(data):
    data["c"][77_777] = -1e60
    setup = f"set s {{ {LINES} }}"
    assert value("project(t, onto = s).E[c]", setup, t=data) == pytest.approx(0.15)


@pytest.mark.parametrize("code", [999, 9999, 7e5])
@pytest.mark.parametrize("rows", [slice(77_777, 77_778), slice(None, None, 10)])
def test_a_code_in_rows_of_weight_0(data, code, rows):
    base, cells = np.ones(ROWS), [data[k].copy() for k in "abc"]
    base[rows], data["a"][rows] = 0, code
    check(LINES, data, cells, [0.1, -0.1, 0.15], base)


def test_each_probability_carries_the_error_of_the_solver(data):
    found = estimate("project(t, onto = s).probs", f"set s {{ {LINES} }}", t=data)
    exact = by_newton([data[k] for k in "abc"], [0.1, -0.1, 0.15], np.ones(ROWS))
    assert (abs(found.value - exact) <= found.error).all()
    assert (found.error < 1e-7 * exact).all()
