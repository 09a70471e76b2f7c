"""Simulation-based calibration of the default sampler: the truth's rank among the draws must be uniform."""

import warnings
from collections import Counter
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
}


class Calibration(NamedTuple):
    """``ranks`` is over (fit, parameter). The others count fits."""

    ranks: np.ndarray
    methods: Counter
    warned: int

    @property
    def p_values(self):
        return stats.kstest(self.ranks, "uniform").pvalue

    @property
    def coverage(self):
        """Of each parameter's central 90% interval."""
        return (abs(self.ranks - 0.5) < 0.45).mean(axis=0)


def _calibration(simulated, repeats, rng):
    """``simulated`` gives a model, and the true values of some of its variables' first entries."""
    ranks, methods, warned = [], Counter(), 0
    for _ in range(repeats):
        model, truth = simulated(rng)
        with warnings.catch_warnings(record=True, action="always", category=pmlik.PmlikWarning) as caught:
            tree = model.sample(random_seed=rng, log_likelihood=False, progressbar=False)
        draws = {key: tree["posterior"][key].values.reshape(4000, -1)[:, : np.size(truth[key])] for key in truth}
        ranks.append(np.concatenate([(draws[key] < value).mean(axis=0) for key, value in truth.items()]))
        methods[tree.attrs["method"]] += 1
        warned += bool(caught)
    return Calibration(np.array(ranks), methods, warned)


def calibrate(name, n, repeats):
    priors, simulate = MODELS[name]

    def simulated(rng):
        truth = {key: scipy.rvs(random_state=rng) for key, (_, scipy) in priors.items()}
        options, builder = simulate(n, rng, **truth)
        return builder(**options, priors={key: text for key, (text, _) in priors.items()}), truth

    return _calibration(simulated, repeats, np.random.default_rng([n, len(name)]))


def _five_groups(rng):
    g, intercept, sd = np.arange(60) % 5, rng.normal(), abs(rng.normal())
    effects = sd * rng.normal(size=5)
    rows = {"g": g, "y": rng.poisson(np.exp(intercept + effects[g]))}
    model = pmlik.regression("y ~ (1|g)", rows, "poisson", priors={"Intercept": NORMAL[0], "sd(g)": "HalfNormal(1)"})
    return model, {"Intercept": intercept, "sd(g)": sd, "1|g": effects[0]}


def _slopes(rng):
    g, x, (intercept, slope), sds = np.arange(96) % 12, rng.normal(size=96), rng.normal(size=2), abs(rng.normal(size=2))
    corr, sigma = 2 * rng.beta(2, 2) - 1, SCALE[1].rvs(random_state=rng)
    effects = rng.multivariate_normal([0, 0], [[1, corr], [corr, 1]], 12) * sds
    y = intercept + effects[g, 0] + (slope + effects[g, 1]) * x + sigma * rng.normal(size=96)
    priors = {"Intercept": NORMAL[0], "x": NORMAL[0], "sd(g)": "HalfNormal(1)", "corr(g)": "LKJCorr(eta=2)"}
    model = pmlik.regression("y ~ x + (1 + x|g)", {"g": g, "x": x, "y": y}, priors=priors | {"sigma": SCALE[0]})
    return model, {
        "Intercept": intercept,
        "x": slope,
        "sd(g)": sds,
        "corr(g)": corr,
        "sigma": sigma,
        "effects|g": effects[0],
    }


def _crossed(rng):
    (a, b), intercept, sds = np.divmod(np.arange(360), 6), rng.normal(), abs(rng.normal(size=2)) * [2, 1]
    of_a, of_b = sds[0] * rng.normal(size=60), sds[1] * rng.normal(size=6)
    rows = {"a": a, "b": b, "y": rng.binomial(1, special.expit(intercept + of_a[a] + of_b[b]))}
    priors = {"Intercept": NORMAL[0], "sd(a)": "HalfNormal(2)", "sd(b)": "HalfNormal(1)"}
    model = pmlik.regression("y ~ (1|a) + (1|b)", rows, "bernoulli", priors=priors)
    return model, {"Intercept": intercept, "sd(a)": sds[0], "sd(b)": sds[1], "1|a": of_a[0], "1|b": of_b[0]}


MULTILEVEL = {
    "Poisson, 5 groups of 12": _five_groups,
    "normal random slopes, 12 groups of 8": _slopes,
    "binary, 60 × 6 crossed": _crossed,
}


def calibrate_multilevel(name, repeats):
    return _calibration(MULTILEVEL[name], repeats, np.random.default_rng(len(name)))
