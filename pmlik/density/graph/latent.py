"""A wrapped model with some of its variables integrated out."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik import limits
from pmlik.density.base import Density, defined
from pmlik.density.graph.density import GraphDensity
from pmlik.density.marginal import Sparsity, modes_from_first
from pmlik.errors import InputError
from pmlik.parameters import Values, Variable


class LatentDensity(Density):
    """The leading coordinates of a `GraphDensity`, with the rest integrated out."""

    declared, latent, integrated = False, True, True

    def __init__(self, joint: GraphDensity) -> None:
        terms = joint.terms
        self.joint, self.variables, self.n = joint, joint.variables, joint.n
        self.coordinates = {rv.name: terms.index[rv.name] for rv in terms.top}
        self.size = sum(index.size for index in self.coordinates.values())
        self.start, self.unitless = joint.start[: self.size], joint.unitless[: self.size]
        self.basis = joint.basis[: self.size, : self.size]
        self.cost, self._names = joint.cost, [rv.name for rv in terms.latent]

    @property
    def priors(self) -> dict[str, Any]:  # type: ignore[override]
        return self.joint.priors

    @property
    def derived(self) -> list[Variable]:  # type: ignore[override]
        return self.joint.derived

    def _products(self, points: np.ndarray, direction: np.ndarray) -> list[np.ndarray]:
        """The value, gradient and Hessian product of the likelihood and the latent variables' priors."""
        joint, no_width = self.joint, np.asarray(0.0)
        rows, prior = (joint.parts.likelihood(False, bool(joint.weights)).along_one, joint.parts.prior(False).along_one)
        if rows is None or prior is None:
            raise InputError("Latent variables can be integrated out only where PyTensor has second derivatives.")
        switches = joint.replace(jacobian=self.integrated).switches(self._names)
        pairs = zip(
            rows(points, direction, no_width, *joint.weights),
            prior(points, direction, no_width, *switches),
            strict=True,
        )
        return [a + b for a, b in pairs]

    @cached_property
    def _structure(self) -> tuple[Sparsity, np.ndarray]:
        """The effects' precision pattern, and a colouring under which one product gives many columns."""
        count = self.joint.size - self.size
        limits.require(count, limits.LATENT_EFFECTS, "latent effects", "Use a regression with group terms.")
        probe = self.joint.start + 0.1 * np.random.default_rng(0).normal(size=self.joint.size)
        columns = [
            self._products(probe[None], unit)[2][0, self.size :] for unit in np.eye(count, self.joint.size, self.size)
        ]
        linked = (np.array(columns) != 0) | np.eye(count, dtype=bool)
        colours, covered = np.zeros(count, dtype=int), list[np.ndarray]()
        for at in range(count):
            colours[at] = next((c for c, rows in enumerate(covered) if not (rows & linked[at]).any()), len(covered))
            covered += [np.zeros(count, dtype=bool)] if colours[at] == len(covered) else []
            covered[colours[at]] |= linked[at]
        rows, columns_ = np.nonzero(linked)
        return Sparsity(rows, columns_, count, 1 if len(rows) == count else None), colours

    def _conditional(self, points: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sparsity, colours = self._structure
        whole, entries = np.hstack([points, effects]), np.empty((len(points), len(sparsity.rows)))
        for colour in range(colours.max() + 1):
            value, gradient, product = self._products(whole, np.r_[np.zeros(self.size), colours == colour])
            own = colours[sparsity.columns] == colour
            entries[:, own] = -product[:, self.size + sparsity.rows[own]]
        return value, gradient[:, self.size :], entries

    def _modes(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        return modes_from_first(self._conditional, self._structure[0], points, self.joint.start[self.size :], self.cost)

    def _padded(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([points, np.tile(self.joint.start[self.size :], (len(points), 1))])

    def value(self, points: np.ndarray) -> np.ndarray:
        among = self.joint.terms.priors.keys() - set(self._names)
        total = self.joint.replace(jacobian=self.jacobian).log_prior(self._padded(points), among)
        if self.power:
            effects, value, log_det = self._modes(points)
            with np.errstate(invalid="ignore"):
                total = total + self.power * (
                    value + self.integrated * (effects.shape[1] * np.log(2 * np.pi) - log_det) / 2
                )
        return defined(total)

    def natural(self, points: np.ndarray) -> Values:
        return self.joint.values(self._padded(points))

    def unconstrain(self, natural: Values) -> np.ndarray:
        return self.joint.unconstrain(natural)[:, : self.size]

    def values(self, points: np.ndarray, derived: bool = False) -> Values:
        return self.joint.values(np.hstack([points, self._modes(points)[0]]), True) if derived else self.natural(points)

    def log_priors(self, points: np.ndarray) -> Values:
        return self.joint.log_priors(self._padded(points))

    def flat(self, names: Collection[str] | None = None) -> Self:
        return self.replace(joint=self.joint.flat(names))

    def pointwise(self, points: np.ndarray) -> Values:
        return self.joint.pointwise(np.hstack([points, self._modes(points)[0]]))

    def observed(self) -> Mapping[Variable, np.ndarray]:
        return self.joint.observed()

    def units(self, by: str | None, dim: str | None) -> np.ndarray:
        return self.joint.units(by, dim)

    def subset(self, counts: np.ndarray, by: str | None, dim: str | None) -> Self:
        joint = self.joint.subset(counts, by, dim)
        return self.replace(joint=joint, n=joint.n, _structure=self._structure)

    def on_data_of(self, other: Self) -> Self:
        return self.replace(joint=self.joint.on_data_of(other.joint), n=other.n, _structure=self._structure)

    def expand(self, mode: np.ndarray) -> Density:
        return self.joint.replace(jacobian=True, start=np.r_[mode, np.nan_to_num(self._modes(mode[None])[0][0])])

    def maximised(self) -> Self:
        return self.replace(integrated=False)
