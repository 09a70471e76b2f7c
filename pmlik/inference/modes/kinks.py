"""Exact maxima at kinks and at the edge of the support, as the limit of smooth problems."""

from dataclasses import replace

import numpy as np

from pmlik.density.target import Target
from pmlik.inference.modes.newton import Run, climb_from_best

FIRST_WIDTH = 0.1  # of the rounding, in log density: wide enough for Newton's method, and close to the answer
_NARROWING = 10
_TOLERANCE = 1e-6  # of the decrement, relative to the width
_DIGITS = 16  # of a double


def sharpen(target: Target, run: Run, narrowest: float = 1e-8) -> tuple[Run, np.ndarray]:
    """Follow the maximum of a smoothed target as the smoothing vanishes.

    Returns the limit, and the basis from a smoothing a hundred times as wide: a direction whose sd
    differs between the two is held by a kink or an edge, not by curvature.
    """
    runs, width = [run, run], target.smoothing
    while width > 1.5 * narrowest and run.settled:  # the margin allows for rounding in the divisions
        width /= _NARROWING
        # The maximum moves in proportion to the width.
        guesses = np.array([run.point + (run.point - runs[-2].point) / _NARROWING, run.point])
        run = climb_from_best(target.smoothed(width), guesses, run.basis, _TOLERANCE * width)
        runs.append(run)
    candidates = np.array([run.point + (run.point - runs[-2].point) / (_NARROWING - 1), run.point])
    values = target.smoothed(0.0).value(candidates)
    path = np.vstack([runs[0].path, *(each.point for each in runs[2:])])
    limit = replace(run, point=candidates[values.argmax()], value=values.max(), path=path)
    return limit, runs[max(len(runs) - 3, 0)].basis


def shortest_decimal(value: float, tolerance: float) -> float:
    """Kinks lie at numbers that someone wrote, such as 0 or an observation; this recovers them exactly."""
    rounded = [0.0, *(float(f"{value:.{digits}e}") for digits in range(_DIGITS))]
    return next((each for each in rounded if abs(each - value) <= tolerance), value)
