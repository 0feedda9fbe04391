import numpy as np
import pytest
from blythdsl_risks.chebyshev import Pieces

from blythdsl.numerics.roots import find_roots

CURVES = {
    "smooth": lambda x: np.sin(3 * x) + x,
    "kink": lambda x: np.maximum(np.tanh(x), 0.3),
    "jump": lambda x: np.where(x > np.sqrt(2), x, 0),
    "staircase": np.round,
    "root": lambda x: np.sqrt(abs(x - 1.1)),
    "steep": lambda x: 1 / (1 + np.exp(-20 * x)),
}


def exact(curve):
    return lambda x: (curve(x)[:, None], np.zeros((len(x), 1)))


@pytest.mark.parametrize("name", CURVES)
def test_the_error_of_an_interpolant_covers_its_error_and_is_small_on_average(name):
    pieces = Pieces.of(exact(CURVES[name]), np.array([-4.0, 0]), np.array([0.0, 4]))
    rng = np.random.default_rng(1)
    x = (pieces.low + (pieces.high - pieces.low) * rng.uniform(0.01, 0.99, (20, 1))).ravel()
    values, errors = pieces(x)
    assert (abs(values - CURVES[name](x)) <= errors).all()
    assert (pieces.high - pieces.low) @ pieces((pieces.low + pieces.high) / 2)[1] < 1e-9
    assert len(pieces.low) < 300


def test_a_tiny_positive_function_keeps_its_relative_accuracy():
    pieces = Pieces.of(exact(lambda x: np.exp(-9 * x)), np.array([4.0]), np.array([12.0]))
    assert pieces(np.array([11.5]))[0] == pytest.approx(np.exp(-9 * 11.5), rel=1e-12, abs=0)


def test_a_function_of_whole_numbers_is_sampled_only_at_them():
    def curve(x):
        assert (x == np.round(x)).all()
        return np.where(x > 5000, np.log(x + 1), 0)

    pieces = Pieces.of(exact(curve), np.array([0.0]), np.array([1e5]), whole=True)
    x = np.arange(1e5)
    assert pieces(x)[0] == pytest.approx(curve(x), abs=1e-10)


def test_where_a_function_has_no_value_neither_has_its_interpolant():
    curve = exact(lambda x: np.where(x < 1.3, x, np.nan))
    values, _ = Pieces.of(curve, np.array([0.0]), np.array([2.0]))(np.array([1.2999, 1.3001]))
    assert values[0] == pytest.approx(1.2999) and np.isnan(values[1])


@pytest.mark.parametrize("shape", [np.sinh, np.sign, np.cbrt])
def test_roots_lie_within_their_errors(shape):
    truth = np.random.default_rng(2).uniform(-3, 3, 50)
    low, high = np.full(50, -5.0), np.full(50, 7.0)

    def function(x, items):
        return shape(x - truth[items]), np.full(len(x), 1e-14)

    roots = find_roots(function, low, high, shape(low - truth), shape(high - truth), 1e-13)
    assert (abs(roots.at - truth) <= roots.error).all() and roots.error.max() < 1e-12
