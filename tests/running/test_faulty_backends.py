"""A third party's risk backend that is at fault."""

from types import SimpleNamespace

import numpy as np
import pytest

import blythdsl
from blythdsl.decisions import Risks
from blythdsl.errors import BlythError
from blythdsl.hookspecs import hookimpl
from blythdsl.objects.context import Backend
from blythdsl.objects.numbers import Estimate

PROGRAM = """
model m(t in Real) { x ~ Normal(t, sd = 2) }
loss squared(t, a) = (a - t)^2
rule half(x) = x / 2
let r = risk(half, t = [0, 4])
"""


def run_with(solve):
    @hookimpl
    def blythdsl_risk_backends():
        return [Backend("guesswork", Risks, solve, priority=50)]

    class Plugin(SimpleNamespace):
        __name__ = "guesswork"

    return blythdsl.evaluate(
        PROGRAM, plugins=[Plugin(blythdsl_risk_backends=blythdsl_risk_backends)]
    )


def test_one_risk_for_two_values_passes_to_the_next_backend():
    found = run_with(lambda context, problem: Estimate(2.0, 0.0, "a guess"))
    assert list(found["r"]) == pytest.approx([1, 5])


@pytest.mark.parametrize("solve", [lambda *_: None, lambda *_: np.ones(2), lambda *_: {}["key"]])
def test_an_error_of_pythons_names_the_backend(solve):
    with pytest.raises(BlythError, match="in the backend `guesswork`"):
        run_with(solve)
