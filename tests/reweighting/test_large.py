"""The paths that only many rows or many labels take."""

import numpy as np
import pytest
from programs import estimate, failure, value

ROWS = 150_000


@pytest.fixture(scope="module")
def data():
    return survey(3, ROWS)


def survey(seed, rows):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=rows)
    columns = {"x": factor + rng.standard_t(6, rows), "w": rng.gamma(4, size=rows)}
    for name, levels in zip("abcdef", (3, 7, 40, 50, 60, 2500), strict=True):
        ranks = np.argsort(np.argsort(factor + 2 * rng.normal(size=rows)))
        columns[name] = ranks * levels // rows
    return columns


def tilted(data, names, cap=np.inf):
    """Weights of the form that the projection has are the projection onto their own margins."""
    rng = np.random.default_rng(4)
    scores = sum(
        0.1 * data[name] if name == "x" else rng.normal(0, 0.2, data[name].max() + 1)[data[name]]
        for name in names
    )
    weights = data["w"] * np.minimum(np.exp(scores), cap)
    return weights / weights.sum(), cap * data["w"].sum() / weights.sum()


@pytest.mark.parametrize(
    ("names", "cap", "backend"),
    [
        ("a", np.inf, "raking"),
        ("abc", np.inf, "raking"),
        ("abcdef", np.inf, "raking"),
        ("x", np.inf, "dual Newton"),
        ("xabc", np.inf, "dual Newton"),
        ("xaf", np.inf, "raking"),
        ("xabcdef", np.inf, "raking"),
        ("abc", 1.5, "dual Newton"),
        ("xabcd", 1.5, "dual Newton"),
    ],
)
def test_a_known_tilt_is_recovered(data, names, cap, backend):
    expected, ratio = tilted(data, names, cap)
    lines = [f"{'E' if n == 'x' else 'share'}[{n}]" for n in names]
    body = "; ".join(f"{line} == goal.{line}" for line in lines)
    body += f"; ratio <= {ratio}" if cap < np.inf else ""
    preamble = f"let goal = t.weighted[p]\nset s {{ {body} }}"
    fit = value("project(t.weighted[w], onto = s)", preamble, t=data | {"p": expected})
    assert np.abs(fit.probs / expected - 1).max() < 1e-8
    assert fit.backend == backend


@pytest.mark.parametrize(
    ("seed", "rows", "offset", "stored"),
    [
        (0, ROWS, 0, np.asarray),
        (1, ROWS, 9, np.copy),
        (2, 4 * ROWS, 0, np.asarray),
        (3, 4 * ROWS, 0, np.copy),
    ],
)
def test_many_heavy_tailed_columns_reach_full_accuracy(seed, rows, offset, stored):
    rng = np.random.default_rng(seed)
    columns = rng.standard_t(7, (6, rows)) + rng.normal(offset, size=rows)
    expected = np.exp(rng.normal(0, 0.05 if rows > ROWS else 0.15, 6) @ columns)
    expected /= expected.sum()
    inputs = {"t": dict(zip("abcdef", map(stored, columns), strict=True)), "m": columns @ expected}
    probs = value("project(t, onto = s).probs", "set s { E[a, b, c, d, e, f] == m }", **inputs)
    assert np.abs(probs / expected - 1).max() < 1e-8


def test_a_label_with_no_rows_is_named_among_very_many():
    program = """set s { share[a] == goal.share[a] }
    show project(goal.where[a != 4321], onto = s)"""
    assert "to 4321" in failure(program, 3, goal={"a": np.arange(7000)})


@pytest.mark.parametrize(("seed", "rows"), [(3, ROWS), (37, 136_889), (52, 151_844)])
def test_zeros_that_two_margins_force_are_exact(seed, rows):
    data = survey(seed, rows)
    b = np.where(data["a"] == 0, data["b"] % 2, 0)
    lines = "share[a] == {0: 0.5, 1: 0.25, 2: 0.25}; share[b] == {0: 0.5, 1: 0.5}; E[x] == 0"
    fit = value("project(t, onto = s)", f"set s {{ {lines} }}", t=data | {"b": b})
    assert ((fit.probs == 0) == ((data["a"] == 0) & (b == 0))).all()


def with_means(seed):
    """Many labels, one of them unwanted, and means with slopes of known signs."""
    rng = np.random.default_rng(seed)
    g, h = np.arange(4000) % 400, rng.integers(3, size=4000)
    x, y, z = rng.normal(g / 200, size=(3, 4000)) * [[1e-3], [1], [1e4]] + [[0], [1e5], [0]]
    scores = 300 * x - 0.2 * (y - 1e5) + rng.normal(0, 0.3, 400)[g] + 0.1 * h
    p = np.exp(scores) * (g != 7)
    return {"g": g, "h": h, "x": x, "y": y, "z": z, "p": p / p.sum()}


MARGINS = "let goal = t.weighted[p]\nset s { share[g] == goal.share[g]; share[h] == goal.share[h]"


@pytest.mark.parametrize("seed", range(4))
def test_means_beside_many_margins_bind_or_are_slack(seed):
    t = with_means(seed)
    lines = "E[x] >= goal.E[x]; E[y] <= goal.E[y]; E[z] <= goal.E[z] + 100"
    fit = value("project(t, onto = s)", f"{MARGINS}; {lines} }}", t=t)
    assert fit.backend == "raking"
    assert fit.probs == pytest.approx(t["p"], rel=1e-7, abs=0)
    assert fit.multipliers[-3:] == pytest.approx([300, -0.2, 0], rel=1e-6)


def test_a_mean_that_many_margins_fix_already_or_forbid():
    t = with_means(0)
    alone = value("project(t, onto = s)", MARGINS + " }", t=t)
    again = value("project(t, onto = s)", MARGINS + "; E[g] == goal.E[g] }", t=t)
    assert again.probs == pytest.approx(alone.probs, rel=1e-7)
    clash = MARGINS + "; E[h] == goal.E[h] + 0.1 }\nshow project(t, onto = s)"
    assert "E[h]" in failure(clash, 3, t=t)


@pytest.mark.parametrize("rows", [500, ROWS])
def test_redundant_conditional_shares_cost_no_digits(rows):
    rng = np.random.default_rng(rows)
    group, age = rng.integers(0, 4, rows), rng.uniform(20, 80, rows)
    shares = np.array([0.15, 0.5, 0.35])
    lines = "set s { share[g | g < 3] == {0: 0.15, 1: 0.5, 2: 0.35} }"
    found = estimate("project(t, onto = s).E[age]", lines, t={"g": group, "age": age})
    base = np.bincount(group) / rows
    masses = np.append(shares * np.prod((base[:3] / shares) ** shares), base[3])
    expected = masses @ (np.bincount(group, age) / np.bincount(group)) / masses.sum()
    assert abs(found.value - expected) <= found.error + 1e-13 < 1e-7


@pytest.mark.parametrize(
    "target",
    ["0.25", "Exponential(rate = 1).E[x^0.5] - 0.6", "Normal(0, sd = 1).E[sin(x)^2] - 0.2"],
)
def test_the_audit_keeps_the_errors_of_the_multipliers(data, target):
    setup = f"let goal = {target}\nset s {{ E[x] == goal }}\nlet fit = project(t, onto = s)"
    own, *read = (
        estimate(each, setup, t={"x": data["x"]})
        for each in (
            "fit.multipliers[1]",
            "fit.audit.column[multiplier][1]",
            "fit.audit.E[multiplier]",
        )
    )
    assert all(each.value == own.value and each.error >= 0.9 * own.error > 1e-14 for each in read)
