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
