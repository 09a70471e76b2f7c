"""The map from standard normal z to group effects that a sampler works through.

Each group's effects are (approximate conditional mean) + (its Cholesky factor) @ z. With little data in
a group that is the non-centred form, and with much it is the centred one, so neither makes a funnel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import elementwise, symbols
from pmlik.algebra.matrices import cholesky, solve_lower, solve_transposed
from pmlik.algebra.program import compile_program
from pmlik.design.design import Design
from pmlik.design.matrices.predictors import GroupTerm
from pmlik.domains import Correlations
from pmlik.parameters import Variable


@dataclass(frozen=True)
class Term:
    """A group term's place in the vector of all effects, which runs group by group, ``count`` to each."""

    design: Design
    group: GroupTerm
    span: slice
    count: int

    def of(self, effects: np.ndarray) -> np.ndarray:
        return effects[..., self.span].reshape(*effects.shape[:-1], -1, self.count)

    def _coordinates(self, variable: Variable, points: np.ndarray) -> np.ndarray:
        if variable.name in self.design.fixed:
            return variable.domain.unconstrain(self.design.fixed[variable.name]).reshape(1, -1) + 0 * points[:, :1]
        return points[:, self.design.layout.index[variable.name].ravel()]

    def root(self, points: np.ndarray) -> np.ndarray:
        """A batch of Cholesky factors of the term's covariance. Points may hold expressions."""
        sd = elementwise("exp", self._coordinates(self.group.sd, points))[..., None]
        return sd * Correlations().cholesky(self._coordinates(self.group.corr, points)) if self.group.corr else sd


class Expansion(NamedTuple):
    """Each group's likelihood as exp(b·u - u·H u / 2) in its effects u.

    H is in ``informations``, term by term, and b is ``linear + (point - anchor) @ drift``.
    """

    anchor: np.ndarray
    informations: Sequence[np.ndarray]
    linear: np.ndarray
    drift: np.ndarray


class _TermMap:
    """One term's map and its pullback, compiled. ``index`` holds the coordinates of its sds and correlations."""

    def __init__(self, term: Term, information: np.ndarray) -> None:
        count, layout = term.count, term.design.layout
        own = [layout.index[v.name].ravel() for v in (term.group.sd, term.group.corr) if v and v.name in layout.index]
        self.term, self.index = term, np.concatenate([np.zeros(0, dtype=int), *own])
        point, b, z = symbols("x", (1, layout.size)), symbols("b", (count,)), symbols("z", (count,))
        root, h = term.root(point)[0], symbols("h", (count, count), varies=False)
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


class Transported(NamedTuple):
    """``log_density`` is that of z under the effects' own distribution, up to a constant."""

    effects: np.ndarray
    log_density: np.ndarray
    inputs: list[dict[str, np.ndarray]]


class Transport:
    def __init__(self, terms: Sequence[Term], expansion: Expansion) -> None:
        self.maps = [_TermMap(*pair) for pair in zip(terms, expansion.informations, strict=True)]
        self.size, self._expansion, self._drift = len(expansion.linear), expansion, expansion.drift.copy()
        for each in self.maps:  # the rows' likelihood does not depend on the effects' spread
            self._drift[each.index] = 0

    def forward(self, inner: np.ndarray, z: np.ndarray) -> Transported:
        b, effects = self._expansion.linear + (inner - self._expansion.anchor) @ self._drift, np.empty(z.shape)
        inputs = [each.inputs(inner, b=b, z=z) for each in self.maps]
        with np.errstate(all="ignore"):
            logs = [each.forward(own, effects) for each, own in zip(self.maps, inputs, strict=True)]
        return Transported(effects, np.sum(logs, axis=0), inputs)

    def backward(self, inner: np.ndarray, at: Transported, of_effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients in ``inner`` and in z of ``log_density`` plus a function with this gradient in the effects."""
        (of_b, of_z), of_inner = np.empty((2, self.size)), np.zeros(len(inner))
        for each, own in zip(self.maps, at.inputs, strict=True):
            each.backward(own | each.inputs(inner, g=of_effects), of_b, of_z, of_inner)
        return of_inner + self._drift @ of_b, of_z
