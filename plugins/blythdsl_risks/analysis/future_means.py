"""A loss's mean over future observations, as an integral that still shows what it is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from blythdsl.analysis import derivative
from blythdsl.decisions import Prior, Setting
from blythdsl.formula import ZERO, Formula, Opaque, add, opaque, substitute, walk
from blythdsl.integration import Integral
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Variable
from blythdsl.objects.measures import Component


@dataclass(frozen=True, eq=False)
class FutureMean(Opaque):
    """The mean of `loss` under `law`. Both are formulas in the `future` and the `arguments`."""

    future: tuple[Variable, ...]
    loss: Formula
    law: tuple[Component, ...]
    arguments: tuple[Formula, ...]
    integral: Opaque
    name = "mean_loss"

    @staticmethod
    def of(loss: Formula) -> FutureMean | None:
        """The mean that a loss is, if nothing has been put in place of its variables."""
        mean = loss.value
        return mean if isinstance(mean, FutureMean) and loss.args == mean.arguments else None

    def with_error(self, *args: Any) -> tuple[Any, Any]:
        return self.integral.with_error(*args)

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula | None:
        """Under the integral, along what neither moves the law nor makes the loss jump."""
        jumps = (node.variables for node in walk(self.loss) if node.is_step or node.op == "if")
        barred = frozenset().union(*jumps, *(part.variables for part in self.law))
        given, terms = dict(zip(self.arguments, args, strict=True)), []
        for x, speed in zip(self.arguments, slopes, strict=True):
            if speed is ZERO:
                continue
            inner = None if x.value in barred else derivative(self.loss, x)
            if inner is None:
                return None
            terms.append(speed * substitute(future_mean(self.future, inner, self.law), given))
        return add(*terms)


def future_mean(future: tuple[Variable, ...], loss: Formula, law: tuple[Component, ...]) -> Formula:
    used = loss.variables.union(*(part.variables for part in law))
    names = sorted(used - {y.value for part in law for y, _ in part.domains})
    call = Integral(law, [loss]).as_formula(FutureMean.name, names)
    return opaque(FutureMean(future, loss, law, call.args, call.value), *call.args)


def foreseen(context: Context, setting: Setting, prior: Prior) -> tuple[Setting, Prior] | None:
    """With the future as further parameters, if the loss is an integral over it."""
    if not (mean := FutureMean.of(setting.loss)):
        return None
    model = replace(setting.model, parameters=(*setting.model.parameters, *mean.future), future={})
    wider = context.cached(
        (foreseen, setting), lambda: replace(setting, model=model, loss=mean.loss)
    )
    return wider, Prior(prior.name, Component.product([prior.parts(), mean.law]))
