"""What an empty set says."""

import numpy as np
import pytest
from programs import failure, value

import blythdsl

TABLE = """let t = table(x = [0, 1, 2, 3, 4, 9], a = ["u", "u", "u", "v", "v", "w"],
  b = ["s", "s", "t", "t", "t", "t"], w = [1, 1, 1, 1, 1, 0])
"""


def program(lines, base="t"):
    return f"{TABLE}set s {{\n{lines}\n}}\nshow project({base}, onto = s)"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("E[x] == 9.5", ["from 0 to 9, not 9.5"]),
        ("E[2 * x + 1] >= 19.0000001", ["from 1 to 19, not >= 19.0000001"]),
        (
            "low: E[x] <= 1\ntail: P[x == 9] >= 0.5",
            ["`low` (line 4)", "`tail` (line 5)", "from 4.5 to 9", "0.111111"],
        ),
        ("E[x] == 2\nE[3 * x] == 7", ["can only be 6, not 7"]),
        (
            'share[a] == {"u": 0.2, "v": 0.2, "w": 0.6}\nratio <= 3',
            ["cap on `ratio` is 3.6,", '"w"'],
        ),
        ('share[a] == {"u": 0.2, "v": 0.2, "w": 0.6}\nratio >= 0.5', ["floor on `ratio` is 0.4,"]),
        ('share[a] == {"u": 0.2, "v": 0.2, "w": 0.3, "z": 0.3}', ['"z"', "no such rows"]),
        ('share[a] == {"u": 0.2, "v": 0.2, "w": 0.6}\nshare[b] == {"s": 0.5, "t": 0.5}', ["0.2"]),
        ('count[a] == {"u": 2, "v": 2, "w": 6}\ncount[b] == {"s": 1, "t": 10}', ["10 and 11"]),
        ("share[a] <= 0.3", ["from 0 to 0.9, not 1"]),
        ("prob <= 0.1", ["0.166667"]),
        ("3 <= E[x] <= 2", ["at least 3 and at most 2"]),
        ("E[x | x > 10] == 11", ["no row"]),
        ('E[x | a == "v"] == 3.5\nP[a == "v"] == 0', ["probability 0"]),
        ("E[x] == 8\nkl(self, base) <= 0.01", ["kl(self"]),
        ("E[x] >= 10 or E[x] <= -1", ["2 alternatives", ">= 10", "<= -1"]),
    ],
)
def test_a_clash_says_what_would_be_attainable(lines, words):
    message = failure(program(lines), 3)
    assert all(word in message for word in words), message
    assert value("feasible(t, s)", f"{TABLE}set s {{\n{lines}\n}}") is False


def test_only_the_lines_that_clash_are_named_each_with_its_place():
    lines = 'fine: P[b == "s"] <= 0.9\nlow: E[x] <= 1\nalso: ratio <= 50\ntail: P[x == 9] >= 0.5'
    with pytest.raises(blythdsl.BlythError) as caught:
        blythdsl.evaluate(program(lines))
    assert [note.span.line for note in caught.value.diagnostic.notes] == [5, 7]
    assert "`fine`" not in str(caught.value)


def test_rows_of_weight_0_are_blamed_when_they_would_have_served():
    message = failure(program("E[x] == 5", "t.weighted[w]"), 3)
    assert "from 0 to 4" in message
    assert "weight 0" in message


def test_a_clash_in_a_comprehension_names_the_loop_value():
    text = f"{TABLE}set s(m) {{ E[x] == m }}\nshow [project(t, onto = s(m)).kl for m in [3, 12]]"
    assert "m = 12" in failure(text, 3)


def test_a_clash_is_found_among_many_rows():
    rng = np.random.default_rng(0)
    data = dict(zip("xyz", rng.normal(size=(3, 120_000)), strict=True))
    lines = "a: E[x] == 0.1; b: E[z] == 0.2; c: E[y] <= 0.2; d: E[x + y] >= 0.5"
    message = failure(f"set s {{ {lines} }}\nshow project(t, onto = s)", 3, t=data)
    assert "`a` (line 1), `c` (line 1) and `d` (line 1) together" in message


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('count[a]["u"] == 50', "the total weight is 6, the base's"),
        ("n: total[1] == 60\nweight <= 9", "the total weight is 60, as `n` (line 4) sets it"),
        (f"E[{'+'.join(f'x^{k}' for k in range(1, 20))}]==-1", "meets `E[x^1+x^2+"),
    ],
)
def test_a_clash_names_what_it_rests_on(lines, words):
    assert words in failure(program(lines), 3)


def test_bands_on_counts_take_a_total_that_suits_them_all():
    first = 'count[a] == {"u": 100, "v": 200, "w": 300} within 5'
    second = 'count[b] == {"s": 60, "t": 550} within 3'
    for lines in (f"{first}\n{second}", f"{second}\n{first}"):
        setup = f"{TABLE}set s {{\n{lines}\n}}"
        assert value("project(t, onto = s).total[1]", setup) == pytest.approx((604 + 615) / 2)


def test_a_target_in_a_gap_is_given_no_false_limit():
    message = failure(program("E[x] == 2.5\nvar[x] == 0"), 3)
    assert "no lower than about 0.25, not 0" in message
    assert "2.49" not in message


def test_a_clash_with_a_cap_is_found_among_many_rows():
    data = dict(zip("abcdef", np.random.default_rng(0).normal(size=(6, 200_000)), strict=True))
    # A cap of 2 allows a shift of length 0.798: three of these fit, and four do not.
    lines = "; ".join(f"{name}: E[{name}] == 0.42" for name in "abcd")
    text = f"set s {{ {lines}; E[e] == 0.01; E[f] <= 1; ratio <= 2 }}\nshow project(t, onto = s)"
    message = failure(text, 3, t=data)
    assert all(f"`{name}` (line 1)" in message for name in "abcd")
    assert "E[e]" not in message
    assert "E[f]" not in message


@pytest.mark.parametrize(("more", "most"), [("", "1.99324"), (', together = "hh"', "1.868")])
def test_a_floor_on_the_entropy_is_told_in_its_own_terms(more, most):
    program = f"""let t = table(hh = [1, 1, 2, 2, 3, 3, 4, 5], x = [1, 4, 2, 7, 3, 9, 5, 8])
    set s {{ E[x] == 6; entropy(self) >= 2.05 }}
    show project(t, onto = s{more})"""
    message = failure(program, 3)
    assert f"can be no higher than about {most}" in message
    assert "not >= 2.05" in message
