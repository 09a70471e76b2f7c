"""Making independent proposals and scoring them, in blocked passes over the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pmlik.density.target import Target
from pmlik.inference.modes.mode import Mode
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.proposals import Mixture
from pmlik.inference.sampling.warp import Warp
from pmlik.parallel import chunks

# Laplace's estimate of a mode's mass may be far too low, so any that is not negligible gets a fair share.
_NEGLIGIBLE_MASS, _LEAST_SHARE = 1e-6, 0.03
_ENTRIES_PER_TICK = 50_000_000  # of the progress bar


def masses(modes: Sequence[Mode]) -> np.ndarray:
    """Laplace's estimate of each mode's share of the posterior."""
    return weights.normalised(np.array([mode.log_mass for mode in modes])) / len(modes)


class Proposals(NamedTuple):
    """``z`` is before any warp. A log weight is the target's log density less the proposal's."""

    z: np.ndarray
    points: np.ndarray
    logp: np.ndarray
    log_weights: np.ndarray


@dataclass(frozen=True)
class Proposer:
    """A point is ``centre + basis @ warp(z)``, where z is drawn from the ``mixture``.

    The target may have more coordinates than its modes, for standardised group effects. Their z are standard
    normal. A point that is not already ``unwound`` is refused, as an angle's density repeats without end.
    A mixture's components may cross: they are put in order afterwards, which folds that mass back.
    """

    target: Target
    unwound: Callable[[np.ndarray], np.ndarray]
    centre: np.ndarray
    basis: np.ndarray
    mixture: Mixture
    warp: Warp

    @classmethod
    def around(cls, target: Target, unwound: Callable[[np.ndarray], np.ndarray], modes: Sequence[Mode]) -> Self:
        """Whitened at the heaviest mode, and rotated so that the first entries of z set the logs and logits."""
        shares = masses(modes)
        kept = [at for at in np.argsort(-shares) if shares[at] > _NEGLIGIBLE_MASS]
        modes, shares = [modes[at] for at in kept], np.maximum(shares[kept], _LEAST_SHARE)
        centre, basis = modes[0].point, modes[0].basis
        logs = basis[target.unitless[: len(basis)]]
        basis = basis @ np.linalg.qr(logs.T, mode="complete")[0] if len(logs) else basis
        centres = [np.linalg.solve(basis, mode.point - centre) for mode in modes]
        roots = [np.linalg.qr(np.linalg.solve(basis, mode.basis).T, mode="r").T for mode in modes]
        mixture = Mixture.around(centres, [root * np.sign(root.diagonal()) for root in roots], shares / shares.sum())
        return cls(target, unwound, centre, basis, mixture, Warp.none(len(logs), len(basis), len(target.start)))

    @property
    def effects(self) -> int:
        return len(self.target.start) - self.mixture.size

    def propose(self, count: int, job: Job) -> Proposals:
        z, log_proposal = self.mixture.draw(count, job.rng)
        if self.effects:
            rest = job.rng.standard_normal((count, self.effects))
            z, log_proposal = np.hstack([z, rest]), log_proposal - np.einsum("ij,ij->i", rest, rest) / 2
        return self._scored(z, log_proposal, job)

    def at(self, z: np.ndarray, job: Job) -> Proposals:
        """As if they had been proposed, for a target with no effects."""
        return self._scored(z, self.mixture.log_density(z), job)

    def _scored(self, z: np.ndarray, log_proposal: np.ndarray, job: Job) -> Proposals:
        size = self.mixture.size
        points, log_jacobian = self.warp(z)
        points[:, :size] = self.centre + points[:, :size] @ self.basis.T
        logp = self._score(points, job)
        return Proposals(z, points, logp, logp - (log_proposal - log_jacobian))

    def _score(self, points: np.ndarray, job: Job) -> np.ndarray:
        cost, logp, parameters = self.target.cost, np.empty(len(points)), points[:, : self.mixture.size]
        job.progress.extend(len(points))
        for part in [slice(None)] if cost.streamed else chunks(len(points), cost.entries, _ENTRIES_PER_TICK):
            logp[part] = self.target.value(points[part])
            job.progress.advance(len(logp[part]))
        logp[(self.unwound(parameters) != parameters).any(axis=1) | (logp == np.inf)] = -np.inf
        return logp
