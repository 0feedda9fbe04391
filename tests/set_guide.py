"""The plugin that the guide to sets builds, and small ones made on the spot."""

import re
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize

import blythdsl
from blythdsl.hookspecs import hookimpl

PAGE = (Path(__file__).parents[1] / "docs" / "plugins-sets.md").read_text("utf-8")
GUIDE = sys.modules["blythdsl_set_guide"] = ModuleType("blythdsl_set_guide")
exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), GUIDE.__dict__)

X = np.array([8.0, 15, 22, 30, 45, 70, 160])
Y = np.array([1.0, 0, 0, 1, 1, 0, 1])
BASE = np.array([2.0, 3, 4, 4, 3, 2, 2]) / 20


def plugin(*functions, functionals=()):
    return SimpleNamespace(
        blythdsl_functions=hookimpl(lambda: functions),
        blythdsl_functionals=hookimpl(lambda: functionals),
    )


def results(lines, expression, using=GUIDE, preamble="", **inputs):
    """With the table `t` and the set `s` of these lines."""
    program = f"let t = data.weighted[w]\n{preamble}\nset s {{ {lines} }}\nlet r = {expression}"
    inputs = {"data": {"x": X, "y": Y, "w": BASE}, **inputs}
    return blythdsl.evaluate(program, inputs=inputs, plugins=[using])


def answer(*arguments, **options):
    return results(*arguments, **options)["r"]


def refusal(exit_code, *arguments, **options):
    with pytest.raises(blythdsl.BlythError) as caught:
        answer(*arguments, **options)
    assert caught.value.exit_code == exit_code, str(caught.value)
    return str(caught.value)


def divergence(v, p):
    return v @ np.log(v / p)


def least(objective, *at_most_zero, starts=1, size=7):
    """By a general optimiser, over distributions that meet the conditions."""
    rules = [{"type": "eq", "fun": lambda p: p.reshape(-1, 7).sum(axis=1) - 1}]
    rules += [{"type": "ineq", "fun": lambda p, f=f: -f(p)} for f in at_most_zero]
    rng, found = np.random.default_rng(0), []
    for turn in range(starts):
        start = rng.dirichlet(np.full(7, 0.5 if turn else 50), size // 7).ravel().clip(1e-6)
        options = {"ftol": 1e-14, "maxiter": 300}
        fit = minimize(
            objective, start, bounds=[(1e-13, 1)] * size, constraints=rules, options=options
        )
        if all(f(fit.x) < 1e-8 for f in at_most_zero) and abs(fit.x.sum() - size / 7) < 1e-8:
            found.append(fit.fun)
    return min(found)
