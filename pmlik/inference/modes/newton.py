"""Newton's method in a basis that it keeps whitened, so that units and conditioning do not matter.

The *decrement* is the squared length of the gradient in that basis: twice the gain that Newton's step predicts.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmlik.density.target import Local, Target
from pmlik.inference.modes.bases import SINGULAR, whitening
from pmlik.inference.modes.steps import Position, advance, negligible_gain

_MOST_STEPS = 400
_SADDLE = -1e-9  # an eigenvalue below this share of the largest is negative beyond rounding
_CONVERGED = 1e-7  # of the decrement, and of the change in curvature that the last step still would make
_MOST_DRIFT = 0.01  # the relative change in curvature over the step before
_SETTLED = 3  # negligible gains; a run that ends under this decrement has nothing left to gain
# A step is idle under the first decrement, or under the second if it leaves this share of the one before.
_NOTHING_TO_GAIN, _LITTLE_TO_GAIN, _STALLED, _MOST_IDLE = 1e-10, 1e-6, 0.9, 3
_RUNAWAY = 150  # a log or a logit past this is at its limit, and its square is close to overflow


@dataclass(frozen=True)
class Run:
    """Where a climb ended. ``basis @ basis.T`` is the inverse of the absolute curvature there.

    It is ``converged`` if the curvature is definite and has stopped changing, which a point that is
    sliding towards an edge or along a ridge never is.
    """

    point: np.ndarray
    value: float
    basis: np.ndarray
    decrement: float
    converged: bool
    path: np.ndarray

    @property
    def settled(self) -> bool:
        """Whether it has stopped rising, at a peak or not."""
        return self.converged or self.decrement < _SETTLED * negligible_gain(self.value)

    @property
    def sd(self) -> np.ndarray:
        return np.linalg.norm(self.basis, axis=1)


def _has_converged(local: Local, decrement: float, previous: float) -> bool:
    """``local`` is along the basis of the step before, where an unchanged curvature would be the identity."""
    if not (decrement < _CONVERGED and previous < np.inf):
        return False
    drift = np.abs(local.precision - np.eye(len(local.gradient))).max()
    relative_step = np.sqrt(min(decrement / (previous + np.finfo(float).tiny), 1))
    return bool(drift < _MOST_DRIFT and drift * relative_step < _CONVERGED)


def _is_idle(decrement: float, previous: float, smoothing: float) -> bool:
    """Close to a rounded kink the curvature is huge, so a tiny decrement alone does not mean the end."""
    has_stalled = _STALLED * previous < decrement < _LITTLE_TO_GAIN
    return bool(has_stalled or (decrement < _NOTHING_TO_GAIN and not smoothing))


@np.errstate(all="ignore")
def climb(
    target: Target,
    point: np.ndarray,
    basis: np.ndarray,
    tolerance: float = 0.0,
    stop: Callable[[np.ndarray, float], bool] | None = None,
    previous: float = np.nan,
) -> Run:
    """Maximise over the span of ``basis``, to full precision or until the decrement is under ``tolerance``.

    ``stop`` is asked, with each point and its value, whether to give up there. If a Newton step has already
    been taken to ``point``, ``previous`` is its decrement and ``basis`` is whitened by its curvature.
    """
    if not basis.shape[1]:
        return Run(point, target.value(point[None])[0], basis, 0.0, True, point[None])
    local = target.curvature(point, basis)
    if not local.is_finite:
        return Run(point, -np.inf, basis, np.inf, False, point[None])
    path, idle_steps, decrement = [point], 0, np.inf
    for _ in range(_MOST_STEPS):
        change, least_eigenvalue = whitening(local, basis, target.unitless)
        whitened = basis @ change
        if not np.isfinite(np.square(whitened).sum()):
            break
        basis, gradient = whitened, local.gradient @ change
        decrement, is_definite = gradient @ gradient, least_eigenvalue > SINGULAR
        if is_definite and (decrement < tolerance or _has_converged(local, decrement, previous)):
            point = point if tolerance else point + basis @ gradient
            return Run(point, local.value + decrement / 2, basis, decrement, True, np.array([*path, point]))
        idle_steps += _is_idle(decrement, previous, target.smoothing)
        has_run_away = np.abs(point[target.unitless]).max(initial=0) > _RUNAWAY
        if idle_steps > _MOST_IDLE or has_run_away or (stop and stop(point, local.value)):
            break
        found = advance(target, Position(point, local.value, gradient, basis, least_eigenvalue < _SADDLE))
        if found is None:
            break
        point, local = found
        previous = decrement if is_definite else np.nan
        path.append(point)
    return Run(point, local.value, basis, decrement, False, np.array(path))


def climb_from_best(target: Target, guesses: np.ndarray, basis: np.ndarray, tolerance: float) -> Run:
    return climb(target, guesses[target.value(guesses).argmax()], basis, tolerance)
