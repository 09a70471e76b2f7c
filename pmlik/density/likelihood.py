"""`Likelihood`: the data's half of a posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmlik.density.space import Space
from pmlik.density.target import Cost, Local
from pmlik.density.traits import Traits
from pmlik.parameters import Values, Variable

# A search explores on a 16th of the rows, within these bounds, if that makes it 3 times as cheap.
_THINNING, _THINNED_ROWS, _LEAST_SAVING = 16, (2500, 40_000), 3


def subsample_size(rows: int, entries: int) -> int | None:
    """The rows for `Likelihood.subsample`; None if it would save too little."""
    size = int(np.clip(rows // _THINNING, *_THINNED_ROWS))
    return size if entries > _LEAST_SAVING * size else None


@dataclass(frozen=True)
class Units:
    """The independent rows or groups that a washout may add, each with its frequency.

    ``subset`` gives the likelihood at other frequencies. Where the information ``saturates``, it does not
    grow in proportion to them, as more rows in the same groups say nothing of the groups' spread.
    """

    name: str
    frequencies: np.ndarray
    subset: Callable[[np.ndarray], Likelihood]
    saturates: bool = False


class Likelihood(ABC):
    """The log-likelihood at inner coordinates (see `Box`), with its kinks rounded by ``smoothing``.

    ``effects`` are a batch of latent effects, for a model that has them.
    """

    @property
    @abstractmethod
    def n(self) -> int: ...

    @property
    def trials(self) -> float:
        """The amount of data that a prior's worth is measured against."""
        return self.n

    @property
    def in_memory(self) -> bool:
        return True

    @property
    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def value(self, points: np.ndarray, smoothing: float) -> np.ndarray: ...

    @abstractmethod
    def gradient(self, point: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]: ...

    def gradients(self, points: np.ndarray, smoothing: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """`gradient` at a batch of points."""
        values, gradients = zip(*(self.gradient(point, smoothing) for point in points), strict=True)
        return np.array(values), np.array(gradients)

    @abstractmethod
    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float) -> Local: ...

    @abstractmethod
    def pointwise(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        """The log-likelihood of each observation."""

    @abstractmethod
    def observed(self) -> Mapping[Variable, np.ndarray]:
        """The observations, laid out as in `pointwise`."""

    @property
    @abstractmethod
    def derived(self) -> Sequence[Variable]:
        """Latent effects and Deterministics."""

    @abstractmethod
    def derived_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values: ...

    @property
    def shown(self) -> Mapping[str, bool]:
        """The labels of `derived` that get rows in results, each with whether it depends on latent effects."""
        return {}

    def shown_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        """By label."""
        return {}

    def only_in_pymc(self, values: Values) -> Mapping[Variable, np.ndarray]:
        """From a posterior's other variables, the free ones of ``model.pymc`` that are not among them."""
        return {}

    @abstractmethod
    def units(self, by: str | None, dim: str | None) -> Units: ...

    @abstractmethod
    def under(self, priors: Any) -> tuple[Space, Traits]:
        """The coordinates of the posterior under this source's `PriorTerms`, and what is known of it."""

    @property
    def subsample(self) -> Likelihood | None:
        """A cheap approximation on a subset of the rows, where there are many."""
        return None

    @property
    def without_effects(self) -> tuple[Likelihood, np.ndarray] | None:
        """The likelihood with any group effects at 0, and the coordinates for which its maximum is a good start."""
        return None

    def compiled_nuts(self, priors: Any, centre: np.ndarray, basis: np.ndarray | None) -> Any:
        """A nutpie model of z, where point = centre + basis @ z, if there is a faster one than Python's."""
        return None
