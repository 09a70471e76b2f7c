"""Profile likelihoods, and the intervals where they cross a threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from pmlik.density.base import Density
from pmlik.density.differences import Local, difference_curvature
from pmlik.errors import FitError
from pmlik.inference.modes import edges
from pmlik.inference.modes import kinks as rough
from pmlik.inference.modes.newton import Run, climb, holding
from pmlik.inference.modes.verify import Mode, scales


class ProfileFailed(FitError):
    """The other parameters could not be maximised at some value of this one."""


@dataclass(frozen=True)
class _Pulled:
    """A density with a spring that pulls one label to a target. Its maximum lies on that label's profile."""

    density: Density
    position: Any
    target: float
    stiffness = 30.0

    @property
    def smoothing(self) -> float:
        return self.density.smoothing

    @property
    def unitless(self) -> np.ndarray:
        return self.density.unitless

    def replace(self, **changes: Any) -> "_Pulled":
        return _Pulled(self.density.replace(**changes), self.position, self.target)

    def value(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            spring = self.stiffness * (self.position(points) - self.target) ** 2 / 2
        return self.density.value(points) - np.nan_to_num(spring, nan=np.inf)

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        value, gradient, precision = self.density.curvature(point, basis)
        place, slope, bend = difference_curvature(self.position, point, basis, self.unitless)
        pull = self.stiffness * (place - self.target)
        precision = precision + self.stiffness * np.outer(slope, slope) - pull * bend
        return Local(value - pull * (place - self.target) / 2, gradient - pull * slope, precision)


class Profile:
    """One label's profile around one mode.

    A position on it is a distance from the mode: in the label's own coordinate if it has one, and
    otherwise in the target of a spring.
    """

    def __init__(self, density: Density, mode: Mode, at: int, peak: float, derived: bool = False) -> None:
        self.density, self.mode, self._at, self._peak, self._derived = density, mode, at, peak, derived
        probes = (mode.point, density.start + 0.1 * density.unitless)
        slopes = np.array([density.label_slopes(point, derived)[at] for point in probes])
        used = np.flatnonzero(slopes.any(axis=0))
        self._coordinate = int(used[0]) if len(used) == 1 and not derived else None
        self._irregular = (mode.running != 0) | mode.undetermined
        basis = density.basis if self._irregular.any() or mode.smoothing else mode.basis
        self._centre = self._label(mode.point[None])[0]
        if self._coordinate is None:
            travel = abs(self._centre - self._label(density.start[None])[0]) * self._irregular[used].any()
            self._step = max(np.linalg.norm(slopes[0] @ basis), travel / 4) or np.linalg.norm(slopes[1] @ basis)
            self._basis, self._rising = basis, 1.0
        else:
            index, sd = self._coordinate, np.linalg.norm(basis[self._coordinate])
            self._step = min(sd, 1) if density.unitless[index] else sd
            self._basis, self._rising = holding(basis, index), np.sign(slopes[1, index] or slopes[0, index])
            self._trend = basis @ basis[index] / sd**2
        self._solved: dict[float, Run] = {0.0: mode.run}

    def _label(self, points: np.ndarray) -> np.ndarray:
        return self.density.labelled(points, self._derived)[:, self._at]

    def _place(self, position: float) -> float:
        """The held coordinate's value. From a limit, the way back to ordinary values is logarithmic."""
        index, density = self._coordinate, self.density
        if not self._irregular[index]:
            return self.mode.point[index] + position * self._step * self._rising
        origin, scale = density.start[index], scales(density)[index]
        at_mode = np.arcsinh((self.mode.point[index] - origin) / scale)
        return origin + scale * np.sinh(
            np.clip(at_mode + position * self._rising * max(abs(at_mode) / 3, 0.5), -60, 60)
        )

    def _starts(self, position: float) -> list[np.ndarray]:
        """Guesses from the nearest solved position on the way from the mode."""
        inner = max((p for p in self._solved if 0 <= p / position < 1), key=abs)
        near, index = self._solved[inner].point, self._coordinate
        if index is None:
            return [near]
        trend = self._trend
        if len(self._solved) > 1:
            other = self._solved[min(self._solved.keys() - {inner}, key=lambda p: abs(p - position))].point
            trend = (other - near) / (other[index] - near[index] or np.inf)
        starts = near + (self._place(position) - near[index]) * np.array([trend, 0 * trend])
        starts[:, index] = self._place(position)
        return list(starts)

    def _climb(self, objective: Any, start: np.ndarray) -> Run:
        if not self.mode.smoothing:
            return climb(objective, start, self._basis, tolerance=1e-6 if self._coordinate is not None else 1e-10)
        smooth = objective.replace(smoothing=self.mode.smoothing)
        return rough.sharpen(smooth, climb(smooth, start, self._basis, tolerance=1e-7), narrowest=1e-5)[0]

    def solve(self, position: float) -> Run:
        if position in self._solved:
            return self._solved[position]
        density, starts = self.density, self._starts(position)
        objective: Any = density
        if self._coordinate is None:
            objective = _Pulled(density, lambda points: (self._label(points) - self._centre) / self._step, position)
        run = self._climb(objective, starts[0])
        # From a plateau no slope leads back, though the best value may now be finite.
        if not run.converged or self._irregular.any():
            fresh = np.where(np.arange(density.size) == self._coordinate, starts[0], density.start)
            runs = [run, *(self._climb(objective, start) for start in (*starts[1:], fresh))]
            run = max(runs, key=lambda each: (each.settled, each.value))
        if np.isfinite(run.value) and self._coordinate is None:
            run = Run(run.point, density.value(run.point[None])[0], run.basis, run.decrement, run.converged, run.path)
        self._check(run)
        self._solved[position] = run
        return run

    def _check(self, run: Run) -> None:
        where = f"{self._label(run.point[None])[0]:.6g}" if not run.settled or run.value > self._peak else ""
        if (
            run.value > self._peak + 10 * self.mode.slack(self.density)
            and run.settled
            and not self.density.always_unbounded
        ):
            better = dict(zip(self.density.labels, self.density.labelled(run.point[None])[0].tolist(), strict=True))
            raise FitError(f"The profile found a better maximum than this estimate. Fit again with initvals={better}.")
        if (np.isfinite(run.value) and not run.settled) or run.value > self._peak + 10 * self.mode.slack(self.density):
            raise ProfileFailed(f"the other parameters have no regular maximum at {where}")

    def height(self, position: float) -> float:
        """The signed root of the deviance, which is close to linear in the position."""
        return float(np.sqrt(2 * np.clip(self._peak - self.solve(position).value, 0, 1e4)))

    def value_at(self, position: float) -> float:
        return self._label(self.solve(position).point[None])[0]

    def crossing(self, side: int, height: float) -> float | None:
        """The position where the profile falls to this height, or None if it never does."""
        index = self._coordinate
        if index is not None and (self.mode.running[index] == side * self._rising or self.mode.undetermined[index]):
            return None
        inside, outside, level = 0.0, side * height, 0
        for _ in range(40):
            try:
                reached = self.height(outside)
            except ProfileFailed:
                if abs(outside - inside) < 1e-3 * abs(outside):
                    raise
                outside = (inside + outside) / 2
                continue
            if abs(reached - height) < 1e-6:
                return outside
            if reached > height:
                return optimize.brentq(lambda p: self.height(p) - height, inside, outside, xtol=1e-9, rtol=2e-6)
            stuck = abs(reached - self.height(inside)) < 1e-4 * (
                reached > 1e-2 or self._irregular.any() < (abs(outside) > 100)
            )
            level = level + 1 if stuck else 0
            if level == 2 or (
                index is not None
                and self.density.unitless[index]
                and abs(self._place(outside) - self.mode.point[index]) > 60
            ):
                return None
            inside, outside = (
                outside,
                outside * min(1.01 * height / max(reached, 1e-9), 2.5) ** (1 + len(self._solved) // 8),
            )
            outside = max(outside, 1.01 * inside, key=abs) if not stuck else 3 * inside
        return None

    def end(self, side: int, height: float) -> float:
        """The label's value where the profile crosses, or the edge of its domain if it does not."""
        position = self.crossing(side, height)
        if position is not None:
            return self.value_at(position)
        if self._coordinate is not None:
            direction = side * self._rising * np.eye(self.density.size)[self._coordinate]
            return edges.pushed(self.density, self.mode.point, direction)[self._at]
        furthest = max(self._solved, key=lambda position: side * position)
        reached = self.value_at(furthest)
        if abs(reached - self._centre) > abs(furthest) * self._step / 2:
            return side * np.inf
        return float(np.round(reached)) if abs(reached - np.round(reached)) < 1e-4 * self._step else reached

    def curve(self, height: float, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Values of the label, and the log density at each."""
        for side in (-1, 1):
            try:
                reach = self.crossing(side, height)
                if reach is None and self._coordinate is not None and self.mode.running[self._coordinate]:
                    continue
                for position in np.linspace(0, reach or side * 2 * height, points // 2 + 1)[1:]:
                    self.solve(position)
            except ProfileFailed:
                continue
        runs = [run for run in self._solved.values() if self._peak - run.value < 0.51 * height**2]
        values = self._label(np.array([run.point for run in runs]))
        order = np.argsort(values)
        return values[order], np.array([run.value for run in runs])[order]
