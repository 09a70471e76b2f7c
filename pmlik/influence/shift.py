"""How a posterior differs from its reference: in each label's mean, and in the width of its interval."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError
from pmlik.inference.intervals.central import tails
from pmlik.inference.sampling import nuts, weights
from pmlik.inference.sampling.choice import sample
from pmlik.inference.sampling.draws import Draws, Weighted
from pmlik.inference.sampling.job import Job
from pmlik.influence.reference import Reference, log_ratios
from pmlik.parameters import Values
from pmlik.priors.prior import JEFFREYS

LEAST_EFFECTIVE = 100  # draws of a reference that is sampled
_HOPELESS_DIVERGENCES = 0.02  # of the draws; a longer run would not mend what they show
_LONGER = 5  # times the draws, for a second run where that would be enough
# The weights' efficiency. A reference that is further off or wider may have a tail beyond the draws, which they hide.
_LEAST_OVERLAP = 0.85
_PROBES, _PROBE_DF = 4000, 30  # Student-t draws around the reference's mode, to see what a prior cuts off
_INTERVAL = 0.95
_LINEAR_SDS = 3  # within about this many, the asinh leaves a derived quantity as it is
_CERTAIN = 50.0  # log odds


class Shift(NamedTuple):
    """Each has an entry for each label. ``driver`` names the prior most responsible, if any is."""

    shift: np.ndarray
    shift_mcse: np.ndarray
    width: np.ndarray
    driver: np.ndarray


def cut_off(posterior: Posterior, reference: Reference, rng: np.random.Generator) -> list[str]:
    """The priors whose support leaves out some of the reference posterior."""
    priors = {name: term.prior for name, term in posterior.top_level.items() if term.prior and term.prior.may_narrow}
    bounded = {name: prior.support for name, prior in priors.items() if np.isfinite(prior.support).any()}
    if not (bounded and reference.search):
        return []
    mode = reference.search.best
    probes = mode.point + rng.standard_t(_PROBE_DF, (_PROBES, len(mode.point))) @ mode.basis.T
    natural = reference.posterior.space.natural(probes)
    return [name for name, (low, high) in bounded.items() if ((natural[name] < low) | (natural[name] > high)).any()]


def _comparable(draws: Draws, stated: Draws, widened: frozenset[str]) -> np.ndarray:
    """Under a widened prior a mean may not exist, except on the unconstrained scale.

    A derived quantity has none, so its tails are drawn in by an asinh, around the ``stated`` posterior.
    """
    values, posterior, labels = draws.labelled.copy(), stated.posterior, stated.labels
    for variable in posterior.space.variables:
        domain = posterior.space.domain_of(variable)
        if variable.name in widened and not domain.joint:
            columns = [labels.index(label) for label in variable.labels]
            values[:, columns] = domain.unconstrain(values[:, columns])
    is_derived = np.arange(len(labels)) >= len(posterior.parameters.labels)
    for at in np.flatnonzero(is_derived & np.isin(labels, posterior.reported.under(widened))):
        own = stated.labelled[:, at]
        values[:, at] = np.arcsinh((values[:, at] - np.median(own)) / (_LINEAR_SDS * own.std()))
    return values


def _widths(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Of each column's central interval, by interpolation, so that small changes in the weights show."""
    order = np.argsort(values.T, axis=1)
    ordered, own = np.take_along_axis(values.T, order, axis=1), weight[order]
    places = (own.cumsum(axis=1) - own / 2) / weight.sum()
    return np.array([np.ptp(np.interp(tails(_INTERVAL), *pair)) for pair in zip(places, ordered, strict=True)])


def _total_ratio(draws: Draws, other: Posterior) -> np.ndarray:
    return sum(log_ratios(draws, other).values(), np.zeros(len(draws.points)))


def _pooled_shares(draws: Draws, other: Draws) -> np.ndarray:
    """For the draws of both posteriors in turn, the chance that each came from the ``other`` (Bennett's weights).

    Where the two overlap, both widths then rest on the same draws, and most of the noise in their ratio cancels.
    """
    odds = np.r_[_total_ratio(draws, other.posterior), -_total_ratio(other, draws.posterior)]
    finite = odds[np.isfinite(odds)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    odds = odds.clip(low - _CERTAIN, high + _CERTAIN)
    centre = optimize.brentq(
        lambda at: special.expit(odds - at).sum() - len(other.points), low - 2 * _CERTAIN, high + 2 * _CERTAIN
    )
    return special.expit(odds - centre)


def _drivers(scores: np.ndarray, ratios: Values, cut: list[str]) -> np.ndarray:
    """To first order each prior moves a label by their covariance. One that cuts the posterior off comes first."""
    names = ["", *("" if name == JEFFREYS.name else name for name in ratios)]  # that is no one parameter's
    pulls = np.zeros((1 + len(ratios), scores.shape[1]))
    for at, (name, ratio) in enumerate(ratios.items(), 1):
        if name in cut:
            pulls[at] = np.inf
        elif np.isfinite(ratio).all() and np.ptp(ratio):
            pulls[at] = np.abs(scores.T @ (ratio - ratio.mean()))
    return np.array(names)[pulls.argmax(axis=0)]


def _converged(reference: Reference, job: Job) -> Draws:
    settings = None
    for length in (1, _LONGER):
        draws = sample(reference.posterior, reference.search, replace(job, draws=length * job.draws), settings)
        settings = nuts.Settings() if draws.attrs["method"] == "nuts" else None  # the others have failed already
        effective = draws.efficiency * len(draws.points)
        if effective >= LEAST_EFFECTIVE:
            return draws
        if effective * _LONGER < LEAST_EFFECTIVE or draws.stats["diverging"].mean() > _HOPELESS_DIVERGENCES:
            break
    raise FitError("its draws did not converge")


def _noise(values: np.ndarray, chains: int) -> np.ndarray:
    """The variance of each column's mean. A sampler's own efficiency misses that it lingers in the tails."""
    by_chain = values.T.reshape(values.shape[1], chains, -1)
    return values.var(axis=0) / weights.array_stats().ess(by_chain, method="mean")


def reference_draws(draws: Draws, reference: Reference, cut: list[str], job: Job) -> Weighted:
    """The stated posterior's own, reweighted, where that is reliable. Then a tiny shift is not lost in noise."""
    log_weights = _total_ratio(draws, reference.posterior)
    if not cut and (weight := weights.reliable_weights(log_weights, _LEAST_OVERLAP)) is not None:
        return Weighted(draws, weight)
    other = _converged(reference, job)
    return Weighted(other, np.ones(len(other.points)))


def measure_shift(draws: Draws, reference: Reference, cut: list[str], compared: Weighted) -> Shift:
    values, (other, weight) = _comparable(draws, draws, reference.widened), compared
    count, mean, sd = len(values), values.mean(axis=0), values.std(axis=0, ddof=1)
    scores, effective, ratios = (values - mean) / sd, draws.efficiency * count, log_ratios(draws, reference.posterior)
    if other is draws:
        shift, width = (1 - weight) @ scores / count, _widths(scores, np.ones(count)) / _widths(scores, weight)
        noise = (scores - weight[:, None] * (scores + shift)).var(axis=0) / effective
    else:
        theirs = (_comparable(other, draws, reference.widened) - mean) / sd
        shift, noise = -theirs.mean(axis=0), _noise(scores, draws.chains) + _noise(theirs, other.chains)
        pooled, shares = np.vstack([scores, theirs]), _pooled_shares(draws, other)
        width = _widths(pooled, 1 - shares) / _widths(pooled, shares)
    return Shift(shift, np.sqrt(noise + shift**2 / (2 * effective)), width, _drivers(scores, ratios, cut))
