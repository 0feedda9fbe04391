"""The values of `model`, `prior`, `family`, `loss`, `rule`, `weights`, `set` and functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from blythdsl.decisions.declarations import Loss, Weights, WrittenRule
from blythdsl.errors import ProgramError
from blythdsl.evaluator.closures import Closure, traced, unknowns_in
from blythdsl.evaluator.comparisons import domain_of, related
from blythdsl.evaluator.place import Evaluator, Place, evaluator_of
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.rounding import marked
from blythdsl.evaluator.scope import Quotation, Scope
from blythdsl.evaluator.sets import SetTemplate, set_of
from blythdsl.formula import Formula
from blythdsl.objects.compounds import Hierarchy
from blythdsl.objects.domains import Domain, Variable
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import as_formula
from blythdsl.objects.values import Value
from blythdsl.syntax import nodes

_WRITTEN = {"loss": Loss, "rule": WrittenRule, "weights": Weights}


def declare(evaluator: Evaluator, node: nodes.Declaration, scope: Scope) -> Any:
    before = evaluator.session.roundings
    value = evaluator.place(node, scope).applied(_declared, Quotation(node, scope).kept())
    return marked(value) if evaluator.session.roundings > before else value


def _declared(context: Place, written: Quotation) -> Any:
    evaluator, node, scope = evaluator_of(context.session), written.node, written.scope
    name, domains = node.target.name, _domains(evaluator, node.parameters, scope)
    if isinstance(node, nodes.Definition | nodes.Set):
        return _function(node, domains, scope)
    # Late: these declarations are checked by integration, which a reweighting never loads.
    from blythdsl.decisions import building as declared

    if isinstance(node, nodes.Prior) and not node.by_density:
        stated = {each.name: domains.get(each.name) for each in node.parameters}
        measure = received(context, evaluator.value(node.body, scope))
        return declared.prior_like(context, name, stated, measure)
    if isinstance(node, nodes.Hierarchy):
        prior = Hierarchy(name)
        for level in node.levels:
            law = evaluator.value(level.law, _with_symbols(scope, prior.variables))
            with evaluator.at(level):
                prior = declared.with_level(prior, level.variable.name, received(context, law))
        return prior
    parameters = tuple(Variable.over(each, domain) for each, domain in domains.items())
    inner = _with_symbols(scope, parameters)
    if isinstance(node, nodes.Model):
        laws = {each.variable.name: evaluator.value(each.law, inner) for each in node.observations}
        future = {each.variable.name for each in node.observations if each.is_future}
        return declared.declared_model(context, name, parameters, received(context, laws), future)
    if isinstance(node, nodes.Prior):
        density = _density(evaluator, node.body, inner)
        return declared.prior_by_density(context, name, parameters, density)
    assert isinstance(node, nodes.Family)
    ((variable, support),) = _domains(evaluator, [node.variable], inner).items()
    density = _density(
        evaluator, node.body, _with_symbols(inner, [Variable.over(variable, support)])
    )
    return declared.declared_family(context, name, parameters, variable, support, density)


def _domains(
    evaluator: Evaluator, binders: Sequence[nodes.Binder], scope: Scope
) -> dict[str, Domain]:
    found = {each.name: domain_of(evaluator, each.domain, scope) for each in binders if each.domain}
    return dict(received(Place(evaluator.session), found))


def _with_symbols(scope: Scope, variables: Iterable[Variable]) -> Scope:
    return scope.binding({variable.name: variable.symbol for variable in variables})


def _density(evaluator: Evaluator, body: nodes.Node, scope: Scope) -> Formula:
    with evaluator.at(body):
        value = received(evaluator.place(body, scope), traced(evaluator, body, scope))
        if isinstance(value, Value):
            raise ProgramError(
                f"a density must be a number, not a {value.kind}",
                hint="to give a prior by families, write `~` instead of `=`",
            )
        return as_formula(value, "a density")


def _function(
    node: nodes.Definition | nodes.Set, domains: Mapping[str, Domain], scope: Scope
) -> Value:
    name, parameters = node.target.name, tuple(each.name for each in node.parameters)
    if isinstance(node, nodes.Set):
        if not parameters:
            return set_of(node, scope, name)
        return _guarded(SetTemplate(name, parameters, node, scope), domains)
    closure = Closure(name, parameters, node.body, scope)
    if node.word == "let":
        return _guarded(closure, domains)
    return _WRITTEN[node.word](name, parameters, domains, closure)


def _guarded(closure: Closure, domains: Mapping[str, Domain]) -> Closure:
    if not domains:
        return closure
    return _Guarded(closure.name, closure.parameters, closure.body, closure.scope, closure, domains)


@dataclass(frozen=True, eq=False)
class _Guarded(Closure):
    """A function whose parameters state domains, which its arguments must lie in."""

    inner: Closure
    domains: Mapping[str, Domain]

    def result(self, evaluator: Evaluator, scope: Scope) -> Any:
        context = evaluator.place(self.body, scope)
        for name, domain in self.domains.items():
            value = scope.names[name]
            if not unknowns_in(value) and not all(flattened(related(context, "in", value, domain))):
                raise ProgramError(f"`{name}` of `{self.name}` must lie in {domain}")
        return self.inner.result(evaluator, scope)
