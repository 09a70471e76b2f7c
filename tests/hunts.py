"""Awkward data for every family and link, and small samples for every family with a scale."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import special, stats

import pmlik
from pmlik.families import FAMILIES
from tests.cases import REGRESSIONS

TRIALS = 12


def _inflated(rng, y):
    return y * (rng.random(len(y)) < 0.75)


def _negative_binomial(rng, mu):
    return rng.poisson(rng.gamma(3, mu / 3))


def _categories(rng, scores):
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


# A response for each value of the location. For the families of categories, that is the linear predictor.
DRAWS = {
    "normal": lambda rng, mu: mu + rng.normal(size=len(mu)),
    "student_t": lambda rng, mu: mu + rng.standard_t(4, len(mu)),
    "cauchy": lambda rng, mu: mu + rng.standard_cauchy(len(mu)),
    "laplace": lambda rng, mu: rng.laplace(mu),
    "logistic": lambda rng, mu: rng.logistic(mu),
    "skew_normal": lambda rng, mu: stats.skewnorm.rvs(3, mu, random_state=rng),
    "gumbel": lambda rng, mu: rng.gumbel(mu),
    "gev": lambda rng, mu: stats.genextreme.rvs(-0.1, mu, random_state=rng),
    "generalized_pareto": lambda rng, sigma: stats.genpareto.rvs(0.1, scale=sigma, random_state=rng),
    "exponential": lambda rng, mu: rng.exponential(mu),
    "gamma": lambda rng, mu: rng.gamma(4, mu / 4),
    "lognormal": lambda rng, mu: mu * rng.lognormal(0, 1, len(mu)),
    "weibull": lambda rng, mu: mu * rng.weibull(1.5, len(mu)),
    "wald": lambda rng, mu: rng.wald(mu, 8),
    "beta": lambda rng, mu: rng.beta(12 * mu, 12 * (1 - mu)).clip(1e-12, 1 - 1e-12),
    "hurdle_gamma": lambda rng, mu: _inflated(rng, DRAWS["gamma"](rng, mu)),
    "zero_one_inflated_beta": lambda rng, mu: np.maximum(
        _inflated(rng, DRAWS["beta"](rng, mu)), rng.random(len(mu)) < 0.1
    ),
    "poisson": lambda rng, mu: rng.poisson(mu),
    "negative_binomial": _negative_binomial,
    "geometric": lambda rng, mu: rng.geometric(1 / mu.clip(1)),
    "zero_inflated_poisson": lambda rng, mu: _inflated(rng, rng.poisson(mu)),
    "zero_inflated_negative_binomial": lambda rng, mu: _inflated(rng, _negative_binomial(rng, mu)),
    "hurdle_poisson": lambda rng, mu: _inflated(rng, rng.poisson(mu).clip(1)),
    "bernoulli": lambda rng, p: rng.binomial(1, p),
    "binomial": lambda rng, p: rng.binomial(TRIALS, p),
    "beta_binomial": lambda rng, p: rng.binomial(TRIALS, rng.beta(4 * p, 4 * (1 - p))),
    "categorical": lambda rng, eta: _categories(rng, np.outer(eta, [0, 0.5, 1])),
    "ordered_logistic": lambda rng, eta: np.searchsorted([-1, 0.5, 2], rng.logistic(eta)),
    "ordered_probit": lambda rng, eta: np.searchsorted([-1, 0.5, 2], rng.normal(eta)),
}
assert DRAWS.keys() == set(REGRESSIONS)
AWKWARD = ["skewed", "outlying", "censored", "truncated", "offset", "steep"]


def form(name):
    return FAMILIES[name].regression or FAMILIES[name]


def links(name):
    return list(form(name).links_for(form(name).location))


def _location(name, link, effect):
    """The linear predictor is a typical value plus an effect, bent where it would leave the link's range."""
    support, domain = form(name).support, form(name).domains[form(name).location]
    if support == "category":
        return effect
    if name == "geometric":
        return 1 + np.exp(1 - effect.clip(-6, 6)) if link == "logit" else np.exp(1.5 + effect.clip(-1.4, 8))
    if domain.high == 1:
        inverses = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
        inverses |= {
            "log": lambda eta: np.exp((eta / 3 - 1.2).clip(max=-0.2)),
            "identity": lambda eta: 0.5 + np.tanh(eta / 3) / 3,
        }
        return inverses[link](effect.clip(-30, 30)).clip(1e-4, 1 - 1e-4)
    if link == "log":
        return np.exp(1.5 + effect.clip(-8, 8))
    return 8 + effect if domain.low < 0 else (8 + effect).clip(1)


def awkward(name, link, kind, seed, n=300):
    """A regression of this kind, or None where the family has none."""
    rng, family = np.random.default_rng(seed), form(name)
    has_tails = family.can_be_censored and not family.is_ordinal  # a limit would leave some outcomes unseen
    if (kind in ("censored", "truncated") and not has_tails) or (name, kind) == ("categorical", "offset"):
        return None
    x = rng.lognormal(0, 2, n) if kind == "skewed" else rng.normal(size=n)
    effect = {"skewed": x - 1.5, "steep": 6 * x}.get(kind, 0.5 * x)
    frame, options = pd.DataFrame({"x": x, "g": rng.choice(list("abc"), n)}), {}
    if kind == "offset":
        is_additive = link == "identity" and family.support == "real"
        has_little_room = link in ("identity", "log") and family.domains[family.location].high == 1
        frame["o"] = rng.normal(0, 50 if is_additive else 0.02 if has_little_room else 1, n)
        effect, options = effect + frame["o"].to_numpy(), {"offset": "o"}
    frame["y"] = DRAWS[name](rng, _location(name, link, effect))
    if kind == "outlying":
        frame.loc[frame["y"].idxmax(), "x"] = 999
    if kind == "censored":
        limit = np.quantile(frame["y"], 0.35 if family.values.discrete or family.values.atoms else 0.15, method="lower")
        frame["seen"], options = frame["y"] <= limit, {"event": "seen"}
        frame["y"] = frame["y"].clip(upper=limit)
    if kind == "truncated":
        low = np.quantile(frame["y"], 0.5, method="lower")
        frame, options = frame[frame["y"] >= low], {"truncation": (low, None)}
    return pmlik.regression("y ~ x + g", frame, name, link=link, trials=TRIALS if family.trials else None, **options)


def interior_mle(model):
    """None where there is no MLE inside the domain, as the rule for default priors then does not apply."""
    mle = model.source.mle.attempt()
    return None if isinstance(mle, pmlik.FitError) or mle.boundary else mle


def profile_errors(fit):
    """For the labels that a kink leaves without a standard error."""
    return {label: np.ptp(fit.interval(label, 0.683)) / 2 for label in fit.se.index[fit.se.isna()]}


# The scale's label and its true value.
SCALES = {
    "normal": ("sigma", 1),
    "student_t": ("sigma", 1),
    "cauchy": ("beta", 1),
    "laplace": ("b", 1),
    "logistic": ("s", 1),
    "skew_normal": ("sigma", 1),
    "gumbel": ("beta", 1),
    "gev": ("sigma", 1),
    "gamma": ("alpha", 4),
    "lognormal": ("sigma", 1),
    "weibull": ("alpha", 1.5),
    "wald": ("lam", 8),
    "beta": ("nu", 12),
    "negative_binomial": ("alpha", 3),
    "beta_binomial": ("nu", 4),
}


# With 15 rows and 5 coefficients these shapes have no regular MLE, so they are held at their true values.
SHAPES = {"student_t": {"nu": 4}, "skew_normal": {"alpha": 3}, "gev": {"xi": 0.1}}


def coverage(name, repeats, adjustments=(True,), n=15):
    """With 5 coefficients, by label and ``adjust``: the share of 95% intervals that cover, and their number.

    The labels are a slope and the scale. A sample with no MLE, or an end that is NaN, is not counted.
    """
    rng, truths = np.random.default_rng([n, len(name)]), dict([("a", 0), SCALES[name]])
    hits = {(label, adjust): [] for label in truths for adjust in adjustments}
    options = {"trials": TRIALS if form(name).trials else None, "fixed": SHAPES.get(name)}
    for _ in range(repeats):
        frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("acde"))
        frame["y"] = DRAWS[name](rng, _location(name, links(name)[0], np.zeros(n)))
        with warnings.catch_warnings(action="ignore", category=pmlik.PmlikWarning), suppress(pmlik.FitError):
            fit = pmlik.regression("y ~ a + c + d + e", frame, name, **options).find_MLE()
            for (label, adjust), own in hits.items():
                low, high = fit.interval(label, adjust=adjust)
                own += [] if np.isnan([low, high]).any() else [low <= truths[label] <= high]
    return {key: (np.mean(each), len(each)) for key, each in hits.items()}
