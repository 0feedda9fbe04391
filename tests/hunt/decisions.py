"""Bayes actions, and computed rules inside other queries."""

import mpmath as mp
import numpy as np
from scipy.special import ndtr

from hunt.cases import Agree, Among, Is, maker, short


@maker("action")
def ordering_in_packs(dice):
    sd, pack = dice.size(20, 300), dice.choice([6, 12, 25, 144])
    most, short_cost = dice.choice([3000, 5000, 20_000]), dice.randint(6, 30)
    price, seen = short(pack * dice.uniform(1, 4)), dice.randint(most // 4, 3 * most // 4)
    program = f"""
        model m(demand in Real) {{ x ~ Normal(demand, sd = {sd}) }}
        loss cost(demand, a in 0..{most}) =
            {price} * ceil(a / {pack}) + {short_cost} * max(demand - a, 0)
        prior flat(demand in Real) = 1
    """
    orders = np.arange(most + 1)
    z = (seen - orders) / float(sd)
    shortage = float(sd) * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
    costs = float(price) * np.ceil(orders / pack) + short_cost * shortage
    return program, [
        Is(f"bayes(flat)({seen})", int(costs.argmin())),
        Is(f"bayes(flat).expected_loss({seen})", costs.min()),
    ]


@maker("action")
def reserve_with_a_fixed_fee(dice):
    at, sd = dice.units()
    fee, under, seen = dice.size(0.02, 3), dice.size(2, 50), dice.number(-3, 2)
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        loss cost(t, a) =
            {fee} * (a > {at(0)}) + (max(a - t, 0) + {under} * max(t - a, 0)) / {sd}
        prior flat(t in Real) = 1
    """

    def expected(a):
        z = seen - a
        return fee * (a > 0) - z + (1 + under) * (z * mp.ncdf(z) + mp.npdf(z))

    free = seen + mp.sqrt(2) * mp.erfinv(2 * under / (1 + under) - 1)
    best = min([free, 0], key=expected)
    return program, [
        Is(f"(bayes(flat)({at(seen)}) - {at(0)}) / {sd}", best, atol=1e-9),
        Is(f"bayes(flat).expected_loss({at(seen)})", expected(best)),
    ]


@maker("action")
def hitting_a_window_under_two_modes(dice):
    at, sd = dice.units()
    gap, width, share = dice.size(30, 800), dice.size(0.01, 0.5), dice.number(0.05, 0.45, 2)
    window = dice.size(0.02, 2)
    program = f"""
        model m(t in Real) {{ x ~ Bernoulli(0.5) }}
        let sharp = Normal({at(gap)}, sd = {short(width * sd, 9)})
        prior p(t) ~ (1 - {share}) * Normal({at(0)}, sd = {sd}) + {share} * sharp
        loss miss(t, a) = abs(a - t) > {window} * {sd}
    """
    hits = [w * mp.erf(window / s / mp.sqrt(2)) for w, s in ((1 - share, 1), (share, width))]
    return program, [Is("bayes(p).expected_loss(1)", 1 - max(hits))]


@maker("opaque")
def an_equivalence_rule_inside_a_bracket(dice):
    at, sd = dice.units()
    margin, vague, away = dice.number(0.8, 3), dice.size(10, 900), dice.number(-1, 1)
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        loss wrong(t, a in {{0, 1}}) = a != (abs(t - {at(0)}) < {margin} * {sd})
        prior vague(t) ~ Normal({at(0)}, sd = {vague} * {sd})
        let decide = bayes(vague)
    """
    pull = vague**2 / (1 + vague**2)

    def inside(x):
        return mp.ncdf(margin, pull * x, mp.sqrt(pull)) - mp.ncdf(-margin, pull * x, mp.sqrt(pull))

    edge, centre = mp.findroot(lambda x: inside(x) - 0.5, (0, 5), "anderson"), short(away * vague)
    truth = mp.ncdf(edge, centre, vague) - mp.ncdf(-edge, centre, vague)
    return program, [Is(f"Normal({at(centre)}, sd = {vague} * {sd}).E[decide(x)]", truth)]


@maker("pairs")
def a_shrinkage_rule_in_other_units(dice):
    at, sd = dice.units()
    family, width = dice.choice(["Cauchy", "Laplace", "Logistic"]), dice.size(0.2, 20)
    power, t = dice.choice([1, 2]), dice.number(-6, 6)
    program = f"""
        model field(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        model standard(t in Real) {{ x ~ Normal(t, sd = 1) }}
        loss l(t, a) = abs(a - t)^{power}
        let one = bayes({family}({at(0)}, scale = {width} * {sd}), model = field)
        let two = bayes({family}(0, scale = {width}), model = standard)
    """
    scaled = f"risk(one, model = field, t = {at(t)}) / {sd}^{power}"
    return program, [Agree(scaled, f"risk(two, model = standard, t = {t})")]


@maker("tail")
def bayes_risk_under_a_vague_gamma_prior(dice):
    shape, rate, exposure = dice.size(0.01, 5), dice.size(1e-3, 10), dice.size(0.1, 100)
    t = dice.size(0.1, 50)
    program = f"""
        model m(t in (0, inf)) {{ x ~ Poisson({exposure} * t) }}
        loss squared(t, a) = (a - t)^2
        prior p(t) ~ Gamma({shape}, rate = {rate})
    """
    return program, [
        Is("integrated_risk(bayes(p), p)", shape / rate / (rate + exposure)),
        Is(
            f"risk(bayes(p), t = {t})",
            (exposure * t + (shape - rate * t) ** 2) / (rate + exposure) ** 2,
        ),
    ]


@maker("tail")
def blyth_on_a_slightly_shifted_rule(dice):
    tilt, power = dice.size(1e-6, 1e-2, 1), dice.choice([1, 2])
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = 1) }}
        loss l(t, a) = abs(a - t)^{power}
        prior tilted(t in Real) = exp({tilt} * t)
        weights taper(t, k) = max(0, 1 - abs(t) / k)^2
    """
    query = "blyth(bayes(tilted), tilted, taper, k = [4, 16, 64]).verdict"
    return program, [Among(query, ("inconclusive", "not applicable"))]
