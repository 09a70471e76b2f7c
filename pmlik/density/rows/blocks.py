"""One block's share of the log-likelihood and its derivatives. These run on threads or Dask workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmlik.algebra.expression import named
from pmlik.density.rows.kernel import Kernel
from pmlik.density.rows.slots import Slots
from pmlik.density.rows.sums import row_inputs
from pmlik.density.rows.tensors import Columns
from pmlik.design.rows import Block, Pattern
from pmlik.parallel import chunks


@dataclass(frozen=True)
class Evaluator:
    kernels: Mapping[Pattern, Kernel]
    slots: Slots
    settings: dict[str, Any]

    def values(self, points: np.ndarray, effects: np.ndarray | None, block: Block) -> np.ndarray:
        sums = self.kernels[block.pattern].value
        result = np.empty(len(points))
        for part in chunks(len(points), sums.prepare(block).width):
            inputs = self.slots.inputs(block.table, points[part], None if effects is None else effects[part])
            result[part] = sums(block, inputs | self.settings, batched=True)[0][0]
        return result

    def gradient(self, point: np.ndarray, block: Block) -> np.ndarray:
        """The value, and then the gradient."""
        table, slots = block.table, self.slots
        totals, rows = self.kernels[block.pattern].first(block, slots.inputs(table, point) | self.settings, False)
        result = np.zeros(1 + len(point))
        result[0], gradient = totals[0], result[1:]
        gradient[list(slots.scalars.values())] = totals[1:]
        for slot, row in zip(slots.linear, rows, strict=True):
            gradient[slot.index] = slot.matrix(table) @ (row * table["weight"])
        return result

    def gradients(self, points: np.ndarray, block: Block) -> np.ndarray:
        """`gradient` at a batch."""
        table, slots, sums = block.table, self.slots, self.kernels[block.pattern].first
        result = np.zeros((len(points), 1 + points.shape[1]))
        for part in chunks(len(points), len(block)):
            (result[part, 0], *totals), rows = sums(block, slots.inputs(table, points[part]) | self.settings, True)
            for at, total in zip(slots.scalars.values(), totals, strict=True):
                result[part, 1 + at] = total
            for slot, row in zip(slots.linear, rows, strict=True):
                result[part, 1 + slot.index] = (row * table["weight"]) @ slot.matrix(table).T
        return result

    def curvature(self, point: np.ndarray, frames: Sequence[np.ndarray | None], block: Block) -> np.ndarray:
        """The value and gradient in the first row, and the Hessian below the gradient.

        Where a predictor has a frame, its matrix is rotated into it first, which keeps the digits
        that forming cross-products of nearly collinear columns would lose.
        """
        kernel, table, slots = self.kernels[block.pattern], block.table, self.slots
        totals, rows = kernel.second(block, slots.inputs(table, point) | self.settings, batched=False)
        rows = [row * table["weight"] for row in rows]
        matrices = [
            s.matrix(table) if f is None else f.T @ s.matrix(table) for s, f in zip(slots.linear, frames, strict=True)
        ]
        count, scalars = len(matrices), list(slots.scalars.values())
        index: list[Any] = [*(slot.index for slot in slots.linear), *scalars]
        result = np.zeros((len(point) + 1, len(point) + 1))
        result[0, 0], gradient, hessian = totals[0], result[0, 1:], result[1:, 1:]
        gradient[scalars] = totals[1 : 1 + len(scalars)]
        for at, matrix in enumerate(matrices):
            gradient[index[at]] = matrix @ rows[at]
        more_totals, more_rows = iter(totals[1 + len(scalars) :]), iter(rows[count:])
        for i, j in kernel.pairs:
            if i >= count:
                hessian[index[i], index[j]] = hessian[index[j], index[i]] = next(more_totals)
            elif j >= count:
                hessian[index[i], index[j]] = hessian[index[j], index[i]] = matrices[i] @ next(more_rows)
            else:
                product = _weighted_product(matrices[i], next(more_rows), matrices[j])
                hessian[index[i][:, None], index[j]], hessian[index[j][:, None], index[i]] = (product, product.T)
        return result

    def third(self, point: np.ndarray, columns: Columns, block: Block) -> np.ndarray:
        """The third derivatives, along the columns' basis. A `Cubic` measures its own error, so few digits will do."""
        places, program = self.kernels[block.pattern].third
        own = [each.astype(np.float32) for each in columns.of(block)]
        found = program(row_inputs(block.table) | self.slots.inputs(block.table, point) | self.settings)
        total = np.zeros((len(point),) * 3)
        for (*pair, along), rows in zip(places, found, strict=True):
            weights = own[along] * (rows * block.table["weight"]).astype(np.float32)
            columns.add(total, columns.places[along], pair, weights, own)
        return total

    def products(self, point: np.ndarray, basis: np.ndarray, block: Block) -> np.ndarray:
        """The Hessian times each direction of a basis."""
        program, scalars = self.kernels[block.pattern].products, list(self.slots.scalars.values())
        inputs = row_inputs(block.table) | self.slots.inputs(block.table, point) | self.settings
        result = np.zeros(basis.shape)
        for part in chunks(basis.shape[1], len(block)):
            along = named("along", [basis[at, part, None] for at in scalars])
            for at, rows in zip(scalars, program(inputs | along), strict=True):
                result[at, part] = (rows * block.table["weight"]).sum(axis=-1)
        return result


def _weighted_product(left: np.ndarray, weight: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By np.dot, as @ keeps the interpreter lock when its result is small, and threads would queue."""
    if left is right and weight.max() <= 0:  # a symmetric product takes half the work
        scaled = left * np.sqrt(-weight)
        return -np.dot(scaled, scaled.T)
    return np.dot(left * weight, right.T)
