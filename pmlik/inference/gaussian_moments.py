"""The Laplace approximation's mean, sd and interval of each label that varies along one direction, without draws."""

import numpy as np
import pandas as pd

from pmlik.inference.intervals.central import normal_quantile
from pmlik.inference.modes.mode import Mode
from pmlik.inference.sampling.draws import Draws

_NODES = (40, 60)  # two Gauss-Hermite rules, which must agree
_AGREEMENT = 1e-6  # in sds
_CHECKED_DRAWS, _FAR = 8, 4  # the second is in sds
_MOST_DIRECTIONS = 20  # labels of several coordinates, each of which takes its own evaluations


def _along(draws: Draws, mode: Mode, direction: np.ndarray, indices: np.ndarray, prob: float) -> np.ndarray:
    """Over (label, column), where labels are functions of a standard normal index times the direction; else NaN.

    ``indices`` are its values at the first few draws, for each label.
    """
    quantities, moments = draws.posterior.reported, []
    for count in _NODES:
        z, weights = np.polynomial.hermite_e.hermegauss(count)
        values = quantities(mode.point + np.outer(z, direction))
        mean = weights @ values / weights.sum()
        moments.append([mean, np.sqrt(weights @ (values - mean) ** 2 / weights.sum())])
    steps = np.diff(values, axis=0)
    is_monotone, sd = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0), moments[-1][1]
    ends = np.sort(quantities(mode.point + np.outer([-1, 1], direction) * normal_quantile(prob)), axis=0)
    misses = [
        *np.diff(moments, axis=0)[0],
        *(quantities(mode.point + indices * direction) - draws.labelled[: len(indices)]),
    ]
    is_exact = (np.abs(misses) <= _AGREEMENT * sd).all(axis=0)
    return np.where(is_exact, [*moments[-1], *np.where(is_monotone, ends, np.nan)], np.nan).T


@np.errstate(all="ignore")
def exact_moments(draws: Draws, mode: Mode, prob: float) -> pd.DataFrame:
    """``mean``, ``sd``, ``low`` and ``high`` of the Gaussian that the draws are from. NaN where only draws can tell."""
    posterior, sds = draws.posterior, np.linalg.norm(mode.basis, axis=1)
    found = np.full((len(draws.labels), 4), np.nan)
    is_reordered = (posterior.space.canonical(far := _far_points(mode)) != far).any()
    if not (is_reordered or posterior.conditional_labels):
        moves, slopes = draws.points[:_CHECKED_DRAWS] - mode.point, posterior.reported.slopes(mode.point, mode.basis)
        is_alone = (slopes != 0).sum(axis=1) == 1  # those of one coordinate each are all taken at once
        found[is_alone] = _along(draws, mode, sds, moves / sds, prob)[is_alone]
        for at in np.flatnonzero(~is_alone & np.isfinite(slopes).all(axis=1) & slopes.any(axis=1))[:_MOST_DIRECTIONS]:
            whitened = slopes[at] @ mode.basis
            sd = np.linalg.norm(whitened)
            found[at] = _along(draws, mode, mode.basis @ whitened / sd, moves @ slopes[at, :, None] / sd, prob)[at]
    return pd.DataFrame(found, draws.labels, ["mean", "sd", "low", "high"])


def _far_points(mode: Mode) -> np.ndarray:
    """Where a mixture's components would first cross, or an angle wrap round."""
    directions = mode.basis @ mode.basis.T / np.linalg.norm(mode.basis, axis=1)
    return mode.point + _FAR * np.vstack([directions.T, -directions.T])
