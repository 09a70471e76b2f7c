"""The `Target` that samples a wrapped hierarchy: its parameters, and then z for its latent effects.

Each effect is its precision-weighted mean, of what its prior and the rows say, plus z over the root of their total
precision. Whether it is written centred or not, each precision is a power of the scales, so neither makes a funnel.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from pmlik.density.by_slopes import BySlopes
from pmlik.density.posterior import Posterior
from pmlik.density.target import Cost

_LEAST_PRECISION = 1e-6  # of an effect's total, where one part does not curve downwards
_STEEPEST = 4.0  # no precision goes as a higher power of a scale for long
_REACH = 0.5  # of a log; a variance can lose no more than its slope would take over this
_SCALES_IT = 0.5  # a precision that rises by a higher power of a log is a non-centred effect's


class GaussianTerm(NamedTuple):
    """What the prior or the rows say of each effect, as the parameters move from the anchor.

    The log precision and the mean are linear in that move, but for a ``shrinking`` of the mean's log.
    """

    log_precision: np.ndarray
    powers: np.ndarray
    mean: np.ndarray
    drift: np.ndarray
    shrinking: np.ndarray

    @classmethod
    def of(
        cls, steps: np.ndarray, modes: np.ndarray, slopes: np.ndarray, precisions: np.ndarray, total: np.ndarray
    ) -> Self:
        """Over (point, effect), at the anchor and then one of the ``steps`` along each axis."""
        precisions = np.maximum(precisions, _LEAST_PRECISION * total)
        logs, means = np.log(precisions), modes + slopes / precisions
        powers = ((logs[1:] - logs[0]) / steps[:, None]).clip(-_STEEPEST, _STEEPEST)
        shrinking = np.where(powers > _SCALES_IT, powers / 2, 0)
        drift = (means[1:] * np.exp(shrinking * steps[:, None]) - means[0]) / steps[:, None]
        return cls(logs[0], powers, means[0], drift, shrinking)

    def at(self, moves: np.ndarray, drifts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The precision, the mean, and the factor that has shrunk it."""
        factor = np.exp(-moves @ self.shrinking)
        return np.exp(self.log_precision + moves @ self.powers), (self.mean + drifts @ self.drift) * factor, factor


class _Mapped(NamedTuple):
    parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
    precision: np.ndarray
    mean: np.ndarray
    points: np.ndarray


@dataclass(frozen=True)
class StandardisedLatents(BySlopes):
    """``joint`` is the model as it is written. ``mixing`` gives z the effects' correlations at the ``anchor``."""

    joint: Posterior
    anchor: np.ndarray
    terms: tuple[GaussianTerm, GaussianTerm]
    mixing: np.ndarray | None

    def _drifts(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moves that means follow, and their slopes. Far along a log's tail, the means have stopped moving."""
        bent, is_log = np.tanh(moves / _REACH), self.joint.unitless[: len(self.anchor)]
        return np.where(is_log, _REACH * bent, moves), 1 - is_log * bent**2

    @np.errstate(all="ignore")
    def _mapped(self, points: np.ndarray) -> _Mapped:
        parameters, z = np.split(points, [len(self.anchor)], axis=1)
        moves = parameters - self.anchor
        parts = [term.at(moves, self._drifts(moves)[0]) for term in self.terms]
        precision = parts[0][0] + parts[1][0]
        mean = (parts[0][0] * parts[0][1] + parts[1][0] * parts[1][1]) / precision
        effects = mean + (z if self.mixing is None else z @ self.mixing.T) / np.sqrt(precision)
        return _Mapped(parts, precision, mean, np.hstack([parameters, effects]))

    def effects(self, points: np.ndarray) -> np.ndarray:
        return self._mapped(points).points[:, len(self.anchor) :]

    @property
    def start(self) -> np.ndarray:
        return np.r_[self.anchor, 0 * self.terms[0].mean]

    @property
    def basis(self) -> np.ndarray:
        count = len(self.anchor)
        return block_diag(self.joint.basis[:count, :count], np.eye(len(self.start) - count))

    @property
    def unitless(self) -> np.ndarray:
        return self.joint.unitless & (np.arange(len(self.start)) < len(self.anchor))

    @property
    def cost(self) -> Cost:
        return self.joint.cost

    @property
    def smoothing(self) -> float:
        return self.joint.smoothing

    def smoothed(self, width: float) -> Self:
        return replace(self, joint=self.joint.smoothed(width))

    @np.errstate(all="ignore")
    def value(self, points: np.ndarray) -> np.ndarray:
        at = self._mapped(points)
        values = self.joint.value(at.points) - np.log(at.precision).sum(axis=1) / 2
        return np.where(np.isfinite(values), values, -np.inf)

    @np.errstate(all="ignore")
    def slopes(self, points: np.ndarray) -> np.ndarray:
        at, joint, count = self._mapped(points), self.joint, len(self.anchor)
        of_parameters, of_effects = np.split(joint.slopes(at.points), [count], axis=1)
        of_log_total = -(of_effects * (at.points[:, count:] - at.mean) + 1) / 2
        bends = self._drifts(points[:, :count] - self.anchor)[1]
        for term, (precision, mean, factor) in zip(self.terms, at.parts, strict=True):
            share = precision / at.precision
            of_mean, of_log = of_effects * share, share * (of_effects * (mean - at.mean) + of_log_total)
            of_parameters += of_log @ term.powers.T - (of_mean * mean) @ term.shrinking.T
            of_parameters += (of_mean * factor) @ term.drift.T * bends
        of_z = of_effects / np.sqrt(at.precision)
        return np.hstack([of_parameters, of_z if self.mixing is None else of_z @ self.mixing])
