"""The interval of a profile that is modified by a function of the point, and so peaks away from the mode."""

from collections.abc import Callable

import numpy as np
from scipy import interpolate, optimize

from pmlik.inference.intervals.profile import Profile, ProfileFailed

_FIRST_STEP, _GROWTH, _MOST_STEPS = 0.8, 1.25, 24  # in positions, which are about sds
_LEVEL = 1e-4  # a change in height over one step, far from the mode
_FAR = 8  # in positions
_PEAK_POINTS = 201  # at which the spline through a peak is read
_HALVINGS = 4  # of a step at whose end the other parameters have no maximum
_ROOT_TOLERANCE = 1e-4


class ModifiedProfile:
    def __init__(self, profile: Profile, modification: Callable[[np.ndarray], float], depth: float) -> None:
        self._profile, self._modification, self._drop = profile, modification, depth**2 / 2
        self._heights: dict[float, float] = {}
        self._failures: dict[int, ProfileFailed] = {}
        self._height(0.0)
        for side in (-1, 1):
            try:
                self._walk(side)
            except ProfileFailed as failure:
                self._failures[side] = failure

    def _height(self, position: float) -> float:
        if position not in self._heights:
            run = self._profile.solve(position)
            height = run.value + self._modification(run.point) if np.isfinite(run.value) else run.value
            if np.isnan(height):
                raise ProfileFailed(f"the coefficients have no regular maximum at {self._profile.label(run):.6g}")
            self._heights[position] = height
        return self._heights[position]

    def _step(self, position: float, step: float) -> float:
        for _ in range(_HALVINGS):
            try:
                self._height(position + step)
                break
            except ProfileFailed:
                step /= 2
        return position + step

    def _walk(self, side: int) -> None:
        """Until the height is below the cut-off, or stays level."""
        constraint, position = self._profile.constraint, 0.0
        for taken in range(0 if constraint.is_open(side) else _MOST_STEPS):
            before, position = self._height(position), self._step(position, side * _FIRST_STEP * _GROWTH**taken)
            is_below = self._height(position) < max(self._heights.values()) - self._drop
            is_level = abs(position) > _FAR and abs(self._height(position) - before) < _LEVEL
            if is_below or is_level or constraint.is_at_edge(position):
                return

    def _peak(self, positions: np.ndarray, heights: np.ndarray) -> float:
        """Between the highest position and its neighbours, by a spline."""
        top, is_finite = heights.argmax(), np.isfinite(heights)
        if not (0 < top < len(heights) - 1 and is_finite[top - 1 : top + 2].all()):
            return heights[top]
        spline = interpolate.CubicSpline(positions[is_finite], heights[is_finite])
        return self._height(float(max(np.linspace(positions[top - 1], positions[top + 1], _PEAK_POINTS), key=spline)))

    def end(self, side: int) -> float:
        positions, heights = np.array(sorted(self._heights.items())).T
        cut = max(self._peak(positions, heights), heights.max()) - self._drop
        positions, heights = positions[::side], heights[::side]
        last = np.flatnonzero(heights >= cut)[-1]
        if last == len(heights) - 1:
            if side in self._failures:
                raise self._failures[side]
            return self._profile.constraint.edge(side, positions[-1], self._profile.solve(positions[-1]))
        crossing = optimize.brentq(
            lambda position: max(self._height(position) - cut, -self._drop),
            *positions[last : last + 2],
            xtol=_ROOT_TOLERANCE,
        )
        return self._profile.label(self._profile.solve(crossing))
