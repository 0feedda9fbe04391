"""A set that `feasible` accepts has its other answers too."""

from math import log

import pytest

import blythdsl


def test_a_target_that_rounds_past_a_row_bound():
    program = """
    set a { prob >= 0.25; E[x] == 1.0105 }
    set b { prob <= 0.6 }
    let r = reconcile(table(x = [1.011, 1.009]), sample = a, truth = b).kl
    """
    assert blythdsl.evaluate(program)["r"] == pytest.approx(
        0.75 * log(0.75 / 0.6) + 0.25 * log(0.25 / 0.4)
    )


@pytest.mark.parametrize("overlap", ["3e-13", "3e-12"])
def test_bounds_that_cross_by_rounding(overlap):
    program = f"""
    let t = table(x = 1..6)
    set a {{ E[x] >= 3 + {overlap}; E[x] <= 3 }}
    set b {{ prob >= 0.05 }}
    assert feasible(t, a)
    let r = [bounds(t, a, E[x^2]).upper, reconcile(t, sample = a, truth = b).kl]
    """
    assert blythdsl.evaluate(program)["r"] == pytest.approx([0.6 * 1 + 0.4 * 36, 0], abs=1e-9)
