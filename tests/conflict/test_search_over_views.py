"""The search over views, under the objectives of `bounds`, `reverse_project` and `reconcile`."""

import numpy as np
import pytest
from programs import estimate, value
from scipy.optimize import linprog, minimize_scalar
from scipy.special import rel_entr

X = np.array([-9.0, -3, -1, 0, 1, 2, 4])
Z = np.array([1.0, 0, 2, 5, 3, -1, 2])


def test_a_bound_under_a_floor_on_a_tail_mean_agrees_with_a_linear_program():
    # The floor holds if the bound of Rockafellar and Uryasev does at every threshold.
    rows = [-(t + np.maximum(X - t, 0) / 0.5) for t in X]
    best = linprog(-Z, rows, [-3.0] * len(X), [np.ones(len(X))], [1])
    found = estimate("bounds(t, s, E[z]).upper", "set s { cvar[x, 0.5] >= 3 }", t={"x": X, "z": Z})
    assert found.value == pytest.approx(-best.fun, abs=1e-10)


def test_two_sets_on_variances_are_reconciled_globally_but_not_called_unique():
    sets = "let t = table(i = 0..1)\nset a { var[i] <= 0.09 }\nset b { var[i] >= 0.21 }"
    found = value("reconcile(t, sample = a, truth = b)", sets)
    # The closest pairs are 0.1 and 0.3, and their mirror images.
    assert found.kl == pytest.approx(rel_entr([0.1, 0.9], [0.3, 0.7]).sum(), abs=1e-12)
    assert found.optimum == "global"
    assert not hasattr(found, "unique")


def test_a_slack_view_leaves_a_bound_global():
    preamble = "set s { kl(self, base) <= 0.01; kurtosis[x] >= 1.1 }"
    found = value("bounds(t, s, E[z])", preamble, t={"x": X, "z": Z})
    dual = minimize_scalar(lambda t: t * (0.01 + np.log(np.exp(Z / t).mean())), bounds=(1, 99))
    assert (found.upper, found.optimum) == (pytest.approx(dual.fun, abs=1e-9), "global")


def test_a_second_optimum_is_shown_only_if_it_meets_the_views():
    sets = "let t = table(i = 0..3)\nset a { var[i] == 1 }\nset b { prob >= 0 }"
    found = value("reconcile(t, sample = a, truth = b)", sets)
    assert not found.conflict
    assert not hasattr(found, "other_sample")
