import math

import mpmath
import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import special, stats

import blythdsl


@pytest.mark.parametrize(
    ("body", "low", "high", "expected"),
    [
        ("c^2 - 2", 0, 2, math.sqrt(2)),
        ("cos(c) - c", -10, 10, 0.7390851332151607),
        ("c", 0, 1, 0.0),
        ("c - 1", 0, 1, 1.0),
        ("c^3", -1, 2, 0.0),
        ("log(c) + 30", 0, 1, math.exp(-30)),
        ("c * 1e-200 - 3e-200", 0, 10, 3.0),
        ("c - 1e12 - 0.5", 0, 1e13, 1e12 + 0.5),
        ("sign(c - 0.3) * abs(c - 0.3)^(1/3)", 0, 1, 0.3),
        ("sqrt(c) - 0.5", -1, 1, 0.25),
        ("1 / (c - 1) + 1 / 3 * (c > 1) - 1", 0, 5, 2.5),
        ("1 - 2 * exp(-(1000 * (c - 7))^2)", 0, 100, 7 - math.sqrt(math.log(2)) / 1000),
        ("(c - 0.3)^2", 0, 1, 0.3),
        ("c^2 - 0.6 * c + 0.09", 0, 1, 0.3),
        ("sin(c)", 1, "inf", math.pi),
        ("c / (1 + c) - 0.999", 0, "inf", 999),
        ("log(c) - 100", 0, "inf", math.exp(100)),
        ("exp(c) / (1 + exp(c)) - 0.3", "-inf", "inf", math.log(3 / 7)),
        ("floor(c) - 2", 0, 5, 2),
        ("sqrt(2 - c^2)", 0, 3, math.sqrt(2)),
        ("(1 - (1 + c)^(-360)) / c - 360", -0.5, 1, 0),
        ("(1 - ((1 - c) / c)^3) / (1 - ((1 - c) / c)^10) - 0.3", 0.01, 1, 0.5),
    ],
)
def test_a_root_lies_within_its_error(body, low, high, expected):
    found = estimate(f"root(f, {low}, {high})", f"let f(c) = {body}")
    assert abs(found.value - expected) <= found.error + 2e-16 * abs(expected)
    assert found.error <= 1e-12 * abs(expected) + 1e-15


@pytest.mark.parametrize(
    "body", ["(c > 0.3) - 0.5", "1 / (c - 0.3)", "c - 0.3 + 1e-6 * sign(c - 0.3 + 1e-30) + 1e-7"]
)
def test_a_jump_or_a_pole_is_not_a_root(body):
    assert "without passing through 0" in failure(f"let f(c) = {body}\nshow root(f, 0, 1)", 3)


@pytest.mark.parametrize("body", ["c^2 + 1e-9", "exp(-c^2)"])
def test_a_function_that_stays_positive_has_no_root(body):
    assert "no root" in failure(f"let f(c) = {body}\nshow root(f, -100, 100)", 3)


def test_the_root_of_a_query():
    preamble = "let f(c) = Normal(0, sd = 1).cdf(c) - 0.975"
    assert value("root(f, -5, 5)", preamble) == pytest.approx(1.959963984540054, abs=1e-12)


@pytest.mark.parametrize(
    ("body", "low", "high", "least", "at"),
    [
        ("(c - 1)^2 + 3", -5, 5, 3, 1),
        ("c * log(c)", 0, 2, -1 / math.e, 1 / math.e),
        ("abs(c - 0.3) + 1", -5, 5, 1, 0.3),
        ("max(exp(c), 2 - 5 * c) - 1 + 0 * c", 1, 5, math.e - 1, 1),
        ("-c", -5, 5, -5, 5),
        ("c^2 / 1e4 - 2 * exp(-(1e4 * (c - 70))^2)", -100, 100, 0.49 - 2, 70),
        ("c + 1 / (1e12 * c)", 1e-9, 1e9, 2e-6, 1e-6),
        ("if c < 0.3 then 1 else c", 0, 1, 0.3, 0.3),
        ("sqrt(abs(c))", -1, 2, 0, 0),
    ],
)
def test_a_minimum_is_global(body, low, high, least, at):
    found = value(f"minimize(f, {low}, {high})", f"let f(c) = {body}")
    assert found.value == pytest.approx(least, abs=1e-12)
    assert found.at == pytest.approx(at, rel=1e-7, abs=1e-12)


def test_minima_of_random_waves_match_a_dense_grid():
    generator = np.random.default_rng(5)
    grid = np.linspace(-3, 3, 120_001)
    for rates, shifts in generator.uniform(1, 30, (5, 2, 4)).round(3):
        body = " + ".join(f"sin({r} * c + {s})" for r, s in zip(rates, shifts, strict=True))
        dense = np.sin(grid[:, None] * rates + shifts).sum(axis=1).min()
        assert -2e-6 < value("minimize(f, -3, 3).value", f"let f(c) = {body}") - dense < 1e-13


def test_a_minimum_of_a_query_at_a_kink():
    preamble = "let z = Normal(0, sd = 1)\nlet f(c) = max(3 * z.cdf(-c), z.cdf(c - 1))\n"
    preamble += "let g(c) = 3 * z.cdf(-c) - z.cdf(c - 1)"
    assert value("minimize(f, -4, 4).at - root(g, -4, 4)", preamble) == pytest.approx(0, abs=1e-11)


def test_a_function_that_falls_without_bound():
    assert value("minimize(f, 0, 1).value", "let f(c) = log(c)") == -math.inf


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("root(f, 2, 1)", "`low` below `high`"),
        ("minimize(f, 0)", "either `low` and `high`, or `over`"),
        ("minimize(f, 0, 1, over = 0..1)", "either `low` and `high`, or `over`"),
        ("minimize(f, over = Real^2)", "domain of single numbers"),
        ("root(3, 0, 1)", "must be a function"),
        ("minimize(g, 0, 1)", "needs a value for `d`"),
        ("minimize(h, 0, 1)", "must be a number"),
    ],
)
def test_bad_arguments(query, words):
    declarations = "let f(c) = c\nlet g(c, d) = c\nlet h(c) = [c, c]\n"
    assert words in failure(f"{declarations}show {query}")


def least(query, preamble):
    """The value and the place, each with its error."""
    results = blythdsl.evaluate(f"{preamble}\nlet m_ = {query}\nlet v = m_.value\nlet a = m_.at")
    return results.estimate("v"), results.estimate("a")


def covers(found, expected, tolerance):
    return abs(mpmath.mpf(float(found.value)) - expected) <= found.error <= tolerance


@pytest.mark.parametrize(
    ("body", "ends", "function", "near"),
    [
        ("c / (1 - exp(-c)) - 1.0001", "0, 10", lambda c: -c / mpmath.expm1(-c) - 1.0001, 2e-4),
        (
            "1 / c - 1 / (exp(c) - 1) - 0.499",
            "-inf, inf",
            lambda c: 1 / c - 1 / mpmath.expm1(c) - 0.499,
            0.01,
        ),
        (
            "(1 - (1 + c)^(-12)) / c - 11.99",
            "-0.9, 1",
            lambda c: (1 - (1 + c) ** -12) / c - 11.99,
            1e-4,
        ),
        ("1 - (1 - c)^20000 - 0.05", "0, 1", lambda c: 1 - (1 - c) ** 20000 - 0.05, 2.6e-6),
    ],
)
def test_a_root_beside_a_cancellation(body, ends, function, near):
    with mpmath.workdps(40):
        expected = mpmath.findroot(function, (near, 1.1 * near), solver="secant")
        assert covers(estimate(f"root(f, {ends})", f"let f(c) = {body}"), expected, 1e-11)


@pytest.mark.parametrize("sample", [[0.8, 2.9, 1.4, 7.7, 3.1, 0.5], [0.125, 0.5, 1, 2, 8]])
def test_a_box_cox_likelihood(sample):
    def profile(k):
        z = [mpmath.expm1(k * mpmath.log(y)) / k for y in sample]
        variance = mpmath.fsum((each - sum(z) / len(z)) ** 2 for each in z) / (len(z) - 1)
        return len(z) * mpmath.log(variance) / 2 - (k - 1) * mpmath.fsum(map(mpmath.log, sample))

    body = f"{len(sample)} * log(stdev((y^k - 1) / k)) - (k - 1) * sum(log(y))"
    found, at = least("minimize(f, -2, 2)", f"let y = {sample}\nlet f(k) = {body}")
    with mpmath.workdps(50):
        place = mpmath.findroot(lambda k: mpmath.diff(profile, k), (0.1, 0.2), tol=1e-50) + 1e-40
        assert covers(at, mpmath.chop(place, 1e-30), 1e-9)
        assert covers(found, profile(place), 1e-11)


WIEN = 5 + special.lambertw(-5 * math.exp(-5)).real


@pytest.mark.parametrize(
    ("body", "domain", "expected", "place"),
    [
        ("-sin(c) / c", "-10, 10", -1, 0),
        ("-c^2 * exp(-c)", "0, inf", -4 * math.exp(-2), 2),
        ("c^2 * exp(-c)", "0, inf", 0, 0),
        ("c^2 - 5 * c", "-inf, inf", -6.25, 2.5),
        ("-c / (1 + c)", "0, inf", -1, math.inf),
        ("-c", "0, inf", -math.inf, math.inf),
        ("log(c)", "over = (0, 1)", -math.inf, 0),
        ("1 / c", "over = (0, 1)", 1, 1),
        ("c - 5 * (c == 0) - 5 * (c == 1)", "over = (0, 1)", 0, 0),
        ("-(c^700 * (1 - c)^1300)", "0, 1", 0, 0.35),
        ("1 / (c - 0.3)", "0, 1", -math.inf, 0.3),
        ("c^c", "0, 2", math.exp(-1 / math.e), 1 / math.e),
        ("log(1 + exp(c)) - c / 2", "-inf, inf", math.log(2), 0),
        ("(c - 6.6e-34)^2 * 1e60 + 1", "0, 1", 1, 6.6e-34),
        (
            "-1 / (c^5 * (exp(1e-6 / c) - 1))",
            "0, 1",
            -((WIEN * 1e6) ** 5) / math.expm1(WIEN),
            1e-6 / WIEN,
        ),
        ("(c > 1) + (c <= 1) + (c - 3)^2 / 100", "0, 5", 1, 3),
        ("if c <= 0.3 then 1 else c", "0, 1", 0.3, 0.3),
        ("4 * (c > 1) + 5 * (c <= 1) + c", "0.5, 3", 5, 1),
        ("5 * ceil(100 / c) + c", "1, 100", 45, 20),
        ("1000 / c + c / 7", "over = 1..inf", 1000 / 84 + 12, 84),
        ("(c - 2.5)^2", "over = {1, 2.25, 7}", 1 / 16, 2.25),
        ("(c^2 - 2)^2", "-3, 3", 0, math.sqrt(2)),
    ],
)
def test_a_minimum_over_any_domain(body, domain, expected, place):
    found, at = least(f"minimize(f, {domain})", f"let f(c) = {body}")
    assert found.value == pytest.approx(expected, rel=1e-12, abs=1e-20)
    assert at.value == pytest.approx(place, rel=1e-11, abs=1e-14 * (place == 0))


def test_random_pieces_match_their_own_minima():
    """Each piece is a parabola, so its infimum is at its vertex or at one of its ends."""
    generator = np.random.default_rng(2)
    for _ in range(12):
        ends = np.r_[0, np.sort(generator.choice(np.arange(1, 50), 3, replace=False)), 50] / 10
        vertices, levels = generator.integers(0, 50, (2, 4)) / 10
        body = " + ".join(
            f"(c > {low}) * (c <= {high}) * ((c - {vertex})^2 + {level})"
            for low, high, vertex, level in zip(ends, ends[1:], vertices, levels, strict=False)
        )
        expected = ((np.clip(vertices, ends[:-1], ends[1:]) - vertices) ** 2 + levels).min()
        found, _ = least("minimize(f, over = (0, 5])", f"let f(c) = {body}")
        assert found.value == pytest.approx(expected, abs=1e-13)


def test_the_error_covers_a_minimiser_that_rounding_blurs():
    _, at = least("minimize(f, -3, 3)", "let f(c) = c^4 - 4 * c^3 + 6 * c^2 - 4 * c")
    assert covers(at, 1, 0.01)


def test_a_minimum_that_overflow_hides_is_refused():
    program = "let f(c) = log(1 + exp(c)) + (c - 1000)^2\nshow minimize(f, 0, 2000)"
    assert "past 1.8e308" in failure(program, 3)


def test_a_formula_is_proved_and_a_query_searched():
    results = blythdsl.evaluate(
        "let f(c) = c^2 - 2\nlet g(c) = Exponential(rate = c).E[sqrt(x)] - 1\n"
        "let a = root(f, 0, 2)\nlet b = root(g, 0.5, 2)"
    )
    assert results["b"] == pytest.approx(math.pi / 4, abs=1e-10)
    assert [str(results.evidence(name)) for name in "ab"] == ["proved", "searched"]


GAUGE = """
model m(mu in {250, 250.04}) { x ~ Normal(mu, sd = 0.01) }
loss wrong(mu, a in {0, 1}) = a != (mu > 250)
rule above(x, c) = x > c
let errors(c) = risk(fix(above, c = c), mu = 250) + risk(fix(above, c = c), mu = 250.04)
"""


def test_a_narrow_window_of_a_risk():
    found, at = least("minimize(errors, 0, 1000)", GAUGE)
    assert found.value == pytest.approx(2 * special.ndtr(-2), abs=1e-10)
    assert covers(at, 250.02, 1e-5)


def test_a_narrow_window_of_a_bracket():
    preamble = "let f(c) = 0.5 - Normal(c, sd = 0.01).E[exp(-(x - 250)^2 * 1e4)]"
    expected = 250 - math.sqrt(3 * math.log(2 / math.sqrt(3))) / 100
    assert value("root(f, 0, 1000)", preamble) == pytest.approx(expected, abs=1e-9)


def test_a_narrow_window_of_a_query_in_an_integral():
    preamble = "let t = table(y = [700.2, 700.5])\nlet f(c) = t.P[c < y and c > y - 0.25]"
    assert value("Uniform(0, 1000).E[f(x)]", preamble) == pytest.approx(2.5e-4, rel=1e-8)


def test_every_step_of_a_count_of_errors_is_tried():
    generator = np.random.default_rng(3)
    truth = generator.integers(0, 2, 40)
    scores = generator.normal(truth / 2).round(3)
    preamble = f"let t = table(s = {scores.tolist()}, y = {truth.tolist()})\n"
    found, at = least("minimize(f, -100, 100)", preamble + "let f(c) = t.P[(s > c) != y]")
    expected = min(np.mean((scores > c) != truth) for c in (-9, *scores))
    assert found.value == pytest.approx(expected, abs=1e-14)
    assert np.mean((scores > at.value) != truth) == expected
    assert at.error == 0


def test_a_formula_beside_a_query_shows_its_features():
    preamble = "let f(c) = table(y = [c]).E[y] / 1000 - (abs(c - 613) < 0.01)"
    assert value("minimize(f, 0, 1000).value", preamble) == pytest.approx(-0.38701, abs=1e-11)


def test_a_whole_number_for_a_query():
    preamble = "let f(n) = Binomial(n, 0.3).P[x < 2] + n / 100"
    costs = stats.binom.cdf(1, np.arange(1, 31), 0.3) + np.arange(1, 31) / 100
    assert value("minimize(f, over = 1..30).at", preamble) == costs.argmin() + 1


def test_equal_samples_with_no_features_are_refused():
    program = "let f(c) = table(y = [c > 0]).E[y]\nshow minimize(f, 1, 2)"
    assert "at all" in failure(program, 3)


def test_a_likelihood_below_the_range_of_floats():
    preamble = "let z = Normal(0, sd = 1)\nlet f(t) = -z.density(t - 50) * z.density(t + 51)"
    at, size = value("[m.at, log(-m.value)]", preamble + "\nlet m = minimize(f, -3, 3)")
    assert [at, size] == pytest.approx([-0.5, -(50.5**2) - math.log(2 * math.pi)], rel=1e-12)


def test_a_root_where_the_function_underflows():
    found = value("root(f, 0, 2000)", "let f(c) = exp(-c) - exp(900 - 2 * c) / 2")
    assert found == pytest.approx(900 - math.log(2), rel=1e-12)


def test_branches_that_meet_are_no_jumps():
    preamble = "let t = table(y = linspace(0, 10, 3001))\n"
    preamble += "let huber(r) = if abs(r) < 1 then r^2 / 2 else abs(r) - 1 / 2\n"
    preamble += "let f(c) = t.E[huber(y - c)]"
    assert value("minimize(f, -100, 100).at", preamble) == pytest.approx(5, abs=1e-6)


def test_more_steps_than_can_be_visited_are_refused():
    program = "let t = table(y = linspace(0, 10, 3001))\nlet f(c) = t.P[y > c] + c / 10"
    assert "more than 2,000 places" in failure(f"{program}\nshow minimize(f, 0, 10)", 3)


def test_steps_that_do_not_move_are_no_obstacle():
    preamble = "let t = table(y = linspace(0, 10, 3001))\nlet f(c) = t.E[(y >= 6) * (y - c)^2]"
    assert value("minimize(f, 0, 10).at", preamble) == pytest.approx(8, abs=1e-6)


def test_the_least_root_of_a_query_is_in_a_narrow_window():
    preamble = "let f(c) = table(y = [7]).E[max(1 - 100 * abs(y - c), 0)] + c / 100 - 0.5"
    assert value("root(f, 0, 100)", preamble) == pytest.approx(699.5 / 100.01, abs=1e-12)


def test_a_narrow_window_of_a_bayes_rule():
    preamble = """
    model m(t in Real) { x ~ Normal(t, sd = 1) }
    loss l(t, a in {0, 1}) = a != (abs(t - 300) < 1)
    prior vague(t) ~ Normal(0, sd = 1000)
    let decide = bayes(vague)
    let f(x) = -decide(x)
    """
    assert value("minimize(f, -1e6, 1e6).value", preamble) == -1


def test_labels_compared_inside_a_query():
    preamble = 'let t = table(u = ["a", "b"], v = ["a", "c"], y = [3, 9])\n'
    preamble += "let f(c) = t.E[(u == v) * (y - c)^2]"
    assert value("minimize(f, 0, 10).at", preamble) == pytest.approx(3, abs=1e-6)
