"""Bayes actions, and the regret of other actions, under a batch of posteriors."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from blythdsl.formula import ONE
from blythdsl.numerics import Flags
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl_risks.analysis.minimisers import TIE
from blythdsl_risks.bayes.minima import NARROW, Minima, SearchStatus
from blythdsl_risks.bayes.posteriors import Posteriors
from blythdsl_risks.bayes.scalar_loss import ScalarLoss
from blythdsl_risks.bayes.search import ActionSearch

# A centre this many posterior spreads from the vertex has cost the moments two digits.
_FAR = 8.0
# A vertex within this many roundings of the slope's terms is their cancellation, not a number.
_CANCELLED = 64 * EPSILON
# A regret below this share of the loss loses three digits as a difference of two losses.
_SMALL_REGRET = 1e-3
# This far below the largest on its scale, an integral may have lost digits to underflow.
_FAINT = 1e-280
# Lobatto's five-point rule on [0, 1], and Simpson's on three of its nodes.
_LOBATTO = (1 + np.array([-1, -((3 / 7) ** 0.5), 0, (3 / 7) ** 0.5, 1])) / 2
_FINE = np.array([9, 49, 64, 49, 9]) / 180
_COARSE = np.array([1, 0, 4, 0, 1]) / 6


def best_actions(form: ScalarLoss, posteriors: Posteriors, guess: Floats | None = None) -> Minima:
    """With a short list of actions, `at` is the place in that list."""
    with np.errstate(all="ignore"):
        if not form.has_vertex:
            return _by_comparison(form, posteriors)
        centre = np.zeros(len(posteriors)) if guess is None else guess
        best, far = _parabola_vertex(form, posteriors, centre)
        if far.any():
            # Moments about a distant centre have lost digits.
            best.put(far, _parabola_vertex(form, posteriors.taken(far), best.at[far])[0])
        best.at[:] -= form.first_option
        odd = best.status == SearchStatus.INFINITE
        if odd.any():
            best.put(odd, _by_comparison(form, posteriors.taken(odd)))
        return best


def _by_comparison(form: ScalarLoss, posteriors: Posteriors) -> Minima:
    if form.options is not None:
        return _best_option(form, posteriors)
    return ActionSearch(form, posteriors).best()


def nearest_whole(form: ScalarLoss, low: Floats, high: Floats, *, may_nearly_tie: bool) -> Minima:
    """The first action that may be nearest to a vertex in [low, high], and how many more may be."""
    first, last = form.inside(np.ceil(low - TIE - 0.5)), form.inside(np.floor(high + TIE + 0.5))
    is_tie = (high - low <= NARROW) & (not may_nearly_tie)
    return Minima.found(first, np.where(is_tie, 0.0, last - first))


def option_losses(form: ScalarLoss, posteriors: Posteriors) -> Integrals:
    assert form.options is not None
    return posteriors.run(*(form.shape.at([option]) for option in form.options))


def _best_option(form: ScalarLoss, posteriors: Posteriors) -> Minima:
    losses = option_losses(form, posteriors)
    values = np.where(np.isnan(losses.values), np.inf, losses.values)
    least = values.min(axis=0)
    # Gains and losses may cancel, and then leave a rounding error that is large beside the rest.
    sizes = np.nan_to_num(losses.sizes, posinf=0)
    sizes = np.maximum(sizes, np.take_along_axis(sizes, values.argmin(axis=0)[None], 0))
    close = values <= least + TIE * np.maximum(abs(least), sizes)
    best = Minima.found(close.argmax(axis=0).astype(float), np.zeros(len(least)))
    best.at[~np.isfinite(least)] = values.argmin(axis=0)[~np.isfinite(least)]
    _rank_faint_options(form, posteriors, losses, best)
    best.refuse(least == np.inf, SearchStatus.INFINITE)
    best.refuse(
        (least == -np.inf) | (losses.status == Status.UNDEFINED).any(axis=0), SearchStatus.UNBOUNDED
    )
    silent = np.flatnonzero(~losses.sizes.any(axis=0))
    best.refuse(silent[posteriors.taken(silent).run(ONE).values[0] == 0], SearchStatus.IMPOSSIBLE)
    _note_unknown(best, losses)
    return best


def _rank_faint_options(
    form: ScalarLoss, posteriors: Posteriors, losses: Integrals, best: Minima
) -> None:
    """Losses that underflow beside another's are integrated again, each on a scale of its own."""
    assert form.options is not None
    faint = (losses.sizes < _FAINT) & (losses.status == Status.FINITE)
    tied = (faint.sum(axis=0) > 1) & ~faint.all(axis=0) & (losses.values >= 0).all(axis=0)
    logs = np.full(faint.shape, np.inf)
    for place in np.flatnonzero((faint & tied).any(axis=1)):
        rows = faint[place] & tied
        alone = posteriors.taken(rows).run(form.shape.at([form.options[place]]))
        logs[place, rows] = np.nan_to_num(alone.log_scale + np.log(alone.values[0]), nan=np.inf)
    best.at[tied] = (logs <= logs.min(axis=0) + TIE).argmax(axis=0)[tied]


def _note_unknown(best: Minima, integrals: Integrals) -> None:
    unknown = integrals.status == Status.UNKNOWN
    reasons = integrals.reasons[unknown.argmax(axis=0), np.arange(unknown.shape[1])]
    best.refuse(unknown.any(axis=0), SearchStatus.UNSURE, reasons)


def _parabola(form: ScalarLoss, posteriors: Posteriors, centre: Floats) -> Integrals:
    """The integral of a quadratic loss at `centre`, its slope and its second derivative."""
    assert form.slope is not None and form.curvature is not None
    return posteriors.at(slice(None), centre).run(form.loss, form.slope, form.curvature)


def _parabola_vertex(
    form: ScalarLoss, posteriors: Posteriors, centre: Floats
) -> tuple[Minima, Flags]:
    """The minima, and which of them lie far from their centres.

    With the integrals L, S and C of the loss, its slope and its curvature at the centre c, the
    posterior loss is L + S (a - c) + C (a - c)^2 / 2. It is least at c - S / C, or at the nearest
    action. Its value there, L - S^2 / 2C, is C / 2 times the square of the posterior's spread.
    """
    integrals = _parabola(form, posteriors, centre)
    (loss, slope, curvature), errors = integrals.values, integrals.errors
    step = -slope / curvature
    vertex = centre + step
    error = (errors[1] + abs(step) * errors[2]) / curvature + EPSILON * abs(vertex)
    # What cannot be told from zero is zero: a symmetric posterior's mean.
    vertex[abs(vertex) <= np.minimum(error, _CANCELLED * integrals.sizes[1] / curvature)] = 0
    # Beside the curvature, a slope may have underflowed. Alone, it has a scale of its own.
    silent = np.flatnonzero((error < sys.float_info.min) & (curvature > 0))
    assert form.slope is not None
    alone = posteriors.at(silent, centre[silent]).run(form.slope)
    error[silent[alone.sizes[0] > 0]] = sys.float_info.min
    best = Minima.found(form.inside(vertex), error.copy())
    if form.whole:
        near = posteriors.joint.may_nearly_tie
        best = nearest_whole(form, vertex - error, vertex + error, may_nearly_tie=near)
    for end, closed, side in zip(form.bounds, form.closed, (-1, 1), strict=True):
        past = side * (vertex - end)
        best.error[past > error] = 0
        best.refuse((past >= 0) & (not closed), SearchStatus.UNATTAINED)
    best.refuse(~np.isfinite(loss + vertex), SearchStatus.INFINITE)
    _note_unknown(best, integrals)
    far = step**2 * curvature > _FAR**2 * (2 * loss - step**2 * curvature)
    return best, far & np.isin(best.status, (SearchStatus.FOUND, SearchStatus.UNATTAINED))


@dataclass(frozen=True, eq=False)
class Incurred:
    """The integral of a decision's loss, and its excess over the least; times exp(`log_scale`)."""

    integrals: Integrals
    loss: Floats
    loss_error: Floats
    size: Floats
    regret: Floats
    regret_error: Floats

    @property
    def log_scale(self) -> Floats:
        return self.integrals.log_scale


def incurred_by_chances(
    form: ScalarLoss, posteriors: Posteriors, chances: Floats, doubts: Floats
) -> Incurred:
    """`chances` has a row for each option, and `doubts` holds their errors."""
    losses = option_losses(form, posteriors)

    def mixed(weights: Floats, values: Floats) -> Floats:
        total: Floats = np.where(weights != 0, weights * values, 0).sum(axis=0)
        return total

    values, errors = losses.values, losses.errors
    least, columns = values.argmin(axis=0), np.arange(len(posteriors))
    excess = values - values[least, columns]
    blur = errors + errors[least, columns]
    # The best option has no regret at all, unless another might be better.
    blur[least, columns] = 0
    blur[least, columns] = np.nan_to_num(blur - excess, neginf=0).max(axis=0)
    return Incurred(
        losses,
        mixed(chances, values),
        mixed(chances, errors) + mixed(doubts, np.nan_to_num(abs(values), posinf=0)),
        mixed(chances + doubts, losses.sizes),
        mixed(chances, excess),
        mixed(chances, blur) + mixed(doubts, np.nan_to_num(excess, posinf=0)),
    )


def incurred_by_actions(
    form: ScalarLoss, posteriors: Posteriors, actions: Floats, doubts: Floats, *, regret: bool
) -> Incurred:
    """`doubts` are the actions' errors. Their effect is the change in the loss across them."""
    if form.curvature is not None:
        return _on_parabola(form, posteriors, actions, doubts)
    taken = posteriors.at(slice(None), actions).run(form.loss)
    loss, error, size = taken.values[0], taken.errors[0].copy(), taken.sizes[0]
    shift = np.zeros(len(actions))
    moved = np.flatnonzero(doubts > 16 * EPSILON * abs(actions))
    for side in (-1, 1):
        beside = form.inside(actions[moved] + side * doubts[moved])
        other = _on_scale(posteriors.at(moved, beside).run(form.loss), taken.log_scale[moved])[0]
        shift[moved] = np.fmax(shift[moved], abs(other - loss[moved]))
    if not regret:
        return Incurred(taken, loss, error + shift, size, 0 * shift, 0 * shift)
    excess, blur = _regret(form, posteriors, actions, taken)
    return Incurred(taken, loss, error + shift, size, excess, blur + shift)


def _on_parabola(
    form: ScalarLoss, posteriors: Posteriors, actions: Floats, doubts: Floats
) -> Incurred:
    integrals = _parabola(form, posteriors, actions)
    (loss, slope, curvature), errors = integrals.values, integrals.errors
    # With an infinite curvature and a finite loss, this is the only action of finite loss.
    slope, curvature = np.where(np.isinf(curvature), 0.0, [slope, curvature])
    step = np.where(curvature > 0, -slope / curvature, 0.0)
    nearest = form.inside(actions + step)
    step = np.where(nearest == actions + step, step, nearest - actions)
    regret = -step * (slope + step * curvature / 2)
    shift = doubts * (abs(slope) + errors[1] + doubts * curvature)
    blur = (
        errors[1] * (abs(step) + np.nan_to_num(errors[1] / curvature, posinf=0))
        + errors[2] * step**2
    )
    return Incurred(integrals, loss, errors[0] + shift, integrals.sizes[0], regret, blur + shift)


def _regret(
    form: ScalarLoss, posteriors: Posteriors, actions: Floats, taken: Integrals
) -> tuple[Floats, Floats]:
    """The excess over the least loss: a difference or, if small, an integral of slopes.

    The posterior slope is integrated from the best action to the one taken, by Lobatto's rule.
    Its difference from Simpson's rule on the same nodes is the error.
    """
    regret, error = np.zeros((2, len(actions)))
    rows = np.flatnonzero(np.isfinite(taken.values[0]))
    if not len(rows):
        return regret, error
    best = ActionSearch(form, posteriors.taken(rows)).best()
    idle = np.isin(best.status, (SearchStatus.IMPOSSIBLE, SearchStatus.INDIFFERENT))
    lost = ~idle & ~np.isin(best.status, (SearchStatus.FOUND, SearchStatus.UNATTAINED))
    regret[rows[lost]] = np.nan
    differs = ~idle & ~lost & ((best.at != actions[rows]) | (best.error > 0))
    rows, best = rows[differs], best.taken(differs)
    least, least_error = _on_scale(
        posteriors.at(rows, best.at).run(form.loss), taken.log_scale[rows]
    )
    regret[rows], error[rows] = taken.values[0, rows] - least, taken.errors[0, rows] + least_error
    small = regret[rows] < _SMALL_REGRET * taken.sizes[0, rows]
    if form.slope is not None and form.shape.continuous and not form.whole and small.any():
        rows, start, blur = rows[small], best.at[small], best.error[small]
        width = actions[rows] - start
        path = posteriors.at(np.tile(rows, 5), (start + _LOBATTO[:, None] * width).ravel())
        found = _on_scale(path.run(form.slope), np.tile(taken.log_scale[rows], 5))
        slopes, errors = (each.reshape(5, -1) for each in found)
        doubt = abs(width) * (abs((_FINE - _COARSE) @ slopes) + _FINE @ errors)
        doubt += blur * (abs(slopes[0]) + errors[0])
        better = doubt < error[rows]
        regret[rows[better]], error[rows[better]] = (
            (width * (_FINE @ slopes))[better],
            doubt[better],
        )
    return np.maximum(regret, 0), error


def _on_scale(integrals: Integrals, log_scale: Floats) -> tuple[Floats, Floats]:
    shift = np.exp(np.minimum(integrals.log_scale - log_scale, 700))
    return integrals.values[0] * shift, integrals.errors[0] * shift
