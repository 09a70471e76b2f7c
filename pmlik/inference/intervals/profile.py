"""Profile likelihoods, and the intervals where they cross a threshold.

A *depth* is the root of the deviance, sqrt(2 × drop from the peak), which is close to linear in a position.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from pmlik.density.quantities import Quantities
from pmlik.density.target import Target
from pmlik.errors import FitError
from pmlik.inference.intervals.constraints import constraint_for
from pmlik.inference.modes import kinks
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.newton import Run, climb
from pmlik.inference.modes.verify import CLEARLY_HIGHER

_ROUNDED_TOLERANCE, _NARROWEST_ROUNDING = 1e-7, 1e-5  # where the mode is at a kink
_DEEPEST_DROP = 1e4  # keeps an impossible position finite for the root finder

_BARRIER_FOR_TRAVEL, _MOST_STAGES = 10.0, 60  # a rounding that keeps well inside the support, on the way to a position
_SHARES_OF_THE_WAY = 0.5 ** np.arange(12)

# Bracketing a crossing.
_MOST_TRIALS = 40
_EXACT_DEPTH, _NEAREST_POSITIONS = 1e-6, 1e-9
_JUMP = 1e-2  # a crossing that misses its depth by this much is at a jump, and may have ended beyond it
_NARROWEST_BRACKET = 1e-3  # relative; a failure this close to a solved position is not from too long a step
_OVERSHOOT, _MOST_GROWTH = 1.01, 2.5  # of each position over the one before
_TRIALS_PER_DOUBLING = 8  # after each so many, steps grow faster
# A profile is level where its depth changes less than this. Twice running, at threefold steps, it stays so.
_LEVEL, _LEVEL_STEPS, _LEVEL_GROWTH = 1e-4, 2, 3
_STILL_AT_PEAK, _FAR_POSITION = 1e-2, 100  # a depth, and a position
_PAST_THE_END, _CURVE_MARGIN = 1.004, 1.02  # a curve's ends are found roughly, and it is cut at this much of their drop


class ProfileFailed(FitError):
    """The other parameters could not be maximised at some value of this one."""


class HigherMaximum(FitError):
    """The profile reached a regular ``point`` above the peak, so the search had missed a maximum."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point


class Peak(NamedTuple):
    """The highest mode's ``value``. It is not the supremum where the likelihood ``has_spikes``.

    Where it ``has_edges``, a profile may run along an edge of the support that the mode is not on.
    """

    value: float
    has_spikes: bool
    has_edges: bool


class Profile:
    """The profile of label ``at`` around one mode, measured down from the highest mode's ``peak``."""

    def __init__(self, target: Target, quantities: Quantities, at: int, mode: Mode, peak: Peak) -> None:
        self._target, self._quantities, self._at, self._mode, self._peak = target, quantities, at, mode, peak
        self.constraint = constraint_for(target, quantities, at, mode)
        self._solved: dict[float, Run] = {0.0: mode.run}

    def label(self, run: Run) -> float:
        return self._quantities.at(run.point)[self._at]

    def _climb(self, objective: Target, start: np.ndarray, smoothing: float) -> Run:
        if not smoothing:
            return climb(objective, start, self.constraint.basis, self.constraint.tolerance)
        smooth = objective.smoothed(smoothing)
        run = climb(smooth, start, self.constraint.basis, _ROUNDED_TOLERANCE)
        return kinks.sharpen(smooth, run, _NARROWEST_ROUNDING)[0]

    def _inside_support(self, objective: Target, origin: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """A possible point that is held where the guess is, by stages that each move back from the edge."""
        target = objective.smoothed(_BARRIER_FOR_TRAVEL)
        inwards = np.outer([0, *_SHARES_OF_THE_WAY[::-1]], target.start - origin)  # the origin may be on the edge
        point = origin + inwards[np.isfinite(target.value(origin + inwards)).argmax()]
        remaining = guess - point
        for _ in range(_MOST_STAGES):
            point = climb(target, point, self.constraint.basis, _ROUNDED_TOLERANCE).point
            is_possible = np.isfinite(target.value(point + np.outer(_SHARES_OF_THE_WAY, remaining)))
            if is_possible[0] or not is_possible.any():
                break
            share = _SHARES_OF_THE_WAY[is_possible.argmax()]
            point, remaining = point + share * remaining, (1 - share) * remaining
        return point + remaining

    def solve(self, position: float) -> Run:
        """The maximum with the label held at a position."""
        if position in self._solved:
            return self._solved[position]
        inner = max((known for known in self._solved if 0 <= known / position < 1), key=abs)
        objective, smoothing = self.constraint.objective(position), self._mode.smoothing
        first, *others = self.constraint.guesses(position, inner, self._solved)
        runs = [self._climb(objective, first, smoothing)]
        if self.constraint.has_run_out(runs[0]):
            self._solved[position] = replace(runs[0], value=self._target.value(runs[0].point[None])[0])
            return self._solved[position]
        if self._peak.has_edges and not runs[0].converged:
            start = self._inside_support(objective, self._solved[inner].point, (others or [first])[-1])
            runs.append(self._climb(objective, start, kinks.FIRST_WIDTH))
        # From a plateau no slope leads back, though the best value may now be finite.
        if not runs[-1].converged or self._mode.at_limit.any():
            runs += [self._climb(objective, start, smoothing) for start in (*others, self.constraint.afresh(position))]
        run = max(runs, key=lambda each: (each.settled, each.value))
        if np.isfinite(run.value) and objective is not self._target:
            run = replace(run, value=self._target.value(run.point[None])[0])
        self._require_regular(run)
        self._solved[position] = run
        return run

    def _require_regular(self, run: Run) -> None:
        is_above_peak = run.value > self._peak.value + CLEARLY_HIGHER * self._mode.slack
        if is_above_peak and run.settled and not self._peak.has_spikes:
            raise HigherMaximum(run.point)
        if is_above_peak or (np.isfinite(run.value) and not run.settled):
            raise ProfileFailed(f"the other parameters have no regular maximum at {self.label(run):.6g}")

    def _depth(self, position: float) -> float:
        return float(np.sqrt(2 * np.clip(self._peak.value - self.solve(position).value, 0, _DEEPEST_DROP)))

    def _is_level(self, inside: float, outside: float) -> bool:
        """Level with the peak says little, as it may be a limit's long plateau or a kink's flat top."""
        has_left_the_peak = self._depth(outside) > _STILL_AT_PEAK
        has_no_top_to_cross = abs(outside) > _FAR_POSITION and not self._mode.at_limit.any()
        return (has_left_the_peak or has_no_top_to_cross) and abs(self._depth(outside) - self._depth(inside)) < _LEVEL

    def _next_position(self, position: float, depth: float) -> float:
        """Just past where a straight line from the mode would reach the depth."""
        growth = min(_OVERSHOOT * depth / max(self._depth(position), _EXACT_DEPTH), _MOST_GROWTH)
        return position * max(growth ** (1 + len(self._solved) // _TRIALS_PER_DOUBLING), _OVERSHOOT)

    def _crossing(self, side: int, depth: float, tolerance: float = _EXACT_DEPTH) -> float | None:
        """The position where the profile falls to this depth, or None if it never does."""
        if self.constraint.is_open(side):
            return None

        def miss(position: float) -> float:
            return 0.0 if abs(self._depth(position) - depth) < tolerance else self._depth(position) - depth

        inside, outside, level_steps = 0.0, side * depth, 0
        for _ in range(_MOST_TRIALS):
            try:
                reached = self._depth(outside)
            except ProfileFailed:
                if abs(outside - inside) < _NARROWEST_BRACKET * abs(outside):
                    raise
                outside = (inside + outside) / 2
                continue
            if not miss(outside):
                return outside
            if reached > depth:
                return optimize.brentq(miss, inside, outside, xtol=_NEAREST_POSITIONS, rtol=2 * tolerance)
            if self.constraint.has_run_out(self.solve(outside)):
                return outside
            level_steps = level_steps + 1 if self._is_level(inside, outside) else 0
            if level_steps == _LEVEL_STEPS or self.constraint.is_at_edge(outside):
                return None
            inside, outside = outside, _LEVEL_GROWTH * outside if level_steps else self._next_position(outside, depth)
        if abs(inside) < _FAR_POSITION:
            raise ProfileFailed(f"it could not be followed past {self.label(self.solve(inside)):.6g}")
        return None

    def end(self, side: int, depth: float) -> float:
        """The label's value where the profile crosses, or the edge of its domain if it does not."""
        if (position := self._crossing(side, depth)) is not None:
            if self._depth(position) > depth + _JUMP:
                inside = (known for known in self._solved if self._depth(known) < depth + _JUMP)
                position = max(inside, key=lambda known: side * known, default=position)
            return self.label(self.solve(position))
        furthest = max(self._solved, key=lambda known: side * known)
        return self.constraint.edge(side, furthest, self._solved[furthest])

    def curve(self, depth: float, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Values of the label, and the log density at each."""
        for side in (-1, 1):
            try:
                reach = self._crossing(side, _PAST_THE_END * depth, (_PAST_THE_END - 1) * depth)
                is_past_a_limit = self.constraint.is_open(side) and not self.constraint.is_open(-side)
                for position in [] if is_past_a_limit else np.linspace(0, reach or side * 2 * depth, points // 2 + 1):
                    self.solve(position)
            except ProfileFailed:
                continue
        runs = [run for run in self._solved.values() if self._peak.value - run.value < _CURVE_MARGIN * depth**2 / 2]
        values = self._quantities(np.array([run.point for run in runs]))[:, self._at]
        order = np.argsort(values)
        return values[order], np.array([run.value for run in runs])[order]
