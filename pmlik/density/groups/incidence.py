"""Which effects each row holds, and so where its derivatives go in their gradient and in their precision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pmlik.density.groups.terms import Term, terms_of
from pmlik.density.rows.data import RowData
from pmlik.density.rows.slots import Effect
from pmlik.density.sparsity import Sparsity
from pmlik.design.columns.response import Table
from pmlik.design.rows import take

type _Parts = list[tuple[np.ndarray, np.ndarray]]  # a place and a factor for each row


class RowMap:
    """A sparse matrix from a vector to the rows, which acts on batches."""

    def __init__(self, parts: _Parts, size: int) -> None:
        places, factors = (np.stack(each, axis=1) for each in zip(*parts, strict=True))
        starts = np.arange(len(places) + 1) * len(parts)
        self._matrix = sparse.csr_array((factors.ravel(), places.ravel(), starts), (len(places), size))
        self._transposed = self._matrix.T

    def rows(self, vectors: np.ndarray) -> np.ndarray:
        return (self._matrix @ vectors.T).T

    @cached_property
    def _totals(self) -> np.ndarray:
        return self._matrix.sum(axis=0)

    def sums(self, rows: Any) -> np.ndarray:
        """The transposed product. A value that is the same on every row need not be repeated."""
        is_shared = np.shape(rows)[-1:] != self._matrix.shape[:1]
        return rows * self._totals if is_shared else (self._transposed @ rows.T).T


class Pairing(NamedTuple):
    """The ``pairs`` of groups from two terms that share a row. Each has a block in a ``span`` of the precision."""

    left: Term
    right: Term
    pairs: np.ndarray
    span: slice

    def blocks(self, entries: np.ndarray) -> np.ndarray:
        """Flattened, over (point, pair, entry)."""
        return entries[:, self.span].reshape(len(entries), len(self.pairs), -1)


def _pair_codes(table: Table, left: Term, right: Term) -> np.ndarray:
    return table[f"group:{left.group.key}"] * right.levels + table[f"group:{right.group.key}"]


@dataclass(frozen=True, eq=False)
class Incidence:
    data: RowData

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.data.design)

    @cached_property
    def leading(self) -> list[Term]:
        """The terms of the grouping with the most effects."""
        groupings = [[term for term in self.terms if term.group.by == each.group.by] for each in self.terms]
        return max(groupings, key=lambda terms: sum(term.size for term in terms))

    def leading_groups(self, table: Table) -> np.ndarray:
        return table[f"group:{self.leading[0].group.key}"]

    @cached_property
    def table(self) -> Table:
        """The rows, in the order of their leading groups."""
        table = self.data.reduced.table
        return take(table, np.argsort(self.leading_groups(table), kind="stable"))

    @cached_property
    def pairings(self) -> dict[tuple[Term, Term], Pairing]:
        """Each two terms are listed once."""
        pairings, end = {}, 0
        for at, left in enumerate(self.terms):
            for right in self.terms[at:]:
                if left.group.by == right.group.by:
                    pairs = np.arange(left.levels) * (left.levels + 1)
                else:
                    pairs = np.unique(_pair_codes(self.table, left, right))
                span = slice(end, end + len(pairs) * left.count * right.count)
                pairings[left, right], end = Pairing(left, right, pairs, span), span.stop
        return pairings

    @cached_property
    def sparsity(self) -> Sparsity:
        places = []
        for left, right, pairs, _ in self.pairings.values():
            first, second = np.divmod(pairs, right.levels)
            places.append(np.broadcast_arrays(left.places[first, :, None], right.places[second, None, :]))
        rows, columns = (np.concatenate(each, axis=None) for each in zip(*places, strict=True))
        return Sparsity(rows, columns, self.data.slots.effects, np.hstack([term.places for term in self.leading]))

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """How many of the matrix's entries each listed one stands for."""
        return np.concatenate(
            [np.full(p.span.stop - p.span.start, 1.0 if p.left is p.right else 2.0) for p in self.pairings.values()]
        )

    def _columns(self, slot: int) -> Iterator[tuple[Effect, Term, int]]:
        """Each effect of a linear predictor, with its term and its place within a group's effects."""
        for effect in self.data.slots.linear[slot].effects:
            term = next(term for term in self.terms if term.group.key == effect.key)
            yield effect, term, effect.first - term.span.start

    def of_effects(self, table: Table, slot: int) -> RowMap | None:
        parts = [(effect.positions(table), effect.covariate(table)) for effect, *_ in self._columns(slot)]
        return RowMap(parts, self.sparsity.size) if parts else None

    def of_entries(self, table: Table, slots: Sequence[int]) -> RowMap | None:
        """Its sums of a second derivative, in those two linear predictors, are entries of the precision."""
        parts: _Parts = []
        for i, j in {tuple(slots), tuple(reversed(slots))}:
            for one, left, a in self._columns(i):
                for other, right, b in self._columns(j):
                    if pairing := self.pairings.get((left, right)):
                        pair = np.searchsorted(pairing.pairs, _pair_codes(table, left, right))
                        place = pairing.span.start + (pair * left.count + a) * right.count + b
                        parts.append((place, -one.covariate(table) * other.covariate(table) * table["weight"]))
        return RowMap(parts, self.sparsity.count) if parts else None

    def leading_covariates(self, table: Table, slot: int) -> np.ndarray | None:
        """Over (row, effect of its leading group)."""
        places, found = self.sparsity.blocks[0], {}
        for effect, term, _ in self._columns(slot):
            if term in self.leading:
                found[effect.first] = effect.covariate(table)
        return np.column_stack([found.get(at, 0 * table["weight"]) for at in places]) if found else None
