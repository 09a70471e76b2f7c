"""Jeffreys' prior, log det(expected information) / 2, with its exact derivatives."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from pmlik.density.rows.information import derivatives, information
from pmlik.density.rows.kernel import Signature
from pmlik.density.rows.priors import RowPriors
from pmlik.density.rows.tensors import Columns
from pmlik.density.target import Local
from pmlik.design.rows import Block
from pmlik.errors import InputError
from pmlik.parallel import chunks
from pmlik.parameters import Values
from pmlik.priors.prior import FLAT, JEFFREYS

_ENTRIES_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class _Sums:
    """One block's shares, in whitened coordinates."""

    signature: Signature
    columns: Columns

    def _columns(self, block: Block) -> Sequence[np.ndarray]:
        if JEFFREYS not in block.cache:
            block.cache[JEFFREYS] = self.columns.of(block)
        return block.cache[JEFFREYS]

    def _rows(self, order: int, points: np.ndarray, block: Block) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
        keys, program = derivatives(self.signature, order)
        found = program(block.table | self.columns.slots.inputs(block.table, points))
        shape = (*points.shape[:-1], len(block))
        return (
            (key, np.broadcast_to(each * block.table["weight"], shape)) for key, each in zip(keys, found, strict=True)
        )

    def information(self, points: np.ndarray, block: Block) -> np.ndarray:
        total = np.zeros((len(points), *self.columns.basis.shape))
        for part in chunks(len(points), len(block), _ENTRIES_AT_ONCE):
            for pair, weights in self._rows(0, points[part], block):
                self.columns.add(total, np.arange(len(points))[part], pair, weights, self._columns(block))
        return total

    def slopes(self, point: np.ndarray, inverse: np.ndarray, order: int, block: Block) -> np.ndarray:
        """A stack of matrices. The first has the gradient in its first row.

        The second is the Hessian with the inverse held, and the rest are the information's slope in each coordinate.
        """
        size, columns, places = len(point), self._columns(block), self.columns.places
        leverages: dict[tuple[int, int], np.ndarray] = {}
        total = np.zeros((1 if order == 1 else size + 2, size, size))
        for (a, b, *along), rows in self._rows(order, point, block):
            if (a, b) not in leverages:
                own = np.einsum("ij,ij->j", columns[a], inverse[np.ix_(places[a], places[b])] @ columns[b])
                leverages[a, b] = own / 2 if a == b else own
            first, weights = columns[along[0]], rows * leverages[a, b]
            if len(along) == 2:
                total[1][np.ix_(places[along[0]], places[along[1]])] += (first * weights) @ columns[along[1]].T
                continue
            total[0, 0, places[along[0]]] += first @ weights
            if order == 2:
                self.columns.add(total, 2 + places[along[0]], (a, b), first * rows, columns)
        return total


@dataclass(frozen=True, eq=False)
class Jeffreys(RowPriors):
    """Of a `RowLikelihood`. It is a density of the coordinates already, so for the MAP a Jacobian is taken away."""

    likelihood: Any = field(kw_only=True)

    @classmethod
    def of(cls, priors: RowPriors, likelihood: Any) -> Self:
        data = likelihood.data
        if data.design.groups or data.has_limits:
            raise InputError(
                "Jeffreys' prior needs the expected information, which has no closed form with group terms, "
                "censoring or truncation. Use the default priors, which are weak and proper."
            )
        information(data.signature)  # which refuses a family that has none
        return cls(priors.layout, priors.stated, likelihood=likelihood)

    def on(self, likelihood: Any) -> Self:
        return replace(self, likelihood=likelihood)

    def flattened(self, names: Collection[str] | None) -> Any:
        return self._flat_priors

    @cached_property
    def _flat_priors(self) -> RowPriors:
        return RowPriors(self.layout, dict.fromkeys(self.stated, FLAT))

    @cached_property
    def _sums(self) -> _Sums:
        return _Sums(self.likelihood.data.signature, Columns(self.likelihood.data.slots, self.likelihood.guess.basis))

    def _information(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the log density."""
        found = self.likelihood.data.reduced.total(partial(self._sums.information, points), tiled=len(points) > 1)
        signs, log_dets = np.linalg.slogdet(found)
        return np.where(signs > 0, log_dets / 2, -np.inf) - np.linalg.slogdet(self._sums.columns.basis)[1], found

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        parts = chunks(len(points), self.layout.size**2, _ENTRIES_AT_ONCE)
        own = np.concatenate([self._information(points[part])[0] for part in parts])
        return own if jacobian else own - self._flat_priors.value(points, True, 0.0)

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        return {JEFFREYS.name: self.value(points, False, 0.0)}

    def _local(self, point: np.ndarray, basis: np.ndarray, order: int) -> Local:
        [value], [found] = self._information(point[None])
        if not np.isfinite(value):
            return Local(value, np.full(basis.shape[1], np.nan), np.full((basis.shape[1],) * 2, np.nan))
        inverse, along = np.linalg.inv(found), np.linalg.solve(self._sums.columns.basis, basis)
        total = self.likelihood.data.reduced.total(partial(self._sums.slopes, point, inverse, order))
        if order == 1:
            return Local(value, total[0, 0] @ along, np.zeros((0, 0)))
        relative = inverse @ total[2:]
        hessian = total[1] - relative.reshape(len(point), -1) @ relative.mT.reshape(len(point), -1).T / 2
        return Local(value, total[0, 0] @ along, -along.T @ hessian @ along)

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[Any, np.ndarray]:
        each = [self._local(own, np.eye(len(own)), 1) for own in np.atleast_2d(point)]
        value = np.reshape([local.value for local in each], point.shape[:-1])
        gradient = np.reshape([local.gradient for local in each], point.shape)
        of_flat = (0.0, 0.0) if jacobian else self._flat_priors.gradient(point, True, 0.0)
        return value - of_flat[0], gradient - of_flat[1]

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        local = self._local(point, basis, 2)
        return local if jacobian else local.plus(self._flat_priors.curvature(point, basis, True, 0.0), -1.0)
