"""Groups, joins, attempts, regressions, balance and the forms that results take."""

from types import SimpleNamespace

import numpy as np
import pytest
from programs import failure, value
from scipy import optimize, stats

import blythdsl
from blythdsl.hookspecs import hookimpl
from blythdsl.objects.functions import Function

RANDOM = np.random.default_rng(5)
DATA = {
    "x": RANDOM.normal(size=40),
    "g": np.tile(["b", "a", "c", "a"], 10),
    "w": RANDOM.uniform(1, 3, 40),
    "time": RANDOM.integers(1, 12, 40),
    "event": RANDOM.random(40) < 0.7,
    "home": np.arange(40) // 2,
}
DATA["y"] = 2 + DATA["x"] + RANDOM.normal(size=40)
X = np.column_stack([np.ones(40), DATA["x"], DATA["g"] == "b", DATA["g"] == "c"])
PEOPLE = 'let a = table(id = ["p", "q", "r"], x = [1, 2, 3]).weighted[x]'


def fitted(expression):
    return value(f"t.weighted[w].{expression}", t=DATA)


def test_least_squares_in_any_units():
    roots = np.sqrt(DATA["w"])
    expected = np.linalg.lstsq(X * roots[:, None], DATA["y"] * roots)[0]
    found = fitted("linear[y, x, g]")
    assert found == pytest.approx(
        dict(zip(["intercept", "x", "g=b", "g=c"], expected, strict=True))
    )
    assert fitted("linear[y, year = 2020 + x / 1000, g]")["year"] == pytest.approx(
        1000 * expected[1]
    )


def test_logistic_regression_solves_its_equations():
    slopes = np.array(list(fitted("logistic[event, x, g]").values()))
    assert (DATA["w"] * (DATA["event"] - 1 / (1 + np.exp(-X @ slopes)))) @ X == pytest.approx(
        np.zeros(4), abs=1e-11
    )


def test_cox_regression_has_efrons_likelihood():
    w, x = DATA["w"], DATA["x"]

    def cost(slope):
        total, risks = 0.0, w * np.exp(slope * x)
        for time in np.unique(DATA["time"]):
            dead = (DATA["time"] == time) & DATA["event"]
            total -= slope * w[dead] @ x[dead]
            for k in range(dead.sum()):
                at_risk = risks[DATA["time"] >= time].sum() - k / dead.sum() * risks[dead].sum()
                total += w[dead].mean() * np.log(at_risk)
        return total

    assert fitted("cox[time, event, x]")["x"] == pytest.approx(
        optimize.minimize_scalar(cost).x, abs=1e-7
    )


def test_the_survival_curve_is_kaplan_and_meiers():
    curve = stats.ecdf(stats.CensoredData.right_censored(DATA["time"], ~DATA["event"])).sf
    found = value("t.survival[time, event, [0, 3, 7.5]]", t=DATA)
    assert found == pytest.approx(curve.evaluate([0, 3, 7.5]))


@pytest.mark.parametrize(
    ("expression", "exit_code", "words"),
    [
        ("linear[y, x, w, twice = 2 * x + 1]", 3, "`twice` is collinear with `x`,"),
        ("linear[y, one = 0 * x + 1]", 3, "`one` is constant"),
        ("logistic[x > 0.2, x]", 3, "separated by `x`"),
        ('logistic[event or g == "c", x, g]', 3, "separated by `g=c`"),
        ('cox[time, event and g != "b", x, g]', 3, "separated by `g=b`"),
        ("logistic[y, x]", 2, "must be 1 or 0"),
        ("survival[time, event and time < 5, 99]", 3, "follow-up ends at 11"),
        ("groupby[g]", 2, "t.by[column]"),
        ("E[y].se", 2, "estimate(...)"),
        ("with[`sch.wide` = x].E[sch.wide]", 2, "backticks: `sch.wide`"),
        ("by[g].E[y | x > 9]", 3, 'for the label "a"'),
    ],
)
def test_refusals(expression, exit_code, words):
    assert words in failure(f"show t.{expression}", exit_code, t=DATA)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("merge(1, 2)", "join("),
        ("Normal(0, sd = 1).pdf(1)", "density"),
        ("confint(1)", "estimate("),
    ],
)
def test_hints_know_other_tools_names(program, words):
    assert words in failure(f"show {program}")


def test_a_map_of_tables_takes_functionals_and_fields():
    means = {g: DATA["y"][DATA["g"] == g].mean() for g in "abc"}
    assert value("t.by[g].E[y]", t=DATA) == pytest.approx(means)
    assert value("t.by[g].by[x > 9].rows", t=DATA) == {"a": {0: 20}, "b": {0: 10}, "c": {0: 10}}


def test_a_join_keeps_the_order_and_the_weights():
    other = 'table(id = ["r", "z", "p"], y = [30, 0, 10], k = ["u", "v", "w"])'
    dropped = value(f'join(a, {other}, on = "id", unmatched = "drop")', PEOPLE).to_pandas()
    assert dropped[["y", "k", "weight"]].to_numpy().tolist() == [[10, "w", 1], [30, "u", 3]]
    kept = f'join(a, {other}, on = "id", unmatched = "missing")'
    assert list(value(f"{kept}.column[missing(y) and missing(k)]", PEOPLE)) == [False, True, False]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ('table(id = ["p", "q", "r", "q"])', '"q" more than once'),
        ('table(id = ["p", "q", "r"], x = [1, 5, 3])', "`x`, but it differs in row 2"),
        ('table(id = ["p", "q"])', 'no row with the key "r"'),
    ],
)
def test_a_doubtful_join_is_an_error(other, words):
    assert words in failure(f'{PEOPLE}\nshow join(a, {other}, on = "id")')


def test_an_attempt_catches_no_wrong_program():
    program = f"{PEOPLE}\nset far {{ E[x] == 9 }}\nlet tried = attempt(project(a, far))"
    assert "E[x] == 9" in value("tried.reason", program)
    assert "has no value" in failure(f"{program}\nshow tried.value", 3)
    assert "no column `z`" in failure(f"{PEOPLE}\nshow attempt(a.E[z])")


def test_households_get_one_ratio_and_the_least_divergence():
    program = "set known { E[x] == 0.3; weight <= 6.3 }\nlet s = t.weighted[w]"
    fit = value('project(s, known, together = "home")', program, t=DATA)
    ratios, base = fit.weights / DATA["w"], DATA["w"] / DATA["w"].sum()
    assert ratios[::2] == pytest.approx(ratios[1::2])
    best = optimize.minimize(
        lambda r: base @ np.repeat(r * np.log(r), 2),
        np.ones(20),
        bounds=[(1e-9, cap) for cap in 6.3 / DATA["w"].reshape(20, 2).max(axis=1)],
        constraints={"type": "eq", "fun": lambda r: (base * np.repeat(r, 2)) @ X[:, :2] - [1, 0.3]},
        options={"ftol": 1e-14},
    )
    assert fit.kl == pytest.approx(best.fun, rel=1e-7)
    looser = value(
        'project(s, known, together = "home").kl', program.replace("6.3", "6.30001"), t=DATA
    )
    assert fit.multipliers[1] == pytest.approx((looser - fit.kl) / 1e-5, rel=1e-3)


def test_the_balance_table():
    program = """let u = t.where[event]
    set alike { E[x] == u.E[x] }
    let fit = project(t.where[not event], alike)"""
    found = value('balance(fit, u, ["x", "g"])', program, t=DATA).to_pandas()
    own, theirs = DATA["x"][~DATA["event"]], DATA["x"][DATA["event"]]
    assert list(found["variable"]) == ["x", "g=a", "g=b", "g=c"]
    assert list(
        found.loc[0, ["smd_before", "smd_after", "variance_ratio_before", "ks_before"]]
    ) == pytest.approx(
        [
            (theirs.mean() - own.mean()) / theirs.std(ddof=1),
            0,
            theirs.var(ddof=1) / own.var(ddof=1),
            stats.ks_2samp(own, theirs).statistic,
        ]
    )


def test_results_are_saved_and_drawn(tmp_path):
    (
        tmp_path / "p.bdt"
    ).write_text("""let s = design(table(g = ["u", "u", "v", "v"], y = [1, 3, 4, 8]))
    set mean_is(m) { E[y] == m }
    let fits = {m: attempt(project(s, mean_is(m))) for m in [4, 9]}
    save estimate(s.by[g].E[y]) to "estimates.csv"
    save s.count[g, y > 3] to "counts.csv"
    save {m: fits[m].value for m in fits if fits[m].ok} to "weights.csv"
    save fits.reason to "reasons.csv"
    save fits[4].value.audit to "audit.csv"
    plot estimate(s.by[g].E[y]) to "forest.svg"
    plot balance(fits[4].value, s, "y") to "love.svg"
    """)
    blythdsl.run(tmp_path / "p.bdt")

    def lines(name):
        return (tmp_path / name).read_text().splitlines()

    assert lines("estimates.csv")[0] == "g,value,se,lower,upper,df"
    assert float(lines("estimates.csv")[2].split(",")[2]) == pytest.approx(np.sqrt(8 / 3))
    assert lines("counts.csv")[1:] == ["u,0,2", "v,1,2"]
    assert lines("weights.csv")[:2] == ["label,g,y,weight,prob", "4,u,1,1,0.25"]
    assert "no distribution meets" in lines("reasons.csv")[2]
    assert lines("audit.csv")[0] == "line,quantity,base,low,high,achieved,binds,multiplier"
    assert "95% interval" in (tmp_path / "forest.svg").read_text()
    assert "standardised mean difference" in (tmp_path / "love.svg").read_text()


def test_an_estimate_prints_the_digits_that_its_error_supports():
    program = """let census = table(y = [0, 1])
    let m = estimate(reported(664.558, se = 1.5565) + 0 * census.E[y])"""
    text = repr(blythdsl.evaluate(program)["m"])
    assert text.startswith("m = 664.6  (se 1.6, 95% interval 661.5 to 667.6)\n")
    assert "known: census" in text


def test_round_sort_and_text():
    assert list(value("round([2.5, -2.5, 1.234], 0)")) == [3, -3, 1]
    assert value("round(1.005, 2) == 1.01 and round(1250, -2) == 1300")
    assert list(value('sort({"a": 2, "b": 3, "c": 1}, descending = true)')) == ["b", "a", "c"]
    assert value('text("area-", sort([10, 2]), ".csv")') == ["area-2.csv", "area-10.csv"]


def test_a_plugins_name_hides_a_newer_bundled_one():
    own = SimpleNamespace(
        blythdsl_functions=hookimpl(lambda: [Function("join", lambda context, a: a + 1)])
    )
    found = blythdsl.evaluate("let r = join(1)", plugins=[own])
    assert found["r"] == 2
    assert "hides" in found.diagnostics[0].message
