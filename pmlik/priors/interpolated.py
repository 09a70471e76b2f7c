"""PyMC's `Interpolated`, a density that is linear between given points. PyMC's own runs on a SciPy spline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik import limits
from pmlik.errors import InputError
from pmlik.priors.prior import Prior

_MOST_POINTS = 500  # each adds terms to the compiled density


def _log_density(x: np.ndarray, heights: np.ndarray, value: Any) -> Any:
    """Each kink of the log is added as c |x| and taken away as a switch, as only the first kind gets rounded."""
    slopes = np.diff(heights) / np.diff(x)
    edges = [-np.inf, *x[1:-1], np.inf]
    lines = [
        pt.switch((value >= edges[at]) & (value < edges[at + 1]), heights[at] + slope * (value - x[at]), 0)
        for at, slope in enumerate(slopes)
    ]
    jumps = np.divide(np.diff(slopes), 2 * heights[1:-1], out=np.zeros(len(x) - 2), where=heights[1:-1] > 0)
    kinks = [
        jump * (abs(value - at) - pt.switch(value > at, value - at, at - value))
        for at, jump in zip(x[1:-1], jumps, strict=True)
        if jump < 0
    ]
    return pt.switch((value >= x[0]) & (value <= x[-1]), pt.add(pt.log(pt.add(0, *lines)), 0, *kinks), -np.inf)


def _draw(x: np.ndarray, heights: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    """Each point's height scales a triangle that reaches its neighbours."""
    left, right = np.r_[x[0], x[:-1]], np.r_[x[1:], x[-1]]
    masses = heights * (right - left)
    at = rng.choice(len(x), size, p=masses / masses.sum())
    return rng.triangular(left[at], x[at], right[at])


@dataclass(frozen=True, eq=False, repr=False)
class Interpolated(Prior):
    x: tuple[float, ...] = ()
    heights: tuple[float, ...] = ()

    @property
    def has_text(self) -> bool:
        return True

    @cached_property
    def _landmarks(self) -> list[Any]:
        return [np.float64(each) for each in (self.x[0], self.x[-1], self.x[int(np.argmax(self.heights))])]

    @cached_property
    def peaks(self) -> list[Any]:
        heights = np.r_[0, self.heights, 0]
        return [*np.array(self.x)[(heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])]]

    def text(self, number: Callable[[float], str] = repr) -> str:
        x, heights = (", ".join(map(number, each)) for each in (self.x, self.heights))
        return f"Interpolated(x_points=[{x}], pdf_points=[{heights}])"


def interpolated(x_points: Any = (), pdf_points: Any = ()) -> Prior:
    x, heights = (np.asarray(each, dtype=float) for each in (x_points, pdf_points))
    are_points = x.ndim == 1 and x.shape == heights.shape and np.isfinite([x, heights]).all()
    if not (are_points and len(x) > 1 and (np.diff(x) > 0).all() and heights.min() >= 0 and heights.any()):
        raise InputError("Interpolated takes two or more increasing x_points, and for each a density of 0 or more.")
    limits.require(len(x), _MOST_POINTS, "points of an Interpolated prior", "Use fewer.")
    positive = np.flatnonzero(heights)
    kept = slice(max(positive[0] - 1, 0), positive[-1] + 2)
    x, heights = x[kept], heights[kept]
    scaled = heights / np.trapezoid(heights, x)
    dist = pm.CustomDist.dist(
        logp=partial(_log_density, x, scaled),
        random=partial(_draw, x, scaled),
        support_point=lambda rv, *_: pt.full_like(rv, np.trapezoid(x * scaled, x)),
        class_name="Interpolated",
    )
    return Interpolated("Interpolated", opaque=dist, x=tuple(x.tolist()), heights=tuple(heights.tolist()))
