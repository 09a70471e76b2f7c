"""Hamiltonian Monte Carlo on many lanes in lockstep, for a target that is close to standard normal.

There a quarter of an orbit gives an almost independent draw, so no tree need be built, and each step scores every
lane in one batch. A chain is several lanes, each warmed up on its own, laid end to end.

A poorly known log has a long tail, which an orbit is slow to enter and leave, so it also gets Metropolis jumps.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pmlik.density.target import BatchTarget
from pmlik.inference.modes.mode import Mode
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.job import Chains, Job

# Lanes share Python's time between them, but each has to be warmed up.
_ENTRIES_AT_ONCE, _LANES = 200_000, (8, 48)
_ORBIT = (0.35, 0.85)  # the range of a trajectory's length, in half turns of a standard normal's orbit
_STEP_JITTER, _CAUTIOUS_SHARE, _CAUTIOUS_STEP = (0.8, 1.2), 0.1, 0.3  # short steps let a lane leave a narrow place
_FIRST_STEP, _MOST_STEPS = 1.2, 48  # the first is over the dimension's fourth root
_DIVERGENCE = 1000  # of the energy, as in Stan and nutpie
_LOOSE_LOG = 0.25  # an sd past which a log gets jumps
_JUMP_DF = 3

_SETTLING, _LEAST_LEARNING, _DRAWS_TO_LEARN_FROM = 10, 15, 600  # transitions twice, and draws
_PRIOR_DRAWS = 10  # for each parameter: what the first metric counts as, beside the draws
_STUCK = 0.25  # a lane that accepts less than this in its warm-up starts again from another's place

_LEAST_EFFECTIVE_SHARE = 0.12


class Effort(NamedTuple):
    """A run that diverges is repeated at the next of the ``acceptances``. One that mixes slowly is made longer."""

    acceptances: tuple[float, ...]
    most_thinning: int


PERSISTENT, ONE_TRY = Effort((0.82, 0.93, 0.97), 3), Effort((0.82,), 1)


class Metric(NamedTuple):
    """How momenta move a point: its parameters along a ``basis``, and its effects each by one of ``scales``."""

    basis: np.ndarray
    scales: np.ndarray

    @property
    def size(self) -> int:
        return self.basis.shape[1] + len(self.scales)

    def moves(self, momenta: np.ndarray) -> np.ndarray:
        count = self.basis.shape[1]
        return np.concatenate([momenta[:, :count] @ self.basis.T, momenta[:, count:] * self.scales], axis=1)

    def forces(self, gradients: np.ndarray) -> np.ndarray:
        count = len(self.basis)
        return np.concatenate([gradients[:, :count] @ self.basis, gradients[:, count:] * self.scales], axis=1)

    def learnt(self, points: np.ndarray) -> Metric:
        count, deviations = len(self.basis), points - points.mean(axis=0)
        whitened = np.linalg.solve(self.basis, deviations[:, :count].T)
        prior = _PRIOR_DRAWS * count
        covariance = (whitened @ whitened.T + prior * np.eye(count)) / (len(points) + prior)
        return Metric(self.basis @ np.linalg.cholesky(covariance), deviations[:, count:].std(axis=0))


class States(NamedTuple):
    """Over lanes."""

    points: np.ndarray
    logp: np.ndarray
    gradients: np.ndarray


class Transition(NamedTuple):
    states: States
    acceptance: np.ndarray
    energy: np.ndarray
    diverging: np.ndarray


@dataclass(frozen=True)
class Walk:
    """Lanes that have a ``step`` size and a ``metric`` in common, and that started around a ``centre``."""

    target: BatchTarget
    centre: np.ndarray
    metric: Metric
    step: float
    states: States

    @classmethod
    def start(
        cls, target: BatchTarget, mode: np.ndarray, basis: np.ndarray, lanes: int, rng: np.random.Generator
    ) -> Self:
        """From the Gaussian approximation. A lane that would start at an impossible point starts at the centre."""
        metric, centre = Metric(basis, np.ones(len(target.start) - len(basis))), np.r_[mode, target.start[len(mode) :]]
        points = centre + metric.moves(rng.standard_normal((lanes, metric.size)))
        points[~np.isfinite(target.value(points))] = centre
        states = States(points, target.value(points), target.slopes(points))
        return cls(target, centre, metric, _FIRST_STEP * metric.size**-0.25, states)

    @np.errstate(all="ignore")
    def _jumped(self, rng: np.random.Generator) -> States:
        """In each lane one loose log, most often the loosest, is proposed afresh from a t around the centre."""
        old, sds = self.states, np.linalg.norm(self.metric.basis, axis=1)
        odds = sds**2 * (self.target.unitless[: len(sds)] & (sds > _LOOSE_LOG))
        if not odds.any():
            return old
        lanes, points = np.arange(len(old.logp)), old.points.copy()
        at, after = rng.choice(len(odds), len(lanes), p=odds / odds.sum()), rng.standard_t(_JUMP_DF, len(lanes))
        before = (points[lanes, at] - self.centre[at]) / sds[at]
        points[lanes, at] += (after - before) * sds[at]
        log_ratio = (_JUMP_DF + 1) / 2 * np.log((_JUMP_DF + after**2) / (_JUMP_DF + before**2))
        logp = self.target.value(points)
        is_accepted = logp - old.logp + log_ratio > -rng.standard_exponential(len(lanes))
        points = np.where(is_accepted[:, None], points, old.points)
        return States(points, np.where(is_accepted, logp, old.logp), self.target.slopes(points))

    @np.errstate(all="ignore")
    def transition(self, rng: np.random.Generator) -> Transition:
        metric, old, lanes = self.metric, self._jumped(rng), len(self.states.logp)
        count = min(math.ceil(rng.uniform(*_ORBIT) * np.pi / self.step), _MOST_STEPS)
        caution = np.where(rng.random(lanes) < _CAUTIOUS_SHARE, _CAUTIOUS_STEP, 1)
        steps = (self.step * rng.uniform(*_STEP_JITTER, lanes) * caution)[:, None]
        momenta = rng.standard_normal((lanes, metric.size))
        before, points, slopes = np.vecdot(momenta, momenta) / 2 - old.logp, old.points, old.gradients
        for at in range(count):
            momenta += metric.forces(slopes) * (steps if at else steps / 2)
            points = points + metric.moves(momenta * steps)
            slopes = self.target.slopes(points)
        momenta += metric.forces(slopes) * steps / 2
        new = States(points, self.target.value(points), slopes)
        after = np.vecdot(momenta, momenta) / 2 - new.logp
        error = np.where(np.isfinite(after), after - before, np.inf)
        is_accepted = error < rng.standard_exponential(lanes)
        states = States(*(np.where(is_accepted, a.T, b.T).T for a, b in zip(new, old, strict=True)))
        return Transition(states, np.exp(-error.clip(0)), np.where(is_accepted, after, before), error > _DIVERGENCE)

    def transitions(self, count: int, rng: np.random.Generator) -> Iterator[Transition]:
        walk = self
        for _ in range(count):
            yield (found := walk.transition(rng))
            walk = replace(walk, states=found.states)

    def tuned(self, count: int, acceptance: float, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """After so many transitions that tune the step, and the points on the way."""
        walk, path = self, list[Transition]()
        for at in range(count):
            path.append(found := walk.transition(rng))
            # A rejection rate goes as the step's square. The gain falls, so that the step settles.
            excess = (1 - found.acceptance.mean()) / (1 - acceptance) - 1
            step = walk.step * np.exp(-np.clip(excess, -1, 2) / (2 + at / 2))
            walk = replace(walk, step=step, states=found.states)
        rates = np.mean([each.acceptance for each in path], axis=0)
        sources = np.where(rates < _STUCK, rates.argmax(), np.arange(len(rates)))
        walk = replace(walk, states=States(*(each[sources] for each in walk.states)))
        return walk, np.concatenate([each.states.points for each in path])


def lanes_for(target: BatchTarget) -> int:
    return int(np.clip(_ENTRIES_AT_ONCE // target.cost.entries, *_LANES))


def _warmed(walk: Walk, acceptance: float, rng: np.random.Generator) -> Walk:
    walk = walk.tuned(_SETTLING, acceptance, rng)[0]
    walk, points = walk.tuned(max(_DRAWS_TO_LEARN_FROM // len(walk.states.logp), _LEAST_LEARNING), acceptance, rng)
    return replace(walk, metric=walk.metric.learnt(points)).tuned(_SETTLING, acceptance, rng)[0]


def _stretch(walk: Walk, length: int, job: Job) -> tuple[Walk, list[np.ndarray]] | None:
    """Over (transition, lane): the points, and the log density, energy and acceptance. None if it diverged."""
    points, stats = np.empty((length, *walk.states.points.shape)), np.empty((3, length, len(walk.states.logp)))
    job.progress.extend(length)
    for at, found in enumerate(walk.transitions(length, job.rng)):
        if found.diverging.any():
            return None
        points[at], stats[:, at] = found.states.points, (found.states.logp, found.energy, found.acceptance)
        job.progress.advance()
    return replace(walk, states=found.states), [points, *stats]


def _by_chain(values: np.ndarray, job: Job) -> np.ndarray:
    chains = values.swapaxes(0, 1).reshape(job.chains, -1, *values.shape[2:])
    return chains[:, : job.draws].reshape(job.count, *values.shape[2:])


class _TooSlow(Exception):
    """Smaller steps would mix no faster."""


def _run(walk: Walk, job: Job, most_thinning: int) -> Chains | None:
    """None if it diverged."""
    lanes, stretches = len(walk.states.logp), list[list[np.ndarray]]()
    for thin in range(1, most_thinning + 1):
        if (found := _stretch(walk, math.ceil(job.count / lanes), job)) is None:
            return None
        walk, stretches = found[0], [*stretches, found[1]]
        points, logp, energy, acceptance = (
            _by_chain(np.concatenate(each)[thin - 1 :: thin], job) for each in zip(*stretches, strict=True)
        )
        watched = np.column_stack([points[:, : len(walk.metric.basis)], logp])
        share = float(np.nan_to_num(weights.convergence(watched, job.chains)[1].min())) / job.count
        if share >= _LEAST_EFFECTIVE_SHARE:
            stats = {"lp": logp, "energy": energy, "acceptance_rate": acceptance}
            attrs = {"method": "hamiltonian", "lanes": lanes, "step_size": walk.step, "thinning": thin}
            return Chains(points, stats | {"diverging": np.zeros(job.count, dtype=bool)}, attrs)
    raise _TooSlow


def sample(target: BatchTarget, mode: Mode, job: Job, effort: Effort = PERSISTENT) -> Chains | None:
    """The ``mode`` is that of the parameters. None if no run passes its checks."""
    walk = Walk.start(target, mode.point, mode.basis, job.chains * math.ceil(lanes_for(target) / job.chains), job.rng)
    with contextlib.suppress(_TooSlow):
        for acceptance in effort.acceptances:
            walk = _warmed(walk, acceptance, job.rng)
            if chains := _run(walk, job, effort.most_thinning):
                return chains
    return None
