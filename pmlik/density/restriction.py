"""REML's term: what integrating the coefficients out, under a flat prior, adds to the likelihood at their best values.

By Laplace's method that is -log det(information / 2π) / 2, a function of the other parameters alone. It is exact
where the likelihood is Gaussian in the coefficients.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmlik.algebra.matrices import times
from pmlik.density.differences import curvature_from_gradients
from pmlik.density.posterior import Posterior
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.target import Local
from pmlik.density.traits import Kinks
from pmlik.errors import InputError
from pmlik.parameters import Values

_STEP = 0.03  # in the coefficients' sds; second differences of a gradient need a long one
_OUTER_STEP = 1e-3  # likewise for differences of those
_MOST_STEPS, _SETTLED, _WHITENED = 30, 1e-10, 1e-4  # a decrement, and a distance from the identity


@dataclass(frozen=True, eq=False)
class Restriction:
    """`PriorTerms` to take the place of the ``flat`` posterior's. The ``coefficients`` are given as coordinates."""

    flat: Posterior
    coefficients: np.ndarray

    @property
    def terms(self) -> Mapping[str, PriorTerm]:
        return self.flat.priors.terms

    def flattened(self, names: Collection[str] | None) -> Self:
        return self

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        return self.flat.priors.each(points, effects)

    @cached_property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.flat.space.size), self.coefficients)

    @np.errstate(all="ignore")
    def _with_gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By Newton's method in the coefficients, whose last differences also give the third derivatives."""
        own, count, points = self.coefficients, len(self.coefficients), points.copy()
        directions = np.zeros((len(points), count, points.shape[1]))
        directions[..., own] = self.flat.basis[np.ix_(own, own)].T
        for _ in range(_MOST_STEPS):
            trials = points[:, None] + _STEP * np.concatenate([0 * directions[:, :1], directions, -directions], axis=1)
            slopes = self.flat.likelihood.gradients(trials.reshape(-1, points.shape[1]))[1].reshape(trials.shape)
            centre, (above, below) = slopes[:, 0], np.split(slopes[:, 1:], 2, axis=1)
            changes = (above - below) / (2 * _STEP)
            information = -(changes @ directions.mT + directions @ changes.mT) / 2
            values, vectors = np.linalg.eigh(np.nan_to_num(information))
            whitening = (vectors / np.sqrt(values[:, None])) @ vectors.mT
            directions, changes = whitening @ directions, whitening @ changes
            step = times(centre, directions.mT)
            is_unsettled = ((step**2).sum(axis=1) > _SETTLED) | (np.abs(values - 1).max(axis=1) > _WHITENED)
            if not is_unsettled.any():
                break
            points += times(step, directions)
        value = count * np.log(2 * np.pi) / 2 + np.linalg.slogdet(directions[..., own])[1]
        partial = (above + below - 2 * centre[:, None]).sum(axis=1) / (2 * _STEP**2)
        # The best coefficients follow the other parameters. In the coefficients themselves, the two terms cancel.
        gradient = partial + times(times(partial, directions.mT), changes)
        gradient[:, own] = 0
        return np.where(is_unsettled, np.nan, value), gradient

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        return self._with_gradients(points)[0]

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[float, np.ndarray]:
        [value], [gradient] = self._with_gradients(point[None])
        return value, gradient

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        sds = np.linalg.norm(basis, axis=1)
        moving = self._others[sds[self._others] > 0]
        axes, along = np.diag(sds)[:, moving], basis[moving] / sds[moving, None]
        local = curvature_from_gradients(self._with_gradients, point, axes, self.flat.unitless, _OUTER_STEP)
        return Local(local.value, local.gradient @ along, along.T @ local.precision @ along)


def restricted(flat: Posterior) -> Posterior:
    """The restricted likelihood. Its maximum has the coefficients at their best values for the rest."""
    dispersion, traits = flat.traits.dispersion, flat.traits
    if dispersion is None or not len(dispersion.coefficients):
        raise InputError("reml=True needs a regression with free coefficients, and with a scale or group terms.")
    if traits.kinks is Kinks.LIKELY or flat.space.box.intervals:
        raise InputError("reml=True needs a likelihood that is smooth in its coefficients, and this family's is not.")
    return replace(flat, priors=Restriction(flat, dispersion.coefficients))


def restriction_of(posterior: Posterior) -> Restriction | None:
    return posterior.priors if isinstance(posterior.priors, Restriction) else None
