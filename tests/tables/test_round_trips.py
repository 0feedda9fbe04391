"""`save` then `read` gives the same table, in every format."""

import datetime
import random
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import blythdsl

ENDINGS = ["csv", "tsv", "parquet", "xlsx", "dta", "sav"]
TEXTS = [
    *["North", "é 北", "NA", "null", "007", "250.10", "TRUE", "1,5", "1,234.5", "12%", "#1", "x^"],
    *["=A1", "'=A1", "-x", "@a", "'", "a;=b", 'a "b"', "a,b", "a\tb", "a\nb", "a\r\nb", " a"],
    *["<r>&</r>", "_x000D_", "http://localhost/", "{=A1}"],
]
MAKERS = {
    "text": lambda chance: chance.choice(TEXTS),
    "code": lambda chance: chance.choice(["250.10", "250.20", "007"]),
    "whole": lambda chance: chance.randrange(-(2**40), 2**40),
    "id": lambda chance: 2**62 + chance.randrange(99),
    "real": lambda chance: chance.gauss(0, 1) * 10.0 ** chance.randrange(-30, 30),
    "ok": lambda chance: chance.random() < 0.5,
    "day": lambda chance: datetime.date(chance.randrange(1850, 2100), 2, 3),
    "moment": lambda chance: datetime.datetime(2024, 5, 6, *(chance.randrange(24) for _ in "hms")),
}


def cells(program, **inputs):
    frame = blythdsl.evaluate(program, inputs=inputs)["t"].to_pandas()
    return {name: [None if x != x else x for x in frame[name].tolist()] for name in frame}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("seed", range(8))
def test_random_tables(ending, seed):
    chance = random.Random(seed)
    rows, gaps = chance.choice([1, 2, 7, 60]), seed % 3 / 3
    given = {
        name: [None if chance.random() < gaps else make(chance) for _ in range(rows)]
        for name, make in chance.sample(sorted(MAKERS.items()), len(MAKERS))
    }
    weights = [chance.random() for _ in range(rows)]
    program = f'save given.weighted[{weights}] to "f.{ending}"\nlet t = read("f.{ending}")'
    found = cells(program, given=pl.DataFrame(given))
    assert found["weight"] == weights
    for name, column in given.items():
        spell = str if name in ("id", "day", "moment") else lambda cell: cell
        assert [x and spell(x) for x in found[name]] == [x and spell(x) for x in column], name


@pytest.mark.parametrize("ending", ENDINGS)
def test_options_are_not_needed_again(ending):
    Path("in.csv").write_text(
        "g;x;day;icd\nAa;1.200,5;01/02/2024;1.10\naa;-99;03/04/2024;1.20\naa;2;;\n"
    )
    options = 'missing = -99, dates = "dmy", labels = "icd", ignore_case = true'
    found = cells(f'save read("in.csv", {options}) to "f.{ending}"\nlet t = read("f.{ending}")')
    assert [found[name] for name in ("g", "x", "day", "icd")] == [
        ["aa"] * 3,
        [1200.5, None, 2],
        ["2024-02-01", "2024-04-03", None],
        ["1.10", "1.20", None],
    ]


def test_text_in_a_worksheet_is_no_formula_or_link():
    blythdsl.evaluate('save t to "f.xlsx"', inputs={"t": {"=name": TEXTS}})
    column = openpyxl.load_workbook("f.xlsx").active["A"]
    assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_files_of_the_first_release(ending):
    path = Path(__file__).parent / "saved-by-0.1.0" / f"table.{ending}"
    found = cells("let t = read(path)", path=path)
    assert found["id"] == ["007", "008", "009", "010"]
    assert found["note"] == ["=A1", "''=b", 'a;b, "c"', "'quoted"]
    assert found["day"] == ["2024-01-05", "2024-02-01", None, "2024-03-01"]
    assert (found["x"], found["ok"]) == ([1.5, -2, None, 40], [True, False, True, False])
    assert found["weight"] == [1, 1, 1, 3]
