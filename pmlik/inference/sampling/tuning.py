"""Pilot runs that fit a proposer to its target. An *efficiency* is the effective share of importance weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmlik.inference.sampling import weights
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.proposer import Proposer

EXCELLENT = 0.85  # an efficiency that needs no warp and no thinning
GOOD = 0.75  # one that refitting would not repay
HOPELESS = 0.04
_CHEAP = 2000  # entries a point; under this, a pilot costs less than the Python around it

_EFFECTS_PILOT = 100
_WARP_PILOT_IF_CHEAP, _WARP_PILOT, _DRAWS_PER_COEFFICIENT = 1000, 300, 5
_LEAST_WARPED = 6  # dimensions; with fewer, refitting the mixture does better
_MOSTLY_POSSIBLE = 0.9  # a regression on log weights needs this share of them finite
_MOST_WARPS, _WORTH_ANOTHER = 4, 0.8  # another follows one that leaves less than this of the log weights' spread

_REFIT_PILOT_IF_CHEAP, _REFIT_PILOT, _DRAWS_PER_DIMENSION = 2000, 1000, 100
_MOST_WIDENED = 7  # dimensions; with more, a wide pilot has no effective draws
_MOST_REFITS, _MOST_REFITS_IF_STREAMED = 6, 2
_PROGRESS = 1.1  # the factor by which a refit must raise the efficiency for another to follow
_LEAST_POSSIBLE_PER_DIMENSION = 5
# A pilot that has not met a tail overrates its proposal, so a wider-ranging one may score this much less and win.
OVERRATING = 2


class Tuned(NamedTuple):
    proposer: Proposer
    efficiency: float


def is_cheap(proposer: Proposer) -> bool:
    return proposer.target.cost.entries < _CHEAP


def _spread(log_weights: np.ndarray) -> float:
    """Where efficiency is too low to measure, this still shows progress."""
    return np.subtract(*np.quantile(log_weights, [0.8, 0.2]))


def spread_from_effects(proposer: Proposer, job: Job) -> float:
    """The sd of the log weights with the parameters held. It is from the effects' skew, which no tuning takes away."""
    z = job.rng.standard_normal((_EFFECTS_PILOT, proposer.effects))
    logp = proposer.target.value(np.hstack([np.tile(proposer.centre, (len(z), 1)), z]))
    return float(np.std(logp + (z**2).sum(axis=1) / 2)) if np.isfinite(logp).all() else np.inf


def warped(proposer: Proposer, job: Job) -> Tuned:
    """Measure the efficiency, and improve the warp for as long as that helps."""
    count = _WARP_PILOT_IF_CHEAP if is_cheap(proposer) else _WARP_PILOT
    count = max(count, _DRAWS_PER_COEFFICIENT * proposer.warp.coefficients)
    pilot, target = proposer.propose(count, job), proposer.target
    can_warp = len(target.start) >= _LEAST_WARPED and len(proposer.mixture.core) == 1 and not target.cost.streamed
    has_enough_finite = np.isfinite(pilot.log_weights).mean() > _MOSTLY_POSSIBLE
    for _ in range(_MOST_WARPS if can_warp and has_enough_finite else 0):
        if weights.efficiency(pilot.log_weights) > EXCELLENT:
            break
        trial = replace(proposer, warp=proposer.warp.improved(pilot.z, pilot.log_weights))
        again = trial.propose(count, job)
        remaining = _spread(again.log_weights) / _spread(pilot.log_weights)
        if remaining < 1:
            proposer, pilot = trial, again
        if not remaining <= _WORTH_ANOTHER:
            break
    return Tuned(proposer, weights.efficiency(pilot.log_weights))


def refitted(proposer: Proposer, job: Job, effort: int) -> Tuned:
    """The best of a few rounds of refitting the mixture to its own weighted draws. The first only explores."""
    size, best = proposer.mixture.size, Tuned(proposer, 0.0)
    count = effort * max(_DRAWS_PER_DIMENSION * size, _REFIT_PILOT_IF_CHEAP if is_cheap(proposer) else _REFIT_PILOT)
    if size <= _MOST_WIDENED:
        proposer = replace(proposer, mixture=proposer.mixture.widened())
    for refits in range(_MOST_REFITS_IF_STREAMED if proposer.target.cost.streamed else _MOST_REFITS):
        pilot = proposer.propose(count, job)
        efficiency = weights.efficiency(pilot.log_weights)
        has_stalled = refits > 1 and best.efficiency > HOPELESS and efficiency < _PROGRESS * best.efficiency
        is_good = refits > 0 and efficiency > GOOD
        is_too_sparse = np.isfinite(pilot.log_weights).sum() < _LEAST_POSSIBLE_PER_DIMENSION * size
        is_better = efficiency > best.efficiency / (OVERRATING if refits == 1 else 1)
        if is_better:
            best = Tuned(proposer, efficiency)
        if is_good or has_stalled or is_too_sparse:
            break
        proposer = replace(proposer, mixture=proposer.mixture.refitted(pilot.z[:, :size], pilot.log_weights, job.rng))
    return best
