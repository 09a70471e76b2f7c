"""Compiled sums of expressions over a block of rows, with the work that can be shared taken out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pmlik.algebra.expression import ONE, Expr
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.terms import Terms
from pmlik.design.columns.response import Table
from pmlik.design.rows import Block, distinct


def row_inputs(table: Table) -> dict[str, np.ndarray]:
    """A table by the names of its symbols: a multivariate response's columns are y0, y1, ..."""
    y = table.get("y")
    return table if y is None or y.ndim == 1 else table | {f"y{i}": column for i, column in enumerate(y)}


@lru_cache(maxsize=4096)
def _program(factor: Expr) -> Program:
    return compile_program([factor])


def _weighted(block: Block, factor: Expr, summed: bool) -> Any:
    """A data factor times the weights. A kernel's value and derivatives share most of theirs."""
    if (factor, summed) not in block.cache:
        weights = block.table["weight"]
        if factor is not ONE:
            weights = weights * _program(factor)(row_inputs(block.table))[0]
        block.cache[factor, summed] = weights.sum() if summed else weights
    return block.cache[factor, summed]


@dataclass(frozen=True)
class _Prepared:
    data: Mapping[str, np.ndarray]
    distinct_data: Mapping[str, np.ndarray]
    weights: Sequence[Any]
    width: int


class Sums:
    """Weighted totals of some expressions, and the values of others on each row.

    A term's data factor is multiplied into the weights once. What is left either involves no data,
    or involves no linear predictor and is computed on the distinct rows, or runs on every row.
    """

    def __init__(
        self, totals: Sequence[Terms], per_row: Sequence[Expr], scalars: frozenset[str], linear: frozenset[str]
    ) -> None:
        terms = [(at, p, mixed, data) for at, total in enumerate(totals) for (p, mixed), data in total.items()]
        mixed = list(dict.fromkeys(term[2] for term in terms if term[2] is not ONE))
        varying = [factor for factor in mixed if factor.inputs & linear]
        shared = [factor for factor in mixed if not factor.inputs & linear]
        parameters = list(dict.fromkeys(term[1] for term in terms))
        place = {factor: at for at, factor in enumerate([*shared, *varying])}
        self._count, self._shared, self._varying = len(totals), len(shared), len(varying)
        self._terms = [(at, parameters.index(p), place.get(factor)) for at, p, factor, _ in terms]
        self._shared_data = sorted(frozenset[str]().union(*(factor.inputs for factor in shared)) - scalars)
        self._data_factors = [term[3] for term in terms]
        self._on_distinct = compile_program([*shared, *parameters])
        self._on_rows = compile_program([*varying, *per_row])
        self._uses_rows = bool(varying or per_row)

    def prepare(self, block: Block) -> _Prepared:
        if self not in block.cache:
            data = row_inputs(block.table)
            weights = [
                _weighted(block, factor, place is None)
                for factor, (_, _, place) in zip(self._data_factors, self._terms, strict=True)
            ]
            found = distinct([data[name] for name in self._shared_data]) if self._shared else None
            for at, (_, _, place) in enumerate(self._terms):
                if found and place is not None and place < self._shared:
                    weights[at] = np.bincount(found[1], weights[at])
            few = {name: data[name][found[0]] for name in self._shared_data} if found else data
            distinct_rows = len(found[0]) if found else len(block)
            width = max(len(block) * self._uses_rows, distinct_rows * bool(self._shared), 1)
            block.cache[self] = _Prepared(data, few, weights, width)
        return block.cache[self]

    def __call__(self, block: Block, values: Mapping[str, Any], batched: bool) -> tuple[list[Any], list[Any]]:
        """In a batch, each parameter has the shape (points, 1) or (points, rows)."""
        prepared = self.prepare(block)
        shared = self._on_distinct({**prepared.distinct_data, **values})
        rows = self._on_rows({**prepared.data, **values})
        mixed, parameters = shared[: self._shared] + rows[: self._varying], shared[self._shared :]
        totals: list[Any] = [0.0] * self._count
        for (at, parameter, place), weight in zip(self._terms, prepared.weights, strict=True):
            summed = weight if place is None else np.dot(mixed[place], weight)
            factor = parameters[parameter]
            totals[at] = totals[at] + (factor[..., 0] if batched and factor.ndim else factor) * summed
        return totals, rows[self._varying :]
