"""The Bayes rule of a prior that is a power of the scale, for a normal sample under any loss."""

from __future__ import annotations

import itertools
from fractions import Fraction

import numpy as np

from blythdsl.decisions import BayesActions, Prior, Setting
from blythdsl.formula import Formula, add
from blythdsl.objects import Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import POSITIVE, REAL, Interval
from blythdsl_risks.analysis.equivariance import orbits_of
from blythdsl_risks.analysis.observations import observations_in

_FORMS = ((1, 1), *itertools.product([0], (1, 2, -1, -2)))


def equivariant_action(context: Context, setting: Setting, prior: Prior) -> Formula | None:
    """The rule moves with the data, so it is mean(x) + c sqrt(S) or c S^(k / 2); one sample
    gives c."""
    block, *others = observations_in(setting).blocks
    axis = setting.action.axis
    if others or not (block.sample_of and block.normals) or setting.action.size is not None:
        return None
    if len(prior.components) != 1 or len(prior.masses) or not isinstance(axis, Interval):
        return None
    (part,), sample = prior.components, block.coordinates
    solid = all(isinstance(domain, Interval) for _, domain in part.domains)
    if not solid or Product(part.domains).box() != Product(setting.parameter_axes).box():
        return None
    mean = add(*sample) / len(sample)
    squares = add(*((x - mean) ** 2 for x in sample))
    for shift, degree in _FORMS:
        unit = squares ** Fraction(degree, 2)
        orbits = orbits_of(setting, [[shift * mean + unit]])
        allowed = axis.bounds() in (REAL.bounds(), *[POSITIVE.bounds()] * (not shift))
        if not (allowed and orbits and len(orbits.motions) == 2 and not orbits.free):
            continue
        moved, scaled = (motion.rate_of(part.density) for motion in orbits.motions)
        if moved == 0 and scaled is not None:
            data = np.r_[-(0.5**0.5), 0.5**0.5, np.zeros(len(sample) - 2)]
            at = Points({x.value: data[j : j + 1] for j, x in enumerate(sample)})
            found = context.solve(BayesActions(setting, prior, at)).answer
            value, error = float(found.value[0, 0]), float(np.max(found.error))
            if error <= 1e-10:
                return shift * mean + (value if abs(value) > error else 0) * unit
    return None
