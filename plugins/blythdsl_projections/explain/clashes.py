"""Why a set is empty: a smallest group of lines that clash, and what they would allow."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np

from blythdsl.errors import NoAnswer, Note, Unverified
from blythdsl.objects.context import Context
from blythdsl.sets import (
    Constraint,
    Linear,
    Margin,
    Multipliers,
    Never,
    Origin,
    Piece,
    View,
    spread,
)
from blythdsl_projections.explain.attainable import attainable
from blythdsl_projections.explain.trials import SAMPLE, Group, Trials

PIECES_EXPLAINED = 4
_FIGURES = 3
# The search for a group of fewer lines stops after this much of `Trials.effort`.
_EFFORT = 6_000_000


class Judge(Protocol):
    """Decides whether groups of constraints clash, and counts what that costs."""

    effort: int

    def still_clash(self, group: Group, *, rough: bool = False) -> bool: ...


def explain_empty(
    context: Context, pieces: Sequence[Piece], proofs: Sequence[Multipliers] = ()
) -> NoAnswer:
    """The error for a union whose pieces are all empty. Proofs from `Empty` speed the search."""
    pairs = itertools.zip_longest(pieces[:PIECES_EXPLAINED], proofs[:PIECES_EXPLAINED])
    reasons = [_explained(context, piece, proof or {}) for piece, proof in pairs]
    return of_union(len(pieces), reasons)


def of_union(count: int, failures: Sequence[NoAnswer]) -> NoAnswer:
    """One error for so many empty pieces, from those of the first few."""
    if count == 1:
        return failures[0]
    reasons = [each.diagnostic for each in failures]
    return NoAnswer(
        f"each of the {count} alternatives of this set is empty: "
        + "; ".join(dict.fromkeys(reason.message for reason in reasons)),
        notes=dict.fromkeys(note for reason in reasons for note in reason.notes),
    )


def _named(origins: Sequence[Origin]) -> str:
    *others, last = dict.fromkeys(map(str, origins))
    return f"{', '.join(others)} and {last} together" if others else last


def never_met(never: Never) -> NoAnswer:
    origins = (never.origin, *never.others)
    role = "this line is part of the clash" if never.others else "this line cannot hold"
    return NoAnswer(
        f"no distribution meets {_named(origins)}: {never.text}",
        hint=never.hint,
        notes=[Note(role, origin.span) for origin in origins],
    )


def clash_of(group: Group, figures: Iterable[str], hint: str) -> NoAnswer:
    origins = sorted({each.origin for each in group}, key=lambda origin: origin.index)
    message, told = f"no distribution meets {_named(origins)}", "; ".join(figures)
    return NoAnswer(
        f"{message}: {told}" if told else message,
        hint=hint,
        notes=[Note(_role(origin, group), origin.span) for origin in origins],
    )


def advice_for(group: Group) -> str:
    lines = len({each.origin for each in group})
    return "relax or drop one of these lines" if lines > 1 else "change the target"


def _explained(context: Context, piece: Piece, proof: Multipliers) -> NoAnswer:
    for never in piece.of(Never):
        return never_met(never)
    trials = Trials(context, piece)
    group = smallest(trials, _suspects(piece, proof))
    figures: dict[Origin, str] = {}
    # Under a view each figure takes many searches, so the first that is found has to do.
    most = 1 if trials.piece_of(group).of(View) else _FIGURES
    for constraint in group[: _FIGURES if len(piece.base) < 10 * SAMPLE else 2]:
        if constraint.origin not in figures and len(figures) < most:
            others = [each for each in group if each is not constraint]
            if text := attainable(trials, constraint, others):
                figures[constraint.origin] = text
    told = [*figures.values()]
    if piece.totals and any(each.degree != 0 for each in group):
        told.append(f"that is with the total weight held at {piece.total:.10g}")
    return clash_of(group, told, _hint(trials, group))


def _role(origin: Origin, group: Group) -> str:
    texts = [*dict.fromkeys(f"`{each.text}`" for each in group if each.origin == origin)]
    more = f" and {len(texts) - 6} more" if len(texts) > 6 else ""
    subject = f"`{origin.label}`" if origin.label else "this line"
    return f"{subject} constrains {', '.join(texts[:6])}{more}"


def _hint(trials: Trials, group: Group) -> str:
    piece = trials.piece
    if not piece.base.all() and not Trials(trials.context, piece.opened()).clash(group):
        return "the targets need rows of weight 0, and those stay 0: give them some weight"
    advice = advice_for(group)
    is_in_weights = any(each.degree != 0 for each in group)
    if is_in_weights and piece.totals:
        return _at_other_totals(piece, advice)
    if is_in_weights and piece.total_by not in {each.origin for each in group}:
        total = f"the total weight is {piece.total:.10g}"
        if piece.total_by is None:
            return f"{total}, the base's, until a line such as `total[1] == n` sets it"
        return f"{total}, as {piece.total_by} sets it: change that, or {advice}"
    return f"{advice}; `feasible(table, set)` asks without failing"


def _at_other_totals(piece: Piece, advice: str) -> str:
    from blythdsl_projections.solvers.open_totals import is_linear, totals_with_members

    with suppress(Unverified):
        if (ends := totals_with_members(piece)) is None:
            return f"no other total has a member: {advice}"
        if all(map(is_linear, piece.constraints)):
            span = f"from {ends[0]:.7g} to {ends[1]:.7g}"
            return f"totals {span} have members: choose one with `total[1] == n`"
    return f"choose another total with `total[1] == n`, or {advice}"


def _suspects(piece: Piece, proof: Multipliers) -> list[Constraint]:
    """The constraints as written, with those that the proof leans on first."""

    def weight(index: int) -> float:
        constraint, slopes = piece.constraints[index], proof.get(index, np.zeros(1))
        if isinstance(constraint, Linear):
            return float(np.abs(slopes).sum()) * spread(constraint.values)
        return float(np.ptp(np.append(slopes, 0))) if isinstance(constraint, Margin) else np.inf

    return [each for _, each in sorted(piece.as_written(), key=lambda pair: -weight(pair[0]))]


def smallest(trials: Judge, suspects: Group) -> Group:
    """Lines of which none can be spared, and no fewer lines clash as far as effort can tell."""
    by_line: dict[Origin, list[Constraint]] = {}
    for each in suspects:
        by_line.setdefault(each.origin, []).append(each)
    lines = _irreducible(trials, [*by_line.values()])
    sizes = range(1, len(lines))
    limit = trials.effort + _EFFORT
    for fewer in (c for size in sizes for c in itertools.combinations(by_line.values(), size)):
        if len(fewer) > 1 and trials.effort > limit:
            break
        if trials.still_clash(_joined(fewer)):
            lines = list(fewer)
            break
    singles = [[each] for each in suspects if each in _joined(lines)]
    return _joined(_irreducible(trials, singles))


def _joined(groups: Sequence[Group]) -> Group:
    return [each for group in groups for each in group]


def _irreducible(trials: Judge, groups: Sequence[Group]) -> list[Group]:
    """A deletion filter: drop each group that can be spared.

    The likely ones come first, so a short run of them usually clashes already.
    """
    size = 1
    while size < len(groups) and not trials.still_clash(_joined(groups[:size]), rough=True):
        size += max(1, size // 2)
    kept = list(groups[:size])
    for place in reversed(range(len(kept))):
        if trials.still_clash(_joined(rest := kept[:place] + kept[place + 1 :])):
            kept = rest
    return kept
