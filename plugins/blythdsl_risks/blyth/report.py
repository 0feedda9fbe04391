"""The result of Blyth's method, as a record with its summary and picture."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from blythdsl.formula import label_of
from blythdsl.objects import Block, Evidence, Grid, Layer, Picture, Record, Verdict
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.blyth.sequence import PriorSequence

_STEPS = ("proper priors", "normalisers", "finite risks", "vanishing gap")


@dataclass(frozen=True)
class Check:
    holds: bool
    text: str


@dataclass(frozen=True, eq=False)
class BlythTable:
    sequence: PriorSequence
    index: str
    indices: Floats
    numbers: Mapping[str, Estimate]
    checks: list[Check]
    verdict: str
    reason: str
    region: str
    notes: list[str]


def record(found: BlythTable) -> Record:
    indices = tuple(label_of(index) for index in found.indices.tolist())
    fields = {
        "k": indices,
        **found.numbers,
        "checks": tuple(check.holds for check in found.checks),
        "steps": tuple(f"{step}: {c.text}" for step, c in zip(_STEPS, found.checks, strict=True)),
        "verdict": found.verdict,
        "reason": found.reason,
    }
    sequence = found.sequence
    title = f"Blyth's method for {sequence.rule.name}"
    caption = f"weights {sequence.weights.name}: {found.verdict}"
    draw = partial(_pictures, caption, found.index, found.indices, found.numbers)
    rows = [
        (k, *(column[row] for column in found.numbers.values())) for row, k in enumerate(indices)
    ]
    blocks: list[Block] = [
        (
            f"{title}, with the prior `{sequence.prior.name}` "
            f"and the weights `{sequence.weights.name}`."
        ),
        Grid((found.index, *found.numbers), rows),
        *found.notes,
        *_bound_in_words(found),
        *(
            f"{number}. {step}: {'yes' if check.holds else 'NO'}; {check.text}."
            for number, (step, check) in enumerate(zip(_STEPS, found.checks, strict=True), 1)
        ),
        Verdict(found.verdict, found.reason),
    ]
    return Record(
        "Blyth table", fields, blocks, draw, found.numbers["G"].method, evidence=Evidence.SEARCHED
    )


def _bound_in_words(found: BlythTable) -> list[Block]:
    if not found.region or not np.isfinite(found.numbers["bound"].value).any():
        return []
    text = (
        f"No rule that dominates this one gains more than `bound` on average where {found.region}."
    )
    return [text]


def _pictures(
    title: str, index: str, indices: Floats, numbers: Mapping[str, Estimate], context: Context
) -> list[Picture]:
    order = indices.argsort()
    labels = {"G": "G, the gap that must vanish", "D": "D = G / Z, the normalised gap"}
    layers = [
        Layer("curve_points", indices[order], numbers[name].value[order], label)
        for name, label in labels.items()
    ]
    positive = bool((numbers["G"].value > 0).any())
    return [Picture(layers, index, "gap", title, log_x=bool(indices.min() > 0), log_y=positive)]
