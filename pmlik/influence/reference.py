"""The posterior that a prior's influence is measured against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.errors import FitError, ParameterError
from pmlik.inference.modes.mode import NoMaximum
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.choice import modes_if_any
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.propriety import improper_names, modes_under_other_priors, tail_falls
from pmlik.influence.widening import Widener
from pmlik.parameters import Values
from pmlik.pickling import CachesStayBehind

_FALL_FOR_A_MEAN = 1.25  # per unit of a log; a mean needs more than 1, and tails fall by whole or half numbers

type OnData = Callable[[Posterior], Posterior]


class Reference(NamedTuple):
    """With its modes, if it has any, and the variables whose priors are ``widened`` rather than ``kind``."""

    posterior: Posterior
    search: Search | None
    kind: str
    widened: frozenset[str] = frozenset()


class References(Protocol):
    def usable(self, on_data: OnData, draws: Draws, has_modes: bool) -> Reference:
        """Raises `FitError` if there is no posterior with a mean. The ``draws`` are the stated posterior's."""


def totals(log_priors: Values) -> Values:
    """Each prior's log density at each draw, summed over its entries."""
    return {name: value.reshape(len(value), -1).sum(axis=1) for name, value in log_priors.items()}


def _lower_levels(posterior: Posterior) -> list[tuple[int, str]]:
    priors = posterior.priors
    return [(member.at, member.prior.text()) for member in priors.members] if isinstance(priors, Hierarchy) else []


def log_ratios(draws: Draws, reference: Posterior) -> Values:
    """log(reference / prior) at each draw, prior by prior. It is -inf where a hierarchy is another one."""
    ours = totals(draws.log_priors)
    if _lower_levels(reference) != _lower_levels(draws.posterior):
        return dict.fromkeys(ours, np.full(len(draws.points), -np.inf))
    points = reference.space.unconstrain(draws.posterior.space.natural(draws.points))
    theirs = totals(reference.log_priors(points, draws.effects))
    with np.errstate(invalid="ignore"):
        ratios = {name: theirs.get(name, 0) - ours.get(name, 0) for name in ours | theirs}
    # A constant density does not show where it ends, but a point past its bounds has no coordinates.
    is_outside = {name: np.isnan(points[:, np.ravel(at)]).any(axis=1) for name, at in reference.space.index.items()}
    return {
        name: np.where(np.isnan(ratio) | is_outside.get(name, False), -np.inf, ratio) for name, ratio in ratios.items()
    }


def _modes(reference: Posterior) -> Search:
    """They show that it cannot be used, long before its draws would."""
    try:
        search = modes_under_other_priors(reference)
    except NoMaximum as failure:
        raise ParameterError(f"it has no mode ({failure.cause})", failure.names) from None
    if heavy := [at for at, fall in tail_falls(reference, search.best).items() if fall < _FALL_FOR_A_MEAN]:
        why = "there is too little data for its mean to exist"
        raise ParameterError(why, reference.space.names_at(np.array(heavy)))
    return search


@dataclass(frozen=True)
class GivenReference:
    posterior: Posterior

    def usable(self, on_data: OnData, draws: Draws, has_modes: bool) -> Reference:
        reference = on_data(self.posterior)
        is_in_doubt = not reference.traits.is_opaque or (has_modes and improper_names(reference))
        return Reference(reference, _modes(reference) if is_in_doubt else modes_if_any(reference), "given")


@dataclass(frozen=True, eq=False)
class FlatReference(CachesStayBehind):
    """Flat, prior by prior. Where that leaves no usable posterior, the priors at fault are widened instead."""

    posterior: Posterior
    widener: Widener

    @cached_property
    def _built(self) -> dict[frozenset[str], Posterior]:
        return {frozenset(): self.posterior.flat(list(self.posterior.top_level))}

    def _with_widened(self, names: frozenset[str]) -> Posterior:
        if names not in self._built:
            self._built[names] = self.widener(names)
        return self._built[names]

    def _by_weights(self, on_data: OnData, draws: Draws) -> Reference:
        """With no mode to examine, an improper prior is at fault if the draws cannot be reweighted to it."""
        flat = on_data(self._with_widened(frozenset()))
        ratios, improper = log_ratios(draws, flat), set(improper_names(flat)).intersection(self.widener.names)
        at_fault = frozenset(name for name in improper if weights.reliable_weights(ratios[name]) is None)
        return Reference(on_data(self._with_widened(at_fault)), None, "flat", at_fault)

    def usable(self, on_data: OnData, draws: Draws, has_modes: bool) -> Reference:
        if self.posterior.traits.is_opaque and not has_modes:
            return self._by_weights(on_data, draws)
        widened = frozenset(name for name in self.posterior.traits.levelling if name in self.widener.names)
        while True:
            reference = on_data(self._with_widened(widened))
            try:
                return Reference(reference, _modes(reference), "flat", widened)
            except FitError as failure:
                left = set(improper_names(reference)).intersection(self.widener.names)
                if not left:
                    raise
                widened |= left.intersection(getattr(failure, "names", ())) or left
