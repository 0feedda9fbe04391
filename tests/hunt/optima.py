"""Roots and minima, of formulas and of queries, and the errors that they hand on."""

import mpmath as mp
import numpy as np
from scipy import stats

from hunt.cases import Is, listed, maker, short


@maker("rounding")
def box_cox_profile(dice):
    scale = dice.size(0.1, 100)
    y = [short(scale * mp.exp(dice.gauss(0, 0.8))) for _ in range(dice.randint(6, 15))]
    program = f"""
        let y = {listed(y)}
        let profile(k) = {len(y)} * log(stdev((y^k - 1) / k)) - (k - 1) * sum(log(y))
        let best = minimize(profile, -3, 3)
    """

    def profile(k):
        z = [mp.expm1(k * mp.log(each)) / k for each in y]
        variance = mp.fsum((each - mp.fsum(z) / len(z)) ** 2 for each in z) / (len(z) - 1)
        return len(y) * mp.log(variance) / 2 - (k - 1) * mp.fsum(map(mp.log, y))

    # The profile is convex (Kouider and Chen, 1995), so a slope has one zero at most.
    slopes = [mp.diff(profile, end) for end in (-3, 3)]
    at = -3 if slopes[0] > 0 else 3
    if slopes[0] < 0 < slopes[1]:
        at = mp.findroot(lambda k: mp.diff(profile, k), (-3, 3.01), "anderson")
    return program, [Is("best.value", profile(at)), Is("best.at", at, atol=1e-6)]


@maker("rounding")
def rate_of_a_truncated_count(dice):
    mean = short(1 + dice.size(1e-4, 4), 6)
    program = f"let score(rate) = rate / (1 - exp(-rate)) - {mean}"
    return program, [Is("root(score, 0, 10)", mean + mp.lambertw(-mean * mp.exp(-mean)).real)]


@maker("rounding")
def yield_of_an_annuity(dice):
    months, payment = dice.choice([12, 60, 360]), dice.size(50, 5e6)
    price = short(payment * months * dice.uniform(0.4, 0.999), 6)
    program = f"let gap(r) = {payment} * (1 - (1 + r)^-{months}) / r - {price}"

    def gap(u):
        return mp.log(payment * (1 - (1 + mp.exp(u)) ** -months) / mp.exp(u) / price)

    truth = mp.exp(mp.findroot(gap, (-25, 0), "bisect", tol=1e-50, maxsteps=200, verify=False))
    return program, [Is(f"root(gap, {dice.choice([0, -0.5])}, 1)", truth)]


@maker("rounding")
def sidak_level(dice):
    tests, level = int(dice.size(10, 1e7)), dice.choice(["0.05", "0.01", "0.001"])
    program = f"let excess(a) = 1 - (1 - a)^{tests} - {level}"
    return program, [Is("root(excess, 0, 1)", -mp.expm1(mp.log1p(-mp.mpf(level)) / tests))]


def _cut_off(dice):
    at, sd = dice.units()
    gap, share = dice.number(1, 6, 2), dice.number(0.1, 0.9, 2)
    program = f"""
        model m(mu in {{{at(0)}, {at(gap)}}}) {{ x ~ Normal(mu, sd = {sd}) }}
        loss wrong(mu, a in {{0, 1}}) = a != (mu == {at(gap)})
        rule above(x, c) = x > c
        let size(c) = risk(fix(above, c = c), mu = {at(0)})
        let errors(c) = {share} * size(c) + (1 - {share}) * risk(fix(above, c = c), mu = {at(gap)})
    """
    return program, at, gap, share, gap / 2 + mp.log(share / (1 - share)) / gap


@maker("opaque")
def best_flag_for_many_counts(dice):
    """The risk is level between the jumps, so one cut-off from each stretch is all of them."""
    sites = range(dice.randint(3, 14))
    sizes = np.array([[dice.randint(3, 20)] for _ in sites])
    rates = np.array([[dice.choice([0.1, 0.2, 0.25, 0.4, 0.5])] for _ in sites])
    program = f"""
        let e = {sizes.ravel().tolist()}
        model m(rate in [0, 1]^{len(sizes)}) {{ x ~ Poisson(e * rate) }}
        loss wrong(rate, a) = sum(a != (rate > 0.3))
        rule flag(x, c) = x / e > c
        let errors(c) = risk(fix(flag, c = c), rate = {rates.ravel().tolist()})
    """
    counts = np.arange(90)
    scores, chances = counts / sizes, stats.poisson.pmf(counts, sizes * rates)
    cuts = np.unique(scores[scores <= 0.7]) + 1e-9
    least = min((chances * ((scores > c) != (rates > 0.3))).sum() for c in cuts)
    return program, [Is("minimize(errors, 0, 0.7).value", least, 1e-11)]


@maker("opaque")
def best_cut_off_in_a_wide_range(dice):
    program, at, gap, share, best = _cut_off(dice)
    least = share * mp.ncdf(-best) + (1 - share) * mp.ncdf(best - gap)
    low, high = at(-dice.size(10, 900)), at(dice.size(10, 900))
    return program, [Is(f"minimize(errors, {low}, {high}).value", least)]


@maker("tail")
def stock_with_no_upper_limit(dice):
    mean, short_by = dice.size(1, 1e12), dice.size(1.5, 20)
    sd = short(mean * dice.uniform(0.02, 0.2), 2)
    program = f"""
        let demand = Normal({mean}, sd = {sd})
        let cost(q) = demand.E[{short_by} * max(x - q, 0) + max(q - x, 0)]
    """
    z = mp.sqrt(2) * mp.erfinv((short_by - 1) / (short_by + 1))
    return program, [Is("minimize(cost, 0, inf).value", (short_by + 1) * sd * mp.npdf(z))]


@maker("exact")
def size_at_a_computed_cut_off(dice):
    program, at, _, _, best = _cut_off(dice)
    return program, [Is(f"size(minimize(errors, {at(-4)}, {at(7)}).at)", mp.ncdf(-best))]


@maker("exact")
def power_at_a_solved_critical_value(dice):
    program, at, gap, _, _ = _cut_off(dice)
    level = dice.size(1e-8, 0.1, 1)
    program += f"let excess(c) = size(c) - {level}\nlet c = root(excess, {at(-50)}, {at(50)})"
    critical = -mp.sqrt(2) * mp.erfinv(2 * level - 1)
    return program, [Is(f"risk(fix(above, c = c), mu = {at(gap)})", mp.ncdf(critical - gap))]


@maker("opaque")
def the_order_of_whole_packs(dice):
    mean, short_by = dice.size(500, 5000), dice.size(3, 20)
    sd, pack = short(mean * dice.uniform(0.1, 0.3), 2), dice.choice([24, 50, 144])
    program = f"""
        let demand = Normal({mean}, sd = {sd})
        let cost(q) = {pack} * ceil(q / {pack}) + {short_by} * demand.E[max(x - q, 0)]
    """

    def cost(q):
        z = (q - mean) / sd
        return q + short_by * sd * (mp.npdf(z) - z * mp.ncdf(-z))

    least = min(map(cost, range(0, int(3 * mean), pack)))
    return program, [Is("minimize(cost, 0, inf).value", least, 1e-11)]


@maker("tail")
def reinsurance_layer(dice):
    median, sdlog = dice.size(10, 1e7), dice.number(0.5, 2, 2)
    width, share = short(median * dice.size(1, 200)), dice.size(1e-4, 0.1)

    def above(d):
        z = mp.log(median / d) / sdlog
        return median * mp.exp(sdlog**2 / 2) * mp.ncdf(z + sdlog) - d * mp.ncdf(z)

    start = short(median * mp.exp(-sdlog * mp.erfinv(2 * share - 1) * mp.sqrt(2)))
    program = f"""
        let claims = LogNormal(log({median}), sdlog = {sdlog})
        let layer(d) = claims.E[min(max(x - d, 0), {width})]
        let excess(d) = layer(d) - {mp.nstr(above(start) - above(start + width), 17)}
    """
    least = Is("minimize(layer, 0, inf).value", 0, atol=1e-8 * median)
    return program, [least, Is("root(excess, 0, inf)", start)]
