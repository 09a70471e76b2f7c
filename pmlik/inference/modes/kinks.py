"""Exact maxima at kinks and at the edge of the support, as the limit of smooth problems."""

from dataclasses import replace

import numpy as np

from pmlik.density.base import Density
from pmlik.inference.modes.newton import Run, climb

WIDEST = 0.1


def sharpen(density: Density, run: Run, narrowest: float = 1e-8) -> tuple[Run, np.ndarray]:
    """Follow the maximum of a smoothed density as the smoothing vanishes.

    Returns the limit, and the basis from a smoothing a hundred times as wide: a direction whose sd
    differs between the two is held by a kink or a wall, not by curvature.
    """
    runs, width = [run, run], density.smoothing
    while width > 1.5 * narrowest and run.settled:
        width /= 10
        smooth = density.replace(smoothing=width)
        # The maximum moves in proportion to the width.
        guesses = np.array([run.point + (run.point - runs[-2].point) / 10, run.point])
        run = climb(smooth, guesses[smooth.value(guesses).argmax()], run.basis, tolerance=1e-6 * width)
        runs.append(run)
    candidates = np.array([run.point + (run.point - runs[-2].point) / 9, run.point])
    values = density.replace(smoothing=0.0).value(candidates)
    path = np.concatenate([runs[0].path, [each.point for each in runs[2:]] or runs[0].path[:0]])
    limit = replace(run, point=candidates[values.argmax()], value=values.max(), path=path)
    return limit, runs[max(len(runs) - 3, 0)].basis


def shortest_decimal(value: float, tolerance: float) -> float:
    """Kinks lie at numbers that someone wrote, such as 0 or an observation; this recovers them exactly."""
    if abs(value) <= tolerance:
        return 0.0
    return next(
        (near for digits in range(16) if abs((near := float(f"{value:.{digits}e}")) - value) <= tolerance), value
    )
