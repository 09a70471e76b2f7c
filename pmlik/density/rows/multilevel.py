"""The densities of a multilevel model: marginal for estimates, and joint for sampling.

The joint one writes each group's effects as (approximate conditional mean) + (its Cholesky factor) @ z.
With little data in a group that is the non-centred form, and with much it is the centred one, so z is
close to standard normal and free of funnels in both.
"""

import copy
from collections.abc import Collection, Mapping
from typing import Self

import numpy as np

from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import elementwise, symbols
from pmlik.algebra.matrices import cholesky, solve_lower, solve_transposed
from pmlik.algebra.program import compile_program
from pmlik.density.base import Density, defined
from pmlik.density.rows.density import RowDensity
from pmlik.density.rows.grouped import GroupedLikelihood, Term
from pmlik.errors import FitError
from pmlik.parameters import Values, Variable, match

_MOST_WHITENED = 1200  # effects whose correlation across terms is removed by a dense factor


class MultilevelDensity(RowDensity):
    likelihood: GroupedLikelihood

    def expand(self, mode: np.ndarray) -> Density:
        return JointDensity(self, mode)

    def starts(self, rng: np.random.Generator) -> list[np.ndarray]:
        """With few groups, a small group sd and a large one can both be maxima."""
        few = [g.sd.name for g in self.design.groups if len(g.levels) < 10 and g.sd.name in self.coordinates]
        moved = np.isin(np.arange(self.size), [at for name in few for at in self.coordinates[name].flat])
        return super().starts(rng) + ([self.start - 2 * moved, self.start + 1.5 * moved] if few else [])

    def _membership(self, dim: str | None) -> np.ndarray:
        groups = {":".join(group.by): group for group in reversed(self.design.groups)}
        group = groups[match(dim, groups, "grouping")] if dim else self.design.groups[0]
        return self.likelihood.rows.table[f"group:{group.key}"]

    def units(self, by: str | None, dim: str | None) -> np.ndarray:
        return super().units(by, None) if by == "rows" else np.ones(self._membership(dim).max() + 1)

    def subset(self, counts: np.ndarray, by: str | None, dim: str | None) -> Self:
        if by != "rows":
            counts = counts[self._membership(dim)] * self.likelihood.rows.table["weight"]
        return super().subset(counts, by, dim)

    def check_identified(self) -> None:
        if self.likelihood.kinked and not self.jacobian:
            raise FitError(
                f"The {self.family.name} family's kink leaves no curvature to integrate group effects out with, "
                "so there is no MLE or MAP. Use sample(), or the student_t family."
            )
        super().check_identified()

    def maximised(self) -> Self:
        likelihood = copy.copy(self.likelihood)
        likelihood.integrated = False
        return self.replace(likelihood=likelihood)


class _Transport:
    """One term's map from z to effects, under a Gaussian likelihood exp(b·u - u·H u / 2) for each group."""

    def __init__(self, likelihood: GroupedLikelihood, term: Term, information: np.ndarray) -> None:
        count, layout = term.count, likelihood.design.layout
        own = [layout.index[v.name].ravel() for v in (term.group.sd, term.group.corr) if v and v.name in layout.index]
        self.term, self.index = term, np.concatenate([np.zeros(0, dtype=int), *own])
        point, b, z = symbols("x", (1, layout.size)), symbols("b", (count,)), symbols("z", (count,))
        root, h = likelihood.root(term, point)[0], symbols("h", (count, count), varies=False)
        lower = cholesky(np.eye(count) + root.T @ h @ root)
        standard = solve_transposed(lower, solve_lower(lower, root.T @ b) + z)
        effects = root @ standard
        log_density = -(standard @ standard) / 2 - elementwise("log", lower.diagonal()).sum()
        pulled = log_density + symbols("g", (count,), varies=False) @ effects
        self._forward = compile_program([log_density, *effects])
        self._backward = compile_program(gradient(pulled, [*b, *z, *point[0, self.index]]))
        self._information = {f"h:{i}": entry for i, entry in enumerate(information.reshape(-1, count**2).T.copy())}

    def inputs(self, inner: np.ndarray, **vectors: np.ndarray) -> dict[str, np.ndarray]:
        columns = {name: self.term.of(vector) for name, vector in vectors.items()}
        entries = {f"{name}:{i}": column[..., i] for name, column in columns.items() for i in range(self.term.count)}
        return self._information | entries | {f"x:{at}": inner[..., at, None] for at in self.index}

    def forward(self, inputs: Mapping[str, np.ndarray], effects: np.ndarray) -> np.ndarray:
        log_density, *columns = self._forward(inputs)
        for at, column in enumerate(columns):
            effects[..., self.term.span][..., at :: self.term.count] = column
        return log_density.sum(axis=-1)

    def backward(
        self, inputs: Mapping[str, np.ndarray], of_b: np.ndarray, of_z: np.ndarray, of_inner: np.ndarray
    ) -> None:
        found, count = self._backward(inputs), self.term.count
        for at in range(count):
            of_b[self.term.span][at::count], of_z[self.term.span][at::count] = found[at], found[count + at]
        of_inner[self.index] += [entry.sum() for entry in found[2 * count :]]


class JointDensity(Density):
    """The top-level coordinates, followed by z."""

    def __init__(self, top: MultilevelDensity, mode: np.ndarray) -> None:
        self.top, self._likelihood, self.jacobian = top, top.likelihood, True
        self.standard = top.likelihood.slots.effects
        self.size, self.n, self.cost = top.size + self.standard, top.n, top.cost + 8 * self.standard
        self.variables, self.derived = top.variables, top.derived
        self.priors, self.unitless = top.priors, np.r_[top.unitless, np.zeros(self.standard, dtype=bool)]
        self.start = np.r_[mode, np.zeros(self.standard)]
        self._anchor, self._mixing = top.box.inward(mode), None
        self._approximate()
        if len(self._transports) > 1 and self.standard <= _MOST_WHITENED:
            moved = [self.gradient(self.start + step)[1] for step in 0.01 * np.eye(self.size)[top.size :]]
            precision = (self.gradient(self.start)[1] - np.array(moved))[:, top.size :] / 0.01
            values, vectors = np.linalg.eigh((precision + precision.T) / 2)
            self._mixing = vectors / np.sqrt(np.maximum(values, 1e-8))

    @property
    def identity(self) -> str:
        return self.top.identity

    def _approximate(self) -> None:
        """Expand each group's likelihood at the mode, and follow its peak as the other parameters move."""
        likelihood, sparsity = self._likelihood, self._likelihood.sparsity
        steps = 0.01 * np.linalg.norm(self.top.guess.basis(), axis=1)
        points = self._anchor + np.vstack([np.zeros(len(steps)), np.diag(steps)])
        effects = likelihood.modes(points)
        with np.errstate(all="ignore"):
            slopes = np.vstack(
                [likelihood.given_effects(p[None], u[None])[1] for p, u in zip(points, effects, strict=True)]
            )
            entries = likelihood.given_effects(points[:1], effects[:1])[2][0]
        self._transports, peaks = [], []
        for term in likelihood.terms:
            inside = [(term.span.start <= at) & (at < term.span.stop) for at in (sparsity.rows, sparsity.columns)]
            values, vectors = np.linalg.eigh(entries[inside[0] & inside[1]].reshape(-1, term.count, term.count))
            information = (vectors * values.clip(0)[:, None]) @ vectors.mT
            self._transports.append(_Transport(likelihood, term, information))
            peaks.append((information @ term.of(effects)[..., None]).reshape(len(points), -1))
        b = np.hstack(peaks) + slopes
        self._b, self._drift = b[0], (b[1:] - b[0]) / steps[:, None]
        for transport in self._transports:
            self._drift[transport.index] = 0

    def _effects(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, np.ndarray]]]:
        inner, z = self.top.box.inward(points[..., : self.top.size]), points[..., self.top.size :]
        z = z if self._mixing is None else z @ self._mixing.T
        b, effects = self._b + (inner - self._anchor) @ self._drift, np.empty(z.shape)
        inputs = [transport.inputs(inner, b=b, z=z) for transport in self._transports]
        with np.errstate(all="ignore"):
            log_density = np.sum(
                [t.forward(own, effects) for t, own in zip(self._transports, inputs, strict=True)], axis=0
            )
        return inner, effects, log_density, inputs

    def value(self, points: np.ndarray) -> np.ndarray:
        inner, effects, log_density, _ = self._effects(points)
        rows = self._likelihood.values(inner, effects=effects)
        with np.errstate(all="ignore"):
            return defined(rows + log_density + self.top.log_prior(points[:, : self.top.size]))

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        inner, effects, log_density, inputs = self._effects(point)
        rows, of_inner, of_effects = self._likelihood.gradient(inner, effects)
        of_b, of_z = np.empty((2, self.standard))
        for transport, own in zip(self._transports, inputs, strict=True):
            transport.backward(own | transport.inputs(inner, g=of_effects), of_b, of_z, of_inner)
        prior, of_top = self.top.prior_gradient(point[: self.top.size], of_inner + self._drift @ of_b)
        return rows + log_density + prior, np.concatenate(
            [of_top, of_z if self._mixing is None else of_z @ self._mixing]
        )

    def natural(self, points: np.ndarray) -> Values:
        return self.top.natural(points[:, : self.top.size])

    def unconstrain(self, natural: Values) -> np.ndarray:
        raise NotImplementedError("z is not a function of the parameters")

    def values(self, points: np.ndarray, derived: bool = False) -> Values:
        values = self.top.values(points[:, : self.top.size])
        return values | self._likelihood.named(self._effects(points)[1]) if derived else values

    def log_priors(self, points: np.ndarray) -> Values:
        return self.top.log_priors(points[:, : self.top.size])

    def flat(self, names: Collection[str] | None = None) -> Self:
        raise NotImplementedError("flatten the marginal density, and expand that")

    def pointwise(self, points: np.ndarray) -> Values:
        inner, effects, _, _ = self._effects(points)
        return {self.top.design.name: self.top.repeated(self._likelihood.interior_pointwise(inner, effects))}

    def observed(self) -> Mapping[Variable, np.ndarray]:
        return self.top.observed()
