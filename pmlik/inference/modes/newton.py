"""Newton's method in a basis that it keeps whitened, so that units and conditioning do not matter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pmlik.density.differences import Local

_MOST_STEPS = 400
_LONGEST_UNITLESS = 2.0
# A trace of curvature on logs and logits, so that a plateau's rounding error cannot fling them away.
_FLOOR = 1e-10
_NEGLIGIBLE = 3e-5


class Objective(Protocol):
    smoothing: float
    unitless: np.ndarray

    def value(self, points: np.ndarray) -> np.ndarray: ...

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local: ...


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
        return self.converged or self.decrement < 3 * _NEGLIGIBLE * max(1, abs(self.value) / 1000)

    @property
    def sd(self) -> np.ndarray:
        return np.linalg.norm(self.basis, axis=1)


def conditional_sd(basis: np.ndarray) -> np.ndarray:
    """Each coordinate's sd with the others held; inf for one that the basis does not move."""
    sd = np.linalg.norm(basis, axis=1)
    moves = sd > 0
    result = np.full(len(sd), np.inf)
    result[moves] = sd[moves] / np.linalg.norm(np.linalg.pinv(basis[moves] / sd[moves, None], 1e-300), axis=0)
    return result


def _whiten(local: Local, basis: np.ndarray, unitless: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change of basis to unit absolute curvature, and the scaled eigenvalues in rising order."""
    logs = basis[unitless]
    precision = local.precision + _FLOOR * logs.T @ logs
    scale = np.sqrt(np.abs(precision.diagonal())).clip(1e-6)
    values, vectors = np.linalg.eigh(precision / scale / scale[:, None])
    values /= (largest := max(np.abs(values).max(), 1))
    return vectors / scale[:, None] / np.sqrt(largest * np.abs(values).clip(1e-13)), values


def _limited(step: np.ndarray, logs: np.ndarray, longest: float = _LONGEST_UNITLESS) -> np.ndarray:
    """Damp a step until it moves no log or logit further than can be trusted."""
    if np.abs(logs @ step).max(initial=0) <= longest:
        return step
    _, singular, directions = np.linalg.svd(logs, full_matrices=False)
    along, damping = directions @ step, 0.25 / singular[0] ** 2
    while True:
        damped = step - (along * (1 - 1 / (1 + damping * singular**2))) @ directions
        if not np.abs(logs @ damped).max() > longest or damping > 1e300:
            return damped
        damping *= 2


def _alternatives(step: np.ndarray, basis: np.ndarray, saddle: bool, attempt: int) -> np.ndarray:
    """Shorter steps, Marquardt's steps, and at a saddle the steps that lead off it."""
    if attempt:
        return 1e-3 ** (3 * attempt - 2) * np.outer(0.2 ** np.arange(13), step)
    moves = np.linalg.norm(basis, axis=1) > 0
    _, singular, directions = np.linalg.svd(basis[moves] / conditional_sd(basis)[moves, None], full_matrices=False)
    dampings = np.geomspace(1 / singular[0] ** 2, 1 / singular[-1] ** 2, 5 if singular[0] > 30 * singular[-1] else 2)
    steps = [
        np.outer([0.6, 0.3, 0.1, 0.02, 3e-3], step),
        (directions @ step / (1 + np.outer(dampings, singular**2))) @ directions,
    ]
    if saddle:
        steps.append(np.outer([1, -1, 0.1, -0.1], np.eye(len(step))[0]))
    return np.concatenate(steps)


def _search(
    objective: Objective, point: np.ndarray, floor: float, step: np.ndarray, basis: np.ndarray, saddle: bool
) -> np.ndarray | None:
    logs = basis[objective.unitless]
    for attempt in range(4):
        steps = np.array([_limited(each, logs) for each in _alternatives(step, basis, saddle, attempt)])
        trials = point + steps @ basis.T
        values = objective.value(trials)
        if floor < values.max() < np.inf:
            return trials[values.argmax()]
    return None


def _is_finite(local: Local) -> bool:
    return bool(np.isfinite(local.value) and np.isfinite(local.precision.sum() + local.gradient.sum()))


def _advance(
    objective: Objective, point: np.ndarray, value: float, gradient: np.ndarray, basis: np.ndarray, saddle: bool
) -> tuple[np.ndarray, Local] | None:
    """The next point and its curvature, or None if nothing nearby is higher."""
    step = _limited(gradient, basis[objective.unitless])
    expected, noise = step @ (gradient - step / 2), 1e-14 * (abs(value) + 10)
    trial = point + basis @ step
    local = objective.curvature(trial, basis)
    gain = local.value - value
    # Close to the top the gain is below the values' rounding error, but the gradient is still good.
    close = min(1e-5, objective.smoothing / 100 or 1)
    is_good = gain >= 0.2 * expected - noise or (expected < close and gain > -close and not objective.smoothing)
    is_drifting = np.abs(basis[objective.unitless] @ step).max(initial=0) > 0.3 and not objective.smoothing
    if is_drifting and expected < _NEGLIGIBLE * max(1, abs(value) / 1000) and not saddle:
        # Far along a plateau. Once the gain is not what was foreseen, it is rounding error.
        return (trial, local) if _is_finite(local) and 0.5 * expected - noise < gain < 2 * expected + noise else None
    if _is_finite(local) and is_good and not (saddle and gain < 1e-3):
        if gain < 1.15 * expected or gain < 0.3:
            return trial, local
        longer = point + np.array([_limited(k * step, basis[objective.unitless], 6) for k in (2, 4, 16)]) @ basis.T
        values = objective.value(longer)
        better = longer[values.argmax()] if local.value < values.max() < np.inf else None
    else:
        better = _search(
            objective, point, max(value + noise, local.value if _is_finite(local) else value), step, basis, saddle
        )
    if better is not None and _is_finite(other := objective.curvature(better, basis)):
        return better, other
    return (trial, local) if _is_finite(local) and gain > noise else None


def climb(
    objective: Objective,
    point: np.ndarray,
    basis: np.ndarray,
    tolerance: float = 0.0,
    stop: Callable[[np.ndarray, float], bool] | None = None,
) -> Run:
    """Maximise over the span of ``basis``, to full precision or until the decrement is under ``tolerance``."""
    if not basis.shape[1]:
        return Run(point, objective.value(point[None])[0], basis, 0.0, True, point[None])
    path, idle, previous, decrement = [point], 0, np.nan, np.inf
    with np.errstate(all="ignore"):
        local = objective.curvature(point, basis)
        if not _is_finite(local):
            return Run(point, -np.inf, basis, np.inf, False, point[None])
        for _ in range(_MOST_STEPS):
            change, eigenvalues = _whiten(local, basis, objective.unitless)
            if not np.isfinite(np.square(whitened := basis @ change).sum()):
                break
            basis, gradient = whitened, local.gradient @ change
            decrement, definite = gradient @ gradient, eigenvalues[0] > 1e-13
            # How much the curvature changed over the last step, scaled to the length of the next.
            drift = np.abs(local.precision - np.eye(len(gradient))).max()
            still = drift < 0.01 and drift * np.sqrt(min(decrement / (previous + 1e-300), 1)) < 1e-7
            if definite and (decrement < tolerance or (decrement < 1e-7 and previous < np.inf and still)):
                point = point if tolerance else point + basis @ gradient
                return Run(point, local.value + decrement / 2, basis, decrement, True, np.array([*path, point]))
            idle += decrement < (1e-10 if not objective.smoothing else 0) or (
                decrement < 1e-6 and decrement > 0.9 * previous
            )
            runaway = np.abs(point[objective.unitless]).max(initial=0) > 150
            if idle > 3 or runaway or (stop and stop(point, local.value)):
                break
            found = _advance(objective, point, local.value, gradient, basis, eigenvalues[0] < -1e-9)
            if found is None:
                break
            (point, local), previous = found, decrement if definite else np.nan
            path.append(point)
    return Run(point, local.value, basis, decrement, False, np.array(path))


def holding(basis: np.ndarray, coordinate: int) -> np.ndarray:
    """The part of a basis that leaves one coordinate where it is."""
    rest = basis @ np.linalg.qr(basis[coordinate, :, None], mode="complete")[0][:, 1:]
    rest[coordinate] = 0
    return rest
