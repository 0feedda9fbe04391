"""Chances, posteriors and expectations: far tails, hidden modes, and forms that must agree."""

import mpmath as mp
import numpy as np

from hunt.cases import Agree, Is, listed, maker, short


@maker("range")
def chance_of_a_far_normal_tail(dice):
    at, sd = dice.units()
    z = dice.size(5, 300)
    law, tail = f"Normal({at(0)}, sd = {sd})", mp.ncdf(-z)
    return f"let law = {law}", [
        Is(f"law.P[x > {at(z)}]", tail),
        Is(f"log(law.cdf({at(-z)}))", mp.log(tail)),
        Is(f"law.E[(x - {at(0)}) / {sd} | x > {at(z)}]", mp.npdf(z) / tail),
    ]


@maker("range")
def far_too_few_counts(dice):
    mean, count = dice.size(200, 1e5), dice.randint(0, 40)
    n, p = int(dice.size(2000, 1e6)), dice.number(0.2, 0.8, 2)
    poisson = [mp.exp(-mean) * mean**k / mp.factorial(k) for k in range(count + 1)]
    binomial = mp.fsum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(count + 1))
    return "", [
        Is(f"Poisson({mean}).cdf({count})", mp.fsum(poisson)),
        Is(f"Poisson({mean}).P[x == {count} | x <= {count}]", poisson[-1] / mp.fsum(poisson)),
        Is(f"log(Binomial({n}, {p}).P[x <= {count}])", mp.log(binomial)),
    ]


@maker("range")
def survival_far_past_the_mean_life(dice):
    shape, scale = dice.size(0.3, 40), dice.size(1e-6, 1e7)
    age = short(scale * (shape + dice.size(5, 3000)))
    upper = mp.gammainc(shape, age / scale, regularized=True)
    density = (age / scale) ** (shape - 1) * mp.exp(-age / scale) / mp.gamma(shape) / scale
    return f"let life = Gamma({shape}, scale = {scale})", [
        Is(f"life.P[x > {age}]", upper),
        Is(f"life.density({age}) / life.P[x > {age}]", density / upper),
    ]


@maker("range")
def bayes_factor_of_a_long_record(dice):
    n = int(dice.size(1500, 1e5))
    x, a, b = int(n * dice.uniform(0.05, 0.3)), dice.number(1, 9, 2), dice.number(1, 9, 2)
    program = f"""
        model m(p in [0, 1]) {{ x ~ Binomial({n}, p) }}
        prior fair(p) ~ Point(0.8)
        let free = posterior(Beta({a}, {b}), x = {x}).normalizer
    """
    odds = (
        mp.beta(a + x, b + n - x) / mp.beta(a, b) / (mp.mpf("0.8") ** x * mp.mpf("0.2") ** (n - x))
    )
    return program, [Is(f"free / posterior(fair, x = {x}).normalizer", odds)]


@maker("range")
def assurance_of_a_trial(dice):
    at, sd = dice.units()
    effect, doubt, error = dice.number(-3, 6), dice.size(0.05, 20), dice.size(0.02, 3)
    prior = f"Normal({at(effect)}, sd = {short(doubt * sd, 9)})"
    power = f"Normal(0, sd = 1).cdf((x - {at(0)}) / {short(error * sd, 9)} - 1.96)"
    truth = mp.ncdf((effect / error - mp.mpf("1.96")) / mp.sqrt(1 + (doubt / error) ** 2))
    return "", [Is(f"{prior}.E[{power}]", truth)]


@maker("range")
def censored_lifetimes(dice):
    scale, failed, running = dice.size(1e-3, 1e6), dice.randint(1, 30), dice.randint(1, 3000)
    total, limit = short(scale * failed), short(scale * dice.uniform(0.5, 3))
    density = (
        f"rate^{failed - 1} * exp(-rate * {total})"
        f" * (1 - Exponential(rate = rate).cdf({limit}))^{running}"
    )
    exposure = total + running * limit
    return f"prior p(rate in (0, inf)) = {density}", [
        Is("p.E[rate]", failed / exposure),
        Is("log(mass(p))", mp.loggamma(failed) - failed * mp.log(exposure)),
    ]


@maker("range")
def entropy_of_a_sharp_posterior(dice):
    a, b, rate = dice.size(10, 1e9), dice.size(10, 1e9), dice.size(1e-5, 1e8)
    gamma = a - mp.log(rate) + mp.loggamma(a) + (1 - a) * mp.digamma(a)
    beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b) + (a + b - 2) * mp.digamma(a + b)
    beta -= (a - 1) * mp.digamma(a) + (b - 1) * mp.digamma(b)
    return "", [
        Is(f"entropy(Gamma({a}, rate = {rate}))", gamma),
        Is(f"entropy(Beta({a}, {b}))", beta),
    ]


@maker("error-covers")
def heavy_tails_near_the_centre_and_far_out(dice):
    df, t = dice.choice([1, 2, 3, 4.5, 30]), dice.size(1e-10, 1e6)
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    if t < 1:
        tail = 0.5 - mp.betainc(0.5, df / 2, 0, t * t / (df + t * t), regularized=True) / 2
    law = f"StudentT({df}, 0, scale = 1)"
    return "", [Is(f"{law}.cdf(-{t})", tail, 1e-15), Is(f"{law}.P[x <= {t}]", 1 - tail, 1e-15)]


@maker("tail")
def moments_of_claims(dice):
    shape, least = dice.number(1.01, 3.5), dice.size(1e-2, 1e7)
    layer = short(least * dice.size(2, 1e4))
    second = shape * least**2 / (shape - 2) if shape > 2 else mp.inf
    return f"let claim = Pareto({shape}, scale = {least})", [
        Is("claim.E[x^2]", second),
        Is(f"claim.E[max(x - {layer}, 0)]", layer * (least / layer) ** shape / (shape - 1)),
    ]


def _grid_mean(log_density, low, high):
    """By Gauss rules on 40,000 panels, each far narrower than a mode."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    grid = low + (high - low) * (np.arange(40_000)[:, None] + (nodes + 1) / 2) / 40_000
    logs = log_density(grid)
    masses = np.exp(logs - logs.max()) * weights
    return (masses * grid).sum() / masses.sum()


@maker("mode")
def frequency_of_a_signal(dice):
    unit, noise = dice.choice([1e-6, 1e-3, 1, 3600]), dice.size(0.02, 0.2)
    times = [short(dice.uniform(0, 60) * unit) for _ in range(dice.randint(6, 14))]
    top = short(6 / unit)
    true = dice.uniform(0.1, 0.95) * top
    seen = [short(mp.sin(true * t) + dice.gauss(0, float(noise)), 2) for t in times]
    program = f"""
        model m(w in (0, {top})) {{ y ~ Normal(sin(w * {listed(times)}), sd = {noise}) }}
        prior flat(w in (0, {top})) = 1
    """

    def log_density(w):
        misfits = ((np.sin(w * float(t)) - float(y)) ** 2 for t, y in zip(times, seen, strict=True))
        return -sum(misfits) / (2 * float(noise) ** 2)

    truth = _grid_mean(log_density, 0, float(top))
    return program, [Is(f"posterior(flat, y = {listed(seen)}).E[w]", truth, 1e-10)]


@maker("mode")
def position_of_a_spectral_line(dice):
    at, sd = dice.units()
    count, place = dice.randint(30, 120), dice.uniform(3, 27)
    seen = [short(4 / (1 + 9 * (k - place) ** 2) + dice.gauss(0, 0.1), 2) for k in range(count)]
    program = f"""
        let channels = [{at(0)} + {sd} * k for k in 0..{count - 1}]
        let line(c) = 4 / (1 + 9 * ((channels - c) / {sd})^2)
        model m(c in ({at(0)}, {at(count)})) {{ y ~ Normal(line(c), sd = 0.1) }}
        prior flat(c in ({at(0)}, {at(count)})) = 1
    """

    def log_density(c):
        return -50 * sum((4 / (1 + 9 * (k - c) ** 2) - float(y)) ** 2 for k, y in enumerate(seen))

    truth = _grid_mean(log_density, 0, count)
    return program, [
        Is(f"posterior(flat, y = {listed(seen)}).E[(c - {at(0)}) / {sd}]", truth, 1e-10)
    ]


@maker("mode")
def a_prior_with_a_remote_part(dice):
    at, sd = dice.units()
    far, width, share = dice.size(30, 900), dice.size(0.001, 1), dice.size(1e-9, 0.1, 1)
    x = short(far * dice.uniform(0.3, 0.9))
    parts = [(1 - share, 0, 1), (share, far, width)]
    masses = [w * mp.npdf(x, m, mp.sqrt(1 + s * s)) for w, m, s in parts]
    means = [(m + x * s * s) / (1 + s * s) for _, m, s in parts]
    program = f"""
        model m(t in Real) {{ x ~ Normal(t, sd = {sd}) }}
        let remote = Normal({at(far)}, sd = {short(width * sd, 9)})
        prior p(t) ~ (1 - {share}) * Normal({at(0)}, sd = {sd}) + {share} * remote
    """
    truth = mp.fdot(masses, means) / mp.fsum(masses)
    return program, [Is(f"posterior(p, x = {at(x)}).E[(t - {at(0)}) / {sd}]", truth)]


@maker("pairs")
def a_rate_and_its_logarithm(dice):
    exposure, count, spread = dice.size(1e-3, 1e8), dice.randint(0, 400), dice.size(0.3, 8)
    centre = short(mp.log(dice.size(0.1, 100) / exposure))
    program = f"""
        model direct(r in (0, inf)) {{ x ~ Poisson({exposure} * r) }}
        model logged(u in Real) {{ x ~ Poisson({exposure} * exp(u)) }}
        let one = posterior(LogNormal({centre}, sdlog = {spread}), model = direct, x = {count})
        let two = posterior(Normal({centre}, sd = {spread}), model = logged, x = {count})
    """
    return program, [
        Agree("one.E[r]", "two.E[exp(u)]"),
        Agree("one.normalizer", "two.normalizer"),
        Agree("one.quantile[r, 0.9]", "exp(two.quantile[u, 0.9])"),
    ]


@maker("pairs")
def a_robust_posterior_from_a_sample_and_from_lines(dice):
    at, sd = dice.units()
    family = dice.choice(["Cauchy(t,", "Laplace(t,", "Logistic(t,", "StudentT(3, t,"])
    data = [short(dice.gauss(0, 1) * dice.choice([1, 1, 40])) for _ in range(3)]
    law = f"{family} scale = {sd})"
    program = f"""
        model sample(t in Real) {{ x ~ iid({law}, 3) }}
        model lines(t in Real) {{ u ~ {law}; v ~ {law}; w ~ {law} }}
        model standard(t in Real) {{ x ~ iid({family} scale = 1), 3) }}
        prior flat(t in Real) = 1
        let mean(p) = p.E[t]
        let one = posterior(flat, model = sample, x = {listed(map(at, data))})
    """
    u, v, w = map(at, data)
    return program, [
        Agree("mean(one)", f"mean(posterior(flat, model = lines, u = {u}, v = {v}, w = {w}))"),
        Agree(f"one.sd[t] / {sd}", f"posterior(flat, model = standard, x = {listed(data)}).sd[t]"),
    ]


@maker("range")
def the_evidence_for_a_decay_of_unknown_height(dice):
    time, seen, scale = dice.size(0.5, 8), dice.size(2, 40), dice.size(5, 50)
    program = f"""
        model m(k in (0, inf), h in (0, inf)) {{ y ~ Normal(h * exp(-k * {time}), sd = 1) }}
        prior g {{ k ~ Exponential(scale = 1); h ~ Exponential(scale = {scale}) }}
    """

    def given(k):
        rate = mp.exp(k * time) / scale
        return rate * mp.exp(rate**2 / 2 - rate * seen - k) * mp.ncdf(seen - rate)

    # Beyond `far` the signal is nothing, and the reading is noise alone.
    far = 35 / time
    with mp.workdps(60):
        truth = mp.quad(given, mp.linspace(0, far, 36)) + mp.exp(-far) * mp.npdf(seen)
    return program, [Is(f"posterior(g, y = {seen}).normalizer", truth, 1e-11)]


@maker("edge")
def chance_of_the_greatest_payout(dice):
    mean, share = dice.size(50, 1e5), dice.number(0.5, 0.95, 2)
    excess, cover = short(mean * dice.uniform(0.1, 1), 2), short(mean * dice.uniform(0.5, 3), 3)
    top, chance = short(share * cover, 15), mp.exp(-(excess + cover) / mean)
    return f"let claim = Exponential(scale = {mean})", [
        Is(f"claim.P[{share} * min(max(x - {excess}, 0), {cover}) >= {top}]", chance),
        Is(f"claim.P[max(x - {excess}, 0) - max(x - {excess} - {cover}, 0) < {cover}]", 1 - chance),
    ]
