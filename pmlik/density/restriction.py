"""REML: the likelihood with the coefficients integrated out under a flat prior."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmlik.density.elimination import Elimination
from pmlik.density.likelihood import Likelihood
from pmlik.density.posterior import Posterior
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.target import Local
from pmlik.density.traits import Kinks
from pmlik.errors import InputError
from pmlik.parameters import Values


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

    def on(self, likelihood: Likelihood) -> Self:
        return replace(self, flat=self.flat.on(likelihood))

    @cached_property
    def _term(self) -> Elimination:
        return Elimination(self.flat.likelihood.gradients, self.coefficients, self.flat.basis, self.flat.unitless)

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        return self._term.gradients(points)[0]

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[float, np.ndarray]:
        return self._term.gradient(point)

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        return self._term.curvature(point, basis)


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
