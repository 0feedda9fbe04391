"""The running error of a formula that holds computed functions."""

from dataclasses import dataclass

import numpy as np
import pytest

from blythdsl.errors import ProgramError
from blythdsl.formula import Opaque, Program, opaque, var

X = var("x")


@dataclass(frozen=True)
class Multiple(Opaque):
    """Of a chance."""

    factor: float
    stated: float

    def with_error(self, chances):
        if ((chances < 0) | (chances > 1)).any():
            raise ProgramError("that is no chance")
        return self.factor * chances, np.full(chances.shape, self.stated)


def test_the_error_of_one_passes_through_another():
    inner = opaque(Multiple(1, 1e-6), X)
    program = Program([opaque(Multiple(50, 1e-9), inner**2 / 2 + inner / 2)])
    places = np.array([0, 0.3, 1])
    (errors,) = program.errors(program.run({X: places}), {})
    assert errors == pytest.approx(50 * (places + 0.5) * 1e-6 + 1e-9, rel=1e-6)
