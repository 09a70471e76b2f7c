"""The rows' log-likelihood and its derivatives, at batches of parameters and group effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pmlik.algebra.expression import named
from pmlik.density.groups.incidence import Incidence, RowMap
from pmlik.density.rows.blocks import Evaluator
from pmlik.density.rows.kernel import Kernel
from pmlik.density.rows.sums import row_inputs
from pmlik.design.rows import Block, split
from pmlik.parallel import THREAD_CHUNK, chunks, parallel_map


class Gradient(NamedTuple):
    """Over (point, coordinate) and (point, effect). Parts are added into it."""

    of_points: np.ndarray
    of_effects: np.ndarray

    @classmethod
    def zeros(cls, points: np.ndarray, effects: np.ndarray) -> Gradient:
        return cls(np.zeros(points.shape), np.zeros(effects.shape))


@dataclass(frozen=True, eq=False)
class GroupedBlock:
    """All of the rows that share one formula."""

    block: Block
    incidence: Incidence
    evaluator: Evaluator

    @property
    def kernel(self) -> Kernel:
        return self.evaluator.kernels[self.block.pattern]

    @property
    def weight(self) -> np.ndarray:
        return self.block.table["weight"]

    @cached_property
    def effect_maps(self) -> list[RowMap | None]:
        return [self.incidence.of_effects(self.block.table, slot) for slot in range(len(self.kernel.linear))]

    @cached_property
    def entry_maps(self) -> list[RowMap | None]:
        return [self.incidence.of_entries(self.block.table, pair) for pair in self.kernel.linear_pairs]

    def inputs(self, points: np.ndarray, effects: np.ndarray) -> dict[str, Any]:
        inputs = self.evaluator.slots.inputs(self.block.table, points)
        for name, rows in zip(self.kernel.linear, self.effect_maps, strict=True):
            if rows:
                inputs[name] += rows.rows(effects)
        return inputs | self.evaluator.settings

    def add_gradient(self, gradient: Gradient, of_predictors: Sequence[Any], of_scalars: Sequence[Any]) -> None:
        """The chain rule, from derivatives in each row's linear predictors and in the family's own parameters."""
        slots, shape = self.evaluator.slots, (len(gradient.of_points), len(self.block))
        for slot, rows, derivative in zip(slots.linear, self.effect_maps, of_predictors, strict=True):
            derivative = np.broadcast_to(derivative, shape)
            gradient.of_points[:, slot.index] += np.dot(derivative, slot.matrix(self.block.table).T)
            if rows:
                gradient.of_effects[...] += rows.sums(derivative)
        for at, derivative in zip(slots.scalars.values(), of_scalars, strict=True):
            gradient.of_points[:, at] += derivative


@dataclass(frozen=True, eq=False)
class GroupedRows:
    incidence: Incidence
    evaluator: Evaluator

    @cached_property
    def blocks(self) -> list[GroupedBlock]:
        table = self.incidence.table
        return [GroupedBlock(block, self.incidence, self.evaluator) for block in split(table, len(table["weight"]))]

    def slopes(self, points: np.ndarray, effects: np.ndarray) -> Gradient:
        gradient = Gradient.zeros(points, effects)

        def fill(part: slice) -> None:
            own = Gradient(*(each[part] for each in gradient))
            for each in self.blocks:
                totals, rows = each.kernel.slopes(each.block, each.inputs(points[part], effects[part]), batched=True)
                each.add_gradient(own, [row * each.weight for row in rows], totals)

        parallel_map(fill, chunks(len(points), len(self.incidence.table["weight"]), THREAD_CHUNK))
        return gradient

    def conditional(self, points: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value, and the gradient and the precision's entries in the effects."""
        value, gradient = np.zeros(len(points)), np.zeros(effects.shape)
        entries = np.zeros((len(points), self.incidence.sparsity.count))
        for each in self.blocks:
            totals, derivatives = each.kernel.conditional(each.block, each.inputs(points, effects), batched=True)
            value += totals[0]
            for rows, first in zip(each.effect_maps, derivatives, strict=False):
                gradient += rows.sums(first * each.weight) if rows else 0
            for rows, second in zip(each.entry_maps, derivatives[len(each.effect_maps) :], strict=True):
                entries += rows.sums(second) if rows else 0
        return value, gradient, entries

    def pulled_back(
        self, points: np.ndarray, effects: np.ndarray, of_gradient: np.ndarray, of_entries: np.ndarray
    ) -> Gradient:
        """The gradient of `conditional`'s value plus its other two results, with these weights."""
        gradient = Gradient.zeros(points, effects)
        for each in self.blocks:
            weights = [
                each.weight,
                *(rows.rows(of_gradient) * each.weight if rows else 0.0 for rows in each.effect_maps),
                *(rows.rows(of_entries) if rows else 0.0 for rows in each.entry_maps),
            ]
            inputs = row_inputs(each.block.table) | each.inputs(points, effects) | named("weight", weights)
            found, count = each.kernel.of_conditional(inputs), len(each.effect_maps)
            each.add_gradient(gradient, found[:count], [np.sum(np.atleast_1d(row), axis=-1) for row in found[count:]])
        return gradient
