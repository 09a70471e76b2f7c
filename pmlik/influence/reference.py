"""The posterior that a prior's influence is measured against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from pmlik.density.posterior import Posterior
from pmlik.domains import POSITIVE, REAL
from pmlik.errors import FitError, ParameterError
from pmlik.inference.modes.mode import NoMaximum
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling.choice import modes_if_any
from pmlik.inference.sampling.propriety import improper_names, posterior_modes, tail_falls
from pmlik.influence.marginals import MarginalPrior
from pmlik.parameters import Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import FLAT, Prior

WIDENING = 10
_FALL_FOR_A_MEAN = 1.25  # per unit of a log; a mean needs more than 1, and tails fall by whole or half numbers

type OnData = Callable[[Posterior], Posterior]


class Reference(NamedTuple):
    """With its modes, if it has any, and the variables whose priors are ``widened`` rather than ``kind``."""

    posterior: Posterior
    search: Search | None
    kind: str
    widened: frozenset[str] = frozenset()


class References(Protocol):
    def usable(self, on_data: OnData) -> Reference:
        """``on_data`` puts priors on the data in question. Raises `FitError` if there is no posterior with a mean."""


def _modes(reference: Posterior) -> Search | None:
    try:
        search = posterior_modes(reference) if reference.traits.propriety else modes_if_any(reference)
    except NoMaximum as failure:
        raise ParameterError(f"it has no mode ({failure.cause})", failure.names) from None
    falls = tail_falls(reference, search.best) if search else {}
    if heavy := [at for at, fall in falls.items() if fall < _FALL_FOR_A_MEAN]:
        raise ParameterError(
            "there is too little data for its mean to exist", reference.space.names_at(np.array(heavy))
        )
    return search


@dataclass(frozen=True)
class GivenReference:
    posterior: Posterior

    def usable(self, on_data: OnData) -> Reference:
        reference = on_data(self.posterior)
        return Reference(reference, _modes(reference), "given")


def _widened(prior: Prior | None, variable: Variable, marginals: Sequence[MarginalPrior | None]) -> Prior | None:
    """A Gaussian on the unconstrained scale, with the prior's median there and a multiple of its spread."""
    gaussian = ("LogNormal", "Normal") if variable.domain.low == -np.inf else ("LogNormal",)
    if prior and prior.name in gaussian and prior.arguments.keys() == {"mu", "sigma"}:
        return replace(prior, arguments={**prior.arguments, "sigma": WIDENING * prior.arguments["sigma"]})
    known = [marginal for marginal in marginals if marginal]
    if len(known) < len(marginals) or known[0].domain not in (REAL, POSITIVE):
        return None
    low, median, high = np.array([each.quantiles(special.ndtr([-1, 0, 1])) for each in known]).T.reshape(
        3, *variable.shape
    )
    return Prior(
        "Normal" if known[0].domain == REAL else "LogNormal", {"mu": median, "sigma": WIDENING * (high - low) / 2}
    )


@dataclass(frozen=True, eq=False)
class FlatReference(CachesStayBehind):
    """Flat, prior by prior. Where that leaves no usable posterior, the priors at fault are widened instead.

    ``with_priors`` gives the model's ``posterior`` under other priors, and ``marginals`` has one for each label.
    """

    posterior: Posterior
    with_priors: Callable[[Mapping[str, Any]], Posterior]
    marginals: Sequence[MarginalPrior | None]

    @cached_property
    def _wider(self) -> dict[str, Prior]:
        """For each variable that can have one."""
        posterior, found = self.posterior, {}
        by_label = dict(zip(posterior.parameters.labels, self.marginals, strict=True))
        levelling = posterior.traits.levelling
        for variable in posterior.space.variables:
            term = posterior.top_level.get(variable.name)
            if (
                term
                and not term.flat
                and (wider := _widened(term.prior, variable, [by_label[k] for k in variable.labels]))
            ):
                # A lower limit on a tail's index may be what keeps the posterior proper.
                least = np.min(term.prior.support[0]) if term.prior and variable.name in levelling else -np.inf
                found[variable.name] = (
                    replace(wider, truncation=(least, np.inf)) if least > variable.domain.low else wider
                )
        return found

    @cached_property
    def _built(self) -> dict[frozenset[str], Posterior]:
        return {frozenset(): self.posterior.flat(list(self.posterior.top_level))}

    def _with_widened(self, names: frozenset[str]) -> Posterior:
        if names not in self._built:
            priors = {name: self._wider[name] if name in names else FLAT for name in self.posterior.top_level}
            self._built[names] = self.with_priors(priors)
        return self._built[names]

    def usable(self, on_data: OnData) -> Reference:
        widened = frozenset(name for name in self.posterior.traits.levelling if name in self._wider)
        while True:
            reference = on_data(self._with_widened(widened))
            try:
                return Reference(reference, _modes(reference), "flat", widened)
            except FitError as failure:
                left = set(improper_names(reference)).intersection(self._wider)
                if not left:
                    raise
                widened |= left.intersection(getattr(failure, "names", ())) or left
