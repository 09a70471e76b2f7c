"""Independence Metropolis: exact MCMC whose proposals are all scored in blocked passes over the data."""

import math
from collections.abc import Sequence

import numpy as np

from pmlik.density.base import Density
from pmlik.inference.modes.verify import Mode
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.proposals import Proposal
from pmlik.inference.sampling.warp import Warp
from pmlik.parallel import chunks

_GOOD = 0.75  # an importance efficiency that needs no adaptation
_EXCELLENT = 0.85  # one that needs no thinning
_LEAST = 0.04
_MOST_THINNING = 40  # past this NUTS is the cheaper
_BURN_IN = 10


def masses(modes: Sequence[Mode]) -> np.ndarray:
    """Laplace's estimate of each mode's share of the posterior."""
    logs = np.array([mode.value + np.linalg.slogdet(mode.basis)[1] for mode in modes])
    return weights.normalised(logs) / len(modes)


class _Target:
    """The density in coordinates whitened at its heaviest mode."""

    def __init__(self, density: Density, modes: Sequence[Mode], progress: Progress) -> None:
        self.density, self._progress = density, progress
        shares = masses(modes)
        self.modes = [modes[at] for at in np.argsort(-shares) if shares[at] > 1e-6]
        self._shares = np.maximum(np.sort(shares)[::-1][: len(self.modes)], 0.03)
        self._centre, basis = self.modes[0].point, self.modes[0].basis
        logs = basis[density.unitless[: len(basis)]]
        self._basis = basis @ np.linalg.qr(logs.T, mode="complete")[0] if len(logs) else basis
        self.warp = Warp.none(len(logs), len(basis), density.standard)
        self.is_warped = False

    def first_proposal(self) -> Proposal:
        centres = [np.linalg.solve(self._basis, mode.point - self._centre) for mode in self.modes]
        factors = [np.linalg.solve(self._basis, mode.basis) for mode in self.modes]
        roots = [np.linalg.qr(factor.T, mode="r").T for factor in factors]
        return Proposal.around(centres, [r * np.sign(r.diagonal()) for r in roots], self._shares / self._shares.sum())

    def propose(self, proposal: Proposal, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Whitened draws, their points, their log density and their log weights."""
        z, log_proposal = proposal.draw(count, rng)
        size = z.shape[1]
        if self.density.standard:
            rest = rng.standard_normal((count, self.density.standard))
            z, log_proposal = np.hstack([z, rest]), log_proposal - np.einsum("ij,ij->i", rest, rest) / 2
        points, log_jacobian = self.warp(z) if self.is_warped else (z.copy(), 0.0)
        points[:, :size], log_proposal = (self._centre + points[:, :size] @ self._basis.T, log_proposal - log_jacobian)
        logp = np.empty(count)
        self._progress.extend(count)
        for part in chunks(count, self.density.cost, 50_000_000) if not self.density.streamed else [slice(None)]:
            logp[part] = self.density.value(points[part])
            self._progress.advance(len(logp[part]))
        logp[(self.density.canonical(points) != points).any(axis=1) | (logp == np.inf)] = -np.inf
        return z, points, logp, logp - log_proposal


def _bend(target: _Target, proposal: Proposal, rng: np.random.Generator) -> float:
    """Measure the proposal's efficiency, and warp the target for as long as that raises it."""
    count = max(1000 if target.density.cost < 2000 else 300, 5 * target.warp.coefficients)
    z, _, _, log_weights = target.propose(proposal, count, rng)
    is_large = target.density.size > 5 and len(target.modes) == 1 and not target.density.streamed
    for _ in range(4 if is_large and np.isfinite(log_weights).mean() > 0.9 else 0):
        if weights.efficiency(log_weights) > _EXCELLENT:
            break
        before = target.warp, target.is_warped
        target.warp, target.is_warped = target.warp.improved(z, log_weights), True
        z, _, _, again = target.propose(proposal, count, rng)
        # Where efficiency is too low to measure, the spread of the log weights still shows progress.
        gain = np.subtract(*np.quantile(again, [0.8, 0.2])) / np.subtract(*np.quantile(log_weights, [0.8, 0.2]))
        if not gain < 1:
            target.warp, target.is_warped = before
            break
        log_weights = again
        if gain > 0.8:
            break
    return weights.efficiency(log_weights)


def _adapt(target: _Target, proposal: Proposal, rng: np.random.Generator, effort: int) -> tuple[Proposal, float]:
    """The best of a few rounds of refitting the proposal to its own weighted draws, with its efficiency."""
    size = len(proposal.core[0].centre)
    count, best = effort * max(100 * size, 2000 if target.density.cost < 2000 else 1000), (proposal, 0.0)
    proposal = proposal.widened() if size < 8 else proposal
    for attempt in range(2 if target.density.streamed else 6):
        z, _, _, log_weights = target.propose(proposal, count, rng)
        score = weights.efficiency(log_weights)
        stalled = attempt > 1 and _LEAST < best[1] > score / 1.1
        best = (proposal, score) if score > best[1] / (2 if attempt == 1 else 1) else best
        if (attempt and score > _GOOD) or stalled or np.isfinite(log_weights).sum() < 5 * size:
            break
        proposal = proposal.adapted(z[:, :size], log_weights, rng)
    return best


def _walk(log_weights: np.ndarray, current: float, rng: np.random.Generator) -> np.ndarray:
    """The index of the state after each proposal; -1 until the first is accepted."""
    thresholds = (log_weights + rng.standard_exponential(len(log_weights))).tolist()
    states, state = [], -1
    for at, (threshold, log_weight) in enumerate(zip(thresholds, log_weights.tolist(), strict=True)):
        if threshold > current:
            state, current = at, log_weight
        states.append(state)
    return np.array(states)


def _run(
    target: _Target, proposal: Proposal, draws: int, chains: int, thin: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Kept points and their log density, whether each moved, and every proposal's log weight."""
    size, kept, seen = target.density.size, [], []
    state = [(np.zeros(size), -np.inf, -np.inf)] * chains
    for part in chunks(draws + _BURN_IN, chains * thin * size, 8_000_000):
        steps = len(range(draws + _BURN_IN)[part]) * thin
        _, points, logp, log_weights = target.propose(proposal, steps * chains, rng)
        seen.append(log_weights)
        batch = []
        for chain, own in enumerate(np.arange(steps * chains).reshape(chains, steps)):
            visited = _walk(log_weights[own], state[chain][2], rng)[thin - 1 :: thin]
            at, stayed = own[visited], visited < 0
            found = [points[at], logp[at], log_weights[at]]
            for values, previous in zip(found, state[chain], strict=True):
                values[stayed] = previous
            state[chain] = (found[0][-1], found[1][-1], found[2][-1])
            batch.append(found)
        kept.append([np.stack(each) for each in zip(*batch, strict=True)])
    points, logp, _ = (np.concatenate(each, axis=1) for each in zip(*kept, strict=True))
    moved = (points[:, _BURN_IN:] != points[:, _BURN_IN - 1 : -1]).any(axis=2)
    return (points[:, _BURN_IN:].reshape(-1, size), logp[:, _BURN_IN:].ravel(), moved.ravel(), np.concatenate(seen))


def sample(
    density: Density, modes: Sequence[Mode], draws: int, chains: int, rng: np.random.Generator, progress: Progress
) -> Draws | None:
    """Draws, or None unless Pareto k, the acceptance and the effective size all pass."""
    target = _Target(density, modes, progress)
    proposal, size = target.first_proposal(), len(modes[0].point)
    score = _bend(target, proposal, rng)
    # Group effects' share of the mismatch cannot be adapted away, and many dimensions cannot be learnt.
    is_small = size <= 15 and density.cost < 2000 and not density.standard
    # Near the mode, a likelihood of unknown shape gives no sign of a shelf further out, so go and look.
    enough = (_GOOD if density.one_mode else 0.9) if is_small else 0.4
    for effort in (1,) if density.streamed else (1, 3, 8):
        if (score < enough or effort > 1) and size <= 30:
            adapted = _adapt(target, proposal, rng, effort)
            proposal, score = adapted if adapted[1] > score / 2 or effort > 1 else (proposal, score)
        if score < (0.3 if density.streamed else _LEAST):
            return None
        thin = min(effort * (1 if score > _EXCELLENT else math.ceil(1.3 / score)), _MOST_THINNING)
        if result := _checked(density, chains, thin, *_run(target, proposal, draws, chains, thin, rng)):
            return result
    return None


def _checked(
    density: Density, chains: int, thin: int, points: np.ndarray, logp: np.ndarray, moved: np.ndarray, logs: np.ndarray
) -> Draws | None:
    """A proposal that carries much of the weight alone is the tip of a region that the others miss."""
    k, holds = weights.pareto_k(logs), np.diff(np.flatnonzero(np.r_[True, moved[1:], True]))
    effective = len(points) / (holds**2).sum()
    is_even = weights.are_reliable(logs, k) and weights.normalised(logs).max() < max(16, len(logs) / 600)
    if not (np.isfinite(logp).all() and is_even and holds.max() < 10 + len(points) / 300 and effective > 0.3):
        return None
    attrs = {"method": "independence", "pareto_k": k, "acceptance": float(moved.mean()), "thinning": thin}
    stats = {"lp": logp, "accepted": moved, "diverging": np.zeros(len(points), dtype=bool)}
    return Draws(density, points, chains, stats, attrs, efficiency=effective)
