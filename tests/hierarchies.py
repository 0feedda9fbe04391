"""Beta-binomial hierarchies, with their posteriors on a fixed grid."""

import numpy as np
from scipy import special

SMALL = [1, 4, 2, 7, 0], [10, 12, 9, 15, 11]
BICYCLES = [16, 9, 10, 13, 19, 20, 18, 17, 35, 55], [74, 99, 58, 70, 122, 77, 104, 129, 308, 119]
# Both are uniform in the mean and in 1 / sqrt(a + b).
BY_SHAPES = """prior hyper(h in (0, inf)^2) = (h[1] + h[2])^(-5/2)
prior g { h ~ hyper; t ~ iid(Beta(h[1], h[2]), J) }"""
BY_MEAN = """prior g {
  m ~ Uniform(0, 1); s ~ Lebesgue((0, inf)); t ~ iid(Beta(m / s^2, (1 - m) / s^2), J)
}"""


def binomials(prior, y, n):
    return f"""let J = {len(y)}
    model groups(t in (0, 1)^J) {{ y ~ Binomial({n}, t) }}
    {prior}
    let post = posterior(g, y = {y})"""


def grid(edges):
    nodes, weights = np.polynomial.legendre.leggauss(14)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def shapes_and_weights(y, n):
    """On a grid in the log-odds of the mean and in log(a + b)."""
    # Where a + b is large, the chance of t < 0.1 steps at a mean of 0.1.
    step = special.logit(0.1) + np.r_[0, 3.0 ** -np.r_[1:13], -(3.0 ** -np.r_[1:13])]
    u, du = grid(np.sort(np.r_[-40:-4:3, -4:3:0.5, 3:30:3, step]))
    v, dv = grid(np.r_[-16:-2:2, -2:8:1, 8:80:4])
    a, b = np.outer(special.expit(u), np.exp(v)), np.outer(special.expit(-u), np.exp(v))
    logs = np.log(a * b * (a + b) ** -2.5 * np.outer(du, dv))
    y, n = np.array(y), np.array(n)
    for j in range(n.max()):
        for z, count in ((a, sum(y > j)), (b, sum(n - y > j)), (a + b, -sum(n > j))):
            logs += count * np.log(z + j)
    return a, b, special.softmax(logs)


def covers(found, expected):
    return abs(found.value - expected) <= found.error + 1e-13 and found.error < 1e-8
