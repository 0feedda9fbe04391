"""Sums over finitely many points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.formula import ONE, ZERO, Formula, compare, const, where
from blythdsl.formula.arrays import as_numbers
from blythdsl.formula.program import Program, as_array
from blythdsl.formula.scaling import Scaling
from blythdsl.integration.integrand import Batch, logarithm
from blythdsl.integration.plan import Nodes, Plan
from blythdsl.numerics.arrays import LEAST_LOG
from blythdsl.objects.integrals import Integrals, Status
from blythdsl.objects.numbers import EPSILON

_FEW_FACTORS = 6
_BLOCK = 200_000
_NESTED_BLOCK = 4000


class AtAPoint(Plan):
    """No coordinate is left: the weight times each factor."""

    def __init__(self, weight: Formula, factors: Sequence[Formula]) -> None:
        scaling = Scaling()
        if len(weight.args) <= _FEW_FACTORS and scaling.split(weight)[1] is ZERO:
            # Plain masses are spared the logarithm, so that 1 + 2 is 3.
            present = compare("ne", weight, 0)
            weight, factors = ONE, [where(present, abs(weight) * f, 0) for f in factors]
        parts = [part for factor in factors for part in scaling.split(factor)]
        self.program = Program([logarithm(weight, scaling), *parts], ties=True)

    def run(self, batch: Batch, rtol: float) -> Integrals:
        trace = self.program.run(batch.values)
        outputs, errors = (
            np.array([np.broadcast_to(as_numbers(row), batch.count) for row in rows])
            for rows in (self.program.values(trace), self.program.errors(trace, batch.errors))
        )
        if (is_lost := ~np.isfinite(errors[0]) & np.isfinite(outputs[0])).any():
            # A term such as 0 log 0 has no error of its own, and hides those of the others.
            steps = (abs(s) for s in map(np.asarray, trace.steps) if s.dtype == float)
            sizes = sum(np.where(step < np.inf, step, 0) for step in steps)
            errors[0] = np.where(is_lost, EPSILON * sizes, errors[0])
        errors = np.where(np.isfinite(errors), errors, 0.0)
        dead = (outputs[0] == -np.inf) | (outputs[1::2] == 0)
        logs = np.where(dead, -np.inf, outputs[0] + outputs[2::2])
        top = np.where(logs < np.inf, logs, -np.inf).max(axis=0, initial=LEAST_LOG)
        top = np.where(top > LEAST_LOG, top, np.fmax(np.nan_to_num(outputs[0], posinf=0), top))
        heights = np.exp(logs - top)
        values = np.where(dead, 0.0, np.where(np.isinf(outputs[1::2]), 1, heights) * outputs[1::2])
        spread = np.exp(np.fmin(outputs[0] + outputs[2::2] - top, 700)) * errors[1::2]
        noise = spread + abs(values) * (errors[0] + errors[2::2] + EPSILON * abs(top))
        status = np.select(
            [np.isfinite(values), np.isnan(values) | trace.overflowed, values > 0],
            [Status.FINITE, Status.UNKNOWN, Status.PLUS_INFINITY],
            Status.MINUS_INFINITY,
        ).astype(np.int8)
        found = Integrals.zeros(len(values), batch.count, "summation")
        found.reasons[status != Status.FINITE] = "the integrand is infinite"
        found.reasons[status == Status.UNKNOWN] = "the integrand is undefined"
        found = replace(found, log_scale=top, values=values, errors=noise, sizes=abs(values))
        return replace(found, status=status).settled()


class OverPoints(Plan):
    """Each point of a finite domain becomes an item of the inner plan's batch."""

    def __init__(self, x: Formula, points: Sequence[Formula] | range, inner: Plan) -> None:
        self.x, self.inner = x, inner
        formulas = () if isinstance(points, range) else points
        constants = [point.value for point in formulas if point.is_constant]
        self._texts = [value for value in constants if isinstance(value, str)]
        numbers = [value for value in constants if not isinstance(value, str)]
        self._numbers = np.array(points if isinstance(points, range) else numbers, float)
        self._moving = Program([point for point in formulas if not point.is_constant])

    def _groups(self, batch: Batch) -> list[Any]:
        """Tables of points, with a row for each item: of numbers, and of labels."""
        groups = [self._numbers[None], np.array([self._texts], object)]
        moving = self._moving.values(self._moving.run(batch.values))
        groups += [as_array(point).reshape(-1, 1) for point in moving]
        return [np.broadcast_to(g, (batch.count, g.shape[1])) for g in groups if g.size]

    def run(self, batch: Batch, rtol: float) -> Integrals:
        most = _BLOCK if self.inner.is_cheap else _NESTED_BLOCK
        width = max(1, most // batch.count)
        blocks = (
            points[:, start : start + width]
            for points in self._groups(batch)
            for start in range(0, points.shape[1], width)
        )
        total = self._over(next(blocks), batch, rtol)
        for block in blocks:
            total += self._over(block, batch, rtol)
        return total

    def _each(self, points: Any, batch: Batch, rtol: float) -> Integrals:
        items = np.repeat(np.arange(batch.count), points.shape[1])
        return self.inner.run(batch[items].including({self.x: points.ravel()}), rtol)

    def _over(self, points: Any, batch: Batch, rtol: float) -> Integrals:
        each = self._each(points, batch, rtol)
        scales = each.scale_in_a_sum.reshape(points.shape)
        top = scales.max(axis=1)
        shares = np.exp(scales - top[:, None])
        values, errors, sizes, status, reasons, measured = (
            part.reshape(-1, *points.shape)
            for part in (
                each.values,
                each.errors,
                each.sizes,
                each.status,
                each.reasons,
                each.measured,
            )
        )
        values, errors, sizes = ((part * shares).sum(axis=2) for part in (values, errors, sizes))
        found = Integrals.zeros(len(values), batch.count, each.method)
        worst = status.argmax(axis=2)
        for factor, item in zip(*np.nonzero(status.any(axis=2)), strict=True):
            at = worst[factor, item]
            place = f"at {self.x} = {const(points[item, at])}"
            found.reasons[factor, item] = f"{reasons[factor, item, at]} {place}"
        return replace(
            found,
            log_scale=top,
            values=values,
            errors=errors + 2 * EPSILON * sizes * (points.shape[1] > 1),
            sizes=sizes,
            status=np.bitwise_or.reduce(status, axis=2),
            measured=np.logical_or.reduce(measured, axis=2),
        ).settled()

    def nodes(self, batch: Batch, rtol: float) -> Nodes:
        points = np.hstack(self._groups(batch))
        each = self._each(points, batch, rtol)
        items = np.repeat(np.arange(batch.count), points.shape[1])
        return items, points.ravel(), each.log_scale + np.log(each.sizes[0])
