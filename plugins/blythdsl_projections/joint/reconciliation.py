"""The result of `reconcile`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from blythdsl.objects import Block, Facts, Record, Verdict
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate
from blythdsl.sets import Piece, Set
from blythdsl.tables import Table
from blythdsl_projections.explain.fit import optimal_value
from blythdsl_projections.explain.side_by_side import distribution_pictures, outcome_grid
from blythdsl_projections.joint.optimum import Joint, both_occupied, failed_hypotheses, solve_joint
from blythdsl_projections.joint.pairs import DESCENT_ACCURACY

_HEADINGS = {
    "sample": "sample v*",
    "truth": "truth p*",
    "other_sample": "another v*",
    "other_truth": "another p*",
}


def reconciliation(context: Context, table: Table, sample: Set, truth: Set) -> Record:
    samples, truths = both_occupied(context, table, sample, truth)
    return reconciled(context, table, samples, truths)


def reconciled(
    context: Context, table: Table, samples: Sequence[Piece], truths: Sequence[Piece]
) -> Record:
    joint = solve_joint(context, samples, truths)
    caveats = tuple(failed_hypotheses(context, joint, samples, truths))
    fields: dict[str, Any] = {
        "unique": joint.best is not None and joint.other is None,
        "reason": joint.reason,
        "conflict": not joint.meet,
        "caveats": caveats,
        "optimum": "local" if joint.is_local else "global",
    }
    absent = dict.fromkeys(_HEADINGS, joint.reason)
    if not joint.is_decided:
        absent["unique"] = joint.reason
        del fields["unique"]
    if joint.best is None:
        fields = {"kl": Estimate(math.inf, 0.0, "forced zeros", joint.reason), "gap": 0.0, **fields}
        blocks: list[Block] = [Verdict("irreconcilable", joint.reason), Facts([("kl", math.inf)])]
        return Record("reconciliation", fields, blocks, absent=absent)
    optimum, backend = joint.best.optimum, joint.best.backend
    kl = optimal_value(optimum.value, optimum.error, backend, is_local=joint.is_local)
    tables = _tables(table, joint)
    shown = {_HEADINGS[name]: each for name, each in tables.items()}
    return Record(
        "reconciliation",
        {**tables, "kl": kl, "gap": optimum.gap, **fields},
        _summary(joint, shown, Facts([("kl", kl), ("duality gap", rounded(optimum.gap))]), caveats),
        partial(_pictures, samples, truths, shown),
        backend,
        absent,
    )


def rounded(gap: float) -> float:
    return float(f"{gap:.1e}")


def _tables(table: Table, joint: Joint) -> dict[str, Table]:
    assert joint.best is not None
    optimum = joint.best.optimum
    totals = [body.shape.piece.total for body in (joint.best.sample, joint.best.truth)]
    floor = DESCENT_ACCURACY if joint.best.nonconvex else 1e-11 if joint.other else 0.0
    if joint.is_blurred:
        floor = 1.0
    points = (*optimum.points, *(joint.other or ()))
    return {
        name: table.reweighted(probs * totals[i % 2], optimum.relative_error(i % 2) + floor)
        for i, (name, probs) in enumerate(zip(_HEADINGS, points, strict=False))
    }


def _summary(
    joint: Joint, shown: dict[str, Table], facts: Facts, caveats: Sequence[str]
) -> list[Block]:
    word = "not unique" if joint.other else "unique"
    if not joint.is_decided:
        word = "local optimum" if joint.is_local else "undecided"
    verdict = Verdict("consistent" if joint.meet else word, joint.reason)
    return [verdict, outcome_grid(shown), facts, *caveat_blocks(caveats)]


def caveat_blocks(caveats: Sequence[str]) -> list[Block]:
    text = f"The hypotheses of the convergence theorems fail: {'; '.join(caveats)}."
    return [text] if caveats else []


def _pictures(
    samples: Sequence[Piece], truths: Sequence[Piece], shown: dict[str, Table], context: Context
) -> Any:
    return distribution_pictures(context, {"sample's set": samples, "truth's set": truths}, shown)
