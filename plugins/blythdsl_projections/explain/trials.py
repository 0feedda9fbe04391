"""Whether a group of constraints can hold, tried on a sample of the rows first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blythdsl.errors import Unverified
from blythdsl.objects.context import Context
from blythdsl.sets import Constraint, Piece, RowBound, View, simplified
from blythdsl_projections.solvers.cells import on_rows
from blythdsl_projections.solvers.projection import is_feasible

# A table is sampled down to about this many rows.
SAMPLE = 20_000
# Effort is counted in numbers read. A trial costs this much besides, however few its rows.
_TRIAL = 20_000
# Under row bounds, so many trials are made on all the rows before a sample is trusted.
_FULL_SOLVES = 2

Group = Sequence[Constraint]


class Trials:
    """Decides whether groups of a piece's constraints, as they were written, can hold."""

    def __init__(self, context: Context, piece: Piece) -> None:
        self.context, self.piece = context, piece
        self.effort = 0
        self._full_solves = 0
        self._known: dict[frozenset[Constraint], bool] = {}

    def piece_of(self, group: Group) -> Piece:
        return self.piece.having(simplified(group))

    def clash(self, group: Group) -> bool:
        """True only where that is proved."""
        key = frozenset(group)
        if key not in self._known:
            self._known[key] = bool(group) and not self._may_hold(self.piece_of(group))
        return self._known[key]

    def still_clash(self, group: Group, *, rough: bool = False) -> bool:
        """The same, for the search. Under row bounds, a member among very many rows costs a whole
        solve to find. If `rough`, or after a few of those, a member in a sample will do.
        """
        if frozenset(group) in self._known or not any(isinstance(c, RowBound) for c in group):
            return self.clash(group)
        if rough or self._full_solves >= _FULL_SOLVES:
            sample = _in_miniature(self.piece_of(group))
            if sample and self._may_hold(sample):
                return False
        self._full_solves += not self.clash(group)
        return self.clash(group)

    def _may_hold(self, piece: Piece) -> bool:
        for each in filter(None, (_sampled(piece), piece)):
            size = max(1, len(each.constraints)) * len(each.base)
            self.effort += (_TRIAL + size) * (30 if each.of(View) else 1)
            try:
                if is_feasible(self.context, each):
                    return True
            except Unverified:
                return True
        return False


def _sampled(piece: Piece) -> Piece | None:
    """The same constraints on a few of the rows. A member there is a member here."""
    rows = slice(None, None, len(piece.base) // SAMPLE or 1)
    return on_rows(piece, rows) if rows.step >= 4 and piece.base[rows].any() else None


def _in_miniature(piece: Piece) -> Piece | None:
    """A sample whose row bounds are scaled up with its base. It only resembles the whole."""
    bounds, rows = piece.of(RowBound), slice(None, None, len(piece.base) // SAMPLE or 1)
    small = _sampled(piece.having([each for each in piece.constraints if each not in bounds]))
    if small is None or rows.step < 10:
        return None
    mass = float(piece.base[rows].sum())
    limits = (np.broadcast_to(each.probs(), len(piece.base))[rows] / mass for each in bounds)
    scaled = (replace(each, limit=end, unit=1.0) for each, end in zip(bounds, limits, strict=True))
    return small.having([*small.constraints, *scaled])
