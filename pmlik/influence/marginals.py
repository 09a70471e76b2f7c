"""Each label's marginal prior, for its variance and for its conflict with the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pmlik.density.posterior import Posterior
from pmlik.domains import REAL, Circle, Domain
from pmlik.parameters import Values
from pmlik.priors.prior import Prior

_CELLS = 300
_LEAST_DRAWS = 100
# Densities this close are equal. On the natural scale a prior may be level, and the cells leave it uneven.
_TIES = (1e-6, 0.02)


@dataclass(frozen=True)
class MarginalPrior:
    """A prior as the masses of cells along the unconstrained scale of ``domain``."""

    domain: Domain
    edges: np.ndarray
    masses: np.ndarray
    variance: float

    def density(self, values: np.ndarray) -> np.ndarray:
        """On the natural scale."""
        with np.errstate(all="ignore"):
            free, middles = self.domain.unconstrain(values), (self.edges[1:] + self.edges[:-1]) / 2
            heights = np.interp(free, middles, self.masses / np.diff(self.edges), left=0, right=0)
            return np.nan_to_num(heights / np.exp(self.domain.log_jacobian(free)))

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """On the unconstrained scale."""
        return np.interp(probabilities, np.r_[0, self.masses.cumsum()], self.edges)

    def conflict(self, estimate: float, se: float) -> float:
        """After Evans and Moshonov: the mass where the prior, blurred by the error, is lower than at the MLE.

        Which values are the less likely depends on the scale, so a conflict must show on both of the usual ones.
        """
        with np.errstate(all="ignore"):
            centre = self.domain.unconstrain(estimate)
            se = se / np.exp(self.domain.log_jacobian(centre))
        if not np.isfinite([centre, se]).all():
            return np.nan
        heights = self.masses / np.diff(self.edges)
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        around = middles[np.searchsorted(self.masses.cumsum(), [0.01, 0.5, 0.99]), None] + se * np.linspace(-9, 9, 100)
        grid = np.unique(np.r_[middles, around.ravel(), centre])
        blurred = -np.diff(special.ndtr((grid[:, None] - self.edges) / se), axis=1) @ heights
        if se < np.interp(centre, middles, np.diff(self.edges)):  # too narrow to smooth the cells' steps
            blurred = np.interp(grid, middles, np.interp(middles, grid, blurred), left=0, right=0)
        fine = np.interp(np.linspace(0, len(grid) - 1, 20 * len(grid)), np.arange(len(grid)), grid)
        density = np.interp(fine, grid, blurred)
        mass = density * np.gradient(fine)
        with np.errstate(all="ignore"):
            scales = [density, density / np.exp(self.domain.log_jacobian(fine))][: 1 if self.domain == REAL else 2]
        rarer = [each <= np.interp(centre, fine, each) * (1 + tie) for each, tie in zip(scales, _TIES, strict=False)]
        return float(max(mass[cells].sum() for cells in rarer) / mass.sum())


def _from_density(single: Prior, domain: Domain) -> MarginalPrior | None:
    """Quadrature: first on a grid that spans every scale, and then where that found the mass."""
    if single.flat and np.isinf(domain.high - domain.low):
        return None
    support = Domain(max(float(single.support[0]), domain.low), min(float(single.support[1]), domain.high))
    with np.errstate(all="ignore"):
        centre = np.nan_to_num(support.unconstrain(single.centre), posinf=0, neginf=0)

        def masses_of(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            middles = (edges[1:] + edges[:-1]) / 2
            logs = support.log_jacobian(middles) + (
                0 if single.flat else single.log_density(support.constrain(middles))
            )
            masses = np.exp(np.nan_to_num(logs, nan=-np.inf, posinf=-np.inf)) * np.diff(edges)
            return support.constrain(middles), masses / masses.sum()

        edges = centre + 1e-20 * np.sinh(np.linspace(-95, 95, 2001))
        quantiles = np.interp([1e-10, 0.25, 0.5, 0.75, 1 - 1e-10], masses_of(edges)[1].cumsum(), edges[1:])
        scale = quantiles[3] - quantiles[1]
        first, last = np.arcsinh((quantiles[[0, 4]] - quantiles[2]) / scale)
        edges = quantiles[2] + scale * np.sinh(np.linspace(first, last, _CELLS))
        values, masses = masses_of(edges)
        edges = domain.unconstrain(support.constrain(edges))
        usable = np.flatnonzero(np.isfinite(np.diff(edges)) & (np.diff(edges) > 0))
    variance = float(masses @ (values - masses @ values) ** 2)
    return MarginalPrior(domain, edges[np.r_[usable, usable[-1] + 1]], masses[usable], variance)


def _from_draws(draws: np.ndarray, domain: Domain) -> MarginalPrior | None:
    with np.errstate(all="ignore"):
        free = domain.unconstrain(draws)
    free = free[np.isfinite(free)]
    if len(free) < _LEAST_DRAWS or not np.ptp(free):
        return None
    edges = np.unique(np.quantile(free, special.ndtr(np.linspace(-3.7, 3.7, 40))))
    return MarginalPrior(domain, edges, np.histogram(free, edges)[0] / len(free), float(draws.var()))


def marginal_priors(posterior: Posterior, draw: Callable[[], Values]) -> list[MarginalPrior | None]:
    """One for each label; None for an improper prior, and for a derived quantity.

    ``draw`` samples the priors that have no simple density.
    """
    found: list[MarginalPrior | None] = []
    draws: Values | None = None
    for variable in posterior.space.variables:
        term, own = posterior.top_level.get(variable.name), posterior.space.domain_of(variable)
        prior = term.prior if term else None
        domain = Domain() if isinstance(own, Circle) else Domain(own.low, own.high)
        count = len(variable.labels)
        has_parents = prior and any(piece.parents for piece in prior.pieces)
        if prior and prior.flat and np.isinf(domain.high - domain.low):
            found += [None] * count
        elif prior and not (prior.joint or prior.centred or own.joint or has_parents):
            alike = len(prior.pieces) == 1 and all(np.ndim(value) == 0 for value in prior.arguments.values())
            each = [_from_density(prior.entry(variable.shape, at), domain) for at in range(1 if alike else count)]
            found += each * count if alike else each
        else:
            draws = draw() if draws is None else draws
            columns = draws[variable.name].reshape(-1, count).T if variable.name in draws else np.zeros((count, 0))
            found += [_from_draws(column, domain) for column in columns]
    return found + [None] * (len(posterior.reported.labels) - len(found))
