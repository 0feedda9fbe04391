"""A model's parameters as axes to search, sampled by the model's scale and the rules' features."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from blythdsl.decisions import Risks, Rule, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import Formula, const, substitute, var
from blythdsl.objects import Evidence, Points
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Finite, Interval, Stretch, interval
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.search import Axes, Axis, Fineness
from blythdsl_risks.analysis.periods import period_of
from blythdsl_risks.dominance.seeds import (
    features_along,
    fisher_distances,
    laws_of,
    prior_atoms,
    prior_features,
    rule_features,
    seeds_of,
    typical_losses,
)
from blythdsl_risks.reductions.charts import Chart, chart_of
from blythdsl_risks.reductions.sufficiency import recoded
from blythdsl_risks.risk.maximal_invariant import maximal_invariant

ON_A_LINE = Fineness(least=41, most=600, step=0.5, growth=1.35)
ON_AN_ENDLESS_LINE = Fineness(least=21, most=80, step=0.5, growth=1.35)
IN_A_BOX = Fineness(least=21, most=60, step=0.7, growth=2.0)
IN_AN_ENDLESS_BOX = Fineness(least=3, most=6, step=1.0, growth=2.2)
MOST_LISTED = 100_000
# A longer range of whole numbers is searched, not listed.
MOST_LISTED_ALONE = 2000
MOST_SLICES = 200
# A domain of more periods than this is searched over one.
MOST_PERIODS = 20


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """`lines` are the `axes` more finely sampled. A `path` gives the parameters from one axis.

    Along a path that is not `exact`, all risks share an unknown positive factor. `marks` are the
    observations at which a rule changes. If the risks have a `period`, the axis covers just one.
    Risks are given in units of 2 to the power `exponent`.
    """

    setting: Setting
    axes: Axes
    lines: Axes
    domains: Mapping[str, Domain]
    marks: Floats
    path: Mapping[Formula, Formula] | None = None
    exact: bool = True
    period: float | None = None
    exponent: float = 0.0
    chart: Chart | None = None

    @property
    def is_one_point(self) -> bool:
        """Whether symmetry makes one value of the parameters stand for all."""
        return bool(self.path) and not self.axes.free

    def points(self, places: Floats) -> Points:
        own = self.axes.points(places)
        return _along(self.path, own) if self.path else own

    def held(self, column: int, through: Floats) -> Mapping[Formula, Formula]:
        """The parameters on the line along one axis through a point, but for that axis itself."""
        cells = self.axes.points(through[None]).constants(0)
        del cells[var(self.axes[column].name)]
        floats = {x: c.value for x, c in cells.items() if isinstance(c.value, float)}
        return self.path or cells | {x: const(Fraction(value)) for x, value in floats.items()}

    def line(
        self,
        context: Context,
        column: int,
        through: Floats,
        rules: Sequence[Rule],
        formula: Formula | None = None,
    ) -> Axis:
        """One axis through a point, seeded by all that changes on it, and by a risk's formula."""
        setting, name, held = self.setting, self.axes[column].name, self.held(column, through)
        domain = self.domains[name]
        assert isinstance(domain, Stretch)
        marks = [m for part, _ in laws_of(setting) for m in part.landmarks]
        losses = (each for rule in rules for each in typical_losses(context, setting, rule))
        formulas = [formula] if formula else list(losses)
        formulas += [f for mark in marks for f in (mark.location, mark.scale)]
        seeds = [features_along(substitute(f, held), name, domain) for f in dict.fromkeys(formulas)]
        path = {var(name): var(name)} | dict(held)
        distances = partial(
            fisher_distances, setting, lambda places: _along(path, Points({name: places}))
        )
        atoms = [each for rule in rules for each in prior_atoms(rule, name)]
        seeds += [seeds_of(setting, name, domain, held, self.marks), np.zeros(int(bool(self.path)))]
        fineness = ON_A_LINE if is_bounded(domain) else ON_AN_ENDLESS_LINE
        return Axis.seeded(name, domain, np.concatenate(seeds), distances, fineness, atoms)

    def risks(self, context: Context, rule: Rule, places: Floats) -> Estimate:
        """In the program's own units."""
        found = context.solve(Risks(self.setting, rule, self.points(places))).answer
        if (undefined := np.isnan(np.asarray(found.value, float))).any():
            place = self.axes.text(places[undefined][0])
            raise NoAnswer(
                f"the risk of `{rule.name}` is undefined at {place}"
                + (f": {found.reason}" if found.reason else ""),
                hint="leave such values out of the model's domain, as in `(0, 1)`",
            )
        return found

    def value_of(self, place: Floats, reach: Floats, method: str) -> Any:
        """A place as the program sees it: one parameter's value, or a list of them all."""
        with np.errstate(invalid="ignore"):
            here, there = (self.points(each[None]) for each in (place, place + reach))
            if self.chart:
                here, there = map(self.chart.points, (here, there))
        names = self.chart.original if self.chart else self.setting.parameters
        items = [
            cell
            if isinstance(cell := here[name][0], str)
            else _number(float(cell), float(there[name][0]), method)
            for name in (each.value for each in names)
        ]
        single = len(items) == 1 and self.setting.model.parameters[0].size is None
        return items[0] if single else tuple(items)

    def extent(self, seen: Floats) -> str:
        """The range of the places that a search has seen, in words."""

        def of(axis: Axis, places: Floats) -> str:
            if self.is_one_point:
                return "one value of the parameters, which by symmetry stands for all"
            if axis.kind == "listed":
                return f"every value of {axis.name}"
            return f"{axis.name} from {places.min():.3g} to {places.max():.3g}"

        repeats = f", and the risk repeats every {self.period:.6g}" if self.period else ""
        return " and ".join(map(of, self.axes, seen.T)) + repeats


def _along(path: Mapping[Formula, Formula], own: Points) -> Points:
    found = {x.value: own.evaluate(f) for x, f in path.items()}
    return Points({n: c.astype(object) if c.dtype.kind == "U" else c for n, c in found.items()})


def _number(value: float, nearby: float, method: str) -> Any:
    value = 0.0 if math.isnan(value) else value
    error = abs(nearby - value)
    return Estimate(value, error, method, evidence=Evidence.SEARCHED) if error > 0 else value


def domains_of(setting: Setting) -> dict[str, Domain]:
    return {theta.value: domain for theta, domain in setting.parameter_axes}


def is_bounded(domain: Domain) -> bool:
    return not isinstance(domain, Stretch) or bool(np.isfinite(domain.bounds()).all())


def is_compact(domain: Domain) -> bool:
    closed = not isinstance(domain, Interval) or (domain.low_closed and domain.high_closed)
    return closed and is_bounded(domain)


def search_space(
    context: Context, setting: Setting, rules: Sequence[Rule], most: int = 2
) -> tuple[ParameterSpace, list[Rule]]:
    """As `space_of`, with free parameters and independent observations; and the rules in those."""
    setting, rules = recoded(context, setting, rules)
    chart = chart_of(context, setting)
    space = space_of(context, chart.setting if chart else setting, rules, most=most)
    return replace(space, chart=chart), rules


def space_of(
    context: Context, setting: Setting, rules: Sequence[Rule], reduce: bool = True, most: int = 2
) -> ParameterSpace:
    """The axes on which to search these rules' risks; one, if symmetry can `reduce` them.

    If all the parameters are closed and bounded, the `most` that are not finite may be three.
    """
    if any(each.tie for each in setting.model.parameters):
        raise Unverified("the parameters do not fill a box, so a risk has no axes to be drawn on")
    marks = rule_features(context, setting, rules)
    domains = domains_of(setting)
    reduced = maximal_invariant(context, setting, rules) if reduce else None
    if reduced is not None:
        (low, high), name = reduced.domain.bounds(), reduced.name
        axis = Axis(name, "listed" if low == high else "real", np.array([low]))
        path = {var(x): substitute(f, {var("t"): var(name)}) for x, f in reduced.line.items()}
        marks = np.union1d(marks, np.abs(marks))
        space = ParameterSpace(
            setting, Axes([axis]), Axes([axis]), {name: reduced.domain}, marks, path, reduced.exact
        )
        if low < high:
            axis = space.line(context, 0, axis.places, rules)
        return replace(space, axes=Axes([axis]), lines=Axes([axis]))
    (name, domain), *others = domains.items()
    period = None
    if reduce and not others and isinstance(domain, Interval):
        (low, high), period = domain.bounds(), period_of(context, setting, rules)
        period = period if period and high - low > MOST_PERIODS * period else None
    if period:
        start = float(np.clip(0.0, low + period, high - 2 * period))
        domains = {name: interval(start, start + period, "[]")}
    free = free_names(domains, most if all(map(is_compact, domains.values())) else 2)
    marks = np.unique(np.concatenate([marks, *map(prior_features, rules)]))
    lines = axes_of(setting, domains, marks, ON_A_LINE, ON_AN_ENDLESS_LINE)
    axes = lines if len(free) < 2 else axes_of(setting, domains, marks, IN_A_BOX, IN_AN_ENDLESS_BOX)
    space = ParameterSpace(setting, axes, lines, domains, marks, period=period)
    if others or not free:
        return space
    axes = Axes([space.line(context, 0, axes[0].places[:1], rules)])
    return replace(space, axes=axes, lines=axes)


def _listed(name: str, domains: dict[str, Domain]) -> Axis | None:
    return Axis.listed(
        name, domains[name], MOST_LISTED_ALONE if len(domains) == 1 else MOST_SLICES + 2
    )


def free_names(domains: dict[str, Domain], most_free: int = 2) -> list[str]:
    """The coordinates that cannot be listed; too many of either kind are refused."""
    listed = {name: _listed(name, domains) for name in domains}
    free = [name for name, axis in listed.items() if axis is None]
    if len(free) > most_free:
        raise Unverified(
            "a search covers at most two parameters that are not finite, or for `worst_risk` three "
            f"that are closed and bounded, and here are {len(free)}",
            hint="hold some of them still with `restrict`, as in `restrict(model, b = {1})`",
        )
    count = math.prod(len(axis.places) for axis in listed.values() if axis)
    most = MOST_SLICES + 2 if free else MOST_LISTED
    if count > most:
        raise Unverified(f"the finite parameters have {count:,} values; the limit is {most:,}")
    return free


def axes_of(
    setting: Setting,
    domains: dict[str, Domain],
    marks: Floats,
    bounded: Fineness,
    endless: Fineness,
) -> Axes:
    """An axis for each coordinate, crowded where the observations reach the `marks`."""
    typical = Points({name: _typical(name, domain) for name, domain in domains.items()})
    axes = []
    for name, domain in domains.items():
        axis = _listed(name, domains)
        if axis is None:
            assert isinstance(domain, Stretch)
            held = Points({other: c for other, c in typical.items() if other != name}).constants(0)
            seeds = seeds_of(setting, name, domain, held, marks)
            distances = partial(fisher_distances, setting, partial(_varied, typical, name))
            fineness = bounded if is_bounded(domain) else endless
            axis = Axis.seeded(name, domain, seeds, distances, fineness)
        axes.append(axis)
    return Axes(axes)


def _typical(name: str, domain: Domain) -> Any:
    if isinstance(domain, Finite):
        axis = Axis.listed(name, domain, 0)
        assert axis is not None
        return axis.cells(axis.places[len(axis.places) // 2 :][:1])
    assert isinstance(domain, Stretch)
    low, high = domain.bounds()
    return np.array([(low + high) / 2 if is_bounded(domain) else np.clip(0, low + 1, high - 1)])


def _varied(typical: Points, name: str, places: Floats) -> Points:
    return Points(
        {other: np.repeat(cell, len(places)) for other, cell in typical.items()} | {name: places}
    )
