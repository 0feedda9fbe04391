import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import estimate, failure, value

import blythdsl
from blythdsl.objects.numbers import Estimate

TRUE = [
    "-2^2 == -4",
    "2^3^2 == 512",
    "2^-1 == 0.5",
    "1 - 2 - 3 == -4",
    "12 / 2 / 3 == 2",
    "0.1 + 0.2 == 0.3",
    "1 / 3 * 3 == 1",
    "sqrt(4 / 9) == 2 / 3",
    "1e-3 * 1_000 == 1",
    "0 * inf == 0",
    "inf - inf == undefined",
    "0 / 0 == undefined",
    "-1 / 0 == -inf",
    "log(0) == -inf",
    "sqrt(-1) == undefined",
    "(1 < 0) * undefined == 0",
    "(1 < 0) * 2 * undefined / 0 == 0",
    "(1 > 0) + (2 > 0) == 2",
    "0 < 1 <= 1 < 2",
    "not 0 < 2 < 1",
    "not 1 == 2 and 1 == 1 or false",
    "(if 1 > 0 then 1 else [1][5]) == 1",
    "not (false and [1][5] == 1)",
    "2 in (0, 2] and not 2 in [0, 2) and 2 not in (2, inf)",
    "3 in 1..inf and 2.5 not in 1..inf and inf not in Real",
    '"N" in {"N", "S"} and "1" in {1, 2} and "01" not in {1}',
    "[1, 2] in Real^2 and [1, 2] not in Real^3",
    "([1, 5] in [0, 2]) == [true, false]",
    "1..2 + 1 == [1, 2, 3]",
    "length(3..2) == 0",
    "[1, 2] * [3, 4] + 1 == [4, 9]",
    "[10, 20, 30][2..3] == [20, 30]",
    "[[1, 2], [3, 4]][2, 1] == 3",
    "[i * j for i in 1..3 if i != 2 for j in 1..2] == [1, 2, 3, 6]",
    '{"E": 1, 2: 5}["2"] == 5',
    '{["u", "s"]: 7}["u", "s"] == 7',
    '{k: 2 * k for k in 1..2} == {"1": 2, "2": 4}',
    'normalize({"a": 1, "b": 3}) == {"b": 0.75, "a": 0.25}',
    "min([3, 1, 2]) == 1 and max([1, 5], 3) == [3, 5]",
    "stdev([1, 3, 5]) == 2 and norm([3, 4]) == 5 and mean(1..6) == 3.5",
    "sum(1..1000000) == 500000500000 and sum([]) == 0",
    "unique([3, 1, 3]) == [3, 1]",
    "all([]) and any([false, true]) and not all([true, false])",
    "linspace(0, 1, 11)[4] == 0.3",
    'cut([29, 30, 45], [30, 45], labels = ["a", "b", "c"]) == ["a", "b", "c"]',
    "terms(2, 3, degree = 2) == [2, 3, 4, 6, 9]",
    "(if [true, false] then [1, 2] else 0) == [1, 0]",
    "floor(-0.5) == -1 and sign(-3) == -1 and missing(undefined)",
]


@pytest.mark.parametrize("claim", TRUE)
def test_claim_holds(claim):
    assert np.all(value(claim))
    blythdsl.evaluate(f"assert {claim}")


@pytest.mark.parametrize(
    "name", ["exp", "log", "log1p", "expm1", "sin", "cos", "tanh", "erf", "sqrt", "lgamma"]
)
def test_functions_agree_with_mpmath_on_numbers_arrays_and_columns(name):
    truth = float(getattr(mpmath, name.replace("lgamma", "loggamma"))(mpmath.mpf(7) / 10))
    result = estimate(f"{name}(0.7)")
    assert abs(result.value - truth) <= result.error < 1e-14
    assert value(f"{name}(v)", v=np.array([0.7])) == pytest.approx([truth], rel=1e-14)
    assert value(f"table(x = [0.7]).E[{name}(x)]") == pytest.approx(truth, rel=1e-14)


def test_a_power_too_long_to_keep_exact_is_still_accurate():
    assert value("(1 + 1e-9)^1000000000") == pytest.approx(math.exp(1 - 5e-10), rel=1e-14)


def test_errors_pass_through_arithmetic_to_first_order():
    a, b = Estimate(2.0, 1e-6, "one"), Estimate(np.array([1.0, 4.0]), 1e-7, "two")
    result = estimate("a^3 + sqrt(b)", a=a, b=b)
    assert result.error == pytest.approx(12e-6 + np.array([5e-8, 2.5e-8]), rel=1e-5)
    assert result.method == "one; two"
    assert estimate("sum(b)", b=b).error == pytest.approx(2e-7, rel=1e-6)


def test_cancellation_shows_in_the_error():
    result = estimate("(1 + 1e-20 * pi) - 1")
    assert abs(result.value - 1e-20 * math.pi) <= result.error


fractions = st.fractions(-50, 50, max_denominator=20).filter(bool)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(fractions, fractions, fractions, st.integers(-3, 3))
def test_exact_arithmetic_matches_fractions_and_survives_tracing(a, b, c, n):
    truth = -(a**n) + b * c / a - Fraction(1, 3)
    formula = f"-p^{n} + q * r / p - 1/3"
    assert value(f"{formula} == truth", p=a, q=b, r=c, truth=truth)
    traced = value(f"table(p = [a], q = [b], r = [c]).E[{formula}]", a=a, b=b, c=c)
    assert traced == pytest.approx(float(truth), rel=1e-12, abs=1e-9)


def test_division_in_a_bracket_is_a_true_division():
    assert value("table(x = 1..200).P[x / 49 == floor(x / 49)]") == pytest.approx(4 / 200)


def test_names_inside_brackets():
    t = "let t = table(length = [1, 3], n = [2, 4], `a b` = [5, 7])"
    assert value("t.E[length * length([1, 2])]", t) == 4
    assert value("t.E[`n` * `a b`]", t + "\nlet n = 10") == 19
    assert value("t.E[n - t.E[n]]", t) == 0
    assert "both a variable" in failure(t + "\nlet n = 10\nshow t.E[n]")


def test_a_look_up_by_column():
    preamble = 'let t = table(g = ["a", "b", "b"], i = [1, 2, 2])\nlet m = {"a": 3, "b": 6}'
    assert value("t.E[m[g], [3, 9][i]]", preamble) == pytest.approx([5, 7])


def test_what_has_no_formula_is_computed_point_by_point():
    assert value("table(n = [2, 3]).E[sum(1..n)]") == 4.5
    assert value("table(m = [1, 2]).E[Normal(m, sd = 1).E[x^2]]") == pytest.approx(3.5, rel=1e-10)


def test_an_outer_variable_is_not_captured_by_an_inner_bracket():
    preamble = "let second(m) = Normal(m, sd = 1).E[x^2]\nlet moved(m) = table(x = [0, 2]).E[x * m]"
    assert value("table(x = [1, 3]).E[second(x), moved(x)]", preamble) == pytest.approx([6, 2])


def test_statement_words_are_free_inside_statements():
    preamble = "let f(loss, model) = loss - model\nlet orange = 2; let within_ = 1; let on = 3"
    assert value("f(\n  model = within_,\n  loss = orange + on\n)", preamble) == 4


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_ends_and_continuations(ending):
    lines = [
        "\ufefflet θ = 1 +  # a comment",
        "",
        "  2",
        "let t = table(x = 1..θ)",
        "  # between",
        "  .where[x > 1]",
        "let y = if θ > 1",
        "  then t.E[x]",
        "  else 0",
        "assert y == 2.4",
        "  within 0.2",
    ]
    assert blythdsl.evaluate(ending.join(lines))["y"] == 2.5


def test_a_function_keeps_the_meaning_that_names_had_at_its_declaration():
    assert value("[f([1, 3]), mean]", "let f(v) = mean(v)\nlet mean = 7").tolist() == [2, 7]


def test_a_new_column_is_seen_by_the_next_and_a_replaced_one_is_not():
    added = "table(x = [1, 2]).with[a = 2 * x, x = 0, b = a + x]"
    assert value(f"{added}.column[b]").tolist() == [3, 6]


def test_a_map_of_plain_figures_reads_like_any_other():
    assert value('{1: 0.5, "a: 3": 2, 007: 1e-3}') == value('{(1): 0.5, "a: 3": 2, 7: 1 / 1000}')
