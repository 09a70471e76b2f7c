"""Families on the positive numbers and the unit interval."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.families import special
from pmlik.families.family import Family
from pmlik.families.links import IDENTITY, LOG_OF_RECIPROCAL
from pmlik.families.sample import Sample

exponential = Family(
    "exponential",
    {"lam": "positive"},
    pm.Exponential,
    logsf=lambda y, lam: -lam * y,
    support="nonnegative",
    mean=lambda lam: 1 / lam,
    start=lambda s: {"lam": 1 / (s.mean or 1)},
    location="lam",
    links={"log": LOG_OF_RECIPROCAL},
    shape="log-concave",
)


def gamma_by_mean(mu: Any, alpha: Any) -> dict[str, Any]:
    return {"alpha": alpha, "beta": alpha / mu}


gamma = Family(
    "gamma",
    {"alpha": "positive", "beta": "positive"},
    pm.Gamma,
    logcdf=lambda y, alpha, beta: special.log_gammainc(alpha, beta * y),
    logsf=lambda y, alpha, beta: special.log_gammaincc(alpha, beta * y),
    support="positive",
    mean=lambda alpha, beta: alpha / beta,
    start=lambda s: {"alpha": (s.mean / s.sd) ** 2, "beta": s.mean / s.sd**2},
    contains={"exponential": None},
    shape="unimodal",
).reparametrised(
    gamma_by_mean,
    parameters={"mu": "positive", "alpha": "positive"},
    mean=lambda mu, alpha: mu,
    start=lambda s: {"alpha": (s.mean / s.sd) ** 2},
    dispersion=("alpha", -0.5),
    location="mu",
)

lognormal = Family(
    "lognormal",
    {"mu": "real", "sigma": "scale"},
    pm.LogNormal,
    logcdf=lambda y, mu, sigma: special.log_ndtr((pt.log(y) - mu) / sigma),
    logsf=lambda y, mu, sigma: special.log_ndtr((mu - pt.log(y)) / sigma),
    support="positive",
    mean=lambda mu, sigma: pt.exp(mu + sigma**2 / 2),
    start=lambda s: {"mu": s.log().mean, "sigma": s.log().sd},
    location="mu",
    links={"log": IDENTITY},
    shape="unimodal",
    working=(np.log, np.exp),
    quadratic=True,
)


def _weibull_start(sample: Sample) -> dict[str, float]:
    logs = sample.log()
    alpha = math.pi / math.sqrt(6) / logs.sd
    return {"alpha": alpha, "beta": np.exp(logs.mean + np.euler_gamma / alpha)}


weibull = Family(
    "weibull",
    {"alpha": "positive", "beta": "positive"},
    pm.Weibull,
    logcdf=lambda y, alpha, beta: special.log_one_minus_exp_minus_exp(alpha * pt.log(y / beta)),
    logsf=lambda y, alpha, beta: -((y / beta) ** alpha),
    support="positive",
    mean=lambda alpha, beta: beta * pt.exp(pt.gammaln(1 + 1 / alpha)),
    start=_weibull_start,
    contains={"exponential": None},
    location="beta",
    dispersion=("alpha", -1.0),
    falls_slowly=["beta"],
    shape="unimodal",
)


def _wald_logsf(y: Any, mu: Any, lam: Any) -> Any:
    root = pt.sqrt(lam / y)
    whole = special.log_ndtr(root * (1 - y / mu))
    return whole + pt.log1mexp(2 * lam / mu + special.log_ndtr(-root * (1 + y / mu)) - whole)


wald = Family(
    "wald",
    {"mu": "positive", "lam": "positive"},
    pm.Wald,
    logsf=_wald_logsf,
    support="positive",
    mean=lambda mu, lam: mu,
    start=lambda s: {"lam": s.mean**3 / s.sd**2},
    location="mu",
    levels_off=["mu"],
    dispersion=("lam", -0.5),
    shape="unimodal",
)
wald = replace(wald, regression=replace(wald, shape=None))  # each row's likelihood levels off, so several may peak


def _pareto_start(sample: Sample) -> dict[str, float]:
    alpha = 1 / sample.log().sd
    return {"alpha": alpha, "m": sample.y.min() * np.exp(-1 / (alpha * sample.weight.sum()))}


pareto = Family(
    "pareto",
    {"alpha": "positive", "m": "positive"},
    pm.Pareto,
    logsf=lambda y, alpha, m: pt.switch(y > m, alpha * pt.log(m / y), 0),
    support="positive",
    mean=lambda alpha, m: pt.switch(alpha > 1, alpha * m / (alpha - 1), np.inf),
    start=_pareto_start,
    bounds=lambda least, greatest: {"m": (0, least)},
    shape="unimodal",
)


def _beta_precision(sample: Sample) -> float:
    return max(sample.mean * (1 - sample.mean) / sample.sd**2 - 1, 0.1)


def beta_by_mean(mu: Any, nu: Any) -> dict[str, Any]:
    return {"alpha": mu * nu, "beta": (1 - mu) * nu}


beta = Family(
    "beta",
    {"alpha": "positive", "beta": "positive"},
    pm.Beta,
    logcdf=lambda y, alpha, beta: special.log_betainc(alpha, beta, pt.log(y) - pt.log1p(-y)),
    logsf=lambda y, alpha, beta: special.log_betainc(beta, alpha, pt.log1p(-y) - pt.log(y)),
    support="unit",
    mean=lambda alpha, beta: alpha / (alpha + beta),
    start=lambda s: {"alpha": s.mean * _beta_precision(s), "beta": (1 - s.mean) * _beta_precision(s)},
    shape="unimodal",
).reparametrised(
    beta_by_mean,
    parameters={"mu": "unit", "nu": "positive"},
    mean=lambda mu, nu: mu,
    start=lambda s: {"nu": _beta_precision(s)},
    dispersion=("nu", -0.5),
    location="mu",
)

FAMILIES = (exponential, gamma, lognormal, weibull, wald, pareto, beta)
