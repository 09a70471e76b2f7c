"""Families of extremes: the maxima of blocks, and the excesses over a threshold."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import exprel

from pmlik.families import special
from pmlik.families.family import Family, Spurious
from pmlik.families.sample import Sample
from pmlik.parameters import Values

_XI_PRIOR = "Normal(mu=0, sigma=0.5)"
_LEAST_REGULAR_XI = -1  # under this the density is infinite at its upper end, and so is the likelihood
_SERIES_UNDER = 1e-6  # of (xi z)²; the first term left out is then under 2e-16
_GUMBEL_UNDER = 1e-16  # of xi²; the mean's formula is 0 / 0 at xi = 0, so its limit stands in
_STARTING_XI = (0.0, 3.0)  # under 0, some rows might lie beyond the start's upper end


def _gumbel_start(sample: Sample) -> tuple[float, float]:
    scale = sample.sd * math.sqrt(6) / math.pi
    return sample.mean - np.euler_gamma * scale, scale


gumbel = Family(
    "gumbel",
    {"mu": "real", "beta": "scale"},
    pm.Gumbel,
    logsf=lambda y, mu, beta: special.log_one_minus_exp_minus_exp((mu - y) / beta),
    mean=lambda mu, beta: mu + np.euler_gamma * beta,
    start=lambda s: dict(zip(("mu", "beta"), _gumbel_start(s), strict=True)),
    location="mu",
    shape="unimodal",
)


def _reduced(y: Any, mu: Any, sigma: Any, xi: Any) -> tuple[Any, Any]:
    """log(1 + xi z) / xi, which is standard Gumbel or exponential, by its series near 0; and whether it exists."""
    z = (y - mu) / sigma
    u = xi * z
    small, inside = u**2 < _SERIES_UNDER, u > -1
    safe = pt.switch(small | ~inside, 1, u)
    series = 1 - u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u / 5)))
    return z * pt.switch(small, series, pt.log1p(safe) / safe), inside


def _gev_logp(y: Any, mu: Any, sigma: Any, xi: Any) -> Any:
    t, inside = _reduced(y, mu, sigma, xi)
    return pt.switch(inside, -pt.log(sigma) - (1 + xi) * t - pt.exp(-t), -np.inf)


def _gev_logcdf(y: Any, mu: Any, sigma: Any, xi: Any) -> Any:
    t, inside = _reduced(y, mu, sigma, xi)
    return pt.switch(inside, -pt.exp(-t), pt.switch(xi > 0, -np.inf, 0))


def _gev_logsf(y: Any, mu: Any, sigma: Any, xi: Any) -> Any:
    t, inside = _reduced(y, mu, sigma, xi)
    return pt.switch(inside, special.log_one_minus_exp_minus_exp(-t), pt.switch(xi > 0, 0, -np.inf))


def _gev_random(mu: Any, sigma: Any, xi: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    from scipy import stats

    return stats.genextreme.rvs(-xi, mu, sigma, size=size, random_state=rng)


def _gev_mean(mu: Any, sigma: Any, xi: Any) -> Any:
    excess = pt.switch(xi**2 < _GUMBEL_UNDER, np.euler_gamma, pt.expm1(pt.gammaln(1 - xi)) / xi)
    return pt.switch(xi < 1, mu + sigma * excess, np.inf)


gev = Family(
    "gev",
    {"mu": "real", "sigma": "scale", "xi": "real"},
    lambda mu, sigma, xi: pm.CustomDist.dist(mu, sigma, xi, logp=_gev_logp, random=_gev_random, class_name="GEV"),
    logp=_gev_logp,
    logcdf=_gev_logcdf,
    logsf=_gev_logsf,
    mean=_gev_mean,
    start=lambda s: dict(zip(("mu", "sigma"), _gumbel_start(s), strict=True)),
    priors=lambda s: {"xi": _XI_PRIOR},
    contains={"gumbel": None},
    location="mu",
    shape="unbounded",
)


def _excess_logp(y: Any, sigma: Any, xi: Any) -> Any:
    t, inside = _reduced(y, 0, sigma, xi)
    return pt.switch(inside, -pt.log(sigma) - (1 + xi) * t, -np.inf)


def _excess_logsf(y: Any, sigma: Any, xi: Any) -> Any:
    t, inside = _reduced(y, 0, sigma, xi)
    return pt.switch(inside, -t, -np.inf)


def _excess_logcdf(y: Any, sigma: Any, xi: Any) -> Any:
    t, inside = _reduced(y, 0, sigma, xi)
    return pt.switch(inside, pt.log1mexp(-t), 0)


def _excess_random(sigma: Any, xi: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    t = rng.exponential(size=size or np.broadcast(sigma, xi).shape)
    return sigma * t * exprel(xi * t)


def _excess_dist(sigma: Any, xi: Any) -> Any:
    return pm.CustomDist.dist(sigma, xi, logp=_excess_logp, random=_excess_random, class_name="GeneralizedPareto")


def _excess_start(sample: Sample) -> dict[str, float]:
    """Pickands' estimate from two quantiles, as the moments may not exist."""
    median, upper = sample.quantile([0.5, 0.75])
    if not median:
        return {"sigma": sample.sd, "xi": 0.0}
    xi = np.clip(np.log2(upper / median - 1), *_STARTING_XI)
    return {"sigma": median / (math.log(2) * exprel(xi * math.log(2))), "xi": xi}


def _greatest_regular_xi(sample: Sample) -> float:
    """Over this, the density of exact zeros outgrows the others' fall as sigma goes to 0."""
    zeros = sample.weight @ ((sample.y == 0) & sample.is_exact)
    return sample.weight.sum() / zeros - 1 if zeros else math.inf


def _excess_priors(sample: Sample) -> dict[str, str]:
    greatest = _greatest_regular_xi(sample)
    upper = f", upper={greatest}" if math.isfinite(greatest) else ""
    return {"xi": f"Truncated({_XI_PRIOR}, lower={_LEAST_REGULAR_XI}{upper})"}


class _Excesses(Family):
    def why_spurious(self, sample: Sample, values: Values, fixed: Mapping[str, np.ndarray]) -> Spurious | None:
        xi = np.ravel({**values, **fixed}.get("xi", np.nan))[0]  # with a formula, it has no one value
        if xi > _greatest_regular_xi(sample):
            remedy = "Keep only values over the threshold, or if they were rounded, say so with interval="
            return f"sigma has collapsed onto the exact zeros. {remedy}", ("sigma",)
        if xi < _LEAST_REGULAR_XI and np.all(sample.is_exact):
            remedy = "The values end too abruptly for a tail: use a higher threshold, more data, or sample"
            return f"xi is under -1, where the density is infinite at the largest value. {remedy}", ("xi",)
        return None


generalized_pareto = _Excesses(
    "generalized_pareto",
    {"sigma": "positive", "xi": "real"},
    _excess_dist,
    logp=_excess_logp,
    logcdf=_excess_logcdf,
    logsf=_excess_logsf,
    draw=lambda rng, sigma, xi: _excess_random(sigma, xi, rng, None),
    support="nonnegative",
    mean=lambda sigma, xi: pt.switch(xi < 1, sigma / (1 - xi), np.inf),
    start=_excess_start,
    priors=_excess_priors,
    contains={"exponential": None},
    location="sigma",
    shape="unbounded",
)

FAMILIES = (gumbel, gev, generalized_pareto)
