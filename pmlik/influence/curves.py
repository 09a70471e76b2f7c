"""Prior, likelihood and posterior of one label as curves on a common grid."""

import numpy as np
import pandas as pd

from pmlik.errors import FitError, InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.sampling.weights import array_stats
from pmlik.influence.marginals import MarginalPrior


def _profile(mle: Estimate | FitError, label: str) -> pd.Series | None:
    try:
        curve = None if isinstance(mle, FitError) else mle.profile(label, points=17)
    except (FitError, InputError):
        return None
    return curve if curve is not None and len(curve) > 3 and np.isfinite(curve.index).all() else None


def overlay(label: str, draws: np.ndarray, mle: Estimate | FitError, prior: MarginalPrior | None) -> pd.DataFrame:
    """The likelihood is the profile, scaled to unit area on the grid. A missing curve is NaN."""
    from scipy.interpolate import PchipInterpolator

    places, heights, _ = array_stats().kde(draws)
    profile, (low, high) = _profile(mle, label), np.quantile(draws, [0.0005, 0.9995])
    if profile is not None:  # make room for it, unless it is so wide that the posterior would vanish
        reach = 4 * (high - low)
        low, high = (np.clip(profile.index[0], low - reach, low), np.clip(profile.index[-1], high, high + reach))
    grid = np.linspace(low, high, 300)
    likelihood = np.full(len(grid), np.nan)
    if profile is not None:
        logs = PchipInterpolator(profile.index, profile - profile.max(), extrapolate=False)(grid)
        likelihood = np.nan_to_num(np.exp(logs))
        likelihood /= np.trapezoid(likelihood, grid) or np.nan
    curves = {
        "prior": prior.density(grid) if prior else np.nan,
        "likelihood": likelihood,
        "posterior": np.interp(grid, places, heights, left=0, right=0),
    }
    return pd.DataFrame(curves, pd.Index(grid, name=label))
