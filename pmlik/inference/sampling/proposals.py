"""Mixtures of Student-t distributions that imitate a posterior, and learn from weighted draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from pmlik.inference.sampling.weights import efficiency, normalised

# The first mixture. A t's radius varies more than a Gaussian's, so its degrees of freedom grow with the dimension.
_FIRST_DF, _FIRST_DF_PER_DIMENSION = 30.0, 15
_DEFENSIVE_SHARE, _DEFENSIVE_DF = 0.025, 3
_WIDER, _WIDENED_DF = 1.3, 4  # for the defensive components, and for a core that is sent to explore

# A refitted mixture.
_REFITTED_DF = 8  # plus the dimension
_REFITTED_SHARES = {"core": 0.93, "overall": 0.05, "defensive": 0.02}
_OVERALL_WIDER, _OVERALL_DF = 1.5, 2
_CORE_IN_OVERALL = 0.1  # of a component's covariance, added to the draws' so that it is never singular
_LEAST_SHARE, _MOST_COMPONENTS = 0.01, 8
_DRAWS_PER_NUMBER = 24  # effective draws for each of a component's means and covariances
_SPLIT = 0.6  # in sds, each way
_EM_STEPS_FOR_ONE, _EM_STEPS = 2, 8
# Weights are tempered until this many draws are effective, so that a few huge ones cannot collapse the fit.
_LEAST_EFFECTIVE, _LEAST_EFFECTIVE_PER_DIMENSION, _TEMPERING = 20, 10, 0.7
_NEGLIGIBLE_WEIGHT = 1e-6
_LEAST_VARIANCE = 1e-4  # in z


@dataclass(frozen=True)
class Component:
    share: float
    centre: np.ndarray
    root: np.ndarray  # lower triangular
    df: float

    def distances(self, z: np.ndarray) -> np.ndarray:
        """Mahalanobis's, squared."""
        whitened = (z - self.centre) @ linalg.lapack.dtrtri(self.root, lower=1)[0].T
        return np.einsum("ij,ij->i", whitened, whitened)

    def log_density(self, distances: np.ndarray) -> np.ndarray:
        size, df = len(self.centre), self.df
        constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size / 2 * np.log(df * np.pi)
        constant += np.log(self.share) - np.log(self.root.diagonal()).sum()
        return constant - (df + size) / 2 * np.log1p(distances / df)


@dataclass(frozen=True)
class Mixture:
    """The ``core`` follows the posterior. The rest is wide and heavy-tailed, so that no tail goes unvisited.

    There is one ``defensive`` component at each mode, and once refitted, one ``overall`` that spans the draws.
    """

    core: Sequence[Component]
    defensive: Sequence[Component]
    overall: Sequence[Component] = ()

    @classmethod
    def around(cls, centres: Sequence[np.ndarray], roots: Sequence[np.ndarray], shares: np.ndarray) -> Mixture:
        df = _FIRST_DF + _FIRST_DF_PER_DIMENSION * len(centres[0])
        modes = list(zip(shares, centres, roots, strict=True))
        return cls(
            [Component((1 - _DEFENSIVE_SHARE) * share, centre, root, df) for share, centre, root in modes],
            [
                Component(_DEFENSIVE_SHARE * share, centre, _WIDER * root, _DEFENSIVE_DF)
                for share, centre, root in modes
            ],
        )

    @property
    def size(self) -> int:
        return len(self.core[0].centre)

    def widened(self) -> Mixture:
        return replace(self, core=[replace(each, root=_WIDER * each.root, df=_WIDENED_DF) for each in self.core])

    @classmethod
    def over(cls, z: np.ndarray, rng: np.random.Generator) -> Mixture:
        """With heavy tails, around some points."""
        root = np.linalg.cholesky(np.atleast_2d(np.cov(z.T)) + _LEAST_VARIANCE * np.eye(z.shape[1]))
        core = cls.around([z.mean(axis=0)], [root], np.ones(1)).refitted(z, np.zeros(len(z)), rng).widened().core
        return cls(_with_share(core, 1), [])

    def joined(self, other: Mixture, share: float) -> Mixture:
        """The other's core takes that share."""
        core, defensive, overall = (
            [replace(each, share=(1 - share) * each.share) for each in part]
            for part in (self.core, self.defensive, self.overall)
        )
        return Mixture([*core, *_with_share(other.core, share)], defensive, overall)

    @property
    def _components(self) -> list[Component]:
        return [*self.core, *self.overall, *self.defensive]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        logs = np.array([each.log_density(each.distances(z)) for each in self._components])
        peak = logs.max(axis=0)
        return peak + np.log(np.exp(logs - peak).sum(axis=0) / sum(each.share for each in self._components))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws and their log density."""
        shares = np.cumsum([component.share for component in self._components])
        chosen = np.searchsorted(shares, rng.random(count) * shares[-1])
        z = rng.standard_normal((count, self.size))
        for at, each in enumerate(self._components):
            rows = np.flatnonzero(chosen == at)
            z[rows] = each.centre + z[rows] @ each.root.T / np.sqrt(rng.chisquare(each.df, (len(rows), 1)) / each.df)
        return z, self.log_density(z)

    def refitted(self, z: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> Mixture:
        """By weighted EM, with as many components as the effective draws can support."""
        size = self.size
        log_weights = _tempered(log_weights, _LEAST_EFFECTIVE + _LEAST_EFFECTIVE_PER_DIMENSION * size)
        weights, share = normalised(log_weights), efficiency(log_weights)
        supported = share * len(z) / (_DRAWS_PER_NUMBER * size * (size + 3) / 2)
        z, weights = z[weights > _NEGLIGIBLE_WEIGHT], weights[weights > _NEGLIGIBLE_WEIGHT] * share
        core = [replace(component, df=_REFITTED_DF + size) for component in self.core]
        while len(core) < min(supported, _MOST_COMPONENTS):
            core = _with_largest_split(core, rng)
        for _ in range(_EM_STEPS_FOR_ONE if len(core) == 1 else _EM_STEPS):
            core = _em_step(core, z, weights)
        spread = np.cov(z.T, aweights=weights).reshape(size, size) + _CORE_IN_OVERALL * core[0].root @ core[0].root.T
        centre, root = np.average(z, axis=0, weights=weights), _OVERALL_WIDER * np.linalg.cholesky(spread)
        share_each = _REFITTED_SHARES["defensive"] / len(self.defensive)
        defensive = [replace(each, share=share_each) for each in self.defensive]
        return Mixture(core, defensive, [Component(_REFITTED_SHARES["overall"], centre, root, _OVERALL_DF)])


def _with_share(components: Sequence[Component], share: float) -> list[Component]:
    total = sum(each.share for each in components)
    return [replace(each, share=share * each.share / total) for each in components]


def _tempered(log_weights: np.ndarray, least_effective: int) -> np.ndarray:
    is_possible = np.isfinite(log_weights)
    while efficiency(log_weights) * len(log_weights) < least_effective and np.ptp(log_weights[is_possible]) > 1:
        log_weights = log_weights * _TEMPERING
    return log_weights


def _with_largest_split(core: Sequence[Component], rng: np.random.Generator) -> list[Component]:
    *rest, largest = sorted(core, key=lambda component: component.share)
    move = largest.root @ rng.normal(size=len(largest.centre)) * _SPLIT / len(largest.centre) ** 0.5
    return [
        *rest,
        *(replace(largest, share=largest.share / 2, centre=largest.centre + side * move) for side in (-1, 1)),
    ]


def _em_step(core: Sequence[Component], z: np.ndarray, weights: np.ndarray) -> list[Component]:
    size, distances = z.shape[1], [component.distances(z) for component in core]
    logs = np.array([each.log_density(distance) for each, distance in zip(core, distances, strict=True)])
    responsibilities = np.exp(logs - logs.max(axis=0))
    responsibilities *= weights / responsibilities.sum(axis=0)
    refitted, memory = [], size + 2  # the old fit counts as this many draws
    for old, own, distance in zip(core, responsibilities, distances, strict=True):
        pull = own * (old.df + size) / (old.df + distance)
        centre = (pull @ z + memory * old.centre) / (pull.sum() + memory)
        scatter = ((z - centre).T * pull) @ (z - centre) + memory * old.root @ old.root.T
        share = _REFITTED_SHARES["core"] * max(own.sum() / weights.sum(), _LEAST_SHARE)
        refitted.append(Component(share, centre, np.linalg.cholesky(scatter / (own.sum() + memory)), old.df))
    return refitted
