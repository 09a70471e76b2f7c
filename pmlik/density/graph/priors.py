"""The `PriorTerms` of a wrapped model. Each is switched on or off, so that none is compiled twice."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.graph.space import GraphSpace, padded
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.target import Local
from pmlik.parameters import Values
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import FLAT


@dataclass(frozen=True, eq=False)
class GraphPriors(CachesStayBehind):
    """The terms of the named variables and Potentials, of which those in ``flat`` give only their Jacobians."""

    model: CompiledModel
    names: frozenset[str]
    flat: frozenset[str] = frozenset()

    @cached_property
    def terms(self) -> dict[str, PriorTerm]:
        described, kinked = self.model.terms.top_level, self.model.rounded_priors
        return {
            name: PriorTerm(FLAT, False, name in described)
            if name in self.flat
            else PriorTerm(described.get(name), name in kinked, name in described)
            for name in self.model.terms.priors
            if name in self.names
        }

    def flattened(self, names: Collection[str] | None) -> Self:
        latent = {rv.name for rv in self.model.terms.latent}
        return replace(self, flat=self.flat.union(self.names - latent if names is None else names))

    def switches(self, jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        """Which of the model's priors are on, and which of its Jacobians."""
        priors = [name in self.names and name not in self.flat for name in self.model.terms.priors]
        jacobians = [jacobian and name in self.names for name in self.model.terms.jacobians]
        return np.array(priors, dtype=float), np.array(jacobians, dtype=float)

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        compiled = self.model.prior(smoothing > 0)
        return compiled.values(padded(self.model, points), np.asarray(smoothing), *self.switches(jacobian))

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[float, np.ndarray]:
        space, others = GraphSpace(self.model, self.model.terms.start, 1), self.switches(jacobian)
        value, gradient = self.model.prior(smoothing > 0).gradient(
            padded(self.model, point), space.basis, space.unitless, np.asarray(smoothing), *others
        )
        return value, gradient[: len(point)]

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        whole, unitless = padded(self.model, point), self.model.terms.unitless
        basis = np.vstack([basis, np.zeros((len(whole) - len(point), basis.shape[1]))])
        compiled = self.model.prior(smoothing > 0)
        return compiled.curvature(whole, basis, unitless, np.asarray(smoothing), *self.switches(jacobian))

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        names = self.model.terms.top_level
        found = zip(names, self.model.each_prior(padded(self.model, points, effects)), strict=True) if names else ()
        return {name: np.zeros(value.shape) if name in self.flat else value for name, value in found}
