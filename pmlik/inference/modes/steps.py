"""One step uphill: Newton's where it keeps its promise, and otherwise the best of some safer ones.

Steps and gradients are in a whitened basis, where Newton's step is the gradient itself.
"""

from typing import NamedTuple

import numpy as np

from pmlik.density.target import Local, Target
from pmlik.inference.modes.bases import conditional_sd

_NEGLIGIBLE_GAIN, _LARGE_VALUE = 3e-5, 1000  # the first grows in proportion with values past the second
_ROUNDING, _LEAST_SIZE = 1e-14, 10  # relative to a value, which near 0 is still a sum of larger terms
_TRUST_RADIUS, _TRUST_RADIUS_WHEN_RISING = 2.0, 6.0  # the longest move of a log or a logit
_FIRST_DAMPING = 0.25  # shortens the longest such move by a fifth

_SUFFICIENT_GAIN = 0.2  # Armijo's rule: the share of the predicted gain that a step must achieve
_NEAR_THE_TOP = 1e-5  # a gain that the values' rounding may hide, though the gradient is still good
_LEAVES_A_SADDLE = 1e-3  # the least gain that does
_PLATEAU_MOVE = 0.3  # of a log or a logit; to go this far for a negligible gain is to cross a plateau
_AS_PREDICTED = (0.5, 2)  # on a plateau, a gain outside these multiples of the prediction is rounding error
# A step that beats its prediction by this factor, and gains this much, was too short, as on an exponential slope.
_TOO_SHORT, _WORTH_EXTENDING, _EXTENSIONS = 1.15, 0.3, (2, 4, 16)

_FRACTIONS = (0.6, 0.3, 0.1, 0.02, 3e-3)
_OFF_A_SADDLE = (1, -1, 0.1, -0.1)
_ILL_CONDITIONED, _DAMPINGS_IF_SO, _DAMPINGS = 30, 5, 2
# Where none of those is higher: three ladders of ever shorter steps, from 1e-3 down to 1e-29 of Newton's.
_LADDERS = [top * 0.2 ** np.arange(13) for top in (1e-3, 1e-3**4, 1e-3**7)]


class Position(NamedTuple):
    """A point, with its ``gradient`` along a ``basis`` whose first direction has the least curvature."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    basis: np.ndarray
    is_saddle: bool


def value_scale(value: float) -> float:
    """How much wider a tolerance must be for a log density that sums many rows."""
    return max(1, abs(value) / _LARGE_VALUE)


def negligible_gain(value: float) -> float:
    return _NEGLIGIBLE_GAIN * value_scale(value)


def _damped(step: np.ndarray, logs: np.ndarray, radius: float = _TRUST_RADIUS) -> np.ndarray:
    """Double Marquardt's damping on the logs and logits until none moves further than the radius."""
    if np.abs(logs @ step).max(initial=0) <= radius:
        return step
    _, singular, directions = np.linalg.svd(logs, full_matrices=False)
    along, damping = directions @ step, _FIRST_DAMPING / singular[0] ** 2
    while True:
        damped = step - (along * (1 - 1 / (1 + damping * singular**2))) @ directions
        is_too_long = np.abs(logs @ damped).max() > radius
        if not is_too_long or np.isinf(2 * damping):
            return damped
        damping *= 2


def _safer_steps(here: Position, step: np.ndarray) -> np.ndarray:
    """Shorter steps, Marquardt's steps, and at a saddle the steps that lead off it."""
    moves = np.linalg.norm(here.basis, axis=1) > 0
    scaled = here.basis[moves] / conditional_sd(here.basis)[moves, None]
    _, singular, directions = np.linalg.svd(scaled, full_matrices=False)
    count = _DAMPINGS_IF_SO if singular[0] > _ILL_CONDITIONED * singular[-1] else _DAMPINGS
    dampings = np.geomspace(1 / singular[0] ** 2, 1 / singular[-1] ** 2, count)
    steps = [np.outer(_FRACTIONS, step), (directions @ step / (1 + np.outer(dampings, singular**2))) @ directions]
    if here.is_saddle:
        steps.append(np.outer(_OFF_A_SADDLE, np.eye(len(step))[0]))
    return np.concatenate(steps)


def _best_above(target: Target, here: Position, steps: np.ndarray, floor: float, radius: float) -> np.ndarray | None:
    logs = here.basis[target.unitless]
    trials = here.point + np.array([_damped(step, logs, radius) for step in steps]) @ here.basis.T
    values = target.value(trials)
    return trials[values.argmax()] if floor < values.max() < np.inf else None


def _backtrack(target: Target, here: Position, step: np.ndarray, floor: float) -> np.ndarray | None:
    for steps in (_safer_steps(here, step), *(np.outer(ladder, step) for ladder in _LADDERS)):
        if (found := _best_above(target, here, steps, floor, _TRUST_RADIUS)) is not None:
            return found
    return None


def advance(target: Target, here: Position) -> tuple[np.ndarray, Local] | None:
    """The next point and its curvature, or None if nothing nearby is higher."""
    logs = here.basis[target.unitless]
    step = _damped(here.gradient, logs)
    predicted, rounding = step @ (here.gradient - step / 2), _ROUNDING * (abs(here.value) + _LEAST_SIZE)
    trial = here.point + here.basis @ step
    local = target.curvature(trial, here.basis)
    gain = local.value - here.value

    moves_far = np.abs(logs @ step).max(initial=0) > _PLATEAU_MOVE
    is_on_plateau = moves_far and predicted < negligible_gain(here.value) and not (target.smoothing or here.is_saddle)
    if is_on_plateau:
        is_as_predicted = _AS_PREDICTED[0] * predicted - rounding < gain < _AS_PREDICTED[1] * predicted + rounding
        return (trial, local) if local.is_finite and is_as_predicted else None

    gains_enough = gain >= _SUFFICIENT_GAIN * predicted - rounding
    is_near_the_top = predicted < _NEAR_THE_TOP and gain > -_NEAR_THE_TOP and not target.smoothing
    stays_on_saddle = here.is_saddle and gain < _LEAVES_A_SADDLE
    if local.is_finite and (gains_enough or is_near_the_top) and not stays_on_saddle:
        if gain < max(_TOO_SHORT * predicted, _WORTH_EXTENDING):
            return trial, local
        better = _best_above(target, here, np.outer(_EXTENSIONS, step), local.value, _TRUST_RADIUS_WHEN_RISING)
    else:
        better = _backtrack(target, here, step, max(here.value + rounding, local.value if local.is_finite else -np.inf))
    if better is not None and (there := target.curvature(better, here.basis)).is_finite:
        return better, there
    return (trial, local) if local.is_finite and gain > rounding else None
