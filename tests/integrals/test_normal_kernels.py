"""Polynomials under a normal kernel, against the closed forms of its moments."""

import pickle
import random

import mpmath as mp
import numpy as np
import pytest

from blythdsl.formula import ONE, exp, var
from blythdsl.integration import Integral
from blythdsl.objects.domains import REAL
from blythdsl.objects.integrals import Status

t, centre, precision, action = map(var, ("t", "centre", "precision", "action"))
KERNEL = exp(-precision * (t - centre) ** 2 / 2)


@pytest.mark.parametrize("seed", range(5))
def test_moments_in_any_units(seed):
    rng = random.Random(seed)
    sds = np.array([10 ** rng.uniform(-9, 9) for _ in range(40)])
    centres = sds * [rng.choice([0, 1, 1e3, 1e9]) * rng.gauss(0, 1) for _ in sds]
    actions = centres + sds * [rng.gauss(0, 3) for _ in sds]
    integral = Integral.over(t, REAL, KERNEL, [ONE, t - action, (t - action) ** 4])
    found = integral.run({"centre": centres, "precision": sds**-2.0, "action": actions}, 1e-11)
    with mp.workdps(40):
        for item, each in enumerate(sds**-2.0):
            v, gap = 1 / mp.mpf(each), mp.mpf(centres[item]) - mp.mpf(actions[item])
            for factor, mean in enumerate([1, gap, gap**4 + 6 * gap**2 * v + 3 * v**2]):
                truth = mean * mp.sqrt(2 * mp.pi * v) * mp.exp(-mp.mpf(found.log_scale[item]))
                assert abs(found.values[factor, item] - truth) <= found.errors[factor, item]
    assert (found.errors < 1e-5 * found.sizes).all()


def test_a_kernel_that_is_improper_for_some_items():
    found = Integral.over(t, REAL, KERNEL).run({"centre": 1.0, "precision": [2.0, 0.0, -1.0]})
    assert found.status[0].tolist() == [Status.FINITE, Status.PLUS_INFINITY, Status.PLUS_INFINITY]
    assert found.estimate().value[0] == pytest.approx(np.sqrt(np.pi), rel=1e-14)


def test_an_integral_travels_to_a_worker():
    integral = pickle.loads(pickle.dumps(Integral.over(t, REAL, KERNEL, [t**2])))
    found = integral.run({"centre": 0.0, "precision": 1.0}).estimate()
    assert found.value == pytest.approx([np.sqrt(2 * np.pi)], rel=1e-14)
