"""The engine as plugins use it: batches of parameters, and functions with no formula."""

import math

import numpy as np
import pytest
from scipy import special

from blythdsl.errors import Unverified
from blythdsl.formula import ONE, compare, exp, opaque, var
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.integration import Integral
from blythdsl.objects.domains import POSITIVE, REAL, interval
from blythdsl.objects.integrals import Status

X, T = var("x"), var("t")


def test_each_item_has_its_own_verdict():
    shapes = np.array([-1, 0, 1e-3, 1, 2.5, 60])
    found = Integral.over(X, POSITIVE, X ** (T - 1) * exp(-X)).run({"t": shapes})
    assert list(found.status[0]) == [Status.PLUS_INFINITY] * 2 + [Status.FINITE] * 4
    assert not found.measured.any()
    number = found.estimate()[2:]
    assert (abs(number.value - special.gamma(shapes[2:])) <= number.error).all()


def test_a_batch_larger_than_a_block_with_moving_ends():
    ends = np.linspace(0.1, 50, 5000)
    found = Integral.over(X, interval(0, T), exp(-X), [ONE, X]).run({"t": ends}).ratio(1)
    assert found.value == pytest.approx(1 - ends / np.expm1(ends), rel=1e-12)


def test_a_jump_of_an_opaque_function_is_found_for_each_item():
    event = compare("le", opaque(np.sinh, X), T)
    levels = np.array([-20, 0.3, 4])
    found = Integral.over(X, REAL, exp(-(X**2) / 2), [ONE, event]).run({"t": levels}).ratio(1)
    assert found.value == pytest.approx(special.ndtr(np.arcsinh(levels)), rel=1e-12)


class Reciprocal(Opaque):
    def __call__(self, x):
        return 1 / x


class ReciprocalWithTails(Reciprocal):
    def tail(self, point, side, x):
        return 1 / x


@pytest.mark.parametrize(
    ("function", "measured"), [(Reciprocal, True), (ReciprocalWithTails, False)]
)
def test_a_stated_tail_turns_evidence_into_a_derivation(function, measured):
    rule = opaque(function(), X)
    found = Integral.over(X, POSITIVE, exp(-X), [rule**2, rule**0.5]).run()
    assert found.status[0, 0] == Status.PLUS_INFINITY
    assert "like 1/x^2 as x -> 0" in found.reasons[0, 0]
    assert found.measured[0, 0] == measured
    assert found.estimate(1).value == pytest.approx([math.sqrt(math.pi)], rel=1e-10)


class Biased(Opaque):
    def with_error(self, x):
        return x + 1e-7, np.full(x.shape, 1e-7)


def test_the_errors_of_an_opaque_function_travel_outward():
    found = Integral.over(X, POSITIVE, exp(-X), [opaque(Biased(), X) ** 2]).run().estimate()[0]
    assert abs(found.value - 2) <= found.error * (1 + 1e-6) < 1e-6


def test_a_function_without_values_where_they_matter_is_refused():
    holed = opaque(lambda x: np.where(abs(x - 1) < 0.5, np.nan, x), X)
    with pytest.raises(Unverified, match="undefined"):
        Integral.over(X, POSITIVE, exp(-X), [holed]).run().estimate()


def test_the_nodes_of_a_weight_carry_its_moments():
    item, x, logs = Integral.over(X, POSITIVE, exp(-T * X)).nodes({"t": [1, 4]})
    assert np.bincount(item, x * np.exp(logs)) == pytest.approx([1, 1 / 16], rel=1e-6)
