"""`Posterior`: a likelihood and prior terms as one `Target`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik.density.likelihood import Likelihood
from pmlik.density.prior_terms import PriorTerm, PriorTerms
from pmlik.density.quantities import Quantities
from pmlik.density.space import Space
from pmlik.density.target import Cost, Local, defined
from pmlik.density.traits import Flaw, Traits
from pmlik.language import Definitions
from pmlik.parameters import Values, Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.labelled import as_stated
from pmlik.priors.prior import Prior

_NO_DEFINITIONS = Definitions()


@dataclass(frozen=True)
class Posterior(CachesStayBehind):
    """``power`` × log-likelihood + log prior, with the log Jacobian added if ``jacobian``.

    ``space`` and ``traits`` follow from the first two. Changed copies share all compiled code.
    ``definitions`` are the user's own quantities, which play no part in the density.
    """

    likelihood: Likelihood
    priors: PriorTerms
    space: Space
    traits: Traits
    power: float = 1.0
    jacobian: bool = False
    smoothing: float = 0.0
    definitions: Definitions = _NO_DEFINITIONS

    @classmethod
    def of(cls, likelihood: Likelihood, priors: PriorTerms) -> Self:
        return cls(likelihood, priors, *likelihood.under(priors))

    def _with_parts(self, likelihood: Likelihood, priors: PriorTerms) -> Self:
        space, traits = likelihood.under(priors)
        return replace(self, likelihood=likelihood, priors=priors, space=space, traits=traits)

    def on(self, likelihood: Likelihood) -> Self:
        """The same priors on other data."""
        return self._with_parts(likelihood, self.priors.on(likelihood))

    def flat(self, names: Collection[str] | None = None) -> Self:
        """With the named priors, or all of them, flat over their domains."""
        return self._with_parts(self.likelihood, self.priors.flattened(names))

    def smoothed(self, width: float) -> Self:
        return replace(self, smoothing=width)

    @property
    def prior_alone(self) -> Self:
        return replace(self, power=0.0)

    @cached_property
    def top_level(self) -> dict[str, PriorTerm]:
        return {name: term for name, term in self.priors.terms.items() if term.top_level}

    @cached_property
    def stated(self) -> dict[str, tuple[str, Prior | None]]:
        """The top-level priors by the names and labels that they were given under, each after its variable's name."""
        found: dict[str, tuple[str, Prior | None]] = {}
        for name, term in self.top_level.items():
            parts = as_stated(name, term.prior) if term.prior else {name: None}
            found |= {key: (name, prior) for key, prior in parts.items() if key not in term.lower_parts}
        return found

    @property
    def is_jeffreys(self) -> bool:
        return any(term.prior and term.prior.is_jeffreys for term in self.top_level.values())

    @property
    def default_keys(self) -> list[str]:
        """Those of `stated` that the user did not state."""
        terms = self.top_level
        return [key for key, (name, prior) in self.stated.items() if terms[name].default or (prior and prior.default)]

    @cached_property
    def parameters(self) -> Quantities:
        return Quantities(self.space, self.space.variables, self.space.reported, are_monotone=True)

    @cached_property
    def derived(self) -> Quantities:
        """Deterministics, and latent effects at their conditional modes."""
        return Quantities(self.space, self.likelihood.derived, self.derived_values)

    @cached_property
    def reported(self) -> Quantities:
        """All that gets a row in results: the parameters, the user's quantities, and small Deterministics."""
        others = [*self.definitions.variables, *map(Variable, self.likelihood.shown)]
        return (
            Quantities(self.space, [*self.space.variables, *others], self.reported_values)
            if others
            else self.parameters
        )

    @property
    def conditional_labels(self) -> list[str]:
        """Those of `reported` that depend on latent effects. With none given, those are at their modes."""
        return [label for label, is_conditional in self.likelihood.shown.items() if is_conditional]

    def reported_values(self, points: np.ndarray, effects: np.ndarray | None = None) -> Values:
        values = self.space.reported(points) | self.likelihood.shown_values(self.space.box.inward(points), effects)
        return values | self.definitions.evaluate(values, len(points))

    def derived_values(self, points: np.ndarray, effects: np.ndarray | None = None) -> Values:
        return self.likelihood.derived_values(self.space.box.inward(points), effects)

    def pointwise(self, points: np.ndarray, effects: np.ndarray | None = None) -> Values:
        return self.likelihood.pointwise(self.space.box.inward(points), effects)

    def why_spurious(self, point: np.ndarray) -> Flaw | None:
        return self.traits.why_spurious(self.space.natural(point[None])) if self.traits.always_unbounded else None

    def log_priors(self, points: np.ndarray, effects: np.ndarray | None = None) -> Values:
        with np.errstate(all="ignore"):
            return self.priors.each(self.space.box.inward(points), effects)

    # The rest makes it a `BatchTarget`.

    @property
    def start(self) -> np.ndarray:
        return self.space.start

    @property
    def basis(self) -> np.ndarray:
        return self.space.basis

    @property
    def unitless(self) -> np.ndarray:
        return self.space.unitless

    @property
    def cost(self) -> Cost:
        return self.likelihood.cost

    def value(self, points: np.ndarray) -> np.ndarray:
        box = self.space.box
        with np.errstate(all="ignore"):
            inner = box.inward(points)
            total = self.priors.value(inner, self.jacobian, self.smoothing) + self.space.log_indicator(points)
            if self.jacobian:
                total += box.log_jacobian(points)
            if self.power:
                total += self.power * self.likelihood.value(inner, self.smoothing)
        return defined(total)

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        if not self.power:
            return self.plus_prior(point, 0.0, np.zeros(len(point)))
        value, gradient = self.likelihood.gradient(self.space.box.inward(point), self.smoothing)
        return self.plus_prior(point, self.power * value, self.power * gradient)

    @np.errstate(all="ignore")
    def slopes(self, points: np.ndarray) -> np.ndarray:
        inner = self.likelihood.gradients(self.space.box.inward(points), self.smoothing)[1]
        return self.plus_prior(points, 0.0, self.power * inner)[1]

    def plus_prior(self, point: np.ndarray, value: Any, inner_gradient: np.ndarray) -> tuple[Any, np.ndarray]:
        """Add the log prior to a term's value and its gradient in the inner coordinates."""
        box = self.space.box
        log_prior, of_prior = self.priors.gradient(box.inward(point), self.jacobian, self.smoothing)
        value = value + log_prior + self.space.log_indicator(point)
        return box.gradient(point, value, inner_gradient + of_prior, self.jacobian)

    def _inner_curvature(self, inner: np.ndarray, basis: np.ndarray) -> Local:
        local = self.priors.curvature(inner, basis, self.jacobian, self.smoothing)
        return local.plus(self.likelihood.curvature(inner, basis, self.smoothing), self.power) if self.power else local

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        with np.errstate(all="ignore"):
            value, gradient, precision = self.space.box.curvature(point, basis, self._inner_curvature, self.jacobian)
            return Local(value + self.space.log_indicator(point), gradient, precision)
