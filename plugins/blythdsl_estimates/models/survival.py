"""The weighted Kaplan-Meier curve, and Cox's regression with Efron's rule for ties."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.objects.functions import Bracket, flattened
from blythdsl.objects.numbers import EPSILON, Estimate, Floats, as_float, is_list
from blythdsl.tables import Codes, Table
from blythdsl_estimates.models.likelihoods import Unbounded, maximum
from blythdsl_estimates.models.terms import Fitted, Terms, coefficient_map, leading


@dataclass(frozen=True, eq=False)
class _Times:
    """The distinct `times`, and each row's place among them. A row is at risk up to its own."""

    times: Floats
    places: Codes
    events: Floats

    @staticmethod
    def of(table: Table, bracket: Bracket, example: str) -> _Times:
        time, events = leading(table, bracket, ["time", "event"], example)
        return _Times(*np.unique(time, return_inverse=True), events)

    def sums(self, values: Floats) -> Floats:
        """Of the rows at each time, along the first axis."""
        if values.ndim > 1:
            return np.column_stack([self.sums(column) for column in values.T])
        return np.asarray(np.bincount(self.places, values, len(self.times)), float)

    def at_risk(self, values: Floats) -> Floats:
        return np.cumsum(self.sums(values)[::-1], axis=0)[::-1]


def survival(table: Table, bracket: Bracket) -> Fitted:
    """S is the product of (R - D) / R over the times so far, for the weights at risk and dying."""
    if len(bracket.arguments) != 3:
        raise ProgramError(
            "`survival` takes a time, an event, and when: `survival[time, event, 365]`"
        )
    data, probs = _Times.of(table, bracket, "time, event, 365"), table.probs
    if any(getattr(each, "variables", None) for each in flattened(bracket.arguments[2])):
        raise ProgramError("the third expression of `survival` must be a number, or a list of them")
    at = [as_float(each, "the time of `survival`") for each in flattened(bracket.arguments[2])]
    risk = data.at_risk(probs)
    left = np.append(risk[1:], 0) + data.sums(probs * (1 - data.events))
    curve = np.cumprod(
        np.append(1.0, np.divide(left, risk, out=np.ones(len(risk)), where=risk > 0))
    )
    passed, last = np.searchsorted(data.times, at, side="right"), data.times[risk > 0][-1]
    if late := [
        t for t, count in zip(at, passed, strict=True) if not t <= last and curve[count] > 0
    ]:
        raise NoAnswer(
            f"follow-up ends at {last:g}, so the chance of surviving to {late[0]:g} is unknown"
        )

    def influence(k: int) -> Floats:
        if not curve[passed[k]]:
            return np.zeros(table.rows)
        counted = (np.arange(len(risk)) < passed[k]) & (risk > 0)
        by_left, by_risk = (
            np.divide(1, each, out=np.zeros(len(risk)), where=counted) for each in (left, risk)
        )
        slopes = np.cumsum(by_left - by_risk)[data.places] - data.events * by_left[data.places]
        return np.asarray(curve[passed[k]] * probs * slopes)

    errors = curve[passed] * (passed + 1) * (16 * EPSILON + 2 * table.weight_error)
    value = Estimate(curve[passed], np.minimum(errors, 1), "Kaplan-Meier")
    return Fitted(value if is_list(bracket.arguments[2]) else value[0], influence, is_chance=True)


@dataclass(frozen=True, eq=False)
class _Efron:
    """The partial likelihood at some coefficients.

    A time with d deaths has d terms, each with their mean weight. In the kth, the dying rows are
    at risk with 1 - k / d of their weight.
    """

    data: _Times
    x: Floats
    probs: Floats
    slopes: Floats

    @cached_property
    def _terms(self) -> tuple[Codes, Floats, Floats]:
        """For each term: its time, its k / d, and its weight."""
        data = self.data
        deaths = data.sums(data.events).astype(int)
        places = np.repeat(np.arange(len(deaths)), deaths)
        ranks = np.arange(len(places)) - (np.cumsum(deaths) - deaths)[places]
        return (
            places,
            ranks / deaths[places],
            data.sums(self.probs * data.events)[places] / deaths[places],
        )

    @cached_property
    def _predictor(self) -> Floats:
        linear = np.where(self.probs > 0, self.x @ self.slopes, -np.inf)
        return np.asarray(np.maximum(linear - linear.max(), -700))

    @cached_property
    def _risks(self) -> Floats:
        return self.probs * np.exp(self._predictor)

    def _in_terms(self, values: Floats) -> Floats:
        """For each term, the sum over its risk set of the rows' risks times their values."""
        (places, gone, _), data = self._terms, self.data
        values = values * self._risks[:, None]
        return (
            data.at_risk(values)[places]
            - gone[:, None] * data.sums(values * data.events[:, None])[places]
        )

    @cached_property
    def _totals(self) -> Floats:
        return self._in_terms(np.ones((len(self.x), 1)))[:, 0]

    @cached_property
    def _means(self) -> Floats:
        return self._in_terms(self.x) / self._totals[:, None]

    def _by_row(self, values: Floats) -> Floats:
        """For each row, the sum over the terms of its share of their risk times their values."""
        (places, gone, weights), data = self._terms, self.data
        values, size = values * weights / self._totals, len(data.times)
        whole, lost = (
            np.cumsum(np.bincount(places, values, size)),
            np.bincount(places, values * gone, size),
        )
        return np.asarray(self._risks * (whole[data.places] - data.events * lost[data.places]))

    def at(self) -> tuple[float, Floats, Floats]:
        weights, dying, means = self._terms[2], self.probs * self.data.events, self._means
        value = dying @ self._predictor - weights @ np.log(self._totals)
        exposure = self._by_row(np.ones(len(weights)))
        information = (self.x.T * exposure) @ self.x - (means.T * weights) @ means
        return float(value), dying @ self.x - weights @ means, information

    def score_slopes(self, direction: Floats) -> Floats:
        """The derivative of the score along a direction, in each log weight. Each d stays fixed."""
        data, places = self.data, self._terms[0]
        own, means = self.x @ direction, self._means @ direction
        at_death = np.bincount(places, means, len(data.times)) / np.maximum(
            data.sums(data.events), 1
        )
        expected = own * self._by_row(np.ones(len(places))) - self._by_row(means)
        return np.asarray(self.probs * data.events * (own - at_death[data.places]) - expected)


def cox(table: Table, bracket: Bracket) -> Fitted:
    data, terms = _Times.of(table, bracket, "time, event, x"), Terms.of(table, bracket, 2)
    if not terms.names:
        raise ProgramError("`cox` needs a term that varies, as in `cox[time, event, x]`")
    if not data.events.any():
        raise NoAnswer(f"no row that has weight has the event `{bracket.sources[1]}`")
    try:
        slopes, information = maximum(
            lambda b: _Efron(data, terms.basis, table.probs, b).at(), len(terms.names)
        )
    except Unbounded as failure:
        raise NoAnswer(
            f"the events are separated by {terms.moved_by(failure.direction)}, so a coefficient is "
            "infinite or has no one value",
            hint="look for a level that has no events, and merge or drop it",
        ) from None
    fit, responses = (
        _Efron(data, terms.basis, table.probs, slopes),
        terms.as_written @ np.linalg.inv(information),
    )
    scales = np.linalg.norm(responses, axis=1)
    value = coefficient_map(
        table, terms.names, terms.as_written @ slopes, scales, "Newton's method"
    )
    return Fitted(value, lambda k: fit.score_slopes(responses[k]))
