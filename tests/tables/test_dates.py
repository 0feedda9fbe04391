"""Dates compare alike in every spelling, format and time zone."""

import datetime
import zoneinfo
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from programs import failure, value

import blythdsl

DAYS = [datetime.date(2024, 1, 5), datetime.date(2024, 6, 1), datetime.date(2024, 12, 31)]
QUERY = 't.total[v * (day == "2024-12-31"), v * (day >= "2024-06-01"), v * (day < "2024-12-31")]'


def table(cells, options=""):
    rows = "".join(f"{cell};{2**place}\n" for place, cell in enumerate(cells))
    Path("f.csv").write_text(f"day;v\n{rows}", encoding="utf-8")
    return f'let t = read("f.csv"{options})'


@pytest.mark.parametrize(
    "spelling",
    [
        *["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d", "%m/%d/%y", "%d %b %Y"],
        *["%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%a, %d %b %Y 00:00:00 GMT", "%m/%d/%Y 12:00 AM"],
        *["%Y-%m-%dT00:00:00", "%Y-%m-%d 00:00:00.000", "%Y-%m-%dT00:00Z", "%Y-%m-%d 00:00+09:00"],
    ],
)
def test_spellings(spelling):
    assert list(value(QUERY, table(day.strftime(spelling) for day in DAYS))) == [4, 6, 3]


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Asia/Kolkata"])
def test_formats_and_zones(zone):
    clock = zone and zoneinfo.ZoneInfo(zone)
    stamps = [datetime.datetime.combine(day, datetime.time(), clock) for day in DAYS]
    frame = pd.DataFrame({"day": stamps, "v": [1, 2, 4]})
    frame.to_parquet("f.parquet")
    frame.to_csv("f.csv", index=False)
    labels = value('read("f.csv").count[day]')
    for given in (frame, pl.from_pandas(frame), pa.table(frame), dict(frame)):
        assert list(value(QUERY, t=given)) == [4, 6, 3]
        assert value("t.count[day]", t=given) == labels
    for name in ("f.parquet", "f.csv"):
        assert list(value(QUERY, f'let t = read("{name}")')) == [4, 6, 3]


def test_two_zones_compare_as_instants():
    preamble = table(["2024-01-01 23:00-05:00", "2024-01-02 01:00+01:00"])
    assert value('t.total[v | day > "2024-01-02T02:00Z"]', preamble) == 1


def test_an_order_in_doubt():
    cells = ["05/01/2024", "01/06/2024"]
    for test in ('day == "2024-06-01"', 'day < "2024-06-01"', 'day == "1/6/2024"'):
        assert 'dates = "dmy"' in failure(f"{table(cells)}\nshow t.P[{test}]")
    assert value('t.P[day == "01/06/2024"]', table(cells)) == 0.5
    assert value('t.total[v | day < "2024-02-01"]', table(cells, ', dates = "dmy"')) == 1
    assert value('t.total[v | day < "2024-02-01"]', table(cells, ', dates = "mdy"')) == 2
    assert value('t.total[v | day == "01/06/2024"]', table([*cells, "31/12/2024"])) == 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["31/01/2024", "01/31/2024"], "dates ="),
        (["2024-02-31", "2024-03-01"], "not a date"),
        (["0000-01-01", "2024-03-01"], "not a date"),
        (["31/01/55", "30/01/24"], "century"),
        (["45292", "45293"], "compares a date with a number"),
        (["5 janv. 2024", "1 juin 2024"], "not a date"),
    ],
)
def test_cells_that_are_no_clear_dates(cells, message):
    assert message in failure(f'{table(cells)}\nshow t.P[day == "2024-01-31"]')


def test_words_and_versions_are_no_dates():
    assert value('t.P[day == "2024-01-31"]', table(["31/01/2024", "unknown"])) == 0.5
    assert value("t.count[day]", table(["1.2.10", "1.13.20"])) == {"1.2.10": 1, "1.13.20": 1}


def test_a_date_is_the_start_of_its_day():
    preamble = table(["2024-12-30 08:00", "2024-12-31 14:00"])
    results = blythdsl.evaluate(f'{preamble}\nlet p = t.P[day <= "2024-12-31"]')
    assert results["p"] == 0.5
    assert "midnight" in str(results.diagnostics[0])
