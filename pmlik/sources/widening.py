"""Widening default priors until they are weak beside the likelihood. docs/priors.md states the rule.

To widen a prior k-fold is to raise its density to the power 1 / k², which keeps its form and its centre.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmlik.algebra.matrices import correlation_matrix
from pmlik.density.quantities import Quantities
from pmlik.density.rows.data import RowData
from pmlik.density.rows.priors import RowPriors
from pmlik.inference.estimate import Estimate
from pmlik.inference.modes import edges
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.newton import climb
from pmlik.inference.modes.search import BROAD_WIDTH
from pmlik.parameters import Values
from pmlik.priors.prior import Prior

_FURTHEST_MLE = 1.5  # from a prior's centre, in its sds
_MOST_SHIFT, _ENOUGH_ROWS = 0.2, 30  # in standard errors; with fewer informative rows, more as 1 / sqrt(rows)
_LOOSELY_HELD = 0.3  # the error of a log
_NOT_WORTH_REMOVING = 0.08  # a shift, beside a LogNormal's own that no width removes
_SLIGHT_SHIFT = 0.01  # a prior that adds less is not widened for it
_STEP, _MOST_STEPS = 2 ** (1 / 8), 400  # a factor is a power of this, so that rounding error never changes a prior
# For nu, whose shift is found in full. The scale moves by about this share of the shift in 1 / nu.
_MOST_TAIL_SHIFT, _SCALE_FOLLOWS, _TAIL_REACH, _MOST_TAIL_STEPS = 0.27, 0.7, 4, 60
# A MAP has no Jacobian, so a LogNormal pulls it down at any width. Past this shift, its centre is raised instead,
# by one of these shares of that pull. Well past a half, the posterior would be pushed up as far as the MAP was down.
_MOST_SHIFT_IN_ALL, _SHARES_REMOVED = 0.32, np.linspace(0, 0.55, 12)
_CENTRE_DECIMALS = 6
_TOLERANCE = 1e-6

_GAUSSIAN = ("Normal", "HalfNormal", "LogNormal")


def _lkj_slope(correlations: np.ndarray, eta: float) -> np.ndarray:
    if np.isnan(correlations).any():
        return np.full(correlations.shape, np.nan)
    inverse = np.linalg.pinv(correlation_matrix(correlations))
    rows, columns = np.tril_indices(inverse.shape[-1], -1)
    return 2 * (eta - 1) * inverse[..., rows, columns]


# The slope of each other form's log density.
_SLOPES: dict[str, Callable[..., np.ndarray]] = {"Dirichlet": lambda value, a: (a - 1) / value, "LKJCorr": _lkj_slope}


def _factor_for_tail_index(value: float, se: float, alpha: float, beta: float) -> float:
    """A Student-t's likelihood is far from quadratic in nu, but close to it in 1 / nu, so the MAP is found there."""
    errors = np.linspace(-_TAIL_REACH, _TAIL_REACH, 801)
    indices = 1 / (1 / value + errors * se / value**2)
    log_prior = np.where(indices > 0, (alpha - 1) * np.log(indices) - beta * indices, -np.inf)
    factors = _STEP ** np.arange(_MOST_TAIL_STEPS)
    modes = (log_prior / factors[:, None] ** 2 - errors**2 / 2).argmax(axis=1)
    shifts = np.maximum(np.abs(indices[modes] - value) / se, _SCALE_FOLLOWS * np.abs(errors[modes]))
    return factors[(shifts < _MOST_TAIL_SHIFT).argmax()]


def _widened(prior: Prior, factors: np.ndarray) -> Prior:
    if (factors == 1).all():
        return prior
    if prior.name in _GAUSSIAN:
        return replace(prior, arguments={**prior.arguments, "sigma": (prior.arguments["sigma"] * factors)[()]})
    power = factors.max() ** -2.0
    tempered = {
        key: value * power if key == "beta" else 1 + (value - 1) * power for key, value in prior.arguments.items()
    }
    return replace(prior, arguments=tempered)


class _Pull(NamedTuple):
    """A prior at the MLE, by entry. Its log density has a ``slope`` that widening shrinks, and a ``fixed`` one."""

    least_factor: np.ndarray
    slope: np.ndarray
    fixed: np.ndarray


def _pull(prior: Prior, value: np.ndarray, se: np.ndarray, informative: float) -> _Pull:
    """NaN where the MLE is not finite."""
    none = np.zeros(value.shape)
    if prior.name == "Gamma":
        factors = [_factor_for_tail_index(*pair, **prior.arguments) for pair in zip(value.flat, se.flat, strict=True)]
        return _Pull(np.reshape(factors, value.shape), none, none)
    if prior.name not in _GAUSSIAN:
        slope = _SLOPES[prior.name](value, **prior.arguments) if prior.name in _SLOPES else none
        return _Pull(none + 1, slope, none)
    is_log, sd = prior.name == "LogNormal", prior.arguments["sigma"]
    per_unit = 1 / value if is_log else 1.0
    distance = (np.log(value) if is_log else value) - prior.arguments.get("mu", 0)
    # A LogNormal's peak moves towards 0 as it widens, which would drag a parameter that the data hardly holds.
    is_held = se * per_unit < _LOOSELY_HELD if is_log else True
    needed = np.fmax(np.abs(distance) / _FURTHEST_MLE, is_held * se * per_unit * np.sqrt(informative))
    return _Pull(needed / sd, -distance / sd**2 * per_unit, none - per_unit * is_log)


def _with_errors(mle: Estimate) -> Mode:
    """A kink has no curvature, but when broadly rounded it has about that of the expected information."""
    if mle.mode.wider is None:
        return mle.mode
    run = climb(mle.posterior.smoothed(BROAD_WIDTH), mle.mode.point, mle.posterior.basis, _TOLERANCE)
    return replace(mle.mode, run=replace(mle.mode.run, basis=run.basis), wider=None) if run.converged else mle.mode


def _until_no_shift(factors: np.ndarray, pulls: _Pull, covariances: np.ndarray, limit: float) -> np.ndarray:
    """Weak priors can add up. ``covariances`` is of each label, in its errors, with what each prior is on."""
    fixed, factors = covariances @ pulls.fixed, factors.copy()
    for _ in range(_MOST_STEPS):
        shifts = covariances @ (pulls.slope / factors**2)
        is_over = (np.abs(fixed + shifts) > limit) & (np.abs(shifts) > _NOT_WORTH_REMOVING)
        parts = covariances[is_over] * pulls.slope / factors**2 * np.sign(shifts[is_over, None])
        is_at_fault = (parts > np.maximum(parts.max(axis=1, keepdims=True) / 2, _SLIGHT_SHIFT)).any(axis=0)
        if not is_at_fault.any():
            break
        factors[is_at_fault] *= _STEP
    return factors


def _informative_for(data: RowData, levelling: Sequence[str]) -> dict[str, float]:
    """A group sd is informed by its groups.

    Where the likelihood levels off, its curvature is no measure of it: width beyond need only adds mass out there.
    """
    own = {group.sd.name: len(group.levels) for group in data.design.groups} | dict.fromkeys(levelling, 0)
    return {name: min(own.get(name, np.inf), data.informative) for name in data.design.layout.index}


def _shares_to_remove(factors: np.ndarray, pulls: _Pull, covariances: np.ndarray) -> np.ndarray:
    """The least share of each LogNormal's fixed slope that must go, where that moves a MAP too far; else NaN."""
    slopes = pulls.slope / factors**2 + pulls.fixed
    shifts = covariances @ slopes
    is_over = np.abs(shifts) > _MOST_SHIFT_IN_ALL
    is_at_fault = (covariances[is_over] * pulls.fixed * np.sign(shifts[is_over, None]) > _NOT_WORTH_REMOVING).any(
        axis=0
    )
    moved = np.where(is_at_fault, np.outer(1 - _SHARES_REMOVED, pulls.fixed), slopes)
    is_enough = np.abs(moved @ covariances.T).max(axis=1) < _MOST_SHIFT_IN_ALL
    return np.where(is_at_fault, _SHARES_REMOVED[is_enough.argmax() if is_enough.any() else -1], np.nan)


def _recentred(prior: Prior, original: Prior, value: np.ndarray, shares: np.ndarray) -> Prior:
    """A LogNormal of the original width, so far above the MLE that its slope there is less by that share."""
    if np.isnan(shares).all():
        return prior
    stays, sd = np.isnan(shares), original.arguments["sigma"]
    mu = np.where(stays, prior.arguments["mu"], np.round(np.log(value) + shares * sd**2, _CENTRE_DECIMALS))
    return replace(prior, arguments={"mu": mu[()], "sigma": np.where(stays, prior.arguments["sigma"], sd)[()]})


@np.errstate(all="ignore")
def widened(defaults: RowPriors, data: RowData, mle: Estimate) -> Mapping[str, Prior]:
    """An entry whose MLE is on an edge, or is not determined, stays as it is."""
    layout, posterior, mode, priors = defaults.layout, mle.posterior, _with_errors(mle), defaults.stated

    def under_priors(points: np.ndarray) -> Values:
        return layout.constrain(defaults.sheared(posterior.space.box.inward(points)))

    def by_name(entries: np.ndarray) -> Values:
        parts = np.split(entries, np.cumsum([len(variable.labels) for variable in layout.variables])[:-1])
        return {v.name: part.reshape(v.shape) for v, part in zip(layout.variables, parts, strict=True)}

    found, reported = (
        edges.label(quantities, mode, posterior.traits.support_edges)
        for quantities in (Quantities(posterior.space, layout.variables, under_priors), posterior.parameters)
    )
    values, errors = by_name(np.where(found.boundary, np.nan, found.values)), by_name(found.se)
    informative = _informative_for(data, posterior.traits.levelling)
    each = [_pull(priors[name], values[name], errors[name], informative[name]) for name in values]
    pulls = _Pull(*(np.nan_to_num(np.concatenate(field, axis=None)) for field in zip(*each, strict=True)))
    covariances = np.nan_to_num(reported.root / reported.se[:, None]) @ np.nan_to_num(found.root).T

    factors = _STEP ** np.ceil(np.log(pulls.least_factor.clip(1)) / np.log(_STEP) - _TOLERANCE)
    limit = _MOST_SHIFT * max(np.sqrt(_ENOUGH_ROWS / data.informative), 1)
    factors = _until_no_shift(factors, pulls, covariances, limit)
    wider = {name: _widened(priors[name], own) for name, own in by_name(factors).items()}
    if data.informative < _ENOUGH_ROWS:
        return wider
    shares = by_name(_shares_to_remove(factors, pulls, covariances))
    return {name: _recentred(prior, priors[name], values[name], shares[name]) for name, prior in wider.items()}
