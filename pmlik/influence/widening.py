"""Priors widened tenfold on the unconstrained scale, for a reference where flat ones leave no usable posterior."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pmlik.density.graph.priors import Gaussian, GraphPriors
from pmlik.density.posterior import Posterior
from pmlik.domains import POSITIVE, REAL
from pmlik.inference.intervals.central import ONE_SD_EACH_WAY
from pmlik.influence.marginals import MarginalPrior
from pmlik.parameters import Values, Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import FLAT, Prior

WIDENING = 10


class Widener(Protocol):
    @property
    def names(self) -> Collection[str]:
        """The priors that can be widened."""

    def __call__(self, names: frozenset[str]) -> Posterior:
        """With those widened, and the other top-level priors flat."""


def _widened(prior: Prior | None, variable: Variable, marginals: Sequence[MarginalPrior | None]) -> Prior | None:
    """A Gaussian on the unconstrained scale, with the prior's median there and a multiple of its spread."""
    gaussian = ("LogNormal", "Normal") if variable.domain.low == -np.inf else ("LogNormal",)
    if prior and prior.name in gaussian and prior.numbers.keys() == {"mu", "sigma"}:
        return replace(prior, arguments={**prior.arguments, "sigma": WIDENING * prior.arguments["sigma"]})
    known = [marginal for marginal in marginals if marginal]
    if len(known) < len(marginals) or known[0].domain not in (REAL, POSITIVE):
        return None
    low, median, high = np.array([each.quantiles(ONE_SD_EACH_WAY) for each in known]).T.reshape(3, *variable.shape)
    return Prior(
        "Normal" if known[0].domain == REAL else "LogNormal", {"mu": median, "sigma": WIDENING * (high - low) / 2}
    )


@dataclass(frozen=True, eq=False)
class ByPriors(CachesStayBehind):
    """For a built model. ``with_priors`` gives its ``posterior`` under others, and ``marginals`` is by label."""

    posterior: Posterior
    with_priors: Callable[[Mapping[str, Any]], Posterior]
    marginals: Sequence[MarginalPrior | None]

    @cached_property
    def names(self) -> dict[str, Prior]:
        posterior, found = self.posterior, {}
        by_label = dict(zip(posterior.reported.labels, self.marginals, strict=True))
        for variable in posterior.space.variables:
            term = posterior.top_level.get(variable.name)
            if term is None or term.flat:
                continue
            if wider := _widened(term.prior, variable, [by_label[label] for label in variable.labels]):
                # A lower limit on a tail's index may be what keeps the posterior proper.
                is_index = term.prior and variable.name in posterior.traits.levelling
                least = np.min(term.prior.support[0]) if term.prior and is_index else -np.inf
                found[variable.name] = (
                    replace(wider, truncation=(least, np.inf)) if least > variable.domain.low else wider
                )
        return found

    def __call__(self, names: frozenset[str]) -> Posterior:
        variables, priors = {variable.name: variable for variable in self.posterior.space.variables}, {}
        for key, (name, _) in self.posterior.stated.items():
            priors[key] = self.names[name] if name in names else FLAT
            if key != name and name in names:
                priors[key] = priors[key].entry(variables[name].shape, variables[name].labels.index(key))
        return self.with_priors(priors)


@dataclass(frozen=True, eq=False)
class ByCoordinates(CachesStayBehind):
    """For a wrapped model, which need not be compiled again. ``prior_draws`` has each proper prior's."""

    posterior: Posterior
    prior_draws: Values

    @cached_property
    def names(self) -> dict[str, Gaussian]:
        space, terms = self.posterior.space, self.posterior.top_level
        proper = {name: draws for name, draws in self.prior_draws.items() if name in terms and not terms[name].flat}
        if not proper:
            return {}
        points, found = space.unconstrain(self.prior_draws), {}
        for name in proper:
            low, median, high = np.nanquantile(points[:, space.index[name].ravel()], ONE_SD_EACH_WAY, axis=0)
            if np.isfinite([low, high]).all() and (low < high).all():
                found[name] = Gaussian(median, WIDENING * (high - low) / 2)
        return found

    def __call__(self, names: frozenset[str]) -> Posterior:
        flat = self.posterior.flat(list(self.posterior.top_level))
        assert isinstance(flat.priors, GraphPriors)
        return replace(flat, priors=replace(flat.priors, widened={name: self.names[name] for name in names}))
