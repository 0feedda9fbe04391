"""`save` keeps what was read, and loses nothing when it fails."""

import csv
import datetime
import decimal
import json
import os
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import failure, value

import blythdsl
from blythdsl.tables.io.frames import table_from, to_frame

SOURCE = """id,long,price,note,n,w
00123,1234567890123456789,1.50,"a, ""b""
c",7,1
00124,1234567890123456788,2e3,NA,,3
"""
READ = 'let t = read("in.csv").weighted[w]'


@pytest.fixture(autouse=True)
def source(folder):
    Path("in.csv").write_text(SOURCE)


def rows_of(name, separator=","):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_cells_are_kept_as_read(name, separator):
    blythdsl.evaluate(f'{READ}\nsave t to "{name}"')
    added = [["weight", "prob"], ["1", "0.25"], ["3", "0.75"]]
    expected = [row + more for row, more in zip(rows_of("in.csv"), added, strict=True)]
    assert rows_of(name, separator) == expected


def test_cells_are_kept_through_operations():
    parts = "[t.where[w == k].with[twice = 2 * w] for k in [3, 1]]"
    blythdsl.evaluate(f'{READ}\nsave stack({parts}).select[id, price, twice] to "out.csv"')
    assert [row[:3] for row in rows_of("out.csv")[1:]] == [
        ["00124", "2e3", "6"],
        ["00123", "1.50", "2"],
    ]


def test_typed_formats():
    blythdsl.evaluate(f'{READ}\nsave t to "out.parquet"\nsave t to "out.json"')
    first = {"id": "00123", "long": "1234567890123456789", "price": 1.5, "note": 'a, "b"\nc'}
    second = {"id": "00124", "long": "1234567890123456788", "price": 2000, "note": None}
    expected = [
        first | {"n": 7, "w": 1, "weight": 1, "prob": 0.25},
        second | {"n": None, "w": 3, "weight": 3, "prob": 0.75},
    ]
    assert pq.read_table("out.parquet").to_pylist() == expected
    assert json.loads(Path("out.json").read_text()) == expected


def test_parquet_keeps_its_types():
    given = pa.table(
        {
            "id": pa.array([2**62 + 1, None], pa.int64()),
            "small": pa.array([1, None], pa.int16()),
            "day": [datetime.date(2024, 1, 2), None],
            "at": [datetime.datetime(2024, 1, 2, 3, 4, 5, 6), None],
            "price": [decimal.Decimal("12345678901234567.10"), None],
            "single": pa.array([0.1, None], pa.float32()),
            "ok": [True, None],
            "text": ["", None],
            "tags": [["a", "b, c"], None],
        }
    )
    pq.write_table(given, "in.parquet")
    blythdsl.evaluate('save read("in.parquet") to "out.parquet"')
    saved = pq.read_table("out.parquet").drop_columns(["weight", "prob"])
    assert saved.to_pylist() == given.to_pylist()
    assert pl.read_parquet("out.parquet").dtypes[:-2] == pl.read_parquet("in.parquet").dtypes


def test_weights_keep_every_digit():
    blythdsl.evaluate('save table(w = [1/3, 1e-300]).weighted[w] to "out.csv"')
    assert [float(row[1]) for row in rows_of("out.csv")[1:]] == [1 / 3, 1e-300]


def test_local_numbers_are_written_like_the_weights():
    Path("in.csv").write_text("name;x\na, b.;1,50\nc;NA\n")
    blythdsl.evaluate('save read("in.csv", decimal = ",") to "out.csv"')
    assert [row[:2] for row in rows_of("out.csv")[1:]] == [["a, b.", "1.50"], ["c", "NA"]]


def test_taken_names():
    results = blythdsl.evaluate('save table(weight = [70], x = [1]) to "out.csv"')
    assert rows_of("out.csv") == [["weight", "x", "new_weight", "prob"], ["70", "1", "1", "1"]]
    assert "new_weight" in str(results.diagnostics[0])


def test_formulas_stay_text_and_come_back():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-5", "-", "a=b"]
    blythdsl.evaluate('save t to "out.csv"', inputs={"t": {"=name": cells}})
    written = [row[0] for row in rows_of("out.csv")]
    assert written == ["'=name", "'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "-5", "-", "a=b"]
    assert list(value('read("out.csv").column[`=name`]')) == cells


def test_an_input_is_never_written_over():
    Path("link.csv").symlink_to("in.csv")
    for name in ("in.csv", "./in.csv", "link.csv"):
        assert "which the program read" in failure(f'{READ}\nsave t to "{name}"')
    assert Path("in.csv").read_text() == SOURCE


def test_a_failure_leaves_the_old_file(monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in failure(f'{READ}\nsave t to "out.csv"')
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('save t to "out.rds"', ".csv, .tsv, .parquet, .json, .xlsx"),
        ('save t.select[`a b` = w] to "out.dta"', "`a b` cannot name a column in Stata"),
        ('save t.select[w, W = w] to "out.sav"', "one name in SPSS"),
        ('save t.select[x = 1 / (w - 1)] to "out.dta"', "`x` in row 1 is an infinite number"),
        ('save table(g = ["a "]) to "out.sav"', "ends in a space"),
        ('save t to "absent/out.csv"', "folder does not exist"),
        ('save t to "file:///out.csv"', "is a URL"),
        ('save t.rows to "out.csv"', "table"),
    ],
)
def test_refusals(statement, message):
    assert message in failure(f"{READ}\n{statement}")


def test_to_frame():
    frame = to_frame(table_from({"g": ["a", "b"], "x": [1, 2]}))
    expected = {"g": ["a", "b"], "x": [1, 2], "weight": [1, 1], "prob": [0.5, 0.5]}
    assert frame.to_dict("list") == expected
