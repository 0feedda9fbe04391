"""Variances of designs, against the textbook's formulas, and the coverage of intervals."""

import gc
import tracemalloc

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy import stats

import blythdsl

RANDOM = np.random.default_rng(3)
# Two strata, of three and four schools. The first is a census of its schools.
SCHOOLS = {
    "h": np.repeat(["a", "b"], [9, 12]),
    "school": np.repeat([1, 2, 3, 1, 2, 3, 4], 3),
    "schools": np.repeat([3, 10], [9, 12]),
    "pupils": np.repeat([3, 8, 5, 6, 9, 4, 12], 3),
    "y": RANDOM.normal(10, 3, 21),
}
SCHOOLS["w"] = SCHOOLS["schools"] / np.repeat([3, 4], [9, 12]) * SCHOOLS["pupils"] / 3
TWO_STAGES = 'design(t.weighted[w], strata = "h", cluster = "school", fpc = ["schools", "pupils"])'
Y = np.array([1.0, 4, 2, 8, 5, 7, 3, 9, 6, 12])
PLAIN = "let s = design(table(y = [1, 4, 2, 8, 5, 7, 3, 9, 6, 12]))"


def two_stage_variance():
    y, pupils = SCHOOLS["y"].reshape(7, 3), SCHOOLS["pupils"][::3]
    totals = pupils * y.mean(axis=1)
    within = pupils**2 * (1 - 3 / pupils) * y.var(axis=1, ddof=1) / 3
    between = 10**2 * (1 - 4 / 10) * totals[3:].var(ddof=1) / 4
    return between + within[:3].sum() + 10 / 4 * within[3:].sum()


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [("", 1e-12), (', method = "jackknife"', 1e-12), (', method = "bootstrap"', 0.1)],
)
def test_two_stages(options, accuracy):
    se = value(f"estimate({TWO_STAGES}.total[y]{options}).se", t=SCHOOLS)
    assert se == pytest.approx(np.sqrt(two_stage_variance()), rel=accuracy)


def test_independent_rows_give_students_interval():
    found = value("estimate(s.E[y], level = 0.9)", PLAIN)
    ends = stats.t.interval(0.9, 9, Y.mean(), stats.sem(Y))
    assert [found.lower, found.upper, found.df, found.deff] == pytest.approx([*ends, 9, 1])


def test_a_chance_has_its_interval_on_the_logit_scale():
    found = value("estimate(s.P[y > 8])", PLAIN)
    reach = stats.t.ppf(0.975, 9) * stats.sem(Y > 8) / (0.2 * 0.8)
    assert found.lower == pytest.approx(1 / (1 + 4 * np.exp(reach)))


def test_two_samples_give_welchs_interval():
    program = f"{PLAIN}\nlet u = design(table(y = [2, 3, 3, 5]))"
    found, welch = (
        value("estimate(s.E[y] - u.E[y])", program),
        stats.ttest_ind(Y, [2, 3, 3, 5], equal_var=False),
    )
    assert [found.df, found.lower, found.upper] == pytest.approx(
        [welch.df, *welch.confidence_interval()]
    )


def test_equal_data_under_two_names_are_two_samples():
    program = "let a = design(table(y = 1..5))\nlet b = design(table(y = 1..5))"
    assert value("estimate(a.E[y] - b.E[y]).se", program) == pytest.approx(1)
    assert value("estimate(a.E[y] - a.E[y + 1]).se", program) == 0


@pytest.mark.parametrize("method", ["linear", "jackknife"])
def test_reported_figures(method):
    program = f"""{PLAIN}
    set published {{ E[y] == reported(6, se = 0.5) }}
    let studies = [reported(1, se = [2, 2][k]) for k in 1..2]
    let twice = project(s, published).E[y] + project(table(y = [0, 9]), published).E[y]"""
    found = value(
        f'estimate([twice, sum(studies), studies[1] * s.E[y]], method = "{method}")', program
    )
    expected = [1, np.sqrt(8), np.hypot(2 * Y.mean(), stats.sem(Y))]
    assert found.se == pytest.approx(expected)


def test_names_that_functions_and_loops_bind_keep_their_sample():
    program = f"""{PLAIN}
    let report(t, k) = estimate(k * t.E[y]).se
    let parts = [s, s.where[y > 0]]
    let m = estimate(s.E[y])"""
    found = value(
        "[report(s, 2), [estimate(t.E[y]).se for t in parts][2], estimate(m.value).se]", program
    )
    assert found == pytest.approx(np.array([2, 1, 1]) * stats.sem(Y))


def test_counts_and_effective_sizes_vary_too():
    text = "estimate([s.where[y > 4].rows, s.weighted[y].ess]{})"
    linear = value(text.format(""), PLAIN)
    assert linear.se[0] == pytest.approx(10 * stats.sem(Y > 4))
    influence = 2 * Y * Y.sum() / (Y @ Y) - Y**2 * (Y.sum() / (Y @ Y)) ** 2
    assert linear.se[1] == pytest.approx(10 * stats.sem(influence))
    assert value(text.format(', method = "jackknife"'), PLAIN).se == pytest.approx(linear.se, 0.2)


def test_a_quantile_has_woodruffs_interval_however_it_is_used():
    y = np.sort(RANDOM.normal(size=200))
    reach = stats.t.ppf(0.975, 199) * stats.sem(y <= y[99])
    ends = y[np.ceil(200 * (0.5 + np.array([-reach, reach]))).astype(int) - 1]
    found = value("estimate([design(t).median[y], 3 * design(t).median[y]])", t={"y": y})
    assert [found.lower[0], found.upper[0]] == list(ends)
    assert found.se == pytest.approx(np.ptp(ends) / 2 / stats.t.ppf(0.975, 199) * np.array([1, 3]))


def replicate_weights():
    left_out = (1 - np.eye(10)) * 10 / 9
    return {"y": Y, "w": np.full(10, 2.0)} | {f"w{k}": 2 * row for k, row in enumerate(left_out)}


def test_supplied_replicates_are_used_and_saved(tmp_path):
    program = f"""let s = design(t.weighted[w], replicates = "w*", scale = 0.9)
    let m = estimate(s.E[y])
    let linear = estimate(s.E[y], method = "linear")
    set known {{ total[1] == 50; E[y] == 6 }}
    save project(s, known) to "{(tmp_path / "fit.csv").as_posix()}"
    let again = read("{(tmp_path / "fit.csv").as_posix()}").weighted[w3]
    let saved = [again.total[1], again.E[y], again.weights[4]]"""
    found = blythdsl.evaluate(program, {"t": replicate_weights()})
    assert [found["m"].se, found["linear"].se, found["m"].df] == pytest.approx(
        [stats.sem(Y)] * 2 + [9]
    )
    assert found["saved"] == pytest.approx([50, 6, 0])


def test_a_group_in_one_cluster_has_no_standard_error():
    program = 'let m = estimate(design(t, cluster = "c").by[g].E[y])'
    data = {"y": Y, "c": np.arange(10) // 2, "g": ["lone"] * 2 + ["many"] * 8}
    found = blythdsl.evaluate(program, {"t": data})
    assert np.isnan(found["m"].se["lone"])
    assert found["m"].se["many"] > 0
    assert "undefined for lone" in found.diagnostics[0].message


@pytest.mark.parametrize(
    ("expression", "exit_code", "words"),
    [
        ("estimate(s.P[y > s.E[y]])", 3, "bootstrap"),
        ("estimate(s.where[y - s.E[y] > 0].E[y])", 3, "another step"),
        ("estimate(floor(s.E[y]))", 3, "another step"),
        ('estimate(if s.E[y] > 2 then s.E[y] else 0, method = "jackknife")', 3, "another step"),
        ('estimate(s.median[y], method = "jackknife")', 3, "quantile"),
        ("estimate(s.quantile[y, 1])", 3, "too few rows"),
        ("estimate(mean(s.column[y]))", 3, "list of a sample's rows"),
        ('estimate(sum(s.weights), method = "bootstrap")', 3, "list of a sample's rows"),
        ("estimate(Normal(s.E[y], sd = 1).E[x^2])", 3, "jackknife"),
        ("estimate((0.5 * s + 0.5 * s).E[y])", 3, "jackknife"),
        ("estimate(abs(s.E[y] - 5.7))", 3, "no derivative"),
        ("estimate(s.E[y] / estimate(s.E[y]).se)", 3, "of its own"),
        ('estimate(s.E[y | y > 10], method = "jackknife")', 3, "replicate 10 of 10 failed"),
        ("estimate(s.E[y | y > 10])", 3, "one sampled unit"),
        ('estimate(join(table(y = [1, 2]), s, on = "y").E[y])', 3, "put the sample first"),
        ("estimate(s.E[y]) - 1", 2, "estimate(a - b)"),
        ("estimate(s)", 2, "not a table"),
        ("estimate(s.E[y], level = 95)", 2, "write 0.95"),
        ("design(s)", 2, "already has a design"),
        ("design(project(table(y = 1..9), high))", 2, "must come before"),
        ("design(table(y = 1..9), fpc = 0.1)", 2, "not the sampling fraction"),
        (
            'design(table(y = 1..9, a = 1..9, b = 1..9), replicates = ["a", "b"], scale = 1)',
            2,
            "weights first",
        ),
        (
            'design(table(y = 1..9), strata = ["y", "y", "y"], cluster = ["y", "y"])',
            2,
            "fewer stages",
        ),
        ('design(table(region = 1..9), strata = "regoin")', 2, "did you mean `region`"),
    ],
)
def test_refusals(expression, exit_code, words):
    assert words in failure(f"{PLAIN}\nset high {{ E[y] == 6 }}\nshow {expression}", exit_code)


def test_overlapping_samples_are_not_independent():
    program = "show estimate(design(t.where[y < 8]).E[y] - design(t.where[y > 3]).E[y])"
    assert "rows in common" in failure(program, t={"y": Y})


def test_replicates_follow_what_has_no_derivative():
    found = value('estimate(Normal(s.E[y], sd = 1).E[x], method = "jackknife").se', PLAIN)
    assert found == pytest.approx(stats.sem(Y))


def test_a_model_that_rests_on_the_sample_is_declared_again():
    program = f"""{PLAIN}
    model m(theta in Real) {{ x ~ Normal(theta, var = s.E[y]) }}
    loss squared(theta, a) = (a - theta)^2
    rule plain(x) = x"""
    found = value('estimate(risk(plain, theta = 0), method = "jackknife").se', program)
    assert found == pytest.approx(stats.sem(Y))


def test_resampling_a_projection_projects_again():
    x = RANDOM.normal(size=150)
    data = {"x": x, "y": 6 * x + (noise := RANDOM.normal(size=150))}
    program = "set known { E[x] == 0 }\nlet fit = project(t, known)"
    found = value("stdev([resample(fit, seed = k).E[y] for k in 1..150])", program, t=data)
    assert found == pytest.approx(stats.sem(noise), rel=0.2)
    assert "projection itself" in failure(
        f"{program}\nshow resample(fit.where[x > 0], seed = 1)", t=data
    )


def coverage(cap, seeds):
    """Sixty clusters in each of two strata. The truth is the answer on a vast sample."""
    program = f"""let s = design(t.weighted[w], strata = "h", cluster = "c")
    set known {{ E[x] == 0.2; {cap} }}
    let fit = project(s, known)
    let m = estimate([fit.E[y], fit.P[y > 1]])
    let held = fit.multipliers[2]"""

    def drawn(random, clusters):
        x = random.uniform(-1, 1, 2 * clusters) + np.repeat(random.uniform(-1, 1, clusters), 2)
        y = x + x**2 / 2 + random.uniform(-1, 1, 2 * clusters)
        units = np.arange(2 * clusters) // 2
        return {"x": x, "y": y, "w": np.ones(len(x)), "c": units, "h": units % 2}

    truth = blythdsl.evaluate(program, {"t": drawn(np.random.default_rng(0), 100_000)})["m"].value
    runs = [
        blythdsl.evaluate(program, {"t": drawn(np.random.default_rng([1, k]), 120)})
        for k in range(seeds)
    ]
    covered = [(run["m"].lower <= truth) & (truth <= run["m"].upper) for run in runs]
    return np.mean(covered, axis=0), np.mean([run["held"] != 0 for run in runs])


@pytest.mark.parametrize(
    ("cap", "binds"), [("ratio <= 50", False), ("prob <= 1.55 / base.rows", True)]
)
def test_intervals_cover(cap, binds):
    shares, bound = coverage(cap, 600)
    assert (shares >= 0.93).all()
    assert (shares <= 0.97).all()
    assert (bound > 0.5) == binds


@pytest.mark.parametrize(
    ("expression", "se"),
    [
        ("a - b", 2**0.5),
        ("a - a", None),
        ("pub(1) - pub(1)", 2**0.5),
        ("mean([reported(1, se = 1) for i in 1..4])", 0.5),
        ("sum([pub(v) for v in [0.2, 0.2, 0.3]])", 3**0.5),
    ],
)
def test_each_reported_figure_is_its_own_even_if_two_are_equal(expression, se):
    preamble = "let pub(v) = reported(v, se = 1)\nlet a = pub(0.2)\nlet b = pub(0.2)"
    found = value(f"estimate({expression} + 1e-9 * b).se", preamble)
    assert found == pytest.approx(se or 1e-9, rel=1e-5)


def test_several_columns_of_strata_cross_in_a_design_of_one_stage():
    rows = {"a": np.repeat([0, 1], 6), "b": np.tile([0, 1], 6), "y": np.arange(12.0) ** 2}
    cells = [rows["y"][(rows["a"] == a) & (rows["b"] == b)] for a in (0, 1) for b in (0, 1)]
    expected = np.sqrt(sum(cell.var(ddof=1) / 3 for cell in cells)) / 4
    found = value('estimate(design(t, strata = ["a", "b"]).E[y]).se', t=rows)
    assert found == pytest.approx(expected, rel=1e-9)


def test_a_chance_with_an_estimated_threshold_keeps_its_interval_on_the_logit_scale():
    program = 'estimate(s.P[y < 0.3 * s.median[y]], method = "bootstrap", replicates = 50)'
    p, low, high = value("[e.value, e.lower, e.upper]", f"{PLAIN}\nlet e = {program}")
    logit = stats.logistic.ppf
    assert logit(p) - logit(low) == pytest.approx(logit(high) - logit(p))


def test_an_option_of_other_tools_is_not_taken_for_a_term():
    assert "no such option" in failure(f"{PLAIN}\nshow s.cox[y, y > 2, strata = y > 5]")


def test_a_replicate_is_freed_without_waiting_for_a_collection():
    rows = np.arange(20_000)
    table = {"unit": rows % 50, "y": np.sin(rows)}

    def peak(replicates):
        program = (
            'let s = design(t, cluster = "unit")\n'
            f'let e = estimate(s.E[y], method = "bootstrap", replicates = {replicates}, seed = 1)'
        )
        gc.disable()
        tracemalloc.start()
        try:
            blythdsl.evaluate(program, inputs={"t": table})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    peak(10)
    assert peak(100) - peak(10) < 10 * rows.nbytes


def test_a_bootstrap_standard_error_states_its_own():
    y = np.random.default_rng(4).lognormal(size=40)
    found = [
        estimate(
            f'estimate(design(t).E[y], method = "bootstrap", replicates = 200, seed = {seed}).se',
            t={"y": y},
        )
        for seed in range(4)
    ]
    exact = y.std(ddof=1) / np.sqrt(len(y))
    assert all(abs(each.value - exact) <= each.error < 0.4 * exact for each in found)
