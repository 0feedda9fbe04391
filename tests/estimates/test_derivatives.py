"""Linearisation, against central differences of a program with each row's copies written out."""

import itertools

import numpy as np
import pytest

import blythdsl

ROWS, CLUSTERS = 24, 5


def sample(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=ROWS)
    return {
        "x": x,
        "y": 5 + x + random.normal(size=ROWS),
        "w": random.uniform(1, 3, ROWS),
        "g": np.tile(["a", "b", "c"], ROWS // 3),
        "arm": np.tile([0, 0, 1, 0], ROWS // 4),
        "psu": np.arange(ROWS) % CLUSTERS,
        "home": np.arange(ROWS) // 2,
        "time": random.integers(1, 9, ROWS),
        "event": np.tile([1, 1, 0, 1, 0, 1], ROWS // 6),
    }


# Each is the weighted table `f`, from the sample `s`. `M` is 1, or the copies of each row.
FITS = {
    "plain": "let f = s",
    "weighted again": "let f = s.weighted[M * exp(x * s.E[x])]",
    "raked": 'set c { count[g] == {"a": 30, "b": 20, "c": 25}; total[x] == 9 }\n'
    "let f = project(s, c)",
    "a total alone": "set c { total[y] == 270 }\nlet f = project(s, c)",
    "ratio caps": "set c { E[x] == base.E[x] + 0.2; 0.75 <= ratio <= 1.35 }\nlet f = project(s, c)",
    "weight caps": "set c { E[x] >= s.E[x] + 0.1; weight <= 2.7 * LIST }\nlet f = project(s, c)",
    "estimated margin": "set c { share[g] == s.where[arm == 1].share[g] }\n"
    "let f = project(s.with[v = y], c)",
    "estimated counts": "set c { count[g] == s.weighted[M].count[g] * 2; E[x] == 0 }\n"
    "let f = project(s, c)",
    "an estimate in a line": "set c { E[(x - s.E[x])^2] == 0.8 * s.var[x] }\nlet f = project(s, c)",
    "a variance": "set c { var[x] >= 1.3 * base.var[x] }\nlet f = project(s, c)",
    "two moments": "set c { E[x] == 0.1; sd[x] == 0.9 * s.sd[x] }\nlet f = project(s, c)",
    "conditional": "set c { E[x | arm == 0] == s.E[x | arm == 0] + 0.2 }\nlet f = project(s, c)",
    "reverse": "set c { E[x] == s.E[x] + 0.2 }\nlet f = reverse_project(s, onto = c)",
    "twice": "set c { E[x] == 0.3 }\nset d { P[arm == 1] == 0.4 }\nlet f = project(project(s, c), "
    "d)",
    "union": "set c { E[x] >= s.E[x] + 0.2 or E[x] <= -2 }\nlet f = project(s, c)",
    "households": 'set c { share[g] == {"a": 0.36, "b": 0.3, "c": 0.34}; E[x] == s.E[x] + 0.1 }\n'
    'let f = project(s, c, together = "home")',
    "capped households": "set c { E[x] == s.E[x] + 0.15; ratio <= 1.25 }\n"
    'let f = project(s, c, together = "home")',
    "households, with a view": "set c { var[x] >= 1.1 * base.var[x] }\n"
    'let f = project(s, c, together = "home")',
    "stacked": "set c { E[x] == s.E[x | arm == 1] / 4 }\n"
    "let f = stack([s.where[arm == 1], project(s.where[arm == 0], c)])",
    "standardised": "set c { E[z] == 0.2 }\nlet f = project(s.with[z = (x - s.E[x]) / s.sd[x]], c)",
    "joined": 'let f = join(s, table(g = ["c", "b", "a"], k = 1..3), on = "g").weighted[M * k]',
}
QUANTITIES = """[
  f.E[y], f.total[y], f.P[y > 5 | arm == 0], f.sd[y] / f.E[y], f.corr[x, y], f.skew[y],
  f.by[g].E[y]["b"] - s.E[y], f.share[g]["a"], f.count[g, arm]["b", 0], f.E[exp(y - f.E[y])],
  f.with[r = y - s.linear[y, x]["x"] * x].var[r], kl(f.where[x < 9], f.weighted[M]),
  f.linear[y, x, g]["g=c"], f.linear[y, x]["intercept"], f.logistic[event, x]["x"],
  f.cox[time, event, x, arm]["x"], f.survival[time, event, 4], f.cvar[y, 0.7],
  Normal(f.E[y], sd = f.sd[y]).cdf(6)
]"""


def program(fit, quantities, table, copies, listed):
    lines = FITS[fit].replace("M", copies).replace("LIST", listed)
    return f"let s = {table}\n{lines}\nlet r = {quantities.replace('[M]', f'[{copies}]')}"


@pytest.mark.parametrize(("fit", "seed"), list(zip(FITS, itertools.count())))
def test_the_covariance_is_that_of_the_differences(fit, seed):
    data = sample(seed)
    text = program(
        fit, f"estimate({QUANTITIES})", 'design(t.weighted[w], cluster = "psu")', "1", "1"
    )
    found = blythdsl.evaluate(text, {"t": data})["r"]
    by_hand = program(fit, QUANTITIES, "t.weighted[w * m]", "m", "t.column[m]")

    def at(copies):
        return blythdsl.evaluate(by_hand, {"t": {**data, "m": copies}})["r"]

    step, changes = 1e-5, []
    for unit in np.eye(CLUSTERS)[:, data["psu"]]:
        changes.append((at(1 + step * unit) - at(1 - step * unit)) / (2 * step))
    expected = CLUSTERS * np.cov(np.transpose(changes))
    sizes = np.sqrt(np.diag(expected)) + 1e-2
    assert abs((found.cov - expected) / np.outer(sizes, sizes)).max() < 1e-5
