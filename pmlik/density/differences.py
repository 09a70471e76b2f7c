"""Curvature from values alone, for densities that have no exact second derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Local(NamedTuple):
    """A log density near a point, in the coordinates of a basis. ``precision`` is minus the Hessian."""

    value: float
    gradient: np.ndarray
    precision: np.ndarray

    def plus(self, other: "Local", power: float) -> "Local":
        return Local(
            self.value + power * other.value,
            self.gradient + power * other.gradient,
            self.precision + power * other.precision,
        )


_STEP = 0.01  # of a standard deviation
_MOST_UNITLESS = 0.02


def _steps(basis: np.ndarray, unitless: np.ndarray) -> np.ndarray:
    return _STEP / np.maximum(1, np.abs(basis[unitless]).max(axis=0, initial=0) * _STEP / _MOST_UNITLESS)


def difference_curvature(
    value: Callable[[np.ndarray], np.ndarray], point: np.ndarray, basis: np.ndarray, unitless: np.ndarray
) -> Local:
    """Central differences, of fourth order in the gradient and the diagonal."""
    count = basis.shape[1]
    steps = _steps(basis, unitless)
    with np.errstate(all="ignore"):
        for _ in range(12):
            moves = (basis * steps).T
            found = value(point + np.concatenate([0 * moves[:1], moves, -moves, 2 * moves, -2 * moves]))
            up, down, far_up, far_down = (found[1:] - found[0]).reshape(4, count)
            bend = np.abs(far_up + far_down)
            too_long = ~(bend < 0.01 + 1e-6 * abs(found[0]))
            if not too_long.any() or not np.isfinite(found[0]):
                break
            steps[too_long] *= np.where(np.isfinite(bend), _STEP * 2 / np.sqrt(bend), 0.1)[too_long].clip(1e-3, 0.5)
        hessian = np.diag((16 * (up + down) - (far_up + far_down)) / 12)
        i, j = np.tril_indices(count, -1)
        if len(i):
            both = moves[i] + moves[j]
            sums = (value(point + np.concatenate([0 * both[:1], both, -both]))[1:] - found[0]).reshape(2, -1).sum(0)
            hessian[i, j] = hessian[j, i] = (sums - (up + down)[i] - (up + down)[j]) / 2
        gradient = (8 * (up - down) - (far_up - far_down)) / 12
        return Local(found[0], gradient / steps, -hessian / np.outer(steps, steps))


def difference_gradient(
    value: Callable[[np.ndarray], np.ndarray], point: np.ndarray, basis: np.ndarray, unitless: np.ndarray
) -> np.ndarray:
    steps = _steps(basis, unitless) / 10
    with np.errstate(invalid="ignore"):
        return np.subtract(*np.split(value(point + np.vstack([(basis * steps).T, -(basis * steps).T])), 2)) / (
            2 * steps
        )
