"""Getting close to a maximum by gradients alone, where a curvature costs many of them."""

import numpy as np

from pmlik.density.target import Target

_MOST_STEPS, _CLOSE = 25, 1e-6  # the second is a decrement, from which Newton's method has only to confirm
_LONGEST_UNITLESS = 1.0
_MOST_HALVINGS = 3


@np.errstate(all="ignore")
def nearer(
    target: Target, point: np.ndarray, basis: np.ndarray, steps: int = _MOST_STEPS, tolerance: float = _CLOSE
) -> np.ndarray:
    """By BFGS, from the curvature that ``basis`` whitens. It stops where a step fails, and verifies nothing."""
    value, gradient = target.gradient(point)
    covariance, gradient = np.eye(basis.shape[1]), gradient @ basis
    for remaining in reversed(range(steps if np.isfinite(value) else 0)):
        step = covariance @ gradient
        if step @ gradient < tolerance or not remaining:
            return point + basis @ step
        step /= max(np.abs(basis[target.unitless] @ step).max(initial=0) / _LONGEST_UNITLESS, 1)
        for _ in range(_MOST_HALVINGS):
            reached, slope = target.gradient(point + basis @ step)
            if reached > value:
                break
            step /= 2
        else:
            break
        change = gradient - slope @ basis
        if change @ step > 0:
            projection = np.eye(len(step)) - np.outer(step, change) / (change @ step)
            covariance = projection @ covariance @ projection.T + np.outer(step, step) / (change @ step)
        point, value, gradient = point + basis @ step, reached, gradient - change
    return point
