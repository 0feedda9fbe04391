"""The short cuts for long vectors change no answer and skip no check."""

import numpy as np
import pytest
from programs import failure, value
from scipy import special

MEANS = """
model m(t in {domain}^100) {{ x ~ Normal(t, sd = {sd}) }}
loss l(t, a) = norm(a - t)^2
rule d(x) = (1 - 98 / {squares}) * x
"""


@pytest.mark.parametrize("squares", ["norm(x)^2", "sum(x * x)", "(sum((2 * x)^2) / 4)"])
def test_a_plain_sum_of_squares_agrees_with_other_spellings(squares):
    program = MEANS.format(domain="Real", sd=1, squares=squares)
    found = value("risk(d, t = at)", program, at=np.full(100, 0.7))
    assert found == pytest.approx(100 - 98 * special.hyp1f1(1, 50, -49 / 2), abs=1e-8)


def test_a_stray_coordinate_is_named():
    at = np.ones((3, 100))
    at[2, 41] = -5
    program = MEANS.format(domain="[0, 2]", sd=1, squares="sum(x^2)")
    assert "t[42] = -5 lies outside" in failure(program + "show risk(d, t = at)", at=at)


def test_a_parameter_that_the_coordinates_share_is_checked():
    assert "`sd` of Normal" in failure(MEANS.format(domain="Real", sd=-1, squares="1"))
