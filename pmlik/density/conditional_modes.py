"""The mode of a block of latent effects given the parameters, by Newton's method on many points at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pmlik.density.sparsity import Sparsity

# From batches of points and effects to the joint log density, and its gradient and precision in the effects.
type Conditional = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

_MOST_STEPS = 200
_DAMPINGS = 2 * 10.0 ** np.arange(6)  # multiples of the diagonal, tried in turn until a matrix is definite
# The log determinant is first order in the mode's error, so a search goes on until rounding stops it.
# These are Newton decrements: one that is exact to double precision, and one that rounding may hold up.
_EXACT, _NEAR_ROUNDING = 1e-19, 1e-9
_LEAST_PROGRESS = 0.1  # near rounding, a step that leaves more of the decrement than this is the last
_FULL_STEP_IS_SAFE = 1e-4  # under this decrement the gain may be lost in the value's rounding, so it is not checked
_BACKTRACK = 3.0
_MOST_EXITS = 12  # steps that leave the support; after so many, the mode is on its edge and has no curvature


class ConditionalModes(NamedTuple):
    """For each point: the effects at their mode, and there the joint log density and its precision."""

    effects: np.ndarray
    value: np.ndarray
    log_det: np.ndarray
    entries: np.ndarray


def _newton_step(sparsity: Sparsity, entries: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Damped where the density is not concave; the log determinant is NaN there."""
    factor = sparsity.factor(entries)
    step, indefinite = factor.solve(gradient), np.isnan(factor.log_det) & np.isfinite(entries).all(axis=1)
    for damping in _DAMPINGS:
        if not indefinite.any():
            break
        own = entries[indefinite]
        damped = sparsity.factor(own + sparsity.diagonal * (np.abs(own) + 1) * damping)
        step[indefinite] = damped.solve(gradient[indefinite])
        indefinite[indefinite] = np.isnan(damped.log_det)
    return step, factor.log_det


@np.errstate(all="ignore")
def conditional_modes(
    conditional: Conditional, sparsity: Sparsity, points: np.ndarray, starts: np.ndarray
) -> ConditionalModes:
    effects = starts.copy()
    value, gradient, entries = conditional(points, effects)
    log_det, previous = np.full(len(points), np.nan), np.full(len(points), np.inf)
    step_length, active = np.ones(len(points)), np.flatnonzero(np.isfinite(value))
    exits = np.zeros(len(points), dtype=int)
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        step, log_det[active] = _newton_step(sparsity, entries[active], gradient[active])
        decrement = (step * gradient[active]).sum(axis=1)
        can_improve = (decrement > _NEAR_ROUNDING) | (decrement < _LEAST_PROGRESS * previous[active])
        goes_on = (decrement > _EXACT) & can_improve
        previous[active] = decrement
        # The last step costs nothing, and keeps the mode's relative precision as an sd nears 0.
        effects[active[~goes_on]] += np.nan_to_num(step[~goes_on])
        active, step, decrement = active[goes_on], step[goes_on], decrement[goes_on]
        if not len(active):
            break
        trial = effects[active] + step_length[active, None] * step
        found = conditional(points[active], trial)
        accepted = (found[0] >= value[active]) | ((decrement < _FULL_STEP_IS_SAFE) & np.isfinite(found[0]))
        for store, new in zip((effects, value, gradient, entries), (trial, *found), strict=True):
            store[active[accepted]] = new[accepted]
        lengths = step_length[active]
        step_length[active] = np.where(accepted, np.minimum(_BACKTRACK * lengths, 1), lengths / _BACKTRACK)
        is_short = lengths * np.abs(step).max(axis=1) < 1  # a long step may only have overflowed
        exits[active] += is_short & ~np.isfinite(found[0])
        log_det[exits > _MOST_EXITS], active = np.nan, active[exits[active] <= _MOST_EXITS]
    else:
        log_det[active] = np.nan
    return ConditionalModes(effects, value, log_det, entries)
