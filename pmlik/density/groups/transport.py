"""The map from standard normal z to group effects that a sampler works through.

Term after term, each group's effects are (approximate conditional mean) + (its Cholesky factor) @ z, given the
terms before it and with those after it integrated out. With little data in a group that is the non-centred form,
and with much it is the centred one, so neither makes a funnel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import elementwise, named, symbols
from pmlik.algebra.matrices import cholesky, solve_lower, solve_transposed, times
from pmlik.algebra.program import Program, compile_program
from pmlik.density.groups.incidence import Incidence
from pmlik.density.groups.terms import Term, covariance_root, spread_symbols

_MOST_ROTATED = 3000  # effects; past this a dense matrix costs more than it gains
_DENSE_SHARE = 0.05  # of a matrix's entries; with more, BLAS multiplies by it faster


@cache
def _programs(count: int) -> tuple[Program, Program]:
    """A group's map and its pullback, where its likelihood is exp(b·u - u·H u / 2) in its effects u."""
    spreads, b, z = spread_symbols(count), symbols("b", (count,)), symbols("z", (count,))
    root, h = covariance_root(spreads, count), symbols("h", (count, count), varies=False)
    lower = cholesky(np.eye(count) + root.T @ h @ root)
    standard = solve_transposed(lower, solve_lower(lower, root.T @ b) + z)
    effects = root @ standard
    log_density = -(standard @ standard) / 2 - elementwise("log", lower.diagonal()).sum()
    pulled = log_density + symbols("g", (count,), varies=False) @ effects
    return compile_program([log_density, *effects]), compile_program(gradient(pulled, [*b, *z, *spreads]))


@dataclass(frozen=True, eq=False)
class _Stage:
    """One term. Where its groups are linked, a ``rotation`` of them gives combinations that are not.

    Each has a block of ``information``. ``coupling`` says how the ``earlier`` effects move their linear terms.
    """

    term: Term
    rotation: np.ndarray | None
    information: np.ndarray
    earlier: np.ndarray
    coupling: Any

    @classmethod
    def of(cls, term: Term, earlier: np.ndarray, precision: sparse.csr_array) -> Self:
        own, coupling, rotation = precision[term.span, term.span], precision[term.span][:, earlier], None
        rows, columns = own.nonzero()
        if term.size <= _MOST_ROTATED and (rows // term.count != columns // term.count).any():
            own = own.toarray()
            by_effect = [own[at :: term.count, at :: term.count] for at in range(term.count)]
            linked = sum(each / (np.abs(each).max() or 1) for each in by_effect)
            rotation = np.kron(np.linalg.eigh(linked)[1], np.eye(term.count))
            own, coupling = rotation.T @ own @ rotation, rotation.T @ coupling
        elif coupling.nnz > _DENSE_SHARE * np.prod(coupling.shape):
            coupling = coupling.toarray()
        places = term.places - term.span.start
        rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
        values, vectors = np.linalg.eigh(own[rows.ravel(), columns.ravel()].reshape(rows.shape))
        return cls(term, rotation, (vectors * values.clip(0)[:, None]) @ vectors.mT, earlier, coupling)

    def explained(self, point: np.ndarray, size: int) -> sparse.csr_array:
        """What integrating it out takes from the precision of the earlier effects."""
        root, groups = self.term.root(point[None]), np.arange(self.term.levels + 1)
        blocks = root @ np.linalg.solve(np.eye(self.term.count) + root.mT @ self.information @ root, root.mT)
        own = sparse.coo_array(self.coupling.T @ (sparse.bsr_array((blocks, groups[:-1], groups)) @ self.coupling))
        return sparse.csr_array((own.data, (self.earlier[own.row], self.earlier[own.col])), (size, size))

    def rotated(self, vectors: np.ndarray) -> np.ndarray:
        own = vectors[:, self.term.span]
        return own if self.rotation is None else own @ self.rotation

    def unrotated(self, own: np.ndarray) -> np.ndarray:
        return own if self.rotation is None else own @ self.rotation.T

    def pull(self, effects: np.ndarray) -> Any:
        return (self.coupling @ effects[:, self.earlier].T).T if len(self.earlier) else 0

    def linear_term(self, effects: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """That which makes these its modes, where the rows have these gradients."""
        own = times(self.rotated(effects).reshape(len(effects), -1, self.term.count), self.information)
        return own.reshape(len(effects), -1) + self.rotated(gradients) + self.pull(effects)

    @cached_property
    def constants(self) -> dict[str, Any]:
        return named("h", self.information.reshape(self.term.levels, -1).T.copy())

    def columns(self, name: str, own: np.ndarray) -> dict[str, Any]:
        return named(name, [own[:, at :: self.term.count] for at in range(self.term.count)])


def _interleaved(columns: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    whole = np.empty(shape)
    for at, column in enumerate(columns):
        whole[:, at :: len(columns)] = column
    return whole


class Transported(NamedTuple):
    """``log_density`` is that of z under the effects' own distribution, up to a constant."""

    effects: np.ndarray
    log_density: np.ndarray
    inputs: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Transport:
    """The stages' linear terms are ``linear + (point - anchor) @ drift``, less the pull of earlier effects."""

    stages: Sequence[_Stage]
    anchor: np.ndarray
    linear: np.ndarray
    drift: np.ndarray

    @classmethod
    def following(
        cls, incidence: Incidence, precision: Any, points: np.ndarray, modes: np.ndarray, gradients: np.ndarray
    ) -> Self:
        """From the rows' ``precision`` in the effects at the first point. Each other point is a step along an axis."""
        # Few groups leave an sd the least known, and a stage follows only its own term's exactly.
        order = sorted(incidence.terms, key=lambda term: (term in incidence.leading, term.levels))
        stages, linear = list[_Stage](), np.empty(modes.shape)
        for at, term in reversed(list(enumerate(order))):
            earlier = np.concatenate([np.zeros(0, dtype=int), *(each.places.ravel() for each in order[:at])])
            stages.insert(0, stage := _Stage.of(term, earlier, precision))
            linear[:, term.span] = stage.linear_term(modes, gradients)
            precision = precision - stage.explained(points[0], modes.shape[1]) if at else precision
        drift = (linear[1:] - linear[0]) / (points[1:] - points[0]).diagonal()[:, None]
        for term in order:  # its own likelihood does not depend on its spread
            drift[term.index, term.span] = 0
        return cls(stages, points[0], linear[0], drift)

    @property
    def size(self) -> int:
        return len(self.linear)

    @np.errstate(all="ignore")
    def forward(self, inner: np.ndarray, z: np.ndarray) -> Transported:
        b = self.linear + (inner - self.anchor) @ self.drift
        found = Transported(np.empty(z.shape), np.zeros(len(z)), [])
        for stage in self.stages:
            term, own = stage.term, b[:, stage.term.span] - stage.pull(found.effects)
            inputs = stage.constants | stage.columns("b", own) | stage.columns("z", z[:, term.span])
            found.inputs.append(inputs := inputs | named("spread", term.spreads(inner).T[..., None]))
            log_density, *columns = _programs(term.count)[0](inputs)
            found.effects[:, term.span] = stage.unrotated(_interleaved(columns, own.shape))
            found.log_density[...] += log_density.sum(axis=1)
        return found

    def backward(self, at: Transported, of_effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients in ``inner`` and in z of ``log_density`` plus a function with this gradient in the effects."""
        (of_b, of_z), of_effects = np.empty((2, *of_effects.shape)), of_effects.copy()
        of_inner = np.zeros((len(of_effects), len(self.anchor)))
        for stage, inputs in zip(reversed(self.stages), reversed(at.inputs), strict=True):
            term, own = stage.term, stage.rotated(of_effects)
            found = _programs(term.count)[1](inputs | stage.columns("g", own))
            of_b[:, term.span] = _interleaved(found[: term.count], own.shape)
            of_z[:, term.span] = _interleaved(found[term.count : 2 * term.count], own.shape)
            term.add_spread_gradient(of_inner, [each.sum(axis=1) for each in found[2 * term.count :]])
            if len(stage.earlier):
                of_effects[:, stage.earlier] -= of_b[:, term.span] @ stage.coupling
        return of_inner + of_b @ self.drift.T, of_z
