"""Generated integrals and sums on either side of convergence, against mpmath and sympy."""

import math
import random
from fractions import Fraction

import mpmath
import pytest
import sympy

from blythdsl.analysis.limits import leading_term
from blythdsl.formula import ONE, apply, exp, lgamma, log, var
from blythdsl.integration import Integral
from blythdsl.objects.domains import integers, interval
from blythdsl.objects.integrals import Status

X = var("x")
INF = math.inf
MARGINS = [Fraction(n) for n in ("0", "1/1000", "1/100", "1/10", "1/3", "1/2")]


def real(number):
    return mpmath.mpf(number.numerator) / number.denominator


def margin(rng):
    """Positive where the integral converges."""
    return rng.choice(MARGINS) * rng.choice([1, 1, -1])


def cancelled(u, s):
    return (exp(-u) - 1 + u) * u ** (-1 - s)


# Each gives an integrand in u, the ends of u, and the integral if the margin m is positive.
SHAPES = [
    lambda u, m, b: (u ** (m - 1) * (1 + u) ** (-m - b), 0, INF, lambda m, b: mpmath.beta(m, b)),
    lambda u, m, b: (u ** (b - 1) * (1 + u) ** (-m - b), 0, INF, lambda m, b: mpmath.beta(m, b)),
    lambda u, m, b: (u ** (b - 1) * (1 - u) ** (m - 1), 0, 1, lambda m, b: mpmath.beta(m, b)),
    lambda u, m, b: ((1 - u**2) ** (m - 1), -1, 1, lambda m, b: mpmath.beta(0.5, m)),
    lambda u, m, b: ((1 + u**2) ** (-(1 + m) / 2), -INF, INF, lambda m, b: mpmath.beta(0.5, m / 2)),
    lambda u, m, b: (1 / (u * log(u) ** (1 + m)), 2, INF, lambda m, b: mpmath.log(2) ** -m / m),
    lambda u, m, b: (1 / (u * (b - log(u)) ** (1 + m)), 0, 1, lambda m, b: b**-m / m),
    lambda u, m, b: (
        1 / (u * log(u) * log(log(u)) ** (1 + m)),
        16,
        INF,
        lambda m, b: mpmath.log(mpmath.log(16)) ** -m / m,
    ),
    lambda u, m, b: (
        u ** (-1 - m) * log(u) ** b,
        1,
        INF,
        lambda m, b: mpmath.gamma(b + 1) / m ** (b + 1),
    ),
    lambda u, m, b: ((1 - exp(-u)) * u ** (m - 2), 0, INF, lambda m, b: -mpmath.gamma(m - 1)),
    lambda u, m, b: (cancelled(u, 2 - m), 0, INF, lambda m, b: mpmath.gamma(m - 2)),
    lambda u, m, b: (cancelled(u, 1 + m), 0, INF, lambda m, b: mpmath.gamma(-1 - m)),
    lambda u, m, b: (
        log(1 + u) * u ** (-1 - m),
        0,
        INF,
        lambda m, b: mpmath.pi / m / mpmath.sinpi(m),
    ),
    lambda u, m, b: (
        u**m / (exp(u) - 1),
        0,
        INF,
        lambda m, b: mpmath.gamma(1 + m) * mpmath.zeta(1 + m),
    ),
    lambda u, m, b: (
        (u + b) ** -m - (u + b + 1) ** -m if m else 1 / (u + b),
        0,
        INF,
        lambda m, b: ((b + 1) ** (1 - m) - b ** (1 - m)) / (1 - m),
    ),
    lambda u, m, b: (
        u**b * exp(-b * u) * exp((b - m) * u),
        0,
        INF,
        lambda m, b: mpmath.gamma(b + 1) / m ** (b + 1),
    ),
    lambda u, m, b: (
        exp(-(u**2)) * exp((1 - m) * u**2),
        -INF,
        INF,
        lambda m, b: mpmath.sqrt(mpmath.pi / m),
    ),
    lambda u, m, b: (abs(u) ** (m - 1) * exp(-(u**2)), -INF, INF, lambda m, b: mpmath.gamma(m / 2)),
    lambda u, m, b: (
        exp(m * u) / (1 + exp(u)),
        -INF,
        INF,
        lambda m, b: mpmath.pi / mpmath.sinpi(m),
    ),
    lambda u, m, b: (
        apply("tanh", u) ** (m - 1) * (1 - apply("tanh", u) ** 2),
        0,
        1,
        lambda m, b: mpmath.tanh(1) ** m / m,
    ),
]
SUMS = [
    lambda m, b: ((X + b) ** (-1 - m), lambda m, b: mpmath.zeta(1 + m, b)),
    lambda m, b: (log(X + 1) * (X + 1) ** (-1 - m), lambda m, b: -mpmath.zeta(1 + m, derivative=1)),
    lambda m, b: (
        exp(lgamma(X + b) - lgamma(X + b + 1 + m)),
        lambda m, b: mpmath.gamma(b) / m / mpmath.gamma(b + m),
    ),
    lambda m, b: (
        exp(lgamma(X + b) - lgamma(X + 1)) * (1 - m) ** X,
        lambda m, b: mpmath.gamma(b) / m**b,
    ),
]


def generated(rng):
    """An integral, and its value."""
    m, b = margin(rng), Fraction(rng.randint(1, 30), 10)
    if rng.random() < 0.15:
        integrand, exact = rng.choice(SUMS)(m, b)
        domain, scale = integers(0, INF), 1
    else:
        shift = Fraction(rng.choice([0, 0, 1, -3, 7]), rng.choice([1, 10]))
        scale = rng.choice([1, -1]) * Fraction(rng.choice([1, 1, 3, 1000]), rng.choice([1, 7]))
        integrand, low, high, exact = rng.choice(SHAPES)((X - shift) / scale, m, b)
        domain = interval(*sorted(shift + scale * end for end in (low, high)))
    with mpmath.workdps(30):
        value = float(abs(scale) * exact(real(m), real(b))) if m > 0 else INF
    as_weight = rng.random() < 0.5
    weight, factor = (integrand, ONE) if as_weight else (ONE, abs(integrand))
    return Integral.over(X, domain, weight, [factor]), value, f"{integrand} on {domain}"


@pytest.mark.parametrize("seed", range(10))
def test_no_verdict_is_wrong_and_every_error_covers(seed):
    rng, faults = random.Random(seed), []
    for _ in range(100):
        integral, exact, text = generated(rng)
        found = integral.run()
        if found.status[0, 0] == Status.UNKNOWN or found.measured[0, 0]:
            faults.append((text, found.reasons[0, 0]))
            continue
        number = found.estimate()[0]
        miss = 0 if number.value == exact else abs(number.value - exact)
        # A series in powers of 1 / log(log(x)) gains few digits within the range of floats.
        accuracy = 1e-6 if "log(log" in text else 1e-9
        if not miss <= number.error <= accuracy * exact:
            faults.append((text, exact, number))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize(
    "build",
    [
        lambda x, f: (x**2 + 1) ** f.half - x,
        lambda x, f: (1 + 1 / x) ** x - f.exp(1),
        lambda x, f: f.log(1 + f.exp(-x)) * f.exp(x) / f.log(x),
        lambda x, f: 1 / x - f.sin(1 / x),
        lambda x, f: (1 - f.erf(x)) * f.exp(x**2),
        lambda x, f: f.log(f.log(x + 1)) - f.log(f.log(x)),
    ],
)
def test_a_leading_term_agrees_with_sympy(build):
    class Ours:
        half, exp, log = Fraction(1, 2), exp, log
        sin, erf = (lambda u: apply("sin", u)), (lambda u: apply("erf", u))

    class Theirs:
        half, exp, log = sympy.Rational(1, 2), sympy.exp, sympy.log
        sin, erf = sympy.sin, sympy.erf

    lead = leading_term(build(X, Ours), X, INF)
    coefficient, (a, b, c) = lead.coefficient, lead.powers
    t = sympy.Symbol("t", positive=True)
    scale = t ** sympy.Rational(a) * sympy.log(t) ** sympy.Rational(b)
    assert (lead.speed, c) == (0, 0)
    assert float(sympy.limit(build(t, Theirs) / scale, t, sympy.oo)) == pytest.approx(coefficient)
