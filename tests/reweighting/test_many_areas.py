"""Margins with thousands of labels, which no matrix of all the targets could serve."""

import numpy as np
import pytest
from programs import value

import blythdsl
from blythdsl.errors import NoAnswer

AREAS = 7000
RANDOM = np.random.default_rng(3)
AREA = np.r_[np.arange(AREAS), RANDOM.integers(0, AREAS, 2 * AREAS)]
ROWS = {"area": AREA, "region": AREA % 4, "y": RANDOM.normal(size=len(AREA)).round(1)}
BY_AREA = f"share[area] == {{k: 1 / {AREAS} for k in 0..{AREAS - 1}}}"


@pytest.mark.parametrize(
    "regions", ["== {0: 0.3, 1: 0.25, 2: 0.25, 3: 0.2}", ">= {0: 0.3, 1: 0, 2: 0, 3: 0}"]
)
def test_areas_that_disagree_with_their_regions_are_named(regions):
    text = f"set s {{\n{BY_AREA}\nshare[region] {regions}\n}}\nlet fit = project(t, onto = s)"
    with pytest.raises(NoAnswer, match=r"`share\[region\]` for . can only be 0.25, not"):
        blythdsl.evaluate(text, inputs={"t": ROWS})


def test_areas_that_agree_with_their_regions_are_not_refused():
    areas = "share[area] == {k: 1 / 600 for k in 0..599}"
    lines = f"set s {{\n{areas}\nshare[region] >= {{k: 0.25 for k in 0..3}}\n}}"
    rows = {name: cells[AREA < 600] for name, cells in ROWS.items()}
    counts = np.bincount(rows["area"])
    found = value("project(t, onto = s).kl", lines, t=rows)
    assert found == pytest.approx(np.log(counts.sum() / 600 / counts).mean(), abs=1e-10)


def test_bounds_under_one_margin_take_each_area_at_its_ends():
    by_area = [[] for _ in range(AREAS)]
    for area, y in zip(AREA, ROWS["y"], strict=True):
        by_area[area].append(y)
    ends = [np.mean([end(ys) for ys in by_area]) for end in (min, max)]
    lines = f"set s {{ {BY_AREA} }}\nlet b = bounds(t, s, E[y])"
    found = value("[b.lower, b.upper, b.at_upper.E[y]]", lines, t=ROWS)
    assert list(found) == pytest.approx([*ends, ends[1]], abs=1e-12)


def small_areas():
    random = np.random.default_rng(8)
    area = np.repeat(np.arange(150), 4)
    return {"area": area, "sex": np.tile([0, 1], 300), "y": random.normal(size=600).round(2)}


def test_bounds_under_a_band_favour_the_best_areas():
    rows = small_areas()
    tops = np.sort(rows["y"].reshape(150, 4).max(axis=1))
    band = (
        "set s { {k: 0.9 / 150 for k in 0..149} <= share[area] <= {k: 1.1 / 150 for k in 0..149} }"
    )
    best = (0.9 * tops[:75].sum() + 1.1 * tops[75:].sum()) / 150
    assert value("bounds(t, s, E[y]).upper", band, t=rows) == pytest.approx(best, abs=1e-11)


def test_bounds_under_two_margins_give_each_sex_the_areas_where_it_gains_most():
    rows = small_areas()
    tops = rows["y"].reshape(150, 2, 2).max(axis=1)
    gains = np.sort(tops[:, 1] - tops[:, 0])
    lines = "set s {\nshare[area] == {k: 1 / 150 for k in 0..149}\nP[sex == 1] == 0.4\n}"
    best = (tops[:, 0].sum() + gains[-60:].sum()) / 150
    assert value("bounds(t, s, E[y]).upper", lines, t=rows) == pytest.approx(best, abs=1e-11)
    among_ones = np.sort(tops[:, 1])[-60:].mean()
    found = value("bounds(t, s, E[y | sex == 1]).upper", lines, t=rows)
    assert found == pytest.approx(among_ones, abs=1e-10)


def test_bounds_name_a_clash_among_many_areas():
    lines = "set s {\nshare[area] == {k: 1 / 150 for k in 0..149}\nE[y] >= 3\n}"
    with pytest.raises(NoAnswer, match="no distribution meets"):
        value("bounds(t, s, E[y]).upper", lines, t=small_areas())


@pytest.mark.parametrize("areas", [2, 149])
def test_a_condition_that_no_member_allows(areas):
    rows = {"area": np.arange(areas + 1), "y": np.arange(areas + 1)}
    lines = f"set s {{ share[area] == {{k: (k > 0) / {areas} for k in 0..{areas}}} }}"
    with pytest.raises(NoAnswer, match="its condition has probability 0 in every member"):
        value("bounds(t, s, E[y | area == 0]).upper", lines, t=rows)


def test_a_reverse_projection_onto_a_margin_keeps_the_shape_within_each_area():
    rows = small_areas()
    shares = np.arange(100, 250) / np.arange(100, 250).sum()
    lines = "set s { share[area] == normalize({k: 100 + k for k in 0..149}) }"
    found = value("reverse_project(t, onto = s).kl", lines, t=rows)
    assert found == pytest.approx(-np.log(150 * shares).mean(), abs=1e-12)
