"""The terms of a log prior, and what is known of each."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pmlik.density.target import Local
from pmlik.domains import REAL, Domain
from pmlik.parameters import Values
from pmlik.priors.prior import Prior


@dataclass(frozen=True)
class PriorTerm:
    """Any function of the point. ``prior`` describes it by name and numbers, where that can be done.

    Influence is measured for the ``top_level`` terms. The others are a hierarchy's lower levels, which
    are part of the model, as are the priors of any labels among a top-level term's ``lower_parts``.
    A default that has been through ``model.pymc`` is known only by a mark.
    """

    prior: Prior | None
    kinked: bool
    top_level: bool = True
    domain: Domain = REAL
    is_marked_default: bool = False
    lower_parts: Collection[str] = ()

    @property
    def flat(self) -> bool:
        return self.prior is not None and self.prior.flat

    @property
    def default(self) -> bool:
        return self.is_marked_default or (self.prior is not None and self.prior.default)

    @property
    def proper(self) -> bool:
        """Jeffreys' prior may be, but is not known to be."""
        pieces = self.prior.pieces if self.prior else []
        is_bounded = math.isfinite(self.domain.high - self.domain.low)
        return is_bounded or not any(piece.flat or piece.is_jeffreys for piece in pieces)

    @property
    def log_concave(self) -> bool:
        return self.prior is not None and self.prior.is_log_concave(self.domain)


class PriorTerms(Protocol):
    """Their sum at inner coordinates, with the log Jacobian of the map to natural values if ``jacobian``."""

    @property
    def terms(self) -> Mapping[str, PriorTerm]: ...

    def flattened(self, names: Collection[str] | None) -> Self:
        """With the named terms flat over their domains; with None, all but those of latent effects."""

    def on(self, likelihood: Any) -> Self:
        """For other data. Few priors depend on that."""

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray: ...

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[float, np.ndarray]: ...

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local: ...

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        """Each top-level term, without a Jacobian, entry by entry where its entries are independent."""
