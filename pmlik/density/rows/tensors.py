"""Sums over rows of products of the design's columns, which carry a row's derivatives to the coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.rows.slots import Slots
from pmlik.design.rows import Block
from pmlik.parallel import chunks


def _products(left: np.ndarray, weights: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left diag(w) right' for each row w of the weights."""
    if len(weights) == 1:
        return ((left * weights) @ right.T)[None]
    total, is_symmetric = np.zeros((len(weights), len(left), len(right))), left is right
    for rows in chunks(weights.shape[1], len(right)):
        for at, row in enumerate(left[:, rows]):
            first = at * is_symmetric
            total[:, at, first:] += weights[:, rows] @ (row * right[first:, rows]).T
    return total + np.triu(total, 1).mT if is_symmetric else total


@dataclass(frozen=True, eq=False)
class Columns:
    """For each of a kernel's symbols, whitened by a ``basis`` that keeps the symbols apart.

    A scalar parameter is a predictor whose one column is 1.
    """

    slots: Slots
    basis: np.ndarray

    @cached_property
    def places(self) -> list[np.ndarray]:
        return [*(slot.index for slot in self.slots.linear), *(np.array([at]) for at in self.slots.scalars.values())]

    def of(self, block: Block) -> list[np.ndarray]:
        plain = [slot.matrix(block.table) for slot in self.slots.linear]
        plain += [np.ones((1, len(block)))] * len(self.slots.scalars)
        return [self.basis[np.ix_(at, at)].T @ each for at, each in zip(self.places, plain, strict=True)]

    def add(
        self, total: np.ndarray, at: Any, pair: Sequence[int], weights: np.ndarray, own: Sequence[np.ndarray]
    ) -> None:
        """To each of the matrices ``at`` in a stack: a pair's ``own`` columns' products, under one row of weights."""
        a, b = pair
        found = _products(own[a], weights, own[b])
        total[np.ix_(at, self.places[a], self.places[b])] += found
        if a != b:
            total[np.ix_(at, self.places[b], self.places[a])] += found.mT
