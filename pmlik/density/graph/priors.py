"""The `PriorTerms` of a wrapped model. Each is switched on or off, so that none is compiled twice."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.graph.space import padded
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.target import Local
from pmlik.domains import REAL
from pmlik.parameters import Values
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import FLAT


class Gaussian(NamedTuple):
    """Of some unconstrained coordinates."""

    mean: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True, eq=False)
class GraphPriors(CachesStayBehind):
    """The terms of the named variables and Potentials, of which those in ``flat`` give only their Jacobians.

    Some of those may be ``widened`` instead, to a Gaussian on their coordinates. The ``defaults`` are pmlik's own.
    """

    model: CompiledModel
    names: frozenset[str]
    flat: frozenset[str] = frozenset()
    widened: Mapping[str, Gaussian] = field(default_factory=dict)
    defaults: frozenset[str] = frozenset()

    def _term(self, name: str) -> PriorTerm:
        terms = self.model.terms
        is_top_level, domain, prior = name in terms.top_level, terms.domains.get(name, REAL), terms.top_level.get(name)
        if name in self.flat:
            return PriorTerm(None if name in self.widened else FLAT, False, is_top_level, domain)
        return PriorTerm(prior, name in self.model.rounded_priors, is_top_level, domain, name in self.defaults)

    @cached_property
    def terms(self) -> dict[str, PriorTerm]:
        return {name: self._term(name) for name in self.model.terms.priors if name in self.names}

    def on(self, likelihood: Any) -> Self:
        return self

    def flattened(self, names: Collection[str] | None) -> Self:
        latent = {rv.name for rv in self.model.terms.latent}
        names = self.names - latent if names is None else names
        widened = {name: each for name, each in self.widened.items() if name not in names}
        return replace(self, flat=self.flat.union(names), widened=widened)

    def switches(self, jacobian: bool) -> tuple[np.ndarray, np.ndarray]:
        """Which of the model's priors are on, and each Jacobian's weight. A Gaussian has its own in it already."""
        priors = [name in self.names and name not in self.flat for name in self.model.terms.priors]
        jacobians = [(jacobian and name in self.names) - (name in self.widened) for name in self.model.terms.jacobians]
        return np.array(priors, dtype=float), np.array(jacobians, dtype=float)

    @cached_property
    def _gaussians(self) -> np.ndarray:
        """Each coordinate's mean and precision, which is 0 where it is not widened."""
        found, index = np.zeros((2, len(self.model.terms.start))), self.model.terms.index
        for name, (mean, sd) in self.widened.items():
            found[:, index[name].ravel()] = mean, sd**-2
        return found

    def _of_gaussians(self, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and the gradient, entry by entry."""
        mean, precision = self._gaussians
        deviations = np.where(precision > 0, whole - mean, 0)
        return -precision * deviations**2 / 2, -precision * deviations

    def for_nuts(self) -> dict[str, np.ndarray]:
        arrays = [*self.switches(jacobian=True), *self._gaussians]
        return dict(zip(("on", "jacobians", "mean", "precision"), arrays, strict=True))

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        whole = padded(self.model, points)
        value = self.model.prior(smoothing > 0).values(whole, np.asarray(smoothing), *self.switches(jacobian))
        return value + self._of_gaussians(whole)[0].sum(axis=1) if self.widened else value

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[Any, np.ndarray]:
        """At one point, or at a batch."""
        terms, whole = self.model.terms, padded(self.model, np.atleast_2d(point))
        value, gradient = self.model.prior(smoothing > 0).gradients(
            whole, terms.unit_basis, terms.unitless, np.asarray(smoothing), *self.switches(jacobian)
        )
        if self.widened:
            logs, slopes = self._of_gaussians(whole)
            value, gradient = value + logs.sum(axis=1), gradient + slopes
        return value.reshape(point.shape[:-1])[()], gradient[:, : point.shape[-1]].reshape(point.shape)

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        whole, unitless = padded(self.model, point), self.model.terms.unitless
        basis = np.vstack([basis, np.zeros((len(whole) - len(point), basis.shape[1]))])
        compiled, (logs, slopes) = self.model.prior(smoothing > 0), self._of_gaussians(whole)
        local = compiled.curvature(whole, basis, unitless, np.asarray(smoothing), *self.switches(jacobian))
        return local.plus(Local(logs.sum(), slopes @ basis, basis.T * self._gaussians[1] @ basis), 1.0)

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        terms, whole = self.model.terms, padded(self.model, points, effects)
        found = zip(terms.top_level, self.model.each_prior(whole), strict=True) if terms.top_level else ()
        each = {name: np.zeros(value.shape) if name in self.flat else value for name, value in found}
        if self.widened:
            logs, jacobians = (
                self._of_gaussians(whole)[0],
                dict(zip(terms.jacobians, self.model.each_jacobian(whole), strict=True)),
            )
            each |= {name: logs[:, terms.index[name].ravel()].sum(axis=1) - jacobians[name] for name in self.widened}
        return each
