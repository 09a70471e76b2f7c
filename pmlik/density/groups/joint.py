"""The `Target` that samples a multilevel model exactly: its parameters, and then z for its group effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from pmlik.density.by_slopes import BySlopes
from pmlik.density.groups.rows import GroupedRows
from pmlik.density.groups.transport import Transport, Transported
from pmlik.density.posterior import Posterior
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.target import Cost, defined
from pmlik.parallel import THREAD_CHUNK, chunks, parallel_map

_ENTRIES_PER_EFFECT = 8  # what the transport costs, beside a row


@dataclass(frozen=True)
class StandardisedJoint(BySlopes):
    """The priors, the power, the Jacobian and the smoothing are ``posterior``'s. The power is on the rows alone.

    z is close to independent standard normals near the ``anchor``. ``grouped`` gives the rows at any smoothing.
    """

    posterior: Posterior
    rows: RowLikelihood
    grouped: Callable[[float], GroupedRows]
    transport: Transport
    anchor: np.ndarray

    def _transported(self, points: np.ndarray) -> tuple[np.ndarray, Transported]:
        inner = self.posterior.space.box.inward(points[:, : len(self.anchor)])
        return inner, self.transport.forward(inner, points[:, len(self.anchor) :])

    def _in_parts(self, function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, width: int) -> np.ndarray:
        parts = chunks(len(points), width, THREAD_CHUNK)
        return np.concatenate(parallel_map(lambda part: function(points[part]), parts))

    def effects(self, points: np.ndarray) -> np.ndarray:
        return self._in_parts(lambda part: self._transported(part)[1].effects, points, self.transport.size)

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

    def _given_parameters(self, inner: np.ndarray, at: Transported) -> np.ndarray:
        return self.posterior.power * self.rows.value(inner, self.smoothing, at.effects) + at.log_density

    @np.errstate(all="ignore")
    def value(self, points: np.ndarray) -> np.ndarray:
        prior = self.posterior.prior_alone.value(points[:, : len(self.anchor)])
        width = max(self.rows.cost.entries, self.transport.size)
        return defined(
            self._in_parts(lambda part: self._given_parameters(*self._transported(part)), points, width) + prior
        )

    @np.errstate(all="ignore")
    def _slopes(self, points: np.ndarray, inner: np.ndarray, at: Transported) -> tuple[np.ndarray, np.ndarray]:
        """With the log prior."""
        power = self.posterior.power
        of_rows = self.grouped(self.smoothing).slopes(inner, at.effects)
        of_inner, of_z = self.transport.backward(at, power * of_rows.of_effects)
        log_prior, of_parameters = self.posterior.plus_prior(
            points[:, : len(self.anchor)], 0, power * of_rows.of_points + of_inner
        )
        return log_prior, np.concatenate([of_parameters, of_z], axis=1)

    def slopes(self, points: np.ndarray) -> np.ndarray:
        return self._slopes(points, *self._transported(points))[1]

    @np.errstate(all="ignore")
    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        inner, at = self._transported(point[None])
        log_prior, [gradient] = self._slopes(point[None], inner, at)
        return defined(log_prior + self._given_parameters(inner, at))[0], gradient
