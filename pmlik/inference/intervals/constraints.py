"""The two ways to hold a label while the rest is maximised: in its own coordinate, or by a penalty.

A *position* says where it is held. It is 0 at the mode, rises with the label, and is in units of about an sd.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from pmlik.density.quantities import Quantities
from pmlik.density.target import Target
from pmlik.inference.intervals.penalty import Penalised
from pmlik.inference.modes.bases import following, holding
from pmlik.inference.modes.edges import limits_along
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.newton import Run

_FURTHEST = 60  # a log, a logit or an inverse hyperbolic sine this far from the mode is at its limit
_POSITIONS_FROM_A_LIMIT, _LEAST_STRIDE = 3, 0.5  # from a limit back to the start, on an asinh scale
_POSITIONS_FROM_AN_EDGE = 4  # the same for a penalised label, on its own scale
_WHOLE_NUMBER = 1e-4  # in sds; a penalised label that stops this close to one has met an edge there
_FURTHER, _UNCHANGED = 0.25, 1e-6  # shares of the way that a point, and its label, have come from the mode
_EXIT_DISTANCES = np.array([1, 2, 3, 5, 8])  # in sds


class Constraint(Protocol):
    @property
    def basis(self) -> np.ndarray:
        """The directions that are maximised over."""

    @property
    def tolerance(self) -> float:
        """The Newton decrement at which that is done."""

    def objective(self, position: float) -> Target: ...

    def guesses(self, position: float, inner: float, solved: Mapping[float, Run]) -> list[np.ndarray]:
        """Starts, best first. ``inner`` is the nearest solved position on the way from the mode."""

    def afresh(self, position: float) -> np.ndarray:
        """A start that owes nothing to the mode."""

    def is_open(self, side: int) -> bool:
        """Whether the mode is already known not to limit the label on this side."""

    def is_at_edge(self, position: float) -> bool: ...

    def has_run_out(self, run: Run) -> bool:
        """Whether a climb failed because the label goes no further, as a quantile that has reached an atom."""

    def edge(self, side: int, furthest: float, run: Run) -> float:
        """The end of the label's domain, given the run at the furthest position on that side."""


@dataclass(frozen=True)
class _Around:
    target: Target
    quantities: Quantities
    at: int
    mode: Mode

    @cached_property
    def whitened(self) -> np.ndarray:
        """The mode's own basis is of no use at a limit or a kink."""
        return self.target.basis if self.mode.at_limit.any() or self.mode.smoothing else self.mode.basis


@dataclass(frozen=True)
class _OwnCoordinate(_Around):
    """The label is a function of coordinate ``index`` alone, and ``rising`` is the sign of its slope."""

    index: int
    rising: float
    tolerance = 1e-6

    @cached_property
    def basis(self) -> np.ndarray:
        return holding(self.whitened, self.index)

    def objective(self, position: float) -> Target:
        return self.target

    def _place(self, position: float) -> float:
        """The coordinate's value. From a limit, the way back to ordinary values is logarithmic."""
        index, mode = self.index, self.mode
        if not mode.at_limit[index]:
            sd = np.linalg.norm(self.whitened[index])
            return mode.point[index] + position * (min(sd, 1) if self.target.unitless[index] else sd) * self.rising
        origin, scale = self.target.start[index], mode.large_moves[index]
        at_mode = np.arcsinh((mode.point[index] - origin) / scale)
        stride = max(abs(at_mode) / _POSITIONS_FROM_A_LIMIT, _LEAST_STRIDE)
        return origin + scale * np.sinh(np.clip(at_mode + position * self.rising * stride, -_FURTHEST, _FURTHEST))

    def guesses(self, position: float, inner: float, solved: Mapping[float, Run]) -> list[np.ndarray]:
        index, near, place = self.index, solved[inner].point, self._place(position)
        if len(solved) > 1:
            other = solved[min(solved.keys() - {inner}, key=lambda known: abs(known - position))].point
            trend = (other - near) / (other[index] - near[index] or np.inf)
        else:
            trend = following(self.whitened, index)
        starts = near + (place - near[index]) * np.array([trend, 0 * trend])
        starts[:, index] = place
        return list(starts)

    def afresh(self, position: float) -> np.ndarray:
        return np.where(np.arange(len(self.mode.point)) == self.index, self._place(position), self.target.start)

    def is_open(self, side: int) -> bool:
        return bool(self.mode.running[self.index] == side * self.rising or self.mode.undetermined[self.index])

    def is_at_edge(self, position: float) -> bool:
        distance = abs(self._place(position) - self.mode.point[self.index])
        return bool(self.target.unitless[self.index] and distance > _FURTHEST)

    def has_run_out(self, run: Run) -> bool:
        return False

    def edge(self, side: int, furthest: float, run: Run) -> float:
        direction = side * self.rising * np.eye(len(run.point))[self.index]
        return limits_along(self.quantities, self.mode.point, direction)[self.at]


@dataclass(frozen=True)
class _ByPenalty(_Around):
    """``slope`` is the label's gradient at the mode."""

    slope: np.ndarray
    tolerance = 1e-10  # the label's error is of first order here, as it is not held exactly

    @property
    def basis(self) -> np.ndarray:
        return self.whitened

    @cached_property
    def _centre(self) -> float:
        return self.quantities.at(self.mode.point)[self.at]

    @cached_property
    def _unit(self) -> float:
        """The label's sd. That vanishes at a limit, where a part of the way from the start serves."""
        typical = self.quantities.typical_slopes[self.at]
        is_at_limit = self.mode.at_limit[(self.slope != 0) | (typical != 0)].any()
        travel = abs(self._centre - self.quantities.at(self.target.start)[self.at]) * is_at_limit
        return max(np.linalg.norm(self.slope @ self.basis), travel / _POSITIONS_FROM_AN_EDGE) or np.linalg.norm(
            typical @ self.basis
        )

    def _positions(self, points: np.ndarray) -> np.ndarray:
        return (self.quantities(points)[:, self.at] - self._centre) / self._unit

    def objective(self, position: float) -> Target:
        return Penalised(self.target, self._positions, position)

    def guesses(self, position: float, inner: float, solved: Mapping[float, Run]) -> list[np.ndarray]:
        return [solved[inner].point]

    def afresh(self, position: float) -> np.ndarray:
        return self.target.start

    def is_open(self, side: int) -> bool:
        return False

    def is_at_edge(self, position: float) -> bool:
        return False

    def has_run_out(self, run: Run) -> bool:
        if run.converged or not np.isfinite(run.value):
            return False
        reached, further = self._positions(run.point + np.outer([0, _FURTHER], run.point - self.mode.point))
        return bool(abs(further - reached) < _UNCHANGED * abs(reached))

    def edge(self, side: int, furthest: float, run: Run) -> float:
        reached = self.quantities.at(run.point)[self.at]
        has_kept_up = abs(reached - self._centre) > abs(furthest) * self._unit / 2  # half way to its goal
        if has_kept_up:
            return side * np.inf
        return float(np.round(reached)) if abs(reached - np.round(reached)) < _WHOLE_NUMBER * self._unit else reached


@dataclass(frozen=True)
class _FromPlateau(_ByPenalty):
    """The label is constant near the mode, as a quantile on an atom is, so no slope leads away from there.

    ``exits`` are points further off at which it differs, the likeliest first.
    """

    exits: np.ndarray

    @cached_property
    def _changes(self) -> np.ndarray:
        return self.quantities(self.exits)[:, self.at] - self._centre

    @cached_property
    def _unit(self) -> float:
        return float(np.abs(self._changes[0]))

    def guesses(self, position: float, inner: float, solved: Mapping[float, Run]) -> list[np.ndarray]:
        has_left = self.quantities.at(solved[inner].point)[self.at] != self._centre
        return [solved[inner].point if has_left else self.exits[(self._changes * position > 0).argmax()]]

    def is_open(self, side: int) -> bool:
        return not (self._changes * side > 0).any()


def _exits(around: _Around) -> np.ndarray:
    """For `_FromPlateau`: along each coordinate with the others following it, and along the basis."""
    basis, point = around.whitened, around.mode.point
    sd = np.linalg.norm(basis, axis=1)
    steps = np.vstack([(basis @ basis.T)[sd > 0] / sd[sd > 0, None], basis.T])
    points = (point + np.multiply.outer([*_EXIT_DISTANCES, *-_EXIT_DISTANCES], steps)).reshape(-1, len(point))
    changes = around.quantities(points)[:, around.at] - around.quantities.at(point)[around.at]
    points = points[np.isfinite(changes) & (changes != 0)]
    if not len(points):
        return points
    heights = around.target.value(points)
    return points[np.argsort(-heights)[: np.isfinite(heights).sum()]]


def constraint_for(target: Target, quantities: Quantities, at: int, mode: Mode) -> Constraint:
    at_mode, typical = quantities.slopes(mode.point, mode.basis)[at], quantities.typical_slopes[at]
    used = np.flatnonzero((at_mode != 0) | (typical != 0))
    if len(used) == 1 and quantities.are_monotone:
        index = int(used[0])
        return _OwnCoordinate(target, quantities, at, mode, index, np.sign(typical[index] or at_mode[index]))
    is_level = not at_mode.any() and not mode.at_limit.any()
    if is_level and len(exits := _exits(_Around(target, quantities, at, mode))):
        return _FromPlateau(target, quantities, at, mode, at_mode, exits)
    return _ByPenalty(target, quantities, at, mode, at_mode)
