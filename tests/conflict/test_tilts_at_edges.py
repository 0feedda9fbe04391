"""Sets on a family whose lines bind at an edge: empty tails, atoms, gaps and bare clashes."""

import math

import numpy as np
import pytest
from programs import failure, value
from scipy import optimize, stats

NORMAL = "Normal(0, sd = 1)"


def fit(base, lines):
    return f"set s {{ {lines} }}\nlet f = project({base}, onto = s)"


BINS = "P[x <= 1] == 0.5; P[1 < x <= 5] == 0.3; P[5 < x <= 10] == 0.2"


@pytest.mark.parametrize(
    ("base", "lines", "quantity", "ends"),
    [
        ("Exponential(rate = 1)", BINS, "E[x]", [1.3, 4]),
        ("Uniform(0, 10)", BINS, "E[x]", [1.3, 4]),
        (NORMAL, "P[-2 <= x <= 3] == 1", "E[x]", [-2, 3]),
        (NORMAL, "P[x > 30] == 0", "E[x]", [-math.inf, 30]),
        (NORMAL, "E[x] == 0; P[-2 <= x <= 3] == 1", "P[x >= 1]", [0, 2 / 3]),
        (NORMAL, "E[x] == 1; E[abs(x)] == 1", "E[x^3]", [1, math.inf]),
        ("Exponential(rate = 1)", "P[x > 10] <= 1e-12", "E[x]", [0, math.inf]),
        ("Exponential(rate = 1)", "E[max(x - 10, 0)] == 0", "P[x >= 10]", [0, 0]),
        ("Exponential(rate = 1)", BINS.replace("0.2", "0.199999"), "E[x]", [1.300005, math.inf]),
        ("Exponential(rate = 1)", "E[x] == 1; P[x > 1e6] == 0", "E[x^2]", [1, 1e6]),
        (NORMAL, "E[x] == 1; var[x] == 1; P[0 < x < 1001] == 1", "E[x^3]", [4, 1003.999]),
        (NORMAL, "2 * E[x] + 1 <= 1.4", "E[x]", [-math.inf, 0.2]),
        ("Poisson(3)", "P[x > 1000] <= 0; E[x] == 3", "E[x^2]", [9, 3000]),
        ("Poisson(3)", "E[x] == 2.5; var[x] == 0.25", "E[x^3]", [17.5, 17.5]),
        ("Poisson(3)", "P[x <= 2] == 0.5; P[5 <= x <= 7] == 0.5", "E[x]", [2.5, 4.5]),
    ],
)
def test_bounds_where_the_lines_leave_part_of_the_base_no_mass(base, lines, quantity, ends):
    program = f"set s {{ {lines} }}\nlet b = bounds({base}, s, {quantity})"
    assert value("[b.lower, b.upper]", program) == pytest.approx(ends, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize(
    ("base", "line", "quantity", "upper"),
    [
        (NORMAL, "E[x] <= 0.2", "E[x]", 0.2),
        (NORMAL, "E[3 * x] <= 0.6", "E[x]", 0.2),
        ("Exponential(rate = 1)", "E[x] == 1.2", "E[x]", 1.2),
        ("Exponential(rate = 1)", "P[x > 3] <= 0.1", "P[x > 4]", 0.1),
        ("LogNormal(0, sdlog = 1)", "E[x] <= 2", "E[x]", 2),
    ],
)
def test_a_line_may_bind_before_the_ball(base, line, quantity, upper):
    program = f"set s {{ kl(self, base) <= 0.5; {line} }}\nlet b = bounds({base}, s, {quantity})"
    assert value("[b.upper, b.attained[2]]", program) == pytest.approx([upper, 1], abs=1e-9)


def test_without_a_ball_it_is_not_said_whether_a_bound_is_attained():
    program = f"set s {{ {BINS} }}\nshow bounds(Uniform(0, 10), s, P[x <= 1]).attained"
    assert "not decided" in failure(program, 3)


def test_a_set_that_is_only_just_empty_is_not_met():
    lines = f"set s {{ {BINS}; E[x] == 4 }}"
    assert not value("feasible(Exponential(rate = 1), s)", lines)
    failure(fit(NORMAL, "E[3 * x] <= 0.6; E[x] >= 0.20000035"), 3)


def test_counts_that_the_lines_force_onto_two_values():
    kl = 0.6 * math.log(0.6 / stats.poisson.pmf(1, 3)) + 0.4 * math.log(
        0.4 / stats.poisson.pmf(6, 3)
    )
    program = fit("Poisson(3)", "E[x] == 3; P[x >= 1] == 1; P[x > 5] == 0.4")
    assert value("f.kl", program) == pytest.approx(kl, abs=1e-12)


CLAIMS = "0.7 * Point(0) + 0.3 * Exponential(rate = 1)"


def test_a_quantile_in_the_continuous_part_of_a_mixed_law():
    tail = 0.3 * math.exp(-2.25)
    found = value("[f.kl, f.multipliers[1]]", fit(CLAIMS, "quantile[x, 0.9] == 2.25"))
    assert found == pytest.approx(
        [stats.entropy([0.1, 0.9], [tail, 1 - tail]), 0.1 - 0.9 * tail / (1 - tail)], abs=1e-8
    )


def test_the_worst_quantiles_of_a_mixed_law():
    tails = [
        optimize.brentq(lambda q: stats.entropy([0.1, 0.9], [q, 1 - q]) - 0.05, *ends, xtol=1e-15)
        for ends in ((0.1, 0.3), (1e-6, 0.1))
    ]
    program = f"set s {{ kl(self, base) <= 0.05 }}\nlet b = bounds({CLAIMS}, s, quantile[x, 0.9])"
    assert value("[b.lower, b.upper]", program) == pytest.approx(
        np.log(0.3 / np.array(tails)), 1e-10
    )


def test_a_quantile_moved_across_a_gap():
    program = fit("0.5 * Uniform(0, 1) + 0.5 * Uniform(3, 4)", "quantile[x, 0.4] >= 2")
    assert value("f.kl", program) == pytest.approx(stats.entropy([0.4, 0.6], [0.5, 0.5]), abs=1e-9)


def test_a_tail_that_a_prior_lacks_does_not_make_a_bound_infinite():
    program = "prior p(x in Real) = abs(x) <= 3\nset s { E[x] == 0 }"
    assert value("bounds(p, s, E[x^2]).upper", program) == pytest.approx(9, rel=1e-8)


@pytest.mark.parametrize(
    ("base", "lines", "is_met"),
    [
        ("LogNormal(0, sdlog = 0.2)", "E[log(x)] == 0; E[x] == 1", False),
        ("Gamma(2, rate = 1)", "E[x] == 1; E[log(x)] == 0", False),
        ("Exponential(rate = 1)", "E[x] / E[x^2] >= 2; E[x] >= 0.5", False),
        ("Uniform(0, 1)", "E[x] == 0.5; E[abs(x - 0.2)] == 0.3", True),
        ("Uniform(0, 4)", "P[2 < x < 3] == 0; quantile[x, 0.5] == 3", False),
    ],
)
def test_lines_that_meet_only_at_a_point_have_no_density(base, lines, is_met):
    assert value(f"feasible({base}, s)", f"set s {{ {lines} }}") == is_met


def test_a_worst_quantile_with_next_to_no_mass_below_it():
    def excess(q):
        return 0.01 * (math.log(0.01) + q) + 0.99 * math.log(0.99 / -math.expm1(-q)) - 0.3

    program = "set s { kl(self, base) <= 0.3 }"
    found = value("bounds(Exponential(rate = 1), s, quantile[x, 0.99]).upper", program)
    assert found == pytest.approx(optimize.brentq(excess, 5, 50, xtol=1e-13), abs=1e-9)


@pytest.mark.parametrize(
    ("base", "mean", "ends"),
    [(NORMAL, "E[x | x > 2]", [2, math.inf]), ("Beta(2, 2)", "E[x | x > 0.9]", [0.9, 1])],
)
def test_a_conditional_mean_whose_event_the_ball_can_empty(base, mean, ends):
    found = value(f"bounds({base}, s, {mean})", "set s { kl(self, base) <= 0.05 }")
    assert [found.lower, found.upper] == pytest.approx(ends, abs=1e-12)
    assert not any(found.attained)
