"""What integrating some coordinates out adds to a log density at their best values.

By Laplace's method that is -log det(information / 2π) / 2, a function of the other coordinates alone. It is exact
where the density is Gaussian in them. With it added, the density's maximum has the others at the maximum of their
marginal, and these at their conditional mode.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlik.algebra.matrices import times
from pmlik.density.differences import Gradients, curvature_from_gradients
from pmlik.density.target import Local

_STEP = 0.03  # in the block's sds; second differences of a gradient need a long one
_OUTER_STEP = 1e-3  # likewise for differences of those
_MOST_STEPS, _SETTLED, _WHITENED = 60, 1e-10, 1e-4  # a decrement, and a distance from the identity
_WORTH_CHECKING = 1e-2  # a decrement; a shorter step cannot overshoot


def _whitening(information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix that takes it to the identity, if it is definite; and whether it is that already."""
    information = np.nan_to_num(information)
    is_white = np.abs(information - np.eye(information.shape[-1])).max(axis=(1, 2)) < _WHITENED
    try:
        return np.linalg.inv(np.linalg.cholesky(information)), is_white
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(information)
        sizes = np.maximum(np.abs(values), np.finfo(float).eps * np.abs(values).max(axis=1, keepdims=True))
        return (vectors / np.sqrt(sizes[:, None])).mT, is_white


@dataclass(frozen=True, eq=False)
class Elimination:
    """Of the ``block`` of coordinates. ``basis`` and ``unitless`` are as a `Target`'s."""

    density: Gradients
    block: np.ndarray
    basis: np.ndarray
    unitless: np.ndarray

    @cached_property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.basis)), self.block)

    @np.errstate(all="ignore")
    def gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the values. By Newton's method in the block, whose last differences also give third derivatives."""
        own, count, points = self.block, len(self.block), points.copy()
        directions = np.zeros((len(points), count, points.shape[1]))
        directions[..., own] = self.basis[np.ix_(own, own)].T
        moves, floor = np.zeros(points.shape), np.full(len(points), -np.inf)
        for _ in range(_MOST_STEPS):
            trials = points[:, None] + _STEP * np.concatenate([0 * directions[:, :1], directions, -directions], axis=1)
            heights, slopes = self.density(trials.reshape(-1, points.shape[1]))
            height, slopes = heights[:: 2 * count + 1], slopes.reshape(trials.shape)
            has_overshot = ~(height >= floor) & np.isfinite(floor)
            centre, (above, below) = slopes[:, 0], np.split(slopes[:, 1:], 2, axis=1)
            changes = (above - below) / (2 * _STEP)
            whitening, is_white = _whitening(-(changes @ directions.mT + directions @ changes.mT) / 2)
            whitening[has_overshot] = np.eye(count)
            directions, changes = whitening @ directions, whitening @ changes
            step = times(centre, directions.mT)
            decrement = (step**2).sum(axis=1)
            is_unsettled = (decrement > _SETTLED) | ~is_white | has_overshot
            if not (is_unsettled & (has_overshot | np.isfinite(decrement))).any():
                break
            moves = np.where(has_overshot[:, None], moves / 2, times(step, directions))
            points += np.where(has_overshot[:, None], -moves, moves)
            floor = np.where(has_overshot, floor, np.where(decrement > _WORTH_CHECKING, height, -np.inf))
        value = count * np.log(2 * np.pi) / 2 + np.linalg.slogdet(directions[..., own])[1]
        partial = (above + below - 2 * centre[:, None]).sum(axis=1) / (2 * _STEP**2)
        # The block's best values follow the other coordinates. In the block itself, the two terms cancel.
        gradient = partial + times(times(partial, directions.mT), changes)
        gradient[:, own] = 0
        return np.where(is_unsettled, np.nan, value), gradient

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        [value], [gradient] = self.gradients(point[None])
        return value, gradient

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        sds = np.linalg.norm(basis, axis=1)
        moving = self._others[sds[self._others] > 0]
        axes, along = np.diag(sds)[:, moving], basis[moving] / sds[moving, None]
        local = curvature_from_gradients(self.gradients, point, axes, self.unitless, _OUTER_STEP)
        return Local(local.value, local.gradient @ along, along.T @ local.precision @ along)
