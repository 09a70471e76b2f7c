"""Prior, likelihood and posterior of one label as curves on a common grid."""

import numpy as np
import pandas as pd

from pmlik.errors import FitError, InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.curves import profile_drops
from pmlik.inference.sampling.weights import array_stats
from pmlik.influence.marginals import MarginalPrior

_PROFILE_POINTS, _GRID_POINTS = 17, 300
_TAIL = 0.0005  # of the posterior, left off each end of the grid
_REACH = 4  # times the posterior's span: the furthest that the grid follows the likelihood on each side


def _profile(mle: Estimate | FitError, label: str) -> pd.Series | None:
    try:
        return None if isinstance(mle, FitError) else profile_drops(mle, label, _PROFILE_POINTS)
    except FitError, InputError:
        return None


def overlay(label: str, draws: np.ndarray, mle: Estimate | FitError, prior: MarginalPrior | None) -> pd.DataFrame:
    """The likelihood is the profile, scaled to unit area on the grid. A missing curve is NaN."""
    from scipy.interpolate import PchipInterpolator

    places, heights, _ = array_stats().kde(draws)
    profile, (low, high) = _profile(mle, label), np.quantile(draws, [_TAIL, 1 - _TAIL])
    if profile is not None:  # make room for it, unless it is so wide that the posterior would vanish
        reach = _REACH * (high - low)
        low, high = (np.clip(profile.index[0], low - reach, low), np.clip(profile.index[-1], high, high + reach))
    grid = np.linspace(low, high, _GRID_POINTS)
    likelihood = np.full(len(grid), np.nan)
    if profile is not None:
        logs = PchipInterpolator(profile.index, profile, extrapolate=False)(grid)
        likelihood = np.nan_to_num(np.exp(logs))
        likelihood /= np.trapezoid(likelihood, grid) or np.nan
    curves = {
        "prior": prior.density(grid) if prior else np.nan,
        "likelihood": likelihood,
        "posterior": np.interp(grid, places, heights, left=0, right=0),
    }
    return pd.DataFrame(curves, pd.Index(grid, name=label))
