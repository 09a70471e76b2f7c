"""`Space`: how a posterior's coordinates stand for its parameters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pmlik.density.box import NO_BOUNDS, Box
from pmlik.domains import Domain
from pmlik.errors import InputError
from pmlik.parameters import Values, Variable, labels_of, read_point


class Space(ABC):
    """*Natural* values are those that priors are on. *Reported* ones differ only for a covariance."""

    variables: Sequence[Variable]  # as reported
    index: Mapping[str, np.ndarray]  # each natural variable's place in a point
    start: np.ndarray
    basis: np.ndarray
    unitless: np.ndarray
    box: Box = NO_BOUNDS

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    def identity(self) -> str:
        """Equal for models whose fits can stand in for each other."""
        return " ".join(labels_of(self.variables))

    @abstractmethod
    def natural(self, points: np.ndarray) -> Values: ...

    @abstractmethod
    def unconstrain(self, natural: Values) -> np.ndarray:
        """The inverse of `natural`; NaN outside the domain."""

    def reported(self, points: np.ndarray) -> Values:
        return self.natural(points)

    def unreport(self, reported: Values) -> Values:
        return reported

    def names_at(self, coordinates: np.ndarray) -> list[str]:
        """The natural variables that own any of the coordinates, given as positions or as a mask."""
        chosen = np.arange(self.size)[coordinates]
        return [name for name, index in self.index.items() if np.isin(index, chosen).any()]

    def domain_of(self, variable: Variable) -> Domain:
        return variable.domain

    def unwound(self, points: np.ndarray) -> np.ndarray:
        """With each angle within half a turn of its start."""
        return points

    def canonical(self, points: np.ndarray) -> np.ndarray:
        """The one representative of the points that a symmetry makes equivalent."""
        return self.unwound(points)

    def log_indicator(self, points: np.ndarray) -> Any:
        """-inf at the points that the priors are not defined on, though each coordinate is in range; else 0."""
        return 0.0

    def locate(self, initvals: Mapping[str, Any]) -> np.ndarray:
        """The point with these values, and the default start's values for the rest."""
        defaults = {name: value[0] for name, value in self.reported(self.start[None]).items()}
        values, batch = read_point(initvals, self.variables, defaults)
        if batch:
            raise InputError("initvals takes one value for each parameter.")
        point = self.unconstrain(self.unreport(values))[0]
        if not np.isfinite(point).all():
            raise InputError(f"initvals {dict(initvals)} is not strictly inside the parameters' domains.")
        return point
