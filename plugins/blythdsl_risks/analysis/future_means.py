"""A loss's mean over future observations, as an integral that still shows what it is made of."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from blythdsl.formula import Formula, Opaque, opaque
from blythdsl.integration import Integral
from blythdsl.objects.measures import Component


@dataclass(frozen=True, eq=False)
class FutureMean(Opaque):
    """The mean of `loss` under `law`. Both are formulas in the future and the `arguments`."""

    loss: Formula
    law: tuple[Component, ...]
    arguments: tuple[Formula, ...]
    integral: Opaque
    name = "mean_loss"

    def with_error(self, *args: Any) -> tuple[Any, Any]:
        return self.integral.with_error(*args)


def future_mean(loss: Formula, law: tuple[Component, ...]) -> Formula:
    used = loss.variables.union(*(part.variables for part in law))
    names = sorted(used - {y.value for part in law for y, _ in part.domains})
    call = Integral(law, [loss]).as_formula(FutureMean.name, names)
    return opaque(FutureMean(loss, law, call.args, call.value), *call.args)
