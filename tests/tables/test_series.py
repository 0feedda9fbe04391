"""Series, narrow floats, long whole numbers and indexes, between Python and a program."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from programs import failure, value

from blythdsl.tables.columns import as_written

PEOPLE = pd.DataFrame({"g": list("abab"), "k": [1, 1, 1, 2], "x": [1.0, 2, 3, 4]}, [7, 5, 9, 8])


def test_counts_are_maps_and_columns_are_lists():
    assert value("m", m=PEOPLE.g.value_counts()) == {"a": 2, "b": 2}
    assert value("m", m=PEOPLE.k.value_counts(normalize=True)) == {1: 0.75, 2: 0.25}
    assert value("m", m=PEOPLE.groupby("g").x.sum()) == {"a": 4, "b": 6}
    assert value("m", m=PEOPLE.groupby(["g", "k"]).size()) == {
        ("a", 1): 2,
        ("b", 1): 1,
        ("b", 2): 1,
    }
    for column in (PEOPLE.x, pl.Series(PEOPLE.x), pa.array(PEOPLE.x), PEOPLE.x.rename_axis("id")):
        assert list(value("m", m=column)) == [1, 2, 3, 4]


@pytest.mark.parametrize("make", [pd.DataFrame, dict, pl.DataFrame, pa.table])
def test_nullable_whole_numbers_keep_their_digits(make):
    ids = pd.Series([2**62 + 1, 2**62 + 2, None], dtype="Int64")
    t = make({"id": pa.array(ids) if make is pl.DataFrame else ids})
    assert value("t.count[id | not missing(id)]", t=t) == {2**62 + 1: 1, 2**62 + 2: 1}
    assert value("t.P[id > 2^62 + 1 | not missing(id)]", t=t) == 0.5


def test_the_missing_whole_number_of_r():
    cells = np.int32([1, -(2**31), 3])
    for t in (pd.DataFrame({"k": cells}), {"k": cells}, {"k": cells.tolist()}):
        assert value("t.E[k | not missing(k)]", t=t) == 2
    assert value("table(k = cells).total[missing(k)]", cells=cells) == 1


def test_a_narrow_float_is_its_shortest_decimal():
    chance = np.random.default_rng(0)
    narrow = np.float32(chance.normal(size=20_000) * 10.0 ** chance.integers(-20, 12, 20_000))
    narrow = np.r_[
        narrow, np.float32([0, np.inf, 0.7, 1e-5, 1000, 999999.9, *0.5 ** np.arange(40)])
    ]
    assert as_written(narrow).tolist() == [float(str(x)) for x in narrow]
    assert list(value("t.column[x]", t={"x": np.float32([0.7])})) == [0.7]
    assert value("x == 0.7", x=np.float32(0.7))


def test_to_pandas_keeps_the_index():
    for given in (PEOPLE, PEOPLE.rename_axis("id"), PEOPLE.set_index(["g", "k"])):
        frame = value("t.where[x > 1].weighted[x]", t=given).to_pandas()
        pd.testing.assert_frame_equal(frame[given.columns], given[1:])
        assert frame.weight.tolist() == [2, 3, 4]
        assert frame.reset_index().shape[0] == 3


def test_a_series_in_another_order_is_not_paired_by_position():
    falling, program = PEOPLE.x.sort_values(ascending=False), "let a = t.weighted[w].E[x]"
    assert "another order" in failure(program, t=PEOPLE, w=falling)
    assert "another order" in failure(program, t={"x": PEOPLE.x, "w": falling})
    for w in (PEOPLE.x, falling.reindex(PEOPLE.index)):
        assert value("a", program, t=PEOPLE, w=w) == pytest.approx(3)
    assert value("a", program, t=PEOPLE, w=falling.to_numpy()) == pytest.approx(2)
