"""Files as survey tools, banks and statistical offices export them."""

from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from programs import failure, value

import blythdsl


def reading(text, options=""):
    Path("f.csv").write_text(text.replace(" / ", "\n") + "\n")
    return f'let t = read("f.csv"{options})\n'


def answer(program, question):
    return value(question, program)


# In each, `x` totals 800.
CLEAN = {
    "two rows of descriptions": 'n,x / Progress,How much? / "{""Id"":""n""}","{""Id"":""x""}"'
    " / 1,100 / 2,250 / 3,450",
    "units of dashes": "g,n,x / ,-,- / a,1,100 / b,2,250 / c,3,450",
    "units and dashes": "g,n,x / -,kg,- / a,1,100 / b,2,250 / c,3,450",
    "a rule": "g,n,x / ---,--,--- / a,1,100 / b,2,250 / c,3,450",
    "a unit of thousands": "g,x / ,($000) / a,100 / b,250 / c,450",
    "brackets": 'g,x / a,"(1,234.50)" / b,"2,046.50" / c,(12.00)',
    "whole brackets": "g,x / a,1000 / b,(1610) / c,1415 / d,(5)",
    "all of the above": "g,x / Price,150 / Quality,130 / Brand,120 / All of the above,400",
    "not at all": "g,x / Very,150 / Quite,330 / A little,120 / Not at all,200",
}


@pytest.mark.parametrize("text", CLEAN.values(), ids=CLEAN)
def test_an_export_needs_no_option(text):
    assert answer(reading(text), "t.total[x]") == pytest.approx(800)


def test_a_first_row_of_amounts_is_data():
    program = reading("g,n,x / a,$5,$6 / b,$7,($80.00) / c,$1,$3", ', unit = "$"')
    assert answer(program, "t.total[x]") == -71


@pytest.mark.parametrize(
    "text",
    [
        "g,a,b / p,Inf,-Inf / q,7,8 / r,1,3",
        "g,a,b / p,-5 kg,-6 kg / q,7 kg,8 kg / r,1 kg,3 kg",
        "g,a,b / p,refused,unknown / q,7,8 / r,1,3",
        "g,a,b / f,high,low / m,7,8 / f,1,3",
        "a,b / Less than a year,No children / 1-2 years,2 children / 3-5 years,1 child",
    ],
)
def test_a_first_row_of_odd_answers_is_data(text):
    assert answer(reading(text), "t.rows") == 3


@pytest.mark.parametrize("cells", ["4 / (1) / 7", "4.1 / (5.3) / 7", "-400 / (500) / 7"])
def test_brackets_that_may_mean_something_else_are_refused(cells):
    assert "accountant" in failure(reading(f"x / {cells}") + "show t.E[x]")


def test_years_name_columns_below_titles():
    text = (
        "Source,WDI, /  / Updated,2024-06-28, /  / Country,Code,2020,2021, / A,a,1.5,2, / B,b,3,4,"
    )
    assert answer(reading(text), "t.total[`2020`]") == 4.5


def test_a_year_above_a_repeated_header_starts_a_second_table():
    text = "2023, / g,x / a,1 / b,2 / , / 2024, / g,x / a,10 / b,20"
    assert "second table seems to start on line 6" in failure(reading(text))


def test_a_grand_total_gives_away_round_subtotals():
    text = "g,x / East,300 / a,100 / b,200 / West,500 / a,200 / b,300 / Grand Total,800"
    assert answer(reading(text, ', totals = "drop"'), "t.total[x]") == 800


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_rows_that_were_saved_are_data(ending):
    program = reading("g,x / a,123 / b,277 / Total,400", ', totals = "keep"')
    blythdsl.evaluate(f'{program}save t to "out.{ending}"')
    assert answer("", f'read("out.{ending}").total[x]') == 800


def test_a_point_in_doubt_is_not_settled_by_saving():
    program = reading("g;x / a;1.234 / b;987")
    assert "decimals or thousands" in failure(program + 'save t to "out.csv"')
    blythdsl.evaluate(program + 'save t.where[g == "b"] to "out.csv"')
    assert pd.read_csv("out.csv").x.tolist() == [987]


def test_targets_may_spell_dates_as_the_file_does():
    program = reading("d,x / 01/02/2024,1 / 02/01/2024,2 / 12/31/2024,4")
    program += 'set s { share[d] == {"01/02/2024": 0.5, "02/01/2024": 0.3, "12/31/2024": 0.2} }\n'
    assert answer(program, "project(t, onto = s).E[x]") == pytest.approx(1.9)


def test_a_zone_of_one_digit():
    program = reading("d,x / 2024/12/31 11:30:00 PM GMT+1,1 / 2025/01/01 9:10:00 AM GMT+1,2")
    assert answer(program, 't.total[x | d > "2024-12-31T22:45Z"]') == 2


def test_counts_of_days_are_named_as_a_cause():
    serial = (pd.Timestamp("2025-01-01") - pd.Timestamp("1899-12-30")).days
    program = reading("d / 45657 / 45658") + 'show t.P[d >= "2025-01-01"]'
    assert f"{serial} (from Excel)" in failure(program)


def test_a_trailing_zero_makes_another_code():
    program = reading("c / 250 / 250.0 / 250.0 / 250.00 / 250.1", ', labels = "c"')
    assert answer(program, "t.count[c]") == {250: 1, "250.0": 2, "250.00": 1, 250.1: 1}
    assert answer(program, 't.total[c == "250.0"]') == 2
    assert answer(reading("c / 2 / 2.0 / 2.5 / 5+"), "t.count[c][2]") == 2


def test_a_code_does_not_match_its_value_label_in_silence():
    labels = {"sex": {1: "M", 2: "F"}}
    pyreadstat.write_sav(pd.DataFrame({"sex": [1.0, 2]}), "f.sav", variable_value_labels=labels)
    assert 'write "M" for 1' in failure('show read("f.sav").where[true].P[sex == 1]')


def test_survey_codes_are_seen_below_minus_one():
    program = reading("x / " + " / ".join(map(str, [1, 2, 3, 4, 5] * 5 + [-9, -8, -9, -1])))
    assert "holds -9 in rows 26 and 28 " in failure(program + "show t.E[x]")


CODED = "g,x / a,1 / b,-999 / c,3"


def test_a_cell_computed_from_a_code_may_be_left_out():
    program = reading(CODED) + "let u = t.with[z = 2 * x].with[y = z + 1]\n"
    assert answer(program, 'u.where[g != "b"].E[y]') == 5
    assert answer(program, "stack([u, u]).E[y | x > 0]") == 5


@pytest.mark.parametrize(
    "use",
    [
        "show u.E[y]",
        "show u.share[y]",
        "show u.where[y < 0].rows",
        "show stack([u, u]).select[y].E[y]",
        "set s { E[y] == 0 }\nshow project(u, onto = s)",
        'save u to "out.csv"',
    ],
)
def test_a_cell_computed_from_a_code_enters_no_result(use):
    program = reading(CODED) + "let u = t.with[z = 2 * x].with[y = z + 1]\n"
    assert "is computed from a -999 in `x`" in failure(program + use)
