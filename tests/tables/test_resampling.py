"""The bootstrap's variances against their closed forms, and which draws a seed gives."""

import numpy as np
import pytest
from programs import failure, value

import blythdsl

SCHOOLS = {
    "stratum": np.repeat([1, 2], [6, 8]),
    "school": np.array([1, 1, 2, 2, 3, 3, 1, 1, 2, 2, 3, 3, 4, 4]),
    "id": np.arange(14),
}
IDS = {"id": np.arange(1.0, 41)}


@pytest.mark.parametrize("seed", range(4))
def test_resample_draws_whole_clusters_within_strata(seed):
    drawn = f'let r = resample(t, seed = {seed}, strata = "stratum", cluster = "school")'
    assert value("r.count[stratum]", drawn, t=SCHOOLS) == pytest.approx({1: 6, 2: 8})
    times = np.bincount(value("r.column[id]", drawn, t=SCHOOLS).astype(int), minlength=14)
    assert (times[::2] == times[1::2]).all()
    assert (times[:6].sum(), times[6:].sum()) == (4, 6)
    by_values = drawn.replace('"school"', "t.column[school]")
    assert list(value("r.column[id]", by_values, t=SCHOOLS)) == list(np.repeat(range(14), times))


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ("", 3 / 4),
        (", rescale = true", 1),
        (', cluster = "x"', 1),
        (', strata = "all"', 1),
        (', cluster = "x", rescale = false', 3 / 4),
    ],
)
def test_bootstrap_variance_of_a_mean(options, factor):
    x = np.array([1.0, 2, 4, 9])
    table = {"x": x, "all": np.ones(4)}
    means = value(f"[resample(t, seed = s{options}).E[x] for s in 1..1500]", t=table)
    assert np.var(means) == pytest.approx(factor * x.var(ddof=1) / 4, rel=0.1)


def test_a_lone_unit_is_kept_unless_rescaling_was_asked_for():
    program = (
        'let t = table(h = [1, 1, 2], x = [1, 2, 7])\nlet r = resample(t, seed = 1, strata = "h"'
    )
    results = blythdsl.evaluate(f"{program})\nlet kept = r.total[x | h == 2]")
    assert results["kept"] == 7
    assert ["row 3" in note.message for note in results.diagnostics] == [True]
    assert "needs two units" in failure(f"{program}, rescale = true)")


def draws(preamble, **inputs):
    """The ids that one seed draws from `a` and from `b`, and the notes."""
    drawn = "let ids = [resample(each, seed = 1).column[id] for each in [a, b]]"
    results = blythdsl.evaluate(f"{preamble}\n{drawn}", inputs)
    return *map(list, results["ids"]), [note.message for note in results.diagnostics]


@pytest.mark.parametrize(
    "changed",
    ["a.with[y = 2 * id]", "a.weighted[id]", "a.select[id]", "a.where[id > 0]"],
)
def test_one_sample_gives_the_same_rows_whatever_its_columns(changed):
    first, second, notes = draws(f"let b = {changed}", a=IDS)
    assert (first, notes) == (second, [])


def test_a_file_is_one_sample_under_any_name(tmp_path):
    for name in ("one.csv", "copy.csv"):
        (tmp_path / name).write_text("id\n" + "\n".join(map(str, range(40))))
    first, second, notes = draws(
        "let a = read(one)\nlet b = read(copy)",
        one=tmp_path / "one.csv",
        copy=tmp_path / "copy.csv",
    )
    assert (first, notes) == (second, [])


@pytest.mark.parametrize(
    "preamble",
    [
        "let a = t\nlet b = u",
        "let a = both[1]\nlet b = both[2]",
        "let a = table(id = 1..40)\nlet b = table(id = 1..40)",
        "let w = table(id = [i - 40 * (i > 40) for i in 1..80], k = 1..80)\n"
        "let a = w.where[k <= 40]\nlet b = w.where[k > 40]",
        "let a = stack([t, t])\nlet b = stack([t, u])",
    ],
)
def test_different_samples_are_drawn_apart_with_a_note(preamble):
    inputs = {"t": IDS, "u": IDS, "both": [IDS, IDS]}
    preamble += "\nlet used = [t, u, both]"
    first, second, notes = draws(preamble, **inputs)
    assert first != second
    assert ["independently" in note for note in notes] == [True]
    assert draws(preamble, **inputs)[:2] == (first, second)


def test_the_variance_of_a_difference_is_the_sum_of_the_variances():
    preamble = (
        "let a = table(y = [i <= 39 for i in 1..50])\nlet b = table(y = [i <= 28 for i in 1..40])"
    )
    gaps = value(
        "[resample(a, seed = s).E[y] - resample(b, seed = s).E[y] for s in 1..1000]", preamble
    )
    assert np.var(gaps) == pytest.approx(0.78 * 0.22 / 50 + 0.7 * 0.3 / 40, rel=0.15)
