"""Continuous families with a probability of their own at 0, or at 0 and at 1."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.families.family import Family
from pmlik.families.positive import beta, beta_by_mean, gamma, gamma_by_mean
from pmlik.families.sample import Sample

_INSIDE = 0.5  # stands in for an atom in the continuous part, where a NaN would poison the gradient
_ANY_BETWEEN = Sample(np.array([0.25, 0.75]), np.ones(2))  # for a start, where every row is an atom
_ABOVE_ZERO, _BELOW_ONE = np.finfo(float).tiny, np.nextafter(1, 0)  # a continuous draw may round to an atom


def _share(sample: Sample, rows: np.ndarray, among: Any = True) -> float:
    """With half a row added to each side, so that it is never 0 or 1."""
    return (sample.weight @ rows + 0.5) / ((sample.weight * among).sum() + 1)


def _start_between(part: Family, sample: Sample) -> dict[str, Any]:
    rows = part.values.contains(sample.y)
    between = Sample(sample.y[rows], sample.weight[rows]) if rows.any() else _ANY_BETWEEN
    return part.starting_values(between)


def _off_zero(y: Any) -> Any:
    return pt.switch(y > 0, y, _INSIDE)


def _hurdle_logp(y: Any, psi: Any, **shapes: Any) -> Any:
    return pt.switch(pt.eq(y, 0), pt.log(1 - psi), pt.log(psi) + gamma.log_density(_off_zero(y), **shapes))


def _hurdle_logcdf(y: Any, psi: Any, **shapes: Any) -> Any:
    between = pt.log(psi) + gamma.log_tail(False, _off_zero(y), **shapes)
    return pt.switch(y > 0, pt.logaddexp(pt.log(1 - psi), between), pt.log(1 - psi))


def _hurdle_logsf(y: Any, psi: Any, **shapes: Any) -> Any:
    return pt.log(psi) + pt.switch(y > 0, gamma.log_tail(True, _off_zero(y), **shapes), 0)


def _hurdle_draw(rng: np.random.Generator, psi: Any, alpha: Any, beta: Any) -> np.ndarray:
    return np.where(rng.random(psi.shape) < psi, rng.gamma(alpha, 1 / beta).clip(_ABOVE_ZERO), 0)


def _hurdle_start(part: Any, sample: Sample) -> dict[str, Any]:
    return {"psi": _share(sample, sample.y > 0), **_start_between(part, sample)}


# Few rows may be in the continuous part, so a dispersion has no power: the curvature says how well it is known.
hurdle_gamma = Family(
    "hurdle_gamma",
    {"psi": "unit", **gamma.parameters},
    pm.HurdleGamma,
    logp=_hurdle_logp,
    logcdf=_hurdle_logcdf,
    logsf=_hurdle_logsf,
    draw=_hurdle_draw,
    support="zero_or_positive",
    mean=lambda psi, alpha, beta: psi * alpha / beta,
    start=lambda s: _hurdle_start(gamma, s),
    shape="unimodal",
).reparametrised(
    lambda psi, mu, alpha: {"psi": psi, **gamma_by_mean(mu, alpha)},
    parameters={"psi": "unit", "mu": "positive", "alpha": "positive"},
    mean=lambda psi, mu, alpha: psi * mu,
    start=lambda s: _hurdle_start(gamma.regression, s),
    dispersion=("alpha", None),
    location="mu",
)


def _log_atom(is_one: bool, zoi: Any, coi: Any) -> Any:
    return pt.log(zoi) + pt.log(coi if is_one else 1 - coi)


def _inflated_logp(y: Any, zoi: Any, coi: Any, alpha: Any, beta_: Any) -> Any:
    is_between = (y > 0) & (y < 1)
    between = pt.log(1 - zoi) + beta.log_density(pt.switch(is_between, y, _INSIDE), alpha=alpha, beta=beta_)
    return pt.switch(is_between, between, pt.switch(y > 0, _log_atom(True, zoi, coi), _log_atom(False, zoi, coi)))


def _inflated_tail(upper: bool, y: Any, zoi: Any, coi: Any, **shapes: Any) -> Any:
    """For y from 0 to just under 1."""
    atom, between = _log_atom(upper, zoi, coi), pt.log(1 - zoi)
    at_zero = pt.logaddexp(atom, between) if upper else atom
    return pt.switch(y > 0, pt.logaddexp(atom, between + beta.log_tail(upper, _off_zero(y), **shapes)), at_zero)


def _inflated_random(zoi: Any, coi: Any, alpha: Any, beta: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    between = np.clip(rng.beta(alpha, beta, size), _ABOVE_ZERO, _BELOW_ONE)
    is_atom, is_one = (rng.random(between.shape) < chance for chance in (zoi, coi))
    return np.where(is_atom, is_one, between)


def _inflated_dist(zoi: Any, coi: Any, alpha: Any, beta: Any) -> Any:
    options = {"logp": _inflated_logp, "random": _inflated_random, "class_name": "ZeroOneInflatedBeta"}
    return pm.CustomDist.dist(zoi, coi, alpha, beta, **options)


def _inflated_start(part: Any, sample: Sample) -> dict[str, Any]:
    is_atom = np.isin(sample.y, (0, 1))
    shares = {"zoi": _share(sample, is_atom), "coi": _share(sample, sample.y == 1, is_atom)}
    return shares | _start_between(part, sample)


zero_one_inflated_beta = Family(
    "zero_one_inflated_beta",
    {"zoi": "unit", "coi": "unit", **beta.parameters},
    _inflated_dist,
    logp=lambda y, zoi, coi, alpha, beta: _inflated_logp(y, zoi, coi, alpha, beta),
    logcdf=lambda y, **parameters: _inflated_tail(False, y, **parameters),
    logsf=lambda y, **parameters: _inflated_tail(True, y, **parameters),
    draw=lambda rng, **parameters: _inflated_random(**parameters, rng=rng, size=None),
    support="zero_one_or_between",
    mean=lambda zoi, coi, alpha, beta: zoi * coi + (1 - zoi) * alpha / (alpha + beta),
    start=lambda s: _inflated_start(beta, s),
    shape="unimodal",
).reparametrised(
    lambda zoi, coi, mu, nu: {"zoi": zoi, "coi": coi, **beta_by_mean(mu, nu)},
    parameters={"zoi": "unit", "coi": "unit", "mu": "unit", "nu": "positive"},
    mean=lambda zoi, coi, mu, nu: zoi * coi + (1 - zoi) * mu,
    start=lambda s: _inflated_start(beta.regression, s),
    dispersion=("nu", None),
    location="mu",
)

FAMILIES = (hurdle_gamma, zero_one_inflated_beta)
