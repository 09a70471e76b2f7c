"""Finding an MLE or a MAP, once for all that need it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from pmlik.density.marginal import rule_of, with_rule
from pmlik.density.posterior import Posterior
from pmlik.density.restriction import restricted
from pmlik.errors import FitError
from pmlik.inference import integration
from pmlik.inference.estimate import Critic, Estimate
from pmlik.inference.integration import Found
from pmlik.inference.modes.search import Search, guided
from pmlik.language import Definitions
from pmlik.pickling import CachesStayBehind


@dataclass(frozen=True, eq=False)
class Maximiser(CachesStayBehind):
    """``posterior`` is the density to maximise: it has no Jacobian, and for an MLE its priors are flat.

    ``searcher`` finds its maximum from any start, and with it the rule that integrates any group effects out.
    """

    kind: str
    posterior: Posterior
    critic: Critic | None = None
    searcher: Callable[[Posterior, np.ndarray | None], Found] = integration.under_settled_rule

    @classmethod
    def of(cls, kind: str, posterior: Posterior) -> Self:
        return cls(kind, replace(posterior.flat() if kind == "MLE" else posterior, jacobian=False))

    def with_nodes(self, nodes: Any) -> Self:
        posterior = integration.with_nodes(self.posterior, nodes)
        return replace(self, posterior=posterior, searcher=integration.under_own_rule)

    def defining(self, definitions: Definitions) -> Self:
        """With the user's quantities. It shares this one's search."""
        return replace(self, posterior=replace(self.posterior, definitions=definitions), searcher=self._shared)

    def _shared(self, posterior: Posterior, start: np.ndarray | None) -> Found:
        found = self._found if start is None else self.searcher(self.posterior, start)
        return found._replace(posterior=replace(found.posterior, definitions=posterior.definitions))

    def restricted(self) -> Self:
        """For REML, by the rule that this maximum settles."""
        restricted(self.posterior)  # refuses before any search
        full = self.find()
        return replace(
            self,
            posterior=guided(restricted(full.posterior), full.search),
            searcher=partial(_with_error, full.search.integration_error),
        )

    @cached_property
    def _found(self) -> Found:
        return self.searcher(self.posterior, None)

    def with_settled_rule(self, posterior: Posterior) -> Posterior:
        """Another posterior of the same likelihood. This needs the search only where the rule is in doubt."""
        is_in_doubt = integration.needs_settling(self.posterior)
        return with_rule(posterior, rule_of(self._found.posterior)) if is_in_doubt else posterior

    @property
    def refusal(self) -> FitError | None:
        """Why that rule is still too rough, if it is."""
        return self._found.refusal if integration.needs_settling(self.posterior) else None

    def _estimate(self, found: Found) -> Estimate | FitError:
        search = found.search
        return Estimate(self.kind, found.posterior, search, self.critic) if isinstance(search, Search) else search

    def rough(self) -> Estimate | FitError:
        """The maximum, however rough its rule."""
        return self._estimate(self._found)

    def attempt(self) -> Estimate | FitError:
        return self._found.refusal or self.rough()

    def from_point(self, point: np.ndarray | None) -> Estimate:
        found = self.searcher(self.posterior, point)
        return _raising(found.refusal or self._estimate(found))

    def find(self, initvals: Mapping[str, Any] | None = None) -> Estimate:
        """Raises `FitError` if there is no verified maximum."""
        return _raising(self.attempt()) if initvals is None else self.from_point(self.posterior.space.locate(initvals))


def _with_error(error: float | None, posterior: Posterior, start: np.ndarray | None) -> Found:
    found = integration.under_own_rule(posterior, start)
    search = found.search
    return found._replace(search=replace(search, integration_error=error)) if isinstance(search, Search) else found


def _raising(found: Estimate | FitError) -> Estimate:
    if isinstance(found, FitError):
        raise found.with_traceback(None)
    return found
