"""A law's moments as formulas in its parameters.

If a law's score in some parameter v is linear in the observation, A (x - m), then differentiating
E x^k under the integral gives E x^(k+1) = m E x^k + (d/dv E x^k) / A. That covers the exponential
families of which x is the natural statistic. A finite law's moments are sums.
"""

from __future__ import annotations

from blythdsl.analysis import Algebra, coefficients, derivative
from blythdsl.formula import ONE, ZERO, Formula, add, substitute, var
from blythdsl.objects.domains import Finite
from blythdsl.objects.measures import Component


def moments_of(law: Component, x: Formula, degree: int, algebra: Algebra) -> list[Formula] | None:
    domain = law.domains[0][1]
    if isinstance(domain, Finite):
        chances = [(point, substitute(law.density, {x: point})) for point in domain.points]
        return [add(*(p**k * chance for p, chance in chances)) for k in range(degree + 1)]
    if law.density.op != "exp":
        return None
    for v in map(var, sorted(law.density.variables - domain.variables - {x.value})):
        score = derivative(law.density.args[0], v)
        line = coefficients(score, x, 1) if score else None
        if not line or len(line) < 2 or algebra.is_zero(line[1]):
            continue
        spread = algebra.simplified(1 / algebra.simplified(line[1]))
        # The stated centre is the mean in a form that has no 0 / 0 at the parameter's ends.
        means = [
            m.location for m in law.landmarks if algebra.is_zero(line[0] + line[1] * m.location)
        ]
        mean = means[0] if means else algebra.simplified(-line[0] * spread)
        moments = [ONE]
        for _ in range(degree):
            slope = derivative(moments[-1], v) or ZERO
            moments.append(algebra.simplified(mean * moments[-1] + spread * slope))
        return moments
    return None
