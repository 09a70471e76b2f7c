"""Holding a quantity that depends on several coordinates, by a quadratic penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmlik.density.differences import difference_curvature, difference_gradient
from pmlik.density.target import Cost, Local, Target

_STIFFNESS = 30.0  # against a curvature of about 1: enough to hold the quantity, and still well conditioned


@dataclass(frozen=True)
class Penalised:
    """A `Target` less a penalty on ``quantity``'s distance from ``goal``, in units of about its sd.

    The maximum falls a little short of the goal, but lies exactly on the quantity's profile.
    """

    target: Target
    quantity: Callable[[np.ndarray], np.ndarray]
    goal: float

    @property
    def start(self) -> np.ndarray:
        return self.target.start

    @property
    def basis(self) -> np.ndarray:
        return self.target.basis

    @property
    def unitless(self) -> np.ndarray:
        return self.target.unitless

    @property
    def cost(self) -> Cost:
        return self.target.cost

    @property
    def smoothing(self) -> float:
        return self.target.smoothing

    def smoothed(self, width: float) -> Self:
        return replace(self, target=self.target.smoothed(width))

    def value(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            penalty = _STIFFNESS * (self.quantity(points) - self.goal) ** 2 / 2
        return self.target.value(points) - np.nan_to_num(penalty, nan=np.inf)

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.target.gradient(point)
        reached, slope = difference_gradient(self.quantity, point, self.basis, self.unitless)
        miss = reached - self.goal
        return value - _STIFFNESS * miss**2 / 2, gradient - _STIFFNESS * miss * slope

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        reached, slope, minus_hessian = difference_curvature(self.quantity, point, basis, self.unitless)
        miss = reached - self.goal
        penalty = Local(-(miss**2) / 2, -miss * slope, np.outer(slope, slope) - miss * minus_hessian)
        return self.target.curvature(point, basis).plus(penalty, _STIFFNESS)
