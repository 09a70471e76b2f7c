"""`Target`: all that Newton's method, profiles and samplers see of a model."""

from typing import NamedTuple, Protocol, Self

import numpy as np


class Local(NamedTuple):
    """A log density near a point, in the coordinates of a basis. ``precision`` is minus the Hessian."""

    value: float
    gradient: np.ndarray
    precision: np.ndarray

    def plus(self, other: Local, power: float) -> Local:
        return Local(
            self.value + power * other.value,
            self.gradient + power * other.gradient,
            self.precision + power * other.precision,
        )

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.precision.sum() + self.gradient.sum()))


class Cost(NamedTuple):
    """What one point takes: the array ``entries`` touched, and whether the data is read again each time."""

    entries: int
    streamed: bool = False


class Target(Protocol):
    """A log density of unconstrained coordinates. Its value, gradient and curvature always agree.

    ``points`` are batches, one point a row. A ``basis`` has one direction a column, and derivatives are
    taken along those, so holding a parameter is giving a basis that does not move it.
    """

    @property
    def start(self) -> np.ndarray: ...

    @property
    def basis(self) -> np.ndarray:
        """A first guess at directions of unit curvature."""

    @property
    def unitless(self) -> np.ndarray:
        """Which coordinates are logs or logits, so that a step of 1 is moderate in any units."""

    @property
    def cost(self) -> Cost: ...

    @property
    def smoothing(self) -> float:
        """How far kinks and the edges of the support are rounded, in units of log density."""

    def smoothed(self, width: float) -> Self: ...

    def value(self, points: np.ndarray) -> np.ndarray:
        """The log density; -inf wherever it is not defined."""

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient."""

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local: ...


class BatchTarget(Target, Protocol):
    """One whose gradient is much the cheaper for many points at once."""

    def slopes(self, points: np.ndarray) -> np.ndarray:
        """The gradients alone, which mean nothing where the value is -inf."""


def defined(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), -np.inf, values)
