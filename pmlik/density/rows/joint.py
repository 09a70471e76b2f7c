"""The `Target` that samples a multilevel model exactly: its parameters, and then z for its group effects."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from pmlik.density.differences import difference_slopes
from pmlik.density.posterior import Posterior
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.transport import Transport, Transported
from pmlik.density.target import Cost, Local, defined

_MOST_DECORRELATED = 1200  # effects; past this a dense factor costs more than it gains
_PROBE = 0.01  # in z
_LEAST_PRECISION = 1e-8  # of z along any direction, where the density is not concave
_ENTRIES_PER_EFFECT = 8  # what the transport costs, beside a row


@dataclass(frozen=True)
class StandardisedJoint:
    """The priors, the power, the Jacobian and the smoothing are ``posterior``'s. The power is on the rows alone.

    z is close to independent standard normals near the ``anchor``, once it is multiplied by any ``mixing``.
    """

    posterior: Posterior
    rows: RowLikelihood
    transport: Transport
    anchor: np.ndarray
    mixing: np.ndarray | None = None

    def decorrelated(self) -> Self:
        """The transport treats each term alone, which leaves the z of different terms correlated."""
        if len(self.transport.maps) == 1 or self.transport.size > _MOST_DECORRELATED:
            return self
        start, count = self.start, len(self.anchor)
        moved = np.array([self.gradient(start + step)[1] for step in _PROBE * np.eye(len(start))[count:]])
        precision = (self.gradient(start)[1] - moved)[:, count:] / _PROBE
        values, vectors = np.linalg.eigh((precision + precision.T) / 2)
        return replace(self, mixing=vectors / np.sqrt(np.maximum(values, _LEAST_PRECISION)))

    def _transported(self, points: np.ndarray) -> tuple[np.ndarray, Transported]:
        count = len(self.anchor)
        inner, z = self.posterior.space.box.inward(points[..., :count]), points[..., count:]
        return inner, self.transport.forward(inner, z if self.mixing is None else z @ self.mixing.T)

    def effects(self, points: np.ndarray) -> np.ndarray:
        return self._transported(points)[1].effects

    @property
    def start(self) -> np.ndarray:
        return np.r_[self.anchor, np.zeros(self.transport.size)]

    @property
    def basis(self) -> np.ndarray:
        return block_diag(self.posterior.basis, np.eye(self.transport.size))

    @property
    def unitless(self) -> np.ndarray:
        return np.r_[self.posterior.unitless, np.zeros(self.transport.size, dtype=bool)]

    @property
    def cost(self) -> Cost:
        return Cost(self.rows.cost.entries + _ENTRIES_PER_EFFECT * self.transport.size)

    @property
    def smoothing(self) -> float:
        return self.posterior.smoothing

    def smoothed(self, width: float) -> Self:
        return replace(self, posterior=self.posterior.smoothed(width))

    @np.errstate(all="ignore")
    def value(self, points: np.ndarray) -> np.ndarray:
        inner, at = self._transported(points)
        rows = self.posterior.power * self.rows.value(inner, self.smoothing, at.effects)
        return defined(rows + at.log_density + self.posterior.prior_alone.value(points[:, : len(self.anchor)]))

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        (inner, at), count, power = self._transported(point), len(self.anchor), self.posterior.power
        rows, of_rows = self.rows.gradient(inner, self.smoothing, at.effects)
        of_rows *= power
        of_inner, of_z = self.transport.backward(inner, at, of_rows[count:])
        value = power * rows + float(at.log_density)
        value, of_parameters = self.posterior.plus_prior(point[:count], value, of_rows[:count] + of_inner)
        return value, np.concatenate([of_parameters, of_z if self.mixing is None else of_z @ self.mixing])

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        def slopes(points: np.ndarray) -> np.ndarray:
            return np.array([self.gradient(each)[1] for each in points]) @ basis

        value, gradient = self.gradient(point)
        hessian = difference_slopes(slopes, point, basis, self.unitless)
        return Local(value, gradient @ basis, -(hessian + hessian.T) / 2)
