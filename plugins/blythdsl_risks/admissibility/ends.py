"""Carrying a verdict from the interior of the parameters' domain to its closed ends.

The theorems work in the interior. Those for admissibility show that a rule as good there is the
same rule almost everywhere, which then holds at an end too. A dominating rule is no worse at an
end if the model and the loss reach it continuously; a weight in the loss may do what it likes.
"""

from __future__ import annotations

from collections.abc import Iterator

from blythdsl.analysis import Box, enclose
from blythdsl.formula import Formula, walk
from blythdsl_risks.admissibility.case import Case, Unsettled
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.observations import sampling_parts


def require_continuous_ends(case: Case) -> None:
    for theta, end, box in case.closed_ends:
        for part in _in_parameters(case, box):
            if theta.value in part.variables and not enclose(part, box).is_continuous:
                raise Unsettled(
                    f"The argument holds inside the domain, but {part} was not shown to be "
                    f"continuous at the end {theta} = {end}."
                )


def _in_parameters(case: Case, box: Box) -> Iterator[Formula]:
    """The parts of the loss, and those of the model that can jump, that hold only parameters."""
    parameters = names_of(case.setting.parameters)
    for node in walk(*_unweighted(case.setting.loss, parameters, box)):
        if node.variables <= parameters:
            yield node
    for node in walk(*(f for part in sampling_parts(case.setting) for f in part.formulas)):
        jumps = node.is_step or (node.op == "pow" and not node.args[1].is_constant)
        if jumps and node.variables <= parameters:
            yield node


def _unweighted(loss: Formula, parameters: frozenset[str], box: Box) -> Iterator[Formula]:
    """The factors of the loss but for nonnegative weights, which reverse no comparison."""
    if loss.op == "mul":
        free = [f for f in loss.args if f.variables <= parameters and _is_a_weight(f, box)]
        yield from (factor for factor in loss.args if factor not in free)
    else:
        yield loss


def _is_a_weight(factor: Formula, box: Box) -> bool:
    base = factor.args[0] if factor.op == "pow" else factor
    return enclose(factor, box).ends[0] >= 0 or enclose(base, box).ends[0] >= 0
