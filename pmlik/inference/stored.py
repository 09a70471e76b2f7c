"""An estimate from a file: it shows what was stored, and goes back to the density only for what was not."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.traits import Kinks, Modes
from pmlik.errors import FitError
from pmlik.inference.estimate import Estimate
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.modes.mode import Mode, NoMaximum
from pmlik.inference.modes.newton import climb
from pmlik.inference.modes.search import Search, find_modes
from pmlik.inference.modes.verify import SAME_HEIGHT, verify
from pmlik.parameters import read_point

# A maximum is the stored one if it is within this many standard errors, or this share where there is none.
_SAME_PLACE, _SAME_DIGITS = 1e-2, 1e-4
_SAME_FIT = 1e-2  # in log-likelihood, which a limit on the edge reaches only roughly


class StoredEstimate(Estimate):
    """``fitted`` has the density that it was fitted to. ``stored`` holds attributes by name.

    Those are ``params``, ``se`` and ``log_likelihood``, and from format 2 ``cov``, ``validity`` and ``misfit``.
    """

    def __init__(self, fitted: Maximiser, **stored: Any) -> None:
        self.kind, self.posterior, self._critic = fitted.kind, fitted.posterior, fitted.critic
        vars(self).update(stored)

    @cached_property
    def _point(self) -> np.ndarray | None:
        """None on an edge, which has no finite coordinates."""
        space = self.posterior.space
        with np.errstate(all="ignore"):
            point = space.unconstrain(space.unreport(read_point(self.params.to_dict(), space.variables)[0]))[0]
        return point if np.isfinite(point).all() else None

    def _is_stored(self, mode: Mode) -> bool:
        found, tolerance = Estimate(self.kind, self.posterior, Search([mode])), _SAME_PLACE * self.se.fillna(0)
        is_close = np.allclose(found.params, self.params, _SAME_DIGITS, tolerance, equal_nan=True)
        return is_close and abs(found.log_likelihood - self.log_likelihood) < _SAME_FIT

    @cached_property
    def _found_today(self) -> Search:
        try:
            return find_modes(self.posterior, self._point)
        except FitError:
            return Search([])

    def _found_nearby(self) -> list[Mode]:
        """A smooth maximum needs only its curvature."""
        posterior = self.posterior
        if self._point is None or self.se.isna().any() or posterior.traits.kinks is Kinks.LIKELY:
            return []
        try:
            return [verify(posterior, climb(posterior, self._point, posterior.basis))]
        except NoMaximum:
            return []

    @cached_property
    def mode(self) -> Mode:
        found = next(filter(self._is_stored, self._found_nearby()), None)
        found = found or next(filter(self._is_stored, self._found_today.modes), None)
        if found is None:
            raise FitError(
                f"This stored {self.kind} keeps its values and errors, but a profile or a prediction needs its "
                f"maximum, which this release does not find there. Fit the model again with find_{self.kind}."
            )
        return found

    @cached_property
    def search(self) -> Search:  # type: ignore[override]
        """The stored maximum, and today's that are no higher."""
        if self.posterior.traits.modes is Modes.ONE:
            return Search([self.mode], starts=1)
        today, ceiling = self._found_today, self.mode.value + SAME_HEIGHT
        others = [mode for mode in today.modes if mode.value < ceiling and not self._is_stored(mode)]
        return replace(today, modes=[self.mode, *others])
