"""Names and labels in another letter case give what the exact spelling gives, with a note."""

import math

import pytest
from programs import failure, value

import blythdsl

PEOPLE = (
    'let t = table(Region = ["North", "South", "North", "East"], Age = [20, 30, 40, 50], '
    'Length = [1, 2, 3, 4], sex = ["F", "M", "M", "F"], gene = ["AA", "Aa", "aa", "AA"])\n'
)


def answer_and_notes(expression, line=None):
    declared = f"set s {{ {line} }}\n" if line else ""
    results = blythdsl.evaluate(f"{PEOPLE}{declared}let answer = {expression}")
    return results["answer"], " ".join(note.message for note in results.diagnostics)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("t.E[age]", 35),
        ("t.E[`AGE`]", 35),
        ('t.E[col("age")]', 35),
        ("t.E[length * length([1, 2])]", 5),
        ("t.E[length(1..age)]", 35),
        ("t.select[age].E[Age]", 35),
        ("stack([t.select[Age], table(age = [10])]).E[Age]", 30),
        ('resample(t, seed = 1, strata = "SEX").total[1]', 4),
        ('t.P[Region == "north"]', 0.5),
        ('t.P[Region != "NORTH"]', 0.5),
        ('t.where[Region in {"south", "East"}].rows', 2),
        ('t.E[{"f": 1, "m": 3}[sex]]', 2),
        ('t.E[(Region == "north") * length(1..Age)]', 15),
        ('t.E[length({"f": [1, 2], "m": [1]}[sex])]', 1.5),
        ('t.share[Region]["north"]', 0.5),
        ('t.count[Region, sex]["north", "m"]', 1),
        ('(t.share[sex] - {"f": 0.25, "m": 0.5})["f"]', 0.25),
    ],
)
def test_brackets(expression, expected):
    answer, notes = answer_and_notes(expression)
    assert answer == pytest.approx(expected)
    assert "is taken to be" in notes


@pytest.mark.parametrize(
    "line",
    [
        'P[region == "north"] <= 0.3',
        'share[Region] == {"north": 0.3, "SOUTH": 0.35, "East": 0.35}',
        'share[Region]["north"] == 0.3',
        'count[Region, sex] == {"north": {"f": 3, "m": 3}, "south": {"m": 7}, "east": {"f": 7}}',
    ],
)
def test_sets(line):
    answer, notes = answer_and_notes("project(t, onto = s).probs", line)
    assert answer == pytest.approx([0.15, 0.35, 0.15, 0.35])
    assert '"north" is taken to be the label "North" of `Region`' in notes


def test_a_near_miss_in_a_set_gets_a_note():
    _, notes = answer_and_notes("project(t, onto = s).kl", 'P[Region == "Nort"] <= 0.3')
    assert 'did you mean "North"' in notes


def test_case_matters_where_the_whole_column_shows_that_it_does():
    assert value('t.where[gene == "AA"].P[gene == "aa"]', PEOPLE) == 0
    assert value('t.P[gene == "aA"]', PEOPLE) == 0
    assert "no label" in failure(f'{PEOPLE}show t.where[gene == "AA"].share[gene]["aa"]')
    assert value('t.E[if sex == "f" then 1 else if sex == "F" then 2 else 0]', PEOPLE) == 1


def test_a_name_that_means_something_else_or_two_columns_is_left_alone():
    assert value("t.E[age]", f"{PEOPLE}let age = 7") == 7
    assert value("table(Pi = [1], Max = [2]).E[max(pi, 3)]") == math.pi
    assert "no column `age`" in failure("show table(Age = [1], AGE = [2]).E[age]")


@pytest.mark.parametrize(
    "line",
    ["share[a | not missing(a)] == {1: 0.5, 2: 0.5}", "share[a | not missing(a)][1] == 0.5"],
)
def test_a_margin_among_those_who_answered(line):
    preamble = f"let t = table(a = [1, 1, 2, undefined, 2, 1])\nset s {{ {line} }}"
    tilt = math.sqrt(2 / 3)
    ratios = [tilt, tilt, 1 / tilt, 1, 1 / tilt, tilt]
    found = value("project(t, onto = s).probs", preamble)
    assert found == pytest.approx([each / sum(ratios) for each in ratios], abs=1e-10)
