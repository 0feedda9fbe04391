"""The posterior integrals of a loss and of its slope, and the way downhill from an action.

The slope of the posterior loss is the integral of the loss's slope, plus a term for each jump that
moves with the action (Leibniz's rule). For whole actions it is the difference to the next one.
A walk with growing steps brackets a change in its sign, and `find_roots` closes in on that.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.formula import apply, substitute
from blythdsl.numerics import Flags, Indices, find_roots
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_risks.bayes.minima import Minima, SearchStatus
from blythdsl_risks.bayes.posteriors import Posteriors
from blythdsl_risks.bayes.scalar_loss import ScalarLoss

# Steps grow faster than geometrically, so this many cross every scale that floats have.
_WALK = 60
# Added to a slope, as a share of its terms: far above their rounding, so it decides a tie.
_TILT = 1e-12
# A root is located to this share of the posterior's spread, or of its own size if that is less.
_LOCATED = 1e-13
# A walk ends this far out, or this near an open end: a power of the action may leave the floats.
_FARTHEST, _NEAREST = 1e100, 1e-200


@dataclass(frozen=True)
class Starts:
    """Several starting points for each item, with the size of a first step."""

    item: Indices
    at: Floats
    step: Floats


class Descent:
    """One batch of posteriors. Every integral of an item is put on that item's own `scale`.

    `unsure` keeps the reason of any integral of an item that could not be verified.
    """

    def __init__(self, form: ScalarLoss, posteriors: Posteriors) -> None:
        self.form, self.posteriors = form, posteriors
        self.nodes = posteriors.nodes()
        self.scale = np.full(len(posteriors), np.nan)
        self.unsure = np.full(len(posteriors), "", object)

    def confirmed(self, best: Minima) -> Floats:
        """The actions' errors, widened until the slope has a clear sign on either side.

        Between two distant modes it is level to within rounding, which no secant shows.
        """
        errors = best.error.copy()
        rows = np.flatnonzero(errors > 0)
        for _ in range(_WALK):
            level = np.zeros(len(rows), bool)
            for side in (-1, 1):
                beside = best.at[rows] + side * 4 * errors[rows]
                inside = (self.form.bounds[0] < beside) & (beside < self.form.bounds[1])
                slope, error = self.slopes(beside[inside], rows[inside], errors[rows[inside]])
                level[inside] |= side * slope <= error
            rows = rows[level]
            if not len(rows):
                break
            errors[rows] *= 4
        return np.where(errors > best.error, 4 * errors, errors)

    def alone(self, at: Floats, item: Indices) -> Flags:
        """Whether the integral is infinite on both sides of an action."""
        nudge = 1.0 if self.form.whole else 1e-9 * (abs(at) + 1e-30)
        alone = np.ones(len(at), bool)
        for side in (-1, 1):
            beside = self.form.inside(at + side * nudge)
            alone &= (beside == at) | (self.losses(beside, item)[0] == np.inf)
        return alone

    def descend(self, starts: Starts, moving: Flags) -> Minima:
        """From each start, walk downhill until the slope turns, then close in on the turn."""
        best = Minima.found(starts.at.copy(), np.zeros(len(starts.at)))
        rows = np.flatnonzero(moving)
        here = starts.at[rows]
        slope, error = self.slopes(here, starts.item[rows], starts.step[rows])
        side = np.where(slope > 0, -1, 1)
        brackets = []
        for walked in range(_WALK):
            if not len(rows):
                break
            step = starts.step[rows] * 2.0 ** (walked + walked**2 / 3)
            if walked == 0 and self.posteriors.atomic and self.form.shape.kinked:
                step = 1.0 if self.form.whole else 4 * EPSILON * (abs(here) + step)
            there, last = self._towards(here, side, step, walked)
            ahead, ahead_error = self.slopes(there, starts.item[rows], starts.step[rows])
            level = (slope == 0) & (ahead == 0) & self.form.shape.kinked
            turned = (ahead * side > ahead_error) | ((ahead == 0) & self.form.shape.kinked)
            turned &= ~level
            there_already = turned & (abs(slope) <= error) & (ahead != 0) & (not self.form.whole)
            best.at[rows[there_already]] = here[there_already]
            blur = abs(4 * error / ahead * (there - here)) + EPSILON * abs(here)
            best.error[rows[there_already]] = blur[there_already]
            open_ = turned & ~there_already
            brackets.append([each[open_] for each in (rows, here, there, slope, ahead)])
            _, closed = self._end(side)
            failed = np.isnan(slope) | (np.isnan(ahead) & (closed | ~last))
            ended = last & ~turned & ~failed & ~level
            self._stop_at_ends(best, rows[ended], there[ended], side[ended])
            best.status[rows[failed]] = SearchStatus.UNSURE
            going = ~(turned | failed | ended | level)
            rows, here, side = rows[going], there[going], side[going]
            slope, error = ahead[going], ahead_error[going]
        if brackets:
            self.close_in(
                best, starts, *(np.concatenate(part) for part in zip(*brackets, strict=True))
            )
        return best

    def _end(self, side: Indices) -> tuple[Floats, Flags]:
        """The end of the actions on each side, and whether it is closed."""
        (low, high), (has_low, has_high) = self.form.bounds, self.form.closed
        return np.where(side > 0, high, low), np.where(side > 0, has_high, has_low)

    def _towards(
        self, here: Floats, side: Indices, step: Floats | float, walked: int
    ) -> tuple[Floats, Flags]:
        """The next action of a walk, and whether the domain allows no further one."""
        end, closed = self._end(side)
        there = here + side * step
        past = side * (there - end) >= 0
        if self.form.whole:
            there = np.where(past, end, np.round(there))
            return there, past | (abs(there) > 2.0**52)
        shrink = np.where(closed, 2.0**-50, 2.0 ** -(2 + 4 * walked))
        # The slope at a closed end may have no value, so the step must not round onto it.
        least = np.where(closed, np.minimum(abs(here - end), 16 * EPSILON * abs(end)), 0.0)
        there = np.where(past, end - side * np.maximum(abs(here - end) * shrink, least), there)
        spent = abs(there - end) <= 4 * EPSILON * abs(end) + _NEAREST
        return there, (past & (closed | spent)) | ~(abs(there) < _FARTHEST)

    def _stop_at_ends(self, best: Minima, rows: Indices, there: Floats, side: Indices) -> None:
        end, closed = self._end(side)
        best.at[rows] = np.where(np.isfinite(end), end, there)
        best.status[rows] = np.where(closed, SearchStatus.FOUND, SearchStatus.UNATTAINED)

    def close_in(
        self,
        best: Minima,
        starts: Starts,
        rows: Indices,
        a: Floats,
        b: Floats,
        fa: Floats,
        fb: Floats,
    ) -> None:
        """Find the slope's root between `a` and `b`, where it is `fa` and `fb`, for these rows."""

        def slopes(at: Floats, which: Indices) -> tuple[Floats, Floats]:
            return self.slopes(at, starts.item[rows[which]], starts.step[rows[which]])

        if self.posteriors.atomic and self.form.shape.kinked and not self.form.whole:
            self._between_kinks(slopes, starts.item[rows], starts.step[rows], (a, b, fa, fb))
        step = starts.step[rows]
        tolerance = _LOCATED * np.fmin(step, abs(a) + abs(b))
        if self.form.whole or self.posteriors.atomic:
            tolerance = np.maximum(tolerance, 0.2 if self.form.whole else 8 * EPSILON * step)
        roots = find_roots(slopes, a, b, fa, fb, tolerance)
        if self.form.whole:
            at, error = np.floor(np.where(roots.error < 0.5, roots.high, roots.at)), 0 * roots.error
        else:
            # A minimum at a kink is usually at a round number, or at the atom where we began.
            at, error = roots.at, roots.error
            if self.form.shape.kinked and not self.posteriors.spread:
                # Only at a kink does the tilt leave the minimum where it was.
                error = error + 4 * _TILT * step * (abs(a - b) > 64 * EPSILON * (abs(a) + step))
            for simple in (np.round(at, 9), starts.at[rows]):
                at = np.where((roots.low <= simple) & (simple <= roots.high), simple, at)
        best.at[rows], best.error[rows] = at, error
        best.status[rows[np.isnan(at)]] = SearchStatus.UNSURE

    def _between_kinks(
        self,
        slopes: Callable[[Floats, Indices], tuple[Floats, Floats]],
        item: Indices,
        step: Floats,
        bracket: tuple[Floats, ...],
    ) -> None:
        """Narrow the brackets, in place, until no atom puts a kink inside one."""
        a, b, fa, fb = bracket
        thetas = self.nodes.places[item]
        if self.posteriors.spread:
            thetas = np.tile(self.posteriors.joint.atoms(), (len(item), 1))
        kinks = self.form.target(thetas)
        nudges = 4 * EPSILON * (abs(kinks) + step[:, None])
        sides = np.sort(np.c_[kinks - nudges, kinks + nudges], axis=1)
        while True:
            inside = (np.minimum(a, b)[:, None] < sides) & (sides < np.maximum(a, b)[:, None])
            rows = np.flatnonzero(inside.any(axis=1))
            if not len(rows):
                return
            middle = sides[rows, inside[rows].argmax(axis=1) + inside[rows].sum(axis=1) // 2]
            slope = slopes(middle, rows)[0]
            first = np.sign(slope) == np.sign(fa[rows])
            a[rows[first]], fa[rows[first]] = middle[first], slope[first]
            b[rows[~first]], fb[rows[~first]] = middle[~first], slope[~first]

    def losses(self, at: Floats, item: Indices) -> tuple[Floats, Floats]:
        return self._scaled(self.posteriors.at(item, at).run(self.form.loss), item)

    def slopes(self, at: Floats, item: Indices, step: Floats) -> tuple[Floats, Floats]:
        form, posteriors = self.form, self.posteriors.at(item, at)
        if form.whole:
            below = apply("floor", form.a)
            rise = substitute(form.loss, {form.a: form.a + 1}) - form.loss
            found = posteriors.run(substitute(rise, {form.a: below}))
        elif form.slope is None or form.jumps is None:
            return self._differences(at, item, step)
        else:
            found = posteriors.run(form.slope, jumps=tuple(form.jumps))
        if form.shape.kinked and not posteriors.spread:
            # Between two atoms the integral may be level. A slight tilt picks the lower end.
            found = replace(
                found, values=found.values + _TILT * np.nan_to_num(found.sizes, posinf=0)
            )
        return self._scaled(found, item)

    def _differences(self, at: Floats, item: Indices, step: Floats) -> tuple[Floats, Floats]:
        """Slopes by central differences of orders six and four, where there is no formula."""
        low, high = self.form.bounds
        h = np.fmin(2e-3 * step, np.fmin(at - low, high - at) / 4)
        offsets = np.array([1, -1, 2, -2, 3, -3])[:, None]
        values, errors = self.losses((at + offsets * h).ravel(), np.tile(item, 6))
        near, middle, far = (values.reshape(3, 2, -1) * [[1], [-1]]).sum(axis=1) / h
        fourth, sixth = (8 * near - middle) / 12, (45 * near - 9 * middle + far) / 60
        return sixth, abs(sixth - fourth) + errors.reshape(6, -1).max(axis=0) / h

    def _scaled(self, integrals: Integrals, item: Indices) -> tuple[Floats, Floats]:
        values, errors = integrals.values[0], integrals.errors[0]
        unset = np.isnan(self.scale[item]) & np.isfinite(values) & (values != 0)
        self.scale[item[unset]] = integrals.log_scale[unset]
        unknown = integrals.status[0] == Status.UNKNOWN
        self.unsure[item[unknown]] = integrals.reasons[0][unknown]
        shift = np.exp(np.clip(np.nan_to_num(integrals.log_scale - self.scale[item]), -600, 600))
        return values * shift, errors * shift
