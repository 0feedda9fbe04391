"""Normal laws of vectors: the family, and any measure whose formula proves it to be one.

With cov = L D L' for a unit triangle L, the coordinates of e = L^-1 (x - mean) are independent,
with the variances D. Each is what is left of one coordinate of x, given the earlier ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from blythdsl.analysis.algebra import Algebra, TooLarge
from blythdsl.formula import ZERO, Formula, add, apply, compare, const, log, log_of, substitute
from blythdsl.measures.gaussian import as_normal
from blythdsl.numerics.poisson_terms import LOG_ROOT_TWO_PI
from blythdsl.objects.domains import REAL, Space
from blythdsl.objects.families import Family, Parameter, Requirement, VectorLaw
from blythdsl.objects.list_parameters import grouped
from blythdsl.objects.measures import Independent, Measure
from blythdsl.objects.numbers import EPSILON, Floats

Vector: TypeAlias = Sequence[Formula]
Matrix: TypeAlias = Sequence[Vector]

# Up to this size a matrix of fractions is factored exactly. Their digits grow with it.
_EXACT_SIZE = 10
# Entries that were computed are symmetric only within rounding.
_ASYMMETRY = 1e-12


@lru_cache(maxsize=32)
def triangular(cov: Matrix) -> tuple[Matrix, Vector]:
    """L without its diagonal, by rows, and D. If cov is not positive definite, nor is D."""
    if len(cov) > _EXACT_SIZE and all(each.is_constant for row in cov for each in row):
        try:
            root = np.linalg.cholesky(np.array([[float(c.value) for c in row] for row in cov]))
        except np.linalg.LinAlgError:
            return [], [ZERO]
        unit = (root / np.diag(root)).tolist()
        return [[*map(const, row[:i])] for i, row in enumerate(unit)], [
            *map(const, np.diag(root) ** 2)
        ]
    rows: list[list[Formula]] = []
    variances: list[Formula] = []
    for i, given in enumerate(cov):
        row: list[Formula] = []
        rows.append(row)
        for j in range(i + 1):
            left = given[j] - add(*(row[k] * rows[j][k] * variances[k] for k in range(j)))
            if j < i:
                row.append(left / variances[j])
        variances.append(left)
        if left.is_constant and not left.value > 4 * len(cov) * EPSILON * given[i].value:
            return [], [ZERO]
    return rows, variances


def innovations(x: Vector, mean: Vector, cov: Matrix) -> list[Formula]:
    """L^-1 (x - mean)."""
    found: list[Formula] = []
    for value, centre, row in zip(x, mean, triangular(cov)[0], strict=True):
        found.append(value - centre - add(*(c * e for c, e in zip(row, found, strict=True))))
    return found


def _log_density(x: Vector, mean: Vector, cov: Matrix) -> Formula:
    pairs = zip(innovations(x, mean, cov), triangular(cov)[1], strict=True)
    return add(*(-(e**2) / (2 * v) - log(v) / 2 - LOG_ROOT_TWO_PI for e, v in pairs))


def _support(mean: Vector, cov: Matrix) -> Space:
    return Space(REAL, len(mean))


def _location_scale(x: Vector, mean: Vector, cov: Matrix) -> list[tuple[Formula, Formula]]:
    parts = zip(x, innovations(x, mean, cov), triangular(cov)[1], strict=True)
    return [(value - e, v ** Fraction(1, 2)) for value, e, v in parts]


def _is_covariance(mean: Vector, cov: Matrix) -> Formula:
    if not len(mean) == len(cov) == len(cov[0]):
        return ZERO
    mirrored = (
        compare("le", (cov[i][j] - cov[j][i]) ** 2, _ASYMMETRY**2 * cov[i][i] * cov[j][j])
        for i in range(len(cov))
        for j in range(i)
        if cov[i][j] is not cov[j][i]
    )
    return apply("and", *mirrored, *(compare("gt", each, 0) for each in triangular(cov)[1]))


MULTINORMAL = Family(
    "Normal",
    (Parameter("mean", ndim=1), Parameter("cov", named=True, ndim=2)),
    _support,
    _log_density,
    totals_one=True,
    location_scale=_location_scale,
    requires=Requirement(
        _is_covariance, "a symmetric, positive definite `cov`, with a row for each mean"
    ),
)
"""The normal laws of vectors, by `mean` and `cov`."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A normal law by numbers. `centre` is its mean as it was written, which may be exact."""

    centre: Vector
    cov: Floats

    @staticmethod
    def of(measure: Measure) -> Gaussian | None:
        """If it is one: by its family, or as a density whose logarithm is quadratic."""
        if given := Gaussian.moments_of(measure):
            mean, cov = given
            if any(each.variables for row in (mean, *cov) for each in row):
                return None
            return Gaussian(mean, np.array([[float(each.value) for each in row] for row in cov]))
        parts, at = measure.components, measure.coordinates
        if len(at) < 2 or len(parts) > 1 or any(domain != REAL for _, domain in parts[0].domains):
            return None
        form = quadratic_form(log_of(parts[0].density), at, [ZERO] * len(at))
        if form is None or (form[2].diagonal() >= 0).any():
            return None
        sizes = np.sqrt(-2 * form[2].diagonal())
        precision = -2 * form[2] / sizes / sizes[:, None]
        if np.linalg.eigvalsh(precision)[0] < math.sqrt(EPSILON):
            return None
        spread = np.linalg.inv(precision) / sizes / sizes[:, None]
        return Gaussian([*map(const, spread @ form[1])], (spread + spread.T) / 2)

    @cached_property
    def mean(self) -> Floats:
        return np.array([float(each.value) for each in self.centre])

    @cached_property
    def root(self) -> Floats:
        """The lower triangle whose square is the covariance."""
        return np.asarray(np.linalg.cholesky(self.cov), float)

    @cached_property
    def rounding(self) -> float:
        """The relative error of what is computed by inverting the covariance."""
        sizes = np.sqrt(self.cov.diagonal())
        return float(8 * len(sizes) * EPSILON * np.linalg.cond(self.cov / sizes / sizes[:, None]))

    def law(self) -> Any:
        """As a member of the family."""
        return MULTINORMAL.member({"mean": tuple(self.centre), "cov": self.cov})

    @staticmethod
    def moments_of(measure: Measure) -> tuple[Vector, Matrix] | None:
        """Those of a normal member of a family, or of independent ones. They may hold unknowns."""
        law = measure.underlying
        if isinstance(law, VectorLaw) and law.belongs_to(MULTINORMAL):
            given = grouped(law.parameters)
            return given["mean"], given["cov"]
        parts = [
            as_normal(each.underlying)
            for each in (law.parts if isinstance(law, Independent) else [law])
        ]
        if not all(parts):
            return None
        mean, sd = ([each.parameters[name] for each in parts if each] for name in ("mean", "sd"))
        zeros = (ZERO,) * len(sd)
        return tuple(mean), tuple(
            (*zeros[:i], each**2, *zeros[i + 1 :]) for i, each in enumerate(sd)
        )


def quadratic_form(
    formula: Formula, at: Vector, centre: Vector
) -> tuple[Fraction, Floats, Floats] | None:
    """c, b and A, if the formula is c + b'y + y'Ay with y = at - centre, in numbers."""
    places, algebra = {x: i for i, x in enumerate(at)}, Algebra()
    moved = {x: x + c for x, c in zip(at, centre, strict=True) if x.value in formula.variables}
    try:
        polynomial = algebra.expand(substitute(formula, moved))
    except TooLarge:
        return None
    level, slopes, matrix = Fraction(0), np.zeros(len(at)), np.zeros((len(at), len(at)))
    for monomial, c in polynomial.items():
        if any(algebra.atoms[atom] not in places or e not in (1, 2) for atom, e in monomial):
            return None
        match [places[algebra.atoms[atom]] for atom, e in monomial for _ in range(int(e))]:
            case []:
                level = c
            case [i]:
                slopes[i] = c
            case [i, j]:
                matrix[i, j] = c
            case _:
                return None
    return level, slopes, (matrix + matrix.T) / 2
