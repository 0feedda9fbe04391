"""The places where a formula changes its character, as numbers.

Besides kinks and jumps, these are where one term of a sum takes over from another, and where the
argument of a function such as `exp` passes 0 or 1. A narrow bump has one, and so has the far edge
of a vague prior.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from blythdsl.analysis.breakpoints import Change, Switch, SwitchSearch
from blythdsl.analysis.solving import separated, solutions
from blythdsl.analysis.steepness import bump_centres, is_rough, is_steep
from blythdsl.analysis.zeros import ZeroSearch
from blythdsl.formula.arrays import evaluate_formula
from blythdsl.formula.build import log, var
from blythdsl.formula.elementary import STAIRCASES, UNIT_SCALED, WAVES
from blythdsl.formula.nodes import Formula, add, walk
from blythdsl.formula.scaling import Scaling
from blythdsl.formula.special import STANDARD
from blythdsl.numerics.arrays import Floats

# The pairs of a longer sum are too many: each term then meets the rest.
_MOST_PAIRED = 5
# Past this size a cube overflows, and terms meet only because floats run out.
_OVERFLOW = 1e100
# A longer staircase or wave repeats itself, so its first steps give its scale.
_MOST_STEPS = 100
_FIRST_STEPS = np.arange(-8, 9)
# In a longer sum, such as a likelihood, a term that stands out has places of its own nearby.
_MOST_WEIGHED = 8
# Each band of magnitudes is searched alone, so that terms that cancel far out hide nothing nearer.
_BANDS = np.logspace(-32, 32, 33)
# Enough for Newton's method to find a simple zero exactly. A pole or a jump is placed roughly.
_ROUNDS = 10
_UNLISTED = WAVES | STAIRCASES | {"opaque"}


def scales(formulas: Iterable[Formula], x: Formula, low: float, high: float) -> Floats:
    """Those places, and the kinks and jumps, of the parts that are formulas in `x` alone.

    Waves and staircases are left out, since they have no last place.
    """
    listed: list[Switch] = []
    nodes = list(walk(*formulas))
    exponents = {node.args[0] for node in nodes if node.op == "exp"}
    for node in _free_of(nodes, lambda node: is_rough(node, x)):
        if node in exponents and node.op == "add":
            # The exponential of a sum is a product, and each factor has its own scale.
            terms = [arg for arg in node.args if arg.variables == x.variables]
            listed += [Switch(term - level, Change.KINK) for term in terms for level in (-1, 1)]
        elif node.variables == x.variables:
            listed += Switch.of(node, x)
            listed += [
                Switch(gap, Change.KINK) for gap in turning_gaps(node, x) if gap.depends_on(x)
            ]
        elif node.op == "add":
            own = add(*(arg for arg in node.args if arg.variables <= x.variables))
            listed += [
                Switch(gap, Change.KINK) for gap in turning_gaps(own, x) if gap.depends_on(x)
            ]
    search = SwitchSearch(list(dict.fromkeys(listed)), x)
    places = np.unique(search.run(max(low, -_OVERFLOW), min(high, _OVERFLOW)).at)
    return np.unique(places * (abs(places) > 1 / _OVERFLOW) + 0.0)


def turning_gaps(node: Formula, x: Formula) -> Iterator[Formula]:
    """What vanishes where the node's own operation turns from one regime to another."""
    if node.op in UNIT_SCALED:
        argument = node.args[0]
        if node.op != "exp" or argument.op != "add" or solutions(argument, x) is not None:
            yield from (argument - level for level in (-1, 0, 1))
    elif node.op == "add":
        moving, still = separated(node, x)
        terms = [*moving, *([add(*still)] if still else [])]
        pairs: Iterable[tuple[Formula, Formula]] = itertools.combinations(terms, 2)
        if len(terms) > _MOST_PAIRED:
            pairs = ((term, node - term) for term in terms)
        for first, second in pairs:
            (one, one_log), (other, other_log) = map(Scaling().split, (first, second))
            if one_log is other_log:
                yield from (one - other, one + other)
            else:
                # Far out, both exponentials underflow and would seem equal.
                yield one_log - other_log + log(abs(one)) - log(abs(other))


def seeds_in(
    formula: Formula, low: float = -np.inf, high: float = np.inf, sharp_only: bool = False
) -> Floats:
    """Sorted places at which to start a search of a formula in one variable.

    They are its kinks and jumps; and unless `sharp_only`, its turning places, the first steps of a
    wave, and the middle of a law whose tail it holds. Unlike `scales` it may miss some, for speed.
    """
    if len(formula.variables) != 1:
        return np.empty(0)
    nodes = _free_of(walk(formula), lambda node: node.is_constant and isinstance(node.value, str))
    sharp = [switch for node in nodes for switch in Switch.of(node)]
    waves = [
        Switch(node.args[0] * 2 / math.pi, Change.STAIRS)
        for node in nodes
        if node.op in WAVES and node.variables and not sharp_only
    ]
    stairs = [each for each in dict.fromkeys(sharp + waves) if each.change is Change.STAIRS]
    signals = [each.gap for each in sharp if each.change is not Change.STAIRS]
    if not sharp_only:
        # Far out a tail is 1 within rounding, so sums of tails have no zeros that bounds can find.
        plain = _free_of(nodes, lambda node: node.op in STANDARD)
        x = var(*formula.variables)
        signals += [signal for node in plain if node.variables for signal in _turning(node, x)]
        signals += [signal for node in nodes if node.op in STANDARD for signal in _rising(node)]
    parts = [zero_places(signal, low, high) for signal in dict.fromkeys(signals)]
    found = np.unique(np.concatenate([[], *parts, *(_steps(s, low, high) for s in stairs)]))
    return np.asarray(found[np.diff(found, prepend=-np.inf) > 1e-13 * np.abs(found)])


def zero_places(signal: Formula, low: float, high: float) -> Floats:
    """Where a formula in one variable may vanish. One that repeats for ever has no such list."""
    if len(signal.variables) != 1:
        return np.empty(0)
    x = var(*signal.variables)
    solved = solutions(signal, x)
    if solved is not None:
        places = np.array([evaluate_formula(place, {}) for place in solved], float) + 0.0
        return np.asarray(places[np.isfinite(places) & (places >= low) & (places <= high)])
    repeats = any(node.op in _UNLISTED for node in walk(signal))
    starts = np.maximum(np.r_[-_BANDS[1:], _BANDS[:-1]], low)
    stops = np.minimum(np.r_[-_BANDS[:-1], _BANDS[1:]], high)
    inside = starts < stops
    if repeats or not inside.any():
        return np.empty(0)
    found = ZeroSearch(signal, x).run(starts[inside], stops[inside], most=256, rounds=_ROUNDS)
    # Over a wide stretch the terms cancel or underflow.
    return np.asarray(found.at[found.high - found.low <= 1e-3 * np.abs(found.at)])


def _steps(stairs: Switch, low: float, high: float) -> Floats:
    x = var(*stairs.gap.variables)
    found = SwitchSearch([stairs], x).run(low, high, most=_MOST_STEPS)
    if found.complete.all():
        return found.at
    middle = np.round(evaluate_formula(stairs.gap, {x.value: np.clip(0.0, low, high)}))
    levels = _FIRST_STEPS + (middle if np.isfinite(middle) else 0.0)
    return np.concatenate([zero_places(stairs.gap - level, low, high) for level in levels.tolist()])


def _free_of(nodes: Iterable[Formula], is_left_out: Callable[[Formula], bool]) -> list[Formula]:
    """Of some nodes, arguments first, those that hold no opaque function and nothing left out."""
    tainted: set[Formula] = set()
    kept = []
    for node in nodes:
        if node.op == "opaque" or is_left_out(node) or not tainted.isdisjoint(node.args):
            tainted.add(node)
        else:
            kept.append(node)
    return kept


def _turning(node: Formula, x: Formula) -> Iterator[Formula]:
    """The node's `turning_gaps`; and the zeros of x, of a sum and of a logarithm."""
    if node is x or node.op in ("add", "log"):
        yield node
    if len(node.args) <= _MOST_WEIGHED:
        yield from turning_gaps(node, x)


def _rising(node: Formula) -> Iterator[Formula]:
    """What vanishes a width to either side of a law's middle."""
    for quantity, middle, width in STANDARD[node.op].rises(*node.args):
        if quantity.variables:
            yield from (quantity - middle - width, quantity - middle + width)


def bump_edges(formula: Formula, x: Formula) -> list[tuple[Formula, Formula]] | None:
    """The sides of each narrow peak or dip whose place has a formula. None if it has no bump."""
    if not bump_centres([formula], x):
        return None
    steep = (node for node in walk(formula) if node.op != "add" and is_steep(node, x))
    roots = (solutions(gap, x) for node in walk(*steep) for gap in turning_gaps(node, x))
    pairs = ((each[0], each[1]) for each in roots if each and len(each) == 2)
    return [pair for pair in pairs if all(node.value == node.value for node in walk(*pair))]
