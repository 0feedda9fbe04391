"""A minimax solution as a record, with its pictures."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from blythdsl.decisions import Prior, PriorSet, Setting
from blythdsl.objects import Block, Evidence, Facts, Grid, Layer, Picture, Points, Record
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite
from blythdsl.objects.measures import Density
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.tables import Table
from blythdsl_risks.dominance.drawing import risk_pictures
from blythdsl_risks.dominance.space import domains_of, space_of
from blythdsl_risks.minimax.certificates import Bounds

SHOWN_ATOMS = 30


def solution_record(setting: Setting, bounds: Bounds, among: PriorSet | None) -> Record:
    lower, upper = sorted((bounds.lower, bounds.upper))
    error = (upper - lower) / 2 if lower < upper else 0.0
    # Only where every parameter value is listed does the upper bound rest on no search.
    listed = among or all(isinstance(each, Finite) for each in domains_of(setting).values())
    evidence = Evidence.COMPUTED if listed else Evidence.SEARCHED
    fields: dict[str, Any] = {
        "value": Estimate(lower + error, error, bounds.method, evidence=evidence),
        "lower": lower,
        "upper": upper,
    }
    blocks: list[Block] = [Facts(list(fields.items()))]
    absent, prior = {}, bounds.prior
    if prior is None:
        absent["prior"] = "the lower bound is the limit of ever wider priors, and none attains it"
        blocks.append(f"No prior is least favourable. The value comes from {bounds.method}.")
    elif prior.components:
        fields["prior"] = Density(setting.model.parameters, prior.components[0].density)
        blocks.append(f"The least favourable prior has a density in proportion to {prior.name}.")
    else:
        fields["prior"] = (among.table if among else Table.of(prior.atoms)).reweighted(prior.masses)
        blocks += atom_blocks(prior)
    fields["rule"] = bounds.rule
    draw = partial(_pictures, setting=setting, bounds=bounds)
    return Record(
        "minimax solution", fields, blocks, draw, bounds.method, absent, evidence=evidence
    )


def atom_blocks(prior: Prior) -> list[Block]:
    count = len(prior.masses)
    heaviest = np.argsort(-prior.masses)[:SHOWN_ATOMS]
    shown = np.sort(heaviest[(prior.masses[heaviest] > 1e-9) | (count <= SHOWN_ATOMS)])
    columns = [column[shown].tolist() for column in (*prior.atoms.values(), prior.masses)]
    return [
        f"A least favourable prior, on {count:,} point{'s' * (count != 1)}:",
        Grid([*prior.atoms, "prob"], list(zip(*columns, strict=True)), count - len(shown)),
    ]


def _pictures(context: Context, setting: Setting, bounds: Bounds) -> list[Picture]:
    prior = bounds.prior
    discrete = prior is not None and not prior.components
    space = space_of(context, setting, [bounds.rule], reduce=not discrete)
    marks = np.empty((0, len(space.axes)))
    through = np.array([axis.places[len(axis.places) // 2] for axis in space.axes])
    pictures = []
    if prior is not None and discrete:
        pictures.append(_prior_picture(prior.atoms, prior.masses))
        atoms = space.axes.places_of(prior.atoms)
        marks, through = atoms[prior.masses > 1e-6], atoms[np.argmax(prior.masses)]
    level = Layer("levels", [], [bounds.upper], "minimax risk")
    curves = risk_pictures(context, space, [bounds.rule], through, marks, "atoms")
    return pictures + [replace(each, layers=[*each.layers, level]) for each in curves]


def _prior_picture(atoms: Points, masses: Floats) -> Picture:
    (name, places), *others = atoms.items()
    title = "least favourable prior"
    if not others:
        style = "bars" if places.dtype == object else "stems"
        return Picture([Layer(style, places, masses)], name, "probability", title)  # type: ignore[arg-type]
    if len(others) == 1 and object not in (places.dtype, others[0][1].dtype):
        seen = masses > 1e-4
        notes = [f"{mass:.3g}" for mass in masses[seen]] if seen.sum() <= 30 else []
        layer = Layer("marks", places[seen], others[0][1][seen], notes=notes)
        return Picture([layer], name, others[0][0], title)
    labels = [", ".join(map(str, row)) for row in zip(*atoms.values(), strict=True)]
    return Picture([Layer("bars", labels, masses)], ", ".join(atoms), "probability", title)
