"""Starts that need no knowledge of the model: each is the best of many points that are scored in one batch."""

import itertools
from collections.abc import Iterable

import numpy as np

from pmlik.density.target import Target
from pmlik.inference.modes.newton import Run

_POOL = 200
_WIDENINGS, _WIDEST_UNITLESS = 3.0 ** np.arange(30), 30  # of a scatter that looks for a possible point
_AROUND_A_HINT, _HINT_SPREAD = 6, 0.25  # how many starts, and their spread relative to the hint's size
_PEAK_POOL, _PEAK_RADII, _LONGEST_UNITLESS = 48, (6, 20), 4  # the radii are in sds
_SCANNED_COORDINATES, _BEST_OF_A_SCAN = 8, 2
_SCAN_POINTS, _SCAN_ENTRIES = (20, 2000), 20_000_000  # as many points as the second allows, within the first
_SIGNED, _MOST_PAIRED, _MOST_MIRRORED = 1.0, 20, 7  # a sign is changed only so many sds from zero
_OTHER_PEAK, _PROMISING = 4, 20  # a scanned point is this many sds away, and at most this much lower


def possible(target: Target, rng: np.random.Generator) -> np.ndarray:
    """The best of ever wider scatters, for data that is impossible at the default start."""
    for scale in _WIDENINGS:
        spread = np.where(target.unitless, min(scale, _WIDEST_UNITLESS), scale * np.maximum(np.abs(target.start), 1))
        pool = target.start + spread * rng.normal(size=(_POOL, len(spread)))
        if np.isfinite((scores := target.value(pool)).max()):
            return pool[scores.argmax()]
    return target.start


def around(target: Target, hint: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    pool = hint + np.where(target.unitless, 1, _HINT_SPREAD * np.abs(hint)) * rng.normal(size=(_POOL, len(hint)))
    return list(pool[np.argsort(-target.value(pool))[:_AROUND_A_HINT]])


def outside(target: Target, peak: Run, rng: np.random.Generator) -> list[np.ndarray]:
    """Well outside a peak: the most promising point at each radius, and the first at the far one, however low."""
    size, radii = len(peak.point), np.resize(_PEAK_RADII, _PEAK_POOL)
    moves = rng.normal(size=(_PEAK_POOL, size)) @ peak.basis.T * radii[:, None] / size**0.5
    moves[:, target.unitless] = moves[:, target.unitless].clip(-_LONGEST_UNITLESS, _LONGEST_UNITLESS)
    pool = peak.point + moves
    scores = target.value(pool)
    chosen = [*(int(np.where(radii == radius, scores, -np.inf).argmax()) for radius in _PEAK_RADII), 1]
    return [pool[at] for at in chosen if np.isfinite(scores[at])]


def mirrored(target: Target, peak: Run, variables: Iterable[np.ndarray]) -> list[np.ndarray]:
    """The peak with some signs changed, where that keeps its height: one coordinate's, two, a variable's or all."""
    size, signed = len(peak.point), np.flatnonzero(~target.unitless & (np.abs(peak.point) > _SIGNED * peak.sd))
    pairs = itertools.combinations(signed[:_MOST_PAIRED], 2)
    flips = np.array([np.isin(np.arange(size), each) for each in (*signed, *pairs, *variables, signed)])
    flips = np.unique(flips & np.isin(np.arange(size), signed), axis=0)
    pool = np.where(flips, -peak.point, peak.point)[flips.any(axis=1)]
    if not len(pool):
        return []
    scores = target.value(pool)
    is_parted = target.value((pool + peak.point) / 2) < scores  # by a valley
    is_promising = scores > peak.value - _PROMISING
    return [pool[at] for at in np.argsort(-scores) if is_parted[at] and is_promising[at]][:_MOST_MIRRORED]


def along_each_axis(target: Target, peak: Run, rng: np.random.Generator) -> list[np.ndarray]:
    """In a rugged landscape, as of a frequency: the best other places along each coordinate in turn."""
    found, count = [], min(_SCAN_POINTS[0] + _SCAN_ENTRIES // target.cost.entries, _SCAN_POINTS[1])
    for at in rng.permutation(len(peak.point))[:_SCANNED_COORDINATES]:
        pool = np.tile(peak.point, (count, 1))
        spread = 1 if target.unitless[at] else max(abs(peak.point[at]), abs(target.start[at]), 1)
        pool[:, at] = target.start[at] + spread * rng.logistic(size=count)
        is_elsewhere = np.abs(pool[:, at] - peak.point[at]) > _OTHER_PEAK * peak.sd[at]
        scores = np.where(is_elsewhere, target.value(pool), -np.inf)
        found += [
            pool[best] for best in np.argsort(-scores)[:_BEST_OF_A_SCAN] if scores[best] > peak.value - _PROMISING
        ]
    return found
