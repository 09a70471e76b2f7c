"""Mixtures of Student-t distributions that imitate a posterior, and learn from weighted draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from pmlik.inference.sampling.weights import efficiency, normalised


@dataclass(frozen=True)
class Component:
    share: float
    centre: np.ndarray
    root: np.ndarray  # lower triangular
    df: float

    def distances(self, z: np.ndarray) -> np.ndarray:
        standard = (z - self.centre) @ linalg.lapack.dtrtri(self.root, lower=1)[0].T
        return np.einsum("ij,ij->i", standard, standard)

    def log_density(self, distances: np.ndarray) -> np.ndarray:
        size, df = len(self.centre), self.df
        constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size / 2 * np.log(df * np.pi)
        constant += np.log(self.share) - np.log(self.root.diagonal()).sum()
        return constant - (df + size) / 2 * np.log1p(distances / df)


@dataclass(frozen=True)
class Proposal:
    """``core`` follows the posterior. ``guard`` is wide and heavy-tailed, so that no tail goes unvisited."""

    core: Sequence[Component]
    guard: Sequence[Component]

    @classmethod
    def around(cls, centres: Sequence[np.ndarray], roots: Sequence[np.ndarray], shares: np.ndarray) -> "Proposal":
        df = 30.0 + 15 * len(centres[0])
        core = [
            Component(0.975 * share, centre, root, df)
            for share, centre, root in zip(shares, centres, roots, strict=True)
        ]
        return cls(core, [Component(c.share / 39, c.centre, 1.3 * c.root, 3) for c in core])

    def widened(self) -> "Proposal":
        return replace(self, core=[replace(c, root=1.3 * c.root, df=4) for c in self.core])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws and their log density."""
        components = [*self.core, *self.guard]
        shares = np.cumsum([component.share for component in components])
        chosen = np.searchsorted(shares, rng.random(count) * shares[-1])
        z = rng.standard_normal((count, len(components[0].centre)))
        for at, c in enumerate(components):
            rows = np.flatnonzero(chosen == at)
            z[rows] = c.centre + z[rows] @ c.root.T / np.sqrt(rng.chisquare(c.df, (len(rows), 1)) / c.df)
        logs = np.array([c.log_density(c.distances(z)) for c in components])
        peak = logs.max(axis=0)
        return z, peak + np.log(np.exp(logs - peak).sum(axis=0))

    def adapted(self, z: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> "Proposal":
        """Refit by weighted EM, with as many components as the effective draws can support."""
        size = z.shape[1]
        while efficiency(log_weights) * len(z) < 10 * size + 20 and np.ptp(log_weights[np.isfinite(log_weights)]) > 1:
            log_weights = log_weights * 0.7  # tempering keeps a few huge weights from collapsing the fit
        weights, effective = normalised(log_weights), efficiency(log_weights) * len(z)
        z, weights = z[weights > 1e-6], weights[weights > 1e-6] * effective / len(z)
        core = [replace(component, df=8 + size) for component in self.core]
        while len(core) < min(effective / (12 * size * (size + 3)), 8):
            core = _split(core, rng)
        for _ in range(2 if len(core) == 1 else 8):
            core = _em_step(core, z, weights)
        widest = np.cov(z.T, aweights=weights).reshape(size, size) + core[0].root @ core[0].root.T / 10
        overall = Component(0.05, np.average(z, axis=0, weights=weights), 1.5 * np.linalg.cholesky(widest), 2)
        kept = [replace(c, share=0.02 / len(self.guard)) for c in self.guard[-8:] if c.df == 3]
        return Proposal(core, [overall, *kept])


def _split(core: Sequence[Component], rng: np.random.Generator) -> list[Component]:
    *rest, big = sorted(core, key=lambda component: component.share)
    move = big.root @ rng.normal(size=len(big.centre)) * 0.6 / len(big.centre) ** 0.5
    return [*rest, *(replace(big, share=big.share / 2, centre=big.centre + side * move) for side in (-1, 1))]


def _em_step(core: Sequence[Component], z: np.ndarray, weights: np.ndarray) -> list[Component]:
    size, distances = z.shape[1], [component.distances(z) for component in core]
    logs = np.array([c.log_density(d) for c, d in zip(core, distances, strict=True)])
    shares = np.exp(logs - logs.max(axis=0))
    shares *= weights / shares.sum(axis=0)
    refitted = []
    for c, share, distance in zip(core, shares, distances, strict=True):
        pull, memory = (share * (c.df + size) / (c.df + distance), size + 2)  # the old fit counts as a few draws
        centre = (pull @ z + memory * c.centre) / (pull.sum() + memory)
        scatter = ((z - centre).T * pull) @ (z - centre) + memory * c.root @ c.root.T
        root = np.linalg.cholesky(scatter / (share.sum() + memory))
        refitted.append(Component(0.93 * max(share.sum() / weights.sum(), 0.01), centre, root, c.df))
    return refitted
