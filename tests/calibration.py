"""Simulation-based calibration of the default sampler: the truth's rank among the draws must be uniform."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import pmlik

NORMAL = ("Normal(0, 1)", stats.norm())
SCALE = ("LogNormal(0, 0.5)", stats.lognorm(0.5))
SHAPE = ("Gamma(4, 1)", stats.gamma(4))
SHARE = ("Beta(5, 2)", stats.beta(5, 2))


def _iid(family, priors, simulate):
    return priors, lambda n, rng, **truth: ({"data": simulate(n, rng, **truth), "family": family}, pmlik.iid)


def _logistic(n, rng, Intercept, x):
    column = rng.normal(size=n)
    data = {"x": column, "y": rng.binomial(1, special.expit(Intercept + x * column))}
    return {"formula": "y ~ x", "data": data, "family": "bernoulli"}, pmlik.regression


def _censored(n, rng, alpha, beta):
    y = beta * rng.weibull(alpha, n)
    return {"data": np.minimum(y, 1.2), "family": "weibull", "event": y < 1.2}, pmlik.iid


def _grouped(n, rng, **truth):
    g = np.arange(n) % 5
    data = {"g": g, "y": rng.poisson(np.exp(truth["Intercept"] + truth["sd(g)"] * rng.normal(size=5)[g]))}
    return {"formula": "y ~ (1|g)", "data": data, "family": "poisson"}, pmlik.regression


MODELS = {
    "normal": _iid("normal", {"mu": NORMAL, "sigma": SCALE}, lambda n, rng, mu, sigma: rng.normal(mu, sigma, n)),
    "student_t": _iid(
        "student_t",
        {"nu": SHAPE, "mu": NORMAL, "sigma": SCALE},
        lambda n, rng, nu, mu, sigma: mu + sigma * rng.standard_t(nu, n),
    ),
    "skew_normal": _iid(
        "skew_normal",
        {"mu": NORMAL, "sigma": SCALE, "alpha": ("Normal(0, 3)", stats.norm(0, 3))},
        lambda n, rng, mu, sigma, alpha: stats.skewnorm.rvs(alpha, mu, sigma, n, random_state=rng),
    ),
    "laplace": _iid("laplace", {"mu": NORMAL, "b": SCALE}, lambda n, rng, mu, b: rng.laplace(mu, b, n)),
    "gamma": _iid("gamma", {"alpha": SHAPE, "beta": SCALE}, lambda n, rng, alpha, beta: rng.gamma(alpha, 1 / beta, n)),
    "negative_binomial": _iid(
        "negative_binomial",
        {"mu": SHAPE, "alpha": SCALE},
        lambda n, rng, mu, alpha: rng.negative_binomial(alpha, alpha / (alpha + mu), n),
    ),
    "zero_inflated_poisson": _iid(
        "zero_inflated_poisson",
        {"psi": SHARE, "mu": SHAPE},
        lambda n, rng, psi, mu: rng.poisson(mu, n) * (rng.random(n) < psi),
    ),
    "logistic regression": ({"Intercept": NORMAL, "x": ("StudentT(nu=4, sigma=2)", stats.t(4, 0, 2))}, _logistic),
    "censored weibull": ({"alpha": SCALE, "beta": SCALE}, _censored),
    "poisson random intercepts": ({"Intercept": NORMAL, "sd(g)": ("HalfNormal(1)", stats.halfnorm())}, _grouped),
}


class Calibration(NamedTuple):
    """``ranks`` is over (fit, parameter). The others count fits."""

    ranks: np.ndarray
    by_nuts: int
    warned: int

    @property
    def p_values(self):
        return stats.kstest(self.ranks, "uniform").pvalue

    @property
    def coverage(self):
        """Of each parameter's central 90% interval."""
        return (abs(self.ranks - 0.5) < 0.45).mean(axis=0)


def calibrate(name, n, repeats):
    priors, simulate = MODELS[name]
    rng, ranks, by_nuts, warned = np.random.default_rng([n, len(name)]), [], 0, 0
    for _ in range(repeats):
        truth = {key: scipy.rvs(random_state=rng) for key, (_, scipy) in priors.items()}
        options, builder = simulate(n, rng, **truth)
        model = builder(**options, priors={key: text for key, (text, _) in priors.items()})
        with warnings.catch_warnings(record=True, action="always", category=pmlik.PmlikWarning) as caught:
            tree = model.sample(random_seed=rng, log_likelihood=False, progressbar=False)
        ranks.append([(tree["posterior"][key].values < value).mean() for key, value in truth.items()])
        by_nuts, warned = by_nuts + (tree.attrs["method"] == "nuts"), warned + bool(caught)
    return Calibration(np.array(ranks), by_nuts, warned)
