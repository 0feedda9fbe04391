"""Risks of written rules on samples, and the rules' legality."""

import mpmath as mp

from hunt.cases import Agree, Among, Invalid, Is, maker, short

ALARM = "loss alarm({}, a in {{0, 1}}) = a"


def binomial(n, p, counts):
    return mp.fsum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in counts)


@maker("reduction")
def xbar_and_s_chart(dice):
    at, sd = dice.units()
    n, shift = dice.choice([4, 5, 10, 30, 100]), dice.number(0, 0.5)
    limit, ratio = short(dice.uniform(2, 3.5) / n**0.5), short(1 + dice.uniform(1, 4) / n**0.5)
    program = f"""
        model m(mu in Real) {{ x ~ iid(Normal(mu, sd = {sd}), {n}) }}
        {ALARM.format("mu")}
        rule chart(x) = abs(mean(x) - {at(0)}) > {limit} * {sd} or stdev(x) > {ratio} * {sd}
    """
    centred = mp.ncdf((limit - shift) * mp.sqrt(n)) - mp.ncdf((-limit - shift) * mp.sqrt(n))
    steady = mp.gammainc((n - 1) / 2, 0, (n - 1) * ratio**2 / 2, regularized=True)
    return program, [Is(f"risk(chart, mu = {at(shift)})", 1 - centred * steady)]


@maker("reduction")
def double_sampling_plan(dice):
    first, second = dice.choice([20, 32, 50, 80, 125]), dice.choice([20, 50, 125])
    accept, p = dice.randint(0, 3), short(dice.uniform(0.5, 4) / first, 2)
    reject, final = accept + dice.randint(2, 4), accept + dice.randint(3, 6)
    program = f"""
        model lot(p in [0, 1]) {{ x ~ iid(Bernoulli(p), {first + second}) }}
        {ALARM.format("p")}
        let early(x) = sum(x[1..{first}])
        rule plan(x) = early(x) <= {accept} or (early(x) < {reject} and sum(x) <= {final})
    """
    truth = binomial(first, p, range(accept + 1)) + mp.fsum(
        binomial(first, p, [k]) * binomial(second, p, range(final - k + 1))
        for k in range(accept + 1, reject)
    )
    return program, [Is(f"risk(plan, p = {p})", truth)]


@maker("reduction")
def trial_with_an_interim_look(dice):
    at, sd = dice.units()
    half, effect = dice.choice([10, 25, 60]), dice.number(0, 0.4)
    early, late = dice.number(2.2, 4), dice.number(1.9, 2.2)
    program = f"""
        model m(mu in Real) {{ x ~ iid(Normal(mu, sd = {sd}), {2 * half}) }}
        {ALARM.format("mu")}
        let z(v) = (mean(v) - {at(0)}) / {sd} * sqrt(length(v))
        rule stop(x) = z(x[1..{half}]) > {early} or z(x) > {late}
    """
    drift = effect * mp.sqrt(half)
    neither = mp.quad(
        lambda u: mp.npdf(u - drift) * mp.ncdf(late * mp.sqrt(2) - u - drift), [-12, -4, 0, early]
    )
    return program, [Is(f"risk(stop, mu = {at(effect)})", 1 - neither)]


@maker("reduction")
def power_of_the_t_test(dice):
    at, sd = dice.units()
    n, effect, cut = dice.choice([3, 6, 12, 40]), dice.number(0, 1), dice.number(1.7, 3.2)
    program = f"""
        model m(mu in Real, s in (0, inf)) {{ x ~ iid(Normal(mu, sd = s), {n}) }}
        {ALARM.format("mu, s")}
        rule test(x) = (mean(x) - {at(0)}) / (stdev(x) / sqrt({n})) > {cut}
    """
    k = mp.mpf(n - 1) / 2

    def rejects(s):
        density = 2 * k**k / mp.gamma(k) * s ** (2 * k - 1) * mp.exp(-k * s * s)
        return density * mp.ncdf(effect * mp.sqrt(n) - cut * s)

    truth = mp.quad(rejects, [0, 0.5, 1, 1.5, 3, 10])
    return program, [Is(f"risk(test, mu = {at(effect)}, s = {sd})", truth)]


@maker("reduction")
def a_mean_with_a_rare_guard(dice):
    at, sd = dice.units()
    n, limit = dice.choice([5, 20, 50]), dice.number(3, 6)
    program = f"""
        model m(mu in Real) {{ x ~ iid(Normal(mu, sd = {sd}), {n}) }}
        {ALARM.format("mu")}
        rule any_out(x) = max(x) > {at(limit)}
    """
    return program, [Is(f"risk(any_out, mu = {at(0)})", 1 - mp.ncdf(limit) ** n)]


@maker("pairs")
def a_sample_against_separate_lines(dice):
    scale, cut = dice.size(1e-5, 1e6), dice.number(0.5, 3)
    law, t = dice.choice(
        [
            ("Exponential(scale = t)", scale),
            ("Gamma(2.5, scale = t)", scale),
            (f"Normal(t, sd = {scale})", scale),
            ("Poisson(t)", dice.size(0.2, 30)),
            ("Uniform(0, t)", scale),
        ]
    )
    program = f"""
        model sample(t in (0, inf)) {{ x ~ iid({law}, 2) }}
        model lines(t in (0, inf)) {{ u ~ {law}; v ~ {law} }}
        loss relative(t, a) = abs(a / t - 1)
        rule one(x) = if x[1] > {cut} * {t} then x[1] else mean(x)
        rule two(u, v) = if u > {cut} * {t} then u else (u + v) / 2
    """
    return program, [
        Agree(f"risk(one, model = sample, t = {t})", f"risk(two, model = lines, t = {t})")
    ]


@maker("illegal-action")
def a_rule_that_leaves_the_actions(dice):
    at, sd = dice.units()
    place, width = dice.number(-2, 3), dice.size(1e-5, 0.01)
    query = dice.choice(
        [f"risk(r, t = {at(1)})", "worst_risk(r).value", "admissibility(r).verdict"]
    )
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}); y ~ Normal(t, sd = {sd}) }}
        loss l(t, a in [0, inf)) = (a - t)^2
        rule r(x, y) = if abs(x - {at(place)}) < {width} * {sd} then -1 else abs(x + y) / 2
    """
    return program, [Invalid(query)]


@maker("ends")
def presence_at_a_closed_end(dice):
    n, exposure = dice.randint(1, 40), dice.size(1e-3, 1e4)
    model = dice.choice(
        [f"[0, inf)) {{ x ~ Poisson({exposure} * t) }}", f"[0, 1]) {{ x ~ Binomial({n}, t) }}"]
    )
    program = f"""
        model m(t in {model}
        loss squared(t, a) = (a - {dice.choice(["sign(t)", "(t > 0)", "(t != 0)"])})^2
        rule seen(x) = x > 0
    """
    return program, [Among("admissibility(seen).verdict", ("admissible", "unknown"))]
