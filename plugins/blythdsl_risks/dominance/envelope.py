"""The upper envelope of a risk's jumps towards an end, where they are too many to list.

The risk of a one-sided bound from one count jumps once for each outcome, and the tops of the jumps
lie on a smooth curve. That curve is sampled in place of the risk: solve the switch for the outcome,
find where the whole numbers on either side of it jump, and interpolate between the two tops.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from blythdsl.analysis import Change, Switch, SwitchSearch
from blythdsl.decisions import Rule, Setting
from blythdsl.formula import Formula, substitute
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers
from blythdsl.objects.measures import Component
from blythdsl.objects.numbers import Floats
from blythdsl.search import Curve, Edge
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import numbers
from blythdsl_risks.dominance.discrete_kinks import REACH, switches_with_actions
from blythdsl_risks.rules import choices_of


@dataclass(frozen=True)
class Envelope:
    """`switch` is in one parameter and one count, whose law is `law`."""

    switch: Switch
    law: Component
    name: str

    def tops(self, span: Floats, curve: Curve, places: Floats) -> tuple[Floats, Floats]:
        """The curve of the tops; NaN where there is not just one row of jumps within `span`."""
        ((x, support),), mark, at = self.law.domains, self.law.landmarks[0], {self.name: places}
        assert isinstance(support, Integers)
        centre, reach = numbers(mark.location, at), REACH * numbers(mark.scale, at)
        low = np.maximum(numbers(support.low, at), centre - reach)
        high = np.minimum(numbers(support.high, at), centre + reach)
        found = SwitchSearch([self.switch], x).run(low, high, at)
        single = (np.bincount(found.item, minlength=len(places)) == 1) & found.complete
        rows, outcomes = (each[single[found.item]] for each in (found.item, found.at))
        tops = np.full((2, len(places)), np.nan)
        if len(rows):
            wholes = np.floor(outcomes)
            values, errors = self._heights(span, curve, np.r_[wholes, wholes + 1]).reshape(2, 2, -1)
            tops[0, rows] = values[0] + (outcomes - wholes) * (values[1] - values[0])
            tops[1, rows] = errors.max(axis=0)
        return tops[0], tops[1]

    def _heights(self, span: Floats, curve: Curve, outcomes: Floats) -> Floats:
        """The greater side of each outcome's jump, and its error."""
        edge = Edge(self.switch, Points({self.law.domains[0][0].value: outcomes}))
        jumps = edge.crossings(self.name, span, Points())
        single = (np.bincount(jumps.case, minlength=len(outcomes)) == 1)[jumps.case]
        heights = np.full((2, len(outcomes)), np.nan)
        if single.any():
            sides = np.array([jumps.below, jumps.at, jumps.above])[:, single]
            heights[:, jumps.case[single]] = np.reshape(curve(sides.ravel()), (2, 3, -1)).max(
                axis=1
            )
        return heights


def envelope_of(context: Context, setting: Setting, rule: Rule, name: str) -> Envelope | None:
    """If the loss has one jump that holds the action, and the rule is a formula in one count."""
    switches, choices = switches_with_actions(setting), choices_of(context, setting, rule) or ()
    if len(switches) != 1 or switches[0].change is not Change.JUMP or len(choices) != 1:
        return None
    actions: dict[Formula, Formula] = dict(
        zip(setting.action.coordinates, choices[0].action, strict=True)
    )
    (gap,), laws = observations_in(setting).in_statistics([substitute(switches[0].gap, actions)])
    parts = [
        part for x in laws if x.value in gap.variables for part in laws[x].components_over([x])
    ]
    if len(parts) != 1 or len(gap.variables) != 2 or not parts[0].landmarks:
        return None
    counted = isinstance(parts[0].domains[0][1], Integers)
    return Envelope(Switch(gap, Change.JUMP), parts[0], name) if counted else None
