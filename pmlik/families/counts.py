"""Families of counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.families import special
from pmlik.families.family import Family
from pmlik.families.links import LOG_OF_RECIPROCAL, LOGIT
from pmlik.families.sample import Sample

poisson = Family(
    "poisson",
    {"mu": "positive"},
    pm.Poisson,
    logcdf=lambda y, mu: special.log_gammaincc(y + 1, mu),
    logsf=lambda y, mu: special.log_gammainc(y + 1, mu),
    support="count",
    mean=lambda mu: mu,
    start=lambda s: {"mu": s.rate},
    location="mu",
    shape="log-concave",
)


def _negative_binomial_logp(y: Any, mu: Any, alpha: Any) -> Any:
    """Written so that it reaches the Poisson limit smoothly as alpha grows."""
    power = pt.switch(pt.eq(y, 0), 0, y * pt.log(mu))
    return special.log_rising(alpha, y) - pt.gammaln(y + 1) + power - (y + alpha) * pt.log1p(mu / alpha)


def negative_binomial_log_zero(mu: Any, alpha: Any) -> Any:
    return -alpha * pt.log1p(mu / alpha)


def _negative_binomial_start(sample: Sample) -> dict[str, float]:
    excess = max(sample.sd**2 - sample.rate, sample.rate / 10)
    return {"mu": sample.rate, "alpha": sample.rate**2 / excess}


negative_binomial = Family(
    "negative_binomial",
    {"mu": "positive", "alpha": "positive"},
    pm.NegativeBinomial,
    logp=_negative_binomial_logp,
    logcdf=lambda y, mu, alpha: special.log_betainc(alpha, y + 1, pt.log(alpha / mu)),
    logsf=lambda y, mu, alpha: special.log_betainc(y + 1, alpha, pt.log(mu / alpha)),
    support="count",
    mean=lambda mu, alpha: mu,
    start=_negative_binomial_start,
    location="mu",
    levels_off=["alpha"],
    dispersion=("alpha", None),
    falls_slowly=["mu"],
    contains={"poisson": "alpha"},
    shape="unimodal",
)

geometric = Family(
    "geometric",
    {"p": "unit"},
    pm.Geometric,
    logsf=lambda y, p: y * pt.log(1 - p),
    support="positive_count",
    mean=lambda p: 1 / p,
    start=lambda s: {"p": 1 / (s.mean + 0.5 / s.weight.sum())},
    location="p",
    links={"log": LOG_OF_RECIPROCAL, "logit": LOGIT},
    shape="log-concave",
)


def _with_zeros(
    name: str, base: Family, dist: Any, log_share: Callable[..., Any], log_zero: Callable[..., Any], **more: Any
) -> Family:
    """A family whose counts above zero have the base family's probabilities times a share."""

    def logsf(y: Any, psi: Any, **rest: Any) -> Any:
        return log_share(psi, **rest) + base.log_tail(True, y, **rest)

    def start(sample: Sample) -> dict[str, float]:
        psi = np.clip(sample.average(sample.y > 0) + 0.1, 0.1, 0.9)
        return base.starting_values(sample) | {"psi": psi, "mu": sample.rate / psi}

    def logp(y: Any, psi: Any, **rest: Any) -> Any:
        return pt.switch(pt.eq(y, 0), log_zero(psi, **rest), log_share(psi, **rest) + base.log_density(y, **rest))

    return Family(
        name,
        {"psi": "unit", **base.parameters},
        dist,
        logp=logp,
        logsf=logsf,
        logcdf=lambda y, **parameters: pt.log1mexp(logsf(y, **parameters)),
        support="count",
        mean=lambda psi, **rest: pt.exp(log_share(psi, **rest)) * rest["mu"],
        start=start,
        location="mu",
        **more,
    )


def _draw_inflated(rng: np.random.Generator, psi: Any, mu: Any, alpha: Any = None) -> np.ndarray:
    return rng.poisson(mu if alpha is None else rng.gamma(alpha, mu / alpha)) * (rng.random(psi.shape) < psi)


def _draw_hurdle(rng: np.random.Generator, psi: Any, mu: Any) -> np.ndarray:
    """The first event of a Poisson process that has at least one, and then the rest."""
    first = -np.log1p(rng.random(mu.shape) * np.expm1(-mu))
    return (1 + rng.poisson(np.maximum(mu - first, 0))) * (rng.random(psi.shape) < psi)


def zero_inflated(base: Family, dist: Any, log_base_zero: Callable[..., Any]) -> Family:
    return _with_zeros(
        f"zero_inflated_{base.name}",
        base,
        dist,
        lambda psi, **rest: pt.log(psi),
        log_zero=lambda psi, **rest: pt.logaddexp(pt.log(1 - psi), pt.log(psi) + log_base_zero(**rest)),
        draw=_draw_inflated,
        dispersion=base.dispersion,
        levels_off=["psi", *base.levels_off],
        contains={base.name: "psi"} | {f"zero_inflated_{name}": edge for name, edge in base.contains.items()},
    )


zero_inflated_poisson = zero_inflated(poisson, pm.ZeroInflatedPoisson, lambda mu: -mu)
zero_inflated_negative_binomial = zero_inflated(
    negative_binomial, pm.ZeroInflatedNegativeBinomial, negative_binomial_log_zero
)
hurdle_poisson = _with_zeros(
    "hurdle_poisson",
    poisson,
    pm.HurdlePoisson,
    lambda psi, mu: pt.log(psi) - pt.log1mexp(-mu),
    log_zero=lambda psi, mu: pt.log(1 - psi),
    shape="log-concave",
    contains={"poisson": None},
    draw=_draw_hurdle,
)

FAMILIES = (
    poisson,
    negative_binomial,
    geometric,
    zero_inflated_poisson,
    zero_inflated_negative_binomial,
    hurdle_poisson,
)
