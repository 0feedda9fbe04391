"""Linear rules for normal means: A x + b for a vector, and a sample mean of unknown variance."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from blythdsl.analysis import Algebra, enclose
from blythdsl.decisions import Judgement
from blythdsl.formula import ZERO, Formula, add, const, var
from blythdsl.measures import Gaussian, triangular
from blythdsl.objects.domains import REAL
from blythdsl_risks.admissibility.case import (
    Case,
    Unsettled,
    admissible,
    clear_sign,
    inadmissible,
)
from blythdsl_risks.analysis.factors import variance_of
from blythdsl_risks.analysis.invariants import by_statistic
from blythdsl_risks.analysis.losses import solved
from blythdsl_risks.analysis.observations import observations_in

Matrix = list[list[Fraction]]
_COHEN = "Cohen (1966)"
# A limit on effort: elimination in exact fractions takes the cube of this many steps.
_LARGEST = 200
# Up to this size a covariance is inverted in exact fractions.
_MOST_INVERTED = 10


def _affine(action: Sequence[Formula], vector: Sequence[Formula]) -> Matrix | None:
    """The rows of [A | b]."""
    algebra = Algebra()
    columns = [*(next(iter(algebra.expand(x))) for x in vector), ()]
    rows = []
    for formula in action:
        if not _is_affine(formula):
            return None
        terms = algebra.expand(formula)
        if not terms.keys() <= set(columns):
            return None
        rows.append([terms.get(column, Fraction(0)) for column in columns])
    return rows


def _is_affine(node: Formula) -> bool:
    if node.op == "mul":
        return len(node.args) == 2 and node.args[0].is_constant and _is_affine(node.args[1])
    return node.op in ("var", "const") or (node.op == "add" and all(map(_is_affine, node.args)))


def _eliminated(rows: Matrix, size: float) -> tuple[int, bool] | None:
    """For a symmetric matrix with a column added: its nullity, and whether the column is in its
    range. None if the matrix has a negative eigenvalue."""
    nullity, reached = 0, True
    while rows:
        (pivot, *first), *rest = rows
        sign = clear_sign(pivot)
        if sign < 0 or (sign == 0 and any(clear_sign(c) for c in first[:-1])):
            return None
        if sign == 0:
            nullity, reached = nullity + 1, reached and not clear_sign(first[-1], size)
        rows = [
            [c - share * f for c, f in zip(row[1:], first, strict=True)]
            if sign and (share := row[0] / pivot)
            else row[1:]
            for row in rest
        ]
    return nullity, reached


def _times(left: Matrix, right: Matrix) -> Matrix:
    columns = list(zip(*right, strict=True))
    return [
        [
            sum((a * b for a, b in zip(row, c, strict=False) if a and b), Fraction(0))
            for c in columns
        ]
        for row in left
    ]


def _inverse(matrix: Matrix) -> Matrix | None:
    """Of a symmetric matrix, if it is positive definite."""
    rows = tuple(tuple(map(const, row)) for row in matrix)
    if len(rows) > _MOST_INVERTED or not all(pivot.value > 0 for pivot in triangular(rows)[1]):
        return None
    units = ([const(int(i == j)) for i in range(len(rows))] for j in range(len(rows)))
    return [[Fraction(each.value) for each in solved(rows, unit)] for unit in units]


def _flaw(rows: Matrix, cov: Matrix, size: float) -> tuple[str, str] | None:
    """The theorem by which the rule is inadmissible, and the condition that it fails."""
    p = len(rows)
    cov = [[each / cov[0][0] for each in row] for row in cov]
    product = _times(rows, cov)
    pairs = ((i, j) for i in range(p) for j in range(i))
    if any(clear_sign(product[i][j] - product[j][i]) for i, j in pairs):
        return _COHEN, "A times the covariance matrix is not symmetric"
    rest = [[cov[i][j] - product[i][j] for j in range(p)] + rows[i][-1:] for i in range(p)]
    found = _eliminated(rest, size)
    if found is None:
        return _COHEN, "A has an eigenvalue above 1"
    if found[0] > 2:
        return "James and Stein (1961)", (
            f"A has the eigenvalue 1 in {found[0]} directions, where the James-Stein factor "
            f"1 - {found[0] - 2} / |z|^2, on the standardised data z, lowers the risk everywhere"
        )
    if not found[1]:
        return _COHEN, "b shifts the data in a direction that A does not shrink"
    if _eliminated([[*row, Fraction(0)] for row in product], size) is None:
        return _COHEN, "A has a negative eigenvalue"
    return None


def _linear_model(case: Case) -> tuple[Matrix, Matrix] | None:
    """[X | c] and the covariance, if the observations are normal about X theta + c."""
    blocks, count = observations_in(case.setting).blocks, len(case.setting.observations)
    laws = [law for block in blocks if (law := Gaussian.moments_of(block.measure))]
    if len(laws) < len(blocks) or count > _LARGEST:
        return None
    cov: Matrix = []
    for block, (_, own) in zip(blocks, laws, strict=True):
        start, exact = len(cov), [variance_of(law) for law in block.normals]
        for i, row in enumerate(own):
            cells = [
                Algebra().ratio(exact[i] if exact and i == j else c)
                if c is not ZERO
                else Fraction(0)
                for j, c in enumerate(row)
            ]
            if None in cells:
                return None
            cov.append(
                [Fraction(0)] * start
                + [c or Fraction(0) for c in cells]
                + [Fraction(0)] * (count - start - len(row))
            )
    design = _affine([m for mean, _ in laws for m in mean], case.setting.parameters)
    return (design, cov) if design else None


def _through_least_squares(
    rule: Matrix, design: Matrix, cov: Matrix
) -> tuple[Matrix | None, Matrix] | None:
    """The rule as [A | b] in the least squares estimate, if it is one; and its covariance."""
    columns = [list(each) for each in zip(*design, strict=True)][:-1]
    is_diagonal = all(not c or i == j for i, row in enumerate(cov) for j, c in enumerate(row))
    precision = [[c and 1 / c for c in row] for row in cov] if is_diagonal else _inverse(cov)
    weighted = precision and _times(columns, precision)
    spread = weighted and _inverse([row[:-1] for row in _times(weighted, design)])
    if not (weighted and spread):
        return None
    moved = _times(rule, design)
    expected = _times(_times(moved, spread), weighted)
    size = float(max(abs(each) for row in expected for each in row)) or 1.0
    if any(
        clear_sign(b - e, size)
        for own, row in zip(rule, expected, strict=True)
        for b, e in zip(own, row, strict=False)
    ):
        return None, spread
    return [[*row[:-1], row[-1] + own[-1]] for row, own in zip(moved, rule, strict=True)], spread


def cohen(case: Case) -> Judgement | None:
    """Which rules are admissible is the same under every fixed quadratic loss (Shinozaki, 1975)."""
    setting, thetas = case.setting, case.setting.parameters
    is_quadratic = (
        case.squares.targets == thetas and case.weighs_alike
        if case.squares
        else case.loss.centre == thetas and setting.action.axis == REAL
    )
    model = _linear_model(case) if len(thetas) > 1 and case.is_solid and is_quadratic else None
    rows = _affine(case.action, setting.observations) if model and case.action else None
    if not (model and rows):
        return None
    design, cov = model
    opening = f"The rule is A x + b for {len(thetas)} normal means under a quadratic loss."
    if design != _affine(thetas, thetas):
        found = _through_least_squares(rows, design, cov)
        if found is None:
            return None
        rows, cov = found
        if rows is None:
            return inadmissible(
                "Rao-Blackwell",
                "The rule is linear, and is no function of the least squares estimate, which is "
                "sufficient.",
                "Its mean given that estimate has the same bias and a smaller variance.",
            )
        opening = f"{opening} Here x is the least squares estimate."
    flaw = _flaw(rows, cov, case.size)
    if flaw:
        theorem, condition = flaw
        return inadmissible(theorem, opening, f"{condition}.")
    if any(each.axis != REAL for each in setting.model.parameters):
        raise Unsettled("Cohen's test for linear rules needs means that may take any value.")
    return admissible(
        _COHEN,
        opening,
        "A times the covariance matrix is symmetric, the eigenvalues of A lie in [0, 1], at most "
        "two of them are 1, and b is in the range of I - A.",
        "So it is generalized Bayes for a normal prior that is flat in at most two directions.",
    )


def mean_with_unknown_variance(case: Case) -> Judgement | None:
    block, *others = observations_in(case.setting).blocks
    if others or not (case.action and case.squares and block.sample_of and block.normals):
        return None
    mean, sd = block.means[0], block.normals[0].parameters["sd"]
    free = [p for p in case.setting.model.parameters if p.symbol is mean and p.axis == REAL]
    if case.squares.targets != (mean,) or not free or mean.value in sd.variables or sd.is_constant:
        return None
    average = var(f"mean({block.name})")
    sample = block.coordinates
    action = by_statistic(case.action[0], sample, add(*sample) / len(sample), average.value)
    line = (
        action
        and enclose(action, {}).is_regular
        and _affine([Algebra().simplified(action)], [average])
    )
    if not line:
        return None
    ((a, b),) = line
    opening = f"The rule is a {average} + b, with a = {const(a)} and b = {const(b)}."
    above, below = clear_sign(a - 1), clear_sign(a)
    if below < 0 or above > 0 or (above == 0 and clear_sign(b, case.size)):
        rival = f"the constant {const(b / (1 - a))}" if below < 0 else str(average)
        return inadmissible(
            "dominance by a linear rule",
            opening,
            f"Neither its variance nor its squared bias is "
            f"ever below that of {rival}, and one of them is always above.",
        )
    return admissible(
        "Karlin (1958)",
        opening,
        "For each fixed variance it is admissible: it is Bayes for a normal prior, or is the mean.",
        "A rule that dominated it would dominate it at some fixed variance.",
    )
