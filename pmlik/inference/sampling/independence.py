"""Independence Metropolis: exact MCMC whose proposals do not depend on the state, so are all scored at once.

`metropolis` accepts or rejects each proposal. `Diagnostics.passes` accepts or rejects a whole run. A rejected run
is repeated with more effort, and after the last the caller turns to samplers that follow the gradient.

A proposal's *weight* is the target's density over the proposal's. The *efficiency* of the weights is their
effective share, which a pilot measures. The thinning assumes that the chain then mixes about as Metropolis's does.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmlik.inference.sampling import scouts, tuning, weights
from pmlik.inference.sampling.job import Chains, Job
from pmlik.inference.sampling.proposer import Proposer
from pmlik.parallel import chunks

_BURN_IN = 10  # draws; a chain starts at a proposal, and where a run passes, each draw all but forgets the last
_ENTRIES_AT_ONCE = 8_000_000  # of proposals held in memory

# What a run must show to be kept.
_LEAST_EFFECTIVE_SHARE = 0.3  # of the draws; the thinning aims at twice this, so less means the pilot was misled
# A proposal that carries much of the weight alone is the tip of a region that the others miss. Much is over both:
_HEAVY_WEIGHT = 16  # times the mean weight, which an ordinary tail reaches
_HEAVY_SHARE = 1 / 600  # of the total, a fifteenth of a 2.5% tail
_LONG_HOLD, _LONG_HOLD_SHARE = 10, 1 / 300  # likewise, no state may be held for these draws plus this share of all

# How hard to try. Each effort multiplies the pilots and the thinning; a run that fails is repeated at the next.
_EFFORTS, _EFFORTS_IF_STREAMED = (1, 3, 8), (1,)
_HOPELESS_IF_STREAMED = 0.3  # an efficiency; each doubling of the proposals is another pass over the data
_MOST_SPREAD_FROM_EFFECTS = 0.6  # of the log weights; with more, the heaviest would fail the run
_THINNING_MARGIN, _MOST_THINNING = 1.3, 40  # past the second, NUTS is cheaper
_MOST_THINNING_IF_WIDE = 10  # with effects or too many dimensions to refit; past it, Hamiltonian is cheaper
_VERY_CHEAP, _MARGIN_IF_VERY_CHEAP = 300, 2.2  # entries; with so few, the search for a marginal's mode costs the more
# In dimensions. A covariance takes the square of that in draws to learn, which past these costs more than it saves.
_MOST_REFITTED, _MOST_REFITTED_EAGERLY = 30, 15
# The efficiency under which a mixture is refitted. Near the mode, a likelihood of unknown shape gives no sign
# of a plateau further out, so where looking is cheap the bar is high.
_REFIT_IF_COSTLY, _REFIT_IF_UNIMODAL, _REFIT_OTHERWISE = 0.4, tuning.GOOD, 0.9


def metropolis(log_weights: np.ndarray, current: float, rng: np.random.Generator) -> np.ndarray:
    """The index of the state after each proposal; -1 while the chain stays at its ``current`` log weight.

    A proposal is accepted with probability min(1, its weight / the state's weight).
    """
    log_uniforms = -rng.standard_exponential(len(log_weights))
    states, state = [], -1
    for at, (proposed, log_uniform) in enumerate(zip(log_weights.tolist(), log_uniforms.tolist(), strict=True)):
        if log_uniform < proposed - current:
            state, current = at, proposed
        states.append(state)
    return np.array(states)


@dataclass(frozen=True)
class Diagnostics:
    """What a run shows of itself. ``holds`` counts the draws spent at each state in turn."""

    logp: np.ndarray
    holds: np.ndarray
    log_weights: np.ndarray  # of every proposal, kept or not
    pareto_k: float
    acceptance_rate: float  # of proposals, before any thinning

    @property
    def effective_share(self) -> float:
        """Distinct states are close to independent, so the holding times give the effective share."""
        return self.holds.sum() / (self.holds**2).sum()

    @property
    def passes(self) -> bool:
        has_started = np.isfinite(self.logp).all()
        has_light_tail = weights.are_reliable(self.log_weights, self.pareto_k)
        heavy = max(_HEAVY_WEIGHT, _HEAVY_SHARE * len(self.log_weights))
        has_no_heavy_proposal = weights.normalised(self.log_weights).max() < heavy
        never_sticks = self.holds.max() < _LONG_HOLD + _LONG_HOLD_SHARE * self.holds.sum()
        mixes = self.effective_share > _LEAST_EFFECTIVE_SHARE
        return bool(has_started and has_light_tail and has_no_heavy_proposal and never_sticks and mixes)


class _States(NamedTuple):
    """Over (chain, draw)."""

    points: np.ndarray
    logp: np.ndarray
    log_weights: np.ndarray


def _extend(proposer: Proposer, job: Job, last: _States, draws: int, thin: int) -> tuple[_States, np.ndarray, int]:
    """Each chain's next draws, the log weights of all that was proposed, and how many were accepted."""
    steps = draws * thin
    batch = proposer.propose(steps * job.chains, job)
    own = batch.log_weights.reshape(job.chains, steps)
    visited = np.array([metropolis(*pair, job.rng) for pair in zip(own, last.log_weights[:, -1].tolist(), strict=True)])
    accepted, visited = int((visited == np.arange(steps)).sum()), visited[:, thin - 1 :: thin]
    chosen, (chain, draw) = visited + steps * np.arange(job.chains)[:, None], np.nonzero(visited < 0)
    states = _States(batch.points[chosen], batch.logp[chosen], batch.log_weights[chosen])
    for new, old in zip(states, last, strict=True):
        new[chain, draw] = old[chain, -1]
    return states, batch.log_weights, accepted


def _run(proposer: Proposer, job: Job, thin: int) -> Chains | None:
    size, length, nowhere = len(proposer.target.start), job.draws + _BURN_IN, np.full((job.chains, 1), -np.inf)
    parts, proposed, accepted = [_States(np.zeros((job.chains, 1, size)), nowhere, nowhere)], [], 0
    for part in chunks(length, job.chains * thin * size, _ENTRIES_AT_ONCE):
        states, log_weights, count = _extend(proposer, job, parts[-1], len(range(length)[part]), thin)
        parts.append(states)
        proposed.append(log_weights)
        accepted += count
    points, logp, _ = (np.concatenate(each, axis=1) for each in zip(*parts[1:], strict=True))
    moved = (points[:, _BURN_IN:] != points[:, _BURN_IN - 1 : -1]).any(axis=2).ravel()
    starts_a_hold = moved | (np.arange(job.count) % job.draws == 0)
    holds, log_weights = np.diff(np.flatnonzero(starts_a_hold), append=job.count), np.concatenate(proposed)
    found = Diagnostics(
        logp[:, _BURN_IN:].ravel(), holds, log_weights, weights.pareto_k(log_weights), accepted / len(log_weights)
    )
    if not found.passes:
        return None
    stats = {"lp": found.logp, "accepted": moved, "diverging": np.zeros(job.count, dtype=bool)}
    attrs = {"method": "independence", "pareto_k": found.pareto_k, "acceptance": found.acceptance_rate}
    return Chains(points[:, _BURN_IN:].reshape(-1, size), stats, attrs | {"thinning": thin}, found.effective_share)


def _refit_below(proposer: Proposer, is_unimodal: bool) -> float:
    # Many group effects' share of the mismatch cannot be refitted away.
    is_easy = proposer.mixture.size + proposer.effects <= _MOST_REFITTED_EAGERLY and tuning.is_cheap(proposer)
    if not is_easy:
        return _REFIT_IF_COSTLY
    return _REFIT_IF_UNIMODAL if is_unimodal else _REFIT_OTHERWISE


def _thinning(proposer: Proposer, efficiency: float) -> int:
    if proposer.effects and proposer.target.cost.entries < _VERY_CHEAP:
        return math.ceil(_MARGIN_IF_VERY_CHEAP / efficiency)
    return 1 if efficiency > tuning.EXCELLENT else math.ceil(_THINNING_MARGIN / efficiency)


def sample(proposer: Proposer, job: Job, is_unimodal: bool) -> Chains | None:
    """Tune the proposer and run it. None if no run `Diagnostics.passes` with no mass missed."""
    if proposer.effects and tuning.spread_from_effects(proposer, job) > _MOST_SPREAD_FROM_EFFECTS:
        return None
    is_streamed, (proposer, efficiency) = proposer.target.cost.streamed, tuning.warped(proposer, job)
    is_wide = proposer.effects or proposer.mixture.size > _MOST_REFITTED
    may_miss_mass = not (is_unimodal or proposer.effects or is_streamed)
    for effort in _EFFORTS_IF_STREAMED if is_streamed else _EFFORTS:
        has_failed = effort > 1
        needs_refit = has_failed or efficiency < _refit_below(proposer, is_unimodal)
        if needs_refit and proposer.mixture.size <= _MOST_REFITTED:
            refit = tuning.refitted(proposer, job, effort)
            if has_failed or refit.efficiency > efficiency / tuning.OVERRATING:
                proposer, efficiency = refit
        if efficiency < (_HOPELESS_IF_STREAMED if is_streamed else tuning.HOPELESS):
            return None
        thin = min(effort * _thinning(proposer, efficiency), _MOST_THINNING)
        if is_wide and thin > _MOST_THINNING_IF_WIDE:
            return None
        chains = _run(proposer, job, thin)
        wider = scouts.with_missed_mass(proposer, job) if may_miss_mass else None
        if (chains and not wider) or (thin == _MOST_THINNING and not chains):
            return chains
        proposer = wider or proposer
    return None
