"""Derivatives by differences, for functions that have no exact ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pmlik.density.target import Local

type Function = Callable[[np.ndarray], np.ndarray]
type Gradients = Callable[[np.ndarray], Sequence[np.ndarray]]  # to the values, and the gradients

_STEP = 0.01  # of a standard deviation: truncation and rounding errors are then both near 1e-9
_LONGEST_UNITLESS = 0.02  # a log or a logit may have a huge sd, and still bend within a unit
_MOST_BEND = 0.01  # in log density; a step over which the function bends more is too long for a parabola
_RELATIVE_ROUNDING = 1e-6  # of the value, which a bend must exceed to be believed
_MOST_SHORTENINGS = 12
_SHORTENING = (1e-3, 0.5)  # the range of the factor that shortens a step
_SHORTENING_WHERE_UNDEFINED = 0.1
_GRADIENT_STEP = 2e-5  # of a standard deviation, or of a unit of a log; both errors are then near 1e-5


def _steps(basis: np.ndarray, unitless: np.ndarray) -> np.ndarray:
    return _STEP / np.maximum(1, np.abs(basis[unitless]).max(axis=0, initial=0) * _STEP / _LONGEST_UNITLESS)


class _Stencil(NamedTuple):
    """The value at a point, and its changes one and two steps each way along every direction."""

    value: float
    steps: np.ndarray
    up: np.ndarray
    down: np.ndarray
    far_up: np.ndarray
    far_down: np.ndarray

    @property
    def gradient(self) -> np.ndarray:
        return (8 * (self.up - self.down) - (self.far_up - self.far_down)) / 12 / self.steps


def _stencil(function: Function, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray) -> _Stencil:
    """With steps shortened until the function is nearly a parabola along each."""
    steps = _steps(basis, unitless)
    for _ in range(_MOST_SHORTENINGS):
        moves = (basis * steps).T
        found = function(point + np.concatenate([0 * moves[:1], moves, -moves, 2 * moves, -2 * moves]))
        stencil = _Stencil(found[0], steps, *(found[1:] - found[0]).reshape(4, len(steps)))
        bend = np.abs(stencil.far_up + stencil.far_down)
        too_long = ~(bend < _MOST_BEND + _RELATIVE_ROUNDING * abs(found[0]))
        if not too_long.any() or not np.isfinite(found[0]):
            break
        factors = np.where(np.isfinite(bend), 2 * _STEP / np.sqrt(bend), _SHORTENING_WHERE_UNDEFINED)
        steps = np.where(too_long, steps * factors.clip(*_SHORTENING), steps)
    return stencil


@np.errstate(all="ignore")
def difference_curvature(function: Function, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray) -> Local:
    """Of fourth order in the gradient and the diagonal, and of second order off it."""
    stencil = _stencil(function, point, basis, unitless)
    moves, bends = (basis * stencil.steps).T, stencil.up + stencil.down
    hessian = np.diag((16 * bends - (stencil.far_up + stencil.far_down)) / 12)
    i, j = np.tril_indices(len(moves), -1)
    if len(i):
        both = moves[i] + moves[j]
        # The point itself goes first, as a marginal likelihood starts every inner search from the first one's.
        changes = function(point + np.concatenate([0 * both[:1], both, -both]))[1:] - stencil.value
        hessian[i, j] = hessian[j, i] = (changes.reshape(2, -1).sum(axis=0) - bends[i] - bends[j]) / 2
    return Local(stencil.value, stencil.gradient, -hessian / np.outer(stencil.steps, stencil.steps))


@np.errstate(all="ignore")
def difference_gradient(
    function: Function, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray
) -> tuple[float, np.ndarray]:
    """The value, and the gradient in the coordinates. ``basis`` spans them all, and sets the steps."""
    stencil = _stencil(function, point, basis, unitless)
    return stencil.value, np.linalg.solve(basis.T, stencil.gradient)


@np.errstate(all="ignore")
def curvature_from_gradients(
    gradients: Gradients, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray, step: float = _GRADIENT_STEP
) -> Local:
    """From one step along each direction.

    They are rotated so that as few as possible move a log or a logit, as a step that moves no scale is the cheaper.
    """
    logs = basis[unitless]
    rotation = linalg.qr(logs.T, pivoting=True, check_finite=False)[0][:, ::-1] if logs.size else np.eye(basis.shape[1])
    rotated = basis @ rotation
    rotated[unitless, : max(basis.shape[1] - len(logs), 0)] = 0
    steps = step / np.maximum(1, np.abs(rotated[unitless]).max(axis=0, initial=0))
    values, slopes = gradients(point + np.vstack([0 * point, (rotated * steps).T]))
    changes = (slopes[1:] - slopes[0]) @ rotated * steps[:, None]
    # Each entry is measured twice, and the longer step has the less rounding error.
    hessian = (changes + changes.T) / (steps[:, None] ** 2 + steps**2)
    return Local(values[0], slopes[0] @ basis, -rotation @ hessian @ rotation.T)


def difference_slopes(function: Function, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray) -> np.ndarray:
    """The slope along each direction (rows) from one short step each way, of a function with any outputs."""
    steps = _steps(basis, unitless) / 10
    moves = (basis * steps).T
    with np.errstate(invalid="ignore"):
        return (np.subtract(*np.split(function(point + np.vstack([moves, -moves])), 2)).T / (2 * steps)).T
