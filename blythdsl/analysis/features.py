"""Where a formula breaks, blows up or peaks along one variable, read from its form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from blythdsl.analysis.breakpoints import Switch
from blythdsl.analysis.solving import calls_in, coefficients, line_of, separated, solutions
from blythdsl.analysis.steepness import bump_centres, is_rough
from blythdsl.formula.build import apply, opaque, substitute, unfolded, var
from blythdsl.formula.elementary import SIGMOIDS, WAVES
from blythdsl.formula.nodes import STEPS, ZERO, Formula, add, walk
from blythdsl.formula.scaling import Scaling, log_terms
from blythdsl.formula.signs import is_always_positive
from blythdsl.formula.special import STANDARD
from blythdsl.numerics.log_tails import LOG_TAILS

EDGE = var("an edge")
# In widths from its middle. Past 35, a tail that falls like exp(-z) is below rounding.
_ACROSS_A_LAW = (-35, -8, -3, 0, 3, 8, 35)
_LEVELLING = SIGMOIDS | {"log_ndtr", "log_expit", "log_stdtr"}
CENTRED = SIGMOIDS | {"pow", "exp", "expm1"}
_VALUE = var("a value")
_PIECEWISE = STEPS | {"if", "min", "max"}


@dataclass
class Features:
    """Places are formulas in the other variables. What has no closed form is left to a search.

    `switches` change sign at jumps and kinks; `divisors` vanish at poles. `edges` pairs an
    opaque node with the places where its first argument equals `EDGE`. A `rough` formula
    oscillates or has endless jumps. `humps` peak where something narrow may hide: they are the
    logarithms of the terms of sums, and minus the distances from centres with no closed form.
    `bumps` are the centres at which one term of a sum peaks.
    """

    breaks: list[Formula] = field(default_factory=list)
    poles: list[Formula] = field(default_factory=list)
    centres: list[Formula] = field(default_factory=list)
    bumps: list[Formula] = field(default_factory=list)
    bells: list[tuple[Formula, Formula]] = field(default_factory=list)
    switches: list[Formula] = field(default_factory=list)
    divisors: list[Formula] = field(default_factory=list)
    edges: list[tuple[Formula, list[Formula]]] = field(default_factory=list)
    humps: list[Formula] = field(default_factory=list)
    opaque: bool = False
    rough: bool = False


def features_of(weight: Formula, factors: Sequence[Formula], x: Formula) -> Features:
    """The features along x of a weight times any of some factors."""
    found = Features()
    weight, *factors = map(unfolded, (weight, *factors))
    nodes = [node for node in walk(weight, *factors) if node.depends_on(x)]
    harmless = _zeros_of(weight, factors)
    felt = {weight, *factors, *(a for n in nodes if not _is_window(n, x) for a in n.args)}
    for node in nodes:
        for switch in Switch.of(node, x) if node in felt or node.op != "abs" else ():
            _file(switch.signal, x, found.breaks, found.switches)
        for base in singular_where(node):
            bounded = node.op == "pow" and node.args[1].is_constant and node.args[1].value > 0
            unsolved = found.switches if bounded else found.divisors
            _file(base, x, found.poles, [] if node in harmless else unsolved)
        # A bell has its square's centre and cuts of its own, and is 1 at no special place.
        if node.op in CENTRED and not (node.op == "exp" and _is_square(node.args[0], x)):
            found.centres += solutions(node.args[0], x, branchings=0) or []
        if node.op in STANDARD:
            found.centres += _rises(node, x)
        if node.op == "opaque":
            found.opaque = True
            places = solutions(node.args[0], x, EDGE) if node.value.edges is not None else None
            found.edges += [(node, places)] if places else []
        found.rough |= is_rough(node, x)
    gaps = bump_centres([weight, *factors], x)
    found.bumps = [place for gap in gaps for place in solutions(gap, x, branchings=0) or []]
    if found.opaque:
        insides = [n.args[0] for n in nodes if n.op == "exp" or _levels_off(n)]
        found.breaks += _by_inverses([*found.switches, *found.divisors], x)
        found.centres += _by_inverses(insides, x)
    found.bells = _bells(weight, factors, nodes, x)
    found.humps = _humps(nodes, x)
    waves = [n for n in walk(*found.humps) if n.op in WAVES and n.depends_on(x)]
    found.switches += [apply("sin", 2 * wave.args[0]) for wave in waves]
    for places in (found.breaks, found.poles, found.centres, found.switches, found.divisors):
        places[:] = dict.fromkeys(places)
    return found


def _is_window(node: Formula, x: Formula) -> bool:
    """A test such as `abs(x) < 2` is level between its solutions, and shows nothing of the kink."""
    has_kink = node.op in ("lt", "le") and any(side.op == "abs" for side in node.args)
    return has_kink and bool(solutions(node.args[0] - node.args[1], x))


def _is_square(node: Formula, x: Formula) -> bool:
    """Whether it is the square of a line, perhaps scaled and shifted."""
    if node.op in ("add", "mul"):
        moving, *others = separated(node, x)[0]
        return not others and _is_square(moving, x)
    return node.op == "pow" and node.args[1].value == 2 and bool(line_of(node.args[0], x))


def _zeros_of(weight: Formula, factors: Sequence[Formula]) -> set[Formula]:
    """The logarithms that only give the weight a whole power, as in a binomial likelihood."""
    whole, others = set(), list(factors)
    for term in log_terms(weight)[0]:
        power, rest = term.split_coefficient()
        if rest.op in ("log", "log1p") and power >= 1 and power % 1 == 0:
            whole.add(rest)
            others += rest.args
        else:
            others.append(term)
    return whole - set(walk(*others))


def _rises(node: Formula, x: Formula) -> list[Formula]:
    """Places across the stretch where a tail goes from 0 to 1."""
    places = []
    for quantity, middle, width in STANDARD[node.op].rises(*node.args):
        for step in _ACROSS_A_LAW if quantity.depends_on(x) else ():
            goal = middle + step * width
            found = (
                solutions(quantity - goal, x)
                if goal.depends_on(x)
                else solutions(quantity, x, goal)
            )
            places += found or []
    return places


def may_vanish(node: Formula, x: Formula) -> bool:
    """Whether the node may be zero on a whole stretch."""
    return any(n.op in _PIECEWISE and n.depends_on(x) for n in walk(node))


def _file(formula: Formula, x: Formula, solved: list[Formula], unsolved: list[Formula]) -> None:
    places = solutions(formula, x)
    if places is not None:
        solved += places
    elif formula.op == "mul":
        for factor in formula.args:
            _file(factor, x, solved, unsolved)
    elif formula.op in ("abs", "pow"):
        _file(formula.args[0], x, solved, unsolved)
    else:
        unsolved.append(formula)


def _by_inverses(formulas: Sequence[Formula], x: Formula) -> Iterator[Formula]:
    """Zeros and centres of formulas that have x only in a function which offers `inverses`."""
    for formula in formulas:
        for call in [call for call in calls_in(formula, along=x) if call.value.has_inverses][-1:]:
            outer = substitute(formula, {call: _VALUE})
            if outer.depends_on(x):
                continue
            parts = [outer, *(node.args[0] for node in walk(outer) if node.op == "pow")]
            levels = [level for part in parts for level in solutions(part, _VALUE) or ()]
            for level, inverse in itertools.product(dict.fromkeys(levels), call.value.inverses):
                yield from solutions(call.args[0], x, opaque(inverse, level)) or ()


def singular_where(node: Formula) -> Iterator[Formula]:
    """What is zero where the node is not analytic, or not bounded."""
    if node.op == "pow":
        base, exponent = node.args
        whole = exponent.is_constant and exponent.value >= 0 and exponent.value % 1 == 0
        if not whole and not is_always_positive(base):
            yield base
    elif node.op in ("log", "lgamma"):
        yield node.args[0]
    elif node.op == "log1p":
        yield node.args[0] + 1
    elif node.op in LOG_TAILS:
        ends = LOG_TAILS[node.op].low, LOG_TAILS[node.op].high
        yield from (node.args[0] - int(end) for end in ends if math.isfinite(end))


def may_have_pole(node: Formula) -> bool:
    return any(not is_always_positive(base) for base in singular_where(node))


def _humps(nodes: Sequence[Formula], x: Formula) -> list[Formula]:
    """Without those that have a closed form, and those that have no formula."""
    scaling = Scaling()
    terms = [arg for node in nodes if node.op in ("add", "max") for arg in node.args]
    scales = [scaling.split(term)[1] for term in terms if term.depends_on(x)]
    humps = [scale for scale in dict.fromkeys(scales) if coefficients(scale, x, 2) is None]
    centred = [node for node in walk(*filter(_levels_off, nodes)) if _is_centred(node)]
    humps += [-abs(n.args[0]) for n in centred if solutions(n.args[0], x, branchings=0) is None]
    return [hump for hump in humps if not calls_in(hump)]


def _levels_off(node: Formula) -> bool:
    """Whether the node shows nothing, from afar, of where its argument is small."""
    if node.op == "pow":
        base, exponent = node.args
        return exponent.is_constant and exponent.value < 0 and is_always_positive(base)
    return node.op in _LEVELLING


def _is_centred(node: Formula) -> bool:
    if node.op == "pow":
        return node.args[1].is_constant and node.args[1].value in (2, 4, 6, 8)
    return node.op in _LEVELLING


def _quadratic_part(terms: Sequence[Formula], x: Formula) -> tuple[Formula, Formula]:
    parts = [[*found, ZERO] for t in terms if t.depends_on(x) and (found := coefficients(t, x, 2))]
    return add(*(part[1] for part in parts)), add(*(part[2] for part in parts))


def _bells(
    weight: Formula, factors: Sequence[Formula], nodes: Sequence[Formula], x: Formula
) -> list[tuple[Formula, Formula]]:
    """The mode and width of the weight's Gaussian part, alone and times each other exponential."""
    terms = log_terms(weight)[0]
    linear, square = _quadratic_part(terms, x)
    shapes = [(linear, square)]
    own = weight.args if weight.op == "mul" else (weight,)
    for node in nodes:
        if node.op == "exp" and node not in own:
            more_linear, more_square = _quadratic_part(log_terms(node)[0], x)
            if more_square is not ZERO:
                shapes.append((more_linear, more_square))
            shapes.append((linear + more_linear, square + more_square))
    return [(-b / (2 * a), (-2 * a) ** -0.5) for b, a in dict.fromkeys(shapes) if a is not ZERO]
