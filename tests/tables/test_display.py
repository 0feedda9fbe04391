"""A table as text, as JSON and as a picture."""

import numpy as np
import pytest

from blythdsl.tables.table import Table


def test_a_long_table_shows_its_first_rows():
    table = Table.of({"x": np.arange(100)}).reweighted(np.full(100, 2.0))
    sentence, grid = table.summary(None)
    assert sentence == "A table of 100 rows and 1 column, of total weight 200."
    assert (grid.rows[3], grid.omitted) == ((3, 2.0, 0.01), 90)


def test_export():
    fields = Table.of({"g": ["a", "b"], "x": [1.5, 2.5]}).exported(None)
    assert fields["data"] == {"g": ("a", "b"), "x": (1.5, 2.5)}
    assert (fields["rows"], list(fields["probs"])) == (2, [0.5, 0.5])


def test_a_rising_first_column_gives_curves():
    (picture,) = Table.of({"k": [1, 2, 4], "a": [3, 2, 1], "b": [0, 1, 0]}).pictures(None)
    assert [(layer.label, list(layer.y)) for layer in picture.layers] == [
        ("a", [3, 2, 1]),
        ("b", [0, 1, 0]),
    ]


def test_unlike_columns_get_their_own_panels():
    pictures = Table.of({"k": [1, 30, 900], "a": [300, 2, 1], "b": [0, 1, 0]}).pictures(None)
    assert [(each.y_label, each.log_x) for each in pictures] == [("a", True), ("b", True)]


def test_bars_and_scatter():
    (bars,) = Table.of({"case": ["b", "a"], "loss": [1, 2]}).pictures(None)[0].layers
    assert (bars.style, bars.x, list(bars.y)) == ("bars", ["b", "a"], [1, 2])
    (points,) = Table.of({"x": [2, 1, 3], "y": [4, 5, 6]}).pictures(None)[0].layers
    assert (points.style, list(points.y)) == ("points", [4, 5, 6])


def test_marginals():
    table = Table.of({"g": ["a", "b", "b"] * 100, "age": np.arange(300) % 60})
    labels, ages = (picture.layers[0] for picture in table.pictures(None))
    assert dict(zip(labels.x, labels.y, strict=True)) == pytest.approx({"a": 1 / 3, "b": 2 / 3})
    assert ages.y[1:-1] == pytest.approx(1 / 60)
