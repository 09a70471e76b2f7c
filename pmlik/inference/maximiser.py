"""Finding an MLE or a MAP, once for all that need it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError
from pmlik.inference.estimate import Critic, Estimate
from pmlik.inference.modes.search import Search, find_modes
from pmlik.pickling import CachesStayBehind


@dataclass(frozen=True, eq=False)
class Maximiser(CachesStayBehind):
    """``posterior`` is the density to maximise: it has no Jacobian, and for an MLE its priors are flat."""

    kind: str
    posterior: Posterior
    critic: Critic | None = None

    @classmethod
    def of(cls, kind: str, posterior: Posterior) -> Self:
        return cls(kind, replace(posterior.flat() if kind == "MLE" else posterior, jacobian=False))

    @cached_property
    def _search(self) -> Search | FitError:
        try:
            return find_modes(self.posterior)
        except FitError as failure:
            return failure

    def attempt(self) -> Estimate | FitError:
        found = self._search
        return found if isinstance(found, FitError) else Estimate(self.kind, self.posterior, found, self.critic)

    def from_point(self, point: np.ndarray | None) -> Estimate:
        return Estimate(self.kind, self.posterior, find_modes(self.posterior, point), self.critic)

    def find(self, initvals: Mapping[str, Any] | None = None) -> Estimate:
        """Raises `FitError` if there is no verified maximum."""
        if initvals is not None:
            return self.from_point(self.posterior.space.locate(initvals))
        found = self.attempt()
        if isinstance(found, FitError):
            raise found.with_traceback(None)
        return found
