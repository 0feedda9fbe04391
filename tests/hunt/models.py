"""Dependence, hierarchies, prediction, intervals and bounds on risk, in real units."""

import mpmath as mp

from hunt.cases import Agree, Is, listed, maker


def probit(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


@maker("model")
def two_correlated_gauges(dice):
    at, sd = dice.units()
    rho, ratio, place = dice.number(-0.9, 0.9, 2), dice.number(0.5, 2, 2), dice.number(-3, 3)
    lines = f"""let both = {sd}^2 * [[1, {rho} * {ratio}], [{rho} * {ratio}, {ratio}^2]]
    model m(t in Real) {{ x ~ Normal([t, t], cov = both) }}
    loss l(t, a) = ((a - t) / {sd})^2
    rule average(x) = mean(x)"""
    best = ratio**2 * (1 - rho**2) / (1 + ratio**2 - 2 * rho * ratio)
    return lines, [
        Is(f"risk(average, t = {at(place)})", (1 + ratio**2 + 2 * rho * ratio) / 4),
        Is(f"risk(bayes(Lebesgue(Real)), t = {at(place)})", best),
    ]


@maker("model")
def a_poll(dice):
    counts = [dice.randint(0, 300) for _ in range(dice.randint(3, 5))]
    k, n, alpha = len(counts), sum(counts), dice.number(0.5, 6, 2)
    lines = f"""model m(p in Simplex({k})) {{ x ~ Multinomial({n}, p) }}
    loss l(p, a) = sum((a - p)^2)
    prior g(p) ~ Dirichlet([{alpha} for j in 1..{k}])
    rule shares(x) = x / {n}"""
    mean = (counts[-1] + alpha) / (n + k * alpha)
    return lines, [
        Is(f"bayes(g)({counts})[{k}]", mean),
        Is(f"posterior(g, x = {counts}).E[p[{k}]]", mean),
        Is(f"risk(shares, p = [1 / {k} for j in 1..{k}])", (1 - mp.mpf(1) / k) / n),
    ]


@maker("model")
def rates_that_share_a_prior(dice):
    unit, shape = dice.size(1e-3, 1e5), dice.number(0.5, 4, 2)
    hours = [dice.number(1, 90) for _ in range(dice.randint(3, 7))]
    counts, k = [dice.randint(0, 40) for _ in hours], len(hours)
    lines = f"""model m(lam in (0, inf)^{k}) {{ x ~ Poisson(lam * {unit} * {listed(hours)}) }}
    prior h {{ b ~ Exponential(rate = 1 / {unit}); lam ~ iid(Gamma({shape}, rate = b), {k}) }}"""

    def logs(b):
        terms = (
            shape * mp.log(b) - (x + shape) * mp.log(1 + b / t)
            for x, t in zip(counts, hours, strict=True)
        )
        return mp.fsum(terms) - b

    cuts = [0, *(2.0**j for j in range(-4, 8)), mp.inf]
    top = max(map(logs, cuts[1:-1]))
    mass, first = (
        mp.quad(lambda b, k=k: mp.exp(logs(b) - top) / (b + hours[0]) ** k, cuts) for k in (0, 1)
    )
    return lines, [
        Is(f"posterior(h, x = {counts}).E[lam[1]]", (counts[0] + shape) * first / mass / unit)
    ]


@maker("model")
def the_next_measurement(dice):
    at, sd = dice.units()
    seen, ratio, level = dice.number(-3, 3), dice.number(0.5, 3, 2), dice.number(0.05, 0.95, 2)
    lines = f"""model m(t in Real) {{ x ~ Normal(t, sd = {sd}); future y ~ Normal(t, sd = {sd}) }}
    prior g(t) ~ Normal({at(0)}, sd = {ratio} * {sd})
    loss l(y, a) = max({level} * (y - a), ({level} - 1) * (y - a))"""
    gain = ratio**2 / (1 + ratio**2)
    return lines, [
        Is(
            f"predictive(g, x = {at(seen)}).P[y < {at(1)}]",
            mp.ncdf(1, gain * seen, mp.sqrt(1 + gain)),
        ),
        Agree(f"bayes(g)({at(seen)})", f"predictive(g, x = {at(seen)}).quantile[y, {level}]"),
    ]


@maker("model")
def a_test_of_given_size(dice):
    at, sd = dice.units()
    n, size, effect = dice.randint(1, 30), dice.size(1e-4, 0.2), dice.number(0.1, 0.6, 2)
    lines = f"""model m(t in {{{at(0)}, {at(effect)}}}) {{ x ~ iid(Normal(t, sd = {sd}), {n}) }}
    loss l(t, a in {{0, 1}}) = a != (t > {at(0)})
    let test = bayes(Point({at(effect)}), max_risk = {size}, over = restrict(m, t = {{{at(0)}}}))"""
    missed = mp.ncdf(probit(1 - size) - effect * mp.sqrt(n))
    return lines, [Is(f"risk(test, t = {at(effect)})", missed, atol=1e-8)]


@maker("model")
def the_shortest_interval_for_a_rate(dice):
    unit, cost = dice.size(1e-4, 1e6), dice.number(0.05, 0.5, 2)
    lines = f"""model m(lam in (0, inf)) {{ x ~ Poisson(lam * {unit}) }}
    loss l(lam, a in Intervals) = {cost} * {unit} * (a[2] - a[1]) - (a[1] <= lam <= a[2])
    let best = bayes(Exponential(rate = {unit}))"""
    ends = (-mp.lambertw(-cost / 2, branch).real / 2 / unit for branch in (0, -1))
    return lines, [Is(f"best(1)[{j}]", end) for j, end in enumerate(ends, start=1)]
