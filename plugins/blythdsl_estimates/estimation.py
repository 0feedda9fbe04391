"""`estimate`: the value, then each source's part of its variance, by derivatives or replicates."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blythdsl.errors import BlythError, NoAnswer, ProgramError
from blythdsl.objects import Expression, Value, check_cells
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Floats
from blythdsl_estimates.linear.influence import Linearisation, Linearised
from blythdsl_estimates.linear.tape import NoDerivative, Step
from blythdsl_estimates.linear.tracing import Tracing
from blythdsl_estimates.linear.verification import verify
from blythdsl_estimates.replays import Replay, Sample, numbers_of, stream_of
from blythdsl_estimates.results import Estimated, Inner, Part
from blythdsl_estimates.sources import MOST_REPLICATES, Refusal, Replicates, Source
from blythdsl_estimates.structure import Path, parts_of
from blythdsl_estimates.supplied import Supplied


@dataclass(frozen=True)
class Options:
    level: float
    method: str | None
    replicates: int
    seed: int


def estimated(context: Context, e: Expression, options: Options) -> Value:
    if options.replicates > MOST_REPLICATES:
        raise ProgramError(f"`replicates` may be at most {MOST_REPLICATES:,}")
    value = e.value(context)
    if e.is_in_replay:
        return Inner(value)
    centre = numbers_of(value)
    replay: Replay
    try:
        replay, found, obstacle = *_linearised(context, e, options, len(centre[0])), None
        keys = list(dict.fromkeys(key for each in found for key in each.influences))
    except (NoDerivative, Step) as refusal:
        replay, obstacle = Replay({}), refusal
        e.replayed(context, replay)
        found = [Linearised({}, is_chance=each in replay.chances) for each in centre[0]]
        keys = list(replay.sources)
    sources = {key: replay.sources[key] for key in keys}
    _check_sources(e, sources, [replay.samples[key] for key in keys if key in replay.samples])
    replicated = _replicated_sources(sources, found, obstacle, options.method)
    parts = []
    for key, source in sources.items():
        if key in replicated:
            plan = source.replicates(
                options.method, options.replicates, [options.seed, stream_of(key)]
            )
            paths = [path for path, _ in parts_of(value)]
            deviations = _by_replicates(context, _Replicate(e, key, plan, paths), centre[0])
            noise = 2 * np.sqrt(plan.scales.sum())
        else:
            zeros = np.broadcast_to(0.0, len(source.centre))
            deviations = np.array(
                [source.deviations(each.influences.get(key, zeros)) for each in found]
            )
            noise = 4
        parts.append(Part(source, deviations, float(noise)))
    if len(replicated) < len(sources):
        verify(context, e, centre, found, sources)
    if options.method == "bootstrap":
        found = [replace(each, interval=None, lack="") for each in found]
    method = options.method or ("replicates" if replicated else "linear")
    return Estimated.of(context, e, value, found, parts, options.level, method)


def _linearised(
    context: Context, e: Expression, options: Options, count: int
) -> tuple[Tracing, list[Linearised]]:
    tracing = context.cached(Tracing, Tracing)
    try:
        formulas = [part for _, part in parts_of(e.replayed(context, tracing))]
    except Refusal:
        raise
    except BlythError as failure:
        # The plain run has passed, so only an estimate in place of a number can be at fault.
        raise NoDerivative(
            "this needs a plain number, and is given an estimate", failure.diagnostic.span
        ) from None
    if len(formulas) != count:
        raise NoDerivative("an estimate decides the shape of this result")
    linearisation, found = Linearisation(tracing, options.level), []
    for formula in formulas:
        found.append(linearisation.of(formula))
        check_cells(count, sum(map(len, found[-1].influences.values())), "estimates")
    return tracing, found


def _check_sources(
    e: Expression, sources: Mapping[Hashable, Source], samples: Sequence[Sample]
) -> None:
    if not sources:
        raise ProgramError(
            f"nothing in `{e.source}` is sampled, so it has no sampling error",
            hint="say how a table's rows were drawn: `design(t)` for independent draws, or "
            "`design(t, strata =, cluster =)`; a published figure is `reported(value, se =)`",
        )
    for first, second in itertools.combinations(samples, 2):
        if first.table.shares_rows(second.table):
            raise ProgramError(
                "two designs here have rows in common, so they are not independent samples",
                hint="give the whole table one design, and take its parts with `.where[...]`",
            )


def _replicated_sources(
    sources: Mapping[Hashable, Source],
    found: Sequence[Linearised],
    obstacle: Refusal | None,
    method: str | None,
) -> set[Hashable]:
    """Those whose part comes from replicates. Raises the obstacle to any that cannot have one."""
    has_quantile = any(each.has_quantile for each in found)
    if method == "jackknife" and has_quantile:
        raise Refusal(
            "the jackknife's variance of a quantile does not settle as the sample grows",
            hint='leave out `method`, for Woodruff\'s interval, or use `"bootstrap"`',
        )
    if method == "jackknife" and isinstance(obstacle, Step):
        raise obstacle
    if method in ("jackknife", "bootstrap"):
        return set(sources)
    # Supplied replicates may be a jackknife's, so they give a quantile Woodruff's interval.
    may_replicate = method is None and not has_quantile
    supplied = {
        key for key, source in sources.items() if may_replicate and isinstance(source, Supplied)
    }
    if obstacle and len(supplied) < len(sources):
        raise obstacle
    return supplied


@dataclass(frozen=True)
class _Replicate:
    """The work of one replicate, which may be sent to a worker."""

    e: Expression
    key: Hashable
    plan: Replicates
    paths: Sequence[Path]

    def __call__(self, context: Context, number: int) -> Floats:
        try:
            value = self.e.replayed(context, Replay({self.key: self.plan.vector(number)}))
            if [path for path, _ in parts_of(value)] != self.paths:
                raise NoAnswer("the result has other labels, or another length")
            return numbers_of(value)[0]
        except Refusal:
            raise
        except BlythError as failure:
            raise Refusal(
                f"replicate {number + 1} of {len(self.plan.scales):,} failed: "
                f"{failure.diagnostic.message}",
                hint="a replicate leaves some units out: merge small groups, loosen the set, or "
                "use "
                '`method = "linear"`',
                span=failure.diagnostic.span,
            ) from None


def _by_replicates(context: Context, work: _Replicate, values: Floats) -> Floats:
    scales = work.plan.scales
    found = np.array(list(context.spread(work, range(len(scales))))).reshape(
        len(scales), len(values)
    )
    if len(wrong := np.flatnonzero((~np.isfinite(found) & np.isfinite(values)).any(axis=1))):
        raise Refusal(
            f"replicate {wrong[0] + 1} of {len(scales):,} failed: its result is not finite"
        )
    with np.errstate(invalid="ignore"):
        return np.asarray((found - values).T * np.sqrt(scales))
