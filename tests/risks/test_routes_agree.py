"""Every backend that accepts a problem answers it; all must agree, and with a closed form."""

import itertools
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest
from blythdsl_risks import problems as steps
from blythdsl_risks.risk import sobol
from scipy import stats

import blythdsl
from blythdsl.decisions import problems as problems
from blythdsl.errors import Unverified
from blythdsl.evaluator.place import Place
from blythdsl.objects.context import Declined
from blythdsl.objects.integrals import Integrals, Integration

SAMPLE = """
model m(t in Real) { x ~ iid(Normal(t, sd = 2), 4) }
loss l(t, a) = (a - t)^2
let g = Normal(0, sd = 1)
rule half(x) = mean(x) / 2
weights w(t, k) = exp(-t^2 / (2 * k))
"""
ONE = SAMPLE.replace("iid(Normal(t, sd = 2), 4)", "Normal(t, sd = 1)").replace("mean(x)", "x")
COINS = """
model m(t in [0, 1]) { x ~ iid(Bernoulli(t), 4) }
loss l(t, a) = (a - t)^2
let g = Beta(1, 1)
rule share(x) = mean(x)
rule staged(x) = (sum(x[1..2]) == 2) * sum(x)
weights w(t, k) = t^k
"""
WAITS = """
model m(t in (0, inf)) { x ~ iid(Exponential(rate = t), 3) }
loss l(t, a) = (a - t)^2
let g = Gamma(shape = 2, rate = 1)
rule late(x) = sum(x) > 2
"""
MEANS = """
model m(t in Real^2) { x ~ Normal(t, sd = 1) }
loss l(t, a) = sum((a - t)^2)
prior g(t in Real^2) = exp(-sum(t^2) / 2) / (2 * pi)
rule same(x) = x
rule half(x) = x / 2
weights w(t, k) = exp(-sum(t^2) / (2 * k))
"""
ARMS = """
model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(3, p); y ~ Binomial(2, q) }
loss l(p, q, a) = (a - p)^2
prior g(p in [0, 1], q in [0, 1]) = 1
rule share(x, y) = x / 3
weights w(q, k) = q^k
"""
REGRET = ARMS.replace("a) = (a - p)^2", "a in {0, 1}) = max(p, q) - p - a * (q - p)")
REGRET += "rule first(x, y) = 0\n"
GAINS = REGRET.replace("max(p, q) - p", "-p")
TWO_POINTS = """
model m(t in [-1, 1]) { x ~ Normal(t, sd = 1) }
loss l(t, a) = (a - t)^2
let g = table(t = [-1, 1])
"""
LATE = stats.gamma.sf(2, 3, scale=1 / 2)
TANH = stats.norm.expect(lambda x: np.tanh(x) ** 2, epsabs=1e-13)

# The kind of problem, its declarations, a query that poses it, and the answer if it is known.
ENDS = """
model m(t in Real) { x ~ Normal(t, sd = 1) }
loss l(t, a in Intervals) = a[2] - a[1] + 4 * max(a[1] - t, 0) + 4 * max(t - a[2], 0)
let g = Normal(0, sd = 1)
"""
COVERS = ENDS.replace("4 * max(a[1] - t, 0) + 4 * max(t - a[2], 0)", "10 * (t < a[1] or t > a[2])")
QUARTILE = stats.norm.ppf(0.75)
CELLS = """
model m(t in Simplex(3)) { x ~ Multinomial(4, t) }
loss l(t, a) = sum((a - t)^2)
let g = Dirichlet([1, 1, 1])
rule share(x) = x / 4
"""
CORRELATED = """
model m(t in Real^2) { x ~ Normal(t, cov = [[1, 0.5], [0.5, 2]]) }
loss l(t, a) = sum((a - t)^2)
rule half(x) = x / 2
let g = Normal([0, 0], cov = [[1, 0.5], [0.5, 2]])
"""
COUNTS = """
model m(t in (0, inf)^3) { x ~ Poisson(t) }
loss l(t, a) = sum((a - t)^2)
rule pooled(x) = 0 * x + sum(x) / 3
let g = iid(Gamma(2, rate = 1), 3)
"""
AREAS = """
model m(t in (0, inf)^32) { x ~ Poisson([1 + j / 8 for j in 1..32] * t) }
loss l(t, a) = sum((a - t)^2)
rule rates(x) = x / [1 + j / 8 for j in 1..32]
let g = iid(Gamma(2, rate = 1), 32)
"""
CASES = [
    (problems.Risks, AREAS, "risk(bayes(g), t = [j / 8 for j in 1..32])", None),
    (
        problems.Risks,
        AREAS,
        "risk(rates, t = [j for j in 1..32])",
        sum(j / (1 + j / 8) for j in range(1, 33)),
    ),
    (problems.Risks, CELLS, "risk(share, t = [0.5, 0.25, 0.25])", 5 / 32),
    (problems.Risks, CELLS, "risk(bayes(g), t = [1, 0, 0])", 6 / 49),
    (problems.Risks, CELLS, "risk(share, t = [0.5, 0.5, 0])", 1 / 8),
    *(
        (kind, CORRELATED.replace("0.5", covariance), query, known)
        for covariance in ("0.5", "-1.2", "1.4", "0.01")
        for kind, query, known in (
            (problems.Risks, "risk(half, t = [3, 4])", (3 + 25) / 4),
            (problems.Risks, "risk(bayes(g), t = [3, 4])", (3 + 25) / 4),
            (problems.BayesActions, "bayes(g)([3, 4])", [1.5, 2]),
            (steps.PosteriorLosses, "bayes(g).expected_loss([3, 4])", 3 / 2),
        )
    ),
    (problems.Risks, ENDS, "risk(bayes(Lebesgue(Real)), t = 3)", 8 * stats.norm.pdf(QUARTILE)),
    (problems.BayesActions, CELLS, "bayes(g)([2, 1, 1])", [3 / 7, 2 / 7, 2 / 7]),
    (problems.BayesActions, ENDS, "bayes(g)(0)", [-QUARTILE / 2**0.5, QUARTILE / 2**0.5]),
    (
        problems.BayesActions,
        COVERS,
        "bayes(g)(0)",
        np.array([-1, 1]) * np.log(10 / np.pi**0.5) ** 0.5,
    ),
    (problems.IntegratedRisks, CELLS, "integrated_risk(share, g)", 1 / 8),
    (
        problems.IntegratedRisks,
        ENDS,
        "integrated_risk(bayes(g), g)",
        8 * stats.norm.pdf(QUARTILE) / 2**0.5,
    ),
    (problems.IntegratedRisks, COUNTS, "integrated_risk(pooled, g)", 4 + 2),
    (problems.Risks, SAMPLE, "risk(half, t = 3)", 1 / 4 + 9 / 4),
    (problems.Risks, SAMPLE, "risk(bayes(g), t = 3)", 1 / 4 + 9 / 4),
    (problems.Risks, ONE, "risk(half, t = 3)", 1 / 4 + 9 / 4),
    *(
        (problems.Risks, ONE.replace("(a - t)^2", loss), "risk(bayes(g), t = 0)", known)
        for loss, known in (
            ("abs(a - t)", stats.norm.pdf(0)),
            ("abs(t - a) > 1", 2 * stats.norm.sf(2)),
            ("1 - exp(-(a - t)^2)", 1 - 1.5**-0.5),
        )
    ),
    (problems.Risks, COINS, "risk(share, t = 0.3)", 0.21 / 4),
    (problems.Risks, COINS, "risk(staged, t = 0.5)", 0.75 / 4 + (2.25 + 12.5 + 12.25) / 16),
    (problems.Risks, WAITS, "risk(late, t = 2)", 4 - 3 * LATE),
    (problems.Risks, MEANS, "risk(half, t = [3, 4])", (2 + 25) / 4),
    (problems.Risks, MEANS, "risk(bayes(g), t = [3, 4])", (2 + 25) / 4),
    (problems.Risks, ARMS, "risk(share, p = 0.4, q = 0.9)", 0.08),
    (problems.Risks, TWO_POINTS, "risk(bayes(g), t = 0)", TANH),
    (problems.BayesActions, SAMPLE, "bayes(g)([1, 2, 3, 6])", 1.5),
    (problems.BayesActions, COINS, "bayes(g)([1, 0, 1, 1])", 2 / 3),
    (problems.BayesActions, WAITS, "bayes(g)([1, 2, 0.5])", 5 / 4.5),
    (problems.BayesActions, MEANS, "bayes(g)([3, -1])", [1.5, -0.5]),
    (problems.BayesActions, ARMS, "bayes(g)(2, 1)", 0.6),
    (steps.PosteriorLosses, SAMPLE, "bayes(g).expected_loss([1, 2, 3, 6])", 0.5),
    (steps.PosteriorLosses, WAITS, "bayes(g).expected_loss([1, 2, 0.5])", 5 / 4.5**2),
    (steps.PosteriorLosses, MEANS, "bayes(g).expected_loss([3, -1])", 1),
    (steps.PosteriorLosses, ARMS, "bayes(g).expected_loss(2, 1)", 0.04),
    (problems.IntegratedRisks, SAMPLE, "integrated_risk(half, g)", 0.5),
    (problems.IntegratedRisks, COINS, "integrated_risk(share, g)", 1 / 24),
    (problems.IntegratedRisks, COINS, "integrated_risk(bayes(g), g)", 1 / 36),
    (problems.IntegratedRisks, MEANS, "integrated_risk(half, g)", 1),
    (problems.IntegratedRisks, ARMS, "integrated_risk(share, g)", 1 / 18),
    (problems.IntegratedRisks, REGRET, "integrated_risk(first, g)", 1 / 6),
    (problems.IntegratedRisks, GAINS, "integrated_risk(first, g)", -1 / 2),
    (problems.IntegratedRisks, ONE, "integrated_risk(half, g)", 0.5),
    (steps.Masses, SAMPLE, "blyth(half, g, w, k = [1]).Z", 0.5**0.5),
    (steps.Masses, MEANS, "blyth(same, g, w, k = [1]).Z", 0.5),
    (steps.Masses, ARMS, "blyth(share, g, w, k = [1]).Z", 0.5),
    (problems.Risks, ARMS, "risk(bayes(g), p = 0, q = 1)", 0.04),
    (steps.Gaps, ARMS, "blyth(share, g, w, k = [1]).G", (1 / 18 - 1 / 30) / 2),
    (steps.Gaps, SAMPLE, "blyth(half, g, w, k = [1]).G", 0.5**0.5 * (3 / 8 - 1 / 3)),
    (steps.Gaps, ONE, "blyth(half, g, w, k = [1]).G", 0.5**0.5 * (3 / 8 - 1 / 3)),
    (steps.Gaps, MEANS, "blyth(same, g, w, k = [1]).G", 1 - 1 / 3),
    (steps.Normalisers, SAMPLE, "blyth(half, g, w, k = [1]).Z", None),
    (steps.Normalisers, MEANS, "blyth(same, g, w, k = [1]).Z", None),
    (Integration, MEANS, "mass(g)", 1),
    (Integration, "", "iid(Exponential(rate = 1), 3).E[max(x)]", [1, 11 / 6]),
    (Integration, MEANS, "sampling(t = [3, 4]).P[norm(x) > 4]", None),
    (Integration, MEANS, "posterior(g, x = [3, -1]).E[sum(t^2)]", None),
]


class Posed(BaseException):
    """Stops a program at the problem in question, past the interpreter's handling of faults."""


def posed(kind, program):
    """The first problem of this kind that a program poses, and its context."""
    solve = Place.solve

    def stop(context, problem):
        if isinstance(problem, kind):
            raise Posed(context, problem)
        return solve(context, problem)

    with mock.patch.object(Place, "solve", stop), pytest.raises(Posed) as caught:
        blythdsl.evaluate(program)
    return caught.value.args


def backends_for(context, problem):
    every = context.session.registry.backends[problem.area]
    return [backend for backend in every if isinstance(problem, backend.problem)]


@cache
def answers(index):
    """The answer of each backend for this kind of problem; None where it has none."""
    kind, declarations, query, _ = CASES[index]
    context, problem = posed(kind, f"{declarations}show {query}")
    if kind is steps.Gaps and declarations is SAMPLE:
        # Blyth's method reduces the sample before it asks, so put the whole problem back.
        context, whole = posed(problems.Risks, f"{SAMPLE}show risk(half, t = 0)")
        problem = replace(problem, setting=whole.setting, rule=whole.rule)
    found = {}
    # Sampling stands back wherever there is an exact route, but here it is the second opinion.
    with mock.patch.object(sobol, "_has_product_rule", return_value=False):
        for backend in backends_for(context, problem):
            try:
                answer = backend.solve(context, problem)
                accepted = not isinstance(answer, Declined)
                found[backend.name] = problem.verified(context, answer) if accepted else None
            except Unverified:
                found[backend.name] = None
    return found


def numbers(answer):
    """Values and errors, in a flat array."""
    several = isinstance(answer, Integrals)
    parts = [answer.estimate(j) for j in range(len(answer.values))] if several else [answer]
    pairs = [np.broadcast_arrays(part.value, part.error) for part in parts]
    return np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], axis=1)


@pytest.mark.parametrize("index", range(len(CASES)), ids=[f"{c[0].__name__} {c[2]}" for c in CASES])
def test_the_backends_agree(index):
    found = {name: numbers(answer) for name, answer in answers(index).items() if answer is not None}
    assert found
    if (known := CASES[index][3]) is not None:
        found["closed form"] = np.ravel(known), 1e-14 * np.abs(known)
    for first, second in itertools.combinations(found, 2):
        (value, error), (other, slack) = found[first], found[second]
        assert (abs(value - other) <= error + slack).all(), (first, second)


def test_every_backend_takes_part_and_most_problems_have_two():
    asked, answered, crossed = set(), set(), 0
    for index, (kind, *_) in enumerate(CASES):
        names = {name for name, answer in answers(index).items() if answer is not None}
        asked |= {(kind.__name__, name) for name in answers(index)}
        answered |= {(kind.__name__, name) for name in names}
        crossed += len(names) > 1
    assert answered == asked
    assert crossed > 0.75 * len(CASES)
