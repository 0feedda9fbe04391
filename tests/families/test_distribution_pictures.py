from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from blythdsl.errors import ProgramError
from blythdsl.interpreter import Interpreter
from blythdsl.measures.pictures import overlaid

LOCATION = "model m(theta in Real) { x ~ Normal(theta, sd = 1) }\nprior flat(theta in Real) = 1"


def picture(*expressions, preamble=""):
    interpreter = Interpreter(Path("<text>"))
    interpreter.execute("\n".join([preamble, *(f"show {each}" for each in expressions)]))
    measures = {result.name: result.value for result in interpreter.transcript.results}
    (only,) = overlaid(interpreter.context, measures)
    return only


def test_a_narrow_density_far_away_is_found():
    (curve,) = picture("Normal(1e6, sd = 1e-3)").layers
    assert curve.y == pytest.approx(stats.norm(1e6, 1e-3).pdf(curve.x))
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(1, abs=2e-3)


def test_atoms_are_stems_beside_the_density():
    curve, stems = picture("Point(1) + 3 * Uniform(0, 2)").layers
    assert (curve.style, stems.style, list(stems.x)) == ("curve", "stems", [1])
    assert stems.y == pytest.approx(0.25)
    assert curve.y == pytest.approx(0.375)


def test_counts_are_stems_until_there_are_many():
    (few,), (many,) = picture("Binomial(4, 0.5)").layers, picture("Poisson(1e6)").layers
    assert (few.style, many.style) == ("stems", "curve")
    assert few.y == pytest.approx(np.array([1, 4, 6, 4, 1]) / 16)


def test_labels_are_kept():
    (stems,) = picture('0.25 * Point("N") + 0.75 * Point("S")').layers
    assert dict(zip(stems.x, stems.y, strict=True)) == pytest.approx({"N": 0.25, "S": 0.75})


def test_an_improper_prior_is_drawn_over_its_posterior():
    prior, posterior = picture("flat", "posterior(flat, x = 100)", preamble=LOCATION).layers
    assert prior.label == "flat (improper, rescaled)"
    assert 95 < prior.x.min() < prior.x.max() < 105
    assert posterior.y == pytest.approx(stats.norm(100).pdf(posterior.x))


def test_a_pole_does_not_flatten_the_picture():
    assert picture("Gamma(0.5, rate = 1)").ceiling < 3
    assert picture("Gamma(2, rate = 1)").ceiling is None


def test_several_variables_have_no_picture():
    with pytest.raises(ProgramError, match="one number"):
        picture("Normal([0, 0], sd = 1)")
