"""Summary rows, second tables and codes for no value are caught, and their look-alikes are not."""

import io
import random
from pathlib import Path

import pandas as pd
import pytest
from programs import failure, value


def write(text):
    Path("f.csv").write_text(text.replace(" / ", "\n") + "\n")
    return pd.read_csv(io.StringIO(text.replace(" / ", "\n")), on_bad_lines="skip")


# Each has data whose `x` totals 800.
SUMMARISED = {
    "average": "g,x / a,100 / b,250 / c,400 / d,50 / Average,200",
    "average first": "g,x / Mean,200 / a,100 / b,250 / c,400 / d,50",
    "rounded average": "g,x / a,100 / b,250 / c,450 / Overall,266.7",
    "average between": "g,x / a,100 / b,250 / National average,266.67 / c,450",
    "round average between": "g,x / a,100 / b,250 / Average,200 / c,400 / d,50",
    "total between": "g,x / a,100 / b,250 / Total,800 / c,400 / d,50",
    "named subtotals": "g,x / a,100 / b,200 / Total North,300 / c,450 / d,50 / Total South,500",
    "unlabelled average": "g,x / a,100 / b,250 / c,450 / ,266.67",
    "statistics": "g,x / a,100 / b,250 / c,400 / d,50 / Total,800 / Mean,200 / SD,158.1 / Max,400",
    "subtotals": "r,g,x / N,a,100 / N,b,250 / N Total,,350 / S,c,450 / S Total,,450",
    "subtotals first": "r,g,x / N,All,350 / N,a,100 / N,b,250 / S,All,450 / S,c,400 / S,d,50",
    "group averages": "r,g,x / N,a,100 / N,b,250 / N,Avg,175 / S,c,400 / S,d,50 / S,Avg,225",
    "totals apart": "year,g,x / 1,f,100 / 2,f,250 / 1,m,400 / 2,m,50 / 1,Total,500 / 2,Total,300",
    "margins": "r,g,x / N,f,100 / N,m,250 / N,All,350 / S,f,400 / S,m,50 / S,All,450"
    " / All,f,500 / All,m,300 / All,All,800",
    "counties": "g,x / Essex,353 / a,101 / b,252 / Kent,447 / c,400 / d,47",
    "nation and counties": "g,x / UK,800 / Essex,353 / a,101 / b,252 / Kent,447 / c,400 / d,47",
    "blank subtotals": "g,x / a,101 / b,252 / ,353 / c,400 / d,47 / ,447 / Total,800",
    "in a column of ids": "id,x / 1,100 / 2,250 / Subtotal,350 / 3,400 / 4,50",
    "of more than is shown": "g,x / a,100 / b,250 / c,450 / Total,5000",
    "beside a category": "g,x / Poor,100 / Average,250 / Good,450 / Total,800",
}


@pytest.mark.parametrize("text", SUMMARISED.values(), ids=SUMMARISED)
def test_summary_rows(text):
    frame = write(text)
    assert 'totals = "drop"' in failure('show read("f.csv").total[x]')
    assert value('read("f.csv", totals = "drop").total[x]') == 800
    assert "row of totals" in failure("show t.total[x]", t=frame)


@pytest.mark.parametrize("cells", [("20%", "50%", "70%"), ('"$1,200"', "$800", '"$2,000"')])
def test_a_total_of_amounts_with_signs(cells):
    write("g,x / a,{} / b,{} / Total,{}".format(*cells))
    assert "row of totals" in failure('show read("f.csv").rows')


def test_a_total_behind_descriptions():
    write("g,x / ,Households / County,903 / a,100 / b,203 / c,600")
    assert value('read("f.csv", totals = "drop").where[not missing(g)].total[x]') == 903


@pytest.mark.parametrize(
    "text",
    [
        "g,x / Poor,1 / Average,2 / Good,3",
        "g,x / Very poor,10 / Poor,20 / Average,30 / Good,40 / Excellent,50",
        "g,x / Good,30 / Poor,12 / Average,41",
        "g,x / Shell,380 / Total,260 / BP,240 / Eni,130",
        "g,x / Shell,380 / BP,240 / Eni,130 / Total,260",
        "g,x / Hull,1 / York,2 / All Saints,3 / Bath,7",
        "g,x / Partial,3 / Total,5 / None,2 / Total,4 / Partial,1",
        "g,x / a,0.5 / b,0.25 / c,0.125 / d,0.125",
        "g,x / a,1 / b,1 / c,2 / d,4 / e,8",
        "g,x / a,1 / b,2 /  / c,refused / c,refused / d,1 / d,2 / d,4".replace("refused", "NA"),
    ],
)
def test_look_alikes(text):
    frame = write(text)
    assert value('read("f.csv").rows') == value("t.rows", t=frame) == len(frame)


def test_random_surveys_raise_no_alarm():
    chance = random.Random(1)
    for rows in [5, 8, 12, 30, 100, 2500] * 10:
        frame = pd.DataFrame(
            {
                "rating": chance.choices(["Poor", "Average", "Good", "Both", None], k=rows),
                "sex": chance.choices("fm", k=rows),
                "age": chance.choices(range(18, 90), k=rows),
                "score": chance.choices(range(1, 6), k=rows),
                "x": [round(chance.gauss(50, 20), 1) for _ in range(rows)],
            }
        )
        assert value("t.rows", t=frame) == rows, frame


def test_a_total_far_down():
    numbers = random.Random(2).choices(range(1000), k=5000)
    write("g,x / " + " / ".join(f"a,{x}" for x in numbers) + f" / World,{sum(numbers)}")
    assert "line 5002" in failure('show read("f.csv").E[x]')


@pytest.mark.parametrize(
    "second", ["Annual, / month,x", ", / Annual / month,x", ", / year,mean", " / year,x,z"]
)
def test_a_second_table(second):
    write(f"month,x / 1,1.5 / 2,2.5 / {second} / 2019,24.5 / 2020,18.5")
    message = failure('show read("f.csv").rows')
    assert "second table" in message
    footer = message.partition("`")[2].split("`")[2]
    assert value(f'read("f.csv", {footer}).E[x]') == 2


CODED = "y,x / 1,-99.99 / 2,2.5 / 3,-1.5 / 4,2"


@pytest.mark.parametrize(
    "use",
    [
        *["t.E[x]", "t.P[x > 0]", "t.where[x < 0].rows", "t.P[missing(x)]", "t.quantile[x, 0.5]"],
        *["t.where[y < 2].E[x]", "stack([t, t]).E[x]", "project(t, onto = s)"],
    ],
)
def test_a_code_that_enters_a_result(use):
    frame = write(CODED)
    frame.to_parquet("f.parquet")
    program = f"set s {{ E[x] == 0 }}\nshow {use}"
    assert "-99.99 in row" in failure(program, t=frame)
    for name in ("f.csv", "f.parquet"):
        assert 'missing = ["NA", -99.99]' in failure(f'let t = read("{name}")\n{program}')


@pytest.mark.parametrize(
    "use",
    [
        *["t.E[x | y > 1]", "t.where[x != -99.99].E[x]", "t.E[x | x > -90]", "t.E[x | x > -2]"],
        *["t.weighted[y > 1].E[x]", "t.E[if x < -90 then 1 else x]", "t.E[y] - 1.5"],
    ],
)
def test_a_code_that_does_not(use):
    write(CODED)
    assert value(use, 'let t = read("f.csv")') == 1


def test_a_code_that_a_choice_replaces():
    write("x / -999 / 5 / 7")
    assert value('read("f.csv").E[if x < 0 then 0 else x]') == 4


def test_a_code_is_missing_or_real_as_stated():
    write(CODED.replace("99.99", "999.00")).to_parquet("f.parquet")
    for name in ("f.csv", "f.parquet"):
        assert value(f'read("{name}", missing = -999).E[x | not missing(x)]') == 1
        assert value(f'read("{name}", real = -999).total[x]') == -996


@pytest.mark.parametrize("cells", ["-999 -1200 300", "-999 -850 40", "-99 -20 150 800", "-9 3 5 8"])
def test_numbers_that_only_look_like_codes(cells):
    write("x / " + cells.replace(" ", " / "))
    assert value('read("f.csv").total[x]') == sum(map(int, cells.split()))


@pytest.mark.parametrize(
    "cells", ["-999 0 25000 90000", "-9 -9 1 2 5", "-99 -98 20 85", "-9999 NA"]
)
def test_other_codes(cells):
    write("x / " + cells.replace(" ", " / "))
    assert "far below" in failure('show read("f.csv").E[x | not missing(x)]')


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("g,x / a,57609 / b,68985 / c,126266 / d,78588 / United States,331449", 331448),
        ("g,x / United States,331446 / a,57609 / b,68985 / c,126266 / d,78588", 331448),
        ("g,x / a,28.4 / b,33.3 / c,38.2 / ,100.0", 99.9),
    ],
)
def test_a_total_of_rounded_parts(text, total):
    write(text)
    assert "the sum of the rows" in failure('show read("f.csv").rows')
    assert value('read("f.csv", totals = "drop").total[x]') == pytest.approx(total)


@pytest.mark.parametrize(
    ("cells", "test", "hint"),
    [
        ("Yes / No / Yes", "died == true", 'died == "Yes"'),
        ("T / F / T", "died != 0", 'died == "T"'),
        ("1 / 0 / 1", 'died == "Yes"', "died == 1"),
    ],
)
def test_words_are_not_compared_with_codes(cells, test, hint):
    write(f"died / {cells}")
    assert hint in failure(f'show read("f.csv").P[{test}]')


def test_a_percentage_that_lost_its_sign():
    write("g,x,y / a,12%,12% / b,15,0.15 / c,8%,120%")
    assert "no percent sign" in failure('show read("f.csv", percent = true).E[x]')
    assert value('read("f.csv", percent = true).total[y]') == pytest.approx(1.47)
    assert value('read("f.csv", unit = "%").total[x]') == 35


@pytest.mark.parametrize("doses", [[0, 50, 100, 150], [2**k for k in range(11)]])
def test_a_progression_that_ends_in_its_sum(doses):
    write("arm,dose / " + " / ".join(f"arm {dose},{dose}" for dose in doses))
    assert value('read("f.csv").total[dose]') == sum(doses)


@pytest.mark.parametrize(
    ("cells", "units"),
    [
        ("70 kg / 154 lb / 80 kg", '["kg", "lb"]'),
        ("500 g / 2 kg / 3 kg", '["g", "kg"]'),
        ("$5 / $3 M / $7", '["$", "M"]'),
        ("$5 / €3", '["$", "€"]'),
        ("5 mW / 3 MW", '["mW", "MW"]'),
        ("1.2M / 950000 / 3.4M", '"M"'),
    ],
)
def test_unlike_units_are_not_added(cells, units):
    write(f"x / {cells}")
    assert "whose unit is not that of" in failure(f'show read("f.csv", unit = {units}).total[x]')


def test_one_unit_may_have_several_spellings_and_each_column_its_own():
    write("x,y,z / 70 kg,$1,Bag / 80 Kg,$2*,kg / 90 kgs,3,Box")
    table = 'read("f.csv", unit = ["kg", "Kg", "kgs", "$", "*"])'
    assert value(f"{table}.total[x, y]").tolist() == [240, 6]


def test_names_of_one_unit_are_listed_together():
    write("x,y / 7 years,300 K / 1 yr,290 / 2,0")
    table = 'read("f.csv", unit = [["years", "yr"], ["K", ""]])'
    assert value(f"{table}.total[x, y]").tolist() == [10, 590]


@pytest.mark.parametrize(
    ("cells", "unit", "hint"),
    [
        ("a;Rs.500 / b;Rs.75", "Rs", 'unit = "Rs."'),
        ("a;70 KG / b;80 KG", "kg", 'unit = "KG"'),
        ("a;70 KG / b;80 kg / c;75 kg", "kg", '"KG" is its unit'),
        ("a;1,250 kg / b;2,500 kg", "kg", "decimal"),
    ],
)
def test_a_cell_with_a_unit_names_the_option_that_reads_it(cells, unit, hint):
    write(f"g;x / {cells}")
    assert hint in failure(f'show read("f.csv", unit = "{unit}").total[x]')


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        ("12€50 / 8€ / 3€99", '"€"'),
        ("1h30 / 2h / 3h", '"h"'),
        ("1h30min / 1h 5min", '["h", "min"]'),
    ],
)
def test_digits_are_not_joined_across_a_unit(cells, unit):
    write(f"x / {cells}")
    assert cells.split(" / ")[0] in failure(f'show read("f.csv", unit = {unit}).total[x]')


def test_a_dash_in_an_amount():
    write("x;y / $ -;12,- € / $1.50;3,50 € / $2;1,- €")
    assert value('read("f.csv", unit = ["$", "€"]).total[x, y]').tolist() == [3.5, 16.5]


def test_an_abbreviation_keeps_its_point():
    write("x,y / Rs.500,$.50 / Rs.75,$1")
    assert value('read("f.csv", unit = ["Rs.", "$"]).total[x, y]').tolist() == [575, 1.5]
