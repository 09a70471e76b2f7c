"""Where to climb from, so that the highest of several maxima is among those found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pmlik.density.base import Density
from pmlik.inference.modes.newton import Run, climb


def _is_near(density: Density, point: np.ndarray, runs: Sequence[Run], radius: float = 0.3) -> bool:
    peaks = [run for run in runs if run.converged]
    point = density.canonical(point[None])[0] if peaks else point
    close = (run for run in peaks if (np.abs(point - run.point) < radius * run.sd).all())
    return any(np.linalg.norm(np.linalg.lstsq(run.basis, point - run.point)[0]) < radius for run in close)


def _feasible(density: Density, rng: np.random.Generator) -> np.ndarray:
    """The default start, or if the data is impossible there, the best of ever wider scatters."""
    if density.declared or np.isfinite(density.value(density.start[None])[0]):
        return density.start
    for scale in 3.0 ** np.arange(30):
        spread = np.where(density.unitless, min(scale, 30), scale * np.maximum(np.abs(density.start), 1))
        pool = density.start + spread * rng.normal(size=(200, density.size))
        if np.isfinite((scores := density.value(pool)).max()):
            return pool[scores.argmax()]
    return density.start


def _scattered(density: Density, run: Run, rng: np.random.Generator) -> list[np.ndarray]:
    """Well outside the peak already found: the most promising of many points, and one at random."""
    moves = rng.normal(size=(48, density.size)) @ run.basis.T * np.tile([6, 20], 24)[:, None] / density.size**0.5
    moves[:, density.unitless] = moves[:, density.unitless].clip(-4, 4)
    pool = run.point + moves
    scores = density.value(pool)
    chosen = [2 * int(scores[::2].argmax()), 2 * int(scores[1::2].argmax()) + 1, 1]
    return [pool[at] for at in chosen if np.isfinite(scores[at])]


def heights(runs: Sequence[Run]) -> int:
    return len({round(run.value, 3) for run in runs if run.converged})


def _scanned(density: Density, run: Run, rng: np.random.Generator) -> list[np.ndarray]:
    """In a rugged landscape, as of a frequency: the best other place along each coordinate in turn."""
    found = []
    for at in rng.permutation(density.size)[:8]:
        pool = np.tile(run.point, (min(2000, 20_000_000 // density.cost + 20), 1))
        spread = 1 if density.unitless[at] else max(abs(run.point[at]), abs(density.start[at]), 1)
        pool[:, at] = density.start[at] + spread * rng.logistic(size=len(pool))
        scores = np.where(np.abs(pool[:, at] - run.point[at]) > 4 * run.sd[at], density.value(pool), -np.inf)
        found += [pool[best] for best in np.argsort(-scores)[:2] if scores[best] > run.value - 20]
    return found


def _climb_to_new(density: Density, start: np.ndarray, basis: np.ndarray, runs: list[Run], before: Any = ()) -> Run:
    """Climb, and add the run to the list unless it arrives at a peak that is already there."""
    run = climb(density, start, basis, stop=lambda point, _: _is_near(density, point, runs))
    if not _is_near(density, run.point, runs):
        ordered = density.canonical(run.point[None])[0]
        is_kept = (ordered == run.point).all() or not run.settled
        run = replace(run, path=np.array([*before, *run.path]))
        runs.append(run if is_kept else climb(density, ordered, density.basis))
    return run


def _explore(density: Density, given: Sequence[np.ndarray]) -> tuple[list[Run], list[np.ndarray]]:
    """Climb from every start, keeping the runs that do not arrive at a peak already known."""
    rng = np.random.default_rng(0)
    runs: list[Run] = []
    paths = []

    def attempt(start: np.ndarray) -> None:
        paths.append(_climb_to_new(density, start, density.basis, runs).path)

    for start in [*given, _feasible(density, rng)]:
        attempt(start)
        if density.one_mode and runs[-1].converged:
            return runs, paths
    if not density.one_mode:
        for start in density.starts(rng):
            attempt(start)
        # The user's start is the only hint of where a wrapped model's maximum lies, so look all around it.
        for start in given if not density.declared else ():
            pool = start + np.where(density.unitless, 1, 0.25 * np.abs(start)) * rng.normal(size=(200, density.size))
            for at in np.argsort(-density.value(pool))[:6]:
                attempt(pool[at])
        best = max(runs, key=lambda run: (run.converged, run.value))
        if not density.declared and not all(prior and prior.flat for prior in density.priors.values()):
            # Where prior and data conflict, a second mode lies near the likelihood's own.
            attempt(climb(density.flat().replace(jacobian=False), best.point, density.basis, 1e-3).point)
        for start in _scattered(density, best, rng) if best.converged and density.scatter else []:
            attempt(start)
        for _ in range(3 if not density.declared and heights(runs) >= 3 else 0):
            best, known = max(runs, key=lambda run: (run.converged, run.value)), len(runs)
            for start in _scanned(density, best, rng):
                attempt(start)
            if all(run.value < best.value + 1e-3 for run in runs[known:]):
                break
    return runs, paths


def _nearer(density: Density, peak: Run) -> np.ndarray:
    """A few steps with the subset's curvature, as a gradient costs a fraction of a Hessian."""
    best, point = (-np.inf, peak.point), peak.point
    for _ in range(0 if density.streamed or density.smoothing or density.cost < 100_000 else 3):
        with np.errstate(all="ignore"):
            value, gradient = density.gradient(point)
        if not value > best[0]:
            return best[1]
        best, step = (value, point), gradient @ peak.basis
        point = point + peak.basis @ step
        if step @ step < 1:
            break
    return point


def climb_from_all_starts(density: Density, given: Sequence[np.ndarray]) -> tuple[list[Run], list[np.ndarray]]:
    """With many rows, explore on a subset and finish on them all."""
    thinned = density.thinned()
    if thinned is not None:
        found, paths = _explore(thinned, given)
        peaks = sorted((run for run in found if run.converged), key=lambda run: -run.value)
        peaks = [run for run in peaks if not thinned.collapsed(run.point)][:4]
        runs: list[Run] = []
        for peak in peaks:
            _climb_to_new(density, _nearer(density, peak), peak.basis, runs, peak.path)
        if (
            runs
            and all(run.converged for run in runs)
            and (density.one_mode or all(r.converged for r in found) or density.always_unbounded)
        ):
            return runs, paths
    return _explore(density, given)
