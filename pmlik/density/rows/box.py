"""Keeping coordinates within the narrower bounds that a prior's support or the data sets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from pmlik.domains import Domain
from pmlik.errors import FitError
from pmlik.parameters import Layout, Values


class Box:
    """A map, entry by entry, from free coordinates to a layout's bounded ones."""

    def __init__(self, layout: Layout, bounds: Mapping[str, tuple[Any, Any]]) -> None:
        self.intervals: dict[int, Domain] = {}
        self._natural = {}
        for variable in layout.variables:
            domain = variable.domain
            low, high = bounds.get(variable.name, (domain.low, domain.high))
            if domain.joint or not (np.any(low > domain.low) or np.any(high < domain.high)):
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
        self._low = np.array([np.isfinite(interval.low) for interval in self.intervals.values()])
        self._high = np.array([np.isfinite(interval.high) for interval in self.intervals.values()])

    def _apply(self, points: np.ndarray, method: str) -> np.ndarray:
        points = points.copy() if self.intervals else points
        with np.errstate(all="ignore"):
            for at, interval in self.intervals.items():
                points[..., at] = getattr(interval, method)(points[..., at])
        return points

    def inward(self, points: np.ndarray) -> np.ndarray:
        return self._apply(points, "constrain")

    def outward(self, points: np.ndarray) -> np.ndarray:
        return self._apply(points, "unconstrain")

    def log_slopes(self, points: np.ndarray) -> np.ndarray:
        return self._apply(points, "log_jacobian")[..., self.index]

    def bends(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives of `log_slopes`."""
        share, both = expit(point[self.index]), self._low & self._high
        return np.where(both, 1 - 2 * share, np.where(self._low, 1, -1)), both * -2 * share * (1 - share)

    def snap(self, values: Values, points: np.ndarray) -> Values:
        """Values that have reached a bound, as exactly that bound rather than its image under rounding."""
        for name, (index, ends, free) in self._natural.items():
            at_low, at_high = points[:, index] < -500, points[:, index] > 500
            at_low &= np.isfinite(free[0])
            at_high &= np.isfinite(free[1])
            values[name] = np.where(at_low, ends[0], np.where(at_high, ends[1], values[name]))
        return values
