"""Random sets on small tables, against a linear program and the conditions for an optimum."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pytest
from programs import value
from scipy.optimize import linprog, nnls

import blythdsl


@dataclass
class Case:
    """Each line is its text and the rows of `matrix @ p <= bound` that it stands for."""

    data: dict
    lines: list

    @property
    def base(self):
        return self.data["w"] / self.data["w"].sum()

    def program(self):
        body = "\n".join(f"l{place}: {line[0]}" for place, line in enumerate(self.lines))
        return f"set s {{\n{body}\n}}\nlet fit = project(t.weighted[w], onto = s)"

    def fit(self):
        return blythdsl.evaluate(self.program(), inputs={"t": self.data})["fit"]

    def system(self, chosen=None):
        lines = self.lines if chosen is None else [self.lines[place] for place in chosen]
        return np.vstack([line[1] for line in lines]), np.hstack([line[2] for line in lines])

    def program_value(self, cost, chosen=None):
        bounds = [(0, None if weight else 0) for weight in self.base]
        ones = np.ones((1, len(self.base)))
        return linprog(cost, *self.system(chosen), ones, [1], bounds=bounds)

    def is_feasible(self, chosen=None):
        return self.program_value(0 * self.base, chosen).status == 0


def related(rng, name, rows, targets, text=None):
    """Whole-number data and coarse targets, so that edges and corners are met exactly."""
    rows, targets = np.atleast_2d(rows) * 1.0, np.atleast_1d(targets)
    text = text or f"{targets[0]}"
    match rng.choice(["==", "==", "<=", ">=", "band"]):
        case "<=":
            return f"{name} <= {text}", rows, targets
        case ">=":
            return f"{name} >= {text}", -rows, -targets
        case relation:
            slack, within = (0.125, " within 0.125") if relation == "band" else (0, "")
            bound = np.r_[targets + slack, slack - targets]
            return f"{name} == {text}{within}", np.vstack([rows, -rows]), bound


def random_line(rng, data, truth):
    kind, base = rng.random(), data["w"] / data["w"].sum()
    if kind < 0.45:
        name = rng.choice(["x", "y", "x * y", "x + y", "x^2", "x > 0"])
        row = eval(name.replace("^", "**"), {}, data)
        return related(rng, f"E[{name}]", row, row @ truth + rng.choice([0, 0, 0, 0.25, -0.5]))
    if kind < 0.8:
        name = rng.choice(["a", "b", "c"])
        labels = np.unique(data[name])
        rows = data[name] == labels[:, None]
        shares = rows @ truth if rng.random() < 0.8 else rng.permutation(rows @ truth)
        text = "{" + ", ".join(f"{k}: {v}" for k, v in zip(labels, shares, strict=True)) + "}"
        return related(rng, f"share[{name}]", rows, shares, text)
    eye = np.eye(len(base))
    if kind < 0.88:
        cap = rng.choice([1.25, 1.5, 2, 3])
        return f"ratio <= {cap}", eye, cap * base
    if kind < 0.95:
        return f"prob <= {truth.max()}", eye, np.full(len(base), truth.max())
    return "ratio >= 0.25", -eye, -0.25 * base


def random_case(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([3, 4, 6, 9, 14, 25, 40])
    data = {name: rng.integers(-3, 4, rows) for name in "xy"}
    data |= {name: rng.integers(0, levels, rows) for name, levels in (("a", 2), ("b", 3), ("c", 5))}
    data["w"] = rng.integers(0 if seed % 5 == 0 else 1, 6, rows) + (np.arange(rows) == 0)
    truth = rng.multinomial(16, rng.dirichlet(np.full(rows, rng.choice([0.1, 1, 10])))) / 16
    return Case(data, [random_line(rng, data, truth) for _ in range(rng.integers(1, 7))])


def check_optimum(case, fit):
    probs, (matrix, bound) = fit.probs, case.system()
    assert (matrix @ probs <= bound + 1e-10).all()
    assert probs.sum() == pytest.approx(1, abs=1e-12)
    zeros = probs == 0
    assert -case.program_value(-1.0 * zeros).fun < 1e-9
    for row in np.flatnonzero(~zeros & (probs < 1e-5)):
        assert -case.program_value(-np.eye(len(probs))[row]).fun > 1e-9
    assert fit.status == ("boundary" if (zeros & (case.base > 0)).any() else "interior")
    # The gradient of the divergence is a combination of the normals that bind.
    ones = np.ones(len(probs))
    normals = np.vstack([matrix[matrix @ probs > bound - 1e-9], ones, -ones])[:, ~zeros]
    assert nnls(normals.T, -np.log(probs[~zeros] / case.base[~zeros]))[1] < 1e-7


def check_clash(case, error):
    assert type(error).__name__ == "NoAnswer", str(error)
    named = {int(place) for place in re.findall(r"`l(\d)` \(line", error.diagnostic.message)}
    assert not case.is_feasible(named)
    fewer = itertools.combinations(range(len(case.lines)), len(named) - 1)
    assert len(named) == 1 or all(map(case.is_feasible, fewer))


def check(seed):
    case = random_case(seed)
    if case.is_feasible():
        check_optimum(case, case.fit())
    else:
        with pytest.raises(blythdsl.BlythError) as caught:
            case.fit()
        check_clash(case, caught.value)


@pytest.mark.parametrize("seed", range(100))
def test_an_answer_is_the_optimum_and_a_clash_is_a_smallest_one(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(1000, 1025))
def test_repeated_and_reordered_lines_change_nothing(seed):
    case = random_case(seed)
    if case.is_feasible():
        doubled = Case(case.data, case.lines[::-1] + case.lines)
        first, second = case.fit().probs, doubled.fit().probs
        assert second == pytest.approx(first, abs=1e-11)
        assert ((first == 0) == (second == 0)).all()


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9), (-7e-5, 3), (3, -1e6)]
)
def test_the_units_of_the_data_change_nothing(scale, shift):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-20, 20, (2, 30)) * 1.0
    program = "set s { E[x, y] == m; E[x + y] == sum(m) }\nlet fit = project(t, onto = s)"

    def probs(scale, shift):
        data = {"x": scale * x + shift, "y": scale * y + shift}
        inputs = {"t": data, "m": scale * np.array([4.0, -3.0]) + shift}
        return blythdsl.evaluate(program, inputs=inputs)["fit"].probs

    assert probs(scale, shift) == pytest.approx(probs(1, 0), rel=1e-9)


LINES = {
    "ratio <= {}": 1.35,
    "weight >= {}": 7.5,
    "kl(self, other) <= {}": 0.035,
    "kl(other, self) <= {}": 0.035,
    "l2(self, other) <= {}": 0.085,
    "tv(self, other) <= {}": 0.11,
    "total[1] == {}": 81.0,
    "total[x] >= {}": 425.0,
    "sd[x] <= {}": 2.5,
}


@pytest.mark.parametrize("query", ["project(t, onto = s)", "reverse_project(t, onto = s)"])
@pytest.mark.parametrize("chosen", [(0, 2), (0, 3), (1, 4, 6), (0, 5), (1, 2, 6, 7), (0, 6, 7, 8)])
def test_multipliers_are_the_slopes_of_the_divergence(query, chosen):
    lines, targets = zip(*([*LINES.items()][k] for k in chosen), strict=True)
    table = (
        "let t = table(x = [1, 4, 2, 7, 3, 9, 5, 8]).weighted[10]\nlet other = t.weighted[x + 1]"
    )

    def solved(field, place=0, step=0.0):
        moved = (target * (1 + step * (k == place)) for k, target in enumerate(targets))
        written = "; ".join(map(str.format, lines, moved))
        return value(f"{query}.{field}", f"{table}\nset s {{ {written} }}")

    for place, found in enumerate(solved("multipliers")):
        slope = (solved("kl", place, 1e-5) - solved("kl", place, -1e-5)) / 2e-5
        assert found * targets[place] == pytest.approx(slope, rel=1e-4, abs=1e-6), lines[place]
