"""Totals and stray text in short files, in Parquet files and in frames."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from programs import failure, value

TOTALLED = {"g": ["a", "b", "c", "Total"], "x": [10, 25, 30, 65]}
STRAY = {"x": ["1", "0"] * 20 + ["l"]}


@pytest.mark.parametrize("cells", ["1 2 3o 4", "1 0 " * 9 + "l O", "1 0 " * 3 + ". ."])
def test_text_among_few_numbers_is_doubted(cells):
    Path("f.csv").write_text("y,x\n" + "".join(f"0,{cell}\n" for cell in cells.split()))
    assert "its other cells are numbers" in failure('show read("f.csv").P[x == 1]')


@pytest.mark.parametrize("cells", ["1 2 3 Other", "1 2 3a 3b 4", "1 2 3 4 m f"])
def test_labels_among_few_numbers_are_not(cells):
    Path("f.csv").write_text("y,x\n" + "".join(f"0,{cell}\n" for cell in cells.split()))
    assert value('read("f.csv").P[x == 1]') == pytest.approx(1 / len(cells.split()))


def test_a_total_above_its_parts():
    Path("f.csv").write_text("g,x\nCountry,903\na,100\nb,203\nc,600\n")
    assert "sum of the rows below" in failure('show read("f.csv").E[x]')
    assert value('read("f.csv", totals = "drop").E[x]') == pytest.approx(301)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(TOTALLED),
        pl.DataFrame(TOTALLED),
        pd.DataFrame({"x": TOTALLED["x"]}, index=["a", "b", "c", "All"]),
        pl.DataFrame({"g": ["a", "b", "c", "d", None], "x": [10, 25, 30, 1, 66]}),
    ],
)
def test_a_frame_with_a_row_of_totals(frame):
    assert "row of totals" in failure("show t.E[x]", t=frame)


def test_a_label_total_that_sums_nothing_is_data():
    assert value("t.E[x]", t=pd.DataFrame(TOTALLED | {"x": [1, 2, 3, 2]})) == 2


def test_stray_text_in_a_frame():
    assert '"l" in row 41' in failure("show t.P[x == 1]", t=pd.DataFrame(STRAY))
    assert value("t.total[x == 1]", t=pd.DataFrame(STRAY, dtype="category")) == 20


def test_parquet_has_the_same_checks():
    pl.DataFrame(TOTALLED).write_parquet("a.parquet")
    assert 'totals = "drop"' in failure('show read("a.parquet").E[x]')
    assert value('read("a.parquet", totals = "drop").total[x]') == 65
    pl.DataFrame(STRAY).write_parquet("b.parquet")
    assert 'labels = "x"' in failure('show read("b.parquet").P[x == 1]')
    assert value('read("b.parquet", labels = "x").total[x == 1]') == 20
