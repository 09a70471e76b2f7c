"""Profiles as curves to draw."""

import numpy as np
import pandas as pd

from pmlik.density.marginal import rule_of
from pmlik.density.rows.expanded import on_cubic
from pmlik.errors import FitError
from pmlik.inference.estimate import Estimate
from pmlik.inference.modes.search import modes_near

_LEAST_POINTS = 3
_POINTS_IF_SLOW, _MANY_ENTRIES = 9, 10_000


def _filled_in(drops: pd.Series, points: int) -> pd.Series:
    """Through the signed root of the drop, which is close to a straight line."""
    from scipy.interpolate import PchipInterpolator

    roots = np.sign(drops.index - drops.idxmax()) * np.sqrt(-drops)
    steps = np.linspace(0, len(drops) - 1, points)
    places = np.union1d(np.interp(steps, np.arange(len(drops)), drops.index), drops.index)
    return pd.Series(-(PchipInterpolator(drops.index, roots)(places) ** 2), pd.Index(places, name=drops.index.name))


def for_drawing(fit: Estimate) -> Estimate:
    """On many rows, the same maximum of their cubic, whose error no picture would show."""
    if len(fit.search.modes) > 1 or not fit.mode.interior or fit.mode.smoothing or fit.is_reml:
        return fit
    quick = on_cubic(fit.posterior, fit.mode.point, fit.mode.basis, draws=1)
    return fit if quick is fit.posterior else Estimate(fit.kind, quick, modes_near(quick, fit.search))


def profile_drops(fit: Estimate, label: str, points: int) -> pd.Series:
    """The profile as a drop from its peak, at finite values. Where each is slow, most are interpolated."""
    is_slow = rule_of(fit.posterior) or fit.posterior.traits.is_opaque or fit.posterior.cost.entries > _MANY_ENTRIES
    should_interpolate = is_slow and len(fit.search.modes) == 1 and points > _POINTS_IF_SLOW
    curve = for_drawing(fit).profile(label, points=_POINTS_IF_SLOW if should_interpolate else points)
    drops = curve[np.isfinite(curve.index)] - curve.max()
    if len(drops) < _LEAST_POINTS:
        raise FitError(f"The profile of {label} cannot be traced away from the {fit.kind}.")
    return _filled_in(drops, points) if should_interpolate else drops
