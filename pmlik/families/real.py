"""Families on the real line."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.families import special
from pmlik.families.family import Family
from pmlik.families.sample import Sample


def _symmetric(log_cdf: Any, location: str, scale: str) -> dict[str, Any]:
    """Both tails of a symmetric family, from its standard form's lower tail."""

    def tail(sign: int) -> Any:
        def function(y: Any, **others: Any) -> Any:
            return log_cdf(sign * (y - others.pop(location)) / others.pop(scale), **others)

        return function

    return {"logcdf": tail(1), "logsf": tail(-1)}


def _half_range(sample: Sample) -> float:
    return np.ptp(sample.quantile([0.25, 0.75])) / 2 or sample.sd


normal = Family(
    "normal",
    {"mu": "real", "sigma": "scale"},
    pm.Normal,
    **_symmetric(special.log_ndtr, "mu", "sigma"),
    mean=lambda mu, sigma: mu,
    location="mu",
    shape="unimodal",
    quadratic=True,
)


def _student_t_logp(y: Any, nu: Any, mu: Any, sigma: Any) -> Any:
    constant = special.log_rising(nu / 2, 0.5) - math.log(2 * math.pi) / 2 - pt.log(sigma)
    return constant - (nu + 1) / 2 * pt.log1p((y - mu) ** 2 * (1 / (nu * sigma**2)))


def _student_t_logcdf(z: Any, nu: Any) -> Any:
    return special.log_betainc(nu / 2, nu / 2, 2 * pt.arcsinh(z / pt.sqrt(nu)))


student_t = Family(
    "student_t",
    {"nu": "positive", "mu": "real", "sigma": "scale"},
    pm.StudentT,
    logp=_student_t_logp,
    **_symmetric(_student_t_logcdf, "mu", "sigma"),
    mean=lambda nu, mu, sigma: mu,
    start=lambda s: {"nu": 5.0, "mu": s.quantile(0.5), "sigma": 1.4 * _half_range(s)},
    priors=lambda s: {"nu": "Gamma(alpha=2, beta=0.1)"},
    location="mu",
    levels_off=["nu"],
    tail_index="nu",
    contains={"normal": "nu", "cauchy": None},
    shape="unbounded",
)

cauchy = Family(
    "cauchy",
    {"alpha": "real", "beta": "scale"},
    pm.Cauchy,
    **_symmetric(lambda z: pt.log(pt.arctan2(1, -z) / math.pi), "alpha", "beta"),
    start=lambda s: {"alpha": s.quantile(0.5), "beta": _half_range(s)},
    location="alpha",
    tail_index=1.0,
)

laplace = Family(
    "laplace",
    {"mu": "real", "b": "scale"},
    pm.Laplace,
    **_symmetric(lambda z: pt.switch(z < 0, z + math.log(0.5), pt.log1p(-0.5 * pt.exp(-pt.maximum(z, 0)))), "mu", "b"),
    mean=lambda mu, b: mu,
    start=lambda s: {"b": s.sd / math.sqrt(2)},
    location="mu",
    shape="unimodal",
)

logistic = Family(
    "logistic",
    {"mu": "real", "s": "scale"},
    pm.Logistic,
    **_symmetric(lambda z: -pt.softplus(-z), "mu", "s"),
    mean=lambda mu, s: mu,
    start=lambda s: {"s": 0.55 * s.sd},
    location="mu",
    shape="unimodal",
)


def _skew_normal_start(sample: Sample) -> dict[str, float]:
    side = 1 if sample.average((sample.y - sample.mean) ** 3) >= 0 else -1
    return {"mu": sample.mean - side * sample.sd, "sigma": 1.4 * sample.sd, "alpha": 2.0 * side}


skew_normal = Family(
    "skew_normal",
    {"mu": "real", "sigma": "scale", "alpha": "real"},
    pm.SkewNormal,
    logcdf=lambda y, mu, sigma, alpha: special.log_skew_normal_cdf((y - mu) / sigma, alpha),
    logsf=lambda y, mu, sigma, alpha: special.log_skew_normal_cdf((mu - y) / sigma, -alpha),
    mean=lambda mu, sigma, alpha: mu + sigma * alpha / pt.sqrt((1 + alpha**2) * math.pi / 2),
    start=_skew_normal_start,
    priors=lambda s: {"alpha": "Normal(mu=0, sigma=5)"},
    location="mu",
    levels_off=["alpha"],
    contains={"normal": None},
)


uniform = Family(
    "uniform",
    {"lower": "real", "upper": "real"},
    pm.Uniform,
    mean=lambda lower, upper: (lower + upper) / 2,
    start=lambda s: {"lower": s.y.min() - s.sd / 2, "upper": s.y.max() + s.sd / 2},
    bounds=lambda least, greatest: {"lower": (-math.inf, least), "upper": (greatest, math.inf)},
    shape="unimodal",
)

FAMILIES = (normal, student_t, cauchy, laplace, logistic, skew_normal, uniform)
