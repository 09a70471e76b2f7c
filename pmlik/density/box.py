"""Keeping coordinates within the narrower bounds that a prior's support or the data sets."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from pmlik.density.target import Local
from pmlik.domains import Domain
from pmlik.errors import FitError
from pmlik.parameters import Layout, Values

_AT_BOUND = 500  # a coordinate this far out is within 1e-200 of its bound
_PROBE = 0.01  # the length of a direction that only asks for a slope; short, in case that is by differences


class Box:
    """A map, entry by entry, from a target's free coordinates to the inner ones that the likelihood takes."""

    def __init__(self, layout: Layout, bounds: Mapping[str, tuple[Any, Any]]) -> None:
        self.intervals: dict[int, Domain] = {}
        self._natural = {}
        for variable in layout.variables:
            domain = variable.domain
            low, high = bounds.get(variable.name, (domain.low, domain.high))
            is_narrower = variable.name in bounds and (np.any(low > domain.low) or np.any(high < domain.high))
            if domain.joint or not is_narrower:
                continue
            ends = [np.full(variable.shape, np.clip(end, domain.low, domain.high)) for end in (low, high)]
            if np.any(ends[0] >= ends[1]):
                raise FitError(f"The prior for {variable.name} allows no value that could have produced the data.")
            with np.errstate(divide="ignore"):
                free = [np.asarray(domain.unconstrain(end)) for end in ends]
            self._natural[variable.name] = (layout.index[variable.name], ends, free)
            for at, a, b in zip(layout.index[variable.name].flat, free[0].flat, free[1].flat, strict=True):
                if np.isfinite([a, b]).any():
                    self.intervals[int(at)] = Domain(a, b)
        self.index = np.array(list(self.intervals), dtype=int)
        self._has_low = np.array([np.isfinite(interval.low) for interval in self.intervals.values()], dtype=bool)
        self._has_high = np.array([np.isfinite(interval.high) for interval in self.intervals.values()], dtype=bool)

    def _apply(self, points: np.ndarray, method: Callable[[Domain, Any], Any]) -> np.ndarray:
        if not self.intervals:
            return points
        points = points.copy()
        with np.errstate(all="ignore"):
            for at, interval in self.intervals.items():
                points[..., at] = method(interval, points[..., at])
        return points

    def inward(self, points: np.ndarray) -> np.ndarray:
        return self._apply(points, Domain.constrain)

    def outward(self, points: np.ndarray) -> np.ndarray:
        return self._apply(points, Domain.unconstrain)

    def _log_slopes(self, points: np.ndarray) -> np.ndarray:
        return self._apply(points, Domain.log_jacobian)[..., self.index]

    def log_jacobian(self, points: np.ndarray) -> Any:
        return self._log_slopes(points).sum(axis=-1) if self.intervals else 0.0

    def _log_slope_derivatives(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share, has_both = expit(point[..., self.index]), self._has_low & self._has_high
        return np.where(has_both, 1 - 2 * share, np.where(self._has_low, 1, -1)), has_both * -2 * share * (1 - share)

    def gradient(self, point: np.ndarray, value: Any, inner: np.ndarray, jacobian: bool) -> tuple[Any, np.ndarray]:
        """The chain rule, from a function's value and its gradient in the ``inner`` coordinates."""
        if not self.intervals:
            return value, inner
        log_slopes, gradient = self._log_slopes(point), inner.copy()
        gradient[..., self.index] *= np.exp(log_slopes)
        gradient[..., self.index] += jacobian * self._log_slope_derivatives(point)[0]
        return value + jacobian * log_slopes.sum(axis=-1), gradient

    def curvature(
        self, point: np.ndarray, basis: np.ndarray, inner: Callable[[np.ndarray, np.ndarray], Local], jacobian: bool
    ) -> Local:
        """The chain rule, from what gives a function's curvature in the ``inner`` coordinates."""
        if not self.intervals:
            return inner(point, basis)
        index, count = self.index, basis.shape[1]
        log_slopes, (first, second) = self._log_slopes(point), self._log_slope_derivatives(point)
        # The map's own curvature is weighted by the gradient in each bounded coordinate, so ask along those too.
        directions = np.hstack([basis, np.eye(len(point))[:, index] * _PROBE])
        directions[index] *= np.exp(log_slopes)[:, None]
        value, gradient, precision = inner(self.inward(point), directions)
        own = gradient[count:] / _PROBE * first + jacobian * second
        return Local(
            value + jacobian * log_slopes.sum(),
            gradient[:count] + jacobian * first @ basis[index],
            precision[:count, :count] - (basis[index].T * own) @ basis[index],
        )

    def snap(self, values: Values, points: np.ndarray) -> Values:
        """Values that have reached a bound, as exactly that bound rather than its image under rounding."""
        for name, (index, ends, free) in self._natural.items():
            at_low = (points[:, index] < -_AT_BOUND) & np.isfinite(free[0])
            at_high = (points[:, index] > _AT_BOUND) & np.isfinite(free[1])
            values[name] = np.where(at_low, ends[0], np.where(at_high, ends[1], values[name]))
        return values


NO_BOUNDS = Box(Layout([]), {})
