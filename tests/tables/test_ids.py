"""Ids that look like numbers."""

import pytest
from programs import value


def rows_with(tmp_path, ids, wanted):
    (tmp_path / "ids.csv").write_text("id,y\n" + "".join(f"{each},1\n" for each in ids))
    return value(
        f"t.where[id == {wanted}].rows", f'let t = read("{(tmp_path / "ids.csv").as_posix()}")'
    )


@pytest.mark.parametrize(
    "ids",
    [
        ["1E5", "10E4", "2E3"],
        ["12e345", "13e345", "0e12", "0e13"],
        ["1E5", "2E3", "7.5e-2"],
        ["+4412", "+4413", "4414"],
    ],
)
def test_each_id_finds_its_own_row(tmp_path, ids):
    assert [rows_with(tmp_path, ids, f'"{each}"') for each in ids] == [1] * len(ids)


def test_lettered_ids_that_first_appear_late(tmp_path):
    assert rows_with(tmp_path, [*range(99_000, 100_001), "10E4"], '"10E4"') == 1


@pytest.mark.parametrize("first", [2**53 - 1, 2**53, 2**53 + 1])
def test_neighbours_at_the_last_exact_double(tmp_path, first):
    assert rows_with(tmp_path, [first, first + 1], first) == 1
