"""The result of `condition`: Theorems 5.1 and 5.4 of Ben-Tal, Brown and Smith, at a finite n."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.objects import Block, Evidence, Facts, Picture, Record
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function
from blythdsl.objects.numbers import Estimate, as_float, as_items, as_kind, is_list
from blythdsl.sets import Piece, Set, View
from blythdsl.tables import Table
from blythdsl_projections.conditioning.priors import prior_of
from blythdsl_projections.conditioning.problem import Experiment, Posterior, Side
from blythdsl_projections.conditioning.quadrature import LARGEST_N, integrated
from blythdsl_projections.conditioning.sampling import sampled
from blythdsl_projections.explain.side_by_side import distribution_pictures, outcome_grid
from blythdsl_projections.joint.optimum import both_occupied, has_volume
from blythdsl_projections.joint.reconciliation import caveat_blocks, reconciled

_LIMITS: dict[Side, str] = {"sample": "v*", "truth": "p*"}
_UNREACHED = "the prior is 0 around the member of the truth's set that is closest to the sample's"


def conditioned(
    context: Context, table: Table, sets: tuple[Set, Set], n: int, prior: Any, seed: int
) -> Record:
    if table.rows < 2:
        raise ProgramError("`condition` needs a table of at least two outcomes")
    samples, truths = both_occupied(context, table, *sets, draws=n)
    truths = _with_volume(context, truths, sets[1].name)
    experiment = Experiment(table, samples, truths, prior_of(context, prior, table.rows), n, seed)
    if _can_integrate(experiment):
        found = integrated(context, experiment)
        # A written prior is searched for narrow features.
        basis = Evidence.COMPUTED if experiment.prior.factor is None else Evidence.SEARCHED
    else:
        found, basis = sampled(context, experiment), Evidence.SAMPLED
    fields = {
        "truth": _mean(found, "truth"),
        "sample": _mean(found, "sample"),
        **found.evidence.fields("evidence"),
        "n": n,
        "truth_errors": found.deviations["truth"],
        "sample_errors": found.deviations["sample"],
    }
    return _Conditioned(
        "conditioned posterior",
        fields,
        method=found.evidence.method,
        evidence=basis,
        posterior=found,
    )


def _with_volume(context: Context, truths: Sequence[Piece], name: str) -> list[Piece]:
    solid = [piece for piece in truths if has_volume(context, piece)]
    if not solid:
        raise NoAnswer(
            f"the truth's set `{name}` has no volume, so no prior has a density on it",
            hint="widen each equality into a band, as in `E[x] == 1 within 0.01`; "
            "if the truth is known, `sanov` gives the chance and the mean sample",
        )
    if len(solid) < len(truths):
        context.note(f"part of `{name}` has no volume, and the prior gives that part no weight")
    return solid


def _can_integrate(experiment: Experiment) -> bool:
    is_convex = not any(piece.of(View) for piece in experiment.truths)
    return is_convex and experiment.n <= LARGEST_N.get(experiment.size, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Conditioned(Record):
    """Whatever needs the limit as n grows is computed when it is asked for."""

    posterior: Posterior

    def field_names(self) -> Sequence[str]:
        return (*self.fields, "near", "sample_near", "limit")

    def field(self, context: Context, name: str) -> Any:
        if name in ("near", "sample_near"):
            side: Side = "truth" if name == "near" else "sample"
            return Function(name, partial(_near, self.posterior, side))
        return _limit(context, self.posterior.experiment) if name == "limit" else self.fields[name]

    def summary(self, context: Context) -> Sequence[Block]:
        found, experiment = self.posterior, self.posterior.experiment
        shown, caveats = _compared(context, found)
        origin = f"from a {experiment.prior.name} prior after {experiment.n:,} draws"
        return [
            f"The posterior {origin}, {found.evidence.note}.",
            outcome_grid(shown, {f"mean {side}": each for side, each in found.errors.items()}),
            Facts([*zip(("evidence", "log evidence"), found.evidence.estimates(), strict=True)]),
            *caveat_blocks(caveats),
        ]

    def pictures(self, context: Context) -> Sequence[Picture]:
        experiment, (shown, _) = self.posterior.experiment, _compared(context, self.posterior)
        sets = {"sample's set": experiment.samples, "truth's set": experiment.truths}
        if experiment.size != 3 or not _can_integrate(experiment):
            return distribution_pictures(context, sets, shown)
        from blythdsl_projections.conditioning.contours import TITLE, closing_in

        shown = {name: table for name, table in shown.items() if "limit" in name} or shown
        (picture,) = distribution_pictures(context, sets, shown, closing_in(experiment))
        return [replace(picture, title=TITLE)]


def _mean(found: Posterior, side: Side) -> Table:
    means, errors = found.means[side], found.errors[side]
    large = means > 1e-4 / len(means)
    return found.experiment.table.reweighted(means, float((errors[large] / means[large]).max()))


def _limit(context: Context, experiment: Experiment) -> Record:
    sets = experiment.samples, experiment.truths
    return context.cached(experiment, lambda: reconciled(context, experiment.table, *sets))


def _reached_limit(context: Context, found: Posterior) -> Mapping[str, Any]:
    """The limit's fields. The theorems are about the prior's support, which may be smaller."""
    limit = _limit(context, found.experiment).fields
    if limit.get("unique"):
        beside = 0.9999 * limit["truth"].probs + 0.0001 * found.means["truth"]
        if found.experiment.prior.log_factor(beside[None])[0] == -math.inf:
            return {"caveats": [_UNREACHED], "reason": _UNREACHED}
    return limit


def _compared(context: Context, found: Posterior) -> tuple[dict[str, Table], Sequence[str]]:
    """The means, beside their limits if unique; and why the theorems may not apply."""
    try:
        limit = _reached_limit(context, found)
    except NoAnswer:
        limit = {"caveats": ()}
    shown = {}
    for side, name in _LIMITS.items():
        shown[f"mean {side}"] = _mean(found, side)
        if limit.get("unique"):
            shown[f"limit {name}"] = limit[side]
    return shown, limit["caveats"]


def _near(found: Posterior, side: Side, context: Context, /, r: Any, *, to: Any = None) -> Any:
    """The posterior chance of lying within Euclidean distance r of the limit, or of `to`."""
    if is_list(r):
        return tuple(_near(found, side, context, each, to=to) for each in as_items(r, "`r`"))
    radius = as_float(r, "the distance")
    if not radius >= 0:
        raise ProgramError(f"the distance must be at least 0, not {radius:g}")
    if to is not None:
        found.experiment.table.check_paired(as_kind(to, Table, "`to`"))
    elif (limit := _reached_limit(context, found)).get("unique"):
        to = limit[side]
    else:
        raise NoAnswer(
            f"there is no one {_LIMITS[side]} to be near: {limit['reason']}",
            hint="name the point, as in `.near(0.05, to = guess)`",
        )
    if radius >= 2**0.5:
        return Estimate(1.0, 0.0, found.evidence.method)
    return found.near(context, side, to.probs, radius)
