"""Priors with hyperparameters. What depends on those is integrated out, as the joint density peaks in a funnel."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from pmlik.density.elimination import Elimination
from pmlik.density.likelihood import Likelihood
from pmlik.density.rows.hyperparameters import Member, members_of
from pmlik.density.rows.priors import RowPriors
from pmlik.density.target import Local
from pmlik.density.traits import Flaw
from pmlik.errors import listing
from pmlik.priors.hyperparameters import ancestry
from pmlik.priors.labelled import changed
from pmlik.priors.prior import FLAT, Prior


def _as_normal(prior: Prior) -> Prior:
    """A smooth stand-in for a Laplace prior, whose spread follows the same hyperparameter."""
    if not (prior.parents and prior.name == "Laplace"):
        return prior
    keys = {"mu": "mu", "b": "sigma"}
    arguments, parents = (
        {keys[key]: value for key, value in each.items()} for each in (prior.arguments, prior.parents)
    )
    return replace(prior, name="Normal", arguments=arguments, parents=parents)


@dataclass(frozen=True, eq=False)
class Hierarchy(RowPriors):
    """The priors, plus an `Elimination` of each lower level. It is for finding modes; samplers take the `joint`.

    ``basis`` is a first guess at the likelihood's, in the inner coordinates.
    """

    likelihood: Likelihood = field(kw_only=True)
    basis: np.ndarray = field(kw_only=True)

    @classmethod
    def of(cls, priors: RowPriors, likelihood: Likelihood, basis: np.ndarray) -> Self:
        return cls(
            priors.layout, priors.stated, priors.shear, priors.hyperparameters, likelihood=likelihood, basis=basis
        )

    def on(self, likelihood: Likelihood) -> Self:
        return replace(self, likelihood=likelihood)

    @cached_property
    def joint(self) -> RowPriors:
        return RowPriors(self.layout, self.stated, self.shear, self.hyperparameters)

    @cached_property
    def top_level(self) -> RowPriors:
        """With the lower levels flat."""
        stated = {
            name: changed(prior, lambda p: FLAT if self.is_lower(p) else p) for name, prior in self.stated.items()
        }
        return replace(self.joint, stated=stated)

    @cached_property
    def members(self) -> list[Member]:
        return members_of(self.layout, self.stated, self.hyperparameters)

    @property
    def places(self) -> np.ndarray:
        return np.array([member.at for member in self.members])

    @cached_property
    def obstacle(self) -> Flaw | None:
        """Why Laplace's method gives no estimate, though it may still guide a sampler."""
        causes = {
            "a kink": [name for name, own in self._each.items() if any(g.is_lower and g.unit.kinked for g in own)],
            "a bound": list(dict.fromkeys(member.name for member in self.members if member.is_bounded)),
        }
        for cause, names in causes.items():
            if names:
                why = f"Laplace's method cannot integrate out {listing(names)}, whose prior has {cause}"
                return Flaw(
                    f"{why}, so there is no MAP. Use sample(), or give the hyperparameter a number.", tuple(names)
                )
        return None

    @cached_property
    def _smooth(self) -> RowPriors:
        if not self.obstacle:
            return self.joint
        return replace(self.joint, stated={name: changed(prior, _as_normal) for name, prior in self.stated.items()})

    def _gradients(self, below: list[Elimination], smoothing: float, points: np.ndarray) -> list[np.ndarray]:
        parts = [self.likelihood.gradients(points, smoothing), self._smooth.gradient(points, False, smoothing)]
        return [np.sum(each, axis=0) for each in zip(*parts, *(term.gradients(points) for term in below), strict=True)]

    @cached_property
    def _levels(self) -> list[np.ndarray]:
        """Their coordinates, from the lowest level up."""
        depths = np.array([ancestry(member.prior, self.stated) for member in self.members])
        return [self.places.compress(depths == depth) for depth in np.unique(depths)[::-1]]

    def _eliminations(self, smoothing: float) -> list[Elimination]:
        found: list[Elimination] = []
        for block in self._levels:
            found.append(
                Elimination(partial(self._gradients, found.copy(), smoothing), block, self.basis, self.layout.unitless)
            )
        return found

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        terms = (term.gradients(points)[0] for term in self._eliminations(smoothing))
        return sum(terms, self._smooth.value(points, jacobian, smoothing))

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[Any, np.ndarray]:
        parts = [
            self._smooth.gradient(point, jacobian, smoothing),
            *(t.gradient(point) for t in self._eliminations(smoothing)),
        ]
        return sum(value for value, _ in parts), np.sum([gradient for _, gradient in parts], axis=0)

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        local = self._smooth.curvature(point, basis, jacobian, smoothing)
        for term in self._eliminations(smoothing):
            local = local.plus(term.curvature(point, basis), 1.0)
        return local
