"""The rules for default priors, which docs/priors.md tabulates."""

from dataclasses import replace
from typing import Any

import numpy as np

from pmlik.domains import Correlations, Domain, Simplex
from pmlik.parameters import Variable
from pmlik.priors.prior import Prior
from pmlik.priors.text import parse

WIDTH = 2.5


def _prior(name: str, **arguments: Any) -> Prior:
    return Prior(name, {key: np.array(value, dtype=float)[()] for key, value in arguments.items()}, default=True)


def stated(text: str) -> Prior:
    return replace(parse(text), default=True)


def location(centre: Any, spread: Any) -> Prior:
    return _prior("Normal", mu=centre, sigma=WIDTH * spread)


def scale(spread: Any) -> Prior:
    return _prior("HalfNormal", sigma=WIDTH * spread)


def for_domain(variable: Variable, typical: Any = 0.0, spread: Any = 1.0) -> Prior:
    domain: Domain = variable.domain
    if isinstance(domain, Simplex):
        return _prior("Dirichlet", a=np.ones(variable.shape[-1]))
    if isinstance(domain, Correlations):
        return _prior("LKJCorr", eta=2)
    if np.isfinite([domain.low, domain.high]).all():
        return _prior("Uniform", lower=domain.low, upper=domain.high)
    if domain.low == 0:
        return _prior("LogNormal", mu=np.log(typical), sigma=2)
    return location(typical, spread).within(domain)
