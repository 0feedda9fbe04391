"""The core refuses a backend's Bayes actions unless they are actions at all."""

import numpy as np
import pytest

import blythdsl
from blythdsl.decisions import BayesActions
from blythdsl.errors import Unverified
from blythdsl.evaluator.place import Place
from blythdsl.objects.context import Backend
from blythdsl.objects.numbers import Estimate

PROGRAM = """
model m(t in Real) {{ x ~ Normal(t, sd = 1) }}
prior flat(t in Real) = 1
loss l(t, a in {actions}) = {loss}
let best = bayes(flat)(0.3)
"""


def answered(monkeypatch, actions, cells, error=0.0):
    loss = '(a == "stop") * t^2' if '"' in actions else "(a - t)^2"
    only = Backend("guess", BayesActions, lambda *_: Estimate(np.array(cells), error, "a guess"))
    usual = Place.backends
    monkeypatch.setattr(
        Place, "backends", lambda self, kind: [only] if kind is BayesActions else usual(self, kind)
    )
    return blythdsl.evaluate(PROGRAM.format(actions=actions, loss=loss))["best"]


@pytest.mark.parametrize(
    ("actions", "cells", "error", "message"),
    [
        ("[0, 1]", [0.3], 0.0, "one action for each observation"),
        ("[0, 1]", [[0.3]], np.inf, "could not bound its error"),
        ("[0, 1]", [[1.5]], 0.1, r"at x = 0.3, a guess gave no action in \[0, 1\]"),
        ("Real", [[np.nan]], 0.0, "gave no action"),
        ("0..100", [[0.5]], 0.0, "gave no action"),
        ('{"stop", "go"}', np.array([["wait"]], object), 0.0, "gave no action"),
    ],
)
def test_what_is_no_action_is_refused(monkeypatch, actions, cells, error, message):
    with pytest.raises(Unverified, match=message):
        answered(monkeypatch, actions, cells, error)


def test_a_real_action_may_pass_an_end_by_its_error(monkeypatch):
    assert answered(monkeypatch, "[0, 1]", [[1 + 1e-12]], 1e-11) == pytest.approx(1)
