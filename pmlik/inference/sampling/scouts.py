"""Looking for posterior mass that a proposer misses. A run's own checks see only where it proposed.

Scouts walk by Metropolis on the density times the weight, which leads them to where the density is high and the
proposal's is not. Fresh proposals around the places that they reach then measure how much mass is there.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.proposals import Mixture
from pmlik.inference.sampling.proposer import Proposals, Proposer
from pmlik.inference.sampling.tuning import is_cheap

_SCOUTS_IF_CHEAP, _SCOUTS, _STEPS = 64, 16, 60
_LEAST_STEP = 0.02  # a step is a share of the gap between two other scouts, from this to all of it
_JITTER = 0.03  # in z, so that scouts who start together can part
_UNSEEN = 30  # times the mean weight; a run proposes too few such points to show their mass
_MEASURED, _NEGLIGIBLE_MASS = 1000, 0.002  # proposals, and a twelfth of a 2.5% tail
_SHARE_FOR_THE_MISSED = 0.25


def _walk(proposer: Proposer, pilot: Proposals, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """The later places of scouts who start at the heaviest proposals, and the log weights there."""
    count, rng = _SCOUTS_IF_CHEAP if is_cheap(proposer) else _SCOUTS, job.rng
    first = np.argsort(-pilot.log_weights)[:count]
    z, logs, heights, path = pilot.z[first], pilot.log_weights[first], (pilot.logp + pilot.log_weights)[first], []
    for _ in range(_STEPS):
        sizes = _LEAST_STEP ** rng.random((count, 1))
        moves = sizes * (z[rng.permutation(count)] - z[rng.permutation(count)]) + _JITTER * rng.normal(size=z.shape)
        trial = proposer.at(z + moves, job)
        with np.errstate(invalid="ignore"):
            is_accepted = trial.logp + trial.log_weights - heights > -rng.standard_exponential(count)
        z, logs = np.where(is_accepted[:, None], trial.z, z), np.where(is_accepted, trial.log_weights, logs)
        heights = np.where(is_accepted, trial.logp + trial.log_weights, heights)
        path.append((z, logs))
    places, log_weights = zip(*path[_STEPS // 3 :], strict=True)
    return np.concatenate(places), np.concatenate(log_weights)


def with_missed_mass(proposer: Proposer, job: Job) -> Proposer | None:
    """A proposer that also covers the mass that this one misses; None if none is found."""
    pilot = proposer.propose(_MEASURED, job)
    log_total = special.logsumexp(pilot.log_weights) - np.log(len(pilot.log_weights))
    places, log_weights = _walk(proposer, pilot, job)
    unseen = np.unique(places[log_weights > log_total + np.log(_UNSEEN)], axis=0)
    if len(unseen) <= proposer.mixture.size:
        return None
    around = Mixture.over(unseen, job.rng)
    z, log_around = around.draw(_MEASURED, job.rng)
    found = proposer.at(z, job)
    shares = np.exp(found.log_weights + proposer.mixture.log_density(z) - log_around - log_total)
    if shares[found.log_weights > log_total + np.log(_UNSEEN)].sum() < _NEGLIGIBLE_MASS * _MEASURED:
        return None
    return replace(proposer, mixture=proposer.mixture.joined(around, _SHARE_FOR_THE_MISSED))
