"""The priors' share of each label's precision, at the posterior's mode."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.inference.modes.mode import Mode


class Weight(NamedTuple):
    """Each has an entry for each label. ``supplier`` names the prior with the largest part, if there are several."""

    share: np.ndarray
    supplier: np.ndarray


def constant_priors(posterior: Posterior) -> list[str]:
    """Those that are flat, by any name."""
    space = posterior.space
    domains = {variable.name: space.domain_of(variable) for variable in space.variables}
    terms = posterior.top_level.items()
    return [name for name, term in terms if term.prior and term.prior.is_constant_on(domains.get(name, term.domain))]


def prior_precision(posterior: Posterior, point: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """On the unconstrained scale. A flat prior curves there by its Jacobian, but holds nothing, so is left out."""
    prior = posterior.prior_alone
    if isinstance(posterior.priors, Hierarchy):
        prior = replace(prior, priors=posterior.priors.top_level)
    precision, places = prior.curvature(point, basis).precision, posterior.space.index
    flat = [at for name in constant_priors(posterior) for at in np.ravel(places.get(name, []))]
    own = basis * (np.isin(np.arange(len(point)), flat) & posterior.unitless)[:, None]
    if not own.any():
        return precision
    return (
        precision
        - prior.curvature(point, own).precision
        + replace(prior, jacobian=False).curvature(point, own).precision
    )


def measure_weight(posterior: Posterior, mode: Mode) -> Weight:
    """diag(Σ H Σ) / diag(Σ), in a basis where Σ is the identity."""
    slopes = posterior.reported.slopes(mode.point, mode.basis) @ mode.basis
    pulls = slopes @ prior_precision(posterior, mode.point, mode.basis)
    by_coordinate = (slopes @ mode.basis.T) * np.linalg.solve(mode.basis.T, pulls.T).T
    places = {name: index.ravel() for name, index in posterior.space.index.items()}
    parts = np.array([by_coordinate[:, index].sum(axis=1) for index in places.values()])
    has_several = len(places) > 1 and not posterior.is_jeffreys
    supplier = np.array(list(places))[parts.argmax(axis=0)] if has_several else np.full(len(slopes), "")
    with np.errstate(invalid="ignore"):
        return Weight((pulls * slopes).sum(axis=1) / (slopes**2).sum(axis=1), supplier)
