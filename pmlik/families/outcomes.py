"""Families of successes and of categories."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.algebra.series import log_beta_binomial_series
from pmlik.domains import Simplex
from pmlik.families import special
from pmlik.families.family import Family
from pmlik.families.links import LOG_RATIOS
from pmlik.families.sample import Sample

_LEAST_SHAPE = 1e-60

bernoulli = Family(
    "bernoulli",
    {"p": "unit"},
    pm.Bernoulli,
    draw=lambda rng, p: (rng.random(p.shape) < p).astype(np.int64),
    support="binary",
    mean=lambda p: p,
    start=lambda s: {"p": s.rate},
    location="p",
    shape="log-concave",
)

binomial = Family(
    "binomial",
    {"p": "unit"},
    pm.Binomial,
    logcdf=lambda y, n, p: special.log_betainc(n - y, y + 1, pt.log(1 - p) - pt.log(p)),
    logsf=lambda y, n, p: special.log_betainc(y + 1, n - y, pt.log(p) - pt.log(1 - p)),
    support="count",
    trials=True,
    mean=lambda n, p: n * p,
    start=lambda s: {"p": s.rate},
    location="p",
    shape="log-concave",
)


def _beta_binomial_logp(y: Any, n: Any, alpha: Any, beta: Any) -> Any:
    """The binomial limit plus terms that vanish as alpha and beta grow."""
    ways = pt.gammaln(n + 1) - pt.gammaln(y + 1) - pt.gammaln(n - y + 1)
    excess = special.log_rising(alpha, y) + special.log_rising(beta, n - y) - special.log_rising(alpha + beta, n)
    return ways + excess - y * pt.log1p(beta / alpha) - (n - y) * pt.log1p(alpha / beta)


def _beta_binomial_logcdf(y: Any, n: Any, alpha: Any, beta: Any) -> Any:
    log_zero = special.log_rising(beta, n) - special.log_rising(alpha + beta, n) - n * pt.log1p(alpha / beta)
    return log_zero + log_beta_binomial_series(y, n, alpha, beta)


def _beta_binomial_precision(sample: Sample) -> float:
    p, n = sample.rate, sample.trials
    excess = sample.average((sample.y - n * p) ** 2 / (p * (1 - p)) - n)
    return 1 / np.clip(excess / max(sample.average(n * (n - 1)), 1), 0.01, 0.9) - 1


def beta_shapes(mu: Any, nu: Any) -> dict[str, Any]:
    """Kept off 0, to which a far predictor would round one of them."""
    return {"alpha": mu * nu + _LEAST_SHAPE, "beta": (1 - mu) * nu + _LEAST_SHAPE}


beta_binomial = Family(
    "beta_binomial",
    {"alpha": "positive", "beta": "positive"},
    pm.BetaBinomial,
    logp=_beta_binomial_logp,
    logcdf=_beta_binomial_logcdf,
    logsf=lambda y, n, alpha, beta: _beta_binomial_logcdf(n - y - 1, n, beta, alpha),
    tails_are_sums=True,
    support="count",
    trials=True,
    mean=lambda n, alpha, beta: n * alpha / (alpha + beta),
    start=lambda s: {"alpha": s.rate * _beta_binomial_precision(s), "beta": (1 - s.rate) * _beta_binomial_precision(s)},
    levels_off=["alpha", "beta"],
    contains={"binomial": "nu"},
).reparametrised(
    lambda n, mu, nu: {"n": n, **beta_shapes(mu, nu)},
    parameters={"mu": "unit", "nu": "positive"},
    mean=lambda n, mu, nu: n * mu,
    start=lambda s: {"mu": s.rate, "nu": _beta_binomial_precision(s)},
    location="mu",
    levels_off=["nu"],
    dispersion=("nu", None),
)


def pick(y: Any, options: Any) -> Any:
    """Entry y of the last axis, or 0 where there is none."""
    return sum(pt.switch(pt.eq(y, k), options[..., k], 0) for k in range(options.type.shape[-1]))


categorical = Family(
    "categorical",
    {"p": Simplex()},
    pm.Categorical,
    logp=lambda y, p: pick(y, pt.log(p)),
    support="category",
    start=lambda s: {"p": s.shares()},
    coords=lambda levels: {"p": {"level": levels}},
    location="p",
    links={"logit": LOG_RATIOS},
    shape="log-concave",
)

FAMILIES = (bernoulli, binomial, beta_binomial, categorical)
