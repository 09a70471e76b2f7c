"""A log density that is given as a graph, and its derivatives. Many rows are taken a block at a time."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmlik.density.differences import curvature_from_gradients, difference_curvature, difference_gradient
from pmlik.density.graph.functions import Bound
from pmlik.density.graph.templates import Template
from pmlik.density.target import Local
from pmlik.parallel import CHUNK, chunks, parallel_map

_PRODUCT_ENTRIES = 1_000_000  # at a time; each batch of Hessian products repeats the value and the gradient
_PRODUCT_BLOCK = CHUNK // 3  # entries; a product's arrays have an axis for the directions too
_MOST_DIFFERENCED = 12  # coordinates; with so few, differences cost less than compiling a gradient
_PRODUCT_STEP = 1e-5  # the longest move of any coordinate, for a Hessian product by differences
_SAME_SUM = 1e-11  # relative


def _cut(bound: Bound, rows: Any) -> list[np.ndarray]:
    axes = zip(bound.data, bound.template.row_axes or (), strict=True)
    return [each if axis is None else each[(slice(None),) * axis + (rows,)] for each, axis in axes]


def summed_rows(bound: Bound) -> int | None:
    """How many rows the log density is a sum over, if it is seen to be one."""
    axes = zip(bound.data, bound.template.row_axes or (), strict=False)
    counts = {each.shape[axis] for each, axis in axes if axis is not None}
    if len(counts) != 1 or not np.isfinite(whole := bound.values[0]).any():
        return None
    [count] = counts
    try:
        parts = parallel_map(
            lambda rows: bound.template.values(*bound.checked, *_cut(bound, rows))[0],
            chunks(count, 1, min((count + 1) // 2, CHUNK)),
        )
    except ValueError, IndexError, AssertionError:  # the rows are also something else's length
        return None
    return count if np.allclose(sum(parts), whole, _SAME_SUM, 0, equal_nan=True) else None


@dataclass(frozen=True, eq=False)
class Differentiable:
    """``multiple`` times a scalar function of a point and some other inputs, which touches ``cost`` entries.

    ``rows`` is `summed_rows`. ``basis`` and ``unitless`` set the steps where there are only differences to go by.
    """

    bound: Bound
    cost: int
    rows: int | None = None
    multiple: float = 1.0

    def on_rows(self, chosen: np.ndarray, multiple: float) -> Self:
        """With each of those rows counted so many times, and the others not at all."""
        assert self.rows
        cost = max(self.cost * len(chosen) // self.rows, self._template.point.type.shape[0])
        bound = Bound(self._template, _cut(self.bound, chosen))
        return replace(self, bound=bound, cost=cost, rows=len(chosen), multiple=multiple)

    @property
    def _template(self) -> Template:
        return self.bound.template

    @property
    def has_gradient(self) -> bool:
        return self._template.first is not None

    @property
    def _is_by_differences(self) -> bool:
        is_small = self._template.point.type.shape[0] <= _MOST_DIFFERENCED
        return (self._template.is_compiled and is_small) or not self.has_gradient

    def _blocks(self, entries: int) -> list[Sequence[np.ndarray]]:
        """The data, in blocks of rows that hold about so many entries."""
        if not self.rows or self.cost <= entries:
            return [self.bound.data]
        return [_cut(self.bound, rows) for rows in chunks(self.rows, self.cost // self.rows, entries)]

    def _summed(self, run: Callable[..., Any], parts: Sequence[slice], blocks: Sequence[Any]) -> list[list[Any]]:
        """For each part, the outputs of ``run(part, data)`` added over the blocks."""
        found = parallel_map(lambda task: run(*task), itertools.product(parts, blocks))
        if len(blocks) == 1 and self.multiple == 1:
            return found
        by_part = itertools.batched(found, len(blocks), strict=True)
        return [[self.multiple * sum(each) for each in zip(*own, strict=True)] for own in by_part]

    def _in_chunks(self, run: Callable[..., Any], batches: Sequence[np.ndarray], others: Any) -> list[np.ndarray]:
        found = self._summed(
            lambda part, data: run(*(batch[part] for batch in batches), *others, *data),
            chunks(len(batches[0]), self.cost),
            self._blocks(CHUNK),
        )
        return [np.concatenate(each) for each in zip(*found, strict=True)]

    def values(self, points: np.ndarray, *others: Any) -> np.ndarray:
        return self._in_chunks(self._template.values, [points], others)[0]

    def gradients(self, points: np.ndarray, basis: np.ndarray, unitless: np.ndarray, *others: Any) -> list[np.ndarray]:
        """With the values."""
        if not self._is_by_differences:
            return self._in_chunks(self._template.gradients, [points], others)
        found = [difference_gradient(lambda at: self.values(at, *others), point, basis, unitless) for point in points]
        return [np.array(each) for each in zip(*found, strict=True)]

    def products(self, points: np.ndarray, directions: np.ndarray, *others: Any) -> list[np.ndarray]:
        """At each point: the value, the gradient, and the Hessian times its own direction."""
        if self._template.product is not None:
            return self._in_chunks(self._template.products, [points, directions], others)
        steps = _PRODUCT_STEP / np.abs(directions).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        trials = np.concatenate([points, points + steps * directions, points - steps * directions])
        found = self._in_chunks(self._template.gradients, [trials], others)
        values, gradients = (np.split(each, 3) for each in found)
        return [values[0], gradients[0], (gradients[1] - gradients[2]) / (2 * steps)]

    def curvature(self, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray, *others: Any) -> Local:
        if self._is_by_differences:
            return difference_curvature(lambda at: self.values(at, *others), point, basis, unitless)
        if self._template.product is None:
            return curvature_from_gradients(
                lambda at: self.gradients(at, basis, unitless, *others), point, basis, unitless
            )
        run, blocks = self._template.along_directions, self._blocks(_PRODUCT_BLOCK)
        parts = chunks(basis.shape[1], self.cost // len(blocks), _PRODUCT_ENTRIES)
        found = self._summed(lambda part, data: run(point, basis.T[part], *others, *data), parts, blocks)
        products = [np.broadcast_to(each[2], basis.T[part].shape) for each, part in zip(found, parts, strict=True)]
        hessian = np.concatenate(products) @ basis
        return Local(float(found[0][0]), found[0][1] @ basis, -(hessian + hessian.T) / 2)
