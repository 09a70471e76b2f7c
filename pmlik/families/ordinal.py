"""Families of ordered categories: a latent variable about ``eta``, cut at the ``cutpoints``."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from scipy.special import logit, ndtri

from pmlik.domains import Ordered
from pmlik.families import special
from pmlik.families.family import Family
from pmlik.families.links import IDENTITY
from pmlik.families.outcomes import pick


def _logistic_logp(y: Any, cutpoints: Any, eta: Any = 0) -> Any:
    """sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), which cannot cancel."""
    last = cutpoints.type.shape[-1]
    below = pt.switch(y < last, pt.softplus(eta - pick(y, cutpoints)), 0)
    above = pt.switch(y > 0, pt.softplus(pick(y - 1, cutpoints) - eta), 0)
    gaps = [pt.log1mexp(cutpoints[..., k - 1] - cutpoints[..., k]) for k in range(1, last)]
    return sum(pt.switch(pt.eq(y, k), gap, 0) for k, gap in enumerate(gaps, 1)) - below - above


def _probit_logp(y: Any, cutpoints: Any, eta: Any = 0) -> Any:
    """Φ(b) - Φ(a) = Φ(-a) - Φ(-b), taken in whichever tail is smaller, so that it cannot cancel."""
    low, high = pick(y - 1, cutpoints) - eta, pick(y, cutpoints) - eta
    is_top = y >= cutpoints.type.shape[-1]
    is_inner = (y > 0) & ~is_top
    is_mirrored = is_top | (is_inner & (low + high > 0))
    near, far = pt.switch(is_mirrored, -low, high), pt.switch(is_mirrored, -high, low)
    whole = special.log_ndtr(near)
    return whole + pt.switch(is_inner, pt.log1mexp(pt.switch(is_inner, special.log_ndtr(far) - whole, -1)), 0)


def _cumulative(name: str, link: str, dist: Any, logp: Any, log_cdf: Any, quantile: Callable[..., Any]) -> Family:
    """``log_cdf`` and ``quantile`` are the latent variable's, which is symmetric about 0."""

    def log_tail(upper: bool, y: Any, cutpoints: Any, eta: Any = 0) -> Any:
        gap, is_top = pick(y, cutpoints) - eta, y >= cutpoints.type.shape[-1]
        return log_cdf(-gap) if upper else pt.switch(is_top, 0, log_cdf(gap))

    family = Family(
        name,
        {"cutpoints": Ordered()},
        # PyMC draws an ordered variable's prior without its order.
        lambda cutpoints, eta=0: dist.dist(eta, pt.sort(cutpoints, axis=-1)),
        logp=logp,
        logcdf=partial(log_tail, False),
        logsf=partial(log_tail, True),
        support="category",
        start=lambda s: {"cutpoints": quantile(s.shares().cumsum()[:-1]), "eta": 0.0},
        priors=lambda s: {"cutpoints": "Normal(mu=0, sigma=5)"},
        coords=lambda levels: {"cutpoints": {"cutpoint": range(len(levels) - 1)}},
        shape="log-concave",
    )
    parameters = {"eta": "real", "cutpoints": Ordered()}
    regression = replace(family, parameters=parameters, location="eta", links={link: IDENTITY}, baseline="cutpoints")
    return replace(family, regression=regression)


FAMILIES = (
    _cumulative("ordered_logistic", "logit", pm.OrderedLogistic, _logistic_logp, lambda z: -pt.softplus(-z), logit),
    _cumulative("ordered_probit", "probit", pm.OrderedProbit, _probit_logp, special.log_ndtr, ndtri),
)
