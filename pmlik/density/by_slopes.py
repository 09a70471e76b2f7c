"""The rest of a `BatchTarget`, for one that a sampler explores in coordinates of its own."""

from abc import ABC, abstractmethod

import numpy as np

from pmlik.density.differences import curvature_from_gradients
from pmlik.density.target import Local


class BySlopes(ABC):
    @property
    @abstractmethod
    def unitless(self) -> np.ndarray: ...

    @abstractmethod
    def value(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def slopes(self, points: np.ndarray) -> np.ndarray: ...

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return self.value(point[None])[0], self.slopes(point[None])[0]

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        return curvature_from_gradients(lambda at: (self.value(at[:1]), self.slopes(at)), point, basis, self.unitless)
