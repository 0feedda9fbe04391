"""Families of distributions, as plugins register them, and their members."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, cast

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import ONE, ZERO, Formula, Operand, apply, exp, opaque, substitute, var
from blythdsl.formula.nodes import lift, walk
from blythdsl.formula.special import Tails, with_exact_gammas
from blythdsl.numerics.poisson_terms import STIRLING_FROM
from blythdsl.objects.array_functions import StableDensity
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL, Domain, Integers, Simplex, Space, Stretch
from blythdsl.objects.list_parameters import OnLists, flattened, grouped, list_text
from blythdsl.objects.measures import Component, Independent, Landmark, Measure
from blythdsl.objects.numbers import Estimate, as_formula, as_items, is_list, plain, wrong_kind
from blythdsl.objects.signatures import Signature
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import Value

# Below this size, the terms of a textbook log-density cancel with an error under 1e-12.
_HARMLESS_SIZE = 500
_POINT = var("the point")
_DEFINITION = ("support", "log_density")
_MEMBERS = (*_DEFINITION, "parameters", "requires")
_CONSEQUENCES = (
    *("cdf", "survival", "tails", "inverse_cdf", "stable"),
    *("sufficient", "sum_law", "mirrored", "representation", "vectors"),
)


@dataclass(frozen=True)
class Parameter:
    """A family's parameter. One that books disagree on is `named`.

    `instead_of` makes it another way to give an earlier parameter, by `convert`. In a family of
    numbers, a list in place of one gives independent coordinates. One with `ndim` 1 is itself a
    list, and one with `ndim` 2 a list of rows; `domain` is then that of each number, and `length`,
    if it is given, that of each list.
    """

    name: str
    domain: Domain = REAL
    named: bool = False
    instead_of: str | None = None
    convert: Callable[[Formula], Formula] | None = None
    may_be_label: bool = False
    ndim: int = 0
    length: int | None = None

    def read(self, given: Any, family: str) -> Formula:
        """The parameter as a formula; a number outside its domain is refused."""
        what = f"`{self.name}` of {family}"
        value = as_formula(given, what)
        if isinstance(given, Estimate) and isinstance(self.domain, Integers):
            nearest = np.round(given.value)
            value = lift(nearest) if abs(nearest - given.value) <= given.error < 0.5 else value
        if value.is_constant and isinstance(value.value, str):
            if self.may_be_label:
                return value
            raise wrong_kind(what, "a number", value.value)
        if value.is_constant and not -math.inf < value.value < math.inf:
            raise ProgramError(f"{what} must be a finite number, but it is {value}")
        if self.domain.contains(value) is ZERO:
            raise ProgramError(f"{what} must lie in {self.domain}, but it is {value}")
        return value


@dataclass(frozen=True)
class Requirement:
    """A condition between parameters: `holds(...)` on formulas, and the same in words."""

    holds: Callable[..., Formula]
    text: str


@dataclass(frozen=True)
class Stable:
    """`log_density(x, ...)` on arrays, for when the formula's terms are large and cancel.

    It needs `location_scale`, and is left out while all the parameters in `grows_with`, if it
    names any, are small numbers.
    """

    log_density: Callable[..., Any]
    grows_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class Statistic:
    """A function of a sample, and its law in the same unknowns as the sample's."""

    name: str
    formula: Formula
    law: Law


@dataclass(frozen=True)
class Reduction:
    """Independent statistics that together are sufficient for an iid sample.

    `sample_with(*values)` is one sample that has those values of the statistics, as formulas.
    """

    statistics: tuple[Statistic, ...]
    sample_with: Callable[..., tuple[Formula, ...]]


@dataclass(frozen=True, eq=False)
class Family(Value):
    """A family by its support and log-density. Each callable takes the parameters by name.

    `log_density(x, ...)`, `support(...)`, `location_scale(...)`, `tails(t, ...)` and
    `sufficient(sample, ...)` work on formulas; `cdf(t, ...)`, `survival(t, ...)` and
    `inverse_cdf(p, ...)` on arrays. Values count only inside the support. All but the first two
    are optional, and a support that no parameter moves may be the domain itself. Unless its author
    declares `totals_one`, each member's total is checked in use.

    It is a family of vectors if its support is a `Space`, or a list with each coordinate's domain.
    Then `x` is a tuple, and `location_scale(x, ...)` gives a pair for each coordinate, which may
    depend on the earlier ones.

    A copy made by `dataclasses.replace` with another support or density keeps none of the
    declarations that followed from the old ones.
    """

    name: str
    parameters: tuple[Parameter, ...]
    support: Domain | Callable[..., Domain | Sequence[Domain]]
    log_density: Callable[..., Formula]
    help: str = ""
    location_scale: Callable[..., Any] | None = None
    cdf: Callable[..., Any] | None = None
    survival: Callable[..., Any] | None = None
    inverse_cdf: Callable[..., Any] | None = None
    stable: Stable | None = None
    sufficient: Callable[..., Reduction | None] | None = None
    requires: Requirement | None = None
    sum_law: Callable[..., Law] | None = None
    """`sum_law(count, ...)`, on formulas: the law of the sum of so many independent draws."""
    tails: Callable[..., Tails] | None = None
    totals_one: InitVar[bool] = False
    mirrored: Callable[..., Mapping[str, Formula]] | None = None
    """On a fixed interval from 0, the parameters of the distance from its upper end."""
    representation: Callable[..., tuple[Sequence[Law], Sequence[Formula]]] | None = None
    """`representation(draws, used, ...)`, for vectors: independent laws for the first few `draws`,
    and each coordinate as a formula in those. Only the coordinates at the indices `used` count."""
    vectors: Family | None = None
    """The family of vectors that a call means if it gives that one's last parameter."""
    needs_check: bool = field(init=False)
    # A copy inherits this, and so can tell what it has changed.
    _original: Mapping[str, Any] | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self, totals_one: bool) -> None:
        old = self._original or {}
        kept = {name for name, value in old.items() if getattr(self, name, None) is value}
        if not kept.issuperset(_DEFINITION):
            for name in kept.intersection(_CONSEQUENCES):
                object.__setattr__(self, name, None)
        totals_one = totals_one or (kept.issuperset(_MEMBERS) and old["totals_one"])
        object.__setattr__(self, "needs_check", not totals_one)
        own = {name: getattr(self, name) for name in _MEMBERS + _CONSEQUENCES}
        object.__setattr__(self, "_original", {**own, "totals_one": totals_one})

    @property
    def kind(self) -> str:
        return "family"

    @cached_property
    def signature(self) -> Signature:
        groups: dict[str, list[str]] = {}
        for each in self.parameters:
            if each.instead_of:
                groups.setdefault(each.instead_of, [each.instead_of]).append(each.name)
        named = [each.name for each in self.parameters if each.named]
        if self.vectors:
            last = self.parameters[-1].instead_of or self.parameters[-1].name
            named.append(self.vectors.parameters[-1].name)
            groups.setdefault(last, [last]).append(named[-1])
        return Signature(
            self.name,
            positional=tuple(each.name for each in self.parameters if not each.named),
            named=tuple(named),
            one_of=tuple(map(tuple, groups.values())),
        )

    def support_at(self, parameters: Mapping[str, Formula]) -> Domain | Sequence[Domain]:
        return self.support if isinstance(self.support, Domain) else self.support(**parameters)

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Measure:
        measure = self._measure(self.signature.bind(args, named))
        if self.needs_check:
            measure.computed(context, "total_check")
        return measure

    def _measure(self, given: Mapping[str, Any]) -> Measure:
        if self.vectors and self.vectors.parameters[-1].name in given:
            return self.vectors._measure(given)
        lists = {
            each.name: as_items(given[each.name], each.name)
            for each in self.parameters
            if not each.ndim and is_list(given.get(each.name))
        }
        if not lists:
            return cast(Member, self.member(given))
        lengths = {len(items) for items in lists.values()}
        if len(lengths) > 1:
            raise ProgramError(f"the lists given to {self.name} must have equal lengths")
        if lengths == {0}:
            raise ProgramError(f"a list given to {self.name} must not be empty")
        rows = (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
        shared = {
            each.name: each.read(given[each.name], self.name)
            for each in self.parameters
            if each.name in given and each.name not in lists and not each.ndim
        }
        members = tuple(self.member({**given, **row}, shared) for row in rows)
        if isinstance(members[0], VectorLaw):
            raise wrong_kind(f"`{min(lists)}` of {self.name}", "a number", given[min(lists)])
        return Independent(members)

    def __call__(self, **given: Any) -> Law:
        """A member of a family of numbers. For one of vectors, use `member`."""
        return cast(Law, self.member(given))

    def member(self, given: Mapping[str, Any], read: Mapping[str, Formula] | None = None) -> Any:
        """A `Law` or a `VectorLaw`. `read` has those parameters that are checked already."""
        if any(each.ndim for each in self.parameters):
            return self._with_lists(given)
        read = read or {}
        used = [each for each in self.parameters if each.name in given]
        written = {
            each.name: read.get(each.name) or each.read(given[each.name], self.name)
            for each in used
        }
        values = {}
        for each in used:
            value = written[each.name]
            values[each.instead_of or each.name] = each.convert(value) if each.convert else value
        errors = {
            each.name: float(given[each.name].error)
            for each in used
            if isinstance(given[each.name], Estimate) and not isinstance(each.domain, Integers)
        }
        if self.requires and self.requires.holds(**values) is ZERO:
            given_as = Member(self, values, written)
            raise ProgramError(f"{self.name} needs {self.requires.text}, but this is {given_as}")
        is_vector = isinstance(self.support_at(values), Space | tuple | list)
        return (VectorLaw if is_vector else Law)(self, values, written, errors)

    def _with_lists(self, given: Mapping[str, Any]) -> Any:
        parameters = []
        flat: dict[str, Any] = {}
        for each in (each for each in self.parameters if each.name in given):
            items = flattened(each.name, given[each.name], each.ndim, each.length, self.name)
            flat |= items
            for name in items:
                other = each.instead_of and each.instead_of + name.removeprefix(each.name)
                parameters.append(replace(each, name=name, instead_of=other, ndim=0))
        return _flat_family(self, tuple(parameters)).member(flat)


@lru_cache(maxsize=256)
def _flat_family(family: Family, parameters: tuple[Parameter, ...]) -> Family:
    """The family for lists of one length, with a parameter for each number in them."""
    own = {name: getattr(family, name) for name in (*_DEFINITION, *_CONSEQUENCES, "location_scale")}
    changes: dict[str, Any] = {name: OnLists(f) for name, f in own.items() if callable(f)}
    if family.stable:
        changes["stable"] = Stable(OnLists(family.stable.log_density))
    if family.requires:
        changes["requires"] = replace(family.requires, holds=OnLists(family.requires.holds))
    return replace(family, parameters=parameters, totals_one=not family.needs_check, **changes)


def _is_large(value: Formula, size: float) -> bool:
    return value.is_constant and not isinstance(value.value, str) and value.value >= size


@dataclass(frozen=True, eq=False)
class Member(Measure):
    """One member of a family. Its parameters are formulas: constant, or in a model's.

    `written` has them as the program gave them, and `errors` the errors of computed ones. The
    numbers in a list are parameters of their own, named as in `alpha[2]`.
    """

    family: Family
    parameters: Mapping[str, Formula]
    written: Mapping[str, Formula] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def unknowns(self) -> frozenset[str]:
        return frozenset().union(*(value.variables for value in self.parameters.values()))

    def __str__(self) -> str:
        named = {each.name.partition("[")[0] for each in self.family.parameters if each.named}
        parts = (
            f"{name} = " * (name in named) + list_text(value)
            for name, value in grouped(self.written or self.parameters).items()
        )
        return f"{self.family.name}({', '.join(parts)})"

    def belongs_to(self, family: Family) -> bool:
        """Whether it has that family's support and density, under whatever name."""
        return all(
            getattr(self.family, name) in (own := getattr(family, name), OnLists(own))
            for name in _DEFINITION
        )

    @property
    def valid(self) -> Formula:
        """The condition on the unknowns under which the parameters are allowed."""
        family = self.family
        tests = [
            each.domain.contains(self.written[each.name])
            for each in family.parameters
            if each.name in self.written
        ]
        between = family.requires.holds(**self.parameters) if family.requires else ONE
        return apply("and", between, *tests)

    def substituted(self, replacements: Mapping[Formula, Operand]) -> Any:
        """The member at given values of the unknowns; bad parameters are refused."""
        written = self.written or self.parameters
        return self.family.member({k: substitute(v, replacements) for k, v in written.items()})

    def exported(self, context: Context) -> Mapping[str, Any]:
        parameters = {name: plain(v) for name, v in (self.written or self.parameters).items()}
        return {"family": self.family.name, **grouped(parameters)}


class Law(Member):
    """A member of a family of numbers."""

    @property
    def support(self) -> Domain:
        return cast(Domain, self.family.support_at(self.parameters))

    @property
    def has_tails(self) -> bool:
        """Whether its cdf and quantiles need no integral."""
        return bool(self.family.tails or self.family.cdf) and isinstance(self.support, Stretch)

    @property
    def has_large_parameter(self) -> bool:
        return any(_is_large(value, _HARMLESS_SIZE) for value in self.parameters.values())

    def log_density(self, x: Formula) -> Formula:
        """The textbook formula, which counts only inside the support."""
        values = {_POINT: x, **{var(name): value for name, value in self.parameters.items()}}
        if not any(_is_large(value, STIRLING_FROM) for value in values.values()):
            return self.family.log_density(x, **self.parameters)
        general = self.family.log_density(_POINT, **{name: var(name) for name in self.parameters})
        if all(node.op != "lgamma" for node in walk(general)):
            return self.family.log_density(x, **self.parameters)
        return with_exact_gammas(general, values)

    def stable_log_density(self, x: Formula) -> Formula | None:
        """An opaque equal of `log_density` that keeps its digits, if the formula may not."""
        stable = self.family.stable
        if stable is None:
            return None
        sizes = [self.parameters[name] for name in stable.grows_with]
        if sizes and all(size.is_constant and size.value < _HARMLESS_SIZE for size in sizes):
            return None
        name = f"{self.family.name}.log_density"
        names = tuple(self.parameters)
        function = StableDensity(name, stable.log_density, names, self.family.log_density)
        return opaque(function, x, *self.parameters.values())

    def reduction(self, sample: Sequence[Formula]) -> Reduction | None:
        """Statistics of an iid sample that are sufficient for the parameters that vary."""
        sufficient = self.family.sufficient
        return sufficient(tuple(sample), **self.parameters) if sufficient else None

    def summary(self, context: Context) -> Sequence[Block]:
        return [f"{self}, on {self.support}.", *self.moment_table(context)]

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        if given is None and formula is self.coordinates[0] and self.has_tails and level != 0:
            return context.call(self.field(context, "inverse_cdf"), level)
        return super().quantile(context, formula, level, given)

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        (x,) = at
        density, stable = exp(self.log_density(x)), self.stable_log_density(x)
        landmarks = []
        if place := self.family.location_scale:
            location, scale = map(lift, place(**self.parameters))
            landmarks.append(Landmark(x, location, scale, (density, exp(stable)) if stable else ()))
        return (Component(((x, self.support),), density, tuple(landmarks), self),)


class VectorLaw(Member):
    """A member of a family of vectors, such as Dirichlet."""

    @cached_property
    def support(self) -> Space | Sequence[Domain]:
        return cast("Space | Sequence[Domain]", self.family.support_at(self.parameters))

    @property
    def shape(self) -> Mapping[str, int | None]:
        support = self.support
        return {"x": support.dimension if isinstance(support, Space) else len(support)}

    def log_density(self, x: Sequence[Formula]) -> Formula:
        """The textbook formula, which counts only inside the support."""
        return self.family.log_density(tuple(x), **self.parameters)

    def density_at(self, x: Sequence[Formula]) -> Formula:
        """The density of a whole vector, and 0 outside the support."""
        if isinstance(self.support, Space):
            inside = self.support.holds(x)
        else:
            inside = apply("and", *(d.contains(c) for d, c in zip(self.support, x, strict=True)))
        return inside * exp(self.log_density(x))

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        axes = self.support.axes(at) if isinstance(self.support, Space) else self.support
        # What the others leave of a total is written in them, so that they can be integrated.
        x = (*at[:-1], axes[-1].formulas[0]) if isinstance(self.support, Simplex) else tuple(at)
        place = self.family.location_scale
        marks = tuple(
            Landmark(c, lift(location), lift(scale))
            for c, axis, (location, scale) in zip(
                at, axes, place(x, **self.parameters) if place else (), strict=False
            )
            if isinstance(axis, Stretch)
        )
        domains = tuple(zip(at, axes, strict=True))
        return (Component(domains, exp(self.log_density(x)), marks, self),)

    def as_draws(self) -> tuple[Measure, Sequence[Formula]] | None:
        return self.represented(*self.coordinates) if self.family.representation else None

    def represented(self, *formulas: Formula | None) -> tuple[Independent, list[Any]]:
        """By the family's `representation`: independent draws, and the formulas in those."""
        assert self.family.representation
        at, names = self.coordinates, {name for f in formulas if f for name in f.variables}
        used = [index for index, x in enumerate(at) if x.value in names] or [0]
        laws, values = self.family.representation(at, used, **self.parameters)
        pieces = dict(zip(at, values, strict=True))
        return Independent(tuple(laws)), [f and substitute(f, pieces) for f in formulas]

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        if not self.family.representation:
            return super().expect(context, formulas, given)
        each = (self.represented(formula, given) for formula in formulas)
        return Estimate.listed([draws.expect(context, [f], event)[0] for draws, (f, event) in each])

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        if not self.family.representation:
            return super().quantile(context, formula, level, given)
        draws, (rewritten, event) = self.represented(formula, given)
        return draws.quantile(context, rewritten, level, event)

    def summary(self, context: Context) -> Sequence[Block]:
        return [f"{self}.", *self.moment_table(context)]
