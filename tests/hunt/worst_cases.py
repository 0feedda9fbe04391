"""Sizes, coverage, dominance and minimax rules: suprema at nulls, at edges and far out."""

import mpmath as mp
import numpy as np
from scipy import optimize, stats

from hunt.cases import Among, Is, maker, short
from hunt.risks import binomial


@maker("null")
def size_at_a_point_null(dice):
    sides, n = dice.choice([3, 6, 7, 12, 37]), dice.randint(30, 200)
    centre, reach = n // sides, dice.randint(2, 7)
    program = f"""
        model m(p in [0, 1]) {{ x ~ Binomial({n}, p) }}
        loss false_alarm(p, a in {{0, 1}}) = a * (p == 1 / {sides})
        loss wrong(p, a in {{0, 1}}) = a != (p != 1 / {sides})
        rule test(x) = abs(x - {centre}) > {reach}
        rule always(x) = 1
    """
    size = binomial(n, mp.mpf(1) / sides, [k for k in range(n + 1) if abs(k - centre) > reach])
    return program, [
        Is("worst_risk(test, loss = false_alarm).value", size),
        Among("compare(always, test, loss = wrong).verdict", ("crosses",)),
    ]


def _greatest(function, low, high):
    grid = np.linspace(low, high, 2001)
    values = np.array([function(p) for p in grid])
    peaks = np.flatnonzero((values[1:-1] >= values[:-2]) & (values[1:-1] > values[2:]))
    polished = (
        optimize.minimize_scalar(
            lambda p: -function(p), bounds=grid[[k, k + 2]], options={"xatol": 1e-11}
        )
        for k in peaks
    )
    return max([values.max(), *(-found.fun for found in polished)])


def _two_arms(dice, null, margin):
    m, n, z = dice.randint(8, 40), dice.randint(8, 60), dice.choice([1.645, 1.96, 2.576])
    program = f"""
        model m(p in [0, 1], q in [0, 1]) {{ x ~ Binomial({m}, p); y ~ Binomial({n}, q) }}
        loss false_alarm(p, q, a in {{0, 1}}) = a * ({null})
        let se(u, v) = sqrt(u * (1 - u) / {m} + v * (1 - v) / {n})
        rule wald(x, y) = x / {m} - y / {n} + {margin} > {z} * se(x / {m}, y / {n})
    """
    x, y = np.arange(m + 1), np.arange(n + 1)
    u, v = x[:, None] / m, y / n
    rejects = u - v + margin > z * np.sqrt(u * (1 - u) / m + v * (1 - v) / n) + 1e-12
    ways = [np.array([float(mp.binomial(k, j)) for j in range(k + 1)]) for k in (m, n)]

    def chance(p, q):
        first, second = ways[0] * p**x * (1 - p) ** (m - x), ways[1] * q**y * (1 - q) ** (n - y)
        return first @ rejects @ second

    return program, chance


@maker("null")
def size_along_equal_arms(dice):
    program, chance = _two_arms(dice, "p == q", 0)
    return program, [Is("worst_risk(wald).value", _greatest(lambda p: chance(p, p), 0, 1), 1e-11)]


@maker("edge")
def size_of_a_non_inferiority_test(dice):
    margin = dice.choice([0.05, 0.1, 0.15])
    program, chance = _two_arms(dice, f"p == q - {margin}", margin)
    size = _greatest(lambda p: chance(p, min(p + margin, 1)), 0, 1 - margin)
    return program, [Is("worst_risk(wald).value", size, 1e-11)]


@maker("edge")
def least_coverage_of_the_wilson_interval(dice):
    n, z, low = int(dice.size(20, 8000)), dice.choice([1.645, 1.96, 2.576]), dice.size(0.01, 0.2)
    program = f"""
        model m(p in [{low}, 0.5]) {{ x ~ Binomial({n}, p) }}
        loss misses(p, a) = abs(a - p) > {z} * sqrt(p * (1 - p) / {n})
        rule share(x) = x / {n}
    """
    # Between the intervals' ends the chance of a miss falls and then rises: look beside each end.
    x = np.arange(n + 1)
    half = z * np.sqrt(x * (n - x) / n + z * z / 4)
    lower, upper = (x + z * z / 2 - half) / (n + z * z), (x + z * z / 2 + half) / (n + z * z)
    p = np.r_[lower, upper]
    p = np.r_[p[(p > float(low)) & (p < 0.5)], float(low), 0.5]
    misses = [
        stats.binom.cdf(np.searchsorted(upper, near) - 1, n, p)
        + stats.binom.sf(np.searchsorted(lower, near, "right") - 1, n, p)
        for near in np.clip([p - 1e-13, p + 1e-13], float(low), 0.5)
    ]
    return program, [Is("worst_risk(share).value", np.max(misses), 1e-10)]


@maker("edge")
def producers_risk_at_the_limit(dice):
    at, sd = dice.units()
    limit, cost = dice.number(0.5, 4), dice.size(1, 1e6)
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        loss scrap(t, a in {{0, 1}}) = {cost} * a * (t {dice.choice(["<", "<="])} {at(0)})
        rule reject(x) = x > {at(limit)}
    """
    return program, [Is("worst_risk(reject).value", cost * mp.ncdf(-limit))]


@maker("tail")
def shrinking_toward_a_vague_prior(dice):
    at, sd = dice.units()
    vague = dice.size(3, 1e5)
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        loss squared(t, a) = (a - t)^2
        rule shrunk(x) = {at(0)} + (x - {at(0)}) * {vague}^2 / ({vague}^2 + 1)
        rule plain(x) = x
    """
    return program, [
        Is("worst_risk(shrunk).value", mp.inf),
        Among("compare(shrunk, plain).verdict", ("crosses",)),
    ]


@maker("tail")
def a_rate_shrunk_by_a_hair(dice):
    exposure, rate = dice.size(0.1, 1e4), dice.size(1e-5, 0.1, 1)
    program = f"""
        model m(t in (0, inf)) {{ x ~ Poisson({exposure} * t) }}
        loss squared(t, a) = (a - t)^2
        rule shrunk(x) = x / ({exposure} + {rate})
        rule plain(x) = x / {exposure}
        let found = compare(shrunk, plain)
    """
    return program, [
        Among("found.verdict", ("crosses",)),
        Is("sum(found.crossings)", 2 / rate + 1 / exposure),
    ]


@maker("tail")
def worst_risk_of_a_pretest_rule(dice):
    at, sd = dice.units()
    cut = dice.size(1, 300)
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        loss squared(t, a) = ((a - t) / {sd})^2
        rule pretest(x) = if abs(x - {at(0)}) > {cut} * {sd} then x else {at(0)}
    """

    def risk(t):
        a, b = -float(cut) - t, float(cut) - t
        kept = stats.norm.cdf(b) - stats.norm.cdf(a)
        return 1 + (t * t - 1) * kept + b * stats.norm.pdf(b) - a * stats.norm.pdf(a)

    bounds = max(float(cut) - 6, 0), float(cut) + 2
    best = optimize.minimize_scalar(lambda t: -risk(t), bounds=bounds, options={"xatol": 1e-10})
    return program, [Is("worst_risk(pretest).value", -best.fun, 1e-11)]


@maker("invariance")
def minimax_for_a_location_or_a_scale(dice):
    _, sd = dice.units()
    n, shape = dice.choice([1, 4, 25]), dice.size(0.5, 30)
    model, loss, value = dice.choice(
        [
            (f"Real) {{ x ~ iid(Normal(t, sd = {sd}), {n})", "(a - t)^2", sd**2 / n),
            (f"Real) {{ x ~ Normal(t, sd = {sd})", "abs(a - t)", sd * mp.sqrt(2 / mp.pi)),
            (f"Real) {{ x ~ Laplace(t, scale = {sd})", "(a - t)^2", 2 * sd**2),
            (f"(0, inf)) {{ x ~ Gamma({shape}, scale = t)", "(a / t - 1)^2", 1 / (shape + 1)),
            (f"[0, 1]) {{ x ~ Binomial({n}, t)", "(a - t)^2", 1 / (2 + 2 * mp.sqrt(n)) ** 2),
        ]
    )
    return f"model m(t in {model} }}\nloss l(t, a) = {loss}", [Is("minimax().value", value)]


@maker("invariance")
def a_weight_that_breaks_the_symmetry(dice):
    at, sd = dice.units()
    place, width, weight = dice.size(3, 90), dice.size(0.001, 0.1), dice.size(1.5, 20)
    critical = f"abs(t - {at(place)}) < {short(width * sd, 9)}"
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        loss l(t, a) = (if {critical} then {weight} else 1) * ((a - t) / {sd})^2
        rule plain(x) = x
    """
    return program, [
        Is("worst_risk(plain).value", weight),
        Is(f"risk(plain, t = {at(place)})", weight),
    ]


@maker("tail")
def worst_coverage_of_a_score_interval_for_a_rate(dice):
    z, least = dice.choice([1.645, 1.96, 2.576]), dice.randint(2, 12)
    centre, half = f"x + {z}^2 / 2", f"{z} * sqrt(x + {z}^2 / 4)"
    program = f"""
        model m(t in [{least}, inf)) {{ x ~ Poisson(t) }}
        loss miss(t, a in Intervals) = t < a[1] or t > a[2]
        rule score(x) = [{centre} - {half}, {centre} + {half}]
    """
    counts = np.arange(900)
    low, high = counts + z**2 / 2 + np.outer([-z, z], np.sqrt(counts + z**2 / 4))
    ends = np.r_[low, high]
    ends = ends[(ends > least) & (ends < 600)]
    rates = np.r_[least, ends * (1 - 1e-13), ends * (1 + 1e-13)][:, None]
    misses = (stats.poisson.pmf(counts, rates) * ((rates < low) | (rates > high))).sum(axis=1)
    return program, [Is("worst_risk(score).value", misses.max(), 1e-10)]


@maker("tail")
def power_curves_that_cross_far_out(dice):
    n, (lax, strict) = dice.randint(20, 500), sorted(dice.sample([1.282, 1.645, 1.96, 2.576], 2))
    more = n + dice.randint(1, n // 10)
    program = f"""
        model m(mu in [0, inf)) {{
            x ~ Normal(mu, sd = 1 / sqrt({n})); y ~ Normal(mu, sd = 1 / sqrt({more}))
        }}
        loss miss(mu, a in {{0, 1}}) = 1 - a
        rule small(x, y) = x > {lax} / sqrt({n})
        rule large(x, y) = y > {strict} / sqrt({more})
    """
    return program, [Among("compare(small, large).verdict", ("crosses",))]
